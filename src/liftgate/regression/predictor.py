"""The one form that every fitted regression takes, so that any weighted sum of them is another."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftgate.regression.arrays import Floats, Matrix, log_odds, sigmoid
from liftgate.regression.forest import Forest, merge_forests
from liftgate.regression.terms import (
    Additive,
    LevelOffsets,
    Products,
    Radial,
    Terms,
    merge_additives,
    merge_levels,
    merge_products,
)

_GRID = 2.0**-22  # margins are rounded to it: about the precision of the parts, which are singles near 1
_LEAST_SHARE = 1e-3  # an estimator's exact 0 or 1 would have infinite log-odds, and outvote every other fold


@dataclass(frozen=True)
class Fitted:
    """A user's scikit-learn estimator, which sees the terms centred and scaled."""

    estimator: Any
    terms: Terms
    mean: Floats
    scale: Floats
    logit: bool
    weight: float = 1.0

    def columns(self) -> set[int]:
        return set(self.terms.column.tolist())

    def inputs(self, values: Matrix) -> Floats:
        return np.asarray(self.terms.expand(values, self.mean, self.scale).T, dtype=np.float64)

    def predict(self, values: Matrix) -> Floats:
        if not values.shape[1]:
            return np.zeros(0)
        if hasattr(self.estimator, "predict_proba"):
            mean = self.estimator.predict_proba(self.inputs(values))[:, 1]
        else:
            mean = np.ravel(self.estimator.predict(self.inputs(values)))
        margin = log_odds(np.clip(mean, _LEAST_SHARE, 1 - _LEAST_SHARE)) if self.logit else mean
        return np.asarray(self.weight * margin)


@dataclass(frozen=True)
class Predictor:
    """A margin that is a sum of parts. With `logit` it is the log-odds, and predictions are probabilities."""

    intercept: float
    logit: bool = False
    additives: tuple[Additive, ...] = ()
    products: tuple[Products, ...] = ()
    levels: tuple[LevelOffsets, ...] = ()
    radials: tuple[Radial, ...] = ()
    forests: tuple[Forest, ...] = ()
    estimators: tuple[Fitted, ...] = ()
    unit: float = 1.0  # the parts' unit, which keeps single-precision numbers near 1 on any target's scale

    @property
    def parts(self) -> tuple[Additive | Products | LevelOffsets | Radial | Forest | Fitted, ...]:
        return (*self.additives, *self.products, *self.levels, *self.radials, *self.forests, *self.estimators)

    def columns(self) -> set[int]:
        """The features that it reads."""
        return {column for part in self.parts for column in part.columns()}

    def margin(self, values: Matrix) -> Floats:
        if not self.parts:
            return np.full(values.shape[1], self.intercept)
        total = np.zeros(values.shape[1])
        for part in self.parts:
            total += part.predict(values)
        # A sum's last bits depend on a row's place in its batch. Without them, equal rows tie exactly.
        return np.asarray(self.intercept + self.unit * _GRID * np.rint(total / _GRID))

    def predict(self, values: Matrix) -> Floats:
        return sigmoid(self.margin(values)) if self.logit else self.margin(values)


def combine(weighted: Iterable[tuple[float, Predictor]]) -> Predictor:
    """The predictor whose margin is the weighted sum of these margins."""
    given = list(weighted)
    intercept = float(sum(weight * predictor.intercept for weight, predictor in given))
    unit = max((predictor.unit for _, predictor in given if predictor.parts), default=1.0)
    kept = [(float(weight * predictor.unit / unit), predictor) for weight, predictor in given if weight]
    return Predictor(
        intercept,
        given[0][1].logit,
        merge_additives([(weight, part) for weight, one in kept for part in one.additives]),
        merge_products([(weight, part) for weight, one in kept for part in one.products]),
        merge_levels([(weight, part) for weight, one in kept for part in one.levels]),
        tuple(part.scaled(weight) for weight, one in kept for part in one.radials),
        merge_forests([(weight, part) for weight, one in kept for part in one.forests]),
        tuple(replace(part, weight=weight * part.weight) for weight, one in kept for part in one.estimators),
        unit,
    )


def average(predictors: Iterable[Predictor]) -> Predictor:
    given = list(predictors)
    return combine((1 / len(given), predictor) for predictor in given)
