"""One pass over an experiment's features, shared by the checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.assignment import Assignment, Floats, cross_count
from liftgate.checks.bins import Bins, bin_category, bin_numbers, edge_sample, mid_ranks
from liftgate.data.encoding import POOLED, Column, Encoder
from liftgate.data.experiment import Experiment

_CELLS = 200_000  # of the matrix, encoded at once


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
    def assignment(self) -> Assignment:
        # In observational data a propensity column is somebody's estimate, not the design.
        declared = self.data.declared_propensity if self.data.randomized else None
        return Assignment(self.data, self.data.strata, declared)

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
        for column, values in self._encoded(self.encoder.columns):
            levels = column.levels
            bins = bin_category(values, levels) if levels else bin_numbers(values, self._sample)
            joint = bins.codes * np.uint32(arms * outcomes)
            joint += cells
            counts = np.bincount(joint, minlength=bins.size * arms * outcomes).reshape(-1, arms, outcomes)
            by_arm, by_outcome = (counts.sum(axis=axis, dtype=np.float64) for axis in (2, 1))
            tallies.append(Tally(column, bins, by_arm, by_outcome))
        return tallies

    def values(self, column: Column) -> NDArray[np.float32]:
        return next(self._encoded((column,)))[1]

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

    def _encoded(self, columns: tuple[Column, ...]) -> Iterator[tuple[Column, NDArray[np.float32]]]:
        """The models' matrix a few columns at a time, so that no second copy of it all is ever held."""
        step, anchor = max(_CELLS // len(self.data), 1), self.encoder.anchor
        for start in range(0, len(columns), step):
            group = columns[start : start + step]
            needed = self.data.frame[[*(column.source for column in group), *filter(None, [anchor])]]
            yield from zip(
                group, np.ascontiguousarray(Encoder(group, anchor).transform(needed).T), strict=True
            )


def _rounded(value: float) -> str:
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")
