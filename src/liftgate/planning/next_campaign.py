"""From what a run or an evaluation measured: the rows that would prove targeting, and what learning costs."""

import math
from collections.abc import Sequence
from textwrap import fill

import numpy as np

from liftgate.errors import InputError
from liftgate.evaluation.intervals import POWER, TAIL, Interval, Result, critical_value, signed
from liftgate.evaluation.results import CHALLENGER, Evaluation
from liftgate.gate.evidence import GainTest
from liftgate.gate.spending import NEW_SHARE
from liftgate.policy.explore import exploring_shares
from liftgate.report.summary import Summary

SHARES = (0.05, 0.1, 0.2)  # held back or explored
_RANGE_TAIL = 0.05  # on each side: a 90% interval, so that the range holds 80% of the time with room to spare
_WIDTH = 100  # of a printed line

Test = tuple[Interval, float]  # what must be shown to be above zero, and at which one-sided level
Range = tuple[float, float, float]  # low, at the estimate, and high; infinite where no rows would do


class LearningCost(Result):
    """The profit given up in one campaign. Below zero, the list is estimated to do worse than chance."""

    share: float
    holdback: float
    explore: float


class TargetingPlan(Result):
    """The next campaign. A count of None says that no number of rows may be enough."""

    proven: bool
    rows_so_far: int  # those that count toward the proof; none once it is proven
    rows: int | None  # to add, if the gain is what it is estimated to be
    rows_low: int | None
    rows_high: int | None
    assumption: str
    audience: int  # the units in the campaign that the money is for
    profit: float  # of following the list in full
    costs: tuple[LearningCost, ...]

    def __str__(self) -> str:
        low, rows, high = self.rows_low, self.rows, self.rows_high
        if low is None:
            need = "Nothing so far suggests a gain from targeting, so no number of rows may prove one."
        else:
            span = f"at least {low:,} rows" if high is None else f"{low:,} to {high:,} rows"
            need = f"To prove targeting, the next campaign needs {span}, beside {self.rows_so_far:,} so far."
            if self.proven:
                need = f"Targeting is proven. A campaign that would prove it again alone needs {span}."
            need += "" if rows is None else f" If the estimated gain is right, that is about {rows:,}."
            need += " The gain may also be zero, and then no number would do." if high is None else ""
        costs = (
            f"  at {cost.share:.0%}: a holdback gives up {_amount(cost.holdback)}, "
            f"and exploring {_amount(cost.explore)}"
            for cost in self.costs
        )
        worth = f"On {self.audience:,} units, the list earns an estimated {_amount(self.profit)}. Of that,"
        return "\n".join([fill(need, _WIDTH), fill(self.assumption, _WIDTH), "", worth, *costs])


def plan_after_run(summary: Summary) -> TargetingPlan:
    evaluation, evidence, gate = summary.evaluation, summary.evidence, summary.gate
    if not (evaluation and evaluation.profit and evidence and gate and (test := evidence.proof.test)):
        raise InputError(
            f"The last run ({summary.decision}) did not test a model, so there is no gain to plan from. "
            "Run again, or plan for an average effect by giving a baseline and an effect."
        )
    proven = summary.champion is not None or any(c.name == "gain" and c.passed for c in gate.conditions)
    # Try k has the level alpha / (k(k + 1)).
    attempt = 1 if proven else gate.attempt + (gate.spends and summary.tried)
    alpha = gate.level * gate.attempt * (gate.attempt + 1)
    level = alpha / (attempt * (attempt + 1))
    needed = rows_to_prove(_gate_tests(test, evaluation, level, alpha), evidence.rows, learning=True)
    if summary.champion is None and not proven:
        whose, sends = "the untargeted list that is sent meanwhile", gate.fallback.sends
        values = evaluation.untargeted.values
        arm = max(
            values.keys() & (values if sends is None else sends),
            key=lambda name: values[name].estimate,
            default=None,
        )
        value = values[arm].estimate if arm else 0.0
        sent = {arm: evaluation.untargeted.share[arm]} if arm else {}
    else:
        whose, profit = "the last run's list", evaluation.profit
        value = profit.chosen.profit.estimate / profit.audience
        sent = {arm: count / profit.audience for arm, count in profit.by_arm.items()}
    assumption = (
        f"That is for {POWER:.0%} power at the gate's level of {level:.2%}, with the same customers, arms "
        "and split as so far, and a true gain within its 90% interval that may grow as the model learns. "
        f"The money is for {whose}."
    )
    return _plan(evaluation, proven, 0 if proven else evidence.rows, needed, assumption, value, sent)


