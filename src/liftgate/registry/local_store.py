"""The MLflow store inside a project: a SQLite file and a folder of artifacts."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from liftgate.project import Project

# MLflow stores absolute paths in these.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def shared_uri() -> str | None:
    """The store that takes the local one's place, if any."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def database(project: Project) -> Path:
    """Where MLflow itself looks when it is started in the project's folder."""
    return project.root / "mlflow.db"


def artifact_root(project: Project) -> str:
    return (project.root / "mlruns").as_uri()


def follow_move(project: Project) -> None:
    """Point the store at its artifacts again after the project was moved or copied."""
    if not database(project).exists():
        return
    new = artifact_root(project)
    with closing(sqlite3.connect(database(project), timeout=30)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE name = ?"
        (location,) = connection.execute(query, (project.params.name,)).fetchone() or (new,)
        # When MLFLOW_TRACKING_URI named this store at first, MLflow chose a subfolder of its own.
        folder, found, _ = location.rpartition("/mlruns")
        old = folder + found
        if old in ("", new):
            return
        for table, column in _PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )
