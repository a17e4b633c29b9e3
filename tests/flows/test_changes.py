"""The project's state after its data or its money changes, over several whole runs."""

import pytest
from projects import (
    actions,
    add_month,
    alias,
    edit_params,
    history,
    liftgate,
    month,
    run,
    scores,
    store,
    summary,
)

pytestmark = pytest.mark.servers


def test_deleting_an_export_takes_its_champion_out_of_use(project):
    before = scores(project)
    add_month(project, 2, month(2, 12_000))
    edit_params(project, outcomes={"model": "additive"})
    assert run(project)["champion"] == 2
    (project / "data/month-02.csv").unlink()
    edit_params(project, outcomes={"model": "linear"})
    found = run(project)
    assert (found["decision"], found["champion"], alias(project)) == ("unchanged", 1, 1)
    assert "deleted or corrected" in found["reasons"][0]
    assert actions(project)[2:] == [("restored", 2), ("reviewed", 1)]
    assert scores(project).equals(before)
    assert store(project).get_model_version("coupons", "2").tags["liftgate.decision"] == "withdrawn"


def test_a_reversal_is_doubted_once_and_what_it_caused_ends_with_its_exports(project):
    add_month(project, 2, month(2, 4000, effect=-1))
    found = run(project)
    assert found["champion"] == 1
    assert "month-02" in " ".join(found["reasons"])
    add_month(project, 3, month(3, 4000, effect=-1))
    assert run(project)["champion"] == alias(project) != 1
    for number in (2, 3):
        (project / f"data/month-0{number}.csv").unlink()
    assert run(project)["champion"] == alias(project) == 1


def test_a_held_campaign_hides_no_news_and_its_remedy_outlasts_a_rollback(project):
    add_month(project, 2, month(2).assign(purchased=0))
    edit_params(project, targeting={"value": 18})
    said = " ".join(liftgate(project, "run").out.split())
    found = summary(project)
    assert said.count("Export these rows again") == 1
    assert (found["champion"], found["counts"]["held"]) == (1, 4000)
    assert "month-02" in found["reasons"][0]
    assert "targeting.value was 1.0" in history(project)[-1]["reasons"][0]
    liftgate(project, "rollback")
    assert "Export these rows again" in summary(project)["next_step"]


def test_new_money_gives_one_set_of_figures_and_is_named(project):
    edit_params(project, targeting={"value": 18, "cost": 1})
    result = liftgate(project, "run")
    found = run(project)
    assert "targeting.value was 1.0 and is 18.0" in " ".join(result.out.split())
    assert actions(project) == [("promoted", 1), ("reviewed", 1)]
    assert (found["version"], found["champion"], found["evidence"]["priced"]) == (1, 1, True)
    assert found["evidence"]["untargeted"] == found["evaluation"]["untargeted"]
    assert store(project).get_run(found["run_id"]).data.params["targeting.value"] == "18.0"
