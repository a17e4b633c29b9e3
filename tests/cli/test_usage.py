import sys

import pytest
from projects import ROLES, add_month, edit_params, git, liftgate, new_project, shell

HEAVY = {"dvc", "great_expectations", "matplotlib", "mlflow", "prefect"}


def loaded_by(code, folder):
    script = f"import sys, atexit; atexit.register(lambda: print(*sys.modules)); {code}"
    return set(shell(folder, sys.executable, "-c", script).out.splitlines()[-1].split())


def test_help_loads_no_library_of_note(tmp_path):
    loaded = loaded_by("from liftgate.cli.main import execute; execute(['--help'])", tmp_path)
    assert "click" in loaded
    assert not loaded & {*HEAVY, "numpy", "pandas", "pydantic"}


def test_fitting_predicting_and_evaluating_load_none_of_the_pipelines_tools(tmp_path):
    code = """from liftgate import *
train, holdout = simulate(1000).experiment().split()
evaluate(holdout, {"ours": UpliftModel(learners=["t"], outcomes="linear").fit(train)})"""
    assert not loaded_by(code, tmp_path) & HEAVY


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        (("--data", "data/month-1.csv", *ROLES), "month-01.csv"),
        (("--data", "data/month-01.csv", *ROLES, "--cluster", "regoin"), "'region'"),
        (("--data", "data/month-01.csv", *ROLES, "--control", "nothing"), "'coupon'"),
    ],
)
def test_init_shows_what_is_there_and_makes_nothing(tmp_path, options, shown):
    add_month(tmp_path, 1)
    assert shown in liftgate(tmp_path, "init", "new", *options, status=2).err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("folder", [".", "inner"])
def test_init_in_a_repository_commits_nothing_and_is_not_ignored(tmp_path, folder):
    git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("*.yaml\n*.lock\n")
    git(tmp_path, "add", ".gitignore")
    new_project(tmp_path / folder)
    shell(tmp_path, "git", "rev-parse", "HEAD", status=128)
    shell(tmp_path / folder, "git", "check-ignore", "params.yaml", "dvc.yaml", "dvc.lock", status=1)


def test_init_overwrites_no_project(tmp_path):
    params = (new_project(tmp_path) / "params.yaml").read_text()
    said = liftgate(tmp_path, "init", ".", "--data", "data/month-01.csv", *ROLES, status=2).err
    assert "already has params.yaml" in said
    assert (tmp_path / "params.yaml").read_text() == params


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"gate": {"alpa": 0.1}}, "Did you mean 'alpha'?"),
        ({"learners": {"x": {"modle": "linear"}}}, "unknown key learners.x.modle"),
        ({"holdout": {"share": 30}}, "holdout.share is 30"),
        ({"data": {"path": "data/month-1.csv"}}, "month-01.csv"),
    ],
)
def test_bad_params_are_named(tmp_path, change, shown):
    edit_params(new_project(tmp_path), **change)
    assert shown in liftgate(tmp_path, "run", status=2).err


def test_a_line_pasted_beside_its_key_is_named(tmp_path):
    file = new_project(tmp_path) / "params.yaml"
    file.write_text(file.read_text().replace("\ndata:", '\ndata:\n  exclude: ["age"]\n ', 1))
    assert 'a duplicate key "exclude", the second on line' in liftgate(tmp_path, "run", status=2).err


@pytest.mark.parametrize("command", ["run", "history", "rollback", "serve", "ui"])
def test_outside_a_project_the_remedy_is_init(tmp_path, command):
    assert "liftgate init" in liftgate(tmp_path, command, status=2).err
    assert list(tmp_path.iterdir()) == []
