"""Penalised linear splines: a curve for each feature, and products of terms.

Each group of terms has a penalty of its own, so what does not matter drops out.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from liftgate.regression.arrays import Floats, Indices, in_threads
from liftgate.regression.basis import PIECEWISE, Basis
from liftgate.regression.families.interactions import ProductSearch, screen_pure_interactions
from liftgate.regression.families.ridge import (
    GradientSums,
    Quadratic,
    approximate,
    first_approximation,
    fit_ridge,
    shrink,
)
from liftgate.regression.predictor import Predictor, combine
from liftgate.regression.regressor import FoldFits, Folds
from liftgate.regression.sample import Sample
from liftgate.regression.terms import ONE, LevelOffsets, level_codes

_HESSIAN_ROWS = 12_000  # the Hessian costs rows × terms², so a subsample gives it; gradients use all rows
_SEARCH_ROWS = 2 * _HESSIAN_ROWS  # likewise with products, which rest on fewer rows than terms do
_MOST_TERMS = 320  # bounds the Hessian's cost, and leaves its subsample over 30 rows for each term
_MOST_LINEAR_TERMS = 2 * _MOST_TERMS  # with one penalty for all, many weak terms help and do not overfit
_PSEUDO_ROWS = 2  # added to a subsampled Hessian's diagonal, so that a term it hardly saw is not free to move
_HINT = 0.03  # a coefficient that wins its features a place in the search, and hardly moves the fit
_AIC = 2  # the squared z-score from which a coefficient is expected to lower the prediction error
_FEW_FEATURES = 40  # up to which AIC's threshold serves; a lower one keeps more noise, a higher less signal

# The variances tried for a random intercept, against that of an average level's mean: from pooling the levels
# almost wholly to hardly at all, in steps of about 1.5 times.
_VARIANCE_RATIOS = np.geomspace(0.01, 1000, 30)
_LEAST_EVIDENCE = 4  # twice the log likelihood ratio: about χ² on one degree of freedom, at 5%
_LONGEST_STEP = 3  # in log-odds; a level's offset is one Newton step, which overshoots for a rare target


class LinearRegressor:
    """Ridge or logistic regression, with one penalty for all features."""

    def fit(self, folds: Folds) -> FoldFits:
        basis = folds.features.basis
        return folds.fit_each(lambda _, train: fit_linear(train, basis).predictor(train))


class AdditiveRegressor:
    """A generalised additive model: a piecewise-linear curve for each feature."""

    def fit(self, folds: Folds) -> FoldFits:
        return folds.once(_additive_fits)


class SplineRegressor:
    """The additive model, and the products of two or three terms that its residuals call for."""

    def fit(self, folds: Folds) -> FoldFits:
        curves, searches, factors = folds.once(_curves), folds.effort.searches, folds.effort.factors
        return folds.fit_each(
            lambda fold, train: add_products(train, curves[fold], searches, factors).predictor(train)
        )


@dataclass(frozen=True)
class Splines:
    basis: Basis
    coefficients: Floats  # the intercept first; 0 for a term that dropped out
    noise: float  # the residual variance

    def predictor(self, sample: Sample) -> Predictor:
        predictor = self.basis.predictor(self.coefficients, sample.logit)
        for column in self.basis.crowded:
            predictor = _with_levels(predictor, sample, column, self.basis.levels[column], self.noise)
        return predictor


def _curves(folds: Folds) -> list[Splines]:
    basis = folds.features.basis
    return in_threads(lambda split: fit_additive(split[0], basis), folds.splits)


def _additive_fits(folds: Folds) -> FoldFits:
    curves = folds.once(_curves)
    return folds.fit_each(lambda fold, train: curves[fold].predictor(train))


def fit_additive(sample: Sample, basis: Basis) -> Splines:
    basis = screen_terms(sample, basis, _MOST_TERMS)
    return _fit(sample, basis, basis.group, _strictness(basis))


def fit_linear(sample: Sample, basis: Basis) -> Splines:
    basis = screen_terms(sample, basis.linear(), _MOST_LINEAR_TERMS)
    return _fit(sample, basis, np.zeros(len(basis.terms), dtype=np.intp), 1.0)


def add_products(sample: Sample, fit: Splines, searches: int, most_factors: int) -> Splines:
    """Add the products of two or three terms that the residuals call for, and refit, until none is left."""
    small = sample.at_most(_SEARCH_ROWS)
    fit = _searched(sample, small, fit, searches, most_factors)
    for _ in range(searches):
        pure = screen_pure_interactions(small, fit.basis, fit.coefficients, fit.noise)
        if not len(pure):
            break
        hinted = _hinted(fit, pure)
        grown = _searched(sample, small, hinted, searches, most_factors)
        if len(grown.basis) == len(hinted.basis):
            break
        fit = grown
    return fit


def _hinted(fit: Splines, terms: Indices) -> Splines:
    """With a slight product of each two of `terms`, for the search to build on."""
    basis = fit.basis
    middles = [_middle_piece(basis, term) for term in terms]
    pairs = {(max(pair), min(pair), ONE) for some in (terms, middles) for pair in combinations(some, 2)}
    factors = np.array(sorted(pairs))
    hinted = basis.with_products(factors, np.ones(len(factors)))
    return Splines(hinted, np.append(fit.coefficients, np.full(len(factors), _HINT)), fit.noise)


def _middle_piece(basis: Basis, term: int) -> int:
    """The term most like a step at the feature's median."""
    pieces = np.flatnonzero((basis.role == PIECEWISE) & (basis.terms.column == basis.terms.column[term]))
    return int(np.median(pieces)) if len(pieces) else term