def plan_after_evaluation(evaluation: Evaluation) -> TargetingPlan:
    """For the challenger of a run, or else for the contestant with the highest gain."""
    if not (models := evaluation.models):
        raise InputError("This evaluation judged no model or scores, so there is no gain to plan from.")
    name = CHALLENGER if CHALLENGER in models else max(models, key=lambda each: models[each].gain)
    model, rows = models[name], evaluation.judged_rows
    needed = rows_to_prove([(model.gain_interval, TAIL)], rows, learning=False)
    arms = evaluation.untargeted.values
    assumption = (
        f"That is for {POWER:.0%} power at a level of {TAIL:.1%}, for the same scores of {name!r} on rows "
        "that they were not fitted to, with the same customers, arms and split as so far, and a true gain "
        "within its 90% interval."
    )
    sent, proven = dict.fromkeys(arms, model.treated_share / max(len(arms), 1)), model.significant
    return _plan(
        evaluation, proven, 0 if proven else rows, needed, assumption, model.policy_value.estimate, sent
    )


def _gate_tests(test: GainTest, evaluation: Evaluation, level: float, alpha: float) -> list[Test]:
    """The gain over each arm need only be estimated above zero, which is a test at a level of a half."""
    tests = [(test.order, level * test.share_of_level), *((gain, 0.5) for gain in test.gains.values())]
    if test.costs_vary or all(value.estimate < 0 for value in evaluation.untargeted.values.values()):
        tests.append((test.over_nobody, (level if test.costs_vary else alpha) * test.share_of_level))
    return tests


def rows_to_prove(tests: Sequence[Test], rows: int, *, learning: bool) -> Range:
    """The size of a table on which the weakest test would pass four times in five, if these took `rows`.

    A fixed score's z grows as the root of the rows. While a signal is faint, a model that is `learning` gets
    better by that factor again, so its z may grow as fast as the rows do. The range spans both.
    """

    def shortfall(measured: Interval, level: float, side: int) -> float:
        size = measured.estimate + side * critical_value(_RANGE_TAIL, measured.df) * measured.se
        z = critical_value(level, measured.df) + critical_value(1 - POWER, measured.df)
        return z * measured.se / size if size > 0 else math.inf

    low, middle, high = (max(shortfall(*test, side) for test in tests) for side in (1, 0, -1))
    powers = (1, 2) if learning else (2,)
    return rows * min(low**p for p in powers), rows * middle**2, rows * max(high**p for p in powers)


def _plan(
    evaluation: Evaluation,
    proven: bool,
    rows_so_far: int,
    needed: Range,
    assumption: str,
    value: float,
    sent: dict[str, float],
) -> TargetingPlan:
    """`value` is the list's profit per unit, and `sent` the share of units to which it gives each arm."""
    fewest = rows_so_far * NEW_SHARE / (1 - NEW_SHARE)  # with fewer new rows, the gate does not try again
    low, rows, high = (_rounded_up(max(total - rows_so_far, fewest, 1)) for total in needed)
    audience = evaluation.profit.audience if evaluation.profit else evaluation.rows
    over_chance = value - _value_at_random(evaluation, sent)
    costs = (
        LearningCost(share=share, holdback=share * value * audience, explore=share * over_chance * audience)
        for share in SHARES
    )
    return TargetingPlan(
        proven=proven,
        rows_so_far=rows_so_far,
        rows=rows,
        rows_low=low,
        rows_high=high,
        assumption=assumption,
        audience=audience,
        profit=value * audience,
        costs=tuple(costs),
    )


def _value_at_random(evaluation: Evaluation, sent: dict[str, float]) -> float:
    """What an explored unit earns: each arm's average value, by how often exploring draws it."""
    values, profit = evaluation.untargeted.values, evaluation.profit
    reach = np.array([evaluation.untargeted.share[arm] or 1.0 for arm in values])
    each = np.array([value.estimate for value in values.values()]) / reach
    if profit and profit.targeting.money_columns and profit.arm in values:
        # The untargeted list then picks those whose own money pays, which a draw does not.
        each[list(values).index(profit.arm)] = profit.everyone.estimate / profit.audience
    limits = [] if profit and not profit.targeting.limited else [(1 / reach, 1.0)]
    return float(exploring_shares(np.array([sent.get(arm, 0.0) for arm in values]), limits) @ each)


def _rounded_up(rows: float) -> int | None:
    """To two digits, which is more than is known."""
    if math.isinf(rows):
        return None
    step: int = 10 ** max(int(math.log10(rows)) - 1, 0)
    return math.ceil(rows / step) * step


def _amount(value: float) -> str:
    return signed(value).lstrip("+")
