"""Rankings: the uplift curve at many depths, and the areas under it, each from one sort."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from liftgate.evaluation.aipw import AipwScores, Codes, Contrast, Floats, effect_of
from liftgate.evaluation.intervals import Interval


class Ranking:
    """Rows by falling score. Tied rows form one step, so that their order never matters."""

    def __init__(self, score: Floats, weight: Floats | None = None) -> None:
        self.order = np.argsort(score)[::-1]
        ordered = score[self.order]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        self.bounds = np.append(starts, len(score))  # step k holds places bounds[k] to bounds[k + 1]
        self.sizes = np.diff(self.bounds)
        self.step = np.empty(len(score), dtype=np.intp)  # each row's
        self.step[self.order] = np.repeat(np.arange(len(starts)), self.sizes)
        if weight is not None:  # a row takes up as much of the list as it weighs
            self.sizes = np.bincount(self.step, weight)
            self.bounds = np.concatenate([[0], self.sizes[:-1].cumsum(), [len(score)]])


@dataclass(frozen=True)
class Targeting:
    """A contestant on some rows: the arm that it would give each, and how much it expects of that."""

    robust: AipwScores
    arm: int | Codes
    score: Floats

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.score, self.robust.weight)

    @cached_property
    def uplift(self) -> Contrast:
        """Of treating every row with its arm: G(1)."""
        return effect_of(self.arm) * self.robust.sign

    @cached_property
    def auuc(self) -> Contrast:
        """∫G(q)dq = mean(Γ·u), with u the mid-rank percentile."""
        return self._area(lambda depth: 1 - depth, lambda top, bottom: 1 - (top + bottom) / 2)

    @property
    def qini(self) -> Contrast:
        """The area between the curve and its chord."""
        return self.auuc - self.uplift * 0.5

    @property
    def autoc(self) -> Contrast:
        """∫(G(q)/q − G(1))dq, which dwells on the top of the ranking."""
        return self._area(
            lambda depth: -np.log(np.maximum(depth, np.finfo(float).tiny)) - 1,
            lambda top, bottom: (xlogy(top, top) - xlogy(bottom, bottom)) / (bottom - top),
        )

    def gain_over(self, arm: int) -> Contrast:
        """The AUUC less that of giving `arm` to all in no order."""
        return self.auuc - effect_of(arm) * (self.robust.sign / 2)

    def _area(
        self, weight: Callable[[Floats], Floats], mean_weight: Callable[[Floats, Floats], Floats]
    ) -> Contrast:
        """∫weight(q)dG(q). A row also counts by pushing the rows below it down, where they weigh less."""
        ranking = self.ranking
        depths = ranking.bounds / len(self.score)
        step_weight = mean_weight(depths[:-1], depths[1:])
        if len(step_weight) == 1:
            return self.uplift * float(step_weight[0])
        uplift = self.robust.weighted(self.robust.values(self.uplift))
        step_uplift = np.bincount(ranking.step, uplift) / ranking.sizes
        at_bounds = weight(depths)
        below = np.cumsum((step_uplift[1:] * np.diff(at_bounds[1:]))[::-1])[::-1]
        pushes = step_uplift * (at_bounds[1:] - step_weight)
        pushes[:-1] += below
        return replace(self.uplift * step_weight[ranking.step], ranks=pushes[ranking.step])


DEPTHS = np.arange(1, 21) / 20
_NOTHING = Contrast({})


class Curve:
    """The mean of `contrast` × [row is in the top q], less a multiple of `reference` on all rows.

    The depths cut the ranking into a few cells. Every point is a weighted sum of the cells' totals, so their
    covariance, from one pass over the rows, gives every point's error.
    """

    def __init__(
        self,
        robust: AipwScores,
        ranking: Ranking,
        contrast: Contrast,
        reference: Contrast = _NOTHING,
        depths: Floats = DEPTHS,
    ) -> None:
        self._robust, self._places = robust, depths * len(robust)
        cell, self._bounds = _cut(ranking, self._places)
        self._sizes = np.diff(self._bounds)
        terms = [contrast] if reference is _NOTHING else [contrast, reference]
        columns = [robust.weighted(each) for each in (np.ones(len(robust)), *map(robust.values, terms))]
        self._totals = np.array([np.bincount(cell, column) for column in columns[1:]])
        by_row = np.block([[np.diag(np.bincount(cell, a * b)) for a in columns] for b in columns])
        by_unit = by_row if robust.groups is None else _products_by_cluster(columns, cell, robust.groups)
        self._products = np.array([by_unit, by_row])
        arms = [*contrast.weights, *reference.weights]
        self._noise = np.array([[np.bincount(cell, robust.noise(a, b, arms)) for a in terms] for b in terms])
        self._squares = np.bincount(cell, robust.squares)

    def points(self, reference_share: Floats | float = 0.0) -> list[Interval]:
        shares = np.broadcast_to(reference_share, self._places.shape)
        return [self._point(place, share) for place, share in zip(self._places, shares, strict=True)]

    def _point(self, place: float, reference_share: float) -> Interval:
        # A tie that straddles the cut counts in part, as it would on average over every order.
        inside = np.clip((place - self._bounds[:-1]) / self._sizes, 0, 1)
        weights = np.array([inside, np.full(len(inside), -reference_share)])[: len(self._totals)]
        estimate = (weights * self._totals).sum() / len(self._robust)
        # A row that joins the top pushes out one at the cut.
        at_cut = (self._bounds[:-1] < place + 1) & (self._bounds[1:] > place - 1)
        displaced = self._totals[0, at_cut].sum() / self._sizes[at_cut].sum()
        centre = displaced * (place / len(self._robust) - inside) - estimate
        influence = np.vstack([centre, weights]).ravel()
        floors = np.einsum("ac,abc,bc->c", weights, self._noise, weights)
        share = self._sizes[floors > 0].sum() / len(self._robust)
        by_unit, by_row = self._products @ influence @ influence
        floor = floors.sum() * self._robust.floor_inflation(share, self._squares[floors > 0].sum())
        return self._robust.interval(estimate, by_unit, by_row, floor, share)


def _cut(ranking: Ranking, places: Floats) -> tuple[Codes, Codes]:
    """Each row's cell, and the cells' bounds. A step that a cut falls in is a cell of its own."""
    steps = np.searchsorted(ranking.bounds, places, side="right") - 1
    firsts = np.unique([0, *steps, *(steps + (ranking.bounds[steps] < places)), len(ranking.sizes)])
    cell_of_step = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
    return cell_of_step[ranking.step], ranking.bounds[firsts]


def _products_by_cluster(columns: list[Floats], cell: Codes, groups: Codes) -> Floats:
    """Σ over clusters of the outer product of their totals, by column and cell."""
    cells = int(cell.max()) + 1
    places = np.concatenate([cell + number * cells for number in range(len(columns))])
    totals = csr_array((np.concatenate(columns), (np.tile(groups, len(columns)), places)))
    return np.asarray((totals.T @ totals).toarray())
