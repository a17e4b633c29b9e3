"""The graph in dvc.yaml, driven in this process: far quicker than one `dvc repro` for each stage."""

import io
import logging
import os
import sqlite3
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo, lock_repo
from dvc.stage.serialize import to_lockfile
from ruamel.yaml import YAML

from liftgate.errors import InputError, LiftgateError, OutageError
from liftgate.io.files import remove, write_text
from liftgate.pipeline.upgrade import stage_called
from liftgate.project import Project

_STANDARD_ERROR = 2

for _library in ("dvc", "dvc_data", "dvc_objects"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


@contextmanager
def open_repo(project: Project) -> Iterator[Any]:
    """The project's DVC repository, with or without git around it."""
    root = project.root
    if not (root / ".dvc").is_dir():
        raise InputError(f"{root} lacks .dvc. Restore it, or make a project with `liftgate init`.")
    has_git = any((folder / ".git").exists() for folder in (root, *root.parents))
    try:
        with Repo(str(root), config=None if has_git else {"core": {"no_scm": True}}) as repo:
            yield repo
    except LockError:
        raise OutageError("A dvc command is working in this project. Try again when it has ended.") from None
    except sqlite3.OperationalError as error:
        raise OutageError(f"DVC cannot write its records ({error}). Free some disk space.") from error
    except DvcException as error:
        remedy = "\nDelete dvc.lock: the next run writes it again." if "dvc.lock" in str(error) else ""
        raise InputError(f"DVC cannot use this project: {error}{remedy}") from error


@contextmanager
def open_graph(project: Project) -> Iterator["Graph"]:
    with open_repo(project) as repo, lock_repo(repo):
        yield Graph(project, repo)


class Graph:
    def __init__(self, project: Project, repo: Any) -> None:
        params = YAML(typ="safe").load(project.params_text)
        _refuse_bare_dates(params)
        self._lock_file = project.root / "dvc.lock"
        self._needs, self._hashes = repo.index.graph, repo.state.hashes
        self._stages = {
            stage.name: stage for stage in repo.index.stages if Path(stage.path) == project.root / "dvc.yaml"
        }
        self.users_stages = {name for name, stage in self._stages.items() if not stage_called(stage.cmd)}
        for name in self._stages.keys() - self.users_stages:
            for tracked in self._stages[name].params:
                if Path(tracked.fs_path) == project.params_file:
                    # Left to itself, DVC would parse params.yaml again for every stage.
                    tracked.read_params = {key: _look_up(params, key) for key in tracked.params}.copy

    def preparations(self) -> list[str]:
        """In order, the user's stages that need none of liftgate's."""
        ordered = (name for generation in self._levels() for name in generation)
        return [name for name in ordered if self.users_stages >= {name, *self.ancestors(name)}]

    def generations(self) -> list[list[str]]:
        """All other stages, in order. Those of one generation do not depend on each other."""
        done = self.preparations()
        return [[name for name in generation if name not in done] for generation in self._levels()]

    def ancestors(self, name: str) -> list[str]:
        """The stages whose outputs it needs, directly or not."""
        needed, latest = set[Any](), {self._stages[name]}
        while latest := {parent for stage in latest for parent in self._needs[stage]} - needed:
            needed |= latest
        return [other for other, stage in self._stages.items() if stage in needed]

    def outputs(self, name: str) -> list[str]:
        return [out.def_path for out in self._stages[name].outs]

    def is_stale(self, name: str) -> bool:
        stage = self._stages[name]
        if stage.frozen and name in self.users_stages:
            return False
        return bool(stage.changed_stage() or stage.changed_deps() or stage.changed_outs())

    def clear(self, name: str) -> None:
        for out in self._stages[name].outs:
            if out.persist:
                out.unprotect()
            else:
                remove(Path(out.fs_path))

    def run_command(self, name: str) -> None:
        """Run a user's stage as DVC would, but with its output on standard error, beside the progress."""
        stage = self._stages[name]
        for command in stage.cmd if isinstance(stage.cmd, list) else [stage.cmd]:
            status = subprocess.call(
                [os.environ.get("SHELL") or "/bin/sh", "-c", command],
                cwd=stage.wdir,
                stdin=subprocess.DEVNULL,
                stdout=_STANDARD_ERROR,
            )
            if status:
                raise LiftgateError(
                    f"Your stage {name!r} in dvc.yaml failed with status {status}, so nothing was judged.\n"
                    "Correct its command, or take the stage out."
                )

    def commit(self, name: str) -> None:
        """Cache one stage's outputs, and record them in dvc.lock."""
        stage = self._stages[name]
        stage.save(run_cache=False)
        for out in stage.outs:
            out.commit(relink=False)
        # DVC rewrites dvc.lock in place, and cannot start from one that a crash cut short.
        self._locked.update(_as_entries(to_lockfile(stage)))
        write_text(self._lock_file, "schema: '2.0'\nstages:\n" + "".join(self._locked.values()))

    def forget(self, files: Iterable[Path]) -> None:
        """Hash these again. DVC would trust their size and time, which an export can keep."""
        for file in files:
            self._hashes.pop(str(file), None)

    def file_count(self, name: str) -> int:
        """How many files DVC sees in a stage's first output."""
        return int(self._stages[name].outs[0].meta.nfiles or 0)

    def output_hash(self, name: str) -> str:
        """The hash of a stage's first output."""
        return str(self._stages[name].outs[0].hash_info.value)

    def _levels(self) -> Iterator[list[str]]:
        order = TopologicalSorter({stage: self._needs[stage] for stage in self._needs})
        order.prepare()
        while order.is_active():
            ready = order.get_ready()
            yield [name for name, stage in self._stages.items() if stage in ready]
            order.done(*ready)

    @cached_property
    def _locked(self) -> dict[str, str]:
        found = YAML(typ="safe").load(self._lock_file) if self._lock_file.exists() else None
        stages = (found or {}).get("stages", {})
        return _as_entries({name: entry for name, entry in stages.items() if name in self._stages})


def _look_up(params: dict[str, Any], key: str) -> Any:
    value: Any = params
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            raise InputError(
                f"params.yaml lacks the key {key}, which dvc.yaml tracks. "
                "Put it back; a section may be left empty, as {}."
            )
        value = value[part]
    return value


def _refuse_bare_dates(value: object) -> None:
    if isinstance(value, date):
        raise InputError(f'DVC cannot read the date {value} in params.yaml. Put it in quotes: "{value}".')
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _refuse_bare_dates(item)


def _as_entries(stages: dict[str, Any]) -> dict[str, str]:
    """Each stage's lines of dvc.lock. They are kept as text, since writing YAML is slow."""
    return {name: _as_yaml({"stages": {name: one}}).removeprefix("stages:\n") for name, one in stages.items()}


def _as_yaml(value: object) -> str:
    writer, text = YAML(typ="safe"), io.StringIO()
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.representer.ignore_aliases = lambda *_: True
    writer.dump(_plain(value), text)
    return text.getvalue()


def _plain(value: object) -> object:
    """DVC's ordered mappings as the built-in kind, which YAML writes without a tag."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
