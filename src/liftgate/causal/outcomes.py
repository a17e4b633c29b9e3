"""The outcome models, fitted once and shared: one of all arms together, and one for each arm."""

from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from liftgate.causal.crossfit import FoldModels, Task, cross_fit, cross_fit_arms
from liftgate.causal.propensity import Propensity, Weighting
from liftgate.causal.revenue import TwoPart, fit_two_part
from liftgate.causal.training import TrainingSet
from liftgate.params.model import ArmModels, Base
from liftgate.regression.arrays import Floats, Mask, Matrix, one_blas_thread, with_column
from liftgate.regression.blending import blend_weights

# A stratum's level counts for half at this many rows: right if strata differ by a fifth of the noise.
_PRIOR_ROWS = 30
_BLEND_DRAWS = 12  # resamples, as for the blend of base models: enough to steady one weight


@dataclass(frozen=True)
class OutcomeModels:
    """Its arrays are rows × arms, out of fold, in the training set's order."""

    pooled: FoldModels
    by_arm: tuple[FoldModels, ...]
    pooled_share: Floats  # by arm: the pooled model's weight in the blend of the two
    pooled_means: Floats
    arm_means: Floats

    @cached_property
    def means(self) -> Floats:
        """The blend, m_a(x)."""
        return self.arm_means + self.pooled_share * (self.pooled_means - self.arm_means)

    def of_fold(self, fold: int, arm: int, values: Matrix) -> Floats:
        """The blend by one fold's models alone, on any rows."""
        share, mean = self.pooled_share[arm], np.zeros(values.shape[1])
        if share > 0:
            mean += share * self.pooled.folds[fold].predict(with_column(values, arm))
        if share < 1:
            mean += (1 - share) * self.by_arm[arm].folds[fold].predict(values)
        return mean


@dataclass(frozen=True)
class Outcomes(OutcomeModels):
    """The models of all rows, and of each treatment that ran in fewer campaigns or strata than the others.

    Such an arm is compared only with the controls beside it. Against all of them, the level of its own
    campaigns would pass for its effect.
    """

    local: dict[str, OutcomeModels] = field(default_factory=dict)  # by the arm's number
    two_part: dict[str, TwoPart] = field(default_factory=dict)  # of all rows as "", and as in `local`
    two_part_share: float = 0.0  # its weight in the baseline

    def two_part_of(self, arm: int) -> TwoPart | None:
        return self.two_part.get(str(arm) if str(arm) in self.local else "")

    def tamed(self, training: TrainingSet) -> TrainingSet:
        """The rows with the outcome that these models were fitted to."""
        return _tamed(training, self.two_part.get(""))

    def of_arm(self, arm: int) -> OutcomeModels:
        return self.local.get(str(arm), self)


@one_blas_thread()
def fit_outcomes(training: TrainingSet, propensity: Propensity, params: ArmModels) -> Outcomes:
    weighting = propensity.for_fitting(training)
    rows_of = {str(one.arm): weighting.of_arm(training.w, one.arm) for one in propensity.assignment.coverage}
    two_part = {
        name: fitted
        for name, rows in {"": weighting, **rows_of}.items()
        if (fitted := fit_two_part(training, rows, Base()))
    }
    training = _tamed(training, two_part.get(""))
    shared = fit_outcome_models(training, weighting, params)
    local = {name: fit_outcome_models(training, rows, params, shared) for name, rows in rows_of.items()}
    share = 0.0
    if "" in two_part:  # judged on all arms, since the control alone may be small
        rows = weighting.rows
        both = np.array([means[rows, training.w[rows]] for means in (two_part[""].means, shared.means)])
        y, weight, seed = training.y[rows], weighting.balance[rows], training.seed_for("baseline")
        share = float(blend_weights(both, y, weight, False, training.units[rows], _BLEND_DRAWS, seed)[0])
    plain = shared.pooled, shared.by_arm, shared.pooled_share, shared.pooled_means, shared.arm_means
    return Outcomes(*plain, local, two_part, share)


def _tamed(training: TrainingSet, two_part: TwoPart | None) -> TrainingSet:
    if two_part is None:
        return training
    tamed = copy(training)
    tamed.features, tamed.y = training.features, two_part.tamed
    return tamed


def fit_outcome_models(
    training: TrainingSet, weighting: Weighting, params: ArmModels, shared: OutcomeModels | None = None
) -> OutcomeModels:
    """On the weighting's rows. The treatments' own models are taken from `shared` if that is given."""
    pooled, pooled_means = fit_pooled(training, weighting, params.model)
    fitted: list[tuple[FoldModels, Floats]] = []
    shares = np.zeros(len(training.data.arms))
    for arm, base in enumerate(training.bases(params)):
        rows = weighting.rows & (training.w == arm)
        if not rows.any():  # nothing compares this arm, so the control's means stand in
            fitted.append(fitted[0])
            continue
        known = (shared.by_arm[arm], shared.arm_means[:, arm]) if shared and arm else None
        fitted.append(known or fit_arm(training, weighting, arm, base))
        both = np.array([pooled_means[rows, arm], fitted[arm][1][rows]])
        y, weight, seed = training.y[rows], weighting.balance[rows], training.seed_for("outcomes", arm)
        shares[arm] = blend_weights(both, y, weight, False, training.units[rows], _BLEND_DRAWS, seed)[0]
    by_arm, arm_means = zip(*fitted, strict=True)
    return OutcomeModels(pooled, by_arm, shares, pooled_means, np.column_stack(arm_means))


def fit_pooled(training: TrainingSet, weighting: Weighting, base: Base) -> tuple[FoldModels, Floats]:
    """One model of the outcome on the features and the arm, and its out-of-fold means under each arm."""
    rows, features = weighting.rows, training.features.with_category(training.w, moderates=True)
    task = Task("pooled", features, rows, training.y[rows], weighting.balance[rows], training.data.binary)
    return cross_fit_arms(training, task, base)


def fit_arm(training: TrainingSet, weighting: Weighting, arm: int, base: Base) -> tuple[FoldModels, Floats]:
    rows = weighting.rows & (training.w == arm)
    task = Task(
        f"arm/{arm}", training.features, rows, training.y[rows], weighting.balance[rows], training.data.binary
    )
    return cross_fit(training, task, base)


def stratum_levels(training: TrainingSet, rows: Mask, means: Floats) -> Floats:
    """How far each row's stratum lies above `means`, judged from those `rows` that lie in other folds.

    Taking it from every outcome removes noise and leaves effects as they are. In a small block the others'
    arms give away a row's own, and their residuals would inflate its effect, so it gets its period's level.
    """
    design = training.data.design
    strata = np.where(design.in_block, design.periods, design.periods.max() + 1 + design.strata)[
        training.order
    ]
    if not np.ptp(strata):
        return np.zeros(len(training))
    residual = np.where(rows, training.y - means[np.arange(len(training)), training.w], 0)
    cell, cells = strata * training.folds + training.fold, (strata.max() + 1) * training.folds
    sums, counts = (np.bincount(cell, part, cells).reshape(-1, training.folds) for part in (residual, rows))
    others = (sums.sum(axis=1, keepdims=True) - sums) / (
        counts.sum(axis=1, keepdims=True) - counts + _PRIOR_ROWS
    )
    return np.asarray(others.ravel()[cell])
