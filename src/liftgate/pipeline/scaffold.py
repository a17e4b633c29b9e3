"""The files of a new project."""

import json
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from liftgate.errors import InputError, LiftgateError
from liftgate.io.files import write_text
from liftgate.labels import deployment_name, short_digest
from liftgate.params.project import Params
from liftgate.params.render import render_params
from liftgate.pipeline.inputs import record_exports
from liftgate.pipeline.upgrade import packaged
from liftgate.progress import say
from liftgate.project import Project
from liftgate.registry.local_store import shared_uri
from liftgate.registry.record import Record

# DVC refuses the first three if an outer rule ignores them.
_TRACKED = ("!/params.yaml", "!/dvc.yaml", "!/dvc.lock", "!/exports.json")
_IGNORED = {
    ".gitignore": (
        "/.liftgate/",
        "/artifacts/",
        "/reports/",
        "/mlflow.db*",
        "/mlruns/",
        ".partial-*",
        *_TRACKED,
    ),
    ".dvcignore": ("!/artifacts/**", "__pycache__", ".partial-*", "/.liftgate", "/.venv", "/mlruns"),
    ".dvc/.gitignore": ("/config.local", "/tmp", "/cache"),
}
_DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"
_OURS = (
    "params.yaml",
    "exports.json",
    "dvc.yaml",
    "prefect.yaml",
    "artifacts",
    "reports",
    "mlflow.db",
    ".liftgate",
)


def require_free(root: Path) -> None:
    """A run replaces these files and folders, so none may hold someone's work."""
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Give a folder for the project.")
    if taken := [name for name in _OURS if (root / name).exists()]:
        raise InputError(f"{root} already has {', '.join(taken)}. Choose another folder.")


def create_project(root: Path, params: Params) -> None:
    write_text(root / "params.yaml", render_params(params))
    if _name_is_taken(Project(root)):
        params = params.model_copy(update={"name": f"{params.name}-{short_digest(str(root))}"})
        say(f"Another project on the MLflow server has this folder's name, so this one is {params.name!r}.")
        write_text(root / "params.yaml", render_params(params))
    write_text(root / "dvc.yaml", packaged("dvc.yaml"))
    # A deployment replaces any other of its name, and many a project's folder has the same name.
    deployment = json.dumps(f"{deployment_name(params.name)}-{short_digest(str(root))}", ensure_ascii=False)
    write_text(root / "prefect.yaml", packaged("prefect.yaml").replace("NAME", deployment))
    for name, patterns in _IGNORED.items():
        lines = (root / name).read_text("utf-8").splitlines() if (root / name).exists() else []
        write_text(root / name, "\n".join([*lines, *(line for line in patterns if line not in lines)]) + "\n")
    if not (root / ".dvc/config").exists():
        write_text(root / ".dvc/config", _DVC_CONFIG)
    record_exports(Project(root))
    _set_up_git(root)


def _name_is_taken(project: Project) -> bool:
    """A project of the same name would pass for a clone of that one, and compete for its champion."""
    with suppress(LiftgateError):  # the first run names what is wrong with the server
        return bool(shared_uri() and Record(project).tracking.ledger_run())
    return False


def _set_up_git(root: Path) -> None:
    """`dvc exp` and the diffs need a commit. A repository that is already there is left to its owner."""
    if shutil.which("git") is None:
        write_text(root / ".dvc/config.local", "[core]\n    no_scm = true\n")
    elif (root / ".git").exists():
        return
    elif not _git(root, "rev-parse", "--git-dir") or _git(root, "check-ignore", "params.yaml"):
        _git(root, "init")
        _git(root, "add", "params.yaml", "exports.json", "dvc.yaml", "prefect.yaml", ".dvc/config", *_IGNORED)
        _git(root, "commit", "-m", "Start a liftgate project")  # fails harmlessly if git knows no author


def _git(root: Path, *arguments: str) -> bool:
    done = subprocess.run(
        ["git", *arguments], cwd=root, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    return done.returncode == 0
