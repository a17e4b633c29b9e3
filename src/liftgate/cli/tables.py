"""Tables on the terminal."""

from collections.abc import Iterable, Sequence

import click
from rich.cells import cell_len


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns line up also with wide characters, such as Chinese ones."""
    lines = [header, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        click.echo("  ".join(cells).rstrip())
