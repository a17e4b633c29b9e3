"""The first two stages: showing DVC the inputs wherever they lie, and copying the data."""

import os
import shutil
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from liftgate.data.sources import find_files, parquet_parts, table_names
from liftgate.errors import InputError
from liftgate.files import remove, replacing, write_text
from liftgate.project import Project
from liftgate.stages.stamp import watched_files

DATA, EDGES = "data", "edges"
_PARQUET_FOLDER = ".parquet.d"  # marks a folder that is one table, apart from folders that hold tables


def source_files(project: Project) -> dict[str, Path]:
    """Every file that a run reads, by its name in the snapshot."""
    params = project.params
    sources = {}
    for kind, path in ((DATA, params.data.path), (EDGES, params.checks.edges)):
        tables = find_files(path, project.root) if path else []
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
    written = max(file.stat().st_mtime for file in files)
    with replacing(project.artifacts / "snapshot") as partial:
        for file in files:
            copy = partial / file.relative_to(links)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    write_text(project.artifacts / "as_of.txt", min(date.fromtimestamp(written), date.today()).isoformat())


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
