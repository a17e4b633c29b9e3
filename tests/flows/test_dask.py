import os
import shutil

import pandas as pd
import pytest
from projects import edit_params, liftgate, summary, wait_for

pytestmark = pytest.mark.servers

distributed = pytest.importorskip("distributed")


class DiesOnce(distributed.WorkerPlugin):
    """Ends the first worker to start a task."""

    def __init__(self, mark):
        self.mark = mark

    def transition(self, key, start, finish, **_):
        if finish == "executing":
            try:
                self.mark.mkdir()
            except FileExistsError:
                return
            os._exit(1)


def test_two_workers_train_and_score_as_one_machine_does_and_survive_losing_one(project, tmp_path):
    import sys

    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    customers, local = pd.read_csv(project / "customers.csv"), summary(project)["models"]
    (project / "list").mkdir()
    for part in range(3):
        customers[part::3].to_parquet(project / f"list/{part}.parquet", index=False)
    liftgate(project, "score", "list", "--out", "local.csv", "--budget", 50)
    shutil.rmtree(project / "artifacts/learners")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, cluster.get_client() as client:
        client.register_plugin(DiesOnce(tmp_path / "died"))
        edit_params(project, dask={"address": cluster.scheduler_address})
        assert "Dask" in liftgate(project, "run").err
        wait_for((tmp_path / "died").exists, 1)
        liftgate(project, "score", "list", "--out", "spread.csv", "--budget", 50)
    assert (summary(project)["decision"], summary(project)["models"]) == ("unchanged", local)
    assert (project / "spread.csv").read_bytes() == (project / "local.csv").read_bytes()
