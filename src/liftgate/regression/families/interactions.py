"""Which products of terms to add to a fit, judged by score tests against its residuals.

`ProductSearch` is forward selection, as in MARS, but one matrix product scores every candidate at once.
`screen_pure_interactions` covers its blind spot: features that matter together and not at all apart.
"""

import numpy as np

from liftgate.regression.arrays import Floats, Indices, Mask, Matrix
from liftgate.regression.basis import PIECEWISE, Basis
from liftgate.regression.families.ridge import GradientSums, margin_of
from liftgate.regression.sample import Sample
from liftgate.regression.terms import ONE

_MOST_FOUND = 20  # in one search; the refit costs the cube of the terms, and the next search can add more
_MOST_ALIKE = 2  # of the same features, in one search: neighbouring hinges give nearly the same product
_MOST_RANKED = 600  # candidates that pass; it bounds a Python loop, and leaves room for many duplicates
_SHARE_OF_BEST = 0.1  # of the best candidate's excess score; a weaker one may only echo it, and can wait
_VARIANCE_FLOOR = 0.1  # of the variance under independent factors; a subsample may miss a product's rows
_LINEAR_FAVOUR = 8  # in ranking factors: a linear term takes one place, where a curve's pieces take up to 8

# Penalties on a squared z-score. Each factor pays 2 log(its choices), about the largest of so many by chance.
_LEAST_CHOICES = 3  # so that even a factor with no rival pays about AIC's 2
_PIECE_PENALTY = 2  # for the choice of a knot, as AIC charges for a parameter
_TRIPLE_PENALTY = 4  # for extending a pair, as for two parameters: triples are less plausible beforehand

_MOST_IN_PAIRS, _MOST_IN_TRIPLES = 48, 24  # terms screened; the cost grows as their square and their cube
_SCREEN_MARGIN = 16  # over 2 log(tests); by the normal tail, noise then passes in under e⁻⁸ of screens
_LEAST_FLAG_VARIANCE = 0.08  # p(1 − p) at p = 9%; a few rows would decide the products of rarer flags


