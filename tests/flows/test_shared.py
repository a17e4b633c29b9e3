"""A team's MLflow server, on SQLite and on PostgreSQL."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
import pytest
from faults import assert_races_are_consistent, prepare_promotion
from projects import actions, git, history, liftgate, mlflow_server, new_project, run, scores

from liftgate.cli.processes import free_port
from liftgate.errors import OutageError
from liftgate.flows.retrain import retrain

pytestmark = pytest.mark.servers


@contextmanager
def postgresql():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        call("initdb", "--auth=trust", "--username=postgres", "--no-sync")
        call("pg_ctl", "start", "-o", f"-p {port} -k {folder} -c fsync=off", "-l", f"{folder}/log")
        try:
            yield f"postgresql+psycopg2://postgres@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "--mode=immediate")


@pytest.mark.parametrize("backend", [nullcontext, postgresql], ids=["sqlite", "postgresql"])
def test_a_fresh_clone_reads_the_record_scores_and_races_and_both_outlast_the_server(
    tmp_path, monkeypatch, backend
):
    root, clone = new_project(tmp_path / "first"), tmp_path / "clone"
    git(root, "add", "params.yaml", "customers.csv")
    git(root, "commit", "-m", "Start")
    git(tmp_path, "clone", root, clone)
    with backend() as database, mlflow_server(tmp_path, database) as url:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        first = run(root)
        assert history(clone) == history(root) != []
        pd.testing.assert_frame_equal(scores(clone), scores(root))
        assert "predictions: identical" in liftgate(root, "rerun", first["run_id"]).out
        assert_races_are_consistent(root, clone, races=6)
        last = scores(clone)
    pd.testing.assert_frame_equal(scores(clone), last)
    assert "MLflow is not available" in liftgate(clone, "rollback", status=1).err
    assert not (root / "mlflow.db").exists()


def test_an_outage_in_the_middle_of_a_run_is_retried_and_a_lasting_one_loses_nothing(project, monkeypatch):
    from liftgate.registry.tracking import Tracking

    def fail(name, times):
        outages, call = [OutageError("MLflow is not available.")] * times, getattr(Tracking, name)

        def unreliable(*arguments):
            if outages:
                raise outages.pop()
            return call(*arguments)

        monkeypatch.setattr(Tracking, name, unreliable)

    fail("claim", 2)
    fail("set_alias", 1)  # after the commit
    prepare_promotion(project)
    with pytest.raises(OutageError):
        retrain(str(project), retry_seconds=(0,))
    assert actions(project) == [("promoted", 1)]
    assert retrain(str(project), retry_seconds=(0,)).decision == "promoted"
