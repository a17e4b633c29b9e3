"""Finding the files that `data.path` names."""

import glob
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from liftgate.errors import InputError, listing, suggestion

_HIDDEN = (".", "_", "~$")  # half-written files, Spark's markers and Excel's locks
# Hive and Athena give their parts no suffix. Others, such as .bak and .tmp, may be copies of a part.
_OTHER_PART_SUFFIXES = ("", ".parq", ".gzip", ".snappy", ".zstd", ".c000")
# Only a log says which files of such a table are current.
_TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def find_files(path: str, root: Path) -> list[Path]:
    """The tables at `path`, sorted. Each is a file, or a folder of Parquet files that make one table."""
    pattern = Path(path).expanduser()
    if (root / pattern).exists():  # so that the brackets of "export [1].csv" are no pattern
        return [root / pattern]
    names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207  (it may be absolute)
    found = [root / name for name in names if not _is_marker(root / name)]
    found = [table for table in found if table.is_file() or ("**" not in path and parquet_parts(table))]
    if not found:
        raise InputError(_not_found(path, root / pattern))
    _refuse_versioned(filter(_is_part, found))
    return sorted(found)


def parquet_parts(folder: Path) -> list[Path]:
    """The files of a Parquet folder, in the order in which they are read."""
    parts = sorted(
        part
        for part in folder.rglob("*")
        if not any(name.startswith(_HIDDEN) for name in part.relative_to(folder).parts) and _is_part(part)
    )
    _refuse_versioned(parts)
    return parts


def require_outside(project: Path, tables: Iterable[Path]) -> None:
    """A project keeps copies of its data, which the folder around it would take for more rows."""
    for table in tables:
        if project.resolve().is_relative_to(table.resolve()):
            raise InputError(
                f"The project lies inside its data folder, {table.resolve()}, so it would read its own "
                "copies of the data. Put the project beside that folder, or the data in a subfolder."
            )


def starts_with(path: Path, signature: bytes) -> bool:
    """Whether a file is of a format, whatever it is called."""
    try:
        with path.open("rb") as file:
            return file.read(len(signature)) == signature
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}. Export or copy it again.") from None


def is_gzip(path: Path) -> bool:
    return starts_with(path, b"\x1f\x8b")


def holds_parquet(path: Path) -> bool:
    return is_parquet(path) or starts_with(path, b"PAR1\x15")  # \x15 tells it from a column named PAR1


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def table_names(files: Sequence[Path]) -> list[str]:
    """What tells the files apart: their paths below the folder that they share."""
    shared = os.path.commonpath([file.absolute().parent for file in files])
    return [file.absolute().relative_to(shared).as_posix() for file in files]


def _is_part(path: Path) -> bool:
    named = is_parquet(path) or path.suffix.lower() in _OTHER_PART_SUFFIXES
    return named and path.is_file() and holds_parquet(path)


def _is_marker(path: Path) -> bool:
    """What Spark, Athena and Excel leave beside the data, such as _SUCCESS and _started_1."""
    if path.name.startswith("part-") and path.is_file() and not path.stat().st_size:
        return True
    bare = path.name.startswith("_") and not path.suffix
    return bare or path.name.startswith(("~$", "_SUCCESS")) or path.suffix in (".crc", ".metadata")


def _refuse_versioned(parts: Iterable[Path]) -> None:
    for folder in sorted({folder for part in parts for folder in part.absolute().parents}):
        for kind, log in _TABLE_LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207  (it passes over folders that are closed)
                raise InputError(
                    f"{folder} is a table in the {kind} format, whose files also hold deleted and replaced "
                    "rows. Export its current rows to another folder, as in Spark:\n"
                    f"spark.read.format({kind.lower()!r}).load({str(folder)!r}).write.parquet('export')"
                )


def _not_found(path: str, target: Path) -> str:
    folder = next(parent for parent in target.absolute().parents if parent.is_dir())
    names = sorted(child.name for child in folder.glob("[!.]*"))
    there = f"holds {listing(names)}" if names else "is empty"
    what = "No file matches" if glob.has_magic(path) else "There is no file"
    return f"{what} {path!r}.{suggestion(target.name, names)}\nThe folder {folder} {there}."
