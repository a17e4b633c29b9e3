"""Weights that are non-negative and sum to 1, chosen to minimise out-of-fold loss."""

from itertools import pairwise

import numpy as np

from liftgate.regression.arrays import Floats, Indices, thinned
from liftgate.regression.sample import derivatives, loss

_BLOCKS = 128  # of whole units, which the bootstrap reweights in place of rows: a draw then costs no pass
_JUDGED_ROWS = 50_000  # that pick the candidate to expand the loss about; any good one will do
_NEGLIGIBLE = 0.04  # such a weight changes little, and its model would cost a whole pass to score
_RIDGE = 1e-11  # of the mean loss: above rounding, so that equal candidates leave the system solvable
_TIE_BREAK = 1e-9  # a further ridge on all but the first, simplest, candidate, which therefore wins a tie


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
        """The Gram matrix of the candidates' residuals, in the loss to second order about the best."""
        gradient, hessian = derivatives(target[rows], weight[rows], margins[best, rows], logit)
        errors = (margins[:, rows] - (margins[best, rows] + gradient / hessian)) * np.sqrt(hessian)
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
    mean_loss = max(gram.trace() / size, 1e-300)  # 0 if every candidate is exact
    system = gram / mean_loss + 1 + np.diag(_RIDGE + _TIE_BREAK * (np.arange(size) > 0))
    root = np.linalg.cholesky(system)
    # SciPy's own limit on iterations is a few for each candidate, and it raises an error there.
    weights = nnls(root.T, np.linalg.solve(root, np.ones(size)), maxiter=100 * size)[0]
    return np.asarray(weights / weights.sum())
