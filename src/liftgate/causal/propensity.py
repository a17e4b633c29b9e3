"""The design's propensities as a fit uses them, estimated where the data is observational."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from liftgate.causal.crossfit import FoldModels, Task, cross_fit
from liftgate.causal.training import TrainingSet
from liftgate.errors import BlockedError
from liftgate.experiment.design import above_floor, comparable
from liftgate.experiment.segments import FeatureRange
from liftgate.params.model import Base, PropensityParams
from liftgate.regression.arrays import Floats, Indices, Mask, Matrix, one_blas_thread
from liftgate.regression.predictor import Predictor
from liftgate.regression.regressor import Features

# A unit is unsupported if the plan allowed an arm to units like it less often than this, relative to all.
# Where a rule barred some units the truth is 0 or 1, and the model's step is at about a half. Where whole
# campaigns lacked the arm, audiences differ by degrees, and only units that were nearly absent are ruled out.
_BARRED_BY_RULE, _BARRED_BY_CAMPAIGN = 1 / 2, 1 / 10
_RULE_FINDER = Base(family="xgboost", rate=0.5)  # a rule has sharp edges and no noise, so steps can be long
_LEAST_PROPENSITY = 1e-6  # keeps a weight finite where a row got an arm that was declared impossible


@dataclass(frozen=True)
class Coverage:
    """Where the plan allowed one treatment and the control, as far as the features tell."""

    arm: int
    share: Predictor  # of the units like this one
    least: float


@dataclass(frozen=True)
class AssignmentModel:
    """What a model keeps of the design, so that scoring never asks for a propensity or a campaign."""

    shares: Floats  # of the arms, in the training rows
    models: tuple[Predictor, ...] = ()  # observational data: see `_estimate`
    segments: tuple[FeatureRange, ...] = ()  # that lacked an arm
    eligible: Predictor | None = None  # the share of units like this one that could get some treatment,
    least_eligible: float = 0.0  # and how small it may be
    coverage: tuple[Coverage, ...] = ()  # of the treatments that ran in fewer places than that
    by_arm: bool = False  # a model of format 1 supports a unit for every arm or for none

    def probabilities(self, values: Matrix) -> Floats:
        """Units × arms given the features alone; or one row, if the features do not matter."""
        return (
            _normalised([model.predict(values) for model in self.models])
            if self.models
            else self.shares[None]
        )

    def arm_support(self, values: Matrix, probabilities: Floats) -> Mask:
        """Units × treatment arms."""
        possible = np.ones((values.shape[1], len(self.shares)), dtype=bool)
        for segment in self.segments:
            possible[:, segment.arm] &= ~segment.holds(values[segment.column])
        if self.models:
            possible &= above_floor(probabilities, self.shares)
        if self.eligible:
            possible[:, 0] &= self.eligible.predict(values) >= self.least_eligible
        for coverage in self.coverage:
            possible[:, coverage.arm] &= coverage.share.predict(values) >= coverage.least
        if not self.by_arm:
            possible[:, 0] = possible.all(axis=1)
        return comparable(possible)


@dataclass(frozen=True)
class Weighting:
    """The propensity as the learners use it, in the training set's order."""

    e: Floats
    given_features: Floats  # rows × arms, or one row for all
    arm_support: Mask  # rows × treatment arms
    rows: Mask  # those to fit: treated rows that support their own arm, and controls that support any
    # Weights that give every arm the same mix of campaigns, and of whatever else steered the assignment
    # and is no feature. Without them, a campaign with more treated and more buyers looks like an effect.
    balance: Floats

    def of_arm(self, w: Indices, arm: int) -> Self:
        """Only the rows that compare one treatment with the control."""
        return replace(self, rows=self.arm_support[:, arm - 1] & ((w == arm) | (w == 0)))


@dataclass(frozen=True)
class Propensity:
    """Its arrays follow the rows of the experiment's table."""

    probabilities: Floats  # rows × arms, unclipped: declared, shares within strata, or estimated out of fold
    possible: Mask  # rows × arms
    assignment: AssignmentModel
    given_features: Floats | None  # estimated without the strata; None where that is just the arms' shares

    @property
    def arm_support(self) -> Mask:
        return comparable(self.possible)

    @property
    def supported(self) -> Mask:
        return np.asarray(self.arm_support.any(axis=1))

    def for_fitting(self, training: TrainingSet, *, every_arm: bool = True) -> Weighting:
        """Refuses a treatment with too few rows to compare. Without `every_arm`, that is unsupported."""
        w, everyone = training.w, np.arange(len(training))
        support = self.arm_support.take(training.order, axis=0)
        controls = np.count_nonzero(support[w == 0], axis=0)
        treated = np.array([np.count_nonzero(of_arm[w == arm]) for arm, of_arm in enumerate(support.T, 1)])
        enough = np.minimum(controls, treated) >= 2
        if not (enough.all() if every_arm else enough.any()):
            place = int(enough.argmin())
            arms = training.data.arms
            raise BlockedError(
                f"Only {support[:, place].sum():,} of {len(training):,} rows had a real chance of both "
                f"{arms[place + 1]!r} and {arms[0]!r}. {treated[place]:,} of them got the first and "
                f"{controls[place]:,} the second, so no effect can be estimated (positivity).\n"
                "Train on the arms, campaigns and units that overlap."
            )
        support &= enough
        rows = np.where(w == 0, support.any(axis=1), support[everyone, w - 1])
        e = self.probabilities.take(training.order, axis=0)
        marginal = self.assignment.shares[None]
        if self.given_features is not None:
            marginal = self.given_features.take(training.order, axis=0)
        return Weighting(e, marginal, support, rows, _balance(e, marginal, w))


