"""The gate judges the list in money: it passes lists that earn, and stops those that only seem to."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from gated import experiment, failed, gate, trial
from hypothesis import given
from hypothesis import strategies as st

from liftgate.estimates import Estimates
from liftgate.evaluation.gain import NetRanking
from liftgate.evaluation.sample import cross_fit_sample
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.footprint import Footprint
from liftgate.experiment.tails import Cap
from liftgate.gate.gather import Champion
from liftgate.gate.proof import _forward_estimates
from liftgate.params.targeting import TargetingParams
from liftgate.policy.distribution import ScoreDistribution


def world(rows, effects, base, seed=0):
    """`effects` and `base` are functions of the frame."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=list("abc"))
    frame = frame.assign(id=range(rows), margin=random.lognormal(3.4, 0.8, rows).round(2))
    w = random.integers(0, len(effects) + 1, rows)
    lift = np.column_stack([np.zeros(rows), *(effect(frame) + np.zeros(rows) for effect in effects)])
    return frame.assign(w=w, y=1 * (random.random(rows) < base(frame) + lift[np.arange(rows), w]))


@pytest.mark.parametrize(
    ("effects", "money"),
    [
        ([lambda f: 0.08], {"value": 30, "redemption_cost": 6}),
        ([lambda f: 0.15, lambda f: 0.02 + 0.1 * f.a], {"value": 30, "cost": {"1": 8, "2": 0.6}}),
        ([lambda f: 0.08], {"value": "margin", "cost": 2.5}),
        ([lambda f: 0.08], {"value": 400, "cost": "margin"}),
    ],
    ids=["redemption", "dear arm", "value column", "cost column"],
)
def test_a_list_that_earns_only_through_its_money_is_promoted(effects, money):
    frame = world(30_000, effects, lambda f: 0.35 + 0.25 * f.b)
    assert gate(experiment(frame), targeting=money)[1].promote


@pytest.mark.parametrize("money", [{"value": 30, "redemption_cost": 3}, {"value": "margin", "cost": 0.3}])
def test_with_no_effect_a_clever_order_is_not_promoted(money):
    promoted = [
        gate(experiment(world(3_000, [lambda f: 0], lambda f: 0.3 + 0.28 * f.b, seed)), targeting=money)[
            1
        ].promote
        for seed in range(8)
    ]
    assert sum(promoted) <= 1  # two or more have a chance of 1.6% at the gate's level


@pytest.mark.parametrize("harm", [lambda f: -0.08 - 0.22 * (f.a > 0), lambda f: -0.15 + 0.14 * f.a])
def test_a_treatment_that_harms_everyone_is_called_harmful(harm):
    _, decision = gate(experiment(world(12_000, [harm], lambda f: 0.5)))
    assert (decision.promote, decision.fallback.sends) == (False, ())
    assert "harms, so treat nobody" in decision.reasons[0]


def test_opt_outs_earn_a_model_no_credit():
    frame = world(20_000, [lambda f: 0.08 * (f.a > 0)], lambda f: 0.1)
    money = {"value": 30, "cost": 1.5, "eligible": "consent"}
    _, decision = gate(experiment(frame.assign(consent=frame.a > 0)), targeting=money)
    assert (decision.promote, decision.fallback.sends) == (False, ("1",))


@pytest.mark.parametrize("tail", ["one huge order", "log-normal"])
def test_a_heavy_tail_does_not_hide_a_gain(tail):
    frame, random = trial(12_000, base=0.2, average=0.1, slope=0.15), np.random.default_rng(0)
    amounts = random.lognormal(0, 2.2 if tail == "log-normal" else 0.3, len(frame))
    data = experiment(frame.assign(y=frame["y"] * amounts))
    if tail == "one huge order":
        row = np.flatnonzero(data.identity.held_out(0.3) & (data.w == 0) & (frame["taste"] > 0.9))[0]
        data = data.with_outcome(np.where(np.arange(len(data)) == row, 1e5, data.y))
    evidence, decision = gate(data, fit=lambda rows: Fixed(rows, lambda f: 0.1 + 0.15 * f["taste"]))
    assert decision.promote
    assert evidence.proof.test.cap < data.y.max()


def test_a_light_tail_is_never_capped():
    random = np.random.default_rng(0)
    for y in (
        random.normal(size=5_000),
        random.integers(0, 2, 5_000) * 1.0,
        random.poisson(0.3, 5_000) * 1.0,
    ):
        assert Cap.of(y) is None


def test_under_a_budget_the_champion_that_knows_the_top_stays():
    frame = world(100_000, [lambda f: 0.05 * f.a + 0.1 * (f.b > 0.9)], lambda f: 0.3)
    data = experiment(frame, features=[])
    knows_the_top = Fixed(data, lambda f: 0.1 * (f.b > 0.9) + 0.001 * f.c + 0.002)
    twin = Fixed(data.split()[0], knows_the_top.uplift)
    evidence, decision = gate(
        data,
        Champion(knows_the_top, twin),
        fit=lambda rows: Fixed(rows, lambda f: 0.05 * f.a),
        targeting={"budget": 5_000},
    )
    assert evidence.champion.auuc.above()
    assert "champion" in failed(decision)


