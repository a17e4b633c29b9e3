"""Basis functions of single features, and the fitted smooth models that are built from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from liftgate.regression.arrays import Floats, Indices, Mask, Matrix, blocks

HINGE, LEVEL, MISSING = range(3)
ONE = -1  # in place of a third factor
_BLOCK_ROWS = 4096  # NumPy broadcasts several times more slowly along shorter rows
_RBF_BYTES = 20  # the working arrays of one RBF feature of one row: two doubles and a single
_KIND, _COLUMN, _LOW, _HIGH, _FILL = range(5)


@dataclass(frozen=True)
class Terms:
    """Hinges and indicators.

    A hinge is clip((x − low) / (high − low), 0, 1). It is capped so that an outlier has bounded leverage.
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

    def expand(self, values: Matrix, mean: Floats | float = 0.0, scale: Floats | float = 1.0) -> Matrix:
        """Terms × rows of (term − mean) / scale."""
        low, high, fill, levels, missing = self._parts
        terms: Matrix = values[self.column]
        indicators = terms[levels] == low[levels], np.isnan(terms[missing])
        if (gaps := np.isnan(terms)).any():
            np.copyto(terms, fill, where=gaps)
        np.clip(terms, low, high, out=terms)
        terms[levels], terms[missing] = indicators
        start, width = self._range
        terms -= (start + mean * width).astype(np.float32)[:, None]
        terms *= (1 / (scale * width)).astype(np.float32)[:, None]
        return terms

    def blocks(self, rows: int) -> list[slice]:
        return blocks(rows, 4 * len(self), least=_BLOCK_ROWS)  # a float32 for each term

    @cached_property
    def _parts(self) -> tuple[Matrix, Matrix, Matrix, Indices, Indices]:
        low, high, fill = (self.table[:, [part]].astype(np.float32) for part in (_LOW, _HIGH, _FILL))
        levels, missing = (np.flatnonzero(self.table[:, _KIND] == kind) for kind in (LEVEL, MISSING))
        return low, high, fill, levels, missing

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        hinge, low, high = self.table[:, _KIND] == HINGE, self.table[:, _LOW], self.table[:, _HIGH]
        return np.where(hinge, low, 0), np.where(hinge, high - low, 1)


def multiply(terms: Matrix, factors: Indices) -> Matrix:
    """Products × rows. Each row of `factors` names three terms, or two and ONE."""
    products: Matrix = terms[factors[:, 0]]
    products *= terms[factors[:, 1]]
    triples = np.flatnonzero(factors[:, 2] != ONE)
    products[triples] *= terms[factors[triples, 2]]
    return products


@dataclass(frozen=True)
class Additive:
    """A weighted sum of terms."""

    terms: Terms
    coefficients: Floats

    def columns(self) -> set[int]:
        return set(self.terms.column.tolist())

    def predict(self, values: Matrix) -> Floats:
        return _weighted_sum(self, self.terms.expand, values)


@dataclass(frozen=True)
class Products:
    """A weighted sum of products of centred terms."""

    terms: Terms
    mean: Floats  # by term
    factors: Indices  # products × 3
    coefficients: Floats

    def columns(self) -> set[int]:
        return set(self.terms.column.tolist())

    def predict(self, values: Matrix) -> Floats:
        return _weighted_sum(self, self._expand, values)

    def _expand(self, values: Matrix) -> Matrix:
        return multiply(self.terms.expand(values, self.mean), self.factors)


def _weighted_sum(part: Additive | Products, expand: Callable[[Matrix], Matrix], values: Matrix) -> Floats:
    total = np.empty(values.shape[1])
    for rows in part.terms.blocks(len(total)):
        total[rows] = part.coefficients @ expand(values[:, rows])
    return total


