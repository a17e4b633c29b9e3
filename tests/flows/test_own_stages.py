"""Stages that a user adds to dvc.yaml."""

import json

from projects import actions, liftgate, month, shell, summary

OWN = """
  export:
    cmd: cp warehouse.csv data/month-02.csv
    deps: [warehouse.csv]
    outs: [data/month-02.csv]

  audit:
    foreach: [first]
    do:
      cmd: [test -e allowed, "cp artifacts/metrics.json ${item}.json"]
      deps: [artifacts/metrics.json]
      outs: ["${item}.json"]
"""


def test_they_run_when_stale_before_or_after_liftgates_and_a_failure_stops_the_gate(project):
    month(2, 5000).to_csv(project / "warehouse.csv", index=False)
    (project / "data/month-01.csv").unlink()
    with (project / "dvc.yaml").open("a") as graph:
        graph.write(OWN)
    failed = liftgate(project, "run", status=1)
    assert "'audit@first' in dvc.yaml failed" in failed.err
    assert (failed.stages[2], actions(project)) == ("export", [("promoted", 1)])
    (project / "allowed").touch()
    assert liftgate(project, "run").stages[2:] == ["audit@first", "register", "gate", "report"]
    assert summary(project)["counts"]["rows"] == 5000
    assert json.loads((project / "first.json").read_bytes())["models"] == summary(project)["models"]
    assert json.loads(shell(project, "dvc", "status", "--json").out) == {}