class ProductSearch:
    """One step of forward selection. Each parent (a term, or a pair in the fit) is tried with every term."""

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
        """The new products' factors and root mean squares, and the gradient of the basis with them.

        Gradients come from all of `sample`, and their variances from its subsample `small`.
        """
        totals = GradientSums(self.coefficients, len(self.basis.factors))
        gradients = np.zeros((len(self.parents), len(self.terms)))
        by_row = np.empty(len(sample), dtype=np.float32)
        for rows in self.basis.terms.blocks(len(sample)):
            block = sample.view(rows)
            design = self.basis.design(block.values)
            by_row[rows], parents = totals.add(design, block), design[self.parents]
            gradients += parents @ (parents[: len(self.terms)] * by_row[rows]).T
        squares = np.square(design := self.basis.design(small.values))[self.parents]
        variances = self._variances(squares, design, small) * len(sample) / len(small)
        parent, term = self._best(gradients**2 / variances)
        mean_squares = (squares[parent] * squares[term]).mean(axis=1, dtype=np.float64)
        if len(small) < len(sample) and len(parent):
            # The search favours just those products whose few rows the subsample missed. Fitted on its word,
            # one of them can throw a prediction out by a thousand standard deviations.
            mean_squares, exact = self._on_all_rows(parent, term, sample, by_row)
            holds = gradients[parent, term] ** 2 > exact * self._penalties()[parent, term]
            parent, term, mean_squares = parent[holds], term[holds], mean_squares[holds]
        sizes = np.sqrt(mean_squares)
        totals.extend(gradients[parent, term] / sizes)
        return self._factors(parent, term), sizes * self._divisors(parent), totals

    def _on_all_rows(
        self, parent: Indices, term: Indices, sample: Sample, by_row: Matrix
    ) -> tuple[Floats, Floats]:
        """A few candidates' mean squares, and the empirical variances of their gradients."""
        factors, count = self._factors(parent, term), len(parent)
        needed = np.isin(np.arange(len(self.basis)), factors)
        few = self.basis.with_products(factors, self._divisors(parent)).take(np.r_[needed, [True] * count])
        sums = np.zeros((2, count))
        for rows in few.terms.blocks(len(sample)):
            squares = np.square(few.design(sample.values[:, rows])[-count:])
            sums += squares.sum(axis=1), squares @ np.square(by_row[rows])
        return sums[0] / len(sample), sums[1]

    def _divisors(self, parent: Indices) -> Floats:
        """A parent that is a product was already divided by its own size."""
        return np.asarray(np.append(np.ones(len(self.basis.terms)), self.basis.sizes)[self.parents[parent]])

    def _variances(self, squares: Matrix, design: Matrix, small: Sample) -> Floats:
        """Of each candidate's gradient: the larger of the empirical (sandwich) and the model-based estimate.

        The first is too small where events are rare, and the second where tails are heavy.
        """
        gradient, hessian = small.derivatives(margin_of(self.coefficients, design))
        terms = squares[: len(self.terms)]
        empirical, modelled = (
            squares @ (terms * part.astype(np.float32)).T for part in (gradient**2, self.noise * hessian)
        )
        independent = np.outer(squares.mean(axis=1), terms.mean(axis=1)) * self.noise * hessian.sum()
        floor = _VARIANCE_FLOOR * independent + 1e-30  # never 0, since it divides
        return np.asarray(np.maximum(np.maximum(empirical, modelled), floor), dtype=np.float64)

    def _best(self, scores: Floats) -> tuple[Indices, Indices]:
        """The parents and terms whose squared z-scores exceed their penalties by most."""
        excess = scores - self._penalties()
        columns = np.append(self.basis.terms.column, ONE)
        known = {tuple(factors) for factors in self.basis.factors.tolist()}
        alike: dict[frozenset[int], int] = {}
        chosen = []
        passing = np.argwhere(excess > _SHARE_OF_BEST * excess.max(initial=0))
        for parent, term in passing[np.argsort(-excess[tuple(passing.T)], kind="stable")[:_MOST_RANKED]]:
            factors = tuple(
                sorted([*self.parent_factors[parent].tolist(), int(self.terms[term])], reverse=True)
            )
            features = frozenset(columns[list(factors)].tolist())
            distinct = len(features) == len(factors)
            if distinct and factors not in known and alike.get(features, 0) < _MOST_ALIKE:
                known.add(factors)
                alike[features] = alike.get(features, 0) + 1
                chosen.append((parent, term))
                if len(chosen) == _MOST_FOUND:
                    break
        parents, terms = np.array(chosen, dtype=np.intp).reshape(-1, 2).T
        return parents, terms

    def _penalties(self) -> Floats:
        """Parents × terms. A feature in the fit is chosen among those in it. The moderator is given."""
        basis, column = self.basis, self.basis.terms.column
        in_fit = np.isin(column, column[_in_use(basis, self.coefficients[1:])[: len(column)]])[self.terms]
        column, pieces = column[self.terms], basis.role[self.terms] == PIECEWISE
        choices = np.where(in_fit, len(np.unique(column[in_fit])), len(np.unique(column)))
        of_feature = np.where(column == basis.moderator, 0, 2 * np.log(np.maximum(choices, _LEAST_CHOICES)))
        of_term = of_feature + _PIECE_PENALTY * pieces
        pairs = len(self.parents) - len(self.terms)
        of_pair = np.full(pairs, _TRIPLE_PENALTY + 2 * np.log1p(pairs))
        return np.asarray(np.add.outer(np.append(of_term, of_pair), of_term))

    def _factors(self, parent: Indices, term: Indices) -> Indices:
        return np.asarray(-np.sort(-np.column_stack([self.parent_factors[parent], self.terms[term]])))


def _in_use(basis: Basis, coefficients: Floats) -> Mask:
    """The rows of the design that have a coefficient, or are factors of a product that has one."""
    used = np.asarray(coefficients != 0)
    factors = basis.factors[used[len(basis.terms) :]]
    used[factors[factors != ONE]] = True
    return used


