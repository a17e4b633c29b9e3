"""The gate on real models, over a champion's life."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, failed, gate, quick_fit, trial

from liftgate.gate.evidence import Evidence, Unusable
from liftgate.gate.recent import latest_rows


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


@pytest.mark.parametrize(
    ("labels", "newest"),
    [
        (["2025-02", "2025-01", "2024-12"], "2025-02"),
        (["wave 9", "wave 10", "wave 8"], "wave 10"),
        (["Q1 2025", "Q4 2024"], "Q1 2025"),
        (["spring", "summer", "autumn"], "autumn"),
    ],
)
def test_the_newest_campaign_goes_by_its_number_or_else_by_its_place(labels, newest):
    frame = trial(60, wave=np.repeat(labels, 60 // len(labels)))
    _, rows = latest_rows(experiment(frame, campaign="wave"), 30)
    assert list(rows) == list(frame["wave"] == newest)


def test_a_mistyped_year_does_not_hide_the_recent_rows():
    stray = month(4, 2).assign(day=pd.Timestamp(2052, 3, 1))
    _, rows = latest_rows(dated(month(1, 100), month(3, 100), stray), 30)
    assert list(rows) == [False] * 100 + [True] * 102
