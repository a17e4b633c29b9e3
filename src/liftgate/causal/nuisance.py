"""Cross-fitted propensities and outcome means for AIPW scores: for judging models rather than making them."""

from dataclasses import dataclass

import numpy as np

from liftgate.causal.outcomes import fit_outcome_models, fit_pooled, stratum_levels
from liftgate.causal.propensity import Weighting, estimate_propensity
from liftgate.causal.revenue import fit_two_part
from liftgate.causal.training import TrainingSet
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.tails import Cap
from liftgate.params.model import ArmModels, Base
from liftgate.regression.arrays import Floats, Mask, one_blas_thread

_FEWEST_BUYERS = 200  # with fewer, a model of their amounts adds as much noise as it takes out


@dataclass(frozen=True)
class Nuisance:
    """Its arrays follow the rows of the experiment's table."""

    propensity: Floats  # rows × arms, unclipped; 0 where an arm did not run
    means: Floats  # rows × arms, out of fold; finite everywhere
    arm_support: Mask  # rows × treatment arms: that arm and the control were both possible

    @property
    def supported(self) -> Mask:
        """Some treatment is supported."""
        return np.asarray(self.arm_support.any(axis=1))


@one_blas_thread()
def cross_fit_nuisance(data: Experiment, seed: int = 0) -> Nuisance:
    """Where the propensity is known, the means only take out noise, so linear models are enough.

    They are fitted to the capped outcome, or one huge order would move the mean of every row like it.
    Where the propensity is estimated, the result is only as good as these models, which must then find rules
    such as "recent and a member". An arm with too few rows here is supported nowhere.
    """
    if not data.binary and (data.randomized or data.design.declared.all()) and (cap := Cap.of(data.y)):
        data = data.with_outcome(cap.rescaled(data.y))
    training = TrainingSet(data, seed, every_arm=False)
    propensity = estimate_propensity(training, Base())
    weighting = propensity.for_fitting(training, every_arm=False)
    if propensity.given_features is None:
        means = _linear_means(training, weighting)
    else:
        means = fit_outcome_models(training, weighting, ArmModels()).means
    if (weighting.arm_support == weighting.arm_support[:, :1]).all():
        means += stratum_levels(training, weighting.rows, means)[:, None]
    else:  # each arm's means hold the levels of the campaigns in which it ran
        arms = range(len(data.arms))
        means += np.column_stack(
            [stratum_levels(training, weighting.rows & (training.w == arm), means) for arm in arms]
        )
    in_order = training.in_table_order
    return Nuisance(propensity.probabilities, in_order(means), in_order(weighting.arm_support))


def _linear_means(training: TrainingSet, weighting: Weighting) -> Floats:
    """For sparse revenue, blended with chance times size: a line misses how the two multiply."""
    linear, y, rows = Base(family="linear"), training.y, weighting.rows
    means = fit_pooled(training, weighting, linear)[1]
    if np.count_nonzero(y) < _FEWEST_BUYERS or not (parts := fit_two_part(training, weighting, linear)):
        return means
    step, own = np.clip(parts.means, y.min(), y.max()) - means, (np.flatnonzero(rows), training.w[rows])
    share = step[own] @ (y[rows] - means[own]) / (step[own] @ step[own] or 1)
    return np.asarray(means + np.clip(share, 0, 1) * step)