def _balance(e: Floats, marginal: Floats, w: Indices) -> Floats:
    """Inverse-propensity weights, times each row's precision, which is the same whichever arm it got.

    Without that factor, the few rows that got an arm at a chance of 1% would outweigh a whole even trial.
    """
    own, mean, mean_square = np.zeros((3, len(w)))
    for arm, (chance, share) in enumerate(zip(e.T, marginal.T, strict=True)):
        ratio, possible = share / np.maximum(chance, _LEAST_PROPENSITY), share * (chance > 0)
        np.copyto(own, ratio, where=w == arm)
        mean += possible
        mean_square += possible * ratio
    return np.asarray(own * np.divide(mean, mean_square, out=np.ones(len(w)), where=mean_square > 0))


@one_blas_thread()
def fit_propensity(training: TrainingSet, params: PropensityParams) -> Propensity:
    """The design's propensities, and a model of its support that needs only the features."""
    known = estimate_propensity(training, params.model)
    design = training.data.design
    ran, periods = design.ran.take(training.order, axis=0), design.periods[training.order]
    # Whom a policy passed over says nothing of who may be treated, and would confirm that policy for ever.
    some, trials = np.asarray(ran.any(axis=1)), ~design.targeted[training.order]
    eligible, least = (
        (None, 0.0) if some[trials].all() else _coverage(training, "eligible", some, periods, trials)
    )
    coverage = tuple(
        Coverage(arm, *_coverage(training, f"eligible/{arm}", of_arm, periods, trials))
        for arm, of_arm in enumerate(ran.T, 1)
        if (of_arm != some)[trials].any() and (of_arm[trials].any() or trials.all())
    )
    segments = (segment.encoded_by(training.encoder) for segment in design.segments)
    assignment = replace(
        known.assignment,
        segments=tuple(segment.span for segment in segments if segment),
        eligible=eligible,
        least_eligible=least,
        coverage=coverage,
    )
    return replace(known, assignment=assignment)


@one_blas_thread()
def estimate_propensity(training: TrainingSet, base: Base) -> Propensity:
    """For these rows alone. It fits nothing where the design knows the propensities."""
    data, design = training.data, training.data.design
    shares = np.bincount(training.w, minlength=len(data.arms)) / len(training)
    if data.randomized or design.declared.all():
        return Propensity(design.propensity, design.possible, AssignmentModel(shares, by_arm=True), None)
    models, marginal = _estimate(training, training.covariates, base)
    e = marginal
    if training.strata.any():
        e = _estimate(training, training.covariates.with_category(training.strata), base)[1]
    design = design.with_estimates(training.in_table_order(e), shares)
    assignment = AssignmentModel(shares, tuple(model.averaged() for model in models), by_arm=True)
    return Propensity(design.propensity, design.possible, assignment, training.in_table_order(marginal))


def _coverage(
    training: TrainingSet, name: str, ran: Mask, periods: Indices, rows: Mask
) -> tuple[Predictor, float]:
    """A model of `ran` on `rows`, and the least value of it that counts as support."""
    ran, periods = ran[rows], periods[rows]
    task = Task(name, training.covariates, rows, ran.astype(np.float64), np.ones(len(ran)), logit=True)
    by_rule = not ran[(np.bincount(periods, ran) > 0)[periods]].all()
    least = float(ran.mean()) * (_BARRED_BY_RULE if by_rule else _BARRED_BY_CAMPAIGN)
    return cross_fit(training, task, _RULE_FINDER)[0].averaged(), least


def _estimate(training: TrainingSet, features: Features, base: Base) -> tuple[list[FoldModels], Floats]:
    """A model of each arm against the rest (one serves two arms), and their out-of-fold propensities."""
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
    return [models for models, _ in fitted], _normalised([of_arm for _, of_arm in fitted])


def _normalised(by_arm: list[Floats]) -> Floats:
    stacked = np.column_stack([1 - by_arm[0], by_arm[0]] if len(by_arm) == 1 else by_arm)
    return np.asarray(stacked / stacked.sum(axis=1, keepdims=True))
