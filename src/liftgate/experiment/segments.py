"""Levels and ranges of one feature that lack an arm beyond chance, such as no old patients on drug B."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.experiment.encoding import Column, Encoder
from liftgate.experiment.experiment import Experiment

Codes = NDArray[np.intp]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Values = NDArray[np.float32]

_LEVEL = 0.001  # as for the checks: at most this share of valid trials shows a segment
_LEAST_ROWS = 20  # a smaller segment is never named in a finding, since it could point to a person
_PROBES = 256  # a range that holds under 1/256 of the rows may be missed, and moves no estimate
# A probe lands in a long gap more often than in a short one, so it counts as about this many tries.
_TRIES_PER_PROBE = 20
# Without randomisation an arm may honestly be half as common at one end of a number as overall, and a
# quarter as common in 1% of the rows.
_RARER_IN_RANGE, _RARER_IF_SMALL, _SMALL_SEGMENT = 2, 4, 0.01


@dataclass(frozen=True)
class FeatureRange:
    """The units whose feature lies from `low` to `high`. A null end is open; two mean a missing value."""

    column: int  # of the encoded matrix
    low: float | None
    high: float | None
    arm: int = 0  # that they lack. Without the control, no treatment is supported

    def holds(self, values: Values) -> Mask:
        """`values` are those of its column."""
        if self.low is None and self.high is None:
            return np.asarray(np.isnan(values))
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return np.asarray((values >= low) & (values <= high))


@dataclass(frozen=True)
class Segment:
    """A range in which an arm never occurs."""

    column: Column  # as encoded on the whole table
    span: FeatureRange
    rows: int
    expected: float  # of them in the arm, by the plan

    def encoded_by(self, encoder: Encoder) -> Self | None:
        """In the terms of an encoder fitted on other rows; None if that has no such feature or level."""
        place = next((i for i, other in enumerate(encoder.columns) if other.name == self.column.name), None)
        if place is None:
            return None
        column, span = encoder.columns[place], replace(self.span, column=place)
        if self.column.levels and span.low is not None:
            levels, label = column.levels or (), self.column.levels[int(span.low)]
            if label not in levels:
                return None
            span = replace(span, low=levels.index(label), high=levels.index(label))
        return replace(self, column=column, span=span)


def find_segments(data: Experiment, planned: Floats) -> tuple[tuple[Segment, ...], Mask]:
    """The segments, the largest first, and rows × arms: whether the row lies in one that lacks the arm."""
    lacking, found = np.zeros(planned.shape, dtype=bool), []
    if not data.features or not len(data):
        return (), lacking
    encoder, search = Encoder.fit(data), _Search(data, planned)
    for place, column in enumerate(encoder.columns):
        values = encoded_column(encoder, column, data.frame)
        for span, rows in search.ranges(place, column, values):
            lacking[rows, span.arm] = True
            found.append(Segment(column, span, len(rows), float(planned[rows, span.arm].sum())))
    return tuple(sorted(found, key=lambda segment: -segment.rows)), lacking


def encoded_column(encoder: Encoder, column: Column, frame: pd.DataFrame) -> Values:
    """One column of the models' matrix, so that no second copy of it all is ever held."""
    return replace(encoder, columns=(column,)).transform(frame)[:, 0]


