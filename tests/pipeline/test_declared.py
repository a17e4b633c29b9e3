"""A stage reads only what dvc.yaml declares. Otherwise a stale result would pass for fresh."""

import ast
import shutil
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from projects import ROLES, month, new_project

import liftgate
from liftgate.params.section import Section
from liftgate.pipeline.stamp import Stamp, watched_files
from liftgate.pipeline.steps import STEPS, run_step
from liftgate.pipeline.upgrade import packaged
from liftgate.pipeline.workspace import Workspace
from liftgate.pipeline.yaml_edit import parse_yaml
from liftgate.project import Project

PACKAGE = Path(liftgate.__file__).parent
# They store, lock, parse settings or share out threads, and compute no result.
PLUMBING = {"filelock", "pydantic", "pydantic_core", "ruamel", "skops", "threadpoolctl"}


def declared():
    stages = {}
    for name, stage in parse_yaml(packaged("dvc.yaml"))["stages"].items():
        for item in stage.get("foreach", [None]):
            body = ast.literal_eval(repr(stage.get("do", stage)).replace("${item}", str(item)))
            stages[f"{name}@{item}" if item else name] = body
    return stages


STAGES = declared()


def paths(stage, *kinds):
    return [
        item if isinstance(item, str) else next(iter(item)) for kind in kinds for item in stage.get(kind, [])
    ]


def files(root, names):
    found = (file for name in names for file in (root / name, *(root / name).rglob("*")) if file.is_file())
    return {str(file.relative_to(root)): file for file in found}


@pytest.fixture(scope="module", params=["plain", "every option"])
def built(request, tmp_path_factory):
    """A project after all its stages, which shared one workspace as they do in a run."""
    root, frame = tmp_path_factory.mktemp("built"), month(1, 1200)
    if request.param == "plain":
        new_project(root, frame)
    else:
        frame["sent"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(frame)) % 90, "D")
        frame["home"], frame["worth"] = np.arange(len(frame)), 20 + np.arange(len(frame)) % 7
        pairs = frame["customer_id"].to_numpy()[:40].reshape(-1, 2)
        pd.DataFrame(pairs, columns=["a", "b"]).to_csv(root / "edges.csv", index=False)
        new_project(
            root,
            frame,
            (*ROLES, "--date", "sent", "--cluster", "home"),
            data={"design": "observational", "outcome_window_days": 7},
            propensity={"model": "linear"},
            checks={"edges": "edges.csv"},
            targeting={"value": "worth", "cost": 1},
            report={"by": ["worth"]},
        )
    work = Workspace(Project(root))
    for name in STEPS:
        run_step(work, name)
    return root


def watch_reads(params, monkeypatch):
    """The keys that are read from now on. Copying or dumping a section reads all of it."""
    places, read = {}, set()

    def note(section, place):
        places[id(section)] = place
        for key, value in section:
            if isinstance(value, Section):
                note(value, f"{place}{key}.")

    def get(section, key):
        value, place = object.__getattribute__(section, key), places.get(id(section))
        if place is not None and key == "__dict__" and sys._getframe(1).f_code.co_name != "__instancecheck__":
            read.add(place)
        elif place is not None and key in type(section).model_fields and not isinstance(value, Section):
            read.add(f"{place}{key}.")
        return value

    note(params, "")
    monkeypatch.setattr(Section, "__getattribute__", get, raising=False)
    return read


def test_dvc_yaml_lists_every_stage_and_each_after_the_links_depends_on_the_code():
    assert list(STAGES) == list(STEPS)
    assert [name for name in STAGES if "artifacts/inputs/code" not in paths(STAGES[name], "deps")] == [
        "inputs"
    ]


@pytest.mark.parametrize("name", list(STAGES)[1:])
def test_a_stage_given_only_what_it_declares_writes_the_same(built, name, tmp_path, monkeypatch):
    stage = STAGES[name]
    given = files(built, ["params.yaml", *(dep for dep in paths(stage, "deps") if not dep.endswith("/code"))])
    for path, file in given.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, tmp_path / path)
    work = Workspace(Project(tmp_path))
    with monkeypatch.context() as patch:
        read = watch_reads(work.params, patch)
        run_step(work, name)
    assert {
        key for key in read if not key.startswith(tuple(f"{one}." for one in paths(stage, "params")))
    } == set()
    assert bool(read) == ("params" in stage)
    written = {path: file for path, file in files(tmp_path, ["."]).items() if path not in given}
    expected = files(built, paths(stage, "outs", "metrics", "plots"))
    assert written.keys() == expected.keys()
    assert [path for path in written if written[path].read_bytes() != expected[path].read_bytes()] == []


def imported_by(module, found):
    """Every module that it imports, directly or not, at the top or in a function."""
    base = PACKAGE.parent.joinpath(*module.split("."))
    source = next((file for file in (base.with_suffix(".py"), base / "__init__.py") if file.is_file()), None)
    if module not in found:
        found[module] = source
        for node in ast.walk(ast.parse(source.read_bytes())) if source else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent = [node.module] if isinstance(node, ast.ImportFrom) else []
                for name in (*parent, *(".".join([*parent, alias.name]) for alias in node.names)):
                    imported_by(name, found)
    return found


def test_all_code_that_a_stage_can_import_is_watched():
    modules = imported_by("liftgate.pipeline.steps", {})
    sources = set(filter(None, modules.values()))
    assert {PACKAGE / "report/summary.py", PACKAGE / "checks/expectations.py"} <= sources
    assert sources <= set(watched_files().values())
    libraries = {name.split(".")[0] for name in modules} - {"liftgate", *sys.stdlib_module_names, *PLUMBING}
    watched = {name.removeprefix("libraries/") for name in watched_files()} & set(Stamp.current().libraries)
    owners = packages_distributions()
    assert {
        name for name in libraries if not watched & {one.replace("_", "-") for one in owners[name]}
    } == set()
