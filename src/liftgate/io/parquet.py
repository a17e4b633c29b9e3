"""A Parquet file, or a folder of them whose subfolders may hold columns, as in `month=2026-01/`."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from liftgate.errors import InputError
from liftgate.io.headers import locate
from liftgate.io.sources import parquet_parts
from liftgate.io.tables import column_names

_BATCH_CELLS = 2_000_000  # 16 MB of floats at a time
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_INT96_UNIT = "ms"  # in nanoseconds, Spark's 9999-12-31 wraps round to 1816
_CALENDAR = (np.datetime64("0001-01-01"), np.datetime64("9999-12-31"))


class Parquet:
    separator = ","

    def __init__(self, path: Path, name: str, part: Path | None = None) -> None:
        """With a `part`, only that file of the folder is read."""
        self.name, self._path = part.name if part else name, path
        self._parts = [part] if part else parquet_parts(path) if path.is_dir() else [path]
        if not self._parts:
            raise InputError(
                f"{name} is a folder with no Parquet files. For several CSV files give a pattern in quotes, "
                f"such as '{name}/*.csv'."
            )
        with self._opened(self._parts[0]) as file:
            self.header = self._header(self._parts[0], file)

    @property
    def has_rows(self) -> bool:
        return self.estimate_rows() > 0

    def estimate_rows(self) -> int:
        rows = 0
        for part in self._parts:
            with self._opened(part) as file:
                rows += file.metadata.num_rows
        return rows

    def count_rows(self, most: int) -> int:
        return self.estimate_rows()

    def batches(self, places: Sequence[int]) -> Generator[pa.RecordBatch]:
        wanted = [self.header[place] for place in places]
        size = min(_BATCH_CELLS // len(wanted), 1 << 18)
        for part in self._parts:
            with self._opened(part) as file:
                stored, constants = file.schema_arrow.names, self._partition(part, file)
                names = [*stored, *constants]
                found = [
                    names[place] for place in locate(wanted, self._header(part, file), part.name).values()
                ]
                for batch in file.iter_batches(size, columns=[name for name in found if name in stored]):
                    columns = [
                        _finite(batch[name]) if name in stored else pa.repeat(constants[name], len(batch))
                        for name in found
                    ]
                    yield pa.record_batch(columns, names=wanted)

    def where(self, row: int) -> str:
        return f"row {row + 1:,} of {self.name}"

    def _header(self, part: Path, file: pq.ParquetFile) -> list[str]:
        return column_names([*file.schema_arrow.names, *self._partition(part, file)], self.name)

    def _partition(self, part: Path, file: pq.ParquetFile) -> dict[str, pa.Scalar]:
        pairs = (folder.split("=", 1) for folder in part.relative_to(self._path).parts[:-1] if "=" in folder)
        return {
            unquote(name): pa.scalar(None if value == _NO_PARTITION else unquote(value), pa.string())
            for name, value in pairs
            if unquote(name) not in file.schema_arrow.names
        }

    @contextmanager
    def _opened(self, part: Path) -> Iterator[pq.ParquetFile]:
        try:
            with pq.ParquetFile(
                part, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit=_INT96_UNIT
            ) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            reason = (
                "permission denied" if isinstance(error, PermissionError) else "it is damaged or not Parquet"
            )
            raise InputError(f"{part.name} cannot be read: {reason}. Export or copy it again.") from None


def _finite(column: pa.Array) -> pa.Array:
    """With gaps for the dates `infinity` and `-infinity`, which databases store as the largest integers."""
    if not (pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)):
        return column
    moments = column.to_numpy(zero_copy_only=False)
    days = moments.astype("datetime64[D]")
    beyond = (days < _CALENDAR[0]) | (days > _CALENDAR[1]) | (abs(moments.view(np.int64)) == 2**63 - 1)
    return pc.if_else(beyond, None, column) if beyond.any() else column
