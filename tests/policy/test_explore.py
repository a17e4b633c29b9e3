import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import Planted, planted_units, score_table

from liftgate.errors import InputError
from liftgate.experiment.arms import declared_probabilities

MODEL = Planted(("a", "b"))
COST = {"control": 0, "a": 0.2, "b": 1.0}
LIMITS = [{}, {"budget": 120}, {"spend": 60}, {"budget": 100, "spend": 70}]


def chances_written(scores):
    return declared_probabilities(scores, "propensity", MODEL.arms, np.zeros(len(scores), dtype=int))


def explored(units, share=0.2, **options):
    return score_table(MODEL, units, value=30, cost=COST, explore=share, **options)


@pytest.mark.parametrize("limits", [*LIMITS, {"spend": 60, "holdback": 0.3}])
def test_arms_are_drawn_with_the_probabilities_written(limits):
    units, draws = planted_units(600, "ab"), 250
    tables = [explored(units, campaign=str(number), **limits) for number in range(draws)]
    chances = chances_written(tables[0])
    drawn = np.array([table["assigned_arm"].to_numpy(object) for table in tables])
    excess = (drawn[:, :, None] == np.array(MODEL.arms)).sum(axis=0) - draws * chances
    variance = draws * chances * (1 - chances)
    assert (excess**2 / variance).mean() == pytest.approx(1, abs=0.2)
    wanted = tables[0]["arm"].where(tables[0]["treat"], "control")
    for arm in MODEL.arms:
        rows = (wanted == arm).to_numpy()
        assert (np.abs(excess[rows].sum(axis=0)) <= 4 * np.sqrt(variance[rows].sum(axis=0))).all()


@given(
    seed=st.integers(0, 1000),
    share=st.floats(0.1, 1),
    limits=st.sampled_from(LIMITS),
    redemption=st.sampled_from([0, 0.5]),
)
def test_exploring_keeps_the_limits_the_opt_outs_and_the_overlap(seed, share, limits, redemption):
    units = planted_units(1000, "ab", seed).assign(ok=lambda frame: frame["id"] % 10 > 0)
    scores = explored(units, share, eligible="ok", redemption_cost=redemption, campaign="x", **limits)
    sent = scores["assigned_arm"] != "control"
    converts = units["base"] + units["effect_a"].where(scores["assigned_arm"] == "a", units["effect_b"])
    cost = (scores["assigned_arm"].map(COST) + redemption * converts)[sent].sum()
    assert sent.sum() <= limits.get("budget", 1000)
    assert cost <= limits.get("spend", np.inf) + 1e-9
    assert not sent[~units["ok"]].any()
    assert (scores["propensity_control"][~units["ok"]] == 1).all()
    chances = chances_written(scores[units["ok"]])
    assert (chances.min(axis=0) >= chances.mean(axis=0) / 20).all()


@given(seed=st.integers(0, 1000), share=st.floats(0.02, 0.9), limits=st.sampled_from(LIMITS))
def test_a_holdback_withholds_its_share_of_the_chosen_and_sends_nothing_else(seed, share, limits):
    units = planted_units(600, "ab", seed)
    plain, scores = explored(units, None, **limits), explored(units, None, holdback=share, **limits)
    assert scores["treat"].equals(plain["treat"])
    sent = scores["assigned_arm"] != "control"
    assert scores["assigned_arm"][sent].equals(plain["assigned_arm"][sent])
    assert abs(sent.sum() - (1 - share) * plain["treat"].sum()) <= 1
    np.testing.assert_allclose(chances_written(scores)[:, 0], np.where(plain["treat"], share, 1))


def test_a_holdback_falls_evenly_and_afresh():
    units = planted_units(20_000, "ab")
    may, june = (
        explored(units, None, holdback=0.2, campaign=name).query("treat") for name in ("may", "june")
    )
    held = may["assigned_arm"] == "control"
    for other in (may["rank"], may["id"], june["assigned_arm"] == "control"):
        assert abs(np.corrcoef(held, other)[0, 1]) < 4 / np.sqrt(len(may))


def test_the_limits_are_used_up():
    units = planted_units(70_000, "ab")
    assert (explored(units, budget=1000)["assigned_arm"] != "control").sum() == 1000
    assert explored(units, spend=1000)["assigned_arm"].map(COST).sum() > 970
    flat = score_table(MODEL, units, value=30, cost=0.3, spend=100, explore=0.2)
    assert (flat["assigned_arm"] != "control").sum() == 333


@pytest.mark.parametrize("limits", LIMITS)
def test_draws_vary_no_more_than_coin_tosses_which_the_checks_assume(limits):
    units, z = planted_units(600, "ab"), []
    for number in range(60):
        scores = explored(units, campaign=str(number), **limits).query("treat")
        chance = scores["propensity_control"]
        excess = (scores["assigned_arm"] == "control").sum() - chance.sum()
        z.append(excess / np.sqrt(chance @ (1 - chance)))
    assert np.std(z) < 0.5


def test_each_campaign_draws_afresh_and_can_be_repeated():
    units = planted_units(4000, "ab")
    first, again, second = (
        explored(units, 1, campaign=name)["assigned_arm"] for name in ("may", "may", "june")
    )
    assert first.equals(again)
    retrained = explored(units.assign(effect_a=units["effect_a"] + 0.001), 1, campaign="may")["assigned_arm"]
    by_chance = (first.value_counts(normalize=True) ** 2).sum()
    for other in (second, retrained):
        assert (first == other).mean() == pytest.approx(by_chance, abs=4 * 0.5 / np.sqrt(4000))


def test_every_arm_is_tried_when_the_policy_treats_nobody():
    scores = explored(planted_units(3000, "ab").assign(effect_a=-0.1, effect_b=-0.1))
    assert not scores["treat"].any()
    assert pd.Series(scores["assigned_arm"]).value_counts()[["a", "b"]].min() > 60


def test_a_spend_of_a_few_sends_is_refused():
    with pytest.raises(InputError, match="too few sends"):
        explored(planted_units(500, "ab"), spend=0.5)
