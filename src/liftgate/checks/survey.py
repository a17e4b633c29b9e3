"""One pass over an experiment's features, binned so that every check works on small tables of counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import Floats, Randomization, cross_count
from liftgate.experiment.encoding import POOLED, Column, Encoder
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.segments import Segment, encoded_column

BINS = 32  # fine enough to hold 99.9% of a number's rank variance
MIN_LEVEL_ROWS = 20  # a rarer level is pooled, and so never named in a finding
_SAMPLE = 16_384  # rows, which place an edge to within half a percent of the rows
_TAILS = np.array([1 / 64, 1 / 128, 1 / 256])  # finer at the ends, where a rare outcome's leak lies
_BLOCK = 16_384  # rows, whose comparisons with every edge fit in the processor's cache


@dataclass(frozen=True)
class Bins:
    """Each row's bin. The last bin holds the missing values."""

    codes: NDArray[np.uint8] | NDArray[np.uint16]
    size: int
    levels: tuple[str, ...] = ()  # of a category; the last pools the rare ones

    @property
    def ordered(self) -> bool:
        return not self.levels


def sample_rows(rows: int, most: int) -> NDArray[np.int64] | slice:
    """The same random rows each time. Every k-th row could fall in step with the file's own pattern."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def edge_sample(rows: int) -> NDArray[np.int64] | slice:
    return sample_rows(rows, _SAMPLE)


def bin_numbers(values: NDArray[Any], sample: NDArray[np.int64] | slice) -> Bins:
    """About 32 bins of equal size, placed by `values[sample]`, with the commonest value alone in one."""
    edges = _choose_edges(values[sample])
    return Bins(codes_between(values, edges), len(edges) + 2)


def codes_between(values: NDArray[Any], edges: NDArray[Any]) -> NDArray[np.uint8]:
    """How many edges each value has reached, and one more than all of them for a missing value."""
    codes = np.empty(len(values), dtype=np.uint8)
    # With so few edges, comparing with each is several times faster than a binary search.
    for start in range(0, len(values), _BLOCK):
        reached = values[start : start + _BLOCK] >= edges[:, None]
        reached.view(np.uint8).sum(axis=0, dtype=np.uint8, out=codes[start : start + _BLOCK])
    codes += np.isnan(values).view(np.uint8) * np.uint8(len(edges) + 1)
    return codes


def bin_category(values: NDArray[np.float32], levels: tuple[str, ...]) -> Bins:
    """A bin for each common level of an encoded category."""
    codes = np.fmin(values, len(levels)).astype(np.uint16)  # fmin turns NaN into the last code
    common = np.flatnonzero(np.bincount(codes, minlength=len(levels))[: len(levels) - 1] >= MIN_LEVEL_ROWS)
    if len(common) == len(levels) - 1:
        return Bins(codes, len(levels) + 1, levels)
    recode = np.full(len(levels) + 1, len(common), dtype=np.uint16)
    recode[common], recode[-1] = np.arange(len(common)), len(common) + 1
    return Bins(recode[codes], len(common) + 2, (*(levels[code] for code in common), POOLED))


def mid_ranks(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Each bin's rank between 0 and 1, from its rows. Missing values sit in the middle."""
    present = counts[:-1]
    return np.append((present.cumsum() - present / 2) / max(present.sum(), 1), 0.5)


