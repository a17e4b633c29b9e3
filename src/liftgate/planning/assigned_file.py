"""From a file of units to the same file with their arms. Cells are copied as stored, and never parsed."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from liftgate.errors import InputError, OutageError
from liftgate.io.access import guard
from liftgate.io.files import replacing
from liftgate.io.read import open_table, to_frame, typed_batches
from liftgate.io.sources import is_parquet, parquet_parts
from liftgate.io.tables import Table, require_size
from liftgate.io.writing import write_csv
from liftgate.params.data import Reading
from liftgate.planning.assignment import Drawn, Lottery
from liftgate.scoring.write import require_writable


def assign_file(lottery: Lottery, source: Path, target: Path, reading: Reading) -> Drawn:
    """Only the key columns are held in memory. A second pass copies the rows."""
    table = open_table(source, reading, lottery.key_columns)
    require_writable(target)
    if (target.exists() and target.samefile(source)) or target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"Writing {target} would overwrite the input. Give --out another name.")
    require_size([table])
    lottery.require_room(table.header)
    keys = to_frame(typed_batches(table, dict.fromkeys(lottery.key_columns, "text"), reading))
    drawn = lottery.draw({name: keys[name] for name in lottery.key_columns}, table.where)
    try:
        with replacing(target) as partial:
            partial.touch()
            guard(partial, parquet_parts(source) if source.is_dir() else [source])
            _write(_with_arms(table, lottery, drawn), partial)
    except OSError as error:
        raise OutageError(f"{target} cannot be written: {error.strerror or error}.") from error
    except pa.ArrowException as error:
        raise InputError(
            f"The columns of {table.name} cannot be written to {target.name}: {error}\n"
            "Lists need a .parquet file, and the files of a folder must agree in their types."
        ) from None
    return drawn


def _with_arms(table: Table, lottery: Lottery, drawn: Drawn) -> Iterator[pa.Table]:
    rows = 0
    for batch in table.batches(range(len(table.header))):
        start, rows = rows, rows + len(batch)
        if rows > len(drawn.arm):
            break
        added = lottery.columns(drawn.arm[start:rows])
        yield pa.table([*batch.columns, *added.values()], names=[*table.header, *added])
    if rows != len(drawn.arm):
        raise OutageError(f"{table.name} changed while it was being read. Try again when it is whole.")


def _write(batches: Iterator[pa.Table], target: Path) -> None:
    if not is_parquet(target):
        write_csv(map(_bytes_as_text, batches), target)
        return
    first = next(batches)
    with ParquetWriter(target, first.schema) as parquet:
        for batch in chain([first], batches):
            parquet.write_table(batch.cast(first.schema))


def _bytes_as_text(batch: pa.Table) -> pa.Table:
    """Some warehouses store text so, and only text is made safe for a spreadsheet."""
    kinds = (pa.binary(), pa.large_binary(), pa.string_view(), pa.binary_view())
    columns = [column.cast(pa.string()) if column.type in kinds else column for column in batch.columns]
    return pa.table(columns, names=batch.column_names)
