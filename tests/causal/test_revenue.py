"""Amounts of money, arms that share a response, and rows with long odds, against planted truth."""

import numpy as np
import pandas as pd
import pytest
from fitted import NAMES, error, experiment, quick, trial, units, uplift
from hypothesis import given
from hypothesis import strategies as st

from liftgate import UpliftModel
from liftgate.causal.crossfit import Task, cross_fit
from liftgate.causal.training import TrainingSet
from liftgate.experiment.tails import pool_tails
from liftgate.params.model import Base

ROWS = 21_000  # just too many for the slowest families
COST = 0.5


def shop(sigma=0.9, chance=lambda x, w: 0.2 + 0.1 * w * x, size=lambda x, w: 1, odd=None, seed=0):
    """The table and the means by arm. `odd` is the share of orders that are multiplied, and by what."""
    frame, random = units(ROWS, seed)
    x, w = np.tanh(frame.x0.to_numpy()), random.integers(0, 2, ROWS)
    share, factor = odd or (lambda x, w: 0, 1)
    usual = 50 * np.exp(0.3 * np.tanh(frame.x1.to_numpy()))
    amount = usual * size(x, w) * random.lognormal(-(sigma**2) / 2, sigma, ROWS)
    amount *= np.where(random.random(ROWS) < share(x, w), factor, 1)
    means = [chance(x, arm) * usual * size(x, arm) * (1 + share(x, arm) * (factor - 1)) for arm in (0, 1)]
    return frame.assign(w=w, y=amount * (random.random(ROWS) < chance(x, w))), *means


def share_of_oracle(found, truth):
    return (truth - COST)[found > COST].sum() / (truth - COST).clip(0).sum()


WORLDS = {
    "a heavy tail": {"sigma": 2},
    "larger baskets": {"chance": lambda x, w: 0.3, "size": lambda x, w: np.exp(0.3 * w * x)},
    "never zero": {"sigma": 1.5, "chance": lambda x, w: 1, "size": lambda x, w: np.exp(0.3 * w * x)},
    "only the tail": {"chance": lambda x, w: 0.4, "odd": (lambda x, w: 0.05 + 0.05 * w * x, 20)},
    "refunds": {"chance": lambda x, w: 0.4, "odd": (lambda x, w: 0.2 + 0.2 * w * x, -1)},
}


@pytest.mark.parametrize("world", WORLDS)
def test_revenue_earns_most_of_what_an_oracle_would_and_keeps_its_scale(world):
    frame, untreated, treated = shop(**WORLDS[world])
    found = UpliftModel().fit(experiment(frame)).estimate(frame)
    assert share_of_oracle(found.uplift[:, 0], treated - untreated) > 0.8
    assert abs(found.baseline.mean() - untreated.mean()) < 3 * frame.y.std() / np.sqrt(ROWS / 2)


@pytest.mark.parametrize("order", [60_000, -1e9])
def test_one_huge_order_or_refund_hardly_moves_any_learner(order):
    frame, untreated, treated = shop()
    frame.loc[(frame.w == 0).idxmax(), "y"] = order
    model, truth = quick().fit(experiment(frame)), treated - untreated
    for name in NAMES:
        assert error(uplift(model, frame, name), truth) < 0.6 * truth.std(), name


def test_a_placeholder_among_ordinary_values_is_harmless():
    frame, truth = trial(2000)
    frame["y"] += 10
    frame.loc[0, "y"] = 999_999
    assert error(uplift(quick().fit(experiment(frame)), frame), truth) < 0.25


def test_a_saved_revenue_model_of_three_arms_scores_the_same(tmp_path):
    frame, random = units(2000)
    w = random.integers(0, 3, 2000)
    buys = random.random(2000) < 0.4 + 0.15 * w * np.tanh(frame.x0)
    model = quick().fit(experiment(frame.assign(w=w, y=buys * random.lognormal(frame.x1))))
    assert any(weights["two_part"] for weights in model.weights.values())
    model.save(tmp_path / "model")
    assert UpliftModel.load(tmp_path / "model").predict(frame).equals(model.predict(frame))


