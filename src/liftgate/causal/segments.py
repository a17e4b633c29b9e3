"""Parts of an experiment that lack an arm far beyond chance, such as no old patients on drug B."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from liftgate.causal.training import TrainingSet
from liftgate.regression.arrays import Floats, Mask, Matrix, in_threads
from liftgate.regression.terms import level_codes

_SLICES = 256


@dataclass(frozen=True)
class FeatureRange:
    """The units whose feature lies from `low` to `high`. A null end is open; two mean a missing value."""

    column: int
    low: float | None
    high: float | None

    def holds(self, values: Matrix) -> Mask:
        given = values[self.column]
        if self.low is None and self.high is None:
            return np.asarray(np.isnan(given))
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return np.asarray((given >= low) & (given <= high))


def segments_lacking_an_arm(
    training: TrainingSet, probabilities: Floats, usable: Mask, surprise: float
) -> tuple[FeatureRange, ...]:
    """`probabilities` say how arms were meant to be assigned, in the `usable` rows.

    `surprise` is minus the log of the chance that they would leave a segment without an arm.
    """
    if not usable.any():
        return ()
    values, levels = training.features.values, training.features.levels
    in_arm = [usable & (training.w == arm) for arm in range(probabilities.shape[1])]

    def search(column: int) -> list[FeatureRange]:
        found = []
        for arm, segment in _empty_segments(column, values[column], levels[column], in_arm, surprise):
            rows = np.flatnonzero(segment.holds(values) & usable)
            # Whole clusters may have been assigned, so each counts as one draw.
            draws = rows[np.diff(training.units[rows], prepend=-1) != 0]
            if -np.log1p(-np.minimum(probabilities[draws, arm], 0.99)).sum() > surprise:
                found.append(segment)
        return found

    return tuple(
        dict.fromkeys(segment for found in in_threads(search, range(len(values))) for segment in found)
    )


def _empty_segments(
    column: int, values: Matrix, levels: int, in_arm: list[Mask], surprise: float
) -> Iterator[tuple[int, FeatureRange]]:
    """Each arm's empty levels and ranges that are large enough to be worth an exact test."""
    by_arm = [values.compress(rows) for rows in in_arm]
    rows = sum(map(len, by_arm))
    least = [surprise / 2 / -np.log1p(-min(len(given) / rows, 0.99)) for given in by_arm]
    missing = [int(np.isnan(given).sum()) for given in by_arm]
    for arm, count in enumerate(missing):
        if not count and sum(missing) > least[arm]:
            yield arm, FeatureRange(column, None, None)
    if levels:
        counts = np.array([np.bincount(level_codes(given, levels), minlength=levels + 1) for given in by_arm])
        empty = (counts == 0) & (counts.sum(axis=0) > np.array(least)[:, None])
        yield from (
            (arm, FeatureRange(column, code, code)) for arm, code in np.argwhere(empty[:, :-1]).tolist()
        )
        return
    known = [np.sort(given)[: len(given) - count] for given, count in zip(by_arm, missing, strict=True)]
    for arm, own in enumerate(known):
        others = (
            known[1 - arm] if len(known) == 2 else np.sort(np.concatenate(known[:arm] + known[arm + 1 :]))
        )
        for low, high in _gaps(own, others, least[arm]):
            yield arm, FeatureRange(column, low, high)


def _gaps(own: Matrix, others: Matrix, least: float) -> Iterator[tuple[float | None, float | None]]:
    """Ranges between neighbours in `own` that hold more than `least` of `others`. Both are sorted."""
    if not len(own):
        if len(others) > least:
            yield float(np.finfo(np.float32).min), None
        return
    probes = np.append(others[:: max(len(others) // _SLICES, 1)], others[-1:])
    after = np.unique(np.searchsorted(own, probes))
    bounds = np.concatenate([[-np.inf], own, [np.inf]], dtype=np.float32)
    first, stop = np.searchsorted(others, bounds[after], "right"), np.searchsorted(others, bounds[after + 1])
    for gap in np.flatnonzero(stop - first > least):
        low, high = float(others[first[gap]]), float(others[stop[gap] - 1])
        yield low if after[gap] else None, high if after[gap] < len(own) else None
