"""Everything that scoring needs, with the folds averaged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from liftgate.causal.effects import CateModel, Means, ScoringBatch, blend_effects
from liftgate.causal.meta import BY_ARM, POOLED, TWO_PART, Learner, means_name
from liftgate.causal.outcomes import Outcomes
from liftgate.causal.propensity import AssignmentModel, Propensity
from liftgate.causal.stack import CONSTANT, Stack
from liftgate.estimates import Estimates
from liftgate.params.model import LEARNERS
from liftgate.regression.arrays import Floats, Mask, Matrix, in_threads
from liftgate.regression.predictor import Predictor

STACK = "stack"
_ROWS_PER_THREAD = 32_768  # few enough that a batch's columns stay in the processor's cache
_LEAST_FOR_THREADS = 64  # rows: for fewer, as in a request, threads cost more than the scoring


@dataclass(frozen=True)
class Predictions:
    effects: dict[str, Floats]  # by learner: units × treatment arms, treated minus control
    baseline: Floats
    arm_support: Mask  # units × treatment arms

    def estimates(self, learner: str, arms: tuple[str, ...], sign: int) -> Estimates:
        """`arms` are the treatments, and `sign` turns an effect into an improvement."""
        support = self.arm_support
        by_arm = None if (support == support[:, :1]).all() else support
        uplift = sign * self.effects[learner] + 0.0
        return Estimates(arms, uplift, self.baseline, np.asarray(support.any(axis=1)), sign, by_arm)


@dataclass(frozen=True)
class Ensemble:
    assignment: AssignmentModel
    means: dict[str, Means]
    baseline: dict[str, float]  # the weight of each of `means` in the expected outcome untreated
    learners: dict[str, tuple[CateModel, ...]]
    stack: Stack

    @classmethod
    def of(
        cls, propensity: Propensity, outcomes: Outcomes, learners: Mapping[str, Learner], stack: Stack
    ) -> Self:
        means = {}
        for arm, fitted in {"": outcomes, **outcomes.local}.items():
            for kind, models in ((POOLED, (fitted.pooled,)), (BY_ARM, fitted.by_arm)):
                averaged = Means(tuple(folds.averaged() for folds in models))
                means[means_name(kind, arm) if arm else kind] = averaged
        for arm, two_part in outcomes.two_part.items():
            means[means_name(TWO_PART, arm) if arm else TWO_PART] = two_part.model
        names = [name for name in LEARNERS if name in learners]
        for name in names:
            means |= learners[name].means
        share, plain = float(outcomes.pooled_share[0]), 1 - outcomes.two_part_share
        shares = {POOLED: plain * share, BY_ARM: plain * (1 - share), TWO_PART: 1 - plain}
        baseline = {name: weight for name, weight in shares.items() if weight}
        return cls(
            propensity.assignment, means, baseline, {name: learners[name].effects for name in names}, stack
        )

    @cached_property
    def effects(self) -> dict[str, tuple[CateModel, ...]]:
        """By learner, and last each arm's own blend, in which the learners' trees and terms are merged."""
        stacked = tuple(
            blend_effects(
                [
                    (weights[CONSTANT], CateModel(Predictor(constant))),
                    *((weights[name], effects[place]) for name, effects in self.learners.items()),
                    (weights.get(TWO_PART, 0.0), self._two_part(place + 1)),
                ]
            )
            for place, (weights, constant) in enumerate(
                zip(self.stack.weights, self.stack.constants, strict=True)
            )
        )
        return {**self.learners, STACK: stacked}

    def _two_part(self, arm: int) -> CateModel:
        own = means_name(TWO_PART, arm)
        return CateModel(Predictor(0.0), contrasts=((1.0, own if own in self.means else TWO_PART),))

    def columns(self) -> set[int]:
        """The features that the stack or the baseline may read."""
        predictors = [model for means in self.means.values() for model in means.predictors]
        predictors += [
            part for effect in self.effects[STACK] for part in (effect.direct, effect.tilt) if part
        ]
        return set().union(*(predictor.columns() for predictor in (*predictors, *self.assignment.models)))

    def score(self, matrix: Matrix, names: Sequence[str]) -> Predictions:
        """`matrix` is rows × features, as the encoder gives it."""
        if len(matrix) < _LEAST_FOR_THREADS:
            return self._score(matrix, names)
        parts = in_threads(
            lambda start: self._score(matrix[start : start + _ROWS_PER_THREAD], names),
            range(0, len(matrix), _ROWS_PER_THREAD),
        )
        return Predictions(
            {name: np.concatenate([part.effects[name] for part in parts]) for name in names},
            np.concatenate([part.baseline for part in parts]),
            np.concatenate([part.arm_support for part in parts]),
        )

    def _score(self, matrix: Matrix, names: Sequence[str]) -> Predictions:
        units = ScoringBatch(np.ascontiguousarray(matrix.T), self.means, self.assignment)
        effects = {
            name: np.column_stack(
                [units.effect(effect, arm) for arm, effect in enumerate(self.effects[name], 1)]
            )
            for name in names
        }
        if STACK in effects:
            effects[STACK] = self.stack.shared(effects[STACK])
        baseline = np.asarray(sum(weight * units.mean(name, 0) for name, weight in self.baseline.items()))
        if self.means[POOLED].models[0].logit:  # a regression on differences can overshoot a probability
            low, high = -baseline[:, None], 1 - baseline[:, None]
            effects = {name: effect.clip(low, high) for name, effect in effects.items()}
        return Predictions(effects, baseline, self.assignment.arm_support(units.values, units.probabilities))
