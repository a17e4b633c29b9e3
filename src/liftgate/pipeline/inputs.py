"""The first two stages: showing DVC the inputs wherever they lie, and copying the data."""

import os
import shutil
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from liftgate.errors import InputError
from liftgate.io.files import remove, replacing, write_json
from liftgate.io.sources import find_files, parquet_parts, table_names
from liftgate.pipeline.stamp import watched_files
from liftgate.project import Project

DATA, EDGES = "data", "edges"
WRITTEN = "written.json"
_PARQUET_FOLDER = ".parquet.d"  # marks a folder that is one table, apart from folders that hold tables


def source_files(project: Project) -> dict[str, Path]:
    """Every file that a run reads, by its name in the snapshot."""
    params = project.params
    sources = {}
    for kind, path in ((DATA, params.data.path), (EDGES, params.checks.edges)):
        matches = find_files(path, project.root) if path else []
        # A pattern with ** also matches the project's own copies.
        tables = [table for table in matches if not table.is_relative_to(project.artifacts)] or matches
        for name, table in zip(table_names(tables) if tables else [], tables, strict=True):
            if table.is_file():
                sources[f"{kind}/{name}"] = table
            elif parts := parquet_parts(table):
                sources |= {
                    f"{kind}/{name}{_PARQUET_FOLDER}/{part.relative_to(table)}": part for part in parts
                }
            else:
                raise InputError(
                    f"The folder {table} holds no Parquet files. For others, give a glob such as *.csv."
                )
    return sources


def tables_in(folder: Path) -> list[Path]:
    """The files and Parquet folders in one part of a snapshot."""
    tables = []
    for path in sorted(folder.glob("*")):
        tables += [path] if path.is_file() or path.name.endswith(_PARQUET_FOLDER) else tables_in(path)
    return tables


def link_inputs(project: Project) -> None:
    """DVC cannot depend on a glob or an installed package, but it does hash what a link points to."""
    inputs = project.artifacts / "inputs"
    _link_all(inputs / "data", source_files(project), project)
    _link_all(inputs / "code", watched_files(), project)
    _link_all(inputs / "params", {"current": project.params_file}, project)


def take_snapshot(project: Project) -> None:
    links = project.artifacts / "inputs" / "data"
    files = [path for path in links.rglob("*") if path.is_file()]
    written = {table.relative_to(links).as_posix(): _day_written(table) for table in tables_in(links / DATA)}
    with replacing(project.artifacts / "snapshot") as partial:
        for file in files:
            copy = partial / file.relative_to(links)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    write_json(project.artifacts / WRITTEN, written)


def _day_written(table: Path) -> str:
    newest = max(file.stat().st_mtime for file in (table, *table.rglob("*")) if file.is_file())
    return min(date.fromtimestamp(newest), date.today()).isoformat()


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
