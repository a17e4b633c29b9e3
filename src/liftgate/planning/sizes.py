"""How many rows an experiment needs to show an average effect."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

from liftgate.errors import InputError
from liftgate.evaluation.intervals import POWER, TAIL, Result, critical_value
from liftgate.experiment.arms import MAX_ARMS

_MOST_UNITS = 10**12  # far more than there are people
_FEWEST_UNITS = 5  # in each arm: below this the t distribution describes nothing
_NUDGE = 1e-4  # of a standard error: the step of a numerical derivative
_WORTH_SAYING = 0.02  # of the rows, saved by another control share


class EffectPlan(Result):
    """An experiment in which each treatment has 80% power against the control, at 5%, two-sided."""

    rows: int  # in all
    control_share: float
    control_rows: int
    treatment_rows: int  # in each treatment
    arms: int  # the control included
    effect: float
    clusters: int | None  # in all
    design_effect: float  # how many times more rows the clusters take
    best_control_share: float  # 1 / (1 + √treatments)
    rows_at_best_share: int

    def __str__(self) -> str:
        others = "the treatment" if self.arms == 2 else f"each of {self.arms - 1} treatments"
        lines = [
            f"{self.rows:,} rows in all: {self.control_rows:,} in the control ({self.control_share:.1%}) and "
            f"{self.treatment_rows:,} in {others}.",
            f"A true effect of {self.effect:+g} then shows {POWER:.0%} of the time, at {2 * TAIL:.0%}, "
            f"two-sided{'' if self.arms == 2 else ', for each treatment against the control'}.",
        ]
        if self.clusters:
            lines.append(
                f"That is {self.clusters:,} clusters of like size, whose design effect is "
                f"{self.design_effect:.3g}."
            )
        if self.rows_at_best_share < (1 - _WORTH_SAYING) * self.rows:
            lines.append(
                f"A control share of {self.best_control_share:.2f} would need {self.rows_at_best_share:,}."
            )
        return "\n".join(lines)


@dataclass(frozen=True)
class _Trial:
    baseline: float
    effect: float
    sd: float | None  # None for an outcome of yes or no
    arms: int
    control_share: float
    cluster_size: float
    design_effect: float

    @property
    def shares(self) -> tuple[float, float]:
        """The control's, and each treatment's."""
        return self.control_share, (1 - self.control_share) / (self.arms - 1)

    def units(self) -> tuple[int, int]:
        """The clusters, or else the rows, in the control and in each treatment."""
        fewest = math.ceil(_FEWEST_UNITS / min(self.shares))
        units = bisect_left(range(max(_MOST_UNITS, fewest)), True, lo=fewest, key=self._has_power)
        if units >= _MOST_UNITS:
            raise InputError(f"No experiment could show an effect of {self.effect:g}. Give a larger one.")
        control, treatment = (math.ceil(round(units * share, 6)) for share in self.shares)
        if self.cluster_size > 1:  # rounding both up would cost a whole cluster, which may be one of twenty
            control = round(units * self.control_share)
            treatment = math.ceil((units - control) / (self.arms - 1))
        return control, treatment

    def rows(self) -> tuple[int, int]:
        control, treatment = (math.ceil(round(units * self.cluster_size, 6)) for units in self.units())
        return control, treatment

    def _has_power(self, units: int) -> bool:
        control, treatment = (units * share for share in self.shares)
        # Satterthwaite's degrees of freedom, as an evaluation counts them.
        df = (1 / control + 1 / treatment) ** 2 / (control**-3 + treatment**-3) - 1
        worth = self.cluster_size / self.design_effect  # of a unit, in independent rows
        critical, margin = critical_value(TAIL, df), critical_value(1 - POWER, df)
        if self.sd is not None:
            error = self.sd * math.sqrt((1 / control + 1 / treatment) / worth)
            return abs(self.effect) >= (critical + margin) * error
        sizes = control * worth, treatment * worth

        def clearance(before: float, after: float) -> float:
            return math.copysign(1, self.effect) * (after - before) - critical * _error(before, after, *sizes)

        # The error is estimated from the same rates as the effect, so chance moves the two together.
        before, after = self.baseline, self.baseline + self.effect
        expected = clearance(before, after)
        moved = (
            clearance(before + _NUDGE * math.sqrt(before * (1 - before) / sizes[0]), after),
            clearance(before, after + _NUDGE * math.sqrt(after * (1 - after) / sizes[1])),
        )
        return expected >= margin * math.dist(moved, (expected, expected)) / _NUDGE


def _error(before: float, after: float, control: float, treatment: float) -> float:
    """Of a difference in rates: the larger of the pooled and the unpooled, which is what evaluating gives."""
    pooled = (before * control + after * treatment) / (control + treatment)
    apart = before * (1 - before) / control + after * (1 - after) / treatment
    return math.sqrt(max(apart, pooled * (1 - pooled) * (1 / control + 1 / treatment), 0))


def plan_effect(
    baseline: float | None = None,
    effect: float | None = None,
    sd: float | None = None,
    arms: int = 2,
    control_share: float | None = None,
    cluster_size: float | None = None,
    icc: float | None = None,
) -> EffectPlan:
    """The arguments are those of `liftgate.plan`."""
    if effect is None or not 0 < abs(effect) < math.inf:
        raise InputError("Give the effect to be shown, as an absolute change other than 0: 0.01 is a point.")
    _require_outcome(baseline, effect, sd)
    if arms not in range(2, MAX_ARMS + 1):
        raise InputError(f"There must be 2 to {MAX_ARMS} arms, counting the control, and not {arms}.")
    if control_share is not None and not 0 < control_share < 1:
        raise InputError(f"The control's share is {control_share:g}. Give one between 0 and 1, such as 0.2.")
    if (cluster_size is None) != (icc is None):
        raise InputError("Clusters need both their size and the intra-cluster correlation (icc). Give both.")
    size, correlation = 1.0 if cluster_size is None else cluster_size, icc or 0.0
    if not (1 <= size < math.inf and 0 <= correlation <= 1):
        raise InputError("Give a cluster size of at least 1, and a correlation (icc) from 0 to 1.")
    share, design_effect = control_share or 1 / arms, 1 + (size - 1) * correlation
    trial = _Trial(baseline or 0.0, effect, sd, arms, share, size, design_effect)
    best = replace(trial, control_share=1 / (1 + math.sqrt(arms - 1)))

    def in_all(counts: tuple[int, int]) -> int:
        return counts[0] + (arms - 1) * counts[1]

    rows = trial.rows()
    return EffectPlan(
        rows=in_all(rows),
        control_share=share,
        control_rows=rows[0],
        treatment_rows=rows[1],
        arms=arms,
        effect=effect,
        clusters=None if cluster_size is None else in_all(trial.units()),
        design_effect=design_effect,
        best_control_share=best.control_share,
        rows_at_best_share=in_all(best.rows()),
    )


def _require_outcome(baseline: float | None, effect: float, sd: float | None) -> None:
    if sd is not None:
        if not 0 < sd < math.inf:
            raise InputError(f"The standard deviation is {sd:g}. Give one above 0.")
    elif baseline is None or not 0 < baseline < 1:
        raise InputError(
            "Give the baseline as a rate between 0 and 1, such as 0.05 for 5%. For an outcome that is an "
            "amount, give its standard deviation (sd)."
        )
    elif not 0 < baseline + effect < 1:
        raise InputError(
            f"An effect of {effect:g} on a baseline of {baseline:g} is a rate of {baseline + effect:g}. "
            "Give the effect as an absolute change: 0.01 is a point."
        )