def _searched(sample: Sample, small: Sample, fit: Splines, searches: int, most_factors: int) -> Splines:
    for _ in range(searches):
        search = ProductSearch(fit.basis, fit.coefficients, fit.noise, most_factors)
        factors, sizes, totals = search.run(sample, small)
        if not len(factors) and len(sample) <= _HESSIAN_ROWS:
            break
        basis = search.basis.with_products(factors, sizes)
        near = approximate(basis.design(small.values), small, totals.at)
        if len(small) < len(sample):
            near = _scaled_up(near, totals, len(sample))
        ridge = shrink(near, basis.group, _strictness(basis))
        whole = fit.basis.with_products(np.append(np.flatnonzero(search.kept), ONE)[factors], sizes)
        coefficients = np.zeros(len(whole) + 1)
        coefficients[np.r_[True, search.kept, np.ones(len(factors), dtype=bool)]] = ridge.coefficients
        fit = Splines(whole, coefficients, ridge.noise)
        if not len(factors):
            break
    return fit


def screen_terms(sample: Sample, basis: Basis, most: int) -> Basis:
    """At most `most` terms, by iterated sure independence screening.

    The groups most correlated with the target take a third of the places. The rest go by correlation with the
    residuals of a fit on those, so that near copies of one strong feature cannot take them all.
    """
    if len(basis.terms) <= most:
        return basis
    group, small = basis.group, sample.at_most(_HESSIAN_ROWS)
    sizes, margin = np.bincount(group), np.full(len(sample), sample.constant())
    chosen = np.zeros(len(sizes), dtype=bool)
    for room in (most // 3, most):
        score = np.bincount(group, basis.gradient(sample.values, sample.derivatives(margin)[0]) ** 2)
        order = np.argsort(-np.where(chosen, np.inf, score), kind="stable")
        chosen[order[np.cumsum(sizes[order]) <= room]] = True
        kept = basis.take(chosen[group])
        if room < most:
            first = fit_ridge(kept.design(small.values), small, kept.group)
            margin = kept.predictor(first.coefficients, sample.logit).margin(sample.values)
    return kept


def _strictness(basis: Basis) -> float:
    """AIC's threshold, growing as 2 log(features), as the largest squared z-score of noise does."""
    return float(_AIC + 2 * np.log(max(len(basis.levels) / _FEW_FEATURES, 1)))


def _fit(sample: Sample, basis: Basis, group: Indices, strictness: float) -> Splines:
    small = sample.at_most(_HESSIAN_ROWS)
    near = first_approximation(basis.design(small.values), small, group)
    if len(small) < len(sample):
        at = shrink(near, group).coefficients
        near = _scaled_up(near, _totals(sample, basis, at), len(sample))
    ridge = shrink(near, group, strictness)
    return Splines(basis, ridge.coefficients, ridge.noise)


def _totals(sample: Sample, basis: Basis, at: Floats) -> GradientSums:
    totals = GradientSums(at)
    for rows in basis.terms.blocks(len(sample)):
        block = sample.view(rows)
        totals.add(basis.design(block.values), block)
    return totals


def _scaled_up(near: Quadratic, totals: GradientSums, rows: int) -> Quadratic:
    """The exact gradient, with a subsample's Hessian scaled to all rows."""
    hessian = near.hessian * totals.intercept_hessian / near.hessian[0, 0]
    # A product can rest on so few rows that the subsample misses them.
    products = np.arange(len(hessian) - len(totals.diagonal), len(hessian))
    hessian[products, products] = np.maximum(hessian[products, products], totals.diagonal)
    hessian[np.diag_indices(len(hessian))] += _PSEUDO_ROWS * totals.intercept_hessian / near.rows
    return Quadratic(
        totals.at, totals.gradient, hessian, None if near.squares is None else totals.squares, rows
    )


def _with_levels(predictor: Predictor, sample: Sample, column: int, levels: int, noise: float) -> Predictor:
    """Add a random intercept for each level, with the variance that maximises the marginal likelihood."""
    codes = level_codes(sample.values[column], levels)
    gradient, hessian = (
        np.bincount(codes, part, levels + 1) for part in sample.derivatives(predictor.margin(sample.values))
    )
    ratios = _VARIANCE_RATIOS[:, None] * (hessian > 0).sum() / hessian.sum()
    by_level = gradient**2 / noise * ratios / (1 + ratios * hessian) - np.log1p(ratios * hessian)
    evidence = by_level.sum(axis=1)
    if evidence.max() < _LEAST_EVIDENCE:
        return predictor
    offsets = gradient / (hessian + 1 / ratios[evidence.argmax()])
    part = LevelOffsets(column, np.clip(offsets, -_LONGEST_STEP, _LONGEST_STEP) if sample.logit else offsets)
    return combine([(1, predictor), (1, Predictor(0, sample.logit, levels=(part,)))])
