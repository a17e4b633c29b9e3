"""Ridge on radial basis function (RBF) features, in a metric learned from the data.

Each pass fits the ridge, and takes the average outer product of the fit's gradients as the next metric: the
recursive feature machine of Radhakrishnan and others, with the Nyström approximation of a Gaussian kernel.
"""

import numpy as np

from liftgate.regression.arrays import Floats, Matrix, thinned
from liftgate.regression.basis import Basis
from liftgate.regression.families.ridge import fit_ridge
from liftgate.regression.families.splines import AdditiveRegressor, screen_terms
from liftgate.regression.predictor import Predictor, combine
from liftgate.regression.regressor import FoldFits, Folds
from liftgate.regression.sample import Sample
from liftgate.regression.terms import Radial, log_rbf, rbf_features

# Fitting costs rows × (centres + directions)², and scoring rows × directions × (terms + centres).
_CENTRES = 64  # more would resolve finer shapes, at that cost
_MOST_TERMS = 48  # a metric has terms²/2 entries to learn, so the weaker terms are screened out
_MOST_DIRECTIONS = 24  # of the metric; so few centres could not cover more dimensions
_MOST_ROWS = 60_000  # in the last pass: hundreds for each coefficient, in a design that is held whole
_METRIC_ROWS = 8_000  # in the earlier passes, which need only find the directions
_MOMENT_ROWS = 1000  # behind a variance or a mean outer product: a standard error near 5%, on normal data
_POOL_ROWS = 2000  # among which a centre's neighbours are sought; the cost is centres × these
_ROWS_PER_CENTRE = 5  # averaged, so that a saved model holds no row; more would pull centres inwards
_ROWS_PER_SEED = 4  # at least, in the pool, so that the centres of a small table differ
_PASSES = 3  # one from the additive model's metric and two that refine it; each costs a whole fit

_SPREAD = 1.0  # the projected rows' total variance, in bandwidths²: two typical rows have a kernel of 1/e
_POWER = 0.5  # of the metric's eigenvalues; under 1, a noisy pass does not shut out the weaker directions
_DIAGONAL = 0.5  # how far the next metric is shrunk to its diagonal, since its other entries are noisier
_LEAST_STRENGTH = 0.01  # of the leading direction's; a weaker one adds next to nothing to a distance
_LEAST_RELEVANCE = 0.01  # of the mean; keeps in play a feature that matters only in interactions
_LEAST_EIGENVALUE = 1e-5  # of the centres' kernel, against its largest: smaller ones amplify float32 rounding


class KernelRegressor:
    """Kernel ridge, whose first metric favours the features that the additive model uses."""

    def fit(self, folds: Folds) -> FoldFits:
        guides, basis = AdditiveRegressor().fit(folds).models, folds.features.basis
        return folds.fit_each(lambda fold, train: _fit_kernel(train, basis, guides[fold]))


def _fit_kernel(sample: Sample, basis: Basis, guide: Predictor) -> Predictor:
    basis = screen_terms(sample, basis.linear(), _MOST_TERMS)
    if len(sample) < _ROWS_PER_SEED * _ROWS_PER_CENTRE or not len(basis.terms):
        return Predictor(sample.constant(), sample.logit)
    small = sample.at_most(_METRIC_ROWS)
    design = basis.design(small.values)
    metric = np.diag(_relevance(guide, small, basis))
    for _ in range(_PASSES - 1):
        fitted, metric = _fit_pass(small, basis, design, metric)
        if not fitted.radials and len(small) == len(sample):
            return fitted
    sample = sample.at_most(_MOST_ROWS)
    return _fit_pass(sample, basis, basis.design(sample.values), metric)[0]


def _relevance(guide: Predictor, sample: Sample, basis: Basis) -> Floats:
    """By term, the variance of its feature's curve in the guide. Positive even if the guide is a constant."""
    values = sample.at_most(_MOMENT_ROWS).values
    variance = np.zeros(len(values))
    for part in guide.additives:
        curves = np.zeros(values.shape)
        np.add.at(curves, part.terms.column, part.coefficients[:, None] * part.terms.expand(values))
        variance += curves.var(axis=1)
    return np.asarray(variance[basis.terms.column] + _LEAST_RELEVANCE * variance.mean() + 1e-12)


def _fit_pass(sample: Sample, basis: Basis, design: Matrix, metric: Floats) -> tuple[Predictor, Floats]:
    """The fit in this metric, a linear part plus RBF features with a penalty each, and the next metric."""
    projection = _projection(metric, design)
    points = projection @ design
    centres = _centres(points)
    whitening = _whitening(centres)
    kernel = rbf_features(centres, points)
    features = np.vstack([points, whitening @ kernel], dtype=np.float32)
    offsets = features.mean(axis=1, dtype=np.float64)
    group = (np.arange(len(features)) >= len(points)).astype(np.intp)
    ridge = fit_ridge(features - offsets.astype(np.float32)[:, None], sample, group)
    slopes, by_centre = ridge.coefficients[1:][group == 0], ridge.coefficients[1:][group == 1] @ whitening

    intercept = ridge.coefficients[0] - ridge.coefficients[1:] @ offsets
    linear = basis.predictor(np.append(intercept, slopes @ projection), sample.logit)
    on_terms = projection / basis.scale
    shifted = centres + on_terms @ basis.mean
    radial = Radial(basis.terms, on_terms, shifted, by_centre)
    curved = Predictor(0, sample.logit, radials=(radial,) if by_centre.any() else ())

    some = thinned(len(sample), _MOMENT_ROWS)
    parts = by_centre[:, None] * kernel[:, some]
    gradients = projection.T @ (slopes[:, None] + centres.T @ parts - points[:, some] * parts.sum(axis=0))
    outer = gradients @ gradients.T
    following = (1 - _DIAGONAL) * outer + _DIAGONAL * np.diag(outer.diagonal())
    return combine([(1, linear), (1, curved)]), following if outer.any() else metric


def _projection(metric: Floats, design: Matrix) -> Floats:
    """Directions × terms, such that the kernel has a bandwidth of 1 on the projected rows."""
    strengths, directions = np.linalg.eigh(metric)
    strengths = np.maximum(strengths[::-1][:_MOST_DIRECTIONS] / strengths[-1], 0) ** _POWER
    kept = np.flatnonzero(strengths > _LEAST_STRENGTH)
    projection = np.sqrt(strengths[kept])[:, None] * directions[:, ::-1][:, kept].T
    spread = (projection @ design[:, thinned(design.shape[1], _MOMENT_ROWS)]).var(axis=1).sum()
    return np.asarray(projection * np.sqrt(_SPREAD / max(spread, 1e-3)))  # the rows sampled may all be equal


def _centres(points: Floats) -> Floats:
    """Centres × directions: each is the mean of the rows nearest to one sampled row."""
    pool = points[:, thinned(points.shape[1], _POOL_ROWS)]
    seeds = pool[:, thinned(pool.shape[1], min(_CENTRES, pool.shape[1] // _ROWS_PER_SEED))].T
    nearest = np.argpartition(-log_rbf(seeds, pool), _ROWS_PER_CENTRE, axis=1)[:, :_ROWS_PER_CENTRE]
    return np.asarray(pool[:, nearest].mean(axis=2).T)


def _whitening(centres: Floats) -> Floats:
    """Nyström's map, from RBF features to features whose inner products approximate the kernel."""
    strengths, directions = np.linalg.eigh(rbf_features(centres, centres.T))
    kept = strengths > _LEAST_EIGENVALUE * strengths[-1]
    return np.asarray((directions[:, kept] / np.sqrt(strengths[kept])).T)
