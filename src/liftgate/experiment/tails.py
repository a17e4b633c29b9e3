"""Heavy tails: outcomes such as revenue, in which a few rows can outweigh all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Of the amounts, the mean square over the squared mean. It is 1 for a fixed price, 2 for an exponential and
# 2.7 for a log-normal with σ = 1, and a test of whether more people buy needs that many times the rows.
_MOST_SPREAD = 3.0
_OUTLYING = 4.0  # times the 99th percentile; a log-normal with σ = 1 passes it once in 10,000 draws
_FEWEST_AMOUNTS = 20  # fewer say nothing of a tail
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
        centre = float(np.quantile(y, 0.5, method="lower"))
        amounts = np.sort(np.abs(y[y != centre] - centre))
        count = len(amounts)
        if count < _FEWEST_AMOUNTS:
            return None
        # The mean and the mean square of the amounts, when capped at each of them in turn.
        above = np.arange(count)[::-1]
        means, squares = ((np.cumsum(part) + above * part) / count for part in (amounts, amounts**2))
        # At least the third largest, so that one or two outliers cannot vouch for themselves.
        usual, rare = (amounts[min(int(share * count), count - 3)] for share in (0.99, 0.999))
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