def _worth_trying(basis: Basis, coefficients: Floats, most: int) -> Mask:
    """At most `most` terms to try as factors, ranked by their feature's sum of squared coefficients.

    Every linear term has a place if together they take no more than half; a curve's pieces must earn theirs.
    """
    column, pieces, terms = basis.terms.column, basis.role == PIECEWISE, len(basis.terms)
    alone = np.bincount(basis.group[:terms], coefficients[:terms] ** 2)[basis.group[:terms]]
    factors = np.append(column, len(basis.levels))[basis.factors]
    crossed = np.bincount(factors.ravel(), np.repeat(coefficients[terms:] ** 2, 3), len(basis.levels) + 1)
    strength = alone + crossed[column]
    # The 1e-12 lets a linear term that dropped out take a spare place.
    linear = np.inf if (~pieces).sum() <= most / 2 else _LINEAR_FAVOUR * strength + 1e-12
    rank = np.where(column == basis.moderator, np.inf, np.where(pieces, strength, linear))
    best = np.argsort(-rank, kind="stable")[:most]
    tried = np.zeros(len(basis), dtype=bool)
    tried[best[rank[best] > 0]] = True
    return tried


def screen_pure_interactions(sample: Sample, basis: Basis, coefficients: Floats, noise: float) -> Indices:
    """The pair or triple of linear terms with the most significant interaction that the fit lacks, or none.

    Each term gives two flags: above its mean, and far from its mean. Pairs of any flags and triples of the
    first kind are tested, which finds the likes of sign(a × b × c), where no feature or pair has any signal.
    """
    linear = np.flatnonzero(basis.role != PIECEWISE)
    linear = linear[np.argsort(-np.abs(coefficients[1:][linear]), kind="stable")[:_MOST_IN_PAIRS]]
    if len(linear) < 2:
        return linear[:0]
    gradient, hessian = sample.derivatives(basis.predictor(coefficients, sample.logit).margin(sample.values))
    centred = basis.terms.take(linear).expand(sample.values, basis.mean[linear])
    distance = np.abs(centred)
    flags = _standardised(np.vstack([centred > 0, distance > distance.mean(axis=1, keepdims=True)]))
    standard_error = np.sqrt(max(gradient @ gradient, noise * hessian.sum()))
    scored = flags * (gradient / standard_error).astype(np.float32)

    count = len(linear)
    first, second = np.triu_indices(2 * count, 1)
    tests = [(np.column_stack([first, second]) % count, (flags @ scored.T)[first, second])]
    count = min(count, _MOST_IN_TRIPLES)
    for low in range(count - 2):
        later = slice(low + 1, count)
        first, second = np.triu_indices(count - low - 1, 1)
        terms = np.column_stack([np.full(len(first), low), first + low + 1, second + low + 1])
        tests.append((terms, ((flags[later] * flags[low]) @ scored[later].T)[first, second]))

    needed = 2 * np.log(sum(len(z) for _, z in tests)) + _SCREEN_MARGIN
    passing = [(z[k] ** 2, linear[terms[k]]) for terms, z in tests for k in np.flatnonzero(z**2 > needed)]
    columns = np.append(basis.terms.column, ONE)
    crossed = [set(row) for row in columns[basis.factors[coefficients[len(columns) :] != 0]].tolist()]
    for _, terms in sorted(passing, key=lambda one: -one[0]):
        features = set(columns[terms].tolist())
        if len(features) == len(terms) and not any(features <= known for known in crossed):
            return np.asarray(terms)
    return linear[:0]


def _standardised(flags: Mask) -> Matrix:
    """With mean 0 and variance 1. A rare flag becomes all zeros."""
    share = (np.count_nonzero(flags, axis=1) / flags.shape[1]).astype(np.float32)[:, None]
    variance = share * (1 - share)
    centred: Matrix = flags - share
    centred *= (variance > _LEAST_FLAG_VARIANCE) / np.sqrt(np.maximum(variance, _LEAST_FLAG_VARIANCE))
    return centred
