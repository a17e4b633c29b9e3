"""A model's worth in money and customers, for people who decide how far down the list to go."""

from collections.abc import Callable

import numpy as np

from liftgate.data.experiment import Experiment
from liftgate.data.values import label_codes
from liftgate.evaluation.curves import DEPTHS, Curve
from liftgate.evaluation.effects import MIN_GROUP_ROWS, measure_if_possible, rows_by_code
from liftgate.evaluation.entry import Entry
from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.policy import Market, is_priced
from liftgate.evaluation.ranking import Ranking
from liftgate.evaluation.results import Deployed, Profit, ProfitPoint, Segment
from liftgate.evaluation.robust import Contrast, Floats
from liftgate.targeting.calibration import SEGMENTS, Calibration


def profit_by_depth(entry: Entry) -> Profit:
    """Down the list that `liftgate score` would write: by net value, each unit with its best arm."""
    market, robust, choice = entry.market, entry.market.robust, entry.market.choice(entry.estimates)
    arm, best = market.codes(entry.estimates)[choice.arm], _best_arm(market)
    ranking = Ranking(np.where(entry.estimates.supported, choice.net_value, -np.inf))
    profit = Curve(robust, ranking, market.profit(arm), market.profit(best))
    columns = {
        "extra_outcomes": Curve(robust, ranking, market.outcomes(arm)).points(),
        "cost": Curve(robust, ranking, market.cost(arm)).points(),
        "profit": profit.points(),
        "over_everyone": profit.points(1.0),
        "over_random": profit.points(DEPTHS),
    }
    points = [
        _totals(depth, market.audience, {name: column[place] for name, column in columns.items()})
        for place, depth in enumerate(DEPTHS)
    ]
    chosen, sent = _chosen(entry, best), np.bincount(entry.policy, minlength=len(robust.arms))[1:]
    by_arm = np.diff((sent.cumsum() * chosen.customers / max(sent.sum(), 1)).round(), prepend=0)
    return Profit(
        audience=market.audience,
        priced=is_priced(market.params),
        targeting=market.params,
        arm=robust.arms[best],
        everyone=robust.measure(market.profit(best)).times(market.audience),
        chosen=chosen,
        by_arm=dict(zip(robust.arms[1:], by_arm.tolist(), strict=True)),
        points=tuple(points),
    )


def _chosen(entry: Entry, best: int) -> ProfitPoint:
    market, treated = entry.market, np.count_nonzero(entry.policy)
    depth, exact = treated / len(market), 1.0
    if treated and treated == market.limits.budget and (budget := market.params.budget):
        # These rows' share of the budget was rounded, but the totals are for the budget itself.
        exact = min(budget / market.audience, 1) / depth
    depth, profit = depth * exact, entry.profit * exact
    contrasts = {
        "extra_outcomes": market.outcomes(entry.policy) * exact,
        "cost": market.cost(entry.policy) * exact,
        "profit": profit,
        "over_everyone": profit - market.profit(best),
    }
    measured = {name: market.robust.measure(contrast) for name, contrast in contrasts.items()}
    measured["over_random"] = market.robust.difference(profit, market.profit(best) * depth)
    return _totals(depth, market.audience, measured)


def deployed_policies(data: Experiment, whole: Market) -> tuple[Deployed, ...]:
    """What each campaign earned whose declared probabilities vary, as those of `score --explore` do.

    Its policy was fixed before its rows were seen, so all of them count.
    """
    if not data.randomized or data.declared_propensity is None:
        return ()
    codes, labels = label_codes(data.frame[data.roles.campaign]) if data.roles.campaign else (None, [])
    campaign = np.zeros(len(whole), dtype=np.intp) if codes is None else codes[whole.rows] + 1
    found = []
    for code, rows in rows_by_code(campaign):
        chances = data.declared_propensity[whole.rows[rows]]
        varied = len(rows) >= MIN_GROUP_ROWS and np.ptp(chances, axis=0).max() > 0.01
        if varied and (market := whole.part(campaign == code)):
            found.append(_deployed(market, chances, [None, *labels][code]))
    return tuple(found)


def _deployed(market: Market, chances: Floats, campaign: str | None) -> Deployed:
    def mixed(of_arm: Callable[[int], Contrast], shares: Floats) -> Contrast:
        return sum((of_arm(arm) * shares.T[arm] for arm in market.robust.treatments), Contrast({}))

    profit = mixed(market.profit, chances)
    contrasts = {
        "extra_outcomes": mixed(market.outcomes, chances),
        "profit": profit,
        "over_everyone": profit - market.profit(_best_arm(market)),
        "over_random": profit - mixed(market.profit, chances.mean(axis=0)),
    }
    totals = {name: market.robust.measure(each).times(len(market)) for name, each in contrasts.items()}
    return Deployed(campaign=campaign, rows=len(market), treated_share=1 - chances[:, 0].mean(), **totals)


def _best_arm(market: Market) -> int:
    return max(market.robust.treatments, key=lambda arm: market.robust.values(market.profit(arm)).mean())


def measure_segments(entry: Entry, calibration: Calibration) -> tuple[Segment, ...]:
    """Whether the units that the model calls persuadable really were, and so on."""
    market, estimates, choice = entry.market, entry.estimates, entry.market.choice(entry.estimates)
    predicted = estimates.uplift[np.arange(len(market)), choice.arm]
    uplift = market.outcomes(market.codes(estimates)[choice.arm])
    places = calibration.segments(predicted, estimates.baseline, market.params)
    segments = []
    for place, name in enumerate(SEGMENTS):
        rows = np.flatnonzero(places == place)
        part = market.robust.take(rows) if len(rows) >= MIN_GROUP_ROWS else None
        segments.append(
            Segment(
                name=name,
                rows=len(rows),
                share=len(rows) / len(market),
                predicted=predicted[rows].mean(dtype=np.float64) if part else None,
                uplift=measure_if_possible(part, uplift.take(rows)) if part else None,
                baseline=measure_if_possible(part, Contrast({0: 1.0})) if part else None,
            )
        )
    return tuple(segments)


def _totals(depth: float, audience: int, per_unit: dict[str, Interval]) -> ProfitPoint:
    totals = {name: interval.times(audience) for name, interval in per_unit.items()}
    return ProfitPoint(depth=depth, customers=round(depth * audience), **totals)
