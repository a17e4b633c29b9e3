"""Guardrails, from their column to the gate's decision."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, failed, gate, quick_fit, trial, version

from liftgate import UpliftModel, evaluate
from liftgate.errors import InputError
from liftgate.params.data import Guardrail
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder
from liftgate.scoring.summary import Totals


def true_rise(frame):
    return 0.15 * (1 + frame["noise"])


def annoying(rows=6000, seed=0, **options):
    """A send raises `left` by 0.15 on average, and the more the higher `noise` is."""
    frame = trial(rows, seed, **options)
    chance = 0.05 + frame["w"] * true_rise(frame)
    return frame.assign(left=1 * (np.random.default_rng(seed + 99).random(rows) < chance))


def guarded(frame, **settings):
    return experiment(frame, guardrails={"left": settings})


@pytest.fixture(scope="module")
def model():
    return quick_fit(guarded(annoying(), cost=1))


def test_a_guardrail_is_an_outcome_and_no_feature_or_part_of_a_key():
    frame = annoying(300)
    data = experiment(frame.assign(left=frame["left"].map({0: "no", 1: "yes"})), guardrails="Left")
    assert [feature.name for feature in data.features] == ["habit", "noise", "taste"]
    assert (data.row_hashes == experiment(frame.drop(columns="left")).row_hashes).all()
    assert (data.guardrail("left").y == frame["left"]).all()
    for misuse in ({"features": ["left"]}, {"key": ["left", "taste"]}, {"strata": "left"}):
        with pytest.raises(InputError, match="'left'"):
            experiment(frame, guardrails="left", **misuse)
    with pytest.raises(InputError, match="guardrail 'left' is missing or infinite in 1 of"):
        evaluate(guarded(frame.assign(left=frame["left"].mask(frame.index == 3))))


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_its_rise_is_measured_for_everyone_and_under_a_policy_and_priced(lower_is_better):
    frame = annoying()
    scores, roles = {"ours": frame["noise"] - 0.5}, {"lower_is_better": lower_is_better}
    free, priced = (
        evaluate(experiment(frame, guardrails={"left": {"cost": cost}}, **roles), scores, value=1e9)
        for cost in (0, 3)
    )
    found, listed = free.guardrails["left"], frame["noise"] > 0.5
    own, rise = found.policies["ours"], true_rise(frame)
    for measured, truth in (
        (found.effects["1"], rise.mean()),
        (own.per_treated, rise[listed].mean()),
        (own.per_customer, (rise * listed).mean()),
    ):
        assert abs(measured.estimate - truth) < 3 * measured.se < truth / 3
    lost = free.models["ours"].policy_value.estimate - priced.models["ours"].policy_value.estimate
    assert lost == pytest.approx(3 * own.per_customer.estimate, rel=1e-4)
    assert "Rise in the guardrail 'left', at a cost of 3 each" in str(priced)


def test_a_price_changes_who_is_chosen_and_can_change_without_a_new_fit(model, tmp_path):
    fresh = trial(4000, 5)
    net = 0.05 + 0.25 * fresh["taste"] - true_rise(fresh)
    model.save(tmp_path / "model")
    loaded = UpliftModel.load(tmp_path / "model")
    priced, ignored = (loaded.predict(fresh, guardrails=prices) for prices in (None, {}))
    oracle = net[net > 0].sum()
    assert net[priced["treat"]].sum() > 0.85 * oracle
    assert net[ignored["treat"]].sum() < 0.5 * oracle
    assert ignored.equals(quick_fit(experiment(annoying().drop(columns="left"))).predict(fresh))
    dearer = model.predict(fresh, guardrails={"left": {"cost": 2}})
    rise = model.estimate(fresh).rises[:, 0, 0]
    assert np.allclose(dearer["net_value"], ignored["net_value"] - 2 * rise, atol=1e-6)


def test_totals_and_a_served_budget_allow_for_the_price_but_a_spend_does_not(model):
    fresh = trial(4000, 6)
    policy = Policy(model, TargetingParams(cost=0.01, spend=4, audience=4000))
    scores = policy.decide(policy.units(fresh))
    treat = scores.choice.treat
    assert treat.sum() == 400
    assert Totals.of(scores).net_value == pytest.approx(scores.choice.net_value[treat].sum(), rel=1e-5)
    assert (Responder(policy).answer(fresh)["treat"] != treat).sum() < 60


def test_a_model_that_never_learned_a_priced_guardrail_charges_its_average_or_refuses():
    plain, fresh, prices = quick_fit(experiment(trial(2000))), trial(50, 1), {"left": Guardrail(cost=2)}
    with pytest.raises(InputError, match="'left' has a cost, but its rise under '1' is unknown"):
        plain.predict(fresh, guardrails=prices)
    policy = Policy(plain, TargetingParams(), guardrails=prices, average_rises={"left": {"1": 0.1}})
    assert np.allclose(policy.table(fresh)["net_value"], plain.predict(fresh)["net_value"] - 0.2)


def test_a_guardrail_that_never_happened_costs_nothing():
    data = guarded(trial(1500, left=0), cost=5, limit=0.01)
    model = UpliftModel().fit(data)
    assert np.abs(model.estimate(data.frame).rises).max() < 1e-3
    assert "guardrails" not in failed(gate(data)[1])


def test_the_gate_enforces_a_limit_on_the_challenger_and_on_the_fallback():
    frame = annoying(average=0.1)
    loose, tight = (gate(guarded(frame, limit=limit))[1] for limit in (0.3, 0.05))
    assert loose.promote
    assert loose.fallback.sends == ("1",)
    assert failed(tight) == ["guardrails"]
    assert "raises 'left' by +0.1" in tight.reasons[0]
    assert "against a limit of 0.05" in tight.fallback_reason
    assert tight.fallback.sends == ()


def test_a_price_brings_a_list_within_a_limit_and_stops_a_fallback_that_loses():
    _, decision = gate(guarded(annoying(12_000), cost=1, limit=0.11))
    assert decision.promote
    assert decision.fallback.sends == ()
    assert decision.fallback.rises["left"]["1"] == pytest.approx(0.15, abs=0.03)


def test_a_champion_that_ignores_a_priced_guardrail_loses_to_one_that_knows_it():
    frame = annoying(12_000, average=0.15, slope=0.1)
    champion = version(experiment(frame.drop(columns="left")))
    evidence, decision = gate(guarded(frame, cost=1), champion)
    assert evidence.champion.area.above()
    assert decision.promote
    assert "only it has learned" in decision.reasons[1]


def test_a_champion_whose_list_clearly_breaks_a_limit_is_retired():
    old, new = annoying(4000).assign(month=1), annoying(4000, 1, first_id=10_000).assign(month=2)
    champion = version(experiment(old, campaign="month", guardrails="left"))
    both = experiment(pd.concat([old, new]), campaign="month", guardrails={"left": {"limit": 0.02}})
    _, decision = gate(both, champion)
    assert decision.retire_champion
    assert "breaks a guardrail" in decision.health.message
    assert decision.fallback.sends == ()


def test_with_several_arms_the_fallback_is_the_best_one_within_the_limit():
    random = np.random.default_rng(1)
    frame = trial(9000).assign(w=random.choice(["control", "gentle", "pushy"], 9000))
    gentle, pushy = frame["w"] == "gentle", frame["w"] == "pushy"
    frame["y"] = 1 * (random.random(9000) < 0.3 + 0.1 * gentle + 0.25 * pushy)
    frame["left"] = (random.random(9000) < 0.05 + 0.2 * pushy) * random.exponential(size=9000)
    for settings, arm in (({}, "pushy"), ({"limit": 0.1}, "gentle"), ({"cost": 2}, "gentle")):
        _, decision = gate(guarded(frame, **settings))
        assert decision.fallback.sends == (arm,)
        table = Policy(decision.fallback, TargetingParams(), guardrails={"left": Guardrail(**settings)})
        assert set(table.table(frame)["assigned_arm"]) == {arm}
