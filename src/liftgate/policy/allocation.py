"""Sharing a sum of money among units and arms: a multiple-choice knapsack.

It is solved by Lagrangian relaxation. At a given multiplier each unit takes the arm of highest surplus, net
value − multiplier × cost, if that is positive, and the best fill the budget. The lowest multiplier
that does not overspend gives the
best allocation, short of at most one unit's net value.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.experiment.identity import Hashes


def best_first(scores: NDArray[np.floating], tie_breaks: Hashes) -> NDArray[np.intp]:
    """The rows by falling score, and equal scores by rising tie-break. No score may be NaN."""
    bits = (0.0 - scores.astype(np.float64, copy=False)).view(np.int64)  # 0.0 − x never gives −0.0
    bits ^= (bits >> 63) | np.int64(-(2**63))  # as unsigned integers, these bits sort as the floats do
    order, tied = _rough_order(bits.view(np.uint64))
    if tied.any():
        rows = order[tied]
        rows = rows[rising(tie_breaks[rows])]
        order[tied] = rows[np.argsort(-scores[rows], kind="stable")]
    return order


def rising(hashes: Hashes) -> NDArray[np.intp]:
    """The rows by rising hash."""
    order, tied = _rough_order(hashes.copy())
    rows = order[tied]
    order[tied] = rows[np.argsort(hashes[rows], kind="stable")]
    return order


def repeated(hashes: Hashes) -> NDArray[np.intp]:
    """The rows, in their own order, whose hash another row has too."""
    order, tied = _rough_order(hashes.copy())
    rows = np.sort(order[tied])
    _, place, counts = np.unique(hashes[rows], return_inverse=True, return_counts=True)
    return rows[counts[place] > 1]


def _rough_order(keys: Hashes) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Sort by the keys' high bits, and mark the places that those do not settle. Overwrites `keys`.

    The low bits carry the row's number through the sort, which is several times faster than an argsort.
    """
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    keys &= ~low
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    same = (keys[1:] ^ keys[:-1]) <= low
    tied = np.zeros(len(keys), dtype=bool)
    tied[1:] = same
    tied[:-1] |= same
    keys &= low
    return keys.view(np.intp), tied


Floats = NDArray[np.float64]
Arms = NDArray[np.int8]  # a place among the treatment arms, or NOBODY
NOBODY = -1

_ROUNDING = 1e-12  # thirty sends at 0.1 must fit in 3.0
_MOST_HALVINGS = 60  # more than double precision can tell apart
_MOST_TOP_UPS = 4  # each leaves less than one send unspent, so later ones add next to nothing
_BLOCK_ROWS = 1 << 15  # few enough to stay in the processor's cache


def best_arms(values: Floats) -> tuple[Arms, Floats]:
    """Each row's first highest column, and its value."""
    arm, best = np.zeros(len(values), dtype=np.int8), values[:, 0].copy()
    for place in range(1, values.shape[1]):
        arm[values[:, place] > best] = place
        np.maximum(best, values[:, place], out=best)
    return arm, best


def of_arm(values: NDArray[np.floating], arm: Arms) -> Floats:
    """Each row's value for its arm, and 0 for NOBODY."""
    chosen = np.zeros(len(values))
    for place in range(values.shape[1]):
        np.copyto(chosen, values[:, place], where=arm == place)
    return chosen


