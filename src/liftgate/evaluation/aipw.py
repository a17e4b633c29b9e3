"""Doubly robust scores, and the one estimator that every figure goes through.

A row's score under arm a is φ_a = m_a + [w = a](y − m_a)/e_a, and Γ_a = φ_a − φ_0. Each figure is the mean
of a weighted sum of these scores, a `Contrast`, with weights that depend on the features alone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.evaluation.intervals import Interval

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]
PerRow = Floats | float

FLOOR_REACH = 3.0  # a variance estimate may fall short of the truth by this many of its own standard errors
SMALL_SLICE = 0.25  # of the rows; in a larger slice, an absence of events is no accident
UNSEEN_EVENTS = 3.0  # the rule of three: where none was seen, this many may have been expected
ENOUGH_EVENTS = 2 * FLOOR_REACH**2  # from here on a slice's own events tell its error
_FULL_WEIGHT = 2.0  # times the best campaign's variance per row: up to here more rows always lower the error


@dataclass(frozen=True)
class Contrast:
    """The mean over rows of Σ weights[a]·φ_a + known."""

    weights: Mapping[int, PerRow]  # by arm, the control being 0
    known: PerRow = 0.0  # what needs no outcome, such as a cost per send
    ranks: PerRow = 0.0  # how a row moves the estimate through other rows' ranks: it counts only in the error

    def __add__(self, other: "Contrast") -> "Contrast":
        arms = sorted({*self.weights, *other.weights})
        weights = {arm: self.weights.get(arm, 0.0) + other.weights.get(arm, 0.0) for arm in arms}
        return Contrast(weights, self.known + other.known, self.ranks + other.ranks)

    def __mul__(self, factor: PerRow) -> "Contrast":
        weights = {arm: weight * factor for arm, weight in self.weights.items()}
        return Contrast(weights, _scaled(self.known, factor), _scaled(self.ranks, factor))

    def __sub__(self, other: "Contrast") -> "Contrast":
        arms = sorted({*self.weights, *other.weights})
        weights = {arm: self.weights.get(arm, 0.0) - other.weights.get(arm, 0.0) for arm in arms}
        return Contrast(weights, self.known - other.known, self.ranks - other.ranks)

    def take(self, rows: Mask | Codes) -> "Contrast":
        def part(values: PerRow) -> PerRow:
            return values[rows] if isinstance(values, np.ndarray) else values

        weights = {arm: part(weight) for arm, weight in self.weights.items()}
        return Contrast(weights, part(self.known), part(self.ranks))


def effect_of(arm: int | Codes) -> Contrast:
    """Γ of one arm, or of each row's own arm. A row whose arm is the control adds nothing."""
    if not isinstance(arm, np.ndarray):
        return Contrast({arm: 1.0, 0: -1.0})
    used = [int(code) for code in np.flatnonzero(np.bincount(arm))]
    if len(used) == 1:
        return effect_of(used[0]) if used[0] else Contrast({})
    return Contrast({code: 1.0 * (arm == code) for code in used}) - Contrast({0: 1.0})


