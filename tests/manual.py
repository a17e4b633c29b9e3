"""Reading the examples in the docs, and refreshing the output that they show.

`python tests/manual.py [HILLSTROM.CSV]` runs the README's session and the tutorial's, and with that
file the one on the real experiment too.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from difflib import SequenceMatcher
from pathlib import Path

ROOT = Path(__file__).parents[1]
FIGURE = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?"


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def session(page):
    """Each command of the console blocks, with the output shown for it."""
    for block in blocks(page, "console"):
        for part in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
            command, _, shown = part.partition("\n")
            yield command, shown


def assert_shows(output, shown):
    """The words are the real ones. Figures vary with library versions, and `...` marks a cut."""
    for passage in shown.split("..."):
        assert _words(passage) in _words(output), f"{passage}\nis not in\n{output}"


def assert_figures(output, shown):
    """Each line's figures are the real ones to 5%. A measurement may move by the width of its interval,
    since a model that differs in its last digits draws another holdback."""
    for line in shown.splitlines():
        if not (figures := list(map(_number, re.findall(FIGURE, line)))):
            continue
        ends = re.search(f"interval ({FIGURE}) to ({FIGURE})", line)
        slack = _number(ends[2]) - _number(ends[1]) if ends else 0
        pattern = f"({FIGURE})".join(map(re.escape, re.split(FIGURE, " ".join(line.split()))))
        found = (map(_number, match.groups()) for match in re.finditer(pattern, " ".join(output.split())))
        assert any(
            all(
                abs(real - told) <= max(0.05 * abs(told), slack)
                for real, told in zip(reals, figures, strict=True)
            )
            for reals in found
        ), f"{line}\nis not in\n{output}"


def _number(text):
    return float(text.replace(",", ""))


def _words(text):
    return " ".join(re.sub(r"[-+<]*\s*\b[a-f]*\d[\da-f.,:%]*", " ", text).split())


def refreshed(shown, output):
    """`shown`, with each passage between its cuts replaced by the lines of `output` that are most like it."""
    lines, parts = output.splitlines(keepends=True), re.split(r"^(\.\.\.\n)", shown, flags=re.MULTILINE)
    for place, passage in enumerate(parts):
        if place % 2 or not passage.strip():
            continue
        wanted, length = _words(passage).split(), passage.count("\n")
        spans = [
            (start, start + size)
            for size in sorted(range(max(length - 1, 1), length + 2), key=lambda size: abs(size - length))
            for start in range(len(lines))
        ]
        start, end = max(
            spans,
            key=lambda span: SequenceMatcher(
                None, wanted, _words("".join(lines[slice(*span)])).split()
            ).ratio(),
        )
        parts[place], lines = "".join(lines[start:end]), lines[end:] or lines
    return "".join(parts)


def refresh(page, folder):
    text, done = page.read_text("utf-8"), 0
    for command, shown in session(page):
        if command.startswith("cd "):
            folder = folder / command.removeprefix("cd ")
            continue
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        output = subprocess.run(["bash", "-c", command], cwd=folder, text=True, **streams).stdout
        print(f"$ {command}\n{output}", flush=True)
        if shown:
            start, new = text.index(shown, done), refreshed(shown, output)
            text, done = text[:start] + new + text[start + len(shown) :], start + len(new)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(ROOT / "data", Path(scratch, "data"))
        for file in sys.argv[1:]:
            shutil.copy(file, Path(scratch, "hillstrom.csv"))
            refresh(ROOT / "docs/hillstrom.md", Path(scratch))
        refresh(ROOT / "docs/tutorial.md", Path(scratch))
        refresh(ROOT / "README.md", Path(scratch))