def _choose_edges(sample: NDArray[Any]) -> NDArray[Any]:
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        return sample
    starts = np.flatnonzero(np.append(True, sample[1:] != sample[:-1]))
    repeats = np.diff(starts, append=len(sample))
    bins = min(BINS, max(len(sample) // 4, 2))
    if len(starts) <= bins:
        edges = sample[starts]
    else:
        tails = _TAILS[_TAILS * len(sample) >= MIN_LEVEL_ROWS]
        shares = np.concatenate([np.arange(1, bins) / bins, tails, 1 - tails])
        edges = sample[(shares * len(sample)).astype(int)]
    if repeats.max() < max(len(sample) * _TAILS[-1], 2):
        return np.unique(edges[edges > sample[0]])
    commonest = sample[starts[repeats.argmax()]]
    alone = np.array([commonest, np.nextafter(commonest, commonest.dtype.type(np.inf))])
    return np.union1d(edges[edges > sample[0]], alone)


@dataclass(frozen=True)
class Tally:
    """A feature as the models will see it, binned and counted."""

    column: Column
    bins: Bins
    by_arm: Floats  # rows, as bins × arms
    by_outcome: Floats  # rows, as bins × the outcome's bins

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def source(self) -> str:
        """The column to exclude."""
        return self.column.source

    @cached_property
    def rows(self) -> Floats:
        return np.asarray(self.by_arm.sum(axis=1))


class Survey:
    """An experiment with complete arms and outcomes. Pass its `encoder` if one has been fitted."""

    def __init__(self, data: Experiment, encoder: Encoder | None = None) -> None:
        data.require_complete()
        self.data = data
        self._sample = edge_sample(len(data))
        if encoder is not None:
            self.encoder = encoder

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.fit(self.data)

    @cached_property
    def assignment(self) -> Randomization:
        # In observational data a propensity column is somebody's estimate, not the design.
        design = self.data.design
        declared = design.planned if self.data.randomized and design.declared.any() else None
        return Randomization(self.data, design.strata, declared)

    @cached_property
    def outcome(self) -> Bins:
        return bin_numbers(self.data.y, self._sample)

    @cached_property
    def outcome_rows(self) -> Floats:
        return np.bincount(self.outcome.codes, minlength=self.outcome.size).astype(np.float64)

    @cached_property
    def outcome_ranks(self) -> Floats:
        """By the outcome's bin, centred on zero."""
        return mid_ranks(self.outcome_rows) - 0.5

    @cached_property
    def features(self) -> list[Tally]:
        arms, outcomes = len(self.data.arms), self.outcome.size
        cells = (self.data.w * outcomes + self.outcome.codes).astype(np.uint32)
        tallies = []
        for column, values in ((column, self.values(column)) for column in self.encoder.columns):
            levels = column.levels
            bins = bin_category(values, levels) if levels else bin_numbers(values, self._sample)
            joint = bins.codes * np.uint32(arms * outcomes)
            joint += cells
            counts = np.bincount(joint, minlength=bins.size * arms * outcomes).reshape(-1, arms, outcomes)
            by_arm, by_outcome = (counts.sum(axis=axis, dtype=np.float64) for axis in (2, 1))
            tallies.append(Tally(column, bins, by_arm, by_outcome))
        return tallies

    def values(self, column: Column) -> NDArray[np.float32]:
        return encoded_column(self.encoder, column, self.data.frame)

    def by_arm(self, bins: Bins, weights: Floats) -> Floats:
        """The sums of `weights`, as bins × arms."""
        return cross_count(bins.codes, bins.size, self.data.w, len(self.data.arms), weights)

    def describe(self, feature: Tally, first: int, last: int) -> str:
        """Bins `first` to `last` in words that follow "is", such as "at least 65"."""
        bins = feature.bins
        if first == bins.size - 1:
            return "missing"
        if not bins.ordered:
            return "a rare level" if bins.levels[first] == POOLED else repr(bins.levels[first])
        inside = (bins.codes >= first) & (bins.codes <= last)
        return self.describe_range(feature.column, self.values(feature.column), inside)

    def describe_segment(self, segment: Segment) -> str:
        span, levels = segment.span, segment.column.levels
        if span.low is None and span.high is None:
            return "missing"
        if levels:
            level = levels[int(span.low or 0)]
            return "a rare level" if level == POOLED else repr(level)
        values = self.values(segment.column)
        if not (inside := span.holds(values)).any():
            return "in a range that only other rows have"
        return self.describe_range(segment.column, values, inside)

    def describe_range(self, column: Column, values: NDArray[np.float32], inside: NDArray[np.bool_]) -> str:
        """A range that reaches a column's extreme is left open there: the extreme is one row's own."""
        low, high = values[inside].min(), values[inside].max()
        dated = column.type == "date" and not self.encoder.anchor
        start, end = (str(np.datetime64(int(v), "D")) if dated else _rounded(v) for v in (low, high))
        open_below, open_above = not (values < low).any(), not (values > high).any()
        if low == high:
            return start
        if open_below:
            return "present" if open_above else f"at most {end}"
        return f"at least {start}" if open_above else f"from {start} to {end}"


def _rounded(value: float) -> str:
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")
