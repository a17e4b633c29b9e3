"""One pass over an experiment's features, shared by the checks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from liftgate.checks.assignment import Assignment, Floats, cross_count
from liftgate.checks.bins import Bins, bin_category, bin_numbers, edge_sample, mid_ranks
from liftgate.data.encoding import Column, Encoder
from liftgate.data.experiment import Experiment


@dataclass(frozen=True)
class Tally:
    """A feature as the models will see it, binned and counted."""

    name: str
    source: str  # the column to exclude
    bins: Bins
    by_arm: Floats  # rows, as bins × arms
    by_outcome: Floats  # rows, as bins × the outcome's bins

    @cached_property
    def rows(self) -> Floats:
        return np.asarray(self.by_arm.sum(axis=1))


class Survey:
    """An experiment with complete arms and outcomes. Pass its `encoder` if one has been fitted."""

    def __init__(self, data: Experiment, encoder: Encoder | None = None) -> None:
        data.require_complete()
        self.data, self._encoder = data, encoder
        self._sample = edge_sample(len(data))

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
        encoder = self._encoder or Encoder.fit(self.data)
        arms, outcomes = len(self.data.arms), self.outcome.size
        cells = (self.data.w * outcomes + self.outcome.codes).astype(np.uint32)
        tallies = []
        for column in encoder.columns:
            bins = self._bin(column, encoder.anchor)
            joint = bins.codes * np.uint32(arms * outcomes)
            joint += cells
            counts = np.bincount(joint, minlength=bins.size * arms * outcomes).reshape(-1, arms, outcomes)
            by_arm, by_outcome = (counts.sum(axis=axis, dtype=np.float64) for axis in (2, 1))
            tallies.append(Tally(column.name, column.source, bins, by_arm, by_outcome))
        return tallies

    def by_arm(self, bins: Bins, weights: Floats) -> Floats:
        """The sums of `weights`, as bins × arms."""
        return cross_count(bins.codes, bins.size, self.data.w, len(self.data.arms), weights)

    def _bin(self, column: Column, anchor: str | None) -> Bins:
        # A column at a time, so that no second copy of the whole matrix is ever held.
        anchor = anchor if column.type == "date" else None
        needed = self.data.frame[[column.source, *filter(None, [anchor])]]
        values = Encoder((column,), anchor).transform(needed)[:, 0]
        if column.levels is not None:
            return bin_category(values, column.levels)
        return bin_numbers(values, self._sample, dated=column.type == "date" and not anchor)
