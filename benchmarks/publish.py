"""A benchmark's command line, and its tables in the docs and the README."""

import argparse
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS, README = ROOT / "docs", ROOT / "README.md"


def command_line(description: str | None, parts: Collection[str], **flags: str) -> dict[str, object]:
    """The arguments of a benchmark's `main`: `quick`, the `parts` to run (none means all), and `flags`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"all of {', '.join(parts)}, unless given")
    for flag, meaning in {"quick": "small and rough, and leaves the docs alone", **flags}.items():
        parser.add_argument(f"--{flag}", action="store_true", help=meaning)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {', '.join(sorted(unknown))}; choose from {', '.join(parts)}")
    return vars(options)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(map(_line, [header, ["---"] * len(header), *rows]))


def publish(page: str, name: str, text: str, *, quick: bool = False) -> None:
    """Print `text`, and put it between `<!-- name -->` and `<!-- /name -->` in docs/`page`.

    A quick run only prints: its figures are too rough to keep.
    """
    print(f"\n{name}\n{text}", flush=True)
    if not quick:
        path = DOCS / page
        path.write_text(_replaced(path.read_text("utf-8"), _block(name), f"\n{text}\n"), "utf-8")


def published(page: str, name: str) -> str:
    """The text that `publish` last put there."""
    return _found((DOCS / page).read_text("utf-8"), _block(name))[1].strip()


def published_table(page: str, name: str) -> dict[str, dict[str, str]]:
    """The cells of that text's table, by their row's first cell and then by heading."""
    lines = [line for line in published(page, name).splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


@dataclass(frozen=True)
class Headline:
    """A row of the README's table, which is found by `method`, the link in its last cell."""

    subject: str
    result: str
    against: str
    method: str

    def put_in(self, readme: str) -> str:
        row = _line([self.subject, self.result, self.against, self.method])
        return _replaced(readme, rf"(?m)^(\|.* {re.escape(self.method)} \|)$", row)


@dataclass(frozen=True)
class Mention:
    """A figure in a sentence of the README, between `<!-- name -->` and `<!-- /name -->`."""

    name: str
    text: str

    def put_in(self, readme: str) -> str:
        return _replaced(readme, _block(self.name), self.text)


def publish_headlines(headlines: Iterable[Headline | Mention]) -> None:
    """Write a benchmark's `headlines()`. They are read from its published tables, so the two agree."""
    for headline in headlines:
        README.write_text(headline.put_in(README.read_text("utf-8")), "utf-8")


def _line(cells: Sequence[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def _block(name: str) -> str:
    return f"(?s)<!-- {name} -->(.*?)<!-- /{name} -->"


def _found(text: str, pattern: str) -> re.Match[str]:
    if match := re.search(pattern, text):
        return match
    raise LookupError(f"The page has no place that matches {pattern}.")


def _replaced(text: str, pattern: str, new: str) -> str:
    start, end = _found(text, pattern).span(1)
    return text[:start] + new + text[end:]
