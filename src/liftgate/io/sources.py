"""Finding the files that `data.path` names."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from liftgate.errors import InputError, listing, suggestion

_HIDDEN = (".", "_", "~$")  # half-written files, Spark's markers and Excel's locks


def find_files(path: str, root: Path) -> list[Path]:
    """The tables at `path`, sorted. Each is a file, or a folder of Parquet files that make one table."""
    pattern = Path(path).expanduser()
    if (root / pattern).exists():  # so that the brackets of "export [1].csv" are no pattern
        return [root / pattern]
    names = glob.glob(str(pattern), root_dir=root, recursive=True)  # noqa: PTH207  (it may be absolute)
    found = [root / name for name in names if not Path(name).name.startswith(("~$", "_SUCCESS"))]
    found = [table for table in found if table.is_file() or ("**" not in path and parquet_parts(table))]
    if not found:
        raise InputError(_not_found(path, root / pattern))
    return sorted(found)


def parquet_parts(folder: Path) -> list[Path]:
    """The files of a Parquet folder, in the order in which they are read."""
    return sorted(
        part
        for part in folder.rglob("*")
        if is_parquet(part)
        and part.is_file()
        and not any(name.startswith(_HIDDEN) for name in part.relative_to(folder).parts)
    )


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def table_names(files: Sequence[Path]) -> list[str]:
    """What tells the files apart: their paths below the folder that they share."""
    shared = os.path.commonpath([file.absolute().parent for file in files])
    return [file.absolute().relative_to(shared).as_posix() for file in files]


def _not_found(path: str, target: Path) -> str:
    folder = next(parent for parent in target.absolute().parents if parent.is_dir())
    names = sorted(child.name for child in folder.glob("[!.]*"))
    there = f"holds {listing(names)}" if names else "is empty"
    what = "No file matches" if glob.has_magic(path) else "There is no file"
    return f"{what} {path!r}.{suggestion(target.name, names)}\nThe folder {folder} {there}."
