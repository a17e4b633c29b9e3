"""A whole project of release 0.1.0, moved here: versions 1 and 2 promoted, an override undone, 3 rejected."""

import json
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest
from projects import add_month, alias, history, liftgate, month, run, scores, shell, store

from liftgate.migrations import current_format
from liftgate.pipeline.promotion import read_verdict
from liftgate.pipeline.rerun import rerun
from liftgate.project import Project
from liftgate.registry.record import Record

ARCHIVE = Path(__file__).parents[1] / "released/0.1.0/project.tar.xz"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="tar")  # its links to the old installation lead nowhere
    (tmp_path / "coupons/scores.csv").rename(tmp_path / "coupons/stored.csv")
    return tmp_path / "coupons"


def stored_history(root):
    return json.loads((root / "history.json").read_bytes())


def assert_stored_scores(root, found):
    stored = pd.read_csv(root / "stored.csv")
    pd.testing.assert_frame_equal(found.iloc[:, : stored.shape[1]], stored, atol=1e-5, check_dtype=False)


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in leaves(item, (*path, name)).items()}


def test_it_opens_with_its_scores_history_and_verdicts_even_from_mlflow_alone(old):
    assert [entry["action"] for entry in stored_history(old)] == [
        *("promoted", "promoted", "override", "rollback", "rejected")
    ]
    for _ in ("from the project's own copy", "from MLflow"):
        assert history(old) == stored_history(old)
        assert_stored_scores(old, scores(old))
        (old / ".liftgate/registry").rename(old / _)
    for run_id in filter(None, (entry["run_id"] for entry in stored_history(old))):
        stored = json.loads((old / "mlruns" / run_id / "artifacts/verdict.json").read_bytes())
        opened = read_verdict(Record(Project(old)), run_id).model_dump(mode="json")
        assert leaves(stored | {"format": opened["format"]}).items() <= leaves(opened).items()


def test_its_mlflow_model_still_loads_and_predicts_the_same(old):
    history(old)  # any command points the store at the project's new folder
    folder = store(old).get_model_version_download_uri("coupons", alias(old))
    found = mlflow.pyfunc.load_model(folder).predict(pd.read_csv(old / "customers.csv"))
    stored = pd.read_csv(old / "stored.csv")
    pd.testing.assert_frame_equal(found[stored.columns], stored, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("new_rows", [0, 3000])
def test_the_next_run_upgrades_it_and_compares_with_its_champion(old, new_rows):
    if new_rows:
        add_month(old, 3, month(3, new_rows))
    found = run(old)
    assert (found["version"], found["previous_champion"]) == (4, 2)
    assert found["counts"]["rows"] == 6000 + new_rows
    assert found["evidence"]["champion"]["rows"] > 500
    assert history(old)[:-1] == stored_history(old)
    assert f"format: {current_format('params')}" in (old / "params.yaml").read_text()
    assert_stored_scores(old, scores(old, "--version", 2))
    assert "fallback: proven" in (old / "params.yaml").read_text()
    if not new_rows:
        # Its champion never trained on the holdout, so the model of all rows is a refresh.
        assert (found["gate"]["refresh"], found["champion"], alias(old)) == (True, 4, 4)
        assert liftgate(old, "run").stages == ["start", "ledger", "report"]


@pytest.mark.servers
def test_the_upgrade_does_not_undo_a_rollback(old):
    liftgate(old, "rollback")
    found = run(old)
    assert (found["champion"], alias(old), found["gate"]["awaiting_approval"]) == (1, 1, True)


def test_its_first_run_can_be_repeated_from_the_data_that_it_kept(old):
    repeat = rerun(Project(old), stored_history(old)[0]["run_id"])
    assert repeat.inputs["data"] is None
    effect = "effects.coupon.ate"
    assert (
        abs(repeat.now.metrics[effect] - repeat.then.metrics[effect])
        < repeat.then.metrics[f"{effect}_se"] / 2
    )


@pytest.mark.servers
def test_plain_dvc_stops_at_the_old_graph_and_its_outputs_do_not_pass_for_fresh(old):
    shell(old, "dvc", "config", "--local", "core.no_scm", "true")
    assert "artifacts/inputs/code" in shell(old, "dvc", "repro", status=255).err
    graph = (old / "dvc.yaml").read_bytes()
    liftgate(old, "stage", "inputs")
    assert {"snapshot", "stack"} <= set(json.loads(shell(old, "dvc", "status", "--json").out))
    (old / "dvc.yaml").write_bytes(graph)
    assert "Run DVC again" in shell(old, "dvc", "repro", status=255).err