@dataclass(frozen=True)
class Offers:
    """What each arm would earn and cost, by unit. An offer that may not be made earns −inf."""

    net: Floats
    cost: Floats
    tie_breaks: Hashes

    def take(self, rows: NDArray[np.intp]) -> "Offers":
        return Offers(self.net[rows], self.cost[rows], self.tie_breaks[rows])

    def affordable(
        self, money: float, waiting: NDArray[np.bool_]
    ) -> tuple[NDArray[np.intp] | slice, "Offers"]:
        """The rows of the `waiting` units that have an offer within `money`, and those offers."""
        if waiting.all() and self.cost.max(initial=0) <= money:
            return slice(None), self  # spares a copy of the whole list
        fits = (self.net > 0) & (self.cost <= money)
        rows = np.flatnonzero(fits.any(axis=1) & waiting)
        left = self.take(rows)
        left.net[~fits[rows]] = -np.inf
        return rows, left

    def spent(self, arm: Arms) -> float:
        return float(sum(cost[arm == place].sum() for place, cost in enumerate(self.cost.T)))

    def best_at(self, multiplier: float) -> tuple[Arms, Floats]:
        """Each unit's best arm under a Lagrange multiplier on the spend, and its surplus."""
        arm, surplus = np.empty(len(self.net), dtype=np.int8), np.empty(len(self.net))
        for start in range(0, len(self.net), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            arm[rows], surplus[rows] = best_arms(self.net[rows] - multiplier * self.cost[rows])
        return arm, surplus


@dataclass(frozen=True)
class _Plan:
    """The best choices at one multiplier."""

    multiplier: float
    arm: Arms
    surplus: Floats  # of each unit's best arm
    bar: float  # the surplus that it took to get a place in the budget

    def take(self, rows: NDArray[np.intp]) -> "_Plan":
        return _Plan(self.multiplier, self.arm[rows], self.surplus[rows], self.bar)


def allocate(offers: Offers, spend: float, budget: int | None) -> tuple[Arms, float]:
    """Each unit's arm, within `spend` and `budget`, and the multiplier at which the spend ran out."""
    money, places = spend * (1 + _ROUNDING), len(offers.net) if budget is None else budget
    arm = np.full(len(offers.net), NOBODY, dtype=np.int8)
    multipliers = []
    # When the next best offer is too dear for what is left, cheaper ones may still fit.
    for _ in range(_MOST_TOP_UPS):
        rows, left = offers.affordable(money, arm == NOBODY)
        if not len(left.net) or not places:
            break
        arm[rows], multiplier = _at_lowest_multiplier(left, money, places)
        money -= left.spent(arm[rows])
        places -= int((arm[rows] != NOBODY).sum())
        multipliers.append(multiplier)
    return arm, multipliers[0] if multipliers else 0.0


def _at_lowest_multiplier(offers: Offers, money: float, places: int) -> tuple[Arms, float]:
    dear = cheap = _plan(offers, 0.0, places)
    while offers.spent(cheap.arm) > money:
        dear, cheap = cheap, _plan(offers, max(1.0, 4 * cheap.multiplier), places)
    if cheap is dear:
        return cheap.arm, 0.0
    arm, rows = cheap.arm.copy(), np.arange(len(offers.net), dtype=np.int32)
    for _ in range(_MOST_HALVINGS):
        # Surpluses and the bar only fall as the multiplier rises, so most units are soon settled.
        settled = (cheap.arm == dear.arm) & ((dear.surplus < cheap.bar) | (cheap.surplus > dear.bar))
        if (~settled).sum() <= max(len(rows) // 8, _BLOCK_ROWS):  # else the copy would cost much memory
            arm[rows] = cheap.arm
            money -= offers.spent(np.where(settled, cheap.arm, np.int8(NOBODY)))
            places -= int((cheap.arm[settled] != NOBODY).sum())
            still = np.flatnonzero(~settled)
            rows, offers, dear, cheap = rows[still], offers.take(still), dear.take(still), cheap.take(still)
        if cheap.multiplier - dear.multiplier <= 1e-9 * cheap.multiplier:
            break
        middle = _plan(offers, (dear.multiplier + cheap.multiplier) / 2, places, floor=cheap.bar)
        if offers.spent(middle.arm) > money:
            dear = middle
        else:
            cheap = middle
    arm[rows] = _between(offers, cheap.arm, dear.arm, money)
    return arm, cheap.multiplier


def _plan(offers: Offers, multiplier: float, places: int, floor: float = 0.0) -> _Plan:
    arm, surplus = offers.best_at(multiplier)
    chosen, bar = surplus > 0, floor
    if chosen.sum() > places:
        bar = float(np.partition(surplus, -places - 1)[-places - 1])
        chosen, level = surplus > bar, np.flatnonzero(surplus == bar)
        chosen[level[rising(offers.tie_breaks[level])[: places - chosen.sum()]]] = True
    arm[~chosen] = NOBODY
    return _Plan(multiplier, arm, surplus, max(bar, floor))


def _between(offers: Offers, cheap: Arms, dear: Arms, money: float) -> Arms:
    """Move from the plan that fits toward the one that does not, as far as the money goes."""
    before, after = of_arm(offers.cost, cheap), of_arm(offers.cost, dear)
    order = best_first(np.zeros(len(cheap)), offers.tie_breaks)
    order = order[cheap[order] != dear[order]]
    # A unit that joins moves in the same step as one that leaves, which keeps the budget.
    leaving = dear[order] == NOBODY
    joining = np.flatnonzero(cheap[order] == NOBODY)
    step = np.arange(len(order))
    step[leaving] = np.append(joining, np.full(leaving.sum(), len(order)))[: leaving.sum()]
    spent = before.sum() + np.bincount(step, (after - before)[order]).cumsum(dtype=np.longdouble)
    fitting = np.flatnonzero(spent <= money)
    moved = order[step <= fitting[-1]] if len(fitting) else order[:0]
    arm = cheap.copy()
    arm[moved] = dear[moved]
    return arm
