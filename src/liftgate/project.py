"""A project's folder, and where things lie in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from liftgate.errors import InputError
from liftgate.params.load import load_params
from liftgate.params.project import Params
from liftgate.progress import say


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def here(cls) -> Self:
        return cls.at(Path.cwd())

    @classmethod
    def at(cls, folder: Path | str) -> Self:
        project = cls(Path(folder).resolve())
        if not project.params_file.is_file():
            raise InputError(
                f"There is no params.yaml in {project.root}.\n"
                "Change to a project's folder, or make one with `liftgate init`."
            )
        return project

    @cached_property
    def params(self) -> Params:
        return load_params(self.params_text)

    @cached_property
    def params_text(self) -> bytes:
        return self.params_file.read_bytes()

    def params_changed(self) -> bool:
        return self.params_file.read_bytes() != self.params_text

    @property
    def params_file(self) -> Path:
        return self.root / "params.yaml"

    @property
    def exports_file(self) -> Path:
        """When each export was taken. It cannot be made again, so git tracks it."""
        return self.root / "exports.json"

    @property
    def artifacts(self) -> Path:
        """The stages' outputs, which DVC manages and can always make again."""
        return self.root / "artifacts"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def state(self) -> Path:
        """The ledger, the champions and the locks."""
        return self.root / ".liftgate"

    @contextmanager
    def lock(self, name: str, holder: str) -> Iterator[None]:
        """Wait for `holder`, whoever has this lock. The system frees it when a process dies."""
        lock = FileLock(self.state / "locks" / name)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            say(f"Waiting for {holder} to finish.")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
