import json
import resource
import shutil

import pandas as pd
import pytest
from projects import (
    actions,
    add_month,
    alias,
    edit_params,
    history,
    liftgate,
    month,
    new_project,
    run,
    scores,
    store,
    summary,
)

from liftgate.errors import OutageError
from liftgate.project import Project
from liftgate.registry.champion import load_twin, load_version
from liftgate.registry.record import AbsentError, Record


@pytest.fixture
def two_champions(project):
    """Version 2 has replaced version 1."""
    edit_params(project, seed=1)
    assert run(project)["decision"] == "rejected"
    liftgate(project, "promote", 2, "--reason", "A trial of the new seed.")
    return project


def test_overrides_are_entries_and_move_the_alias(two_champions):
    root, second = two_champions, scores(two_champions)
    assert (alias(root), history(root)[-1]["reasons"][-1]) == (2, "A trial of the new seed.")
    assert "from version 2 to version 1" in liftgate(root, "rollback").out
    assert alias(root) == 1
    assert actions(root) == [("promoted", 1), ("rejected", 2), ("override", 2), ("rollback", 2)]
    assert not scores(root).equals(second)
    pd.testing.assert_frame_equal(scores(root, "--version", 2), second)
    assert "from version 1 to no champion" in liftgate(root, "rollback").out
    assert (alias(root), run(root)["champion"]) == (None, None)
    assert "untargeted" in liftgate(root, "score", "customers.csv", "--out", "scores.csv").out
    assert "no promotion or retirement to undo" in liftgate(root, "rollback", status=2).err
    assert "'2', '1'" in liftgate(root, "promote", 7, "--reason", "x", status=2).err


def test_a_run_after_a_rollback_does_not_undo_it(project):
    add_month(project, 2, month(2, 12_000))
    edit_params(project, outcomes={"model": "additive"})
    assert run(project)["decision"] == "promoted"
    liftgate(project, "rollback")
    found = run(project, "--require-promotion", status=4)
    assert (found["decision"], found["champion"]) == ("unchanged", 1)
    edit_params(project, gate={"recent_days": 20})
    assert run(project)["champion"] == alias(project) == 1
    assert actions(project)[-2:] == [("rollback", 2), ("reviewed", 2)]


def test_manual_approval_waits_for_promote(project):
    add_month(project, 2, month(2, 12_000))
    edit_params(project, outcomes={"model": "additive"}, gate={"approval": "manual"})
    found = run(project)
    assert (found["decision"], found["champion"]) == ("rejected", 1)
    assert "liftgate promote 2" in found["next_step"]


def test_a_champion_that_cannot_be_loaded_is_not_replaced_until_it_is_restored(project, first_run):
    shutil.rmtree(project / ".liftgate/registry/models")
    shutil.rmtree(project / "mlruns/models")
    add_month(project, 2, month(2, 12_000))
    found = run(project)
    assert (found["decision"], found["champion"]) == ("rejected", 1)
    assert "liftgate promote 2" in found["next_step"]
    assert run(project)["decision"] == "unchanged"
    shutil.copytree(first_run / ".liftgate/registry/models/1", project / ".liftgate/registry/models/1")
    assert run(project)["evidence"]["champion"]["auuc"]


def test_a_download_that_cannot_be_written_is_an_outage_and_not_a_lost_model(project):
    tracking, run_id = Record(Project.at(project)).tracking, history(project)[0]["run_id"]
    assert tracking.read(run_id, "summary.json")
    with pytest.raises(AbsentError):
        tracking.read(run_id, "nothing.json")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OutageError, match="File too large"):
            tracking.read(run_id, "summary.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_champion_of_another_outcome_is_not_replaced(project):
    add_month(project, 1, month(1).rename(columns={"purchased": "renewed"}))
    params = project / "params.yaml"
    params.write_text(params.read_text().replace("purchased", "renewed"))
    found = run(project)
    assert (found["decision"], found["champion"]) == ("rejected", 1)
    assert "'purchased'" in " ".join(found["reasons"])
    assert (
        "data.outcome is 'renewed'"
        in liftgate(project, "score", "customers.csv", "--out", "s.csv", status=2).err
    )
    liftgate(project, "promote", 2, "--reason", "A new outcome.")
    assert len(scores(project)) == 300


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda twin: (twin / "model.json").write_text("{")])
def test_a_missing_or_damaged_twin_is_fetched_again(project, damage):
    record = Record(Project.at(project))
    served = load_version(record, 1)
    rows = len(load_twin(record, 1, served).footprint.rows)
    damage(record.model_folder(1) / "twin")
    assert len(load_twin(record, 1, served).footprint.rows) == rows < len(served.footprint.rows)


