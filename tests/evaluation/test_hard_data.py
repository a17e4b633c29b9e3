"""Evidence from sparse slices, explored campaigns and heavy tails."""

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment, evaluate
from liftgate.checks.tails import check_tails
from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import AipwScores, Contrast, campaign_weights, effect_of
from liftgate.evaluation.gain import NetRanking
from liftgate.evaluation.ranking import Curve, Targeting
from liftgate.evaluation.sample import cross_fit_sample, untargeted
from liftgate.evaluation.scored import ScoredModel
from liftgate.params.targeting import TargetingParams


def known_scores(w, y, chance, weight=None):
    chance = chance * np.ones(len(y))
    propensity = np.array([1 - chance, chance])
    return AipwScores(("0", "1"), 1, w, y, propensity, np.full((2, len(y)), y.mean()), None, weight)


@pytest.mark.parametrize(
    ("base", "lift", "size", "sigma", "chance"),
    [
        (0.005, 0.01, 100, 0, 0.5),
        (0.002, 0.02, 300, 0, 0.5),
        (0.02, 0.02, 100, 1, 0.5),
        (0.01, 0.02, 200, 0, 0.9),
    ],
)
def test_slices_with_few_events_cover_the_truth(base, lift, size, sigma, chance):
    random, slices = np.random.default_rng(size), 400
    w = 1 * (random.random(size * slices) < chance)
    y = (random.random(len(w)) < base + lift * w) * random.lognormal(-(sigma**2) / 2, sigma, len(w))
    whole = known_scores(w, y, chance)
    parts = [whole.take(rows) for rows in np.arange(len(w)).reshape(slices, size)]
    for contrast, truth in ((effect_of(1), lift), (Contrast({0: 1.0}), base)):
        covered = [each.low <= truth <= each.high for each in (part.measure(contrast) for part in parts)]
        assert np.mean(covered) > 0.95 - 2 * np.sqrt(0.95 * 0.05 / slices)


def test_a_slice_with_many_events_has_the_error_that_it_would_have_alone():
    random = np.random.default_rng(0)
    w, y = random.integers(0, 2, 3_000), 1.0 * (random.random(3_000) < 0.3)
    part = known_scores(w, y, 0.5).take(np.arange(300))
    assert part.measure(effect_of(1)) == part.with_outcome(part.y, part.means).measure(effect_of(1))


