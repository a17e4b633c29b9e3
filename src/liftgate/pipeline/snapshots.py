"""Data snapshots by their DVC hash: in the cache, on the remote, and kept apart for promoted models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc_data.hashfile import load
from dvc_data.hashfile.build import build
from dvc_data.hashfile.checkout import checkout
from dvc_data.hashfile.db import get_odb
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.transfer import transfer

from liftgate.errors import InputError, LiftgateError, OutageError
from liftgate.pipeline.graph import open_repo
from liftgate.pipeline.upgrade import stage_called
from liftgate.project import Project


def keep_snapshot(project: Project, data_hash: str) -> None:
    """Put a snapshot where `dvc gc` does not reach, if this machine has it."""
    with open_repo(project) as repo:
        _copy(repo.cache.local, _kept(project, repo), data_hash)


def push_snapshot(project: Project, data_hash: str, run_id: str, receipt: str) -> None:
    """Send a run's data, outputs and receipt to the default remote, if any, for `rerun` and `dvc pull`."""
    with open_repo(project) as repo, _remote(repo) as remote:
        if remote is None:
            return
        if not _copy(repo.cache.local, remote.odb, data_hash):
            raise OutageError(
                f"The DVC remote {remote.name!r} did not take the data. Check it with `dvc push`."
            )
        for stage in repo.index.stages:
            for out in stage.outs if stage_called(getattr(stage, "cmd", None)) else ():
                if out.use_cache and out.can_push and out.hash_info and out.hash_info.value != data_hash:
                    _copy(repo.cache.local, remote.odb, out.hash_info.value)
        path = _receipt_path(remote, run_id)
        remote.fs.makedirs(remote.fs.parent(path), exist_ok=True)
        remote.fs.pipe_file(f"{path}.tmp", receipt.encode())
        remote.fs.move(f"{path}.tmp", path)


def pushed_receipt(project: Project, run_id: str) -> bytes | None:
    with open_repo(project) as repo, _remote(repo) as remote:
        if remote is None or not remote.fs.exists(_receipt_path(remote, run_id)):
            return None
        return bytes(remote.fs.cat_file(_receipt_path(remote, run_id)))


def restore_snapshot(project: Project, data_hash: str, target: Path) -> str:
    """Put a snapshot in the folder `target`, and return the hash of what is really there."""
    with open_repo(project) as repo:
        cache = repo.cache.local
        if not _holds(cache, data_hash) and not _copy(_kept(project, repo), cache, data_hash):
            # A clone cannot tell who may read the data.
            (project.root / ".dvc/cache").mkdir(mode=0o700, exist_ok=True)
            with _remote(repo) as remote:
                if remote is None or not _copy(remote.odb, cache, data_hash):
                    raise InputError(
                        f"The run's data ({data_hash}) is in neither DVC's cache nor its remote.\n"
                        "Rerun where it was trained, or add the remote that has it with `dvc remote`."
                    )
        checkout(str(target), cache.fs, load(cache, HashInfo("md5", data_hash)), cache, quiet=True)
        return str(build(cache, str(target), cache.fs, "md5", dry_run=True)[2].hash_info.value)


def _kept(project: Project, repo: Any) -> Any:
    return get_odb(repo.cache.local.fs, str(project.state / "promoted-data"), hash_name="md5")


def _holds(store: Any, data_hash: str) -> bool:
    if not store.exists(data_hash):
        return False
    found = HashInfo("md5", data_hash)
    return not found.isdir or all(store.exists(file.value) for _, _, file in load(store, found))


def _copy(source: Any, target: Any, data_hash: str) -> bool:
    """Whether `target` holds the whole snapshot afterwards."""
    if _holds(source, data_hash):
        transfer(source, target, [HashInfo("md5", data_hash)], shallow=False, cache_odb=source)
    return _holds(target, data_hash)


def _receipt_path(remote: Any, run_id: str) -> str:
    return str(remote.fs.join(remote.path, "liftgate-runs", f"{run_id}.json"))


@contextmanager
def _remote(repo: Any) -> Iterator[Any]:
    try:
        yield repo.cloud.get_remote() if repo.config["core"].get("remote") else None
    except LiftgateError:
        raise
    except Exception as error:  # each kind of remote has errors of its own
        raise OutageError(f"The DVC remote is not available: {error}\nCheck it with `dvc push`.") from error
