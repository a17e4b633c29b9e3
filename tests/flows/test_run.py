import json
import os
import shutil

import mlflow
import numpy as np
import pandas as pd
import pytest
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from projects import (
    ROLES,
    actions,
    add_month,
    alias,
    edit_params,
    liftgate,
    month,
    new_project,
    run,
    scores,
    store,
    summary,
    wait_for,
)

from liftgate import Experiment, UpliftModel, simulate

TRAINING = {"propensity", "outcomes", "train@s", "train@t", "train@x", "train@r", "train@dr", "stack"}


def test_the_summary_has_the_decision_the_checks_and_the_true_effect(first_run):
    found = summary(first_run)
    assert (found["format"], found["decision"], found["version"], found["champion"]) == (1, "promoted", 1, 1)
    assert set(found["models"]) == {"s", "t", "x", "r", "dr", "stack"}
    assert set(found["models"]["stack"]) == {"auuc", "gain", "gain_se", "normalized_auuc"}
    assert {"sutva.units", "positivity.overlap", "champion.health"} <= {c["name"] for c in found["checks"]}
    effect = found["effects"]["coupon"]
    assert abs(effect["ate"] - simulate(4000, seed=11).effects["coupon"].mean()) < 3 * effect["ate_se"]


def test_mlflow_keeps_the_params_the_metrics_the_data_hash_and_the_reports(first_run):
    found, client = summary(first_run), store(first_run)
    logged = client.get_run(found["run_id"]).data
    assert logged.params["data.outcome"] == "purchased"
    assert logged.metrics["models.stack.gain"] == found["models"]["stack"]["gain"]
    assert logged.tags["liftgate.data_hash"] == found["data_hash"]
    assert logged.tags["liftgate.reasons"] == "\n".join(found["reasons"])
    files = {file.path for file in client.list_artifacts(found["run_id"])}
    assert {"summary.json", "report.html", "params.yaml", "dvc.lock"} <= files
    assert alias(first_run) == 1


def test_prefect_has_a_task_for_each_learner_and_a_readable_artifact(first_run):
    with get_client(sync_client=True) as client:
        wait_for(lambda: {task.name.split("-")[0] for task in client.read_task_runs()} >= TRAINING, 60)
        texts = [artifact.data for artifact in client.read_artifacts()]
    assert any("Decision: promoted" in text and summary(first_run)["run_id"] in text for text in texts)


def test_prefects_tasks_name_those_that_they_follow_and_log_what_they_found(first_run):
    def finished():
        (flow,) = (run for run in client.read_flow_runs() if run.parameters.get("folder") == str(first_run))
        tasks = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [flow.id]}))
        logs = client.read_logs(log_filter=LogFilter(flow_run_id={"any_": [flow.id]}))
        names = {task.id: task.name.split("-")[0] for task in tasks}
        said = {names.get(log.task_run_id): log.message for log in reversed(logs)}
        follows = {
            names[task.id]: {names.get(one.id) for one in task.task_inputs.get("wait_for", [])}
            for task in tasks
        }
        return "report" in said and (follows, said)

    with get_client(sync_client=True) as client:
        follows, said = wait_for(finished, 60)
    assert (follows["train@x"], follows["stack"]) == (
        {"outcomes"},
        {name for name in TRAINING if "@" in name},
    )
    assert (follows["register"], follows["report"]) == ({"ledger", "proof"}, {"gate"})
    assert "rows: 4,000" in said["ingest"]
    assert "pass: " in said["assumptions"]
    assert f"stack {summary(first_run)['models']['stack']['gain']:.4g}" in said["evaluate"]
    assert said["gate"].startswith("Decision: promoted")


def test_python_the_command_and_mlflow_predict_the_same(project, monkeypatch):
    written, customers = scores(project), pd.read_csv(project / "customers.csv")
    data = Experiment(month(1), treatment="arm", outcome="purchased", id="customer_id")
    fitted = UpliftModel(outcomes="linear", effects="linear").fit(data).predict(customers)
    mlflow.set_tracking_uri(None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project}/mlflow.db")
    served = mlflow.pyfunc.load_model("models:/coupons@champion").predict(customers)
    for other in (fitted, served):
        np.testing.assert_allclose(other["uplift"], written["uplift"], atol=1e-6)
    assert served["treat"].tolist() == written["treat"].tolist()


def test_a_second_run_trains_nothing_and_spends_nothing(project):
    first = summary(project)
    result = liftgate(project, "run", "--require-promotion")
    second = summary(project)
    assert "unchanged" in result.out
    assert not TRAINING & set(result.stages)
    assert (second["decision"], second["champion"], second["models"]) == ("unchanged", 1, first["models"])
    assert actions(project) == [("promoted", 1)]


