"""A fitted estimate of one arm's CATE, in a form that all five learners and their stack share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftgate.causal.propensity import AssignmentModel
from liftgate.regression.arrays import Floats, Matrix, with_column
from liftgate.regression.predictor import Predictor, combine


@dataclass(frozen=True)
class CateModel:
    """τ(x) = direct(x) + g(x)·tilt(x) + Σ weight × (mean under the arm − mean under control)."""

    direct: Predictor
    tilt: Predictor | None = None  # the X-learner's, where g = e_a/(e_a + e_0) depends on the features
    contrasts: tuple[tuple[float, str], ...] = ()  # a weight, and the name of some `Means`


@dataclass(frozen=True)
class Means:
    """The expected outcome under each arm: a model per arm, or a single one whose last feature is the arm."""

    models: tuple[Predictor, ...]
    # In a two-part model the single one is the chance of an amount, and these give the amount's size.
    log_size: Predictor | None = None
    ratio: Predictor | None = None

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (*self.models, *(part for part in (self.log_size, self.ratio) if part))

    def predict(self, values: Matrix, arm: int) -> Floats:
        if len(self.models) > 1:
            return self.models[arm].predict(values)
        values = with_column(values, arm)
        mean = self.models[0].predict(values)
        if self.log_size and self.ratio:
            mean *= np.exp(self.log_size.predict(values)) * self.ratio.predict(values)
        return mean


def blend_effects(weighted: Iterable[tuple[float, CateModel]]) -> CateModel:
    given = [(weight, effect) for weight, effect in weighted if weight]
    tilts = [(weight, effect.tilt) for weight, effect in given if effect.tilt]
    return CateModel(
        combine((weight, effect.direct) for weight, effect in given),
        combine(tilts) if tilts else None,
        tuple((weight * share, name) for weight, effect in given for share, name in effect.contrasts),
    )


def treated_share(probabilities: Floats, arm: int) -> Floats:
    """g: the propensity of `arm` among the units that get it or the control; 0 where neither is possible."""
    either = probabilities[:, arm] + probabilities[:, 0]
    return np.asarray(probabilities[:, arm] / np.maximum(either, np.finfo(float).tiny))


class ScoringBatch:
    """Some units being scored. What several effects need of them is computed once."""

    def __init__(self, values: Matrix, means: dict[str, Means], assignment: AssignmentModel) -> None:
        self.values, self._means, self._assignment = values, means, assignment
        self._known: dict[tuple[str, int], Floats] = {}

    @cached_property
    def probabilities(self) -> Floats:
        return self._assignment.probabilities(self.values)

    def mean(self, name: str, arm: int) -> Floats:
        if (name, arm) not in self._known:
            self._known[name, arm] = self._means[name].predict(self.values, arm)
        return self._known[name, arm]

    def effect(self, effect: CateModel, arm: int) -> Floats:
        total = effect.direct.predict(self.values)
        if effect.tilt:
            total += treated_share(self.probabilities, arm) * effect.tilt.predict(self.values)
        for weight, name in effect.contrasts:
            total += weight * (self.mean(name, arm) - self.mean(name, 0))
        return total
