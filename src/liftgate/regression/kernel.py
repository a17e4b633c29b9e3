"""Ridge on Gaussian bumps, in a metric learned from the data.

Each pass fits the bumps and then stretches the directions along which the fit changes most: the recursive
feature machine of Radhakrishnan and others, on Nyström features.
"""

import numpy as np

from liftgate.regression.arrays import Floats, Matrix, thinned
from liftgate.regression.basis import Basis
from liftgate.regression.predictor import Predictor, combine
from liftgate.regression.radial import Radial, bumps, closeness
from liftgate.regression.ridge import fit_ridge
from liftgate.regression.sample import Sample
from liftgate.regression.splines import promising

_MOST_TERMS = 48
_MOST_DIRECTIONS = 24
_MOST_ROWS = 60_000
_METRIC_ROWS = 8_000
_CENTRES = 64
_ROWS_PER_CENTRE = 5
_PASSES = 3
_SPREAD = 1.0  # the total variance of the projected rows, in units of a bump's width
_POWER = 0.5
_DIAGONAL = 0.5


def fit_kernel(sample: Sample, basis: Basis, guide: Predictor) -> Predictor:
    """`guide` is an earlier fit, whose features the first pass favours."""
    basis = promising(sample, basis.straight(), _MOST_TERMS)
    if len(sample) < 4 * _ROWS_PER_CENTRE or not len(basis.terms):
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
    """By term, the variance of its feature's curve in the guide, with a floor that keeps all in play."""
    values = sample.at_most(1000).values
    variance = np.zeros(len(values))
    for part in guide.additives:
        curves = np.zeros(values.shape)
        np.add.at(curves, part.terms.column, part.coefficients[:, None] * part.terms.expand(values))
        variance += curves.var(axis=1)
    return np.asarray(variance[basis.terms.column] + 0.01 * variance.mean() + 1e-12)


def _fit_pass(sample: Sample, basis: Basis, design: Matrix, metric: Floats) -> tuple[Predictor, Floats]:
    """The fit in this metric, and the next metric: the mean outer product of the fit's gradients."""
    projection = _projection(metric, design)
    points = projection @ design
    centres = _centres(points)
    whitening = _whitening(centres)
    near = bumps(centres, points)
    features = np.vstack([points, whitening @ near], dtype=np.float32)
    offsets = features.mean(axis=1, dtype=np.float64)
    group = (np.arange(len(features)) >= len(points)).astype(np.intp)
    ridge = fit_ridge(features - offsets.astype(np.float32)[:, None], sample, group, 1.0)
    slopes, heights = ridge.coefficients[1:][group == 0], ridge.coefficients[1:][group == 1] @ whitening

    intercept = ridge.coefficients[0] - ridge.coefficients[1:] @ offsets
    straight = basis.predictor(np.append(intercept, slopes @ projection), sample.logit)
    on_terms = projection / basis.scale
    shifted = centres + on_terms @ basis.mean
    radial = Radial(basis.terms, on_terms, shifted, heights)
    curved = Predictor(0, sample.logit, radials=(radial,) if heights.any() else ())

    some = thinned(len(sample), 1000)
    pulled = heights[:, None] * near[:, some]
    gradients = projection.T @ (slopes[:, None] + centres.T @ pulled - points[:, some] * pulled.sum(axis=0))
    outer = gradients @ gradients.T
    following = (1 - _DIAGONAL) * outer + _DIAGONAL * np.diag(outer.diagonal())
    return combine([(1, straight), (1, curved)]), following if outer.any() else metric


def _projection(metric: Floats, design: Matrix) -> Floats:
    strengths, directions = np.linalg.eigh(metric)
    strengths = np.maximum(strengths[::-1][:_MOST_DIRECTIONS] / strengths[-1], 0) ** _POWER
    kept = np.flatnonzero(strengths > 0.01)
    projection = np.sqrt(strengths[kept])[:, None] * directions[:, ::-1][:, kept].T
    spread = (projection @ design[:, thinned(design.shape[1], 1000)]).var(axis=1).sum()
    return np.asarray(projection * np.sqrt(_SPREAD / max(spread, 1e-3)))


def _centres(points: Floats) -> Floats:
    """Means of a few neighbouring rows, so that the model holds no row."""
    pool = points[:, thinned(points.shape[1], 2000)]
    seeds = pool[:, thinned(pool.shape[1], min(_CENTRES, pool.shape[1] // 4))].T
    nearest = np.argpartition(-closeness(seeds, pool), _ROWS_PER_CENTRE, axis=1)[:, :_ROWS_PER_CENTRE]
    return np.asarray(pool[:, nearest].mean(axis=2).T)


def _whitening(centres: Floats) -> Floats:
    """Turns bumps into features whose inner products are the kernel."""
    strengths, directions = np.linalg.eigh(bumps(centres, centres.T))
    kept = strengths > 1e-5 * strengths[-1]
    return np.asarray((directions[:, kept] / np.sqrt(strengths[kept])).T)
