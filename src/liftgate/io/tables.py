"""What every file format provides, the limits that apply to all, and finding the header."""

from collections.abc import Collection, Generator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.io.cells import flags
from liftgate.io.headers import header_key, header_text

MAX_ROWS = 50_000_000  # a table is held in memory, and twenty features of this many rows take 8 GB
MAX_COLUMNS = 2_000  # more suggests a transposed table, or the wrong separator
HEAD_ROWS = 100  # the header must be among these
_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計")


class Table(Protocol):
    """An opened file whose header is known and whose rows have not been read."""

    name: str
    header: list[str]
    separator: str  # between cells, which hints at the decimal mark; a comma for formats that have none

    @property
    def has_rows(self) -> bool:
        """False for a header alone."""

    def estimate_rows(self) -> int:
        """Roughly how many rows there are, found at once."""

    def count_rows(self, most: int) -> int:
        """How many rows there are, found in little memory. It may stop counting above `most`."""

    def batches(self, places: Sequence[int]) -> Generator[pa.RecordBatch]:
        """The columns at `places` as stored, a few rows at a time, without the empty rows."""

    def where(self, row: int) -> str:
        """Where a user finds the row that `batches` gave at this position, such as "line 12 of june.csv"."""


def require_size(tables: Sequence[Table]) -> None:
    """Refuse too many rows before any is held in memory."""
    if sum(table.estimate_rows() for table in tables) < MAX_ROWS / 2:
        return
    rows = 0
    for table in tables:
        rows += table.count_rows(MAX_ROWS - rows)
        require_rows(rows)


def require_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The data has more than {MAX_ROWS:,} rows, which is the limit. "
            "Train on fewer files or a random sample of the units, or score it in parts."
        )


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Which of a table's first rows is its header, given that a title or export details may come before it.

    It is the row with most of the expected names, or else the first that is more than half full.
    """
    if expected and names_found(rows[0], expected) * 2 > len(expected):
        return 0
    named = [names_found(row, expected) for row in rows]
    if max(named) >= max(min(len(expected), 2), 1):
        return named.index(max(named))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = np.median([count for count in filled if count] or [0])
    return next((place for place, count in enumerate(filled) if count > usual / 2), 0)


def is_rule(row: Sequence[str]) -> bool:
    """Whether the row under a header only underlines it, or gives "-" for each column's unit."""
    return not "".join(row).strip("-–— ")


def names_found(row: Sequence[str], expected: Collection[str]) -> int:
    return len({header_key(name) for name in expected}.intersection(map(header_key, row)))


def column_names(cells: Sequence[object], where: str) -> list[str]:
    """A header's names. Those that are blank get the name that pandas gives them."""
    if len(cells) > MAX_COLUMNS:
        raise InputError(
            f"{where} has {len(cells):,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer of them."
        )
    return [header_text(cell) or f"Unnamed: {place}" for place, cell in enumerate(cells)]


def without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(batch), dtype=bool)
    for column in batch.columns:
        empty &= ~filled_cells(column)
        if not empty.any():
            return batch
    return batch.filter(~empty)


def filled_cells(texts: pa.Array) -> NDArray[np.bool_]:
    return flags(pc.invert(pc.utf8_is_space(texts))) & flags(pc.not_equal(texts, ""))


def refuse_totals(last: pa.RecordBatch, table: Table, rows: int) -> None:
    """A row of sums below the data would pass for one enormous customer."""
    cells = [(column[-1].as_py() or "").strip().rstrip(":").casefold() for column in last.columns]
    for place, cell in enumerate(cells):
        if cell in _TOTALS and (place == 0 or "" in cells):
            column = last.column(place)
            if pc.sum(pc.equal(column, column[-1])).as_py() == 1:
                raise InputError(f"The last row, {table.where(rows - 1)}, holds totals. Delete it.")
