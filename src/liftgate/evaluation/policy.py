"""What a policy would earn, under the params' money and budget."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.data.holdout import Hashes
from liftgate.estimates import AverageEffects, Estimates
from liftgate.evaluation.intervals import TAIL
from liftgate.evaluation.results import Untargeted
from liftgate.evaluation.robust import Codes, Contrast, Floats, Mask, PerRow, RobustScores, effect_of
from liftgate.params.targeting import TargetingParams
from liftgate.targeting.policy import Choice, choose, costs


@dataclass(frozen=True)
class Market:
    """Rows on which policies are tried. A policy is one arm for all, or each row's arm with 0 for none."""

    robust: RobustScores
    rows: Codes  # their places in the experiment
    params: TargetingParams
    audience: int  # the number of units that the budget and the spend are for
    value: Floats | None  # where params name a column; NaN for a unit that therefore cannot be treated
    tie_breaks: Hashes

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, rows: Mask) -> "Market | None":
        """Some of the rows; None if that leaves an arm too few units for anything to be measured."""
        part = self
        if not rows.all():
            value = None if self.value is None else self.value[rows]
            robust, tie_breaks = self.robust.take(rows), self.tie_breaks[rows]
            part = replace(self, robust=robust, rows=self.rows[rows], value=value, tie_breaks=tie_breaks)
        return part if part.robust.units_by_arm.min() >= 2 else None

    def codes(self, estimates: Estimates) -> Codes:
        """The experiment's number for each of the estimates' arms."""
        return np.array([self.robust.arms.index(arm) for arm in estimates.arms])

    @property
    def limits(self) -> TargetingParams:
        """The params, with these rows' share of the budget and the spend."""
        return self.params.scaled(len(self) / self.audience)

    def choice(self, estimates: Estimates) -> Choice:
        """What `liftgate score` would do with these rows."""
        return choose(estimates, self.limits, self.tie_breaks, self.value)

    def policy(self, estimates: Estimates) -> Codes:
        choice = self.choice(estimates)
        return np.asarray(self.codes(estimates)[choice.arm] * choice.treat)

    def outcomes(self, policy: int | Codes) -> Contrast:
        return effect_of(policy) * (self.robust.sign * self._treatable)

    def cost(self, policy: int | Codes) -> Contrast:
        send, per_uplift, per_baseline = (part[policy] * self._treatable for part in self._costs)
        if not self.params.redemption_cost:
            return Contrast({}, send)
        redeemed: Contrast = self.outcomes(policy) * per_uplift
        return redeemed + Contrast({0: per_baseline}, send)

    def profit(self, policy: int | Codes) -> Contrast:
        column = None if self.value is None else np.nan_to_num(self.value, posinf=0, neginf=0)
        value = float(self.params.value) if column is None else column
        return self.outcomes(policy) * value - self.cost(policy)

    def reach(self, arm: int) -> float:
        """The share of the audience to whom the budget and the spend can give `arm`."""
        share = 1.0 if self.params.budget is None else self.params.budget / self.audience
        if self.params.spend is not None and (each := self.robust.values(self.cost(arm)).mean()) > 0:
            share = min(share, self.params.spend / self.audience / each)
        return float(min(share, 1.0))

    def untargeted_profit(self, arm: int) -> Contrast:
        """Nothing where the limits reach less than one of these rows, as a model can then treat none."""
        reach = self.reach(arm)
        return self.profit(arm) * (reach if reach * len(self) >= 1 else 0.0)

    @cached_property
    def _treatable(self) -> PerRow:
        return 1.0 if self.value is None else 1.0 * np.isfinite(self.value)

    @cached_property
    def _costs(self) -> Floats:
        """By arm: the fixed cost, and that per unit of uplift and of baseline, read off at three points."""
        arms = self.robust.arms[1:]
        uplift, baseline = np.outer([0.0, 1.0, 0.0], np.ones(len(arms))), np.array([0.0, 0.0, 1.0])
        at = costs(Estimates(arms, uplift, baseline, np.ones(3, dtype=bool), self.robust.sign), self.params)
        return np.column_stack([np.zeros(3), [at[0], at[1] - at[0], at[2] - at[0]]])


def is_priced(params: TargetingParams) -> bool:
    """Without a value or a cost, profit is simply counted in outcomes."""
    return bool(params.value != 1 or params.cost or params.redemption_cost)


def untargeted(market: Market) -> Untargeted:
    """The best policy without a model that the rows support. The arms share the chance of a false claim."""
    robust, level = market.robust, TAIL / len(market.robust.treatments)
    values, shares, uplifts = {}, {}, {}
    for arm in robust.treatments:
        name, profit = robust.arms[arm], robust.measure(market.profit(arm))
        shares[name] = market.reach(arm)
        values[name] = profit.times(shares[name])
        uplift = robust.measure(effect_of(arm) * robust.sign)
        # Scoring treats wherever net value is positive, so an uplift that may be noise must not reach it.
        settled = profit.above(level) or (profit.below(level) and uplift.above(level))
        uplifts[name] = uplift.estimate if settled else min(uplift.estimate, 0.0)
    worthwhile = [name for name, value in values.items() if value.above(level)]
    return Untargeted(
        arm=max(worthwhile, key=lambda name: values[name].estimate, default=None),
        values=values,
        share=shares,
        effects=AverageEffects(uplift=uplifts, baseline=robust.potential[0].mean(), sign=robust.sign),
    )
