"""A model's worth in money and customers, for people who decide how far down the list to go."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from liftgate.evaluation.aipw import Contrast, Floats
from liftgate.evaluation.effects import MIN_GROUP_ROWS, measure_if_possible, rows_by_code
from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.ranking import DEPTHS, Curve, Ranking
from liftgate.evaluation.results import Deployed, Profit, ProfitPoint, Segment
from liftgate.evaluation.sample import EvaluationSample
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.experiment import Experiment
from liftgate.io.values import label_codes
from liftgate.policy.distribution import SEGMENTS, ScoreDistribution


def profit_by_depth(scored: ScoredModel) -> Profit:
    """Down the list that `liftgate score` would write: by net value, each unit with its best arm."""
    # Today's list can be forecast only from the rows on which all of its arms ran.
    ran = scored.sample.robust.ran[scored.codes]
    scored = scored.part(np.asarray(ran.all(axis=0))) or scored.part(ran[ran.sum(axis=1).argmax()]) or scored
    sample, robust, choice = scored.sample, scored.sample.robust, scored.choice
    arm, best = scored.codes[choice.arm], _best_arm(sample, sample.treatments)
    ranking = Ranking(np.where(scored.estimates.supported, choice.net_value, -np.inf), robust.weight)
    profit = Curve(robust, ranking, sample.profit(arm), sample.profit(best))
    columns = {
        "extra_outcomes": Curve(robust, ranking, sample.outcomes(arm)).points(),
        "cost": Curve(robust, ranking, sample.cost(arm)).points(),
        "profit": profit.points(),
        "over_everyone": profit.points(1.0),
        "over_random": profit.points(DEPTHS),
    }
    points = [
        _totals(depth, sample.audience, {name: column[place] for name, column in columns.items()})
        for place, depth in enumerate(DEPTHS)
    ]
    chosen, sent = _chosen(scored, best), np.bincount(scored.policy, minlength=len(robust.arms))[1:]
    by_arm = np.diff((sent.cumsum() * chosen.customers / max(sent.sum(), 1)).round(), prepend=0)
    return Profit(
        audience=sample.audience,
        priced=sample.params.priced or sample.prices_guardrails,
        targeting=sample.params,
        arm=robust.arms[best],
        everyone=robust.measure(sample.profit(best)).times(sample.audience),
        chosen=chosen,
        by_arm=dict(zip(robust.arms[1:], by_arm.tolist(), strict=True)),
        points=tuple(points),
    )


def _chosen(scored: ScoredModel, best: int) -> ProfitPoint:
    sample, treated = scored.sample, np.count_nonzero(scored.policy)
    depth, exact = sample.robust.average(np.where(scored.policy, 1.0, 0.0)), 1.0
    if treated and treated == sample.limits.budget and (budget := sample.params.budget):
        # These rows' share of the budget was rounded, but the totals are for the budget itself.
        exact = min(budget / sample.audience, 1) / depth
    depth, profit = depth * exact, scored.profit * exact
    contrasts = {
        "extra_outcomes": sample.outcomes(scored.policy) * exact,
        "cost": sample.cost(scored.policy) * exact,
        "profit": profit,
        "over_everyone": profit - sample.profit(best),
    }
    measured = {name: sample.robust.measure(contrast) for name, contrast in contrasts.items()}
    measured["over_random"] = sample.robust.difference(profit, sample.profit(best) * depth)
    return _totals(depth, sample.audience, measured)


def deployed_policies(data: Experiment, whole: EvaluationSample) -> tuple[Deployed, ...]:
    """What each campaign earned whose declared probabilities vary, as those of `score --explore` do.

    Its policy was fixed before its rows were seen, so all of them count.
    """
    if not data.randomized or data.declared_propensity is None:
        return ()
    codes, labels = label_codes(data.frame[data.roles.campaign]) if data.roles.campaign else (None, [])
    campaign = np.zeros(len(whole), dtype=np.intp) if codes is None else codes[whole.rows] + 1
    found = []
    for code, rows in rows_by_code(campaign):
        propensities = data.declared_propensity[whole.rows[rows]]
        varied = len(rows) >= MIN_GROUP_ROWS and np.ptp(propensities, axis=0).max() > 0.01
        if varied and (sample := whole.part(campaign == code)):
            found.append(_deployed(sample, propensities, [None, *labels][code]))
    return tuple(found)


def _deployed(sample: EvaluationSample, propensities: Floats, campaign: str | None) -> Deployed:
    def mixed(of_arm: Callable[[int], Contrast], shares: Floats) -> Contrast:
        return sum((of_arm(arm) * shares.T[arm] for arm in sample.robust.treatments), Contrast({}))

    profit = mixed(sample.profit, propensities)
    contrasts = {
        "extra_outcomes": mixed(sample.outcomes, propensities),
        "profit": profit,
        "over_everyone": profit - sample.profit(_best_arm(sample, sample.robust.treatments)),
        "over_random": profit - mixed(sample.profit, propensities.mean(axis=0)),
    }
    robust = replace(sample.robust, weight=None)  # what was earned is a plain total
    totals = {name: robust.measure(each).times(len(sample)) for name, each in contrasts.items()}
    return Deployed(
        campaign=campaign, rows=len(sample), treated_share=1 - propensities[:, 0].mean(), **totals
    )


def _best_arm(sample: EvaluationSample, arms: list[int]) -> int:
    """The most profitable of those that ran on the most rows."""
    robust = sample.robust
    return max(arms, key=lambda arm: (robust.ran[arm].sum(), robust.estimate(sample.profit(arm))))


def measure_segments(scored: ScoredModel, distribution: ScoreDistribution) -> tuple[Segment, ...]:
    """Whether the units that the model calls persuadable really were, and so on."""
    sample, estimates, choice = scored.sample, scored.estimates, scored.choice
    predicted = estimates.uplift[np.arange(len(sample)), choice.arm]
    uplift = sample.outcomes(scored.codes[choice.arm])
    places = distribution.segments(predicted, estimates.baseline, sample.params)
    segments = []
    for place, name in enumerate(SEGMENTS):
        rows = np.flatnonzero(places == place)
        part = sample.robust.take(rows) if len(rows) >= MIN_GROUP_ROWS else None
        segments.append(
            Segment(
                name=name,
                rows=len(rows),
                share=len(rows) / len(sample),
                predicted=predicted[rows].mean(dtype=np.float64) if part else None,
                uplift=measure_if_possible(part, uplift.take(rows)) if part else None,
                baseline=measure_if_possible(part, Contrast({0: 1.0})) if part else None,
            )
        )
    return tuple(segments)


def _totals(depth: float, audience: int, per_unit: dict[str, Interval]) -> ProfitPoint:
    totals = {name: interval.times(audience) for name, interval in per_unit.items()}
    return ProfitPoint(depth=depth, customers=round(depth * audience), **totals)
