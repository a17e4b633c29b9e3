"""The gate on real models, over a champion's life."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, failed, gate, quick_fit, trial

from liftgate.gate.evidence import Evidence, Unusable


def month(number, rows=4_000, **effect):
    return trial(rows, number, first_id=100_000 * number, day=pd.Timestamp(2025, number, 1), **effect)


def dated(*months, **roles):
    return experiment(pd.concat(months, ignore_index=True), date="day", **roles)


@pytest.fixture(scope="module")
def champion():
    return quick_fit(dated(month(1)).split()[0])


def test_a_first_model_is_promoted_for_a_real_ranking():
    evidence, decision = gate(dated(month(1)))
    assert decision.promote
    assert abs(evidence.challenger.gain.estimate - 0.25 / 6) < 3 * evidence.challenger.gain.se
    assert Evidence.model_validate_json(evidence.model_dump_json()) == evidence


@pytest.mark.parametrize(("average", "cost", "treats"), [(0.1, 0, True), (0, 0, False), (0.1, 0.2, False)])
def test_with_nothing_to_target_the_fallback_treats_all_only_if_that_pays(average, cost, treats):
    evidence, decision = gate(dated(month(1, average=average, slope=0)), targeting={"cost": cost})
    assert "gain" in failed(decision)
    assert (evidence.untargeted.arm == "1") == (decision.fallback.sends == ("1",)) == treats


def test_the_same_model_again_does_not_replace_itself(champion):
    evidence, decision = gate(dated(month(1)), champion)
    assert failed(decision) == ["champion"]
    assert (evidence.champion.auuc.estimate, evidence.champion.new_share) == (0, 0)
    assert decision.health.status == "pass"


def test_six_times_the_data_often_refreshes_a_champion_that_it_cannot_be_shown_to_beat():
    decisions = []
    for number in range(1, 9):
        first = month(number, 1_000)
        evidence, decision = gate(dated(first, month(number + 1, 5_000)), quick_fit(dated(first).split()[0]))
        assert evidence.champion.new_share == pytest.approx(5 / 6, abs=0.02)
        decisions.append(decision)
    assert sum(decision.promote and decision.refresh for decision in decisions) >= 3


def test_a_champion_with_the_right_ranking_and_wrong_signs_is_replaced():
    hopeful = quick_fit(dated(month(1, average=0.3, slope=0.2)).split()[0])
    evidence, decision = gate(dated(month(2, 8_000, average=-0.05)), hopeful, gate={"refresh_share": None})
    assert not evidence.champion.auuc.above()
    assert decision.promote


def test_a_champion_is_retired_in_the_month_that_the_effect_reverses(champion):
    data = dated(month(1), month(2), month(3), month(5, average=-0.1, slope=-0.25))
    evidence, decision = gate(data, champion)
    assert (decision.promote, decision.retire_champion) == (False, True)
    assert evidence.recent.champion.rows == 4_000
    assert decision.fallback.uplift["1"] < 0
    # The old rows would still carry a model like it through the gate.
    assert failed(gate(data)[1]) == ["value"]


def test_an_export_with_shuffled_outcomes_leaves_the_champion_in_place(champion):
    frame = pd.concat([month(1), month(3)])
    _, decision = gate(dated(frame.assign(y=np.random.default_rng(0).permutation(frame["y"]))), champion)
    assert (decision.promote, decision.retire_champion) == (False, False)


@pytest.mark.parametrize(
    ("change", "roles", "words"),
    [
        (lambda f: f.rename(columns={"y": "paid"}), {"outcome": "paid"}, "its outcome is 'y'"),
        (lambda f: f, {"lower_is_better": True}, "trained to raise"),
        (lambda f: f, {"control": "1"}, "its control is '0'"),
        (lambda f: f.assign(w=f["w"] * 2), {}, "its arms are '0', '1'"),
        (lambda f: f.drop(columns="habit"), {}, "needs the columns 'habit'"),
    ],
)
def test_a_champion_that_answers_another_question_is_never_silently_replaced(champion, change, roles, words):
    _, decision = gate(dated(change(month(2)), **roles), champion)
    assert (decision.promote, decision.retire_champion, failed(decision)[-1]) == (False, False, "champion")
    assert words in decision.reasons[-1]
    assert "liftgate promote V" in decision.next_step


def test_a_champion_that_cannot_be_loaded_is_never_silently_replaced():
    _, decision = gate(dated(month(1)), Unusable(reason="its files are gone"))
    assert (failed(decision), decision.health.status) == (["champion"], "not_testable")
    assert "its files are gone" in decision.reasons[0]


def test_a_holdout_of_under_ten_clusters_promotes_nothing():
    frame = trial(3_000)
    _, decision = gate(experiment(frame.assign(store=frame["id"] % 16), cluster="store"))
    assert not decision.promote
    assert "too small to test on" in decision.reasons[0]


REVERSED = {"average": -0.1, "slope": -0.25}


@pytest.mark.parametrize("names", [("Feb", "Mar", "Apr"), ("winter", "spring", "easter")])
def test_health_is_tested_on_the_campaign_that_is_new_to_the_champion_whatever_its_name(names):
    waves = [month(n + 1, wave=name, **(REVERSED if n == 2 else {})) for n, name in enumerate(names)]

    def table(waves):
        return experiment(pd.concat(waves).drop(columns="day").sort_values("wave"), campaign="wave")

    evidence, decision = gate(table(waves), quick_fit(table(waves[:2]).split()[0]))
    assert evidence.recent.champion.rows == 4_000
    assert decision.retire_champion


def test_health_is_tested_on_the_rows_that_a_cumulative_export_has_gained():
    old = trial(30_000)
    grown = experiment(pd.concat([old, trial(4_000, 1, first_id=100_000, **REVERSED)]))
    evidence, decision = gate(grown, quick_fit(experiment(old).split()[0]))
    assert evidence.recent.champion.rows == pytest.approx(2_800, abs=120)
    assert decision.retire_champion


@pytest.mark.parametrize("day", ["2062-01-15", "2025-06-15"], ids=["mistyped year", "small later send"])
def test_a_few_late_rows_do_not_hide_a_reversal(champion, day):
    stray = month(4, 30).assign(day=pd.Timestamp(day))
    evidence, decision = gate(dated(month(1), month(3, **REVERSED), stray), champion)
    assert evidence.recent.champion.rows >= 4_000
    assert decision.retire_champion
