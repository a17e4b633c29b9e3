"""Keeps the project's ledger, its copy in MLflow and the alias in step.

An entry is committed once MLflow has accepted it under its number. The local file and the alias follow, and
whichever command comes next catches them up after a crash.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from liftgate.errors import InputError, OutageError
from liftgate.io.files import write_text
from liftgate.progress import say
from liftgate.project import Project
from liftgate.registry import local_store
from liftgate.registry.ledger import Entry, Ledger

if TYPE_CHECKING:
    from liftgate.registry.tracking import Tracking

TWIN = "twin"  # within a version's folder, and among its run's artifacts


class AbsentError(InputError):
    """The store answered, and does not have what was asked for."""


class Record:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.folder = project.state / "registry"
        self._file = self.folder / "ledger.json"
        self._unfinished = self.folder / "unfinished-commit"

    @cached_property
    def tracking(self) -> "Tracking":
        from liftgate.registry.tracking import Tracking  # scoring does without MLflow's import time

        return Tracking(self.project)

    def model_folder(self, version: int) -> Path:
        return self.folder / "models" / str(version)

    def read(self) -> Ledger:
        """The ledger, for commands that change nothing. They carry on from the local file in an outage."""
        lost = not self._file.exists() and local_store.database(self.project).exists()
        try:
            if local_store.shared_uri() or self._unfinished.exists() or lost:
                with self.locked() as ledger:
                    return ledger
            local_store.follow_move(self.project)
        except (OutageError, OSError, sqlite3.Error):
            if not self._file.exists():
                raise
            say("MLflow is not available, so this goes by the project's own copy of the ledger.")
        return self._local()

    @contextmanager
    def locked(self) -> Iterator[Ledger]:
        """The current ledger, which nobody else on this machine changes meanwhile."""
        tracking = self.tracking  # slow to set up, so before the lock
        with self.project.lock("ledger", "another decision"):
            yield self._catch_up(tracking)

    def open(self) -> None:
        """Make sure that the store is the right one and can take entries, before any work is done."""
        self.tracking.require_recent_server()
        with self.locked() as ledger:
            if ledger.store is None:
                self.tracking.create_ledger_run()
                ledger = self._catch_up(self.tracking)
            self.tracking.require_artifact_store(str(ledger.store))
            if ledger.champion is not None and not self.tracking.holds(ledger.champion):
                self.tracking.set_alias(None)
                self._catch_up(self.tracking)

    def commit(self, ledger: Ledger, entry: Entry) -> Ledger:
        """Append to the ledger that `locked` gave."""
        assert ledger.store is not None
        write_text(self._unfinished, "")
        if not self.tracking.claim(ledger.store, len(ledger.entries) + 1, entry.model_dump_json(indent=2)):
            raise OutageError("Another machine recorded a decision first. Run the command again.")
        return self._catch_up(self.tracking)

    def _local(self) -> Ledger:
        if not self._file.exists():
            return Ledger(name=self.project.params.name)
        return Ledger.read(self._file.read_bytes(), f"The ledger {self._file}")

    def _catch_up(self, tracking: "Tracking") -> Ledger:
        saved, store = self._local(), tracking.ledger_run()
        try:
            files = tracking.entry_files(store) if store else []
        except AbsentError:
            store = self._rebuild(tracking, saved, store)
            files = tracking.entry_files(store)
        known = files[: len(saved.entries)]
        if len(known) < len(saved.entries) or (
            # Another run will do if it holds the same entries, as one that was rebuilt does.
            store and store != saved.store and _entries(tracking, store, known) != saved.entries
        ):
            raise InputError(
                f"MLflow does not hold the decisions that the project's ledger has on {saved.name!r}.\n"
                "Set MLFLOW_TRACKING_URI and the name in params.yaml as they were, or restore the store. "
                f"To start a new history there, move {self.folder} away."
            )
        if not files and (unexplained := tracking.alias()):
            raise InputError(
                f"MLflow's champion of {tracking.name!r} is version {unexplained}, but no ledger says why.\n"
                "Give this project another name in params.yaml, or remove that alias to start a new history."
            )
        if store is None:
            return saved
        ledger = Ledger(name=tracking.name, store=store, entries=saved.entries)
        while True:
            ledger = ledger.with_entries(*_entries(tracking, store, files[len(ledger.entries) :]))
            if ledger != saved:
                write_text(self._file, ledger.model_dump_json(indent=2))
            alias = tracking.alias()
            wanted = alias if alias == ledger.champion else self._registered(tracking, ledger.champion)
            if alias == wanted:
                self._unfinished.unlink(missing_ok=True)
                return ledger
            # Another machine may have committed meanwhile, so look again before and after moving the alias.
            if tracking.entry_files(store) == files:
                tracking.set_alias(wanted)
            saved, files = ledger, tracking.entry_files(store)

    def _rebuild(self, tracking: "Tracking", saved: Ledger, lost: str | None) -> str:
        """Write the ledger to MLflow again, unless the project's copy is known to lack decisions."""
        if saved.store != lost or tracking.alias() not in (None, saved.champion):
            raise InputError(
                "The run 'ledger' was deleted from MLflow for good, and this folder lacks its last decisions."
                "\nUse `liftgate run` in the folder that made them, which writes them to MLflow again, "
                "or start a new history under another name in params.yaml."
            )
        store = tracking.rebuild_ledger_run(entry.model_dump_json(indent=2) for entry in saved.entries)
        say("The run 'ledger' was deleted from MLflow, and has been rebuilt from the project's copy.")
        return store

    def _registered(self, tracking: "Tracking", version: int | None) -> int | None:
        """The version, restored if it was deleted from MLflow; None if the project has no copy either."""
        if version is None or tracking.holds(version):
            return version
        if not self.model_folder(version).exists():
            return None
        tracking.restore(version, self.model_folder(version))
        say(f"Version {version} was deleted from MLflow, and has been restored from the project's copy.")
        return version


def _entries(tracking: "Tracking", store: str, files: list[str]) -> tuple[Entry, ...]:
    return tuple(Entry.read(tracking.read(store, name), "A ledger entry in MLflow") for name in files)