def test_one_learners_params_rerun_only_what_depends_on_them(project):
    edit_params(project, learners={"r": {"model": "additive"}})
    stages = liftgate(project, "run").stages
    assert stages[:3] + stages[-3:] == ["start", "ledger", "inputs", "register", "gate", "report"]
    assert sorted(stages[3:-3]) == ["evaluate", "proof", "stack", "train@r", "twin"]


def test_noise_is_rejected_and_scored_by_the_untargeted_policy(tmp_path):
    root = new_project(tmp_path, month(1, effect=0))
    found = run(root, "--require-promotion", status=4)
    assert (found["decision"], found["version"], found["champion"]) == ("rejected", 1, None)
    assert alias(root) is None
    result = liftgate(root, "score", "customers.csv", "--out", "scores.csv")
    assert "untargeted" in result.out


def test_a_blocked_run_reports_only_what_it_reached_and_keeps_the_champion(project):
    before, dirty = scores(project), month(2)
    add_month(project, 2, pd.concat([dirty, dirty.head(50).assign(arm="coupon")]))
    for _ in range(2):
        result = liftgate(project, "run", status=3)
        found = summary(project)
        assert "Blocked" in result.out
        assert (found["decision"], found["version"], found["champion"]) == ("blocked", None, 1)
        assert found["models"] == {}
        statuses = {check["name"]: check["status"] for check in found["checks"]}
        assert statuses["sutva.units"] == "fail"
        assert "positivity.overlap" not in statuses
    assert actions(project) == [("promoted", 1), ("blocked", None)]
    pd.testing.assert_frame_equal(scores(project), before)

    edit_params(project, checks={"quarantine": True})
    assert run(project)["counts"]["quarantined"] == 100
    assert len(pd.read_csv(project / "artifacts/quarantine/quarantined.csv")) == 100


def test_outcomes_do_not_ripen_in_an_old_file_when_a_new_one_comes(tmp_path):
    def export(number, written):
        frame = month(number).assign(day=pd.Timestamp(written) - pd.to_timedelta(np.arange(4000) % 40, "D"))
        add_month(tmp_path, number, frame)
        os.utime(tmp_path / f"data/month-0{number}.csv", (pd.Timestamp(f"{written} 12:00").timestamp(),) * 2)
        return frame

    changes = {"outcome_window_days": 10, "path": "**/month-*.csv"}
    root = new_project(tmp_path, export(1, "2025-03-01"), (*ROLES, "--date", "day"), data=changes)
    (root / "exports.json").unlink()  # `init` saw the file with today's date
    export(1, "2025-03-01")
    export(2, "2025-05-01")
    found = run(root)
    assert found["counts"]["immature"] == pytest.approx(2000, abs=200)  # a time zone may move the day
    assert run(root)["decision"] == "unchanged"
    assert "predictions: identical" in liftgate(root, "rerun", found["run_id"]).out


def test_a_moved_project_with_a_chinese_path_and_no_git_keeps_working(project, tmp_path):
    before = scores(project)
    moved = project.rename(tmp_path / "优惠 券 100% (copy) #2?")
    shutil.rmtree(moved / ".git")
    shutil.rmtree(moved / ".liftgate/registry/models")
    pd.testing.assert_frame_equal(scores(moved), before)
    assert run(moved)["decision"] == "unchanged"
    add_month(moved, 2)
    assert run(moved)["version"] == 2
    assert [path.name for path in tmp_path.iterdir()] == [moved.name]


@pytest.mark.parametrize("column", ["purchased", "arm"])
def test_ids_and_failing_cells_reach_no_report_and_no_server(tmp_path, column):
    frame = month(1).astype({"customer_id": str, column: object})
    frame["customer_id"] = "MARKER" + frame["customer_id"]
    root = new_project(
        tmp_path, frame, checks={"expectations": [_ID_IS_SHORT], "waive": {"data.expectations": "known"}}
    )
    run(root)
    frame.loc[7, column] = "MARKER-cell"
    add_month(root, 2, pd.concat([frame, frame.head(3)]))
    liftgate(root, "run", status=2 if column != "arm" else 3)
    kept = [root / "mlflow.db", *(root / "mlruns").rglob("*"), *(root / "reports").rglob("*")]
    assert [file for file in kept if file.is_file() and b"MARKER" in file.read_bytes()] == []
    with get_client(sync_client=True) as client:
        told = [client.read_logs(), client.read_flow_runs(), client.read_artifacts()]
    assert "MARKER" not in json.dumps(told, default=lambda item: item.model_dump(mode="json"))


_ID_IS_SHORT = {
    "type": "expect_column_value_lengths_to_be_between",
    "kwargs": {"column": "customer_id", "max_value": 6},
}
