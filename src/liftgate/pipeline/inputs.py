"""The first two stages: showing DVC the inputs wherever they lie, and copying and dating the data."""

import gzip
import hashlib
import os
import shutil
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from liftgate.errors import InputError
from liftgate.experiment.clock import Days, machine_day
from liftgate.experiment.events import as_events
from liftgate.experiment.exports import Arrival, Export, Exports
from liftgate.io.access import guard
from liftgate.io.files import read_json, remove, replacing, write_json
from liftgate.io.read import open_table, read_table
from liftgate.io.sources import find_files, is_gzip, parquet_parts, require_outside, table_names
from liftgate.io.values import as_days, label_codes
from liftgate.params.data import DataParams
from liftgate.pipeline.stamp import watched_files
from liftgate.project import Project

DATA, EDGES = "data", "edges"
WRITTEN = "written.json"
_PARQUET_FOLDER = ".parquet.d"  # marks a folder that is one table, apart from folders that hold tables
# The project's folders that come to hold rows, values for single rows, or hashes of units.
_WITH_ROWS = (
    "artifacts", ".dvc/cache", ".dvc/tmp", ".liftgate/promoted-data", ".liftgate/registry/models", "mlruns"
)  # fmt: skip


class Written(BaseModel):
    """What the record of exports says of each table in the snapshot. Later stages read only this."""

    days: dict[str, date]
    arrivals: dict[str, Arrival] = {}  # a run of format 1 recorded none

    @classmethod
    def load(cls, project: Project) -> Self:
        stored = read_json(project.artifacts / WRITTEN)
        return cls.model_validate(stored if "days" in stored else {"days": stored})  # format 1 has only days

    def save(self, project: Project) -> None:
        write_json(project.artifacts / WRITTEN, self.model_dump(mode="json"))


def source_files(project: Project) -> dict[str, Path]:
    """Every file that a run reads, by its name in the snapshot."""
    sources: dict[str, Path] = {}
    for kind in (DATA, EDGES):
        for name, table in _tables(project, kind).items():
            if not (parts := _parts(table)):
                raise InputError(
                    f"The folder {table} holds no Parquet files. For others, give a glob such as *.csv."
                )
            place = Path(_snapshot_name(kind, name, table))
            sources |= {(place / part.relative_to(table)).as_posix(): part for part in parts}
    return sources


def tables_in(folder: Path) -> list[Path]:
    """The files and Parquet folders in one part of a snapshot."""
    tables = []
    for path in sorted(folder.glob("*")):
        tables += [path] if path.is_file() or path.name.endswith(_PARQUET_FOLDER) else tables_in(path)
    return tables


def link_inputs(project: Project) -> None:
    """DVC cannot depend on a glob or an installed package, but it does hash what a link points to."""
    _adopt_last_snapshot(project)
    inputs, sources = project.artifacts / "inputs", source_files(project)
    _guard_rows(project, sources.values())
    _link_all(inputs / "data", sources, project)
    _link_all(inputs / "code", watched_files(), project)
    _link_all(inputs / "params", {"current": project.params_file}, project)


def take_snapshot(project: Project) -> None:
    links, snapshot = project.artifacts / "inputs" / "data", project.artifacts / "snapshot"
    files = [path for path in links.rglob("*") if path.is_file()]
    days = {name: _day_written(table) for name, table in _data_tables(links).items()}
    _guard_rows(project, files)
    with replacing(snapshot) as partial:
        for file in files:
            copy = partial / file.relative_to(links)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    _record(project, _data_tables(snapshot), days).save(project)


def record_exports(project: Project) -> None:
    """Record a new project's files where they lie, before a copy or a clone can change their times."""
    tables = {_snapshot_name(DATA, name, table): table for name, table in _tables(project, DATA).items()}
    _record(project, tables, {name: _day_written(table) for name, table in tables.items()})


def _guard_rows(project: Project, sources: Collection[Path]) -> None:
    """By folder, since DVC and MLflow choose the modes of the files that they write."""
    for name in _WITH_ROWS:
        (project.root / name).mkdir(parents=True, exist_ok=True)
        guard(project.root / name, sources)


