"""A team's MLflow server, on SQLite and on PostgreSQL."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
import pytest
from faults import assert_races_are_consistent, prepare_promotion
from projects import (
    actions,
    copy_project,
    git,
    history,
    liftgate,
    mlflow_server,
    new_project,
    run,
    scores,
    shell,
    store,
)

from liftgate.cli.processes import free_port
from liftgate.errors import OutageError
from liftgate.flows.retrain import retrain
from liftgate.project import Project
from liftgate.registry.record import AbsentError, Record
from liftgate.serving.current import Current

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


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A stand-in for S3 that holds a shared store's artifacts. Within `with bucket():` it answers."""
    import boto3
    from moto.server import ThreadedMotoServer

    port = free_port()
    variables = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/shared.db",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    @contextmanager
    def answering():
        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        try:
            yield
        finally:
            server.stop()

    with answering():
        boto3.client("s3", endpoint_url=variables["AWS_ENDPOINT_URL"]).create_bucket(Bucket="models")
    store(tmp_path).create_experiment("coupons", "s3://models/coupons")
    return answering


def test_serving_catches_up_after_an_outage_of_the_artifact_store(bucket, tmp_path, capsys, monkeypatch):
    from mlflow.store.artifact.s3_artifact_repo import _cached_get_s3_client

    root, clone = new_project(tmp_path / "first"), tmp_path / "clone"
    copy_project(root, clone)
    with bucket():
        run(root)
        current = Current(Project.at(clone))
        with pytest.raises(AbsentError):
            Record(Project.at(root)).tracking.read(history(root)[0]["run_id"], "nothing.json")
        run(prepare_promotion(root))
    current.poll()
    assert current.get().version == 1
    assert "MLflow is not available" in capsys.readouterr().err
    with bucket():
        current.poll()
        assert current.get().version == 2
    _cached_get_s3_client.cache_clear()
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "needs the package boto3" in liftgate(root, "run", status=2).err


def test_a_fresh_clone_can_pull_every_output(project, tmp_path):
    shell(project, "dvc", "remote", "add", "--default", "team", tmp_path / "remote")
    run(prepare_promotion(project))
    git(project, "add", "params.yaml", "dvc.lock", ".dvc/config")
    git(project, "commit", "-m", "Second run")
    git(tmp_path, "clone", project, "clone")
    shell(tmp_path / "clone", "dvc", "pull")
    for name in ("artifacts/model/arrays.npz", "artifacts/written.json"):
        assert (tmp_path / "clone" / name).read_bytes() == (project / name).read_bytes()
