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
        with self.locked() as ledger:
            if ledger.store is None:
                self.tracking.create_ledger_run()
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
        files = tracking.entry_files(store) if store else []
        if saved.entries and (saved.store != store or len(files) < len(saved.entries)):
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
            new = (tracking.read(store, name) for name in files[len(ledger.entries) :])
            ledger = ledger.with_entries(
                *(Entry.read(content, "A ledger entry in MLflow") for content in new)
            )
            if ledger != saved:
                write_text(self._file, ledger.model_dump_json(indent=2))
            if tracking.alias() == ledger.champion:
                self._unfinished.unlink(missing_ok=True)
                return ledger
            # Another machine may have committed meanwhile, so look again before and after moving the alias.
            if tracking.entry_files(store) == files:
                tracking.set_alias(ledger.champion)
            saved, files = ledger, tracking.entry_files(store)
