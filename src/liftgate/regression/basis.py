"""Which terms stand for each feature. It looks at the features alone, so every fold and target shares it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from liftgate.regression.arrays import Floats, Indices, Mask, Matrix, thinned
from liftgate.regression.predictor import Predictor
from liftgate.regression.terms import (
    HINGE,
    LEVEL,
    MISSING,
    ONE,
    Additive,
    Products,
    Terms,
    level_codes,
    merge_products,
    multiply,
)

_SAMPLE_ROWS = 20_000  # that place the knots and give the moments; a tail then holds up to 100
_MOST_LEVELS = 24  # with a term each, which widens every design; the rest share a random intercept
_LEAST_ROWS = 5  # behind any term; fewer would only fit their own noise
_TAIL = 0.005  # the share of rows past an outer quantile, which may be outliers; a rarer level gets no term
_REACH = 1 / 4  # of the range between the outer quantiles: how far past them a curve goes before it flattens
_FEW_LEVELS = 3  # too few to estimate the variance of a random intercept
_LEAST_VARIANCE = 1e-6  # of a group of terms, which lie in [0, 1]; a constant one must not divide by 0
_NARROWEST, _WIDEST = 1e-30, 1e38  # of a hinge, so that its width and the inverse fit in single precision

# A feature's terms fall into groups, each of which is kept or dropped as a whole:
# its line or its levels, its indicator of missing values, and the pieces of its curve.
LINEAR, GAP, PIECEWISE = _ROLES = range(3)
_Term = tuple[int, tuple[float, float, float, float, float]]


@dataclass(frozen=True)
class Basis:
    levels: tuple[int, ...]  # by column; 0 for a number
    terms: Terms
    role: Indices  # by term: LINEAR, GAP or PIECEWISE
    mean: Floats
    scale: Floats  # dividing by it gives each group of terms a total variance of 1
    crowded: tuple[int, ...]  # categories with levels that have no term
    moderator: int | None = None  # a column that is expected beforehand to interact with the others
    factors: Indices = field(default_factory=lambda: np.empty((0, 3), dtype=np.intp))  # of each product
    sizes: Floats = field(default_factory=lambda: np.empty(0))  # what each product is divided by

    @classmethod
    def of(cls, values: Matrix, levels: Sequence[int], hinges: int, moderator: int | None = None) -> Self:
        """`hinges` is the most pieces into which a number's range is cut."""
        sample = np.ascontiguousarray(values[:, thinned(values.shape[1], _SAMPLE_ROWS)])
        found: list[_Term] = []
        for column, count in enumerate(levels):
            given = sample[column]
            found += _level_terms(column, given, count) if count else _number_terms(column, given, hinges)
            if _LEAST_ROWS <= np.isnan(given).sum() <= len(given) - _LEAST_ROWS:
                found.append((GAP, (MISSING, column, 0, 0, 0)))
        terms = Terms.of([term for _, term in found])
        role = np.array([role for role, _ in found], dtype=np.intp)
        mean, variance = _moments(terms, sample)
        group = len(_ROLES) * terms.column + role
        scale = np.sqrt(np.maximum(np.bincount(group, variance)[group], _LEAST_VARIANCE))
        with_terms = np.bincount(terms.column[role == LINEAR], minlength=len(levels))
        crowded = tuple(
            column for column, count in enumerate(levels) if count > max(with_terms[column] + 1, _FEW_LEVELS)
        )
        return cls(tuple(levels), terms, role, mean, scale, crowded, moderator)

    def __len__(self) -> int:
        """The rows of the design."""
        return len(self.terms) + len(self.factors)

    @property
    def group(self) -> Indices:
        """By row of the design. A product is a group of its own."""
        of_terms = np.unique(len(_ROLES) * self.terms.column + self.role, return_inverse=True)[1]
        return np.append(of_terms, of_terms.max(initial=-1) + 1 + np.arange(len(self.factors)))

    def take(self, kept: Mask) -> Self:
        """Some rows of the design, among them the factors of each product that is kept."""
        terms, products = kept[: len(self.terms)], kept[len(self.terms) :]
        place = np.append(np.cumsum(terms) - 1, ONE)
        return replace(
            self,
            terms=self.terms.take(terms),
            role=self.role[terms],
            mean=self.mean[terms],
            scale=self.scale[terms],
            factors=place[self.factors[products]],
            sizes=self.sizes[products],
        )

    def linear(self) -> Self:
        """Without the pieces of curves: what a linear model sees."""
        return self.take(self.role != PIECEWISE)

    def with_products(self, factors: Indices, sizes: Floats) -> Self:
        return replace(self, factors=np.vstack([self.factors, factors]), sizes=np.append(self.sizes, sizes))

    def design(self, values: Matrix) -> Matrix:
        """The terms and then the products, by rows, centred and scaled."""
        design = self.terms.expand(values, self.mean, self.scale)
        if not len(self.factors):
            return design
        return np.vstack([design, multiply(design, self.factors) / self.sizes.astype(np.float32)[:, None]])

    def gradient(self, values: Matrix, by_row: Floats) -> Floats:
        """Of the coefficients, from the rows' gradients: `design(values) @ by_row`, a block at a time."""
        total, single = np.zeros(len(self)), by_row.astype(np.float32)
        for rows in self.terms.blocks(len(by_row)):
            total += self.design(values[:, rows]) @ single[rows]
        return total

    def predictor(self, coefficients: Floats, logit: bool) -> Predictor:
        """From an intercept and coefficients on the design."""
        per_term = coefficients[1 : len(self.terms) + 1] / self.scale
        scales = np.append(self.scale, 1)[self.factors].prod(axis=1) * self.sizes
        per_product = coefficients[len(self.terms) + 1 :] / scales
        terms, products = per_term != 0, per_product != 0
        crossed = Products(self.terms, self.mean, self.factors[products], per_product[products])
        return Predictor(
            float(coefficients[0] - per_term @ self.mean),
            logit,
            (Additive(self.terms.take(terms), per_term[terms]),) if terms.any() else (),
            merge_products([(1, crossed)] if products.any() else []),
        )


