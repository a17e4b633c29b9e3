"""What people and upgrades do to the MLflow store, and names that it could trip over."""

import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import mlflow
import pandas as pd
import pytest
from click.testing import CliRunner
from projects import (
    ROLES,
    actions,
    alias,
    copy_project,
    edit_params,
    history,
    liftgate,
    run,
    scores,
    store,
    summary,
)

from liftgate.project import Project
from liftgate.registry.record import Record


def collect_garbage(root):
    from mlflow.cli import gc

    uri = store(root).tracking_uri
    done = CliRunner().invoke(gc, ["--backend-store-uri", uri, "--tracking-uri", uri])
    mlflow.set_tracking_uri(None)
    assert done.exit_code == 0, done.output


def ledger_run(root):
    return store(root).get_registered_model("coupons").tags["liftgate.ledger"]


def test_a_deleted_champion_is_restored_from_the_project_s_copy(project):
    before = scores(project)
    store(project).delete_model_version("coupons", "1")
    assert "restored" in liftgate(project, "run").err
    assert (alias(project), actions(project)) == (2, [("promoted", 1)])
    shutil.rmtree(project / ".liftgate")
    pd.testing.assert_frame_equal(scores(project), before)


def test_a_champion_that_is_gone_everywhere_is_named_and_blames_no_disk(project):
    store(project).delete_model_version("coupons", "1")
    shutil.rmtree(project / ".liftgate/registry/models")
    with Record(Project.at(project)).locked() as ledger:
        assert ledger.champion == 1
    said = liftgate(project, "score", "customers.csv", "--out", "scores.csv", status=2).err
    assert "Version 1 cannot be loaded" in said


def test_a_deleted_ledger_is_taken_out_of_the_bin(project):
    store(project).delete_run(ledger_run(project))
    Record(Project.at(project)).open()
    assert store(project).get_run(ledger_run(project)).info.lifecycle_stage == "active"


@pytest.mark.servers
def test_after_mlflow_s_garbage_collection_the_ledger_and_the_champion_come_back(project):
    before, scored = history(project), scores(project)
    saved = (project / ".liftgate/registry/ledger.json").read_bytes()
    for run_id in (ledger_run(project), summary(project)["run_id"]):
        store(project).delete_run(run_id)
    collect_garbage(project)
    assert run(project)["champion"] == 1
    (project / ".liftgate/registry/ledger.json").write_bytes(saved)  # as another machine has it
    Record(Project.at(project)).open()
    shutil.rmtree(project / ".liftgate")
    assert history(project) == before
    pd.testing.assert_frame_equal(scores(project), scored)


def test_a_copy_that_lacks_decisions_does_not_rebuild_the_ledger(project):
    store(project).delete_run(ledger_run(project))
    collect_garbage(project)
    shutil.rmtree(project / ".liftgate")
    assert "folder that made them" in liftgate(project, "rollback", status=2).err
    assert alias(project) == 1


@pytest.mark.parametrize(
    ("variable", "value"),
    [("MLFLOW_TRACKING_URI", "databricks"), ("MLFLOW_REGISTRY_URI", "sqlite:///registry.db")],
)
def test_a_store_that_cannot_work_is_refused_by_name(project, monkeypatch, variable, value):
    monkeypatch.setattr(mlflow, "MlflowClient", None)  # so nothing is contacted, whatever happens
    monkeypatch.setenv(variable, value)
    assert variable in liftgate(project, "rollback", status=2).err


def test_a_server_of_mlflow_2_is_refused_before_any_training(project, monkeypatch):
    class Version(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"2.22.0")

    with HTTPServer(("127.0.0.1", 0), Version) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        assert "runs MLflow 2.22.0" in liftgate(project, "run", status=2).err
        server.shutdown()


def test_the_project_s_store_follows_an_upgrade_of_mlflow_and_names_a_downgrade(project, tmp_path):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    later = copy_project(project, tmp_path / "later")
    command.downgrade(_get_alembic_config(f"sqlite:///{project}/mlflow.db"), "-1")
    assert "already the champion" in liftgate(project, "promote", 1, "--reason", "x", status=2).err
    assert alias(project) == 1
    with closing(sqlite3.connect(later / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    assert "later MLflow" in liftgate(later, "rollback", status=2).err


def test_arms_of_any_label_keep_metrics_of_their_own(project):
    edit_params(project, name="R&D #1?")
    tracking = Record(Project.at(project)).tracking
    arms = ["coupon", "$10 off", "€10 off", "We miss you! " * 30, "We miss you! " * 31]
    metrics = {f"effects.{arm}.ate": float(number) for number, arm in enumerate(arms)}
    logged = tracking.client.get_run(tracking.start_run(metrics, {})).data.metrics
    assert sorted(logged.values()) == list(metrics.values())
    assert logged["effects.coupon.ate"] == 0


def test_a_new_project_does_not_take_the_name_of_one_on_the_shared_store(project, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project}/mlflow.db")
    for folder in ("coupons", "calls"):
        liftgate(tmp_path, "init", f"other/{folder}", "--data", project / "data/month-01.csv", *ROLES)
        assert history(tmp_path / "other" / folder) == []
    assert Project.at(tmp_path / "other/calls").params.name == "calls"
