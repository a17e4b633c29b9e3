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
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ParamSpec, TypeVar

import mlflow
import requests
from mlflow.entities import Metric, Param
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.rest_utils import http_request
from pydantic import BaseModel
from sqlalchemy import URL

from liftgate.errors import InputError, LiftgateError, OutageError
from liftgate.io.files import replacing
from liftgate.labels import legal_name
from liftgate.progress import say
from liftgate.project import Project
from liftgate.registry import local_store
from liftgate.registry.pyfunc import log_pyfunc, model_folder_in
from liftgate.registry.record import TWIN, AbsentError

ALIAS = "champion"
_LEDGER_TAG = "liftgate.ledger"
_DECISION_TAG = "liftgate.decision"
_RESTORED_TAG = "liftgate.restored."  # and a version, whose value is the deleted one that it stands for
_OTHER_SCHEMA = "out-of-date database schema"
_OLDEST_SERVER = 3  # the first with logged models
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


def _translating_errors(call: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(call)
    def translated(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return call(*args, **kwargs)
        except LiftgateError:
            raise
        except Exception as error:  # each database and artifact store has errors of its own
            if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
                raise
            raise _explained(error) from error

    return translated


def _explained(error: Exception) -> LiftgateError:
    root = _root_cause(error)
    lines = [line for line in str(root).splitlines() if re.search(r"\w", line)] or [type(root).__name__]
    cause = re.sub(r"//[^/@\s]*@", "//", lines[-1])[:300]  # no passwords
    code = getattr(error, "error_code", None)
    if code in _ABSENT:
        return AbsentError(cause)
    if isinstance(root, ModuleNotFoundError):
        return InputError(f"MLflow needs the package {root.name} to reach its store. Install it.")
    if _OTHER_SCHEMA in cause:
        return InputError(
            f"The database at MLFLOW_TRACKING_URI belongs to another MLflow than {mlflow.__version__}.\n"
            "Install that release, or back the database up and use `mlflow db upgrade`."
        )
    if code == "INVALID_PARAMETER_VALUE":
        return LiftgateError(f"MLflow refused a request: {cause}")
    return OutageError(
        f"MLflow is not available: {cause}\n"
        "Check its server (MLFLOW_TRACKING_URI) and artifact store, or mlflow.db and the disk. "
        "Then try again."
    )


def _root_cause(error: BaseException) -> BaseException:
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return _root_cause(earlier) if earlier else error


@contextmanager
def _unless_absent() -> Iterator[None]:
    """Leave the block if MLflow answers that it does not have something."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in _ABSENT:
            raise


class Tracking:
    """The experiment and the registered model of one project."""

    @_translating_errors
    def __init__(self, project: Project) -> None:
        self.project, self.name = project, project.params.name
        self.shared = local_store.shared_uri()
        _require_supported(self.shared)
        self.uri = self.shared or _local_uri(project)
        self.client = mlflow.MlflowClient(self.uri, self.uri)

    @_translating_errors
    def require_recent_server(self) -> None:
        if not self.uri.startswith("http"):
            return
        answer = http_request(get_default_host_creds(self.uri), "/version", "GET")  # type: ignore[no-untyped-call]
        release = re.fullmatch(r"(\d+)\.[\w.]+", answer.text.strip())
        if release and int(release[1]) < _OLDEST_SERVER:
            raise InputError(
                f"The server at MLFLOW_TRACKING_URI runs MLflow {release[0]}, and liftgate needs MLflow "
                f"{_OLDEST_SERVER}.\nUpgrade it, or unset the variable to use a store in the project."
            )

    @_translating_errors
    def require_artifact_store(self, run_id: str) -> None:
        self.client.list_artifacts(run_id)

    @_translating_errors
    def start_run(self, metrics: Mapping[str, float], tags: Mapping[str, str]) -> str:
        run_id: str = self.client.create_run(self._experiment(), tags=dict(tags)).info.run_id
        now = int(time.time() * 1000)
        logged = [Metric(_metric_name(key), value, now, 0) for key, value in metrics.items()]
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
            if twin_folder.exists():  # a version of format 1 has none
                self.client.log_artifacts(run_id, str(twin_folder), TWIN)
            version = self.client.create_model_version(self.name, uri, run_id, model_id=uri.split("/")[-1])
        return int(version.version)

    @_translating_errors
    def download(self, version: int, target: Path) -> None:
        """Put a version's model, unit hashes and twin included, in the folder `target`."""
        number = self._number(version)
        run_id = self.client.get_model_version(self.name, number).run_id
        uri = self.client.get_model_version_download_uri(self.name, number)
        with tempfile.TemporaryDirectory() as folder, replacing(target) as partial, self._as_default_store():
            pyfunc = mlflow.artifacts.download_artifacts(uri, dst_path=folder)
            if not model_folder_in(Path(pyfunc)).is_dir():
                raise AbsentError("its files are gone from MLflow's artifact store.")
            shutil.move(model_folder_in(Path(pyfunc)), partial)
            self._fetch(str(run_id), _UNITS, partial)
            if self.client.list_artifacts(str(run_id), TWIN):  # a version of format 1 has none
                self._fetch(str(run_id), TWIN, partial)

    @_translating_errors
    def holds(self, version: int) -> bool:
        """Whether the version is still there, with its run and its logged model."""
        with _unless_absent():
            found = self.client.get_model_version(self.name, self._number(version))
            self.client.get_run(str(found.run_id))
            self.client.get_logged_model(str(found.source).rpartition("/")[2])
            return True
        return False

    @_translating_errors
    def restore(self, version: int, folder: Path) -> None:
        """Register the project's copy of a deleted version. MLflow never gives out a number twice."""
        run_id = self.client.create_run(self._experiment(), run_name=f"version {version}").info.run_id
        number = str(self.register(run_id, folder, folder / TWIN))
        self.client.update_model_version(self.name, number, f"Stands for the deleted version {version}.")
        self.client.set_registered_model_tag(self.name, _RESTORED_TAG + number, str(version))

    @_translating_errors
    def finish_run(self, run_id: str, version: int | None, decision: str, explanation: str) -> None:
        if version is not None:
            self.tag_version(version, decision, explanation)
        self.client.set_tag(run_id, "liftgate.reasons", explanation[:5000])
        self.client.set_terminated(run_id, "FAILED" if decision == "blocked" else "FINISHED")
        self.client.set_tag(run_id, _DECISION_TAG, decision)

    @_translating_errors
    def tag_version(self, version: int, state: str, explanation: str) -> None:
        with _unless_absent():
            self.client.set_model_version_tag(self.name, self._number(version), _DECISION_TAG, state)
            self.client.update_model_version(self.name, self._number(version), explanation[:5000])

    @_translating_errors
    def is_finished(self, run_id: str) -> bool:
        """Whether there is nothing left to log. A deleted run takes nothing."""
        with _unless_absent():
            run = self.client.get_run(run_id)
            return _DECISION_TAG in run.data.tags or run.info.lifecycle_stage != "active"
        return True

    @_translating_errors
    def ledger_run(self) -> str | None:
        """The run that holds the ledger's entries. Its id also identifies the store."""
        model = self._registered_model()
        return model.tags.get(_LEDGER_TAG) if model else None

    @_translating_errors
    def create_ledger_run(self) -> str:
        run_id = self._new_ledger_run()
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
    def rebuild_ledger_run(self, entries: Iterable[str]) -> str:
        """Put a run with these entries in the place of one that is gone for good."""
        run_id = self._new_ledger_run()
        for number, entry in enumerate(entries, 1):
            self.claim(run_id, number, entry)
        self.client.set_registered_model_tag(self.name, _LEDGER_TAG, run_id)
        return run_id

    @_translating_errors
    def entry_files(self, ledger_run: str) -> list[str]:
        """The artifacts that hold the entries, in order. A deleted ledger is taken out of MLflow's bin."""
        run = self.client.get_run(ledger_run)
        if run.info.lifecycle_stage != "active":
            self._experiment()
            self.client.restore_run(ledger_run)
        return [name for _, name in sorted(run.data.params.items())]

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
        if not model or ALIAS not in model.aliases:
            return None
        return int(model.tags.get(f"{_RESTORED_TAG}{model.aliases[ALIAS]}", model.aliases[ALIAS]))

    @_translating_errors
    def set_alias(self, version: int | None) -> None:
        if version is None:
            self.client.delete_registered_model_alias(self.name, ALIAS)
        else:
            self.client.set_registered_model_alias(self.name, ALIAS, self._number(version))

    def _number(self, version: int) -> str:
        """MLflow's number for a version of the ledger: its own, unless it had to be restored."""
        model = self._registered_model()
        tags = [tag for tag, value in (model.tags if model else {}).items() if value == str(version)]
        restored = [int(tag.removeprefix(_RESTORED_TAG)) for tag in tags if tag.startswith(_RESTORED_TAG)]
        return str(max(restored, default=version))

    def _new_ledger_run(self) -> str:
        run_id: str = self.client.create_run(self._experiment(), run_name="ledger").info.run_id
        self.client.set_terminated(run_id)
        return run_id

    def _fetch(self, run_id: str, name: str, folder: Path) -> Path:
        # By address: asked by run id, MLflow reports an outage or a full disk as a missing file.
        uri = f"{self.client.get_run(run_id).info.artifact_uri}/{name}"
        try:
            return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(folder), tracking_uri=self.uri))
        except MlflowException:
            # From an object store, a missing file comes as any other failure.
            if name not in [file.path for file in self.client.list_artifacts(run_id)]:
                raise AbsentError(f"{name} is gone from the artifacts of MLflow's run {run_id}.") from None
            raise

    def _registered_model(self) -> RegisteredModel | None:
        with _unless_absent():
            return self.client.get_registered_model(self.name)
        return None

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
        try:
            mlflow.MlflowClient(_sqlite_uri(database))
        except MlflowException as error:
            if _OTHER_SCHEMA not in str(error):
                raise
            _upgrade(database)
        local_store.follow_move(project)
    return _sqlite_uri(database)