class _Search:
    """The evidence against a range is −log of the probability that the plan leaves it without the arm."""

    def __init__(self, data: Experiment, planned: Floats) -> None:
        self.data, self.planned = data, planned
        self.rows_of = [np.flatnonzero(data.w == arm) for arm in range(len(data.arms))]
        self.most_evidence = [float(_evidence(of_arm.max())) for of_arm in planned.T]

    @cached_property
    def draws_of(self) -> list[int]:
        """By arm, the groups that hold it."""
        return [int(np.count_nonzero(np.bincount(self.data.groups[rows]))) for rows in self.rows_of]

    @cached_property
    def whole_clusters(self) -> bool:
        """Whether rows come in groups that each got one arm."""
        return self.data.identity.grouped and bool(sum(self.draws_of) == self.data.groups.max() + 1)

    def ranges(self, place: int, column: Column, values: Values) -> Iterator[tuple[FeatureRange, Codes]]:
        """Each range of one feature that lacks an arm, with its rows."""
        by_arm = [np.sort(values.take(rows)) for rows in self.rows_of]  # missing values come last
        known = [own[: np.searchsorted(own, np.float32(np.nan))] for own in by_arm]
        missing = [len(own) - len(some) for own, some in zip(by_arm, known, strict=True)]
        for arm, own in enumerate(known):
            gaps = 2 + int(np.count_nonzero(own[1:] != own[:-1]))
            tries = len(column.levels) + 1 if column.levels else min(gaps, _PROBES * _TRIES_PER_PROBE)
            tries = min(tries, self.draws_of[arm] + 2) if self.whole_clusters else tries
            needed = log(tries * len(known) * len(self.data.features) / _LEVEL)
            least = max(needed / max(self.most_evidence[arm], 1e-12), _LEAST_ROWS)
            rest = known[:arm] + known[arm + 1 :]
            others = rest[0] if len(rest) == 1 else np.sort(np.concatenate(rest))
            spans = list(_empty_levels(own, others, least) if column.levels else _gaps(own, others, least))
            if not missing[arm] and sum(missing) >= least:
                spans.append((None, None))
            candidates = [FeatureRange(place, low, high, arm) for low, high in spans]
            yield from (
                self._beyond_chance(candidates, values, needed, gaps > 3 and not column.levels)
                if candidates
                else ()
            )

    def _beyond_chance(
        self, spans: list[FeatureRange], values: Values, needed: float, graded: bool
    ) -> Iterator[tuple[FeatureRange, Codes]]:
        """`spans` are disjoint and in order, with that of the missing values last.

        The feature is `graded` if it is a number with more than two values.
        """
        ends = [(np.nan, np.nan) if s.low is None and s.high is None else _ends(s) for s in spans]
        lows, highs = np.array(ends, dtype=np.float32).T
        span_of = np.searchsorted(lows, values, "right") - 1
        inside = (values <= highs[span_of]) | (np.isnan(values) & np.isnan(highs[span_of]))
        rows = np.flatnonzero(inside & (span_of >= 0))
        span_of, arm = span_of[rows], spans[0].arm
        propensity = self.planned[rows, arm]
        if self.whole_clusters and self.data.roles.propensity is None:
            # A few huge clusters can move an arm's share of the rows far from its share of the draws.
            share_of_rows = max(len(self.rows_of[arm]), 1) / len(values)
            propensity = propensity * (self.draws_of[arm] / sum(self.draws_of) / share_of_rows)
        each = _evidence(propensity) / self._design_effect(arm, rows, span_of)
        evidence = np.asarray(np.bincount(span_of, each, len(spans)), dtype=np.float64)
        if not self.data.randomized:
            small = np.bincount(span_of, minlength=len(spans)) < _SMALL_SEGMENT * len(values)
            evidence = evidence / np.where(small, _RARER_IF_SMALL, _RARER_IN_RANGE if graded else 1)
        for place in np.flatnonzero(evidence > needed):
            yield spans[place], rows[span_of == place]

    def _design_effect(self, arm: int, rows: Codes, span_of: Codes) -> Floats | float:
        """Rows of one cluster may miss an arm together, so they count for less: 1 + ρ(m − 1) (Kish)."""
        groups, propensity = self.data.groups, self.planned[:, arm]
        if not self.data.identity.grouped or not len(rows):
            return 1.0
        residual, spread = (self.data.w == arm) - propensity, np.sqrt(abs(propensity * (1 - propensity)))
        seen, most = (np.square(np.bincount(groups, part)).sum() - part @ part for part in (residual, spread))
        cells = pd.factorize(groups[rows] * (span_of.max() + 1) + span_of)[0]
        correlation = 1 if self.whole_clusters else np.clip(seen / max(most, 1e-6), 0, 1)
        return np.asarray(1 + correlation * (np.bincount(cells)[cells] - 1))


def _evidence(propensity: Floats) -> Floats:
    """Capped, so that one row that was certain of an arm and missed it proves nothing alone."""
    return np.asarray(-np.log1p(-np.minimum(propensity, 0.99)))


def _ends(span: FeatureRange) -> tuple[float, float]:
    return -np.inf if span.low is None else span.low, np.inf if span.high is None else span.high


def _empty_levels(own: Values, others: Values, least: float) -> Iterator[tuple[float | None, float | None]]:
    """The codes that `others` has at least `least` times and `own` never. Both are sorted."""
    codes = np.arange(others[-1] + 2 if len(others) else 1, dtype=np.float32)
    mine, theirs = (np.diff(np.searchsorted(values, codes)) for values in (own, others))
    for code in np.flatnonzero((mine == 0) & (theirs >= least)).tolist():
        yield code, code


def _gaps(own: Values, others: Values, least: float) -> Iterator[tuple[float | None, float | None]]:
    """Ranges between neighbours in `own` that hold at least `least` of `others`. Both are sorted."""
    if not len(own):
        if len(others) >= least:
            yield float(np.finfo(np.float32).min), None
        return
    probes = np.append(others[:: max(len(others) // _PROBES, 1)], others[-1:])
    after = np.unique(np.searchsorted(own, probes))
    bounds = np.concatenate([[-np.inf], own, [np.inf]], dtype=np.float32)
    first, stop = np.searchsorted(others, bounds[after], "right"), np.searchsorted(others, bounds[after + 1])
    for gap in np.flatnonzero(stop - first >= least):
        low, high = float(others[first[gap]]), float(others[stop[gap] - 1])
        yield low if after[gap] else None, high if after[gap] < len(own) else None
