"""Average effects against planted truth, against no effect, and where plain means mislead."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, trial

from liftgate import Experiment, evaluate, simulate
from liftgate.errors import BlockedError, InputError


def near(interval, truth, errors=3.5):
    return abs(interval.estimate - truth) < errors * interval.se


@pytest.mark.parametrize("outcome", ["binary", "continuous"])
@pytest.mark.parametrize("effect", [1, 0, -1])
@pytest.mark.parametrize("confounding", [0, 1])
def test_ate_and_att_recover_the_planted_effects(outcome, effect, confounding):
    arms = {"control": 0.5, "coupon": 0.3, "call": 0.2}
    made = simulate(9_000, seed=3, arms=arms, outcome=outcome, effect=effect, confounding=confounding)
    for arm, found in evaluate(made.experiment()).effects.items():
        assert near(found.ate_interval, made.effects[arm].mean())
        assert near(found.att_interval, made.effects[arm][made.frame["arm"] == arm].mean())


@pytest.mark.parametrize("roles", [{"design": "observational"}, {"propensity": "p"}])
def test_att_differs_from_ate_when_those_who_respond_were_treated_more(roles):
    frame = trial(20_000, average=0, slope=0, treated=lambda habit: 0.5 + 0.4 * habit)
    frame = frame.assign(y=frame["y"] + frame["w"] * frame["habit"])
    frame = frame.assign(p=0.5 + 0.4 * frame["habit"]) if "propensity" in roles else frame
    effect = evaluate(experiment(frame, **roles)).effects["1"]
    assert near(effect.ate_interval, 0)
    assert near(effect.att_interval, 0.8 / 3)
    assert effect.att_se < 0.02


def from_counts(cells):
    rows = [(arm, group, k < good) for (arm, group), (good, total) in cells.items() for k in range(total)]
    return pd.DataFrame(rows, columns=["arm", "group", "good"])


KIDNEY_STONES = {("A", "mild"): (234, 270), ("A", "severe"): (55, 80)}
KIDNEY_STONES |= {("B", "mild"): (81, 87), ("B", "severe"): (192, 263)}
ADMISSIONS = {("women", "business"): (49, 100), ("women", "law"): (1, 20)}
ADMISSIONS |= {("men", "business"): (15, 20), ("men", "law"): (10, 100)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("cells", "control"), [(KIDNEY_STONES, "A"), (ADMISSIONS, "women")])
def test_the_adjusted_effect_has_the_sign_within_groups(cells, control, seed):
    frame = from_counts(cells)
    data = Experiment(frame, treatment="arm", control=control, outcome="good", design="observational")
    within = frame.pivot_table("good", "group", "arm") @ pd.Series([-1, 1], data.arms)
    pooled = frame.groupby("arm")["good"].mean() @ pd.Series([-1, 1], data.arms)
    effect = evaluate(data, seed=seed).effects[data.arms[1]]

    assert pooled < 0 < min(*within, effect.ate, effect.att)
    assert near(effect.ate_interval, within[frame["group"]].mean(), errors=0.7)


def test_two_campaigns_with_no_effect_and_different_splits_show_none():
    spring = trial(20_000, 1, average=0, slope=0, base=0.08, wave="spring")
    autumn = trial(20_000, 2, average=0, slope=0, base=0.12, treated=0.9, first_id=20_000, wave="autumn")
    frame = pd.concat([spring, autumn], ignore_index=True)
    result = evaluate(experiment(frame, campaign="wave"), {"by wave": 1.0 * (frame["wave"] == "autumn")})
    effect = result.effects["1"]

    assert frame.groupby("w")["y"].mean().diff()[1] > 4 * effect.ate_se
    assert near(effect.ate_interval, 0, errors=2.5)
    assert near(effect.att_interval, 0, errors=2.5)
    assert [near(campaign.effects["1"], 0) for campaign in result.campaigns] == [True, True]
    assert not result.models["by wave"].significant
    assert result.untargeted.arm is None


def test_errors_follow_clusters_that_were_assigned_whole():
    random = np.random.default_rng(0)
    school = np.arange(4_000) // 50
    frame = pd.DataFrame({"school": school, "w": school % 2})
    frame["y"] = random.normal(size=80)[school] + random.normal(size=4_000)
    means = frame.groupby("school").mean().groupby("w")["y"]
    effect = evaluate(Experiment(frame, treatment="w", outcome="y", cluster="school")).effects["1"]
    assert effect.ate == pytest.approx(means.mean().diff()[1], abs=0.02)
    assert effect.ate_se == pytest.approx(np.sqrt((means.var() / 40).sum()), rel=0.1)


def test_effects_by_group_recover_each_groups_own():
    frame = trial(10_000)
    frame["side"] = np.where(frame["taste"] > 0, "keen", "cool")
    groups = evaluate(experiment(frame), by=["side", "taste", "id"]).groups
    assert {
        group.label: near(group.effects["1"], truth)
        for group, truth in zip(groups["side"], (-0.075, 0.175), strict=True)
    } == {"cool": True, "keen": True}
    assert all(near(g.effects["1"], 0.1 * k - 0.15) for k, g in enumerate(groups["taste"]))
    assert [group.label for group in groups["id"]] == ["(other)"]
    with pytest.raises(InputError, match="known before the treatment"):
        evaluate(experiment(frame), by="y")


def test_a_copy_of_the_outcome_among_the_features_does_not_hide_the_effect():
    frame = trial(4_000, average=0.2)
    result = evaluate(experiment(frame.assign(paid=frame["y"] * (30 + frame["noise"]))))
    assert result.effects == evaluate(experiment(frame)).effects
    assert "'paid'" in result.notices[0]


def test_a_feature_that_the_treatment_moved_is_refused():
    frame = trial(4_000)
    with pytest.raises(BlockedError, match="'opened'"):
        evaluate(experiment(frame.assign(opened=frame["w"] + frame["noise"])))


def test_observational_data_with_nothing_to_adjust_for_says_so():
    result = evaluate(experiment(trial(500)[["id", "w", "y"]], design="observational"))
    assert "no features to adjust for" in result.notices[0]
