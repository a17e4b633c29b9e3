"""What a sent list earned. Its arms were drawn with known chances, so nothing needs to be trained."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import AipwScores, Codes, Contrast, Floats, clusters_of, effect_of
from liftgate.evaluation.intervals import Interval, Result, signed
from liftgate.evaluation.sample import EvaluationSample
from liftgate.experiment.arms import MAX_ARMS, find_arm
from liftgate.experiment.identity import number_ids
from liftgate.experiment.roles import ASSIGNED, as_assigned
from liftgate.io.headers import select, with_text_headers
from liftgate.io.values import as_numbers, label_codes
from liftgate.measuring.sent import Absent, SentList, with_names
from liftgate.params.data import Guardrail, Roles
from liftgate.params.load import parse
from liftgate.params.targeting import Amount, Cost, TargetingParams
from liftgate.policy.money import Money

_PRIOR_ROWS = 1  # at the overall mean, so that a cell with no rows has a mean too
# The gate's floor under a variance guards a one-sided test, and beside a small holdback makes 95% intervals
# cover 96–99.8% of simulated differences of means, in rare events and revenue. None gives 88–95%, and this
# gives 94–97.5%.
_FLOOR_REACH = 0.25


class Earnings(Result):
    """Totals for the units that were sent something, over sending them nothing."""

    sent: int
    profit: float
    profit_se: float
    profit_interval: Interval
    forecast: float | None  # the model's own estimate of `profit`; None where no model chose


class GuardrailRise(Interval):
    """The total rise among the units that were sent something."""

    per_treated: Interval
    limit: float | None


class Measurement(Earnings):
    outcome: str
    rows: int  # of the scores
    withheld: int  # units that could have been sent something, and drew the control
    extra_outcomes: Interval  # the total improvement in the outcome
    by_arm: dict[str, Earnings]
    guardrails: dict[str, GuardrailRise]
    notices: tuple[str, ...]

    def lines(self) -> Iterator[str]:
        yield f"{self.sent:,} sends, against {self.withheld:,} withheld, earned {_earned(self)}"
        yield f"The improvement in {self.outcome!r}: {self.extra_outcomes}."
        for arm, part in self.by_arm.items() if len(self.by_arm) > 1 else ():
            yield f"{arm!r}: {part.sent:,} sends earned {_earned(part)}"
        for name, rise in self.guardrails.items():
            limit = "" if rise.limit is None else f", against a limit of {rise.limit:g}"
            yield f"The rise in {name!r}: {rise}, or {signed(rise.per_treated.estimate)} a send{limit}."

    def __str__(self) -> str:
        return "\n".join([*self.lines(), *self.notices])


def measure(
    scores: pd.DataFrame,
    outcomes: pd.DataFrame,
    *,
    id: str | None = None,
    outcome: str | None = None,
    event: str | None = None,
    control: str | float | None = None,
    lower_is_better: bool = False,
    cluster: str | None = None,
    guardrails: str | Sequence[str] | Mapping[str, Guardrail | Mapping[str, Any] | None] | None = None,
    absent: Absent = None,
    value: Amount = 1.0,
    cost: Cost = 0.0,
    redemption_cost: Cost = 0.0,
) -> Measurement:
    """What a campaign earned, from its list and what then happened. Give the money that `predict` had.

    Args:
        scores: From `predict` with `holdback` or `explore`, or from `assign`, with any columns of money.
        outcomes: Ids with their outcome and guardrails. An id's rows add up, and any yes is a yes.
        id: The column that joins the two. By default, the id that both have.
        outcome: The column to move. By default, the only other one in `outcomes`.
        event: For an outcome of two words, the one that counts as 1.
        control: The arm of those who were sent nothing. By default, the one whose name says so.
        lower_is_better: True for an outcome such as churn.
        cluster: The column of `scores` by which whole groups were assigned.
        guardrails: Other outcomes, of which more is worse: their names, or `{name: {"cost": 30}}`.
        absent: "zero" if nothing happened to the units that `outcomes` does not list.
        value: What one unit of improvement in the outcome is worth: a number or a column.
        cost: The cost of each send: a number or a column, or a dict of those by arm.
        redemption_cost: The cost when a treated unit converts, given in the same way.
    """
    named = {
        "treatment": ASSIGNED,
        "outcome": outcome or "",
        "event": event,
        "control": None if control is None else str(control),
        "lower_is_better": lower_is_better,
        "id": id,
        "cluster": cluster,
        "guardrails": guardrails,
    }
    scores, outcomes = with_text_headers(scores), with_text_headers(outcomes)
    roles = with_names(parse(Roles, named, "measure"), list(scores.columns), list(outcomes.columns))
    roles = as_assigned(roles, list(scores.columns), scores.__getitem__)
    money = parse(
        TargetingParams, {"value": value, "cost": cost, "redemption_cost": redemption_cost}, "measure"
    )
    return measure_list(SentList.of(scores, outcomes, roles, absent), scores, money)


def measure_list(sent: SentList, scores: pd.DataFrame, params: TargetingParams) -> Measurement:
    roles, arms, rows, w = sent.roles, sent.arms, sent.rows, sent.w
    counts, sign = np.bincount(w, minlength=len(arms)).tolist(), -1 if roles.lower_is_better else 1
    treatments = [arm for arm in range(1, len(arms)) if counts[arm]]
    offered = tuple(arms[arm] for arm in treatments)
    amounts = {name: column.array[rows] for name, column in select(scores, params.money_columns).items()}
    money = Money.of(params, arms[1:], pd.DataFrame(amounts), withdrawn={*arms} - {*offered})
    groups = _clusters(select(scores, [roles.cluster])[roles.cluster], rows) if roles.cluster else None
    kinds = _kinds(sent.propensity)

    def scores_of(name: str, baseline: Floats | None = None) -> AipwScores:
        y = sent.outcomes[name][rows]
        means = _means(y, w, kinds, len(arms), baseline)
        return AipwScores(arms, sign, w, y, sent.propensity, means, groups, floor_reach=_FLOOR_REACH)

    def total(robust: AipwScores, of_arm: Callable[[int], Contrast]) -> Interval:
        first, *others = (_on_those_sent(robust, arm, of_arm(arm)) for arm in treatments)
        return robust.measure(sum(others, first)).times(len(rows))

    baseline = (
        as_numbers(scores["baseline"])[rows] if "net_value" in scores and "baseline" in scores else None
    )
    robust, harms = scores_of(roles.outcome, baseline), {name: scores_of(name) for name in roles.guardrails}
    sample = EvaluationSample(robust, rows, params, len(rows), money, np.empty(0, np.uint64), offered)
    profits = {arm: _on_those_sent(robust, arm, sample.profit(arm)) for arm in treatments}
    for name, harm in harms.items():
        for arm in treatments if (price := roles.guardrails[name].cost) else ():
            # Its scores stand in for a known cost, so that the error counts how the two outcomes covary.
            rise = _on_those_sent(harm, arm, effect_of(arm))
            profits[arm] -= Contrast({}, harm.values(rise), rise.ranks) * price
    forecasts = None if baseline is None else _forecasts(scores, sent, money, baseline, sign)

    def earnings(some: Sequence[int]) -> Earnings:
        profit = robust.measure(sum((profits[arm] for arm in some[1:]), profits[some[0]])).times(len(rows))
        return Earnings(
            sent=sum(counts[arm] for arm in some),
            profit=profit.estimate,
            profit_se=profit.se,
            profit_interval=profit,
            forecast=None if forecasts is None else forecasts[list(some)].sum(),
        )

    whole, rises = earnings(treatments), {name: total(harm, effect_of) for name, harm in harms.items()}
    return Measurement(
        **vars(whole),
        outcome=roles.outcome,
        rows=len(scores),
        withheld=counts[0],
        extra_outcomes=total(robust, effect_of).times(sign),
        by_arm={arms[arm]: earnings([arm]) if len(treatments) > 1 else whole for arm in treatments},
        guardrails={
            name: GuardrailRise(
                **vars(rise), per_treated=rise.times(1 / whole.sent), limit=roles.guardrails[name].limit
            )
            for name, rise in rises.items()
        },
        notices=sent.notices,
    )


def _on_those_sent(robust: AipwScores, arm: int, of_sending: Contrast) -> Contrast:
    """The contrast among the rows that got `arm`: the doubly robust ATT, as a mean over all rows.

    These very rows are the subject, so differences between their expected values are no part of the error.
    """
    chance, got = robust.propensity[arm], robust.w == arm
    expected = of_sending.known + sum(weight * robust.means[a] for a, weight in of_sending.weights.items())
    weights = {a: weight * chance for a, weight in of_sending.weights.items()}
    return Contrast(weights, of_sending.known * chance + (got - chance) * expected, -expected * got)


def _kinds(propensity: Floats) -> Codes:
    """Numbers the rows that had the same chances, within which arms were drawn."""
    codes, distinct = pd.factorize(np.pi ** np.arange(len(propensity)) @ propensity)
    return np.asarray(codes) if len(distinct) <= MAX_ARMS else np.zeros(len(codes), dtype=np.intp)


def _means(y: Floats, w: Codes, kinds: Codes, arms: int, baseline: Floats | None) -> Floats:
    """Arms × rows: the mean of each kind in each arm, with one slope on the baseline that was scored."""
    cells, size = kinds * arms + w, (int(kinds.max()) + 1) * arms
    rows = np.bincount(cells, minlength=size) + _PRIOR_ROWS

    def by_cell(values: Floats) -> Floats:
        return np.asarray((np.bincount(cells, values, size) + _PRIOR_ROWS * values.mean()) / rows)

    table, trend = by_cell(y), np.zeros(1)
    if baseline is not None and np.ptp(baseline) > 0:
        usual = by_cell(baseline)
        centred = baseline - usual[cells]
        slope = max(centred @ (y - table[cells]), 0) / (centred @ centred)
        table, trend = table - slope * usual, slope * baseline
    return np.asarray(table.reshape(-1, arms).T.take(kinds, axis=1) + trend)


def _clusters(names: pd.Series, rows: Codes) -> Codes | None:
    codes = number_ids(names.iloc[rows])
    return clusters_of(np.where(codes < 0, -1 - np.arange(len(codes)), codes))


def _forecasts(scores: pd.DataFrame, sent: SentList, money: Money, baseline: Floats, sign: int) -> Floats:
    """By arm. `net_value` is that of the model's own choice, so it is moved where another arm was drawn."""
    arms, w = sent.arms, sent.w
    codes, labels = label_codes(select(scores, ["arm"])["arm"])
    choice = np.array([*(find_arm(label, arms) or 0 for label in labels), 0])[codes[sent.rows]]
    net = as_numbers(scores["net_value"])[sent.rows]
    if len(other := np.flatnonzero((w > 0) & (w != choice))):
        columns = select(scores, [f"uplift_{arm}" for arm in arms[1:]]).values()
        uplift = np.column_stack([as_numbers(column)[sent.rows[other]] for column in columns])
        estimates = Estimates(arms[1:], uplift, baseline[other], np.ones(len(other), dtype=bool), sign)
        prices = money.take(other)
        worth, each = uplift * prices.value - prices.costs(estimates), np.arange(len(other))
        net[other] += worth[each, w[other] - 1] - worth[each, choice[other] - 1]
    return np.asarray(np.bincount(w, np.nan_to_num(net), len(arms)), dtype=np.float64)


def _earned(part: Earnings) -> str:
    forecast = "" if part.forecast is None else f" The forecast was {signed(part.forecast)}."
    return f"{part.profit_interval}.{forecast}"
