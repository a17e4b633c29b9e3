import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from liftgate.experiment.identity import mix
from liftgate.policy.allocation import NOBODY, Offers, allocate, best_first, of_arm, repeated


def hashes(count):
    return mix(np.arange(count, dtype=np.uint64))


def fractional_optimum(net, cost, spend, budget):
    """No whole allocation can beat one that may split a unit between arms."""
    units, arms = net.shape
    limits = sparse.vstack([sparse.kron(sparse.eye(units), np.ones(arms)), cost.ravel(), np.ones(net.size)])
    return -linprog(-net.ravel(), limits, [*np.ones(units), spend, units if budget is None else budget]).fun


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    units=st.integers(1, 150),
    arms=st.integers(1, 4),
    costs_vary=st.booleans(),
    decimals=st.sampled_from([0, 8]),
    limited=st.booleans(),
)
def test_allocation_keeps_its_limits_and_is_within_one_unit_of_the_optimum(
    seed, units, arms, costs_vary, decimals, limited
):
    random = np.random.default_rng(seed)
    cost = np.broadcast_to(random.uniform(0, 3, (units if costs_vary else 1, arms)), (units, arms))
    cost = cost.round(decimals)
    net = (random.normal(1, 1.5, (units, arms)) + cost).round(decimals)
    spend, budget = random.uniform(0, units), int(random.integers(0, units + 1)) if limited else None

    arm, _ = allocate(Offers(net, cost, hashes(units)), spend, budget)

    assert of_arm(cost, arm).sum() <= spend + 1e-9
    assert budget is None or (arm != NOBODY).sum() <= budget
    assert (of_arm(net, arm)[arm != NOBODY] > 0).all()
    assert of_arm(net, arm).sum() >= fractional_optimum(net, cost, spend, budget) - max(net.max(), 0) - 1e-6


def test_a_long_list_spends_on_the_best_returns():
    random, units = np.random.default_rng(0), 100_000
    net, cost = random.normal(1, 1, (units, 1)), random.uniform(0.5, 2, (units, 1))
    arm, price = allocate(Offers(net, cost, hashes(units)), 30_000, None)
    order = np.argsort(-(net / cost)[:, 0])
    best = order[cost[order, 0].cumsum() <= 30_000]
    assert (arm[best] == 0).all()
    assert 30_000 - 0.5 < of_arm(cost, arm).sum() <= 30_000
    assert price == pytest.approx((net / cost)[best].min(), rel=1e-3)


def test_money_that_is_too_little_for_the_best_offer_buys_cheaper_ones():
    net = np.array([[100.0, -1]] * 2 + [[-1, 1]] * 10)
    arm, _ = allocate(Offers(net, np.tile([10.0, 1], (12, 1)), hashes(12)), 15, None)
    assert np.bincount(arm[arm != NOBODY]).tolist() == [1, 5]


@pytest.mark.parametrize(("cost", "spend", "sends"), [(0.1, 3.0, 30), (0.07, 700.0, 10_000), (0.3, 0.29, 0)])
def test_rounding_neither_loses_nor_adds_a_send(cost, spend, sends):
    units = 20_000
    arm, _ = allocate(Offers(np.ones((units, 1)), np.full((units, 1), cost), hashes(units)), spend, None)
    assert (arm != NOBODY).sum() == sends


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52]), max_size=60))
def test_best_first_is_an_exact_sort(scores):
    scores, ties = np.array(scores), hashes(len(scores))
    assert best_first(scores, ties).tolist() == np.lexsort((ties, -scores)).tolist()


@given(st.lists(st.integers(0, 20), max_size=30))
def test_repeated_finds_equal_hashes_and_not_merely_close_ones(values):
    expected = [row for row, value in enumerate(values) if values.count(value) > 1]
    assert repeated(np.array(values, dtype=np.uint64)).tolist() == expected
