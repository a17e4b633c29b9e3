"""Writes a benchmark's table into its place in the docs."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(page: str, name: str, text: str, *, quick: bool = False) -> None:
    """Print `text`, and put it between `<!-- name -->` and `<!-- /name -->` in docs/`page`.

    A quick run only prints: its figures are too rough to keep.
    """
    print(f"\n{name}\n{text}", flush=True)
    if quick:
        return
    path = DOCS / page
    block = re.compile(f"(<!-- {name} -->).*?(<!-- /{name} -->)", re.DOTALL)
    content, found = block.subn(lambda match: f"{match[1]}\n{text}\n{match[2]}", path.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{path} has no place marked <!-- {name} -->.")
    path.write_text(content, "utf-8")
