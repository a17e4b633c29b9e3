"""Files as DataFrames of pinned types. Training, scoring and evaluating all read through here.

A number is float64, a date datetime64, a category a pandas category of the labels as typed, and text is str.
An id that a Parquet file stores as an integer stays one.
"""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.errors import InputError
from liftgate.io import workbook
from liftgate.io.cells import NO_TEXT, BadValueError, CellError
from liftgate.io.dates import DateReader
from liftgate.io.delimited import Delimited
from liftgate.io.headers import locate
from liftgate.io.numbers import NumberReader
from liftgate.io.parquet import Parquet
from liftgate.io.sources import find_files, is_parquet
from liftgate.io.tables import Table, filled_cells, names_found, require_rows, require_size
from liftgate.io.values import as_numbers, as_texts
from liftgate.params.data import ColumnType, Reading

_MERGED = 32
_NO_COLUMN = ""  # stands in when none is wanted, as a table without columns loses its rows


def read_header(path: Path, reading: Reading, expected: Collection[str] = ()) -> list[str]:
    """The names of the columns. Names that are `expected` help to tell the header from a title."""
    return open_table(path, reading, expected).header


def read_table(
    path: Path, types: Mapping[str, ColumnType], reading: Reading, optional: Collection[str] = ()
) -> pd.DataFrame:
    """The columns in `types`, under those names whatever their case. `optional` ones may be absent."""
    table = open_table(path, reading, types)
    require_size([table])
    return to_frame(typed_batches(table, types, reading, optional))


def read_batches(
    path: Path,
    types: Mapping[str, ColumnType],
    reading: Reading,
    rows: int,
    optional: Collection[str] = (),
    part: Path | None = None,
) -> Iterator[pd.DataFrame]:
    """What `read_table` gives, `rows` at a time, indexed by position in the file. No rows give no frames.

    Of a Parquet folder, `part` names the one file to read.
    """
    table = Parquet(path, path.name, part) if part else open_table(path, reading, types)
    require_size([table])
    start = 0
    with closing(typed_batches(table, types, reading, optional, may_be_empty=True)) as batches:
        for batch in _regroup(batches, rows):
            frame = to_frame([batch])
            frame.index += start
            start += len(frame)
            yield frame


def open_table(
    path: Path, reading: Reading, expected: Collection[str] = (), name: str | None = None
) -> Table:
    path = Path(path)
    name = name or path.name
    if not path.exists():
        find_files(str(path), Path())  # shows what is there
        raise InputError(f"{str(path)!r} is a pattern, and one file or Parquet folder is needed here.")
    if path.is_dir() or is_parquet(path):
        return Parquet(path, name)
    if path.suffix.lower() in workbook.SUFFIXES:
        return workbook.Workbook(path, name, reading.sheet, expected)
    if path.suffix.lower() in (".zip", ".7z", ".bz2", ".xz", ".zst", ".json", ".jsonl", ".feather", ".pkl"):
        raise InputError(f"{name} is not CSV, TSV (plain or .gz), Parquet or xlsx. Unpack or convert it.")
    return Delimited(path, name, reading.encoding, expected)


def find_columns(table: Table, names: Collection[str], optional: Collection[str] = ()) -> dict[str, int]:
    try:
        return locate(names, table.header, table.name, optional)
    except InputError as error:
        if names_found(table.header, names) > 1:
            raise
        # What was taken for a header may be a row of data, which must not reach a report.
        public = f"{table.name} lacks the expected columns. Does it have a header?"
        raise CellError(str(error), public) from None


def typed_batches(
    table: Table,
    types: Mapping[str, ColumnType | None],
    reading: Reading,
    optional: Collection[str] = (),
    *,
    may_be_empty: bool = False,
) -> Generator[pa.Table]:
    """The table's rows in order. A column whose type is None comes as it is stored."""
    places = find_columns(table, types, optional)
    distinct = list(dict.fromkeys(places.values())) or [0]
    converter, rows = _Converter(table, types, reading), 0
    with closing(table.batches(distinct)) as batches:
        for batch in batches:
            require_rows(rows + len(batch))
            stored = dict(zip(distinct, batch.columns, strict=True))
            typed = converter.convert({name: stored[place] for name, place in places.items()}, rows)
            yield typed if places else pa.table({_NO_COLUMN: pa.nulls(len(batch))})
            rows += len(batch)
    if not (rows or may_be_empty):
        raise InputError(f"{table.name} has a header and no rows. Export it again.")