def test_a_decision_by_hand_shows_in_the_reports_and_in_mlflow(two_champions):
    def state():
        tags = [store(root).get_model_version("coupons", v).tags["liftgate.decision"] for v in "12"]
        return summary(root)["champion"], tags, (root / "reports/report.html").read_text("utf-8")

    root = two_champions
    champion, tags, page = state()
    assert (champion, tags) == (2, ["replaced", "promoted"])
    assert "Version 2 is the champion" in page
    assert page.count("A trial of the new seed.") == 2  # at the head, and in the history
    liftgate(root, "rollback", "--reason", "The trial is over.")
    champion, tags, page = state()
    assert (champion, tags) == (1, ["promoted", "rolled_back"])
    assert "Version 1 is the champion" in page
    assert "The trial is over." in liftgate(root, "history").out


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": {"path": "nowhere/*.csv"}}, "nowhere"),
        ({"sede": 1}, "sede"),
        ({"report": {"by": ["absent"]}}, "absent"),
    ],
)
def test_after_an_error_the_reports_say_so(project, change, cause):
    edit_params(project, **change)
    said = liftgate(project, "run", status=2).err
    found = summary(project)
    assert (found["decision"], found["champion"], found["models"]) == ("failed", 1, {})
    assert cause in said
    assert cause in found["reasons"][0]
    assert "ended in an error" in (project / "reports/report.html").read_text("utf-8")


def test_a_lost_ledger_comes_back_from_mlflow(two_champions):
    before = history(two_champions)
    shutil.rmtree(two_champions / ".liftgate")
    assert history(two_champions) == before
    assert len(scores(two_champions)) == 300


def test_an_alias_moved_by_hand_is_put_back(two_champions):
    store(two_champions).set_registered_model_alias("coupons", "champion", "1")
    run(two_champions)
    assert alias(two_champions) == 2


def test_a_champion_that_no_ledger_explains_is_refused(project):
    shutil.rmtree(project / ".liftgate")
    store(project).delete_registered_model_tag("coupons", "liftgate.ledger")
    assert "no ledger says why" in liftgate(project, "run", status=2).err
    assert alias(project) == 1


def test_another_store_is_refused(project):
    (project / "mlflow.db").unlink()
    assert "does not hold the decisions" in liftgate(project, "run", status=2).err
    assert len(scores(project)) == 300


def test_a_damaged_store_is_named_and_scoring_goes_on(project):
    (project / "mlflow.db").write_text("not a database")
    assert "mlflow.db" in liftgate(project, "rollback", status=1).err
    assert len(scores(project)) == 300


def test_the_projects_own_store_can_be_named_at_first_and_not_later(tmp_path, monkeypatch):
    root = new_project(tmp_path)
    with monkeypatch.context() as at_first:
        at_first.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{root}/mlflow.db")
        run(root)
    assert run(root)["decision"] == "unchanged"


@pytest.mark.parametrize(("change", "message"), [({"format": 2}, "format 2"), ({"entries": 5}, "damaged")])
def test_a_newer_or_damaged_ledger_is_refused_by_name(project, change, message):
    file = project / ".liftgate/registry/ledger.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    said = liftgate(project, "history", status=2).err
    assert message in said
    assert "ledger.json" in said
