"""The blend of the learners and a constant effect that has the least out-of-fold R-loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from liftgate.causal.meta import TWO_PART, ArmPair, Learner
from liftgate.causal.outcomes import Outcomes
from liftgate.causal.propensity import Propensity
from liftgate.causal.revenue import TwoPart
from liftgate.causal.training import TrainingSet
from liftgate.params.model import LEARNERS, StackParams
from liftgate.regression.arrays import Floats, Mask, one_blas_thread
from liftgate.regression.blending import blend_weights

CONSTANT = "constant"
# Of each amount's departure from its expected size, which is mostly noise, the share that the loss keeps.
# With all of it, simulated revenue campaigns earned three points less of an oracle's profit.
_SIZE_NOISE_KEPT = 0.25
_REFUTED = 2.0  # standard errors by which weights from the full amounts must fit better, to be used instead


@dataclass(frozen=True)
class Stack:
    weights: tuple[dict[str, float], ...]  # by treatment arm: of the constant and each learner; they sum to 1
    constants: tuple[float, ...]  # by treatment arm
    sharing: Floats | None = None  # treatment arms × treatment arms: how much of each arm's blend each takes

    def shared(self, blends: Floats) -> Floats:
        """The effects, from units × treatment arms of each arm's own blend."""
        if self.sharing is None:
            return blends
        # Not a matrix product, whose last bits depend on a row's place in its batch.
        return np.asarray(
            sum(blend[:, None] * shares for blend, shares in zip(blends.T, self.sharing, strict=True))
        )


@dataclass(frozen=True)
class RLoss:
    """Σ weight × (target − τ)², over `rows`."""

    rows: Mask
    target: Floats
    weight: Floats

    @property
    def constant(self) -> float:
        return float(np.average(self.target, weights=self.weight))

    def prefers(self, first: Floats, second: Floats) -> bool:
        """Whether the first effects fit clearly better than the second."""
        gains = self.weight * ((self.target - second[self.rows]) ** 2 - (self.target - first[self.rows]) ** 2)
        return bool(gains.mean() > _REFUTED * gains.std() / np.sqrt(len(gains)))


@dataclass(frozen=True)
class ArmBlend:
    loss: RLoss
    weights: dict[str, float]
    out_of_fold: Floats  # of every training row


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
    blends = []
    for arm in range(1, len(training.data.arms)):
        contrast = ArmPair(training, weighting, outcomes, arm)
        scores = {name: learners[name].out_of_fold[:, arm - 1] for name in LEARNERS if name in learners}
        two_part = outcomes.two_part_of(arm) if len(scores) > 1 else None
        blends.append(_blend_arm(contrast, scores, two_part, params.draws))
    return Stack(
        tuple(blend.weights for blend in blends),
        tuple(blend.loss.constant for blend in blends),
        _sharing(training, blends, params.draws) if min(len(blends), len(learners)) > 1 else None,
    )


def _blend_arm(
    contrast: ArmPair, scores: dict[str, Floats], two_part: TwoPart | None, draws: int
) -> ArmBlend:
    """The sizes of amounts are mostly left to the two-part model to judge, unless the data refutes it."""
    training, rows, arm = contrast.training, contrast.rows, contrast.arm
    if two_part:
        scores = scores | {TWO_PART: two_part.means[:, arm] - two_part.means[:, 0]}

    def blend(loss: RLoss) -> ArmBlend:
        candidates = np.array([np.full(len(training), loss.constant), *scores.values()])
        found = np.array([0.0, 1.0])
        if len(scores) > 1:
            units, seed = training.units[rows], training.seed_for("stack", arm)
            found = blend_weights(candidates[:, rows], loss.target, loss.weight, False, units, draws, seed)
        return ArmBlend(loss, dict(zip([CONSTANT, *scores], found.tolist(), strict=True)), found @ candidates)

    outcome, treatment = contrast.residuals()
    plain = blend(RLoss(rows, outcome / treatment, treatment**2))
    if not two_part:
        return plain
    g, means = contrast.g, two_part.means
    by_chance = (two_part.sizes - g * means[:, arm] - (1 - g) * means[:, 0])[rows]
    calmed = by_chance + _SIZE_NOISE_KEPT * (outcome - by_chance)
    calm = blend(RLoss(rows, calmed / treatment, treatment**2))
    return plain if plain.loss.prefers(plain.out_of_fold, calm.out_of_fold) else calm


def _sharing(training: TrainingSet, blends: Sequence[ArmBlend], draws: int) -> Floats | None:
    """Draws the arms towards one response, scaled for each arm, as far as that lowers their R-losses.

    That response is the leading singular vector of the arms' effects, so no order need be declared. All arms
    move equally far: moving only some would add noise to their differences, which decide the arm to send.
    """
    own = np.array([blend.out_of_fold for blend in blends])
    scales = np.linalg.eigh(own @ own.T)[1][:, -1]
    common, losses = scales @ own, [blend.loss for blend in blends]
    candidates = np.hstack(
        [[own[arm, loss.rows], scales[arm] * common[loss.rows]] for arm, loss in enumerate(losses)]
    )
    target, weight = np.hstack([[loss.target, loss.weight] for loss in losses])
    units = np.concatenate([training.units[loss.rows] for loss in losses])
    order, seed = np.argsort(units, kind="stable"), training.seed_for("sharing")
    kept, given = blend_weights(
        candidates[:, order], target[order], weight[order], False, units[order], draws, seed
    )
    return np.asarray(kept * np.eye(len(blends)) + given * np.outer(scales, scales)) if given else None