def test_an_ordinary_outcome_gets_no_two_part_model():
    assert "two_part" not in quick().fit(experiment(trial(600)[0])).weights["1"]


@given(seed=st.integers(0, 999), sigma=st.floats(0.2, 2.5), arms=st.integers(1, 4))
def test_pooling_tails_keeps_the_total_and_the_bulk(seed, sigma, arms):
    random = np.random.default_rng(seed)
    y = random.lognormal(0, sigma, 500) * random.choice([1, -1], 500, p=[0.8, 0.2])
    y[:3] = np.abs(y).max()  # three of them, so that none is a lone outlier
    pooled = pool_tails(y, random.integers(0, arms, 500))
    assert pooled.sum() == pytest.approx(y.sum())
    assert (pooled == y).mean() > 0.5


def test_an_arm_whose_largest_orders_are_larger_keeps_them():
    random = np.random.default_rng(0)
    arm = np.arange(4000) % 2
    y = random.lognormal(0, 0.5, 4000) * np.where(random.random(4000) < 0.05, 30 + 60 * arm, 1)
    pooled = pool_tails(y, arm)
    assert pooled.max() < y.max() / 1.5
    assert pooled[arm == 1].mean() == pytest.approx(y[arm == 1].mean(), rel=0.05)


@pytest.mark.parametrize("related", [True, False])
def test_arms_share_a_response_only_if_they_have_one(related):
    frame, random = units(4000, features=4)
    shapes = frame[["x0"] * 3 if related else ["x0", "x1", "x2"]].to_numpy()
    truth, w = np.sin(2 * shapes) * [0.3, 0.6, 0.9], random.integers(0, 4, 4000)
    y = np.column_stack([np.zeros(4000), truth])[np.arange(4000), w] + random.normal(size=4000)
    found = quick().fit(experiment(frame.assign(w=w, y=y))).estimate_each(frame)
    best_alone = min(error(found[name].uplift, truth) for name in NAMES[:-1])
    assert error(found["stack"].uplift, truth) < (1 if related else 1.1) * best_alone


@pytest.mark.parametrize("chance", [0.01, 0.002])
def test_a_campaign_with_long_odds_spoils_no_learner(chance):
    frame, random = units(6000)
    late = np.arange(6000) >= 3000
    p = np.where(late, np.where(frame.x0 + frame.x1 > 0, 1 - chance, chance), 0.5)
    w = (random.random(6000) < p).astype(int)
    frame = frame.assign(w=w, p=p, y=frame.x1 + w * frame.x0 / 2 + random.normal(size=6000))
    model = quick().fit(experiment(frame, propensity="p"))
    for name in NAMES:  # the even half alone gives two coefficients an error of 2/√3000 each
        assert error(uplift(model, frame, name), frame.x0 / 2) < 3 * 2 / np.sqrt(3000), name


def test_the_s_learner_keeps_a_small_average_effect():
    frame, _ = trial(3000, effect=lambda _: 0.2)
    frame["y"] -= frame.x2
    found = uplift(UpliftModel(learners=["s"]).fit(experiment(frame)), frame, "s")
    assert found.mean() == pytest.approx(frame.groupby("w").y.mean().diff()[1], abs=2 / np.sqrt(3000))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_product_that_rests_on_a_few_rows_cannot_wreck_a_large_fit(seed):
    random, rows = np.random.default_rng(seed), 100_000
    wealth = random.normal(size=rows)
    frame = pd.DataFrame(np.exp(wealth[:, None] + random.normal(size=(rows, 5)))).add_prefix("x")
    y = np.exp(wealth) * random.lognormal(size=rows) * (random.random(rows) < 0.1)
    training = TrainingSet(experiment(frame.assign(w=np.arange(rows) % 2, y=y)), 0)
    task = Task("amount", training.features, np.ones(rows, dtype=bool), training.y, np.ones(rows))
    assert error(cross_fit(training, task, Base(family="splines"))[1], training.y) < training.y.std()
