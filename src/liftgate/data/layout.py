"""A text table's separator and header, from its first lines."""

import csv
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TextIO

from liftgate.data.tables import HEAD_ROWS, find_header, is_rule, names_found
from liftgate.errors import InputError

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 1 << 22


class Record(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    header: list[str]
    header_line: int
    skipped: int  # the lines above the first row
    width: int  # the cells in a row
    padded: bool  # whether a space follows each separator
    has_rows: bool


def find_layout(text: TextIO, name: str, expected: Collection[str]) -> Layout:
    lines = _first_lines(text)
    heads = {separator: _head(lines, separator) for separator in _SEPARATORS}
    separator = max(heads, key=lambda separator: _fit(heads[separator], expected))
    if not (head := heads[separator]):
        raise InputError(f"{name} is empty, or is not a table. Export it again.")
    place = find_header([record.cells for record in head], expected)
    (header_line, skipped, header), *rows = head[place:]
    padded = lines[skipped - 1].count(f"{separator} ") >= max(len(header) - 1, 1)
    if rows and is_rule(rows[0].cells):
        skipped = rows.pop(0).last_line
    width = _row_width(header, rows)
    return Layout(separator, header[:width], header_line, skipped, width, padded, len(lines) > skipped)


def _first_lines(text: TextIO) -> list[str]:
    lines: list[str] = []
    room = _HEAD_CHARACTERS
    while len(lines) < 10 * HEAD_ROWS and room > 0 and (line := text.readline(_HEAD_CHARACTERS)):
        lines.append(line if lines else line.removeprefix("\ufeff"))
        room -= len(line)
    return lines


def records(lines: Iterable[str], separator: str, *, skip_spaces: bool) -> Iterator[Record]:
    """The rows that are not empty."""
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces), 0
    for cells in reader:
        if "".join(cells).strip():
            yield Record(last + 1, reader.line_num, cells)
        last = reader.line_num


def _head(lines: list[str], separator: str) -> list[Record]:
    head = []
    with suppress(csv.Error):  # an endless cell: reading the rows will say where
        for record in islice(records(lines, separator, skip_spaces=True), HEAD_ROWS):
            head.append(record)
    return head


def _fit(head: list[Record], expected: Collection[str]) -> tuple[int, int, int]:
    """How well a separator fits: by the names that it finds, then by the rows that it cuts alike."""
    if not head:
        return -1, 0, 0
    rows = [record.cells for record in head]
    width, alike = Counter(map(len, rows)).most_common(1)[0]
    return names_found(rows[find_header(rows, expected)], expected), alike if width > 1 else 0, width


def _row_width(header: list[str], rows: list[Record]) -> int:
    """The header's width, unless only the header, or only the rows, end in a spare separator."""
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else len(header)
    spare = [*header[usual:], *(cell for row in rows for cell in row.cells[len(header) :])]
    return len(header) if "".join(spare).strip() else usual
