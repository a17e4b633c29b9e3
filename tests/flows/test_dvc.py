import json
import os
import shutil

import pandas as pd
import pytest
from manual import ROOT
from projects import actions, add_month, edit_params, git, liftgate, month, run, scores, shell, summary

from liftgate import UpliftModel


def test_dvc_sees_a_finished_run_as_clean_and_new_data_or_code_as_stale(project):
    assert json.loads(shell(project, "dvc", "status", "--json").out) == {}
    add_month(project, 1, month(2))
    link = project / "artifacts/inputs/code/report.summary"
    upgraded = link.read_text() + "\n"
    link.unlink()
    link.write_text(upgraded)
    assert {"inputs", "snapshot", "stack"} <= set(json.loads(shell(project, "dvc", "status", "--json").out))


@pytest.mark.servers
def test_the_repository_itself_is_a_project_that_promotes(tmp_path):
    for name in ("data", "src"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    (tmp_path / ".dvc").mkdir()
    for name in (
        "params.yaml",
        "dvc.yaml",
        ".dvcignore",
        ".gitignore",
        ".dvc/config",
        ".dvc/.gitignore",
        "exports.json",
    ):
        shutil.copy(ROOT / name, tmp_path / name)
    git(tmp_path, "init")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "A clone")
    assert run(tmp_path)["decision"] == "promoted"
    assert git(tmp_path, "status", "--short").out == ""
    assert json.loads(shell(tmp_path, "dvc", "status", "--json").out) == {}


@pytest.mark.servers
def test_dvc_repro_alone_gives_the_same_model_and_leaves_the_champion(project):
    written = scores(project)
    shutil.rmtree(project / "artifacts")
    shell(project, "dvc", "repro", "--no-run-cache", "--force")
    rebuilt = UpliftModel.load(project / "artifacts/model").predict(pd.read_csv(project / "customers.csv"))
    assert abs(rebuilt["uplift"] - written["uplift"]).max() < 1e-6
    assert actions(project) == [("promoted", 1)]
    assert liftgate(project, "run").stages == ["start", "ledger", "report"]


@pytest.mark.servers
def test_dvc_experiments_diffs_and_plots_work(project):
    git(project, "add", "params.yaml", "dvc.lock")
    git(project, "commit", "-m", "First run")
    author = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    shell(project, "dvc", "exp", "run", "-S", "stack.draws=0", **author)
    assert "stack.draws" in shell(project, "dvc", "params", "diff").out
    assert "models.stack.gain" in shell(project, "dvc", "metrics", "diff").out
    assert "Uplift curve" in shell(project, "dvc", "plots", "show", "--json").out
    assert actions(project) == [("promoted", 1)]


def test_a_rerun_matches_after_the_data_and_params_changed_and_dvc_collected_garbage(project):
    first = summary(project)["run_id"]
    add_month(project, 1, month(5))
    edit_params(project, seed=3, data={"as_of": pd.Timestamp("2026-05-01").date()})
    assert "Put it in quotes" in liftgate(project, "run", status=2).err
    edit_params(project, data={"as_of": "2026-05-01"})
    run(project)
    shell(project, "dvc", "gc", "--workspace", "--force")
    before = actions(project), (project / "dvc.lock").read_bytes()
    assert "predictions: identical" in liftgate(project, "rerun", first).out
    assert (actions(project), (project / "dvc.lock").read_bytes()) == before


@pytest.mark.servers
def test_a_fresh_clone_reruns_from_the_remote(project, tmp_path):
    shell(project, "dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    add_month(project, 2)
    run_id = run(project)["run_id"]
    git(project, "add", "params.yaml", "dvc.lock", ".dvc/config")
    git(project, "commit", "-m", "Second run")
    git(tmp_path, "clone", project, "clone")
    shutil.rmtree(project)
    assert "predictions: identical" in liftgate(tmp_path / "clone", "rerun", run_id).out


def test_a_rerun_that_differs_says_what_changed(project):
    run_id = summary(project)["run_id"]
    (file,) = (project / "mlruns" / run_id).rglob("receipt.json")
    receipt = json.loads(file.read_bytes())
    receipt["params"] = receipt["params"].replace("seed: 0", "seed: 1")
    receipt["libraries"]["numpy"] = "1.0"
    file.write_text(json.dumps(receipt))
    said = liftgate(project, "rerun", run_id, status=4).out
    for line in (
        "predictions: different",
        "data: the same",
        "code: the same",
        "numpy was 1.0",
        "another seed",
    ):
        assert line in said


def test_new_data_is_seen_whatever_its_size_its_time_and_dvcignore(project):
    ignore, file = project / ".dvcignore", project / "data/month-01.csv"
    ignore.write_text("*.csv\n" + ignore.read_text())
    assert run(project)["decision"] == "unchanged"
    was, data = file.stat(), month(1)
    add_month(project, 1, data.assign(purchased=1 - data["purchased"]))
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert file.stat().st_size == was.st_size
    assert run(project)["effects"]["coupon"]["ate"] < 0
    ignore.write_text("month-*\n")
    assert ".dvcignore hides" in liftgate(project, "run", status=2).err


def test_an_unknown_run_is_refused(project):
    assert "liftgate history" in liftgate(project, "rerun", "0" * 32, status=2).err
