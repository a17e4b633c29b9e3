"""How arms were dealt, and the one test of whether a score has anything to do with them.

For scores s and an arm with probabilities e, the statistic is T = Σ ([w = arm] − e)·s. Its variance comes
from the design, not from each arm's own rows: a 1% arm has too few to estimate one.
"""

from dataclasses import dataclass
from functools import cached_property
from math import copysign, erfc, log1p, sqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import number_ids

Codes = NDArray[np.intp]
Floats = NDArray[np.float64]
FAIL_LEVEL = 0.001  # a sound trial that is checked every week is blocked by one check once in twenty years
_NEAR_CENTRE = 2  # a z under it is far from any level, so its tail needs no correction


class Randomization:
    """The draws that decided the arms: one per row, or per cluster where clusters share one arm.

    Without declared `probabilities` (rows × arms), they are the arms' shares of the draws in each stratum.
    """

    def __init__(self, data: Experiment, strata: Codes, probabilities: Floats | None = None) -> None:
        self.data, self.row_strata, self.declared = data, strata, probabilities
        self.draw_of_row: Codes | None = None  # None when each row is a draw
        self.w, self.strata, self.groupings = data.w, strata, _groupings(data)
        if data.roles.cluster and self.groupings:
            cells, row_of_cell = pairs(data.groups, strata)
            if (data.w[row_of_cell][cells] == data.w).all():
                self.draw_of_row, self.w, self.strata = cells, data.w[row_of_cell], strata[row_of_cell]
                self.groupings = _if_shared(data.groups[row_of_cell])

    @cached_property
    def simple(self) -> bool:
        """Whether every row was drawn alone, with the same probabilities."""
        alone = self.draw_of_row is None and not self.groupings
        return alone and self.declared is None and not self.strata.any()

    @property
    def tested_arms(self) -> range:
        """With two arms, testing one tests the other."""
        arms = len(self.data.arms)
        return range(1 if arms == 2 else 0, arms)

    def row_propensity(self, arm: int) -> Floats:
        """Each row's probability of `arm`."""
        return self._shares[:, arm][self.row_strata] if self.declared is None else self.declared[:, arm]

    def propensity(self, arm: int) -> Floats:
        """Each draw's probability of `arm`."""
        if self.draw_of_row is None:
            return self.row_propensity(arm)
        return np.asarray(self.by_draw(self.row_propensity(arm)) / np.bincount(self.draw_of_row))

    def own_propensity(self) -> Floats:
        """Each row's probability of the arm that it got."""
        if self.declared is None:
            return self._shares[self.row_strata, self.data.w]
        return self.declared[np.arange(len(self.data)), self.data.w]

    def by_draw(self, values: Floats) -> Floats:
        return values if self.draw_of_row is None else sums_by(self.draw_of_row, values)

    def centred(self, values: Floats) -> Floats:
        """Rows' values less their stratum's mean, summed by draw."""
        return self.by_draw(centre_within(self.row_strata, values))

    @cached_property
    def _shares(self) -> Floats:
        counts = cross_count(self.strata, int(self.strata.max()) + 1, self.w, len(self.data.arms))
        return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


@dataclass(frozen=True)
class _Layer:
    """The part of the draws' variance that is shared within each of `groups` (None: by nobody)."""

    share: float
    groups: Codes | None
    scale: Floats  # by draw

    def sums(self, values: Floats) -> Floats:
        return values if self.groups is None else sums_by(self.groups, values)