def _record(
    project: Project, tables: Mapping[str, Path], days: Mapping[str, date], *, labels: bool = True
) -> Written:
    """Add the tables that are new to the project's record. `days` count only for those."""
    params, file = project.params.data, project.exports_file
    campaign = params.campaign if labels and not params.date else None  # dates order campaigns better
    try:
        record = Exports.read(file.read_bytes()) if file.exists() else Exports()
    except InputError:
        raise
    except ValueError:
        raise InputError(
            f"{file} is damaged, perhaps by a merge. Correct it, or restore it from git: it holds the day "
            "on which each export was taken."
        ) from None
    shown = {name.removeprefix(f"{DATA}/"): name for name in tables}

    def read_labels(name: str) -> list[str]:
        assert campaign is not None
        if not open_table(tables[shown[name]], params, [campaign]).has_rows:
            return []
        return label_codes(read_table(tables[shown[name]], {campaign: "category"}, params)[campaign])[1]

    found = [
        Export(name=short, digest=_digest(tables[name]), day=days[name]) for short, name in shown.items()
    ]
    new = {table.digest for table in found} - {entry.digest for entry in record.files}
    entries = dict(zip(tables, record.update(found, campaign, read_labels), strict=True))
    if params.date and (window := params.outcome_window_days):
        present = list(entries.values())
        record.date_corrections(present, new, window, lambda name: _outcomes(tables[shown[name]], params))
    write_json(file, record.model_dump(mode="json", exclude_none=True))
    return Written(
        days={name: entry.day for name, entry in entries.items()},
        arrivals={name: entry.arrival for name, entry in entries.items()},
    )


def _outcomes(table: Path, params: DataParams) -> tuple[Days, NDArray[np.float64]] | None:
    """Each row's day and outcome. None if they cannot be read, which the next stage will explain."""
    assert params.date is not None
    outcome, event = params.outcome, params.event
    try:
        frame = read_table(table, {params.date: "date", outcome: "category" if event else "number"}, params)
        values = as_events(frame[outcome], event, params.missing) if event else frame[outcome].to_numpy()
    except InputError:
        return None
    return as_days(frame[params.date]), values


def _adopt_last_snapshot(project: Project) -> None:
    """A project with no record yet, such as one of format 1, keeps the days that its last run went by."""
    tables = _data_tables(project.artifacts / "snapshot")
    if not project.exports_file.exists() and (project.artifacts / WRITTEN).exists():
        days = Written.load(project).days
        # Those files may lack a campaign column that params have named since.
        _record(project, {name: table for name, table in tables.items() if name in days}, days, labels=False)


def _tables(project: Project, kind: str) -> dict[str, Path]:
    path = project.params.data.path if kind == DATA else project.params.checks.edges
    matches = find_files(path, project.root) if path else []
    # A pattern with ** also matches the project's own copies.
    tables = [table for table in matches if not table.is_relative_to(project.artifacts)] or matches
    require_outside(project.root, tables)
    return dict(zip(table_names(tables) if tables else [], tables, strict=True))


def _snapshot_name(kind: str, name: str, table: Path) -> str:
    return f"{kind}/{name}" if table.is_file() else f"{kind}/{name}{_PARQUET_FOLDER}"


def _data_tables(folder: Path) -> dict[str, Path]:
    return {table.relative_to(folder).as_posix(): table for table in tables_in(folder / DATA)}


def _parts(table: Path) -> list[Path]:
    return [table] if table.is_file() else parquet_parts(table)


def _day_written(table: Path) -> date:
    """The only use of a file's time, and it counts only when the file's content is first seen."""
    return min(date.fromtimestamp(max(part.stat().st_mtime for part in _parts(table))), machine_day())


def _digest(table: Path) -> str:
    """Of the content unpacked, and without carriage returns, which git adds or drops on another system."""
    digest = hashlib.sha256()
    for part in _parts(table):
        damaged = suppress(EOFError, gzip.BadGzipFile, zlib.error)  # reading the table will say so
        with damaged, gzip.open(part) if is_gzip(part) else part.open("rb") as content:
            while block := content.read(1 << 20):
                digest.update(block.replace(b"\r", b""))
    return digest.hexdigest()[:32]


def _link_all(folder: Path, targets: Mapping[str, Path], project: Project) -> None:
    remove(folder)
    for name, target in targets.items():
        link = folder / name
        link.parent.mkdir(parents=True, exist_ok=True)
        target = target.resolve()
        # Relative within the project, so that it can be moved.
        link.symlink_to(
            os.path.relpath(target, link.parent) if target.is_relative_to(project.root) else target
        )