def _number_terms(column: int, values: Matrix, hinges: int) -> Iterator[_Term]:
    known = np.sort(values[~np.isnan(values)]).astype(np.float64)
    if len(known) < _LEAST_ROWS or known[0] == known[-1]:
        return
    places = np.linspace(_TAIL, 1 - _TAIL, hinges + 1)
    knots = np.unique(known[np.rint(places * (len(known) - 1)).astype(np.intp)])
    if len(knots) == 1:
        knots = known[[0, -1]]
    reach = (knots[-1] - knots[0]) * _REACH
    knots[[0, -1]] = np.clip(known[[0, -1]], knots[0] - reach, knots[-1] + reach).astype(np.float32)
    if not _NARROWEST < knots[-1] - knots[0] < _WIDEST:
        return
    fill = known[len(known) // 2]
    yield LINEAR, (HINGE, column, knots[0], knots[-1], fill)
    if len(knots) > 2:
        for low, high in pairwise(knots):
            if high - low > _NARROWEST:
                yield PIECEWISE, (HINGE, column, low, high, fill)


def _level_terms(column: int, values: Matrix, levels: int) -> Iterator[_Term]:
    counts = np.bincount(level_codes(values, levels), minlength=levels + 1)[:levels]
    # Of two levels, one says it all.
    most = 1 if np.count_nonzero(counts) == 2 and counts.sum() == len(values) else _MOST_LEVELS
    for code in np.sort(np.argsort(-counts, kind="stable")[:most]):
        if max(_LEAST_ROWS, _TAIL * len(values)) <= counts[code] < len(values):
            yield LINEAR, (LEVEL, column, code, code, 0)


def _moments(terms: Terms, values: Matrix) -> tuple[Floats, Floats]:
    sums, squares = np.zeros(len(terms)), np.zeros(len(terms))
    for rows in terms.blocks(values.shape[1]):
        block = terms.expand(values[:, rows])
        sums += block.sum(axis=1)
        squares += np.einsum("ij,ij->i", block, block)
    mean = sums / values.shape[1]
    return mean, squares / values.shape[1] - mean**2
