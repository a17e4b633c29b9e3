"""Writing scores as CSV or Parquet, a batch of rows at a time."""

import os
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

from liftgate.errors import InputError
from liftgate.io.sources import is_parquet
from liftgate.io.writing import write_csv
from liftgate.policy.table import Scores

_BATCH_CELLS = 2_000_000


def require_writable(target: Path, option: str = "--out") -> None:
    if not (is_parquet(target) or target.name.lower().endswith((".csv", ".csv.gz"))):
        raise InputError(f"Rows cannot be written as {target.name!r}. End it in .csv, .csv.gz or .parquet.")
    if target.is_dir():
        raise InputError(f"{target} is a folder. Give {option} the name of a file.")
    folder = next(parent for parent in target.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{folder} is not a folder that you may write in. Give {option} another place.")


def write_scores(scores: Scores, target: Path) -> None:
    schema = pa.table(scores.columns(slice(1))).schema
    batches = _batches(scores, _BATCH_CELLS // len(schema))
    if not is_parquet(target):
        write_csv(batches, target)
        return
    labels = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    # Without Arrow's own schema, readers get the labels as plain text.
    with ParquetWriter(target, schema, use_dictionary=labels, store_schema=False) as parquet:
        for batch in batches:
            parquet.write_table(batch)


def _batches(scores: Scores, rows: int) -> Iterator[pa.Table]:
    for start in range(0, len(scores.units), rows):
        yield pa.table(scores.columns(slice(start, start + rows)))