def to_frame(parts: Iterable[pa.Table]) -> pd.DataFrame:
    """Join batches column by column, letting go of each as it is copied."""
    chunks: dict[str, list[pa.Array]] = {}
    rows = 0
    for count, part in enumerate(parts, 1):
        rows += len(part)
        for name, column in zip(part.column_names, part.columns, strict=True):
            held = chunks.setdefault(name, [])
            held.append(column.combine_chunks() if column.num_chunks > 1 else column.chunk(0))
            # Freed small blocks are not reused for large ones, so they are merged while they are few.
            if count % _MERGED == 0 and all(chunk.type == pa.float64() for chunk in held[-_MERGED:]):
                held[-_MERGED:] = [pa.concat_arrays(held[-_MERGED:])]
    columns = {name: _to_series(chunks.pop(name), name) for name in list(chunks) if name != _NO_COLUMN}
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


class _Converter:
    """Gives one file's columns their types."""

    def __init__(self, table: Table, types: Mapping[str, ColumnType | None], reading: Reading) -> None:
        self._table, self._types, self._reading = table, types, reading
        self._numbers = NumberReader(reading, point_is_usual=table.point_is_usual)
        self._dates = DateReader(reading)

    def convert(self, stored: dict[str, pa.Array], first_row: int) -> pa.Table:
        done: dict[str, pa.Array] = {}
        for last_try in (False, True):  # a later column may show how an earlier one is written
            for name in [name for name in stored if name not in done]:
                try:
                    done[name] = self._column(name, stored[name], last_try)
                except BadValueError as bad:
                    if last_try or not bad.ambiguous:
                        raise self._cell_error(name, stored[name], bad, first_row) from None
        return pa.table({name: done[name] for name in stored})

    def _column(self, name: str, values: pa.Array, last_try: bool) -> pa.Array:
        kind = self._types[name]
        if kind is None or (kind == "text" and pa.types.is_integer(values.type)):
            return values
        if kind == "number" and _is_numeric(values.type):
            if pa.types.is_decimal(values.type):  # through text, which rounds as a CSV file's digits do
                values = values.cast(pa.string()).cast(pa.float64())
            return pa.array(as_numbers(_to_series([values], name), self._reading))
        if kind == "date" and (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
            return pa.array(values.to_numpy(zero_copy_only=False).astype("datetime64[s]"))
        texts = _to_texts(values, name)
        if kind == "number":
            return pa.array(self._numbers.read(name, texts, last_try=last_try))
        if kind == "date":
            return pa.array(self._dates.read(name, texts, last_try=last_try))
        texts = texts if (filled := filled_cells(texts)).all() else pc.if_else(filled, texts, NO_TEXT)
        return texts.dictionary_encode() if kind == "category" else texts

    def _cell_error(self, name: str, values: pa.Array, bad: BadValueError, first_row: int) -> CellError:
        place = f"In column {name!r} on {self._table.where(first_row + bad.row)}"
        value = str(values[bad.row].as_py())[:60]
        return CellError(
            f"{place}, {value!r} {bad.problem}.\n{bad.remedy}",
            f"{place}, the value {bad.problem}.\n{bad.remedy}",
            name,
        )


def _is_numeric(kind: pa.DataType) -> bool:
    tests = ("is_integer", "is_floating", "is_decimal", "is_boolean", "is_duration")
    return any(getattr(pa.types, test)(kind) for test in tests)


def _to_texts(values: pa.Array, name: str) -> pa.Array:
    return values if values.type == pa.string() else as_texts(_to_series([values], name))


def _to_series(chunks: list[pa.Array], name: str) -> pd.Series:
    if len({chunk.type for chunk in chunks}) > 1:  # files of different formats
        chunks = [_to_texts(chunk, name) for chunk in chunks]
    column = pa.chunked_array(chunks)
    # As floats, which is pandas' way with gaps, long ids would lose digits.
    gaps = column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type))
    return column.to_pandas(types_mapper=pd.ArrowDtype if gaps else None).rename(name)


def _regroup(batches: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for batch in batches:
        if waiting and batch.schema != waiting[0].schema:
            yield pa.concat_tables(waiting)
            waiting = []
        waiting.append(batch)
        while sum(map(len, waiting)) >= rows:
            joined = pa.concat_tables(waiting)
            yield joined[:rows]
            waiting = [joined[rows:]] if len(joined) > rows else []
    if waiting:
        yield pa.concat_tables(waiting)
