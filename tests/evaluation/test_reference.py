"""Every figure against a slow, obvious version of itself, and every error against the jackknife."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftgate.estimates import Estimates
from liftgate.evaluation import aipw as robust_module
from liftgate.evaluation.aipw import AipwScores, effect_of
from liftgate.evaluation.effects import average_effects
from liftgate.evaluation.intervals import Interval, signed
from liftgate.evaluation.profit import profit_by_depth
from liftgate.evaluation.ranking import DEPTHS, Curve
from liftgate.evaluation.sample import EvaluationSample
from liftgate.evaluation.scored import ScoredModel
from liftgate.params.targeting import TargetingParams
from liftgate.policy.money import Money

ARMS = ("none", "a", "b")


def make_entry(seed, rows, *, arms=2, levels=None, clusters=None, sign=1, noise=1.0, **money):
    """Arbitrary nuisances: the formulas must hold whatever they are."""
    random = np.random.default_rng(seed)
    propensity = random.dirichlet(np.full(arms, 20), rows).T.copy()
    w = np.arange(rows) % arms
    uplift = random.normal(size=(rows, arms - 1))
    uplift = np.round(uplift * levels / 4) if levels else uplift
    means = np.vstack([np.zeros(rows), sign * (1 + uplift.T)]) + random.normal(size=rows)
    y = means[w, np.arange(rows)] + noise * random.normal(size=rows)
    groups = None if clusters is None else np.arange(rows) * clusters // rows
    robust = AipwScores(ARMS[:arms], sign, w, y, propensity, means, groups)
    ties = random.integers(0, 2**63, rows).astype(np.uint64)
    params, offered = TargetingParams(**money), ARMS[1:arms]
    sample = EvaluationSample(
        robust, np.arange(rows), params, rows, Money.of(params, offered, pd.DataFrame()), ties, offered
    )
    return ScoredModel(sample, Estimates(ARMS[1:arms], uplift, means[0], np.ones(rows, bool), sign))


def potential(robust):
    got = np.arange(len(robust.arms))[:, None] == robust.w
    return robust.means + got * (robust.y - robust.means) / robust.propensity


def gamma_and_score(entry):
    scores, uplift = potential(entry.sample.robust), entry.estimates.uplift
    own = scores[uplift.argmax(axis=1) + 1, np.arange(len(uplift))]
    return entry.estimates.sign * (own - scores[0]), uplift.max(axis=1)


def curve_at(gamma, score, depth):
    """Walk down the distinct scores, taking a share of the last one reached."""
    room, total = depth * len(score), 0.0
    for value in sorted(set(score), reverse=True):
        tied = gamma[score == value]
        total += min(room, len(tied)) * tied.mean()
        if (room := room - len(tied)) <= 0:
            break
    return total / len(score)


def auuc(gamma, score):
    percentile = ((score[:, None] > score) + 0.5 * (score[:, None] == score)).mean(axis=1)
    return (gamma * percentile).mean()


def autoc(gamma, score, steps=20_000):
    order = np.argsort(-score)
    tie_means = np.array([gamma[score == value].mean() for value in score[order]])
    depths = (np.arange(steps) + 0.5) / steps
    curve = np.interp(depths * len(score), np.arange(len(score) + 1), np.append(0, tie_means.cumsum()))
    return (curve / len(score) / depths - gamma.mean()).mean()


def jackknife(statistic, columns, groups=None):
    groups = np.arange(len(columns[0])) if groups is None else groups
    values = [statistic(*(column[groups != group] for column in columns)) for group in np.unique(groups)]
    return np.std(values) * np.sqrt(len(values) - 1)


@pytest.fixture
def no_floor(monkeypatch):
    monkeypatch.setattr(robust_module, "FLOOR_REACH", 0.0)


@given(
    seed=st.integers(0, 1000),
    rows=st.integers(12, 70),
    arms=st.sampled_from([2, 3]),
    levels=st.sampled_from([None, 2, 8]),
    sign=st.sampled_from([1, -1]),
)
def test_ranking_figures_match_their_definitions(seed, rows, arms, levels, sign):
    entry = make_entry(seed, rows, arms=arms, levels=levels, sign=sign)
    result, (gamma, score) = entry.result(), gamma_and_score(entry)
    scores = potential(entry.sample.robust)
    best_single_arm = (sign * (scores[1:] - scores[0])).mean(axis=1).max()
    area = np.trapezoid([curve_at(gamma, score, k / rows) for k in range(rows + 1)], dx=1 / rows)

    assert result.auuc == pytest.approx(area)
    assert result.auuc == pytest.approx(auuc(gamma, score))
    assert result.gain == pytest.approx(area - best_single_arm / 2, abs=1e-12)
    assert result.qini.estimate == pytest.approx(area - gamma.mean() / 2, abs=1e-12)
    assert result.autoc.estimate == pytest.approx(autoc(gamma, score), abs=1e-4)
    assert result.normalized_auuc in (None, pytest.approx(area / gamma.mean()))
    assert [p.uplift.estimate for p in result.curve] == pytest.approx(
        [curve_at(gamma, score, q) for q in DEPTHS]
    )
    assert result.uplift_at[30].estimate == pytest.approx(curve_at(gamma, score, 0.3) / 0.3)
    assert result.policy_value.estimate == pytest.approx((gamma * (score > 0)).mean())
    assert result.calibration.bias.estimate == pytest.approx((score - gamma).mean())
    if len(set(score)) > 1:
        assert result.calibration.slope.estimate == pytest.approx(np.polyfit(score, gamma, 1)[0])
    assert sum(bucket.rows for bucket in result.buckets) == rows


@pytest.mark.parametrize(("levels", "clusters"), [(None, None), (6, None), (None, 60)])
def test_errors_match_the_jackknife(no_floor, levels, clusters):
    # With little noise, most of the error comes from the ranks, which is the part that is easy to get wrong.
    entry = make_entry(1, 300, levels=levels, clusters=clusters, noise=0.2)
    result, columns, groups = entry.result(), gamma_and_score(entry), entry.sample.robust.groups
    expected = {
        "auuc_interval": auuc,
        "gain_interval": lambda gamma, score: auuc(gamma, score) - gamma.mean() / 2,
        "normalized_interval": lambda gamma, score: auuc(gamma, score) / gamma.mean(),
        "autoc": lambda gamma, score: autoc(gamma, score, 3000),
    }
    for name, statistic in expected.items():
        assert result[name].se == pytest.approx(jackknife(statistic, columns, groups), rel=0.08), name
    slope = jackknife(lambda gamma, score: np.polyfit(score, gamma, 1)[0], columns, groups)
    assert result.calibration.slope.se == pytest.approx(slope, rel=0.08)
    # The jackknife fails for a quantile, so the top share is checked by the bootstrap.
    units = np.arange(300).reshape(clusters or 300, -1)
    draws = (units[picks].ravel() for picks in np.random.default_rng(0).choice(len(units), (500, len(units))))
    top = [curve_at(columns[0][rows], columns[1][rows], 0.3) / 0.3 for rows in draws]
    assert result.uplift_at[30].se == pytest.approx(np.std(top), rel=0.1)


def test_a_paired_error_matches_the_jackknife(no_floor):
    first = make_entry(2, 200)
    blurred = first.estimates.uplift + np.random.default_rng(0).normal(size=(200, 1))
    second = ScoredModel(
        first.sample, Estimates(("a",), blurred, first.estimates.baseline, np.ones(200, bool))
    )
    difference, _ = first.less(second)
    columns = (*gamma_and_score(first), blurred[:, 0])
    assert difference.se == pytest.approx(
        jackknife(lambda g, a, b: auuc(g, a) - auuc(g, b), columns), rel=0.05
    )


@pytest.mark.parametrize("clusters", [None, 30])
def test_a_curve_ends_where_the_plain_estimate_is(clusters):
    entry = make_entry(3, 400, arms=3, clusters=clusters)
    robust, targeting = entry.sample.robust, entry.targeting
    end = Curve(robust, targeting.ranking, targeting.uplift, effect_of(1)).points(0.7)[-1]
    plain = robust.measure(targeting.uplift - effect_of(1) * 0.7)
    assert (end.estimate, end.se) == pytest.approx((plain.estimate, plain.se))


def test_ate_and_att_match_their_formulas(no_floor):
    robust = make_entry(4, 300, arms=3).sample.robust
    (e, m), scores, w = (robust.propensity, robust.means), potential(robust), robust.w
    for arm, effect in enumerate(average_effects(robust).values(), start=1):
        gamma, psi = scores[arm] - scores[0], ((w == arm) - (w == 0) * e[arm] / e[0]) * (robust.y - m[0])
        assert (effect.ate, effect.ate_se) == pytest.approx((gamma.mean(), gamma.std(ddof=1) / np.sqrt(300)))
        assert effect.att == pytest.approx(psi.sum() / (w == arm).sum())
        assert effect.att_se == pytest.approx(
            jackknife(lambda p, t: p.sum() / t.sum(), (psi, w == arm)), rel=0.02
        )


@pytest.mark.parametrize("sign", [1, -1])
def test_money_is_priced_as_scoring_prices_it(sign):
    money = {"value": 8, "cost": {"a": 1, "b": 2}, "redemption_cost": {"a": 0.5, "b": 0}, "budget": 40}
    entry = make_entry(5, 200, arms=3, sign=sign, **money)
    scores = potential(entry.sample.robust)
    truth = Estimates(ARMS[1:], sign * (scores[1:] - scores[0]).T, scores[0], np.ones(200, bool), sign)
    redeemers = scores[1:].T if sign > 0 else 1 - scores[1:].T
    real, choice = 8 * truth.uplift - [1, 2] - redeemers * [0.5, 0], entry.choice
    own, profit = real[np.arange(200), choice.arm], profit_by_depth(entry)
    treated = np.flatnonzero(entry.policy)

    assert profit.chosen.customers == len(treated) == 40
    assert profit.chosen.profit.estimate == pytest.approx(real[treated, entry.policy[treated] - 1].sum())
    assert profit.everyone.estimate == pytest.approx(real.sum(axis=0).max())
    for point in profit.points:
        top = own[np.argsort(-choice.net_value)[: point.customers]].sum()
        assert point.profit.estimate == pytest.approx(top)
        assert point.profit.estimate == pytest.approx(8 * point.extra_outcomes.estimate - point.cost.estimate)
        assert point.over_everyone.estimate == pytest.approx(top - profit.everyone.estimate)
        assert point.over_random.estimate == pytest.approx(top - point.depth * profit.everyone.estimate)


def test_the_floor_widens_only_an_interval_that_rests_on_few_events():
    def error(rows, events_in_control):
        w = (np.arange(rows) >= rows // 20).astype(np.intp)
        y = 1.0 * np.where(w == 1, np.arange(rows) % 50 == 0, np.arange(rows) < events_in_control)
        means = np.array([y[w == 0].mean(), y[w == 1].mean()])
        robust = AipwScores(
            ARMS[:2], 1, w, y, np.outer([0.05, 0.95], np.ones(rows)), np.outer(means, np.ones(rows)), None
        )
        return robust.measure(effect_of(1)).se, np.sqrt(means * (1 - means) @ [20 / rows, 20 / 19 / rows])

    floored, plain = error(2_000, 0)
    assert floored == pytest.approx(np.sqrt(0.019 * 0.981 * (1 / 100 + 1 / 1900)), rel=0.02)
    assert floored > 4 * plain
    floored, plain = error(1_000_000, 800)
    assert floored == pytest.approx(plain, rel=0.06)


def test_ten_like_clusters_have_nine_degrees_of_freedom():
    half = np.full((2, 200), 0.5)
    robust = AipwScores(ARMS[:2], 1, np.arange(200) % 2, np.arange(200.0), half, half, np.arange(200) // 20)
    measured = robust.measure(effect_of(1))
    assert measured.df == pytest.approx(9)
    assert (measured.high - measured.estimate) / measured.se == pytest.approx(2.262, abs=1e-3)


def test_an_interval_with_no_error_and_no_effect_is_never_significant():
    nothing = Interval.of(0.0, 0.0, 100)
    assert (nothing.above(), nothing.below(), nothing.p_value) == (False, False, 1)


@pytest.mark.parametrize(
    ("value", "text"), [(0.000012345, "+0.0000123"), (-1234.6, "-1,235"), (0.09996, "+0.100")]
)
def test_numbers_have_three_digits_and_no_exponent(value, text):
    assert signed(value) == text