def _upgrade(database: Path) -> None:
    """Migrate a copy and write it back in one transaction, since MLflow's migrations are not atomic."""
    from alembic.util import CommandError
    from mlflow.db import upgrade

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, database.name)
        with closing(sqlite3.connect(database)) as store, closing(sqlite3.connect(file)) as copy:
            store.backup(copy)
            try:
                upgrade([_sqlite_uri(file)], standalone_mode=False)
            except CommandError:
                raise InputError(
                    f"{database} was written by a later MLflow than this one, {mlflow.__version__}. "
                    "Upgrade MLflow."
                ) from None
            copy.backup(store)
    say(f"Upgraded {database.name} for MLflow {mlflow.__version__}.")


def _require_supported(shared: str | None) -> None:
    if shared and shared.startswith("databricks"):
        raise InputError(
            "MLFLOW_TRACKING_URI names Databricks, whose registry liftgate does not support.\n"
            "Name an `mlflow server`, or unset it to use a store in the project."
        )
    if (os.environ.get("MLFLOW_REGISTRY_URI") or shared) != shared:
        raise InputError(
            "MLFLOW_REGISTRY_URI names a registry apart from the runs, and liftgate keeps both in one store."
            "\nUnset it, or give MLFLOW_TRACKING_URI the same address."
        )


def _metric_name(key: str) -> str:
    """The key may hold an arm's label, which is any text."""
    subject, dot, figure = key.rpartition(".")
    return legal_name(subject, r"[^\w\-. ]") + dot + figure


def _sqlite_uri(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def _flatten(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, plain in section.model_dump(mode="json").items():
        value = getattr(section, key)
        if isinstance(value, BaseModel) and isinstance(plain, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
