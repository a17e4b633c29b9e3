"""Penalised splines: a curve for each feature, and products of features. What does not matter drops out."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from liftgate.regression.arrays import Floats, Indices
from liftgate.regression.basis import BENDS, Basis
from liftgate.regression.hidden import hidden_interaction
from liftgate.regression.interactions import Search
from liftgate.regression.predictor import Predictor, combine
from liftgate.regression.ridge import (
    GradientSums,
    Quadratic,
    approximate,
    first_approximation,
    fit_ridge,
    shrink,
)
from liftgate.regression.sample import Sample
from liftgate.regression.terms import ONE, LevelEffects, level_codes

_CURVATURE_ROWS = 12_000  # enough to know how terms overlap; the pull on them always comes from every row
_MOST_TERMS = 320
_HINT = 0.03  # a coefficient that wins its features a place in the search, and hardly moves the fit


@dataclass(frozen=True)
class Splines:
    basis: Basis
    coefficients: Floats  # the intercept first; 0 for a term that dropped out
    noise: float

    def predictor(self, sample: Sample) -> Predictor:
        predictor = self.basis.predictor(self.coefficients, sample.logit)
        for column in self.basis.crowded:
            predictor = _with_levels(predictor, sample, column, self.basis.levels[column], self.noise)
        return predictor


def fit_additive(sample: Sample, basis: Basis) -> Splines:
    basis = promising(sample, basis, _MOST_TERMS)
    return _fit(sample, basis, basis.group, _strictness(basis))


def fit_linear(sample: Sample, basis: Basis) -> Splines:
    """Ridge or logistic regression, with one penalty for all features."""
    basis = promising(sample, basis.straight(), 2 * _MOST_TERMS)
    return _fit(sample, basis, np.zeros(len(basis.terms), dtype=np.intp), 1.0)


def add_products(sample: Sample, fit: Splines, searches: int, most_factors: int) -> Splines:
    """Add the products of two or three terms that the residuals call for, and refit, until none is left."""
    small = sample.at_most(2 * _CURVATURE_ROWS)
    fit = _searched(sample, small, fit, searches, most_factors)
    for _ in range(searches):
        hidden = hidden_interaction(small, fit.basis, fit.coefficients, fit.noise)
        if not len(hidden):
            break
        hinted = _hinted(fit, hidden)
        grown = _searched(sample, small, hinted, searches, most_factors)
        if len(grown.basis) == len(hinted.basis):
            break
        fit = grown
    return fit


def _hinted(fit: Splines, terms: Indices) -> Splines:
    """With a slight product of each two of `terms`, for the search to build on."""
    basis = fit.basis
    middles = [_middle_bend(basis, term) for term in terms]
    pairs = {(max(pair), min(pair), ONE) for some in (terms, middles) for pair in combinations(some, 2)}
    factors = np.array(sorted(pairs))
    hinted = basis.with_products(factors, np.ones(len(factors)))
    return Splines(hinted, np.append(fit.coefficients, np.full(len(factors), _HINT)), fit.noise)


def _middle_bend(basis: Basis, term: int) -> int:
    """The term most like a step at the feature's median."""
    bends = np.flatnonzero((basis.role == BENDS) & (basis.terms.column == basis.terms.column[term]))
    return int(np.median(bends)) if len(bends) else term


def _searched(sample: Sample, small: Sample, fit: Splines, searches: int, most_factors: int) -> Splines:
    for _ in range(searches):
        search = Search(fit.basis, fit.coefficients, fit.noise, most_factors)
        factors, sizes, totals = search.run(sample, small)
        if not len(factors) and len(sample) <= _CURVATURE_ROWS:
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


def promising(sample: Sample, basis: Basis, most: int) -> Basis:
    """At most `most` terms: the groups that go most with the target, judged first alone and then together."""
    if len(basis.terms) <= most:
        return basis
    group, small = basis.group, sample.at_most(_CURVATURE_ROWS)
    sizes, margin = np.bincount(group), np.full(len(sample), sample.constant())
    chosen = np.zeros(len(sizes), dtype=bool)
    for room in (most // 3, most):
        score = np.bincount(group, basis.pulls(sample.values, sample.slopes(margin)[0]) ** 2)
        order = np.argsort(-np.where(chosen, np.inf, score), kind="stable")
        chosen[order[np.cumsum(sizes[order]) <= room]] = True
        kept = basis.take(chosen[group])
        if room < most:
            first = fit_ridge(kept.design(small.values), small, kept.group, 1.0)
            margin = kept.predictor(first.coefficients, sample.logit).margin(sample.values)
    return kept


def _strictness(basis: Basis) -> float:
    """The more features there are, the more of them look useful by chance."""
    return float(2 + 2 * np.log(max(len(basis.levels) / 40, 1)))


def _fit(sample: Sample, basis: Basis, group: Indices, strictness: float) -> Splines:
    small = sample.at_most(_CURVATURE_ROWS)
    near = first_approximation(basis.design(small.values), small, group)
    if len(small) < len(sample):
        at = shrink(near, group, 1.0).coefficients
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
    """The exact gradient, with a small sample's curvature."""
    curvature = near.curvature * totals.weight / near.curvature[0, 0]
    # A product can rest on so few rows that the small sample misses them.
    products = np.arange(len(curvature) - len(totals.curvature), len(curvature))
    curvature[products, products] = np.maximum(curvature[products, products], totals.curvature)
    # A term that the small sample hardly saw must not look free to move.
    curvature[np.diag_indices(len(curvature))] += 2 * totals.weight / near.rows
    return Quadratic(
        totals.at, totals.pull, curvature, None if near.squares is None else totals.squares, rows
    )


def _with_levels(predictor: Predictor, sample: Sample, column: int, levels: int, noise: float) -> Predictor:
    """Add each level's mean residual, shrunk by as much as makes all of them most likely."""
    codes = level_codes(sample.values[column], levels)
    pull, weight = (
        np.bincount(codes, part, levels + 1) for part in sample.slopes(predictor.margin(sample.values))
    )
    ratios = np.geomspace(0.01, 1000, 30)[:, None] * (weight > 0).sum() / weight.sum()
    evidence = (pull**2 / noise * ratios / (1 + ratios * weight) - np.log1p(ratios * weight)).sum(axis=1)
    if evidence.max() < 4:
        return predictor
    effects = pull / (weight + 1 / ratios[evidence.argmax()])
    part = LevelEffects(column, np.clip(effects, -3, 3) if sample.logit else effects)
    return combine([(1, predictor), (1, Predictor(0, sample.logit, levels=(part,)))])
