"""A sum of one curve per feature, in which features that do not matter drop out."""

import numpy as np

from liftgate.learners.arrays import Floats, Indices
from liftgate.learners.basis import Basis
from liftgate.learners.predictor import Predictor, combine
from liftgate.learners.ridge import Quadratic, Ridge, first_approximation, fit_ridge, shrink
from liftgate.learners.sample import Sample
from liftgate.learners.terms import Additive, LevelEffects, level_codes

_CURVATURE_ROWS = 25_000  # enough to know how terms overlap; the pull on them always comes from every row
_MOST_TERMS = 320
_STRICTNESS = 2.0


def fit_additive(sample: Sample, basis: Basis) -> Predictor:
    basis = promising(sample, basis, _MOST_TERMS)
    return _fit(sample, basis, basis.group, _STRICTNESS)


def fit_linear(sample: Sample, basis: Basis) -> Predictor:
    """Ridge or logistic regression, with one penalty for all features."""
    basis = promising(sample, basis.straight(), 2 * _MOST_TERMS)
    return _fit(sample, basis, np.zeros(len(basis.terms), dtype=np.intp), 1.0)


def promising(sample: Sample, basis: Basis, most: int) -> Basis:
    """At most `most` terms: the groups that go most with the target, judged first alone and then together."""
    if len(basis.terms) <= most:
        return basis
    group, small = basis.group, sample.at_most(_CURVATURE_ROWS)
    sizes, margin = np.bincount(group), np.full(len(sample), sample.constant())
    chosen = np.zeros(len(sizes), dtype=bool)
    for room in (most // 3, most):
        score = np.bincount(group, basis.products(sample.values, sample.slopes(margin)[0]) ** 2)
        order = np.argsort(-np.where(chosen, np.inf, score), kind="stable")
        chosen[order[np.cumsum(sizes[order]) <= room]] = True
        kept = basis.take(chosen[group])
        if room < most:
            first = fit_ridge(kept.design(small.values), small, kept.group, 1.0)
            margin = as_predictor(kept, first.coefficients, sample.logit).margin(sample.values)
    return kept


def as_predictor(basis: Basis, coefficients: Floats, logit: bool) -> Predictor:
    """From an intercept and coefficients on the basis's design."""
    per_term = coefficients[1:] / basis.scale
    used = per_term != 0
    parts = (Additive(basis.terms.take(used), per_term[used]),) if used.any() else ()
    return Predictor(float(coefficients[0] - per_term @ basis.mean), logit, additives=parts)


def _fit(sample: Sample, basis: Basis, group: Indices, strictness: float) -> Predictor:
    small = sample.at_most(_CURVATURE_ROWS)
    near = first_approximation(basis.design(small.values), small, group)
    if len(small) < len(sample):
        near = _on_all_rows(near, shrink(near, group, 1.0), sample, small, basis)
    ridge = shrink(near, group, strictness)
    predictor = as_predictor(basis, ridge.coefficients, sample.logit)
    for column in basis.crowded:
        predictor = _with_levels(predictor, sample, column, basis.levels[column], ridge.noise)
    return predictor


def _on_all_rows(near: Quadratic, first: Ridge, sample: Sample, small: Sample, basis: Basis) -> Quadratic:
    """One exact gradient at the small sample's fit, with that sample's curvature scaled up."""
    margin = as_predictor(basis, first.coefficients, sample.logit).margin(sample.values)
    pull, weight = sample.slopes(margin)
    pulls = np.append(pull.sum(), basis.products(sample.values, pull))
    curvature = near.curvature * weight.sum() / near.curvature[0, 0]
    # A term that the small sample hardly saw must not look free to move.
    curvature[np.diag_indices(len(pulls))] += 2 * weight.sum() / len(small)
    return Quadratic(
        first.coefficients, pulls, curvature, None if sample.logit else sample.loss(margin), len(sample)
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
