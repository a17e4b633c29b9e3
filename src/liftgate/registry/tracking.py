"""Everything that liftgate asks of MLflow."""

import functools
import hashlib
import json
import logging
import os
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ParamSpec, TypeVar

import mlflow
import requests
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException
from pydantic import BaseModel
from sqlalchemy import URL
from sqlalchemy.exc import DatabaseError

from liftgate.errors import InputError, OutageError
from liftgate.io.files import replacing
from liftgate.project import Project
from liftgate.registry import local_store
from liftgate.registry.pyfunc import log_pyfunc, model_folder_in
from liftgate.registry.record import TWIN

ALIAS = "champion"
_LEDGER_TAG = "liftgate.ledger"
_DECISION_TAG = "liftgate.decision"
_UNITS = "units.npz"
_ABSENT = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")

# MLflow's own retries take four minutes to give up. The flow does the retrying.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
logging.getLogger("mlflow").setLevel(logging.CRITICAL)

P = ParamSpec("P")
R = TypeVar("R")


class AbsentError(InputError):
    """The store answered, and does not have what was asked for."""


def _translating_errors(call: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(call)
    def translated(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return call(*args, **kwargs)
        except (
            MlflowException,
            DatabaseError,
            sqlite3.Error,
            requests.RequestException,
        ) as error:
            cause = re.sub(r"//[^/@\s]*@", "//", _root_cause(error))[:300]  # no passwords
            if getattr(error, "error_code", None) in _ABSENT:
                raise AbsentError(cause) from error
            raise OutageError(
                f"MLflow is not available: {cause}\n"
                "Check the disk, and its server (MLFLOW_TRACKING_URI) or mlflow.db. Then try again."
            ) from error

    return translated


def _root_cause(error: BaseException) -> str:
    if earlier := error.__cause__ or error.__context__:
        return _root_cause(earlier)
    return (str(error).splitlines() or [type(error).__name__])[-1]


class Tracking:
    """The experiment and the registered model of one project."""

    @_translating_errors
    def __init__(self, project: Project) -> None:
        self.project, self.name = project, project.params.name
        self.shared = local_store.shared_uri()
        self.uri = self.shared or _local_uri(project)
        self.client = mlflow.MlflowClient(self.uri, self.uri)

    @_translating_errors
    def start_run(self, metrics: Mapping[str, float], tags: Mapping[str, str]) -> str:
        run_id: str = self.client.create_run(self._experiment(), tags=dict(tags)).info.run_id
        now = int(time.time() * 1000)
        logged = [Metric(re.sub(r"[^\w\-. ]", "_", key), value, now, 0) for key, value in metrics.items()]
        params = [Param(key, text[:6000]) for key, text in _flatten(self.project.params)]
        self.client.log_batch(run_id, metrics=logged, params=params)
        return run_id

    @_translating_errors
    def log_file(self, run_id: str, path: Path) -> None:
        self.client.log_artifact(run_id, str(path))

    @_translating_errors
    def log_text(self, run_id: str, name: str, text: str) -> None:
        self.client.log_text(run_id, text, name)

    @_translating_errors
    def read(self, run_id: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return self._fetch(run_id, name, Path(folder)).read_bytes()

    @_translating_errors
    def register(self, run_id: str, model_folder: Path, twin_folder: Path) -> int:
        """Log a model under the run, with its unit hashes and its twin apart, and give it a version."""
        with self._as_default_store(), mlflow.start_run(run_id):
            uri = log_pyfunc(model_folder, self.project.params)
            self.log_file(run_id, model_folder / _UNITS)
            self.client.log_artifacts(run_id, str(twin_folder), TWIN)
            version = self.client.create_model_version(self.name, uri, run_id, model_id=uri.split("/")[-1])
        return int(version.version)

    @_translating_errors
    def download(self, version: int, target: Path) -> None:
        """Put a version's model, unit hashes and twin included, in the folder `target`."""
        run_id = self.client.get_model_version(self.name, str(version)).run_id
        with tempfile.TemporaryDirectory() as folder, replacing(target) as partial, self._as_default_store():
            pyfunc = mlflow.artifacts.download_artifacts(f"models:/{self.name}/{version}", dst_path=folder)
            if not model_folder_in(Path(pyfunc)).is_dir():
                raise AbsentError("its files are gone from MLflow's artifact store.")
            shutil.move(model_folder_in(Path(pyfunc)), partial)
            self._fetch(str(run_id), _UNITS, partial)
            if self.client.list_artifacts(str(run_id), TWIN):  # a version of format 1 has none
                self._fetch(str(run_id), TWIN, partial)

    @_translating_errors
    def finish_run(self, run_id: str, version: int | None, decision: str, explanation: str) -> None:
        if version is not None:
            self.tag_version(version, decision, explanation)
        self.client.set_tag(run_id, "liftgate.reasons", explanation[:5000])
        self.client.set_terminated(run_id, "FAILED" if decision == "blocked" else "FINISHED")
        self.client.set_tag(run_id, _DECISION_TAG, decision)

    @_translating_errors
    def tag_version(self, version: int, state: str, explanation: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), _DECISION_TAG, state)
        self.client.update_model_version(self.name, str(version), explanation[:5000])

    @_translating_errors
    def is_finished(self, run_id: str) -> bool:
        return _DECISION_TAG in self.client.get_run(run_id).data.tags

    @_translating_errors
    def ledger_run(self) -> str | None:
        """The run that holds the ledger's entries. Its id also identifies the store."""
        model = self._registered_model()
        return model.tags.get(_LEDGER_TAG) if model else None

    @_translating_errors
    def create_ledger_run(self) -> str:
        run_id: str = self.client.create_run(self._experiment(), run_name="ledger").info.run_id
        self.client.set_terminated(run_id)
        try:
            # Names are unique, so of two machines that start together only one succeeds here.
            self.client.create_registered_model(self.name, tags={_LEDGER_TAG: run_id})
        except MlflowException:
            if winner := self.ledger_run():
                self.client.delete_run(run_id)
                return winner
            self.client.set_registered_model_tag(self.name, _LEDGER_TAG, run_id)
        return run_id

    @_translating_errors
    def entry_files(self, ledger_run: str) -> list[str]:
        """The artifacts that hold the entries, in order."""
        return [name for _, name in sorted(self.client.get_run(ledger_run).data.params.items())]

    @_translating_errors
    def claim(self, ledger_run: str, number: int, entry: str) -> bool:
        """Make `entry` the ledger's entry of that number, unless another process got there first.

        A param can be written only once, which the database enforces: the compare-and-set that aliases lack.
        """
        name = f"{number:07}-{hashlib.sha256(entry.encode()).hexdigest()[:16]}.json"
        self.log_text(ledger_run, name, entry)
        try:
            self.client.log_param(ledger_run, f"entry-{number:07}", name, synchronous=True)
        except MlflowException:
            taken = self.entry_files(ledger_run)
            if len(taken) < number:
                raise
            return taken[number - 1] == name
        return True

    @_translating_errors
    def alias(self) -> int | None:
        model = self._registered_model()
        return int(model.aliases[ALIAS]) if model and ALIAS in model.aliases else None

    @_translating_errors
    def set_alias(self, version: int | None) -> None:
        if version is None:
            self.client.delete_registered_model_alias(self.name, ALIAS)
        else:
            self.client.set_registered_model_alias(self.name, ALIAS, str(version))

    def _fetch(self, run_id: str, name: str, folder: Path) -> Path:
        # By address: asked by run id, MLflow reports an outage or a full disk as a missing file.
        uri = f"{self.client.get_run(run_id).info.artifact_uri}/{name}"
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder), tracking_uri=self.uri))

    def _registered_model(self) -> RegisteredModel | None:
        try:
            return self.client.get_registered_model(self.name)
        except MlflowException as error:
            if error.error_code in _ABSENT:
                return None
            raise

    def _experiment(self) -> str:
        if not self.client.get_experiment_by_name(self.name):
            location = None if self.shared else local_store.artifact_root(self.project)
            with suppress(MlflowException):  # another machine may have just made it
                self.client.create_experiment(self.name, location)
        experiment = self.client.get_experiment_by_name(self.name)
        if experiment is None or experiment.lifecycle_stage != "active":
            raise InputError(
                f"MLflow's experiment {self.name!r} is deleted or cannot be made. Restore it there."
            )
        return str(experiment.experiment_id)

    @contextmanager
    def _as_default_store(self) -> Iterator[None]:
        """Models are logged and fetched only through MLflow's global state."""
        mlflow.set_tracking_uri(self.uri)
        try:
            yield
        finally:
            mlflow.set_tracking_uri(self.shared)  # type: ignore[arg-type]


def _local_uri(project: Project) -> str:
    database = local_store.database(project)
    with project.lock("store", "another command's set-up of MLflow"):
        if not database.exists():
            # A half-migrated store would be refused for ever, so it gets its name only when whole.
            with replacing(database) as partial:
                mlflow.MlflowClient(_sqlite_uri(partial)).search_experiments()
        local_store.follow_move(project)
    return _sqlite_uri(database)


def _sqlite_uri(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def _flatten(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, plain in section.model_dump(mode="json").items():
        value = getattr(section, key)
        if isinstance(value, BaseModel) and isinstance(plain, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
