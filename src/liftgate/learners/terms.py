"""Simple functions of single features, from which the smooth models are built."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from liftgate.learners.arrays import Floats, Indices, Mask, Matrix, blocks

RAMP, LEVEL, MISSING = range(3)
_KIND, _COLUMN, _LOW, _HIGH, _FILL = range(5)


@dataclass(frozen=True)
class Terms:
    """A ramp rises from 0 at `low` to 1 at `high` and is flat outside, so that no outlier can run away.

    A level is 1 where a category's code is `low`, and a missing term is 1 where the value is missing.
    """

    table: Floats  # a row per term: kind, column, low, high, and what stands in for a missing value

    @classmethod
    def of(cls, rows: Sequence[tuple[float, float, float, float, float]]) -> Self:
        return cls(np.array(rows, dtype=np.float64).reshape(-1, 5))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def column(self) -> Indices:
        return self.table[:, _COLUMN].astype(np.intp)

    def take(self, terms: Mask | Indices) -> "Terms":
        return Terms(self.table[terms])

    def expand(self, values: Matrix) -> Matrix:
        """Terms × rows."""
        low, high, fill, per_unit, levels, missing = self._parts
        terms: Matrix = values[self.column]
        indicators = terms[levels] == low[levels], np.isnan(terms[missing])
        if np.isnan(values).any():
            np.copyto(terms, fill, where=np.isnan(terms))
        np.clip(terms, low, high, out=terms)
        terms -= low
        terms *= per_unit
        terms[levels], terms[missing] = indicators
        return terms

    def blocks(self, rows: int) -> list[slice]:
        return blocks(rows, 2 * len(self))

    @cached_property
    def _parts(self) -> tuple[Matrix, Matrix, Matrix, Matrix, Indices, Indices]:
        low, high, fill = (self.table[:, [part]] for part in (_LOW, _HIGH, _FILL))
        per_unit = 1 / np.where(high > low, high - low, 1)
        low32, high32, fill32, per_unit32 = (part.astype(np.float32) for part in (low, high, fill, per_unit))
        levels, missing = (np.flatnonzero(self.table[:, _KIND] == kind) for kind in (LEVEL, MISSING))
        return low32, high32, fill32, per_unit32, levels, missing


@dataclass(frozen=True)
class Additive:
    """A weighted sum of terms."""

    terms: Terms
    coefficients: Floats

    def columns(self) -> set[int]:
        return set(self.terms.column.tolist())

    def predict(self, values: Matrix) -> Floats:
        total = np.empty(values.shape[1])
        for rows in self.terms.blocks(len(total)):
            total[rows] = self.coefficients @ self.terms.expand(values[:, rows])
        return total


@dataclass(frozen=True)
class LevelEffects:
    """A number for each level of a category that has too many levels for a term each."""

    column: int
    effects: Floats  # by code, and last for a missing value

    def columns(self) -> set[int]:
        return {self.column}

    def predict(self, values: Matrix) -> Floats:
        return self.effects[level_codes(values[self.column], len(self.effects) - 1)]


def level_codes(values: NDArray[np.float32], levels: int) -> Indices:
    """A category's codes, with `levels` for a missing one."""
    return np.asarray(np.fmin(values, levels), dtype=np.intp)


def merge_additives(weighted: Sequence[tuple[float, Additive]]) -> tuple[Additive, ...]:
    """The weighted sum, with each distinct term once."""
    if not weighted:
        return ()
    tables = np.concatenate([part.terms.table for _, part in weighted])
    distinct, which = np.unique(tables, axis=0, return_inverse=True)
    coefficients = np.concatenate([weight * part.coefficients for weight, part in weighted])
    return (Additive(Terms(distinct), np.asarray(np.bincount(which.ravel(), coefficients), np.float64)),)


def merge_levels(weighted: Sequence[tuple[float, LevelEffects]]) -> tuple[LevelEffects, ...]:
    totals: dict[int, Floats] = {}
    for weight, part in weighted:
        totals[part.column] = totals.get(part.column, 0) + weight * part.effects
    return tuple(LevelEffects(column, effects) for column, effects in sorted(totals.items()))
