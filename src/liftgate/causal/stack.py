"""The blend of the learners and a constant effect that has the least out-of-fold R-loss."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from liftgate.causal.meta import TWO_PART, ArmPair, Learner
from liftgate.causal.outcomes import Outcomes
from liftgate.causal.propensity import Propensity
from liftgate.causal.training import TrainingSet
from liftgate.params.model import LEARNERS, StackParams
from liftgate.regression.arrays import one_blas_thread
from liftgate.regression.blending import blend_weights

CONSTANT = "constant"


@dataclass(frozen=True)
class Stack:
    weights: tuple[dict[str, float], ...]  # by treatment arm: of the constant and each learner; they sum to 1
    constants: tuple[float, ...]  # by treatment arm


@one_blas_thread()
def fit_stack(
    training: TrainingSet,
    propensity: Propensity,
    outcomes: Outcomes,
    learners: Mapping[str, Learner],
    params: StackParams,
) -> Stack:
    """A learner that is given alone is used as it is."""
    training, weighting = outcomes.tamed(training), propensity.for_fitting(training)
    names = [name for name in LEARNERS if name in learners]
    weights, constants = [], []
    for arm in range(1, len(training.data.arms)):
        contrast = ArmPair(training, weighting, outcomes, arm)
        outcome, treatment = contrast.residuals()
        target, weight = outcome / treatment, treatment**2
        constants.append(float(np.average(target, weights=weight)))
        scores = {name: learners[name].out_of_fold[contrast.rows, arm - 1] for name in names}
        if len(names) > 1 and (two_part := outcomes.two_part_of(arm)):
            scores[TWO_PART] = (two_part.means[:, arm] - two_part.means[:, 0])[contrast.rows]
        candidates = np.array([np.full(len(outcome), constants[-1]), *scores.values()])
        found = np.array([0.0, 1.0])
        if len(names) > 1:
            units, seed = training.units[contrast.rows], training.seed_for("stack", arm)
            found = blend_weights(candidates, target, weight, False, units, params.draws, seed)
        weights.append(dict(zip([CONSTANT, *scores], found.tolist(), strict=True)))
    return Stack(tuple(weights), tuple(constants))
