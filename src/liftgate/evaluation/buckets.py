"""The classic uplift table, and whether scores can be read as uplift."""

from collections.abc import Sequence

import numpy as np

from liftgate.errors import InputError
from liftgate.evaluation.aipw import Codes, Contrast, Floats
from liftgate.evaluation.effects import measure_if_possible, ratio, rows_by_code
from liftgate.evaluation.ranking import Targeting
from liftgate.evaluation.results import Bucket, ScoreCalibration

Cuts = int | Sequence[float]  # a number of equal buckets, or the scores between buckets


def bucket_table(targeting: Targeting, cuts: Cuts) -> tuple[Bucket, ...]:
    robust, arms = targeting.robust, targeting.robust.arms
    slices = [rows for _, rows in rows_by_code(_bucket_of(targeting, cuts))]
    # A row counts as treated when it got the arm that the contestant would give it.
    side = np.select([robust.w == 0, robust.w == targeting.arm], [0, 1], 2)
    side_counts = np.array([np.bincount(side[rows], minlength=3) for rows in slices])
    side_sums = np.array([np.bincount(side[rows], robust.y[rows], minlength=3) for rows in slices], float)
    reached = side_counts.sum(axis=1).cumsum()
    differences = _treated_minus_control(side_sums, side_counts)
    cumulative = _treated_minus_control(side_sums.cumsum(axis=0), side_counts.cumsum(axis=0)) * reached
    normalized = cumulative / (abs(cumulative[-1]) or np.nan)
    buckets = []
    for place, rows in enumerate(slices):
        part = robust.take(rows)
        counts, sums = (np.bincount(part.w, values, len(arms)) for values in (None, part.y))
        buckets.append(
            Bucket(
                rows=len(rows),
                depth=reached[place] / len(robust),
                score=part.average(targeting.score[rows]),
                counts=dict(zip(arms, counts.tolist(), strict=True)),
                means={
                    arm: total / n if n else None for arm, total, n in zip(arms, sums, counts, strict=True)
                },
                difference=_known(differences[place]),
                cumulative=_known(cumulative[place]),
                normalized=_known(normalized[place]),
                uplift=measure_if_possible(part, targeting.uplift.take(rows)),
            )
        )
    return tuple(buckets)


def score_calibration(targeting: Targeting) -> ScoreCalibration:
    """The least-squares line of Γ on the score."""
    robust, score = targeting.robust, targeting.score
    bias = robust.measure(Contrast({}, score) - targeting.uplift)
    centred = score - robust.average(score)
    if len(targeting.ranking.sizes) == 1 or centred.std() < 1e-100:
        return ScoreCalibration(slope=None, bias=bias)
    deviation = targeting.uplift - Contrast({}, robust.estimate(targeting.uplift))
    return ScoreCalibration(slope=ratio(robust, deviation * centred, Contrast({}, centred**2)), bias=bias)


def _bucket_of(targeting: Targeting, cuts: Cuts) -> Codes:
    if isinstance(cuts, int | np.integer) and cuts > 0:
        ranking = targeting.ranking
        twice_middle = ranking.bounds[:-1] + ranking.bounds[1:]
        rows = len(targeting.score)
        return np.asarray(twice_middle * min(cuts, rows) // (2 * rows), np.intp)[ranking.step]
    edges = np.asarray(cuts)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf":
        raise InputError(f"There cannot be {cuts!r} buckets. Give a positive integer, or a list of scores.")
    return len(edges) - np.searchsorted(np.sort(edges), targeting.score, side="right")


def _treated_minus_control(sums: Floats, counts: Codes) -> Floats:
    means = sums / np.where(counts > 0, counts, np.nan)
    return np.asarray(means[:, 1] - means[:, 0])


def _known(value: float) -> float | None:
    return None if np.isnan(value) else value
