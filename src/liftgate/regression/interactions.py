"""The search for products of terms. One matrix product scores every pair; trees would try them in turn."""

import numpy as np

from liftgate.regression.arrays import Floats, Indices, Mask, Matrix
from liftgate.regression.basis import BENDS, Basis
from liftgate.regression.ridge import GradientSums, margin_of
from liftgate.regression.sample import Sample
from liftgate.regression.terms import ONE

_MOST_FOUND = 20  # in one search
_MOST_ALIKE = 2  # of the same features, in one search


class Search:
    """A parent is a term or a product of two that is in the fit. It is tried with every term."""

    def __init__(self, basis: Basis, coefficients: Floats, noise: float, most_factors: int) -> None:
        tried = _worth_trying(basis, coefficients[1:], most_factors)
        self.kept = tried | _in_use(basis, coefficients[1:])
        self.basis, self.terms = basis.take(self.kept), np.flatnonzero(tried[self.kept])
        self.coefficients, self.noise = coefficients[np.append(True, self.kept)], noise
        pairs = np.flatnonzero(self.basis.factors[:, 2] == ONE)
        self.parents = np.append(self.terms, len(self.basis.terms) + pairs)
        alone = np.column_stack([self.terms, np.full(len(self.terms), ONE)])
        self.parent_factors = np.vstack([alone, self.basis.factors[pairs, :2]])

    def run(self, sample: Sample, small: Sample) -> tuple[Indices, Floats, GradientSums]:
        """New products' factors and root mean squares, and the pull on the basis with them."""
        totals = GradientSums(self.coefficients, len(self.basis.factors))
        pulls = np.zeros((len(self.parents), len(self.terms)))
        for rows in self.basis.terms.blocks(len(sample)):
            block = sample.view(rows)
            design = self.basis.design(block.values)
            pull, parents = totals.add(design, block), design[self.parents]
            pulls += parents @ (parents[: len(self.terms)] * pull).T
        squares = np.square(design := self.basis.design(small.values))[self.parents]
        variances = self._variances(squares, design, small) * len(sample) / len(small)
        parent, term = self._best(pulls**2 / variances)
        mean_squares = (squares[parent] * squares[term]).mean(axis=1, dtype=np.float64)
        if len(small) < len(sample):  # it may have missed a product's rows
            mean_squares = np.maximum(mean_squares, squares[parent].mean(axis=1) * squares[term].mean(axis=1))
        sizes = np.sqrt(mean_squares)
        totals.extend(pulls[parent, term] / sizes)
        # A parent that is a product was already divided by its own size.
        sizes *= np.append(np.ones(len(self.basis.terms)), self.basis.sizes)[self.parents[parent]]
        return self._factors(parent, term), sizes, totals

    def _variances(self, squares: Matrix, design: Matrix, small: Sample) -> Floats:
        """Of each product's pull. Residuals alone miss rare events, and the model alone heavy tails."""
        pull, weight = small.slopes(margin_of(self.coefficients, design))
        terms = squares[: len(self.terms)]
        seen, expected = (
            squares @ (terms * part.astype(np.float32)).T for part in (pull**2, self.noise * weight)
        )
        # The floor is for products whose rows the small sample missed.
        apart = np.outer(squares.mean(axis=1), terms.mean(axis=1)) * self.noise * weight.sum()
        return np.asarray(np.maximum(np.maximum(seen, expected), 0.1 * apart + 1e-30), dtype=np.float64)

    def _best(self, scores: Floats) -> tuple[Indices, Indices]:
        """The parents and terms whose squared z-scores beat the best that so many reach by chance."""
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
        matters = np.isin(column, column[_in_use(basis, self.coefficients[1:])[: len(column)]])[self.terms]
        column, bends = column[self.terms], basis.role[self.terms] == BENDS
        choices = np.where(matters, len(np.unique(column[matters])), len(np.unique(column)))
        price = np.where(column == basis.arm, 0, 2 * np.log(np.maximum(choices, 3))) + 2 * bends
        pairs = len(self.parents) - len(self.terms)
        return np.asarray(np.add.outer(np.append(price, np.full(pairs, 4 + 2 * np.log1p(pairs))), price))

    def _factors(self, parent: Indices, term: Indices) -> Indices:
        return np.asarray(-np.sort(-np.column_stack([self.parent_factors[parent], self.terms[term]])))


def _in_use(basis: Basis, coefficients: Floats) -> Mask:
    """The rows of the design that have a coefficient, or are factors of a product that has one."""
    used = np.asarray(coefficients != 0)
    factors = basis.factors[used[len(basis.terms) :]]
    used[factors[factors != ONE]] = True
    return used


def _worth_trying(basis: Basis, coefficients: Floats, most: int) -> Mask:
    """The terms to try as factors: those of the features that matter most, and others as straight lines."""
    column, bends, terms = basis.terms.column, basis.role == BENDS, len(basis.terms)
    alone = np.bincount(basis.group[:terms], coefficients[:terms] ** 2)[basis.group[:terms]]
    factors = np.append(column, len(basis.levels))[basis.factors]
    crossed = np.bincount(factors.ravel(), np.repeat(coefficients[terms:] ** 2, 3), len(basis.levels) + 1)
    strength = alone + crossed[column]
    straight = np.inf if (~bends).sum() <= most / 2 else 8 * strength + 1e-12
    rank = np.where(column == basis.arm, np.inf, np.where(bends, strength, straight))
    best = np.argsort(-rank, kind="stable")[:most]
    tried = np.zeros(len(basis), dtype=bool)
    tried[best[rank[best] > 0]] = True
    return tried
