"""Scoring and judging ask one policy, so they agree on whom it treats and on what that earns."""

import numpy as np
import pandas as pd
import pytest
from gated import experiment, trial
from hypothesis import given
from hypothesis import strategies as st
from planted import Planted, planted_units, score_table

from liftgate import evaluate
from liftgate.errors import InputError
from liftgate.evaluation.sample import cross_fit_sample, untargeted
from liftgate.evaluation.scored import ScoredModel
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy

TWO = Planted("ab")


def with_money(rows, seed=0):
    random = np.random.default_rng(seed)
    return planted_units(rows, "ab", seed).assign(
        margin=random.uniform(10, 50, rows), postage=random.uniform(0, 2, rows), ok=random.random(rows) < 0.7
    )


@given(
    seed=st.integers(0, 99),
    value=st.sampled_from([30, "margin"]),
    cost=st.sampled_from([0.5, "postage", {"a": "postage", "b": 1}]),
    options=st.sampled_from([{}, {"budget": 40}, {"spend": 30}, {"arms": ["b"]}, {"redemption_cost": 2}]),
    eligible=st.sampled_from([None, "ok"]),
)
def test_the_list_that_is_judged_is_the_list_that_is_scored(seed, value, cost, options, eligible):
    units, money = with_money(300, seed), {"value": value, "cost": cost, "eligible": eligible, **options}
    frame = units.assign(w=np.resize(TWO.arms, 300), y=np.arange(300) % 2)
    sample = cross_fit_sample(experiment(frame, features=[]), TargetingParams(**money), 0).treatable()
    judged = ScoredModel(sample, TWO.estimate(units).take(sample.rows).only(sample.offered))
    scores = score_table(TWO, units, **money)
    sent = scores["arm"].where(scores["treat"], "control")
    assert list(np.array(TWO.arms)[judged.policy]) == list(sent[sample.rows])
    assert (sent.drop(sample.rows) == "control").all()


def test_a_cost_may_be_a_column_and_a_unit_with_an_unknown_one_is_not_sent_that_arm():
    units = with_money(500)
    units.loc[:99, "postage"] = [np.nan, -1] * 50
    scores = score_table(TWO, units, value=30, cost={"a": "postage", "b": 1})
    postage = units["postage"].where(units["postage"] >= 0, np.inf)
    net = pd.DataFrame({"a": 30 * units["effect_a"] - postage, "b": 30 * units["effect_b"] - 1})
    assert list(scores["arm"]) == list(net.idxmax(axis=1))
    assert list(scores["treat"]) == list(net.max(axis=1) > 0)


def test_an_arm_that_is_not_on_offer_is_never_sent_and_needs_no_cost():
    units = with_money(500)
    scores = score_table(TWO, units, arms="B", cost={"b": 0.01}, explore=0.5)
    assert set(scores["assigned_arm"]) == {"control", "b"}
    assert (scores["propensity_a"] == 0).all()
    assert list(scores["treat"]) == list(units["effect_b"] > 0.01)
    assert set(Policy(TWO, TargetingParams(), running=["a", "new"]).table(units)["arm"]) == {"a"}
    with pytest.raises(InputError, match=r"targeting\.arms names 'c'"):
        score_table(TWO, units, arms=["a", "c"])


def test_opt_outs_do_not_dilute_what_a_send_earns():
    frame = trial(20_000, average=0.08, slope=0)
    opted_out = frame["id"] % 2 == 0
    frame = frame.assign(ok=~opted_out, y=frame["y"].mask(opted_out, frame["id"] % 3 == 0).astype(int))
    found = evaluate(experiment(frame, exclude="ok"), value=30, cost=1.5, eligible="ok").untargeted
    assert abs(found.values["1"].estimate - 0.9) < 3 * found.values["1"].se
    assert found.arm == "1"


@pytest.mark.parametrize(("large_respond", "sends"), [(False, ()), (True, ("1",))])
def test_with_a_value_column_the_untargeted_policy_is_judged_as_it_is_applied(large_respond, sends):
    random = np.random.default_rng(0)
    margin, w = random.lognormal(3.4, 0.8, 40_000), random.integers(0, 2, 40_000)
    effect = np.where(margin > 60, 0.08 * large_respond, 0.08)
    frame = pd.DataFrame({"id": range(40_000), "margin": margin, "w": w})
    params = TargetingParams(value="margin", cost=4)
    data = experiment(frame.assign(y=1 * (random.random(40_000) < 0.1 + w * effect)))
    found = untargeted(cross_fit_sample(data, params, 0))
    assert found.effects.sends == sends
    applied = Policy(found.effects.model_copy(update={"sends": None}), params).table(frame)["treat"]
    value = found.values["1"]
    assert abs(value.estimate - ((margin * effect - 4) * applied).mean()) < 3 * value.se
    assert Policy(found.effects, params).table(frame)["treat"].sum() == len(sends) * applied.sum()
