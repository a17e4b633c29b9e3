"""The rows on which policies are judged, with AIPW scores in which no model under test has a say."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from liftgate.causal.nuisance import cross_fit_nuisance
from liftgate.errors import BlockedError, require_columns
from liftgate.estimates import AverageEffects, Estimates
from liftgate.evaluation.aipw import AipwScores, Codes, Contrast, Floats, Mask, PerRow, clusters_of, effect_of
from liftgate.evaluation.intervals import TAIL
from liftgate.evaluation.results import Untargeted
from liftgate.evaluation.unseen import has_identical_rows, kinds_of
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import Hashes, mix
from liftgate.io.values import as_numbers
from liftgate.params.targeting import TargetingParams
from liftgate.policy.choice import Choice, choose, costs
from liftgate.seeds import derive_seed


@dataclass(frozen=True)
class EvaluationSample:
    """Rows on which policies are tried. A policy is one arm for all, or each row's arm with 0 for none."""

    robust: AipwScores
    rows: Codes  # their places in the experiment
    params: TargetingParams
    audience: int  # the number of units that the budget and the spend are for
    value: Floats | None  # where params name a column; NaN for a unit that therefore cannot be treated
    tie_breaks: Hashes

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, rows: Mask) -> "EvaluationSample | None":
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


def untargeted(sample: EvaluationSample) -> Untargeted:
    """The best policy without a model that the rows support. The arms share the chance of a false claim."""
    robust, level = sample.robust, TAIL / len(sample.robust.treatments)
    values, shares, uplifts = {}, {}, {}
    for arm in robust.treatments:
        name, profit = robust.arms[arm], robust.measure(sample.profit(arm))
        shares[name] = sample.reach(arm)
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


def cross_fit_sample(
    data: Experiment, params: TargetingParams, seed: int, rows: Mask | None = None
) -> EvaluationSample | None:
    """Cross-fit on `rows` alone, and keep those that could have had any arm. None if an arm has too few."""
    places = np.arange(len(data)) if rows is None else np.flatnonzero(rows)
    part = data if len(places) == len(data) else data.take(places)
    if np.bincount(part.w, minlength=len(part.arms)).min() < 2:
        return None
    try:
        nuisance = cross_fit_nuisance(part, derive_seed(seed, "evaluation"))
    except BlockedError:  # no overlap
        if rows is None:
            raise
        return None
    propensity, means = (np.ascontiguousarray(m.T, np.float64) for m in (nuisance.propensity, nuisance.means))
    if part.key.unit is None and has_identical_rows(part.row_hashes):
        # Only their order decides which fold identical rows fall in. Averaging over them takes that out.
        kinds = pd.factorize(kinds_of(part.row_hashes) * (part.strata.max() + 1) + part.strata)[0]
        for values in (*means, *(() if part.roles.propensity or part.randomized else propensity)):
            values[:] = (np.bincount(kinds, values) / np.bincount(kinds))[kinds]
    sample = sample_of(data, params, places, propensity, means)
    return sample.part(nuisance.supported & (propensity > 0).all(axis=0))


def sample_of(
    data: Experiment, params: TargetingParams, rows: Codes, propensity: Floats, means: Floats
) -> EvaluationSample:
    groups = clusters_of(data.groups[rows]) if data.key.unit else None
    robust = AipwScores(data.arms, data.sign, data.w[rows], data.y[rows], propensity, means, groups)
    value = None
    if isinstance(params.value, str):
        require_columns([params.value], list(data.frame.columns))
        value = as_numbers(data.frame[params.value])[rows]
    # Ties matter only under a limit, and hashing the rows is not free.
    tie_breaks = mix(data.row_hashes[rows] if params.limited else rows.astype(np.uint64))
    return EvaluationSample(robust, rows, params, params.audience or data.campaign_size, value, tie_breaks)
