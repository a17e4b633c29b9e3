"""The chance of each arm, and the units for which every arm had a real chance."""

from dataclasses import dataclass

import numpy as np

from liftgate.causal.crossfit import FoldModels, Task, cross_fit
from liftgate.causal.segments import FeatureRange, segments_lacking_an_arm
from liftgate.causal.training import TrainingSet
from liftgate.errors import BlockedError
from liftgate.params.model import Base, PropensityParams
from liftgate.regression.arrays import Floats, Mask, Matrix, one_blas_thread
from liftgate.regression.predictor import Predictor
from liftgate.regression.regressor import Features

OVERLAP_FLOOR = 1 / 20  # of an arm's share: an estimated propensity below it is no real chance
_SURPRISE = 18.0  # a valid trial leaves a segment without an arm with a chance of exp(−this)
_UNITS_MISSED = 3 / OVERLAP_FLOOR  # with none seen where so many were due, an arm's chance is below the floor


@dataclass(frozen=True)
class AssignmentModel:
    """What a model keeps of how arms were assigned, so that scoring never asks for a propensity."""

    shares: Floats  # of the arms, in the training rows
    models: tuple[Predictor, ...] = ()  # observational data: see `_estimate`
    segments: tuple[FeatureRange, ...] = ()  # that lacked an arm
    eligible: Predictor | None = None  # the share of units like this one that could get every arm,
    least_eligible: float = 0.0  # and how small it may be

    def probabilities(self, values: Matrix) -> Floats:
        """Units × arms given the features alone; or one row, if the features do not matter."""
        return (
            _normalised([model.predict(values) for model in self.models])
            if self.models
            else self.shares[None]
        )

    def supported(self, values: Matrix, probabilities: Floats) -> Mask:
        supported = _outside(self.segments, values)
        if self.models:
            supported &= (probabilities >= OVERLAP_FLOOR * self.shares).all(axis=1)
        if self.eligible:
            supported &= self.eligible.predict(values) >= self.least_eligible
        return supported


@dataclass(frozen=True)
class Propensity:
    """Its arrays follow the rows of the experiment's table."""

    probabilities: Floats  # rows × arms, unclipped: declared, shares within strata, or estimated out of fold
    supported: Mask
    assignment: AssignmentModel
    given_features: Floats | None  # estimated without the strata; None where that is just the arms' shares

    def for_fitting(self, training: TrainingSet) -> "Weighting":
        supported = self.supported[training.order]
        counts = np.bincount(training.w[supported], minlength=len(training.data.arms))
        if counts.min() < 2:
            raise BlockedError(
                f"Only {supported.sum():,} of {len(training):,} rows had a real chance of every arm, and "
                f"{counts.min()} of them got {training.data.arms[counts.argmin()]!r}, so no effect can be "
                "estimated (positivity).\nTrain on the arms, campaigns and units that overlap."
            )
        # Unsupported rows are never fitted; a harmless value keeps the arithmetic on them finite.
        e = np.where(supported[:, None], self.probabilities.take(training.order, axis=0), 1 / len(counts))
        marginal = self.assignment.shares[None]
        if self.given_features is not None:
            marginal = self.given_features.take(training.order, axis=0)
        rows = np.arange(len(e))
        own = np.maximum(e[rows, training.w], 1e-6)
        return Weighting(e, marginal, supported, np.broadcast_to(marginal, e.shape)[rows, training.w] / own)


@dataclass(frozen=True)
class Weighting:
    """The propensity as the learners use it, in the training set's order."""

    e: Floats
    given_features: Floats  # rows × arms, or one row for all
    supported: Mask
    # Weights that give every arm the same mix of campaigns, and of whatever else steered the assignment
    # and is no feature. Without them, a campaign with more treated and more buyers looks like an effect.
    balance: Floats


@one_blas_thread()
def fit_propensity(training: TrainingSet, params: PropensityParams) -> Propensity:
    data = training.data
    shares = np.bincount(training.w, minlength=len(data.arms)) / len(training)
    if data.randomized or data.declared_propensity is not None:
        return _known(training, shares)
    models, marginal = _estimate(training, training.features, params.model)
    e = marginal
    if training.strata.any():
        e = _estimate(training, training.features.with_category(training.strata), params.model)[1]
    # A stratum without an arm is certain, however a model smooths it.
    within = _shares_within_strata(training)
    e = np.where(within > 0, e, 0)
    e /= e.sum(axis=1, keepdims=True)
    # Models also smooth over a range that never got an arm.
    segments = segments_lacking_an_arm(training, within, np.asarray((within > 0).all(axis=1)), _UNITS_MISSED)
    supported = (e >= OVERLAP_FLOOR * shares).all(axis=1) & _outside(segments, training.features.values)
    assignment = AssignmentModel(shares, tuple(model.averaged() for model in models), segments)
    in_order = training.in_table_order
    return Propensity(in_order(e), in_order(supported), assignment, in_order(marginal))


def _known(training: TrainingSet, shares: Floats) -> Propensity:
    declared = training.data.declared_propensity
    e = _shares_within_strata(training) if declared is None else declared[training.order]
    possible = np.asarray((e > 0).all(axis=1))
    segments = segments_lacking_an_arm(training, e, possible, _SURPRISE)
    eligible = None
    if not possible.all():
        everyone = np.ones(len(training), dtype=bool)
        task = Task(
            "eligible",
            training.features,
            everyone,
            possible.astype(np.float64),
            np.ones(len(training)),
            logit=True,
        )
        eligible = cross_fit(training, task, Base(family="xgboost", rate=0.5))[0].averaged()
    supported = possible & _outside(segments, training.features.values)
    assignment = AssignmentModel(shares, (), segments, eligible, float(possible.mean()) / 2)
    return Propensity(training.in_table_order(e), training.in_table_order(supported), assignment, None)


def _outside(segments: tuple[FeatureRange, ...], values: Matrix) -> Mask:
    outside = np.ones(values.shape[1], dtype=bool)
    for segment in segments:
        outside &= ~segment.holds(values)
    return outside


def _shares_within_strata(training: TrainingSet) -> Floats:
    arms, strata = len(training.data.arms), training.strata
    counts = np.bincount(strata * arms + training.w, minlength=(strata.max() + 1) * arms).reshape(-1, arms)
    return np.asarray((counts / counts.sum(axis=1, keepdims=True)).take(strata, axis=0))


def _estimate(training: TrainingSet, features: Features, base: Base) -> tuple[list[FoldModels], Floats]:
    """A model of each arm against the rest (one serves two arms), and their out-of-fold probabilities."""
    arms, everyone = len(training.data.arms), np.ones(len(training), dtype=bool)
    fitted = [
        cross_fit(
            training,
            Task(
                f"propensity/{arm}", features, everyone, (training.w == arm) * 1.0, everyone * 1.0, logit=True
            ),
            base,
        )
        for arm in range(arms == 2, arms)
    ]
    return [models for models, _ in fitted], _normalised([chances for _, chances in fitted])


def _normalised(chances: list[Floats]) -> Floats:
    stacked = np.column_stack([1 - chances[0], chances[0]] if len(chances) == 1 else chances)
    return np.asarray(stacked / stacked.sum(axis=1, keepdims=True))