@dataclass(frozen=True)
class AipwScores:
    """An experiment's rows with their cross-fitted nuisances. Matrices are arms × rows.

    A propensity of 0 says that the arm cannot be judged on that row, so no contrast may weigh it there.
    """

    arms: tuple[str, ...]
    sign: int
    w: Codes
    y: Floats
    propensity: Floats
    means: Floats
    groups: Codes | None  # numbers the clusters from 0; None when every row is independent
    weight: Floats | None = None  # each row's in every mean, averaging 1; None when all count alike
    whole_event: float | None = None  # in a slice: the `event_square` of the table that it was cut from
    floor_reach: float = FLOOR_REACH
    _pooled: dict[tuple[int, ...], Floats] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Mask | Codes) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        groups = None if self.groups is None else clusters_of(self.groups[rows])
        propensity, means = self.propensity.take(rows, axis=1), self.means.take(rows, axis=1)
        weight = None if self.weight is None else _relative(self.weight[rows])
        w, y = self.w[rows], self.y[rows]
        whole = (self.event_square, self.floor_reach)
        return type(self)(self.arms, self.sign, w, y, propensity, means, groups, weight, *whole)

    def with_outcome(self, y: Floats, means: Floats) -> Self:
        return replace(self, y=y, means=means, whole_event=None)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weight is None else values * self.weight

    def average(self, values: Floats) -> float:
        return float(self.weighted(values).mean())

    def estimate(self, contrast: Contrast) -> float:
        return self.average(self.values(contrast))

    @cached_property
    def event_square(self) -> float:
        """The mean square of an event: an outcome's distance from the median, if any. Outliers apart."""
        if self.whole_event is not None:
            return self.whole_event
        squares = (self.y - np.quantile(self.y, 0.5, method="lower")) ** 2
        squares = squares[squares > 0]
        most = np.quantile(squares, 0.99, method="lower") if len(squares) else 0.0
        return float(np.minimum(squares, most).sum() / max(len(squares), 1))

    @cached_property
    def ran(self) -> Mask:
        return self.propensity > 0

    @cached_property
    def treatments(self) -> list[int]:
        """Those that ran on some of these rows."""
        return [arm for arm in range(1, len(self.arms)) if self.ran[arm].any()]

    def where_ran(self, arm: int) -> Self:
        return self if self.ran[arm].all() else self.take(self.ran[arm])

    @cached_property
    def units(self) -> int:
        """How many independent units there are."""
        return len(self) if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def has_two_units(self) -> Mask:
        """By arm. Its variance cannot be estimated from fewer."""
        judged = self._own_weight > 0
        if self.groups is None:
            return np.bincount(self.w[judged], minlength=len(self.arms)) >= 2
        w, groups, one = self.w[judged], self.groups[judged], np.zeros(len(self.arms), dtype=np.intp)
        one[w] = groups  # any one unit of each arm
        return np.bincount(w, groups != one[w], len(self.arms)) > 0

    def can_measure(self, contrast: Contrast) -> bool:
        return self.units >= 2 and all(self.has_two_units[arm] for arm in contrast.weights)

    @cached_property
    def potential(self) -> Floats:
        """φ: each row's doubly robust score under each arm."""
        scores = self.means.copy()
        scores.ravel()[self._own] += self._residuals * self._own_weight
        return scores

    @cached_property
    def squares(self) -> Floats:
        """Each row's squared residual."""
        return self._residuals**2

    def values(self, contrast: Contrast) -> Floats:
        values = np.full(len(self), contrast.known, dtype=np.float64)
        for arm, weight in contrast.weights.items():
            values += weight * self.potential[arm]
        return values

    def measure(self, contrast: Contrast) -> Interval:
        influence = self.values(contrast)
        estimate = self.average(influence)
        influence += contrast.ranks
        influence -= self.average(influence)
        influence = self.weighted(influence)
        sums = influence if self.groups is None else np.bincount(self.groups, influence)
        floor = self.noise(contrast, contrast)
        share = np.count_nonzero(floor) / len(self)
        total = floor.sum()
        if share <= SMALL_SLICE:
            total *= self.floor_inflation(share, self.squares[floor != 0].sum())
        by_unit, by_row = float(sums @ sums), float(influence @ influence)
        return self.interval(estimate, by_unit + self._unseen(contrast), by_row, total, share)

    def _unseen(self, contrast: Contrast) -> float:
        """What a slice's variance lacks for events that it happened not to hold. It fades as they come."""
        if not self.whole_event or not contrast.weights:
            return 0.0
        events = self._squares_by_arm[list(contrast.weights)].sum() / self.whole_event
        if events >= ENOUGH_EVENTS:
            return 0.0
        # An event in an arm moves the sum by its row's weight over that arm's propensity.
        moves = [
            (self.weighted(weight * self.ran[arm]) ** 2 @ self._inverse_propensity[arm])
            / self.propensity[arm].sum()
            for arm, weight in contrast.weights.items()
            if self.ran[arm].any()
        ]
        unseen = UNSEEN_EVENTS * (1 - events / ENOUGH_EVENTS) / len(contrast.weights)
        return float(unseen * self.whole_event * sum(moves))

    def difference(self, first: Contrast, second: Contrast) -> Interval:
        """`first` less `second`. Its error is at least the gap between theirs, so a slice keeps its floor."""
        paired = self.measure(first - second)
        gap = abs(self.measure(first).se - self.measure(second).se)
        return Interval.of(paired.estimate, max(paired.se, gap), paired.df)

    def floor_inflation(self, share: float, squares: float) -> float:
        """How many times less than the whole table a small slice varied, where that may be chance; else 1.

        The few rows that a budget reaches often hold no event at all, and would then seem to have no error.
        """
        if share > SMALL_SLICE or self._events * share >= FLOOR_REACH**2 or not squares:
            return 1.0
        return max(float(share * self.squares.sum() / squares), 1.0)

    def interval(
        self, estimate: float, by_unit: float, by_row: float, floor: float, share: float
    ) -> Interval:
        """From squared influences summed by unit and by row, the rows' floor, and the share of rows in play.

        A small arm that happens to hold few events both flatters the estimate and shrinks its error. So the
        variance is raised toward what it would be if outcomes varied alike in all arms, by as much as chance
        could have lowered it. With many events that is nothing.
        """
        slack = self.floor_reach / np.sqrt(max(self._events * share, 1.0))
        shortfall = min(max(floor - by_row, 0.0), slack * floor)
        squares = max(by_unit + shortfall, 0.0) * self.units / max(self.units - 1, 1)
        return Interval.of(estimate, np.sqrt(squares) / len(self), self._degrees_of_freedom)

    def noise(self, first: Contrast, second: Contrast, arms: Iterable[int] = ()) -> Floats:
        """Each row's covariance of two contrasts, if outcomes varied alike in their arms and in `arms`."""
        total = np.zeros(len(self))
        for arm in first.weights.keys() & second.weights.keys():
            total += first.weights[arm] * second.weights[arm] * self._inverse_propensity[arm]
        total *= self._pooled_squares(tuple(sorted({*first.weights, *second.weights, *arms})))
        return total

    def _pooled_squares(self, arms: tuple[int, ...]) -> Floats:
        if arms not in self._pooled:
            squares = self.squares
            if 0 < len(arms) < len(self.arms):
                inside = np.isin(np.arange(len(self.arms)), arms)
                squares = squares * inside[self.w] * _inverse(inside @ self.propensity)
            self._pooled[arms] = self.weighted(self.weighted(squares))
        return self._pooled[arms]

    @cached_property
    def _squares_by_arm(self) -> Floats:
        return np.asarray(np.bincount(self.w, self.squares, len(self.arms)), np.float64)

    @cached_property
    def _own(self) -> Codes:
        """Where each row's own arm lies in a flattened matrix."""
        return self.w * len(self) + np.arange(len(self))

    @cached_property
    def _residuals(self) -> Floats:
        return self.y - self.means.take(self._own)

    @cached_property
    def _own_weight(self) -> Floats:
        return _inverse(self.propensity.take(self._own))

    @cached_property
    def _inverse_propensity(self) -> Floats:
        return _inverse(self.propensity)

    @cached_property
    def _events(self) -> float:
        """The effective number of events in the poorest arm: about its count of the rarer outcome."""
        squares = self.weighted(self.weighted(self.squares))
        spreads = [(squares * inverse, inverse) for inverse in self._inverse_propensity if inverse.any()]
        return float(min(spread.sum() ** 2 / ((spread * spread) @ inv or 1) for spread, inv in spreads))

    @cached_property
    def _degrees_of_freedom(self) -> float:
        """Satterthwaite's: C − 1 for C like clusters, fewer when they differ in size or an arm has few."""
        shares = self.weighted(self._own_weight) ** 2
        if self.groups is not None:
            shares = np.asarray(np.bincount(self.groups, shares), np.float64)
        return float(max(shares.sum() ** 2 / (shares @ shares) - 1, 1))