@dataclass(frozen=True)
class LevelOffsets:
    """A random intercept for each level of a category that has too many levels for a term each."""

    column: int
    offsets: Floats  # by code, and last for a missing value

    def columns(self) -> set[int]:
        return {self.column}

    def predict(self, values: Matrix) -> Floats:
        return self.offsets[level_codes(values[self.column], len(self.offsets) - 1)]


@dataclass(frozen=True)
class Radial:
    """A weighted sum of RBF features of the projected terms: the fitted form of the kernel model."""

    terms: Terms
    projection: Floats  # directions × terms
    centres: Floats  # centres × directions; each is the mean of several rows, never a row
    coefficients: Floats  # by centre

    def columns(self) -> set[int]:
        return set(self.terms.column.tolist())

    def scaled(self, factor: float) -> "Radial":
        return replace(self, coefficients=factor * self.coefficients)

    def predict(self, values: Matrix) -> Floats:
        total = np.empty(values.shape[1])
        for rows in self.terms.blocks(len(total)):
            points = self.projection @ self.terms.expand(values[:, rows])
            for some in blocks(points.shape[1], _RBF_BYTES * len(self.centres)):
                total[rows][some] = self.coefficients @ rbf_features(self.centres, points[:, some])
        return total


def log_rbf(centres: Floats, points: Floats) -> Floats:
    """Centres × points of −‖centre − point‖² / 2."""
    # Both squared lengths ride along in the one matrix product.
    left = np.column_stack([centres, -0.5 * (centres**2).sum(axis=1), np.ones(len(centres))])
    return left @ np.vstack([points, np.ones(points.shape[1]), -0.5 * np.einsum("ij,ij->j", points, points)])


def rbf_features(centres: Floats, points: Floats) -> Floats:
    """Centres × points of the Gaussian kernel, at a bandwidth of 1."""
    # Distances need double precision; single makes the exponential faster.
    exponent = log_rbf(centres, points).astype(np.float32)
    return np.asarray(np.exp(exponent, out=exponent), dtype=np.float64)


def level_codes(values: NDArray[np.float32], levels: int) -> Indices:
    """A category's codes, with `levels` for a missing one."""
    return np.asarray(np.fmin(values, levels), dtype=np.intp)


def merge_additives(weighted: Sequence[tuple[float, Additive]]) -> tuple[Additive, ...]:
    """The weighted sum, with each distinct term once."""
    if not weighted:
        return ()
    tables = np.concatenate([part.terms.table for _, part in weighted])
    distinct, sums = _summed(
        tables, np.concatenate([weight * part.coefficients for weight, part in weighted])
    )
    return (Additive(Terms(distinct), sums),)


def merge_products(weighted: Sequence[tuple[float, Products]]) -> tuple[Products, ...]:
    """The weighted sum, with each distinct term and product once, and no term that is not a factor."""
    if not weighted:
        return ()
    tables = np.concatenate(
        [np.column_stack([part.terms.table, part.mean])[part.factors] for _, part in weighted]
    )
    real = np.concatenate([part.factors for _, part in weighted]) != ONE
    factors = np.full(real.shape, ONE)
    terms, factors[real] = np.unique(tables[real], axis=0, return_inverse=True)
    coefficients = np.concatenate([weight * part.coefficients for weight, part in weighted])
    return (Products(Terms(terms[:, :-1]), terms[:, -1], *_summed(factors, coefficients)),)


def _summed(keys: NDArray[Any], coefficients: Floats) -> tuple[NDArray[Any], Floats]:
    distinct, which = np.unique(keys, axis=0, return_inverse=True)
    return distinct, np.asarray(np.bincount(which.ravel(), coefficients), np.float64)


def merge_levels(weighted: Sequence[tuple[float, LevelOffsets]]) -> tuple[LevelOffsets, ...]:
    totals: dict[int, Floats] = {}
    for weight, part in weighted:
        totals[part.column] = totals.get(part.column, 0) + weight * part.offsets
    return tuple(LevelOffsets(column, offsets) for column, offsets in sorted(totals.items()))
