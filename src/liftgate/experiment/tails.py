"""Heavy tails: outcomes such as revenue, in which a few rows can outweigh all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Of the amounts, the mean square over the squared mean. It is 1 for a fixed price, 2 for an exponential and
# 2.7 for a log-normal with σ = 1, and a test of whether more people buy needs that many times the rows.
_MOST_SPREAD = 3.0
_USUAL, _RARE = (
    0.99,
    0.999,
)  # quantiles of the amounts: where the tail starts, and where it thins out
_OUTLYING = 4.0  # times the 99th percentile; a log-normal with σ = 1 passes it once in 10,000 draws
FEWEST_AMOUNTS = 20  # fewer say nothing of a tail
_WORTH_CAPPING = 0.8  # of the mean square: capping that leaves more than this gains too little to mention


@dataclass(frozen=True)
class Cap:
    """Winsorises an outcome around its median, which for sparse revenue is 0."""

    centre: float
    reach: float  # the farthest from the centre that a capped outcome lies
    scale: (
        float  # restores the mean amount, less what lone outliers gave it, so that costs stay in proportion
    )

    @classmethod
    def of(cls, y: Floats) -> Self | None:
        """None where the tail is light. It never looks at the arms, so it cannot favour one."""
        centre, amounts = _amounts(y)
        count = len(amounts)
        if count < FEWEST_AMOUNTS:
            return None
        # The mean and the mean square of the amounts, when capped at each of them in turn.
        above = np.arange(count)[::-1]
        means, squares = ((np.cumsum(part) + above * part) / count for part in (amounts, amounts**2))
        usual, rare = _high(amounts, _USUAL), _high(amounts, _RARE)
        allowed = (squares <= _MOST_SPREAD * means**2) & (amounts <= _OUTLYING * usual)
        place = int(np.flatnonzero(allowed)[-1])
        if squares[place] > _WORTH_CAPPING * squares[-1]:
            return None
        return cls(
            centre, float(amounts[place]), float(np.minimum(amounts, _OUTLYING * rare).mean() / means[place])
        )

    @property
    def limit(self) -> float:
        """The highest capped outcome, for showing: to two digits, so that it is no row's own value."""
        return float(f"{self.centre + self.reach:.2g}")

    def clipped(self, y: Floats) -> Floats:
        """The outcome with nothing beyond the cap."""
        return np.clip(y, self.centre - self.reach, self.centre + self.reach)

    def rescaled(self, y: Floats) -> Floats:
        """The capped outcome, stretched to stand in for the real one where it meets costs."""
        return self.centre + self.scale * (self.clipped(y) - self.centre)


def without_outliers(y: Floats) -> Floats:
    """With lone values, far beyond even the rest of the tail, drawn in to its end."""
    centre, amounts = _amounts(y)
    if len(amounts) < FEWEST_AMOUNTS:
        return y
    reach = _OUTLYING * _high(amounts, _RARE)
    return np.clip(y, centre - reach, centre + reach)


def pool_tails(y: Floats, arm: NDArray[np.integer]) -> Floats:
    """Each value beyond the cap becomes the mean of its tail, so the total holds and no row stands out.

    A light tail is left as it is. Arms have tails of different sizes only as far as the data shows it.
    """
    cap = Cap.of(y)
    if cap is None:
        return y
    # At least the top hundredth, so that an outlier is shared among many rows.
    reach = min(cap.reach, _high(_amounts(y)[1], _USUAL))
    pooled, distance = y.copy(), without_outliers(y) - cap.centre
    for side in (1, -1):
        if (tail := side * distance > reach).any():
            sizes = side * distance[tail]
            typical = np.exp(_shrunk_means(np.log(sizes), arm[tail]))
            pooled[tail] = cap.centre + side * typical * sizes.sum() / typical.sum()
    return pooled


def _shrunk_means(values: Floats, group: NDArray[np.integer]) -> Floats:
    """Each row's group mean less the overall mean, shrunk by 1 − 1/F as in James and Stein's estimator."""
    _, codes, counts = np.unique(group, return_inverse=True, return_counts=True)
    means = (np.bincount(codes, values - values.mean()) / counts)[codes]
    by_chance, found = (len(counts) - 1) * values.var(), means @ means
    return np.asarray(means * (1 - by_chance / found if found > by_chance else 0))


def _amounts(y: Floats) -> tuple[float, Floats]:
    """The median, and the other values' distances from it in ascending order."""
    centre = float(np.quantile(y, 0.5, method="lower"))
    return centre, np.sort(np.abs(y[y != centre] - centre))


def _high(amounts: Floats, share: float) -> float:
    """A quantile, but no higher than the third largest, so that two outliers cannot vouch for themselves."""
    return float(amounts[min(int(share * len(amounts)), len(amounts) - 3)])