def months(low, seed=0, rows=3_000):
    """Two even trials, and a third month in which most rows had a chance of `low` of one arm."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(size=3 * rows), "month": np.repeat(["m1", "m2", "m3"], rows)})
    frame["p"] = np.where(frame.month == "m3", np.where(frame.x > 0.5, 1 - low, low), 0.5)
    frame["w"] = 1 * (random.random(len(frame)) < frame.p)
    frame["y"] = frame.x + frame.w * (0.3 + 0.3 * frame.x) + random.normal(size=len(frame))
    return frame


def errors(frame):
    data = Experiment(frame, treatment="w", outcome="y", features=["x"], campaign="month", propensity="p")
    sample = cross_fit_sample(data, TargetingParams(cost=0.2), seed=0)
    x = frame.x.to_numpy()[sample.rows]
    ours, theirs = (
        ScoredModel(sample, Estimates(("1",), uplift[:, None], 0 * x, np.ones(len(x), bool), 1))
        for uplift in (0.3 + 0.3 * x, 0.3 + np.sin(3 * x))
    )
    ranking = NetRanking.of(ours, data.clock.campaign[sample.rows].astype(np.intp))
    figures = [sample.robust.measure(effect_of(1)), untargeted(sample).values["1"], ranking.gains()["1"]]
    return np.array([each.se for each in (*figures, ranking.over_nobody(), *ours.less(theirs))])


@pytest.mark.parametrize("low", [0.01, 0.05, 0.2])
def test_an_explored_month_never_weakens_the_evidence(low):
    frame = months(low)
    assert (errors(frame) < 1.01 * errors(frame[frame.month != "m3"])).all()


def test_campaigns_with_like_chances_count_by_their_rows():
    campaign = np.repeat([0, 1, 2], 10)
    for chances in ([0.5, 0.5, 0.5], [0.02, 0.02, 0.02], [0.5, 0.2, 0.8]):
        chance = np.array(chances)[campaign]
        assert campaign_weights(np.array([1 - chance, chance]), campaign) is None


def test_a_weighted_figure_is_that_of_rows_repeated_by_their_weight():
    random = np.random.default_rng(1)
    w, y, score, times = random.integers(0, 2, 400), *random.normal(size=(2, 400)), random.integers(1, 4, 400)
    weighted, again = known_scores(w, y, 0.5, times / times.mean()), np.repeat(np.arange(400), times)

    def figures(robust, score):
        ranked = Targeting(robust, 1, score)
        areas = map(robust.measure, (ranked.uplift, ranked.auuc, ranked.autoc))
        return [each.estimate for each in (*areas, *Curve(robust, ranked.ranking, ranked.uplift).points())]

    repeated = known_scores(w, y, 0.5).take(again)
    assert figures(weighted, score) == pytest.approx(figures(repeated, score[again]))


def test_weighted_intervals_cover_a_gain_of_zero_when_the_score_follows_the_campaign():
    random, campaign, z = np.random.default_rng(2), np.repeat([0, 1], 600), []
    chance = np.where(campaign, 0.06, 0.5)
    weight = campaign_weights(np.array([1 - chance, chance]), campaign)
    for _ in range(300):
        w = 1 * (random.random(len(chance)) < chance)
        robust = known_scores(w, w + random.normal(size=len(w)), chance, weight)
        ranked = Targeting(robust, 1, campaign + random.normal(size=len(w)))
        top = Curve(robust, ranked.ranking, ranked.uplift, depths=np.array([0.5])).points()[0]
        gain = robust.measure(ranked.gain_over(1))
        z.append([gain.estimate / gain.se, (top.estimate - 0.5) / top.se])
    assert np.mean(z, axis=0) == pytest.approx(0, abs=3 / np.sqrt(300))
    assert np.std(z, axis=0) == pytest.approx(1, abs=3 / np.sqrt(600))


def shop(sigma=0.5, huge=0.0, rows=6_000):
    random = np.random.default_rng(3)
    frame = pd.DataFrame({"x": random.normal(size=rows), "w": random.integers(0, 2, rows)})
    buys = random.random(rows) < 1 / (1 + np.exp(2 - frame.x - 0.6 * frame.w))
    frame["y"] = buys * random.lognormal(3, sigma, rows)
    frame.loc[frame.index[frame.w == 0][0], "y"] += huge
    return Experiment(frame, treatment="w", outcome="y", features=["x"])


@pytest.mark.parametrize("huge", [61_234.0, -987_654.0])
def test_one_huge_order_leaves_the_other_rows_means_alone(huge):
    clean, hit = (cross_fit_sample(shop(huge=size), TargetingParams(), 0).robust for size in (0, huge))
    left = [np.var(clean.y - each.means[clean.w, np.arange(len(clean))]) for each in (clean, hit)]
    assert left[1] == pytest.approx(left[0], rel=0.02)
    assert left[0] < 0.92 * clean.y.var()


@pytest.mark.parametrize("sigma", [0.5, 1.2])
def test_the_means_of_sparse_revenue_take_out_most_of_what_can_be_known(sigma):
    random, rows = np.random.default_rng(4), 20_000
    (a, b), w = random.normal(size=(2, rows)), random.integers(0, 2, rows)
    chance, size = 1 / (1 + np.exp(3 - a - 0.3 * w)), np.exp(3 + 0.5 * a + 0.4 * b)
    y = (random.random(rows) < chance) * size * random.lognormal(-(sigma**2) / 2, sigma, rows)
    data = Experiment(pd.DataFrame({"a": a, "b": b, "w": w, "y": y}), treatment="w", outcome="y")
    means = cross_fit_sample(data, TargetingParams(), 0).robust.means[w, np.arange(rows)]
    assert np.var(chance * size - means) < 0.3 * np.var(chance * size)


def test_effects_stay_uncapped_with_the_capped_ones_beside_them():
    clean, hit = (evaluate(shop(huge=size), {"x": "x"}) for size in (0, 61_234))
    effect = clean.effects["1"]
    assert clean.capped is None
    assert hit.effects["1"].ate == pytest.approx(effect.ate - 61_234 / 3_000, rel=0.05)
    assert hit.capped.effects["1"].estimate == pytest.approx(effect.ate, abs=effect.ate_se)
    assert str(hit.capped.effects["1"]) in hit.brief()


@pytest.mark.parametrize(
    ("data", "status", "lone"),
    [
        ({}, "pass", False),
        ({"huge": 61_234}, "warn", True),
        ({"huge": 61_234, "rows": 60}, "warn", True),
        ({"sigma": 1.5}, "warn", False),
    ],
)
def test_the_check_says_how_much_rests_on_a_few_rows(data, status, lone):
    data = shop(**data)
    finding, top = check_tails(data), np.sort(data.y)[-10:]
    assert (finding.status, "One row alone" in finding.message) == (status, lone)
    assert finding.table[0]["share_of_outcome"] == pytest.approx(top.sum() / data.y.sum(), abs=0.005)
    assert "612" not in finding.model_dump_json().replace(",", "")
