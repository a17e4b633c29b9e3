"""Writes that leave either the old file or the whole new one."""

import json
import os
import platform
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PARTIAL_PREFIX = ".partial-"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a free path beside `target`; the file or folder written there then takes its place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    mine = f"{PARTIAL_PREFIX}{zlib.crc32(platform.node().encode()):08x}"
    _remove_abandoned(target.parent, mine)
    partial = target.with_name(f"{mine}-{os.getpid()}-{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield partial
        if partial.is_dir():
            remove(target)
        else:
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        partial.replace(target)
    finally:
        remove(partial)


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """What killed processes of this machine were writing."""
    for partial in folder.glob(f"{prefix}-*"):
        try:
            os.kill(int(partial.name.split("-")[2]), 0)
        except ProcessLookupError:
            with suppress(OSError):
                remove(partial)
        except PermissionError:
            pass  # another user's process, still at work


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with replacing(target) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(target: Path, value: object) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(source: Path) -> Any:
    return json.loads(source.read_bytes())
