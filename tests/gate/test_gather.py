"""The gate on real models, over a champion's life."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, failed, gate, quick_fit, trial, version

from liftgate.gate.evidence import Evidence, LastRun, Unusable


def month(number, rows=4_000, **effect):
    return trial(rows, number, first_id=100_000 * number, day=pd.Timestamp(2025, number, 1), **effect)


def dated(*months, **roles):
    return experiment(pd.concat(months, ignore_index=True), date="day", **roles)


@pytest.fixture(scope="module")
def champion():
    return version(dated(month(1)))


def test_a_first_model_is_promoted_for_a_real_ranking():
    evidence, decision = gate(dated(month(1)))
    assert decision.promote
    assert abs(evidence.challenger.gain.estimate - 0.25 / 6) < 3 * evidence.challenger.gain.se
    assert Evidence.model_validate_json(evidence.model_dump_json()) == evidence


@pytest.mark.parametrize(("average", "cost", "treats"), [(0.1, 0, True), (0, 0, False), (0.1, 0.2, False)])
def test_with_nothing_to_target_the_fallback_treats_all_only_if_that_pays(average, cost, treats):
    evidence, decision = gate(
        dated(month(1, average=average, slope=0)), targeting={"cost": cost}, gate={"fallback": "proven"}
    )
    assert "gain" in failed(decision)
    assert (evidence.untargeted.arm == "1") == (decision.fallback.sends == ("1",)) == treats


def test_the_same_model_again_does_not_replace_itself(champion):
    evidence, decision = gate(dated(month(1)), champion)
    assert failed(decision) == ["champion"]
    assert (evidence.champion.auuc.estimate, evidence.champion.new_share) == (0, 0)
    assert decision.health.status == "not_testable"


def test_any_new_campaign_mostly_refreshes_the_champion_and_spends_no_try():
    decisions = []
    for number in range(1, 9):
        old = [month(number, 6_000), month(number + 1, 6_000)]
        evidence, decision = gate(dated(*old, month(number + 2, 1_000)), version(dated(*old)))
        assert evidence.champion.new_share == pytest.approx(1 / 13)
        assert evidence.champion.rows == pytest.approx(300, abs=60)
        decisions.append(decision)
    assert sum(decision.promote for decision in decisions) >= 5  # five in six are expected
    assert not any(decision.spends for decision in decisions)


@pytest.mark.parametrize(("share", "refreshes"), [(0.0, True), (0.05, True), (0.25, False)])
def test_a_window_that_moves_on_refreshes_only_at_the_share_that_is_set(champion, share, refreshes):
    _, decision = gate(dated(month(1)[400:], month(2, 400)), champion, gate={"refresh_share": share})
    assert decision.spends != refreshes


def test_an_export_that_lost_most_rows_is_no_refresh():
    old, new = month(1, 40_000), month(2, 40_000)
    data = dated(old[::20], new[::20])
    evidence, decision = gate(data, version(dated(old)), last=LastRun(rows=40_000))
    assert (evidence.champion.shrunk, failed(decision)) == (True, ["champion"])


def test_health_is_tested_on_returning_customers_too(champion):
    again = month(2).assign(id=month(1)["id"])
    assert gate(dated(month(1), again), champion)[0].recent.champion.rows == 4_000


def test_a_champion_with_the_right_ranking_and_wrong_signs_is_replaced():
    hopeful = quick_fit(dated(month(1, average=0.3, slope=0.2)).split()[0])
    data, doubted = dated(month(2, 8_000, average=-0.05)), LastRun(doubted_at=0)
    evidence, decision = gate(data, hopeful, last=doubted, gate={"refresh_share": None})
    assert not evidence.champion.auuc.above()
    assert decision.promote


def test_a_reversal_is_doubted_once_and_believed_when_a_second_campaign_agrees(champion):
    reversed_months = [month(number, average=-0.1, slope=-0.25) for number in (2, 3)]
    evidence, decision = gate(dated(month(1), reversed_months[0]), champion)
    assert (decision.doubted, decision.promote, decision.retire_champion) == (True, False, False)
    assert (evidence.recent.champion.rows, decision.health.status) == (4_000, "warn")
    assert "data is in doubt" in decision.reasons[0]
    _, decision = gate(dated(month(1), *reversed_months), champion, gate={"approval": "manual"})
    assert (decision.doubted, decision.retire_champion, decision.fallback.sends) == (False, True, ())


@pytest.mark.parametrize("months", [(1, 2), (2,)], ids=["cumulative", "overwritten"])
def test_a_whole_export_with_swapped_arms_changes_nothing_until_a_later_one_agrees(champion, months):
    def swapped(shift):
        frame = pd.concat([month(number + shift) for number in months])
        return dated(frame.assign(w=1 - frame["w"]))

    evidence, decision = gate(swapped(0), champion)
    assert (decision.doubted, decision.promote, decision.retire_champion) == (True, False, False)
    last = LastRun().after(evidence, decision.doubted)
    assert gate(swapped(0), champion, last=last)[1].doubted
    assert gate(swapped(1), champion, last=last)[1].promote


def test_a_champion_is_retired_when_its_sends_stop_paying(champion):
    data = dated(month(1), month(2, 12_000, average=0, slope=0))
    _, decision = gate(data, champion, targeting={"cost": 0.08}, gate={"approval": "manual"})
    assert (decision.doubted, decision.retire_champion, decision.fallback.sends) == (False, True, ())


@pytest.mark.parametrize("cost", [0, 0.08])
def test_an_export_with_shuffled_outcomes_leaves_the_champion_in_place(champion, cost):
    frame = pd.concat([month(1), month(3, 12_000)])
    shuffled = dated(frame.assign(y=np.random.default_rng(0).permutation(frame["y"])))
    _, decision = gate(shuffled, champion, targeting={"cost": cost})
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

    evidence, decision = gate(table(waves), version(table(waves[:2])))
    assert evidence.recent.champion.rows == 4_000
    assert decision.health.status != "pass"


def test_health_is_tested_on_the_rows_that_a_cumulative_export_has_gained():
    old = trial(30_000)
    grown = experiment(pd.concat([old, trial(4_000, 1, first_id=100_000, **REVERSED)]))
    evidence, decision = gate(grown, version(experiment(old)))
    assert evidence.recent.champion.rows == 4_000
    assert decision.doubted


@pytest.mark.parametrize("day", ["2062-01-15", "2025-06-15"], ids=["mistyped year", "small later send"])
def test_a_few_late_rows_do_not_hide_a_reversal(champion, day):
    stray = month(4, 30).assign(day=pd.Timestamp(day))
    evidence, decision = gate(dated(month(1), month(3, **REVERSED), stray), champion)
    assert evidence.recent.champion.rows >= 4_000
    assert decision.health.status != "pass"