def campaign_weights(propensity: Floats, campaign: Codes) -> Floats | None:
    """Row weights under which no campaign raises an error by being added; None if all may count in full.

    A campaign in which some arm's chances were so low that a row is over twice as noisy as in that arm's
    best campaign counts by its precision. The weights rest on the design, and never on an outcome.
    """
    control, noisier = _inverse(propensity[0]), np.ones(campaign.max() + 1)
    for chance in propensity[1:]:
        compared = (chance > 0) & (control > 0)
        rows = np.bincount(campaign, compared)
        if (ran := rows > 0).any():
            variance = np.bincount(campaign, (_inverse(chance) + control) * compared)[ran] / rows[ran]
            noisier[ran] = np.maximum(noisier[ran], variance / variance.min())
    return _relative(np.where(noisier > _FULL_WEIGHT, 1 / noisier, 1.0)[campaign])


def _relative(weight: Floats) -> Floats | None:
    return weight / weight.mean() if len(weight) and np.ptp(weight) else None


def clusters_of(groups: Codes) -> Codes | None:
    """Renumber from 0, or None if no two rows share a group."""
    codes, distinct = pd.factorize(groups)
    return None if len(distinct) == len(groups) else np.asarray(codes)


def _inverse(propensity: Floats) -> Floats:
    return np.asarray(np.divide(1, propensity, out=np.zeros(propensity.shape), where=propensity > 0))


def _scaled(values: PerRow, factor: PerRow) -> PerRow:
    """Spares a pass over the rows where there is nothing to scale."""
    return values * factor if isinstance(values, np.ndarray) or values else 0.0
