"""Files as DataFrames of pinned types. Training, scoring and evaluating all read through here.

A number is float64, a date datetime64, a category a pandas category of the labels as typed, and text is str.
An id that a Parquet file stores as an integer stays one.
"""

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa

from liftgate.errors import InputError, listing
from liftgate.io import workbook
from liftgate.io.cells import CellError
from liftgate.io.delimited import Delimited
from liftgate.io.headers import locate
from liftgate.io.parquet import Parquet
from liftgate.io.schema import Parser, Schema
from liftgate.io.sources import find_files, holds_parquet
from liftgate.io.tables import Table, names_found, require_rows, require_size
from liftgate.io.values import to_series
from liftgate.params.data import ColumnType, Reading

_MERGED = 32  # batches joined at a time, to make blocks large enough for the allocator to hand back
_NO_COLUMN = ""  # stands in when none is wanted, as a table without columns loses its rows
_OTHER_FORMATS = (
    *(".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".lz4", ".snappy"),
    *(".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".orc", ".avro", ".pkl", ".h5", ".numbers"),
    *(".dta", ".sav", ".sas7bdat", ".xpt", ".rds", ".rda", ".rdata", ".db", ".sqlite", ".duckdb"),
)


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

    Of a Parquet folder, `part` names the one file to read. These rows are to be scored, so no cell may take
    from its neighbours another value than it has alone.
    """
    table = Parquet(path, path.name, part) if part else open_table(path, reading, types)
    require_size([table])
    start, parser = 0, Parser(Schema(types, reading), table.separator, strict=True)
    with closing(typed_batches(table, types, reading, optional, parser=parser, may_be_empty=True)) as batches:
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
    if path.is_dir() or holds_parquet(path):
        return Parquet(path, name)
    if path.suffix.lower() in workbook.SUFFIXES:
        return workbook.Workbook(path, name, reading.sheet, expected)
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{name} is not CSV, TSV (plain or .gz), Parquet or xlsx. Unpack or convert it.")
    return Delimited(path, name, reading.encoding, expected)


def find_columns(table: Table, names: Collection[str], optional: Collection[str] = ()) -> dict[str, int]:
    try:
        return locate(names, table.header, table.name, optional)
    except InputError as error:
        if names_found(table.header, names) > 1:
            raise
        # What was taken for a header may be a row of data, which must not reach a report.
        lacking = listing(name for name in names if not names_found(table.header, [name]))
        public = f"{table.name} lacks the expected columns: {lacking}. Does it have a header?"
        raise CellError(str(error), public) from None


def typed_batches(
    table: Table,
    types: Mapping[str, ColumnType | None],
    reading: Reading,
    optional: Collection[str] = (),
    *,
    parser: Parser | None = None,
    may_be_empty: bool = False,
) -> Generator[pa.Table]:
    """The table's rows in order. A column whose type is None comes as it is stored."""
    places = find_columns(table, types, optional)
    distinct = list(dict.fromkeys(places.values())) or [0]
    parser, rows = parser or Parser(Schema(types, reading), table.separator), 0

    def where(row: int) -> str:
        return table.where(rows + row)

    with closing(table.batches(distinct)) as batches:
        for batch in batches:
            require_rows(rows + len(batch))
            stored = dict(zip(distinct, batch.columns, strict=True))
            typed = parser.parse_batch({name: stored[place] for name, place in places.items()}, where)
            yield typed if places else pa.table({_NO_COLUMN: pa.nulls(len(batch))})
            rows += len(batch)
    if not (rows or may_be_empty):
        raise InputError(f"{table.name} has a header and no rows. Export it again.")


def infer_schema(tables: Sequence[Table], schema: Schema, rows: int) -> Schema:
    """Pin the marks and orders that each table shows near its top. About `rows` are read in all."""
    parsers = [Parser(schema, table.separator) for table in tables]
    for table, parser in zip(tables, parsers, strict=True):
        read = 0
        with closing(typed_batches(table, schema.types, schema.reading, parser=parser)) as batches:
            for batch in batches:
                if (read := read + len(batch)) > rows / len(tables):
                    break
    return schema.pinned(parsers)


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
    columns = {name: to_series(chunks.pop(name), name) for name in list(chunks) if name != _NO_COLUMN}
    return pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)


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
