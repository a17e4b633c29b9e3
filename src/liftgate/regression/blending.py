"""Weights that are non-negative and sum to 1, chosen to minimise out-of-fold loss."""

from itertools import pairwise

import numpy as np

from liftgate.regression.arrays import Floats, Indices, thinned
from liftgate.regression.sample import loss, slopes

_BLOCKS = 128
_JUDGED_ROWS = 50_000
_NEGLIGIBLE = 0.04  # such a weight changes little, and its model would cost a whole pass to score


def blend_weights(
    margins: Floats, target: Floats, weight: Floats, logit: bool, units: Indices, draws: int, seed: int
) -> Floats:
    """`margins` is candidates × rows, simplest first, and a unit's rows are adjacent.

    The best weights are noisy where the signal is weak, so they are averaged over Bayesian-bootstrap draws.
    """
    if len(margins) == 1:
        return np.ones(1)
    some = thinned(len(target), _JUDGED_ROWS)
    best = np.argmin([loss(target[some], weight[some], margin[some], logit) for margin in margins])

    def gram(rows: slice) -> Floats:
        """Of the candidates' errors, in the quadratic that matches the loss at the best of them."""
        pull, curvature = slopes(target[rows], weight[rows], margins[best, rows], logit)
        errors = (margins[:, rows] - (margins[best, rows] + pull / curvature)) * np.sqrt(curvature)
        return np.asarray(errors @ errors.T)

    cuts = np.unique(np.searchsorted(units, units[np.arange(_BLOCKS) * len(units) // _BLOCKS]))
    grams = np.array([gram(slice(start, stop)) for start, stop in pairwise([*cuts, len(units)])])
    counts = (
        np.random.default_rng(seed).exponential(size=(draws, len(grams)))
        if draws
        else np.ones((1, len(grams)))
    )
    weights = np.mean([_least_error(drawn) for drawn in np.tensordot(counts, grams, 1)], axis=0)
    weights[weights < _NEGLIGIBLE] = 0
    return np.asarray(weights / weights.sum())


def _least_error(gram: Floats) -> Floats:
    """Minimise w'Gw on the simplex. Its solution is that of a non-negative least squares, rescaled."""
    from scipy.optimize import nnls

    size = len(gram)
    # The slight ridge settles ties in favour of the first, simplest, candidate.
    system = gram / max(gram.trace() / size, 1e-300) + 1 + np.diag(1e-11 + 1e-9 * (np.arange(size) > 0))
    root = np.linalg.cholesky(system)
    weights = nnls(root.T, np.linalg.solve(root, np.ones(size)), maxiter=100 * size)[0]
    return np.asarray(weights / weights.sum())
