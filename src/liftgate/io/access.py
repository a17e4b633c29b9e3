"""Who may read a copy of rows: nobody who may not read the files that they came from."""

import stat
from collections.abc import Iterable
from pathlib import Path

from liftgate.errors import InputError


def guard(copy: Path, sources: Iterable[Path]) -> None:
    """Close the file or folder `copy` to those whom any of `sources` is closed to. It is never opened up."""
    status, around = copy.stat(), set(copy.resolve().parents)
    files = {source.resolve() for source in sources}
    # A closed folder guards what is in it, unless the copy lies there too.
    folders = {folder for file in files for folder in file.parents} - around
    mode = stat.S_IMODE(status.st_mode)
    for paths, group, others in ((files, stat.S_IRGRP, stat.S_IROTH), (folders, stat.S_IXGRP, stat.S_IXOTH)):
        for source in map(Path.stat, paths):
            if not source.st_mode & others:
                same_group = source.st_mode & group and source.st_gid == status.st_gid
                mode &= ~(stat.S_IRWXO if same_group else stat.S_IRWXO | stat.S_IRWXG)
    if mode != stat.S_IMODE(status.st_mode):
        try:
            copy.chmod(mode)
        except PermissionError:
            raise InputError(
                f"{copy} would show rows to people who may not read the data, and only its owner can "
                f"change that.\nAsk them to run: chmod {mode:o} on it."
            ) from None
