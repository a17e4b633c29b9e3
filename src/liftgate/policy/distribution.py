"""What a model remembers of its own estimates, so that one unit can be judged without the whole list."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from liftgate.estimates import Estimates
from liftgate.params.targeting import TargetingParams

SEGMENTS = ("persuadable", "sure_thing", "lost_cause", "sleeping_dog")

_MOST_GROUPS = 256  # enough to place a cut-off, in a few kilobytes
_LEAST_GROUP = 10  # so that no group gives away one unit's estimates
_BASELINE_WEIGHT = 0.3  # the baseline matters only through redemptions
_NO_SPREAD = 1e-12  # rounding alone leaves less than this in a constant


class Thresholds(NamedTuple):
    """What parts the segments."""

    uplift: float
    baseline: float


class ScoreDistribution(BaseModel):
    """Means over groups of alike training units. They hold no money, so any money can be applied later."""

    model_config = ConfigDict(frozen=True)

    audience: int | None  # the units in one of the campaigns that the model learned from
    binary: bool
    sign: int
    arms: tuple[str, ...]
    mean_baseline: float
    mean_uplift_size: float  # of each unit's highest uplift
    supported_share: float
    shares: tuple[float, ...]  # of the supported units, by group
    means: tuple[tuple[float, ...], ...]  # by group: the baseline, each arm's uplift, then the rises
    guardrails: tuple[str, ...] = ()

    @classmethod
    def of(cls, estimates: Estimates, binary: bool, audience: int | None = None) -> "ScoreDistribution":
        """From the finished model's estimates. Out-of-fold ones spread wider than new units' will."""
        highest = estimates.uplift.max(axis=1)
        rows = np.flatnonzero(estimates.supported) if estimates.supported.any() else np.arange(len(highest))
        points = np.vstack([estimates.baseline[rows], estimates.uplift[rows].T]).astype(np.float64, order="C")
        if estimates.rises is None:
            groups = _alike(points)
        else:  # any price may be set later, so each guardrail counts as much as the uplift
            rises = estimates.rises[rows].astype(np.float64)
            spread = rises.std(axis=0).max(axis=0)
            scaled = rises * (points[1:].std(axis=1).max() or 1) / np.where(spread > _NO_SPREAD, spread, 1)
            groups = _alike(np.vstack([points, scaled.reshape(len(rows), -1).T]))
            points = np.vstack([points, rises.reshape(len(rows), -1).T])
        return cls(
            audience=audience,
            binary=binary,
            sign=estimates.sign,
            arms=estimates.arms,
            guardrails=estimates.guardrails,
            mean_baseline=_rounded(estimates.baseline.mean(dtype=np.float64)),
            mean_uplift_size=_rounded(np.abs(highest).mean(dtype=np.float64)),
            supported_share=_rounded(estimates.supported.mean()),
            shares=tuple(_rounded(len(group) / len(rows)) for group in groups),
            means=tuple(tuple(map(_rounded, points[:, group].mean(axis=1))) for group in groups),
        )

    def thresholds(self, params: TargetingParams) -> Thresholds:
        uplift, baseline = params.uplift_threshold, params.baseline_threshold
        return Thresholds(
            self.mean_uplift_size / 2 if uplift is None else uplift,
            self.mean_baseline if baseline is None else baseline,
        )

    def segments(
        self, uplift: NDArray[np.floating], baseline: NDArray[np.floating], params: TargetingParams
    ) -> NDArray[np.int8]:
        """Each unit's place in SEGMENTS, from the uplift of its arm."""
        moved, good = self.thresholds(params)
        segment = 2 - (self.sign * baseline >= self.sign * good).astype(np.int8)
        segment[uplift > moved] = 0
        segment[uplift < -moved] = 3
        return segment

    def stand_ins(self, count: int) -> Estimates:
        """`count` made-up units, spread as the supported training units were."""
        edges = np.cumsum(self.shares)
        means = np.array(self.means)[np.searchsorted(edges / edges[-1], (np.arange(count) + 0.5) / count)]
        arms, supported = len(self.arms), np.ones(count, dtype=bool)
        uplift, baseline = means[:, 1 : 1 + arms], means[:, 0]
        rises = means[:, 1 + arms :].reshape(count, arms, -1) if self.guardrails else None
        return Estimates(self.arms, uplift, baseline, supported, self.sign, None, self.guardrails, rises)


def distribution_rows(training_rows: int) -> int:
    """How many units to score for it: enough for the tails, and little beside the cost of the fit."""
    return min(max(training_rows // 10, 10_000), 50_000)


def _alike(points: NDArray[np.float64]) -> list[NDArray[np.intp]]:
    """Group the columns by cutting the most varied group at its mean, so that the tails get fine groups."""
    spread = points.std(axis=1)
    scaled = points.copy()
    scaled[0] *= _BASELINE_WEIGHT * (spread[1:].max() or 1) / (spread[0] or 1)

    def entry(rows: NDArray[np.intp]) -> tuple[float, int, int, NDArray[np.intp]]:
        variances = scaled[:, rows].var(axis=1)
        return -variances.max() * len(rows), int(rows[0]), int(variances.argmax()), rows

    queue = [entry(np.arange(points.shape[1]))]
    whole: list[NDArray[np.intp]] = []
    while queue and len(queue) + len(whole) < _MOST_GROUPS:
        *_, axis, rows = heapq.heappop(queue)
        values = scaled[axis, rows]
        high = values > values.mean()
        if _LEAST_GROUP <= high.sum() <= len(rows) - _LEAST_GROUP:
            heapq.heappush(queue, entry(rows[high]))
            heapq.heappush(queue, entry(rows[~high]))
        else:
            whole.append(rows)
    return [*whole, *(rows for *_, rows in queue)]


def _rounded(number: float | np.floating) -> float:
    return float(f"{number:.7g}")
