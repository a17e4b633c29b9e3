"""Interactions that no curve or simpler product hints at, which the search and the trees would both miss."""

import numpy as np

from liftgate.regression.arrays import Floats, Indices, Mask, Matrix
from liftgate.regression.basis import BENDS, Basis
from liftgate.regression.sample import Sample
from liftgate.regression.terms import ONE

_MOST_IN_PAIRS, _MOST_IN_TRIPLES = 48, 24  # terms, the strongest first; the cost grows as a square and a cube
_MARGIN = 16  # by which a squared z-score must beat the best that so many reach by chance


def hidden_interaction(sample: Sample, basis: Basis, coefficients: Floats, noise: float) -> Indices:
    """The two or three straight terms that go most with the residuals, of features in no product together.

    Each term is cut into high and low, and into ends and middle. Empty unless the evidence is plain.
    """
    straight = np.flatnonzero(basis.role != BENDS)
    straight = straight[np.argsort(-np.abs(coefficients[1:][straight]), kind="stable")[:_MOST_IN_PAIRS]]
    if len(straight) < 2:
        return straight[:0]
    pull, weight = sample.slopes(basis.predictor(coefficients, sample.logit).margin(sample.values))
    lines = basis.terms.take(straight).expand(sample.values, basis.mean[straight])
    sizes = np.abs(lines)
    shapes = _standardised(np.vstack([lines > 0, sizes > sizes.mean(axis=1, keepdims=True)]))
    pulled = shapes * (pull / np.sqrt(max(pull @ pull, noise * weight.sum()))).astype(np.float32)

    count = len(straight)
    first, second = np.triu_indices(2 * count, 1)
    found = [(np.column_stack([first, second]) % count, (shapes @ pulled.T)[first, second])]
    count = min(count, _MOST_IN_TRIPLES)
    for low in range(count - 2):
        later = slice(low + 1, count)
        first, second = np.triu_indices(count - low - 1, 1)
        terms = np.column_stack([np.full(len(first), low), first + low + 1, second + low + 1])
        found.append((terms, ((shapes[later] * shapes[low]) @ pulled[later].T)[first, second]))

    needed = 2 * np.log(sum(len(z) for _, z in found)) + _MARGIN
    passing = [(z[k] ** 2, straight[terms[k]]) for terms, z in found for k in np.flatnonzero(z**2 > needed)]
    columns = np.append(basis.terms.column, ONE)
    crossed = [set(row) for row in columns[basis.factors[coefficients[len(columns) :] != 0]].tolist()]
    for _, terms in sorted(passing, key=lambda one: -one[0]):
        features = set(columns[terms].tolist())
        if len(features) == len(terms) and not any(features <= known for known in crossed):
            return np.asarray(terms)
    return straight[:0]


def _standardised(flags: Mask) -> Matrix:
    """A rare flag is zeroed, since a few rows would decide its products' scores."""
    share = (np.count_nonzero(flags, axis=1) / flags.shape[1]).astype(np.float32)[:, None]
    variance = share * (1 - share)
    shapes: Matrix = flags - share
    shapes *= (variance > 0.08) / np.sqrt(np.maximum(variance, 0.08))
    return shapes
