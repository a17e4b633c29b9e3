"""The outcome models, fitted once and shared: one of all arms together, and one for each arm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftgate.causal.crossfit import FoldModels, Task, cross_fit
from liftgate.causal.propensity import Propensity, Weighting
from liftgate.causal.training import TrainingSet
from liftgate.params.model import ArmModels, Base
from liftgate.regression.arrays import Floats, Matrix, one_blas_thread, with_column
from liftgate.regression.blending import blend_weights

_PRIOR_ROWS = 30  # a stratum's own level counts for half when it has this many rows


@dataclass(frozen=True)
class Outcomes:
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


@one_blas_thread()
def fit_outcomes(training: TrainingSet, propensity: Propensity, params: ArmModels) -> Outcomes:
    design = propensity.for_fitting(training)
    bases = training.bases(params)
    pooled, pooled_means = fit_pooled(training, design, params.model)
    fitted = [fit_arm(training, design, arm, base) for arm, base in enumerate(bases)]
    by_arm, arm_means = tuple(models for models, _ in fitted), np.column_stack([means for _, means in fitted])
    shares = []
    for arm in range(len(bases)):
        rows = design.supported & (training.w == arm)
        both = np.array([pooled_means[rows, arm], arm_means[rows, arm]])
        seed = training.seed_for("outcomes", arm)
        weights = blend_weights(
            both, training.y[rows], design.balance[rows], False, training.units[rows], 12, seed
        )
        shares.append(weights[0])
    return Outcomes(pooled, by_arm, np.array(shares), pooled_means, arm_means)


def fit_pooled(training: TrainingSet, design: Weighting, base: Base) -> tuple[FoldModels, Floats]:
    """One model of the outcome on the features and the arm, and its out-of-fold means under each arm."""
    rows, features = design.supported, training.features.with_category(training.w, moderates=True)
    task = Task("pooled", features, rows, training.y[rows], design.balance[rows], training.data.binary)
    models, as_assigned = cross_fit(training, task, base)
    everyone, arms = np.arange(len(training)), len(training.data.arms)
    means = np.empty((len(training), arms))
    means[everyone, training.w] = as_assigned
    for step in range(1, arms):
        other = (training.w + step) % arms
        means[everyone, other] = models.out_of_fold(training, training.features.values, arm=other)
    return models, means


def fit_arm(training: TrainingSet, design: Weighting, arm: int, base: Base) -> tuple[FoldModels, Floats]:
    rows = design.supported & (training.w == arm)
    task = Task(
        f"arm/{arm}", training.features, rows, training.y[rows], design.balance[rows], training.data.binary
    )
    return cross_fit(training, task, base)


def stratum_levels(training: TrainingSet, design: Weighting, means: Floats) -> Floats:
    """How far each row's campaign and stratum lie above `means`, judged from the other folds.

    It is the same for every arm, so it takes noise out of residuals and leaves effects as they are.
    """
    if not training.strata.any():
        return np.zeros(len(training))
    residual = np.where(design.supported, training.y - means[np.arange(len(training)), training.w], 0)
    cell, cells = (
        training.strata * training.folds + training.fold,
        (training.strata.max() + 1) * training.folds,
    )
    sums, counts = (
        np.bincount(cell, part, cells).reshape(-1, training.folds) for part in (residual, design.supported)
    )
    others = (sums.sum(axis=1, keepdims=True) - sums) / (
        counts.sum(axis=1, keepdims=True) - counts + _PRIOR_ROWS
    )
    return np.asarray(others.ravel()[cell])
