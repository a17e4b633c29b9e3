"""Reading the examples in the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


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


def _words(text):
    return " ".join(re.sub(r"[-+<]*\s*\b[a-f]*\d[\da-f.,:%]*", " ", text).split())
