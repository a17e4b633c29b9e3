"""Areas under the uplift curve, each from one sort."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from liftgate.evaluation.robust import Codes, Contrast, Floats, RobustScores, effect_of


class Ranking:
    """Rows by falling score. Tied rows form one step, so that their order never matters."""

    def __init__(self, score: Floats) -> None:
        self.order = np.argsort(score)[::-1]
        ordered = score[self.order]
        starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        self.bounds = np.append(starts, len(score))  # step k holds places bounds[k] to bounds[k + 1]
        self.sizes = np.diff(self.bounds)
        self.step = np.empty(len(score), dtype=np.intp)  # each row's
        self.step[self.order] = np.repeat(np.arange(len(starts)), self.sizes)


@dataclass(frozen=True)
class Targeting:
    """A contestant on some rows: the arm that it would give each, and how much it expects of that."""

    robust: RobustScores
    arm: int | Codes
    score: Floats

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.score)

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
        step_uplift = np.bincount(ranking.step, self.robust.values(self.uplift)) / ranking.sizes
        at_bounds = weight(depths)
        below = np.cumsum((step_uplift[1:] * np.diff(at_bounds[1:]))[::-1])[::-1]
        pushes = step_uplift * (at_bounds[1:] - step_weight)
        pushes[:-1] += below
        return replace(self.uplift * step_weight[ranking.step], ranks=pushes[ranking.step])