@dataclass
class Fixed:
    """A model whose uplift is a given function of the frame."""

    train: object
    uplift: object
    inputs = ()

    def __post_init__(self):
        self.arms, self.roles, self.key = self.train.arms, self.train.roles, self.train.key
        self.footprint = Footprint.of(self.train)
        self.seen = self.footprint.seen_units
        self.calibration = ScoreDistribution.of(self.estimate(self.train.frame[:100]), binary=True)

    def estimate(self, frame, time=None):
        uplift = np.asarray(self.uplift(frame))[:, None]
        return Estimates(self.arms[1:], uplift, np.full(len(frame), 0.3), np.ones(len(frame), bool))

    def estimate_each(self, frame, time=None):
        return {"stack": self.estimate(frame)}


def ranked(frame, uplift, group, weight=None, **money):
    sample = cross_fit_sample(experiment(frame, features=[]), TargetingParams(**money), 0)
    estimates = Estimates(("1",), uplift[:, None], np.full(len(frame), 0.3), np.ones(len(frame), bool))
    return NetRanking.of(ScoredModel(sample, estimates), group, weight)


@given(seed=st.integers(0, 999), groups=st.integers(1, 4), levels=st.sampled_from([2, 1_000]))
def test_the_gain_matches_its_definition(seed, groups, levels):
    frame, random = world(60, [lambda f: 0.2], lambda f: 0.3, seed), np.random.default_rng(seed)
    uplift, group = random.integers(0, levels, 60) / levels, random.integers(0, groups, 60)
    ranking = ranked(frame, uplift, group, np.sqrt(group + 1), value=3, cost="margin")
    potential, net = ranking.scored.sample.robust.potential, 3 * uplift - frame["margin"]
    profit = 3 * (potential[1] - potential[0]) - frame["margin"]
    percentile = (net.groupby(group).rank() - 0.5) / net.groupby(group).transform("size")
    expected = np.average(profit * (percentile - 0.5), weights=np.sqrt(group + 1))
    assert ranking.gains()["1"].estimate == pytest.approx(expected)


def test_without_money_it_is_the_gain_in_auuc():
    frame = trial(2_000)
    ranking = ranked(frame, frame["taste"].round(1).to_numpy(), np.zeros(2_000, dtype=int))
    ours, plain = ranking.gains()["1"], ranking.scored.gains()["1"]
    assert (ours.estimate, ours.se) == pytest.approx((plain.estimate, plain.se), rel=0.01)


def test_campaigns_that_differ_in_their_effect_give_no_gain_and_z_is_standard_normal():
    scores = []
    for seed in range(100):
        frame = world(600, [lambda f: 0.4 * (f.id % 3)], lambda f: 0.1, seed)
        campaign = (frame["id"] % 3).to_numpy()
        gain = ranked(frame, campaign + frame["a"].to_numpy() / 3, campaign).gains()["1"]
        scores.append(gain.estimate / gain.se)
    assert abs(np.mean(scores)) < 3 / np.sqrt(100)
    assert abs(np.std(scores) - 1) < 3 / np.sqrt(200)


def test_each_fold_is_scored_by_a_model_of_earlier_folds_alone():
    data = experiment(trial(500))
    fold = data.identity.folds(5)
    unseen = _forward_estimates(data, fold, lambda rows: Fixed(rows, lambda f: np.full(len(f), len(rows))))
    assert list(unseen.rows) == list(fold > 0)
    assert list(unseen.estimates.uplift[:, 0]) == [(fold < own).sum() for own in fold[fold > 0]]


def test_the_gain_within_arms_is_standard_normal_when_arms_differ_only_on_average():
    scores = []
    for seed in range(100):
        frame = world(900, [lambda f: 0.1, lambda f: 0.3], lambda f: 0.3 + 0.2 * f.a, seed)
        sample = cross_fit_sample(experiment(frame, features=[]), TargetingParams(), 0)
        estimates = Estimates(("1", "2"), frame[["a", "b"]].to_numpy(), np.zeros(900), np.ones(900, bool))
        gain = NetRanking.of(ScoredModel(sample, estimates), np.zeros(900, dtype=int)).within_arms()
        scores.append(gain.estimate / gain.se)
    assert abs(np.mean(scores)) < 3 / np.sqrt(100)
    assert abs(np.std(scores) - 1) < 3 / np.sqrt(200)


def test_a_weak_arm_that_varies_does_not_promote_a_model_beside_a_strong_flat_one():
    frame = world(20_000, [lambda f: 0.3, lambda f: 0.05 + 0.15 * f.a], lambda f: 0.3)
    _, decision = gate(experiment(frame))
    assert (decision.promote, decision.fallback.sends) == (False, ("1",))