class ArmTest:
    """Tests scores against one arm. Draws in one cluster, or of one returning id, may be correlated."""

    def __init__(self, assignment: Randomization, arm: int, centred: bool = True) -> None:
        self.propensity = assignment.propensity(arm)
        self.residual = (assignment.w == arm) - self.propensity
        spread = np.sqrt(np.maximum(self.propensity * (1 - self.propensity), 0))
        self.correlations = _correlations(assignment, self.residual, spread)
        nested = np.maximum.accumulate(np.clip(self.correlations, 0, 1)[::-1])[::-1]
        shares = -np.diff([1, *nested, 0])
        self.layers = [
            _Layer(share, groups, spread * _centring_factor(assignment.strata, groups) if centred else spread)
            for share, groups in zip(shares, [None, *assignment.groupings], strict=True)
            if share > 0
        ]

    def z(self, scores: Floats, more_variance: float = 0) -> float:
        """T as a standard normal score, given a score for each draw."""
        total = float(self.residual @ scores)
        terms = [sqrt(layer.share) * layer.sums(layer.scale * scores) for layer in self.layers]
        variance = sum(float(term @ term) for term in terms) + more_variance
        if variance < 1e-12:
            return 0.0
        z = total / sqrt(variance)
        if abs(z) < _NEAR_CENTRE:
            return z
        return _tail_corrected(z, self._step([term / sqrt(variance) for term in terms], z))

    def _step(self, terms: list[Floats], z: float) -> float:
        """The size of the jumps in T, in standard deviations, from its third and fourth cumulants."""
        skew = kurtosis = 0.0
        for layer, term in zip(self.layers, terms, strict=True):
            propensity = layer.sums(self.propensity) / np.maximum(
                layer.sums(np.ones(len(self.propensity))), 1
            )
            variance = np.maximum(propensity * (1 - propensity), 1e-12)
            squares = term * term
            skew += float((squares * term) @ ((1 - 2 * propensity) / np.sqrt(variance)))
            kurtosis += float((squares * squares) @ (1 / variance - 6))
        if skew * z < 0 and skew * skew > 0.9 * kurtosis:
            return 0.0  # all the jumps go the other way, so this tail is lighter than a normal's
        return max(skew * copysign(1, z), sqrt(max(kurtosis, 0)))


def two_sided(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def sums_by(codes: NDArray[np.integer], values: Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(codes, values, size), dtype=np.float64)


def centre_within(strata: Codes, values: Floats) -> Floats:
    if not strata.any():
        return np.asarray(values - values.mean())
    return np.asarray(values - (sums_by(strata, values) / np.maximum(np.bincount(strata), 1)).take(strata))


def cross_count(
    rows: NDArray[np.integer], height: int, columns: Codes, width: int, weights: Floats | None = None
) -> Floats:
    """A table of counts, or of summed weights."""
    cells = rows.astype(np.intp) * width + columns
    return np.bincount(cells, weights, height * width).reshape(height, width).astype(np.float64)


def _tail_corrected(z: float, step: float) -> float:
    """The Poisson deviance's root. A sum of a few rare jumps has far heavier tails than a normal."""
    u = abs(z) * step
    return z if u < 1e-4 else copysign(sqrt(2 * ((1 + u) * log1p(u) - u)) / step, z)


def pairs(first: Codes, second: Codes) -> tuple[Codes, Codes]:
    """Number the combinations of two codes, and find one row of each."""
    cells = pd.factorize(first * (second.max() + 1) + second)[0] if second.any() else first
    row_of_cell = np.zeros(cells.max() + 1, dtype=np.intp)
    row_of_cell[cells] = np.arange(len(cells))
    return cells, row_of_cell


def _if_shared(groups: Codes) -> list[Codes]:
    return [groups] if groups.max() + 1 < len(groups) else []


def _groupings(data: Experiment) -> list[Codes]:
    """Nested groups of rows whose arms may go together, the finest first."""
    coarsest = _if_shared(data.groups)
    if not (coarsest and data.roles.cluster and data.roles.id):
        return coarsest
    ids = number_ids(data.frame[data.roles.id]) + 1
    return [*_if_shared(pairs(ids, data.groups)[0]), *coarsest]


def _correlations(assignment: Randomization, residual: Floats, spread: Floats) -> list[float]:
    """For each grouping, the correlation of two draws that share it but no finer one."""
    if not assignment.groupings:
        return []
    residual = centre_within(assignment.strata, residual)
    seen, possible = (
        np.diff([values @ values, *(np.square(sums_by(g, values)).sum() for g in assignment.groupings)])
        for values in (residual, spread)
    )
    return [float(value) for value in np.where(possible > 1e-6, seen, 0) / np.maximum(possible, 1e-6)]


def _centring_factor(strata: Codes, groups: Codes | None) -> Floats:
    """√(n/(n − 1)) for a stratum of n groups, which doubles the variance of matched pairs."""
    sizes = np.bincount(strata if groups is None else strata[pairs(groups, strata)[1]])
    return np.asarray(np.sqrt(sizes / np.maximum(sizes - 1, 1))[strata])
