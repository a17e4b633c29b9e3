"""The search for products of terms. One matrix product scores every pair, where trees would try them in turn."""

from dataclasses import dataclass

import numpy as np

from liftgate.learners.arrays import Floats, Indices, Mask, Matrix
from liftgate.learners.basis import BENDS, Basis
from liftgate.learners.ridge import Ridge, Totals, margin_of
from liftgate.learners.sample import Sample
from liftgate.learners.terms import ONE

_MOST_FOUND = 20  # in one search
_MOST_ALIKE = 2  # of the same features, in one search


@dataclass(frozen=True)
class Found:
    factors: Indices  # products × 3
    sizes: Floats  # the root mean square of each product
    totals: Totals  # on the search's basis with these products


class Search:
    """A parent is a term or a product of two that is in the fit. It is tried with every term."""

    def __init__(self, basis: Basis, ridge: Ridge, most_factors: int) -> None:
        kept, self.terms = _worth_keeping(basis, ridge, most_factors)
        self.basis, self.noise = basis.take(kept), ridge.noise
        self.coefficients = ridge.coefficients[np.append(True, kept)]
        pairs = np.flatnonzero(self.basis.factors[:, 2] == ONE)
        self.parents = np.append(self.terms, len(self.basis.terms) + pairs)
        alone = np.column_stack([self.terms, np.full(len(self.terms), ONE)])
        self.parent_factors = np.vstack([alone, self.basis.factors[pairs, :2]])

    def run(self, sample: Sample, small: Sample) -> Found:
        totals, pulls = Totals(self.coefficients), np.zeros((len(self.parents), len(self.terms)))
        for rows in self.basis.terms.blocks(len(sample)):
            block = sample.view(rows)
            design = self.basis.design(block.values)
            pull, parents = totals.add(design, block), design[self.parents]
            pulls += parents @ (parents[: len(self.terms)] * pull).T
        squares = np.square(design := self.basis.design(small.values))[self.parents]
        variances = self._variances(squares, design, small) * len(sample) / len(small)
        parent, term = self._best(pulls**2 / variances)
        sizes = np.sqrt((squares[parent] * squares[term]).mean(axis=1, dtype=np.float64))
        totals.extend(pulls[parent, term] / sizes)
        return Found(self._factors(parent, term), sizes, totals)

    def _variances(self, squares: Matrix, design: Matrix, small: Sample) -> Floats:
        """Of each product's pull. Residuals alone miss rare events, and the model alone misses heavy tails."""
        pull, weight = small.slopes(margin_of(self.coefficients, design))
        terms = squares[: len(self.terms)]
        seen, expected = (
            squares @ (terms * part.astype(np.float32)).T for part in (pull**2, self.noise * weight)
        )
        # The floor is for products whose rows the small sample missed.
        apart = np.outer(squares.mean(axis=1), terms.mean(axis=1)) * self.noise * weight.sum()
        return np.asarray(np.maximum(np.maximum(seen, expected), 0.1 * apart + 1e-30), dtype=np.float64)

    def _best(self, scores: Floats) -> tuple[Indices, Indices]:
        """The parents and terms whose squared z-scores beat what the best of so many would reach by chance."""
        excess = scores - self._prices()
        columns = np.append(self.basis.terms.column, ONE)
        known = {tuple(factors) for factors in self.basis.factors.tolist()}
        alike: dict[frozenset[int], int] = {}
        chosen = []
        passing = np.argwhere(excess > 0.1 * excess.max(initial=0))
        for parent, term in passing[np.argsort(-excess[tuple(passing.T)], kind="stable")[:600]]:
            factors = tuple(
                sorted([*self.parent_factors[parent].tolist(), int(self.terms[term])], reverse=True)
            )
            features = frozenset(columns[list(factors)].tolist())
            if len(features) == 3 and factors not in known and alike.get(features, 0) < _MOST_ALIKE:
                known.add(factors)
                alike[features] = alike.get(features, 0) + 1
                chosen.append((parent, term))
                if len(chosen) == _MOST_FOUND:
                    break
        parents, terms = np.array(chosen, dtype=np.intp).reshape(-1, 2).T
        return parents, terms

    def _prices(self) -> Floats:
        """Each factor costs twice the log of the choices that it was picked from. The arm is no choice."""
        basis, column = self.basis, self.basis.terms.column
        matters = np.isin(column, column[self.coefficients[1 : len(column) + 1] != 0])[self.terms]
        column, bends = column[self.terms], basis.role[self.terms] == BENDS
        choices = np.where(matters, len(np.unique(column[matters])), len(np.unique(column)))
        price = np.where(column == basis.arm, 0, 2 * np.log(np.maximum(choices, 3))) + 2 * bends
        pairs = len(self.parents) - len(self.terms)
        return np.asarray(np.add.outer(np.append(price, np.full(pairs, 4 + 2 * np.log1p(pairs))), price))

    def _factors(self, parent: Indices, term: Indices) -> Indices:
        return np.asarray(-np.sort(-np.column_stack([self.parent_factors[parent], self.terms[term]])))


def _worth_keeping(basis: Basis, ridge: Ridge, most_factors: int) -> tuple[Mask, Indices]:
    """Which of the design's rows to keep, and which of those to try as factors.

    A feature that does nothing alone may still be a factor, but only as a straight line.
    """
    terms, group = len(basis.terms), basis.group
    kept = ridge.coefficients[1:] != 0
    strength = np.bincount(group, ridge.coefficients[1:] ** 2)[group][:terms]
    rank = np.where(
        basis.role == BENDS,
        strength,
        np.inf if (basis.role != BENDS).sum() < most_factors / 2 else 8 * strength + 1e-12,
    )
    rank[basis.terms.column == basis.arm] = np.inf
    tried = np.zeros(terms, dtype=bool)
    tried[np.argsort(-rank, kind="stable")[:most_factors]] = True
    tried &= rank > 0
    needed = basis.factors[kept[terms:]].ravel()
    kept[:terms] |= tried
    kept[needed[needed != ONE]] = True
    return kept, np.flatnonzero(tried[kept[:terms]])
