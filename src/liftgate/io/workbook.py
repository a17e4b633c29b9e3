"""One sheet of a spreadsheet. Its cells become text, and are then read as a CSV file's are."""

import re
import zipfile
import zlib
from collections.abc import Collection, Generator, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from liftgate.errors import InputError, listing
from liftgate.io.cells import setting
from liftgate.io.tables import (
    HEAD_ROWS,
    MAX_COLUMNS,
    column_names,
    find_header,
    is_rule,
    names_found,
    refuse_totals,
)
from liftgate.io.values import cell_text

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SMALL_AREA = 2_000_000  # cells, which take about 100 MB however few are filled
_SPARSEST = 50  # cells in the area for each filled one; a table with more has a stray cell
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*><(?:v>|is>|f)')


class Workbook:
    separator = ","

    def __init__(self, path: Path, name: str, sheet: str | None, expected: Collection[str]) -> None:
        self.name = name
        try:
            with CalamineWorkbook.from_path(path) as book:
                _refuse_stray_cells(path, name, sheet)
                title = _choose_sheet(book, name, sheet, expected)
                cells = _cells(book, title)
        except (CalamineError, OSError):
            raise InputError(
                f"{name} cannot be read: it is damaged, locked or not a workbook. Save it again."
            ) from None
        rows = [
            (number, row) for number, row in enumerate(cells, 1) if any(str(cell).strip() for cell in row)
        ]
        if not rows:
            raise InputError(
                f"Sheet {title!r} of {name} is empty. Name another with {setting('sheet', 'NAME')}."
            )
        place = find_header(_as_text([row for _, row in rows[:HEAD_ROWS]]), expected)
        self.header = column_names([cell_text(cell) for cell in rows[place][1]], name)
        self._rows = rows[place + 1 :]
        if self._rows and is_rule([cell_text(cell) for cell in self._rows[0][1]]):
            del self._rows[0]
        self.has_rows = bool(self._rows)

    def estimate_rows(self) -> int:
        return len(self._rows)

    def count_rows(self, most: int) -> int:
        return len(self._rows)

    def batches(self, places: Sequence[int]) -> Generator[pa.RecordBatch]:
        if self._rows:
            last = [row for _, row in self._rows[-1000:]]
            columns = [pa.array(column) for column in zip(*_as_text(last), strict=True)]
            refuse_totals(pa.record_batch(columns, names=self.header), self, len(self._rows))
            columns = [_column([row[place] for _, row in self._rows]) for place in places]
            yield pa.record_batch(columns, names=[str(place) for place in places])

    def where(self, row: int) -> str:
        return f"row {self._rows[row][0]:,} of {self.name}"


def _refuse_stray_cells(path: Path, name: str, sheet: str | None) -> None:
    """A sheet is loaded as a full rectangle, so one cell far from the rest would take gigabytes."""
    unreadable = (zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError)  # such as .xls and .ods
    with suppress(*unreadable), zipfile.ZipFile(path) as archive:
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for entry in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            title, link = entry.get("name"), next(v for k, v in entry.items() if k.endswith("}id"))
            part = "xl/" + targets[link].removeprefix("/xl/")
            if sheet in (None, title) and (corner := _far_corner(archive, part)):
                raise InputError(
                    f"Sheet {title!r} of {name} has a stray cell far from its table, so that it reaches "
                    f"{corner}. Delete the columns to the right of the table and the rows below it."
                )


def _far_corner(archive: zipfile.ZipFile, part: str) -> str | None:
    """The last cell of a sheet's area, such as XFD1000, if that is large and nearly empty."""
    letters: set[bytes] = set()
    filled = rows = 0
    with archive.open(part) as content:
        block = b""
        while more := content.read(1 << 22):
            block = block[-100:] + more  # a cell may straddle two blocks
            if cells := _FILLED_CELL.findall(block):
                letters.update(cell[0] for cell in cells)
                filled, rows = filled + len(cells), int(cells[-1][1])
    last = max(letters, key=lambda column: (len(column), column), default=b"")
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, last, 0)
    large = width * rows > _SMALL_AREA or width > MAX_COLUMNS
    return f"{last.decode()}{rows}" if large and width * rows > _SPARSEST * filled else None


def _cells(book: CalamineWorkbook, title: str, rows: int | None = None) -> Sequence[Sequence[object]]:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    return sheet.to_python(skip_empty_area=False, nrows=rows)


def _column(cells: Sequence[object]) -> pa.Array:
    """Cells that are all stored as numbers stay so: their decimal mark is not in question."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(str(cell)) for cell in cells], pa.float64())
    return pa.array([_unambiguous(cell) or None for cell in cells], pa.string())


def _unambiguous(cell: object) -> str:
    """A stored 1.234 among text cells becomes 1.2340, whose point no one takes for a thousands separator."""
    text = cell_text(cell)
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." and 1 <= abs(cell) < 1000 else text


def _as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]


def _choose_sheet(book: CalamineWorkbook, name: str, sheet: str | None, expected: Collection[str]) -> str:
    titles = book.sheet_names
    if len(titles) == 1:
        return titles[0]
    if sheet is not None:
        if sheet not in titles:
            raise InputError(f"There is no sheet {sheet!r} in {name}. Its sheets are {listing(titles)}.")
        return sheet
    heads = {title: _as_text(_cells(book, title, HEAD_ROWS)) for title in titles}
    fits = {title: max(names_found(row, expected) for row in head) for title, head in heads.items() if head}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{name} has several sheets that could be meant: {listing(best)}. "
            f"Name one with {setting('sheet', 'NAME')}."
        )
    return best[0] if best else titles[0]
