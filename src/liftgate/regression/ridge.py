"""Ridge and logistic regression that set their own penalties, one for each group of coefficients."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from liftgate.regression.arrays import Floats, Indices, Matrix
from liftgate.regression.sample import Sample

_FLAT = 1e6  # the intercept's prior variance
_STEPS = 12


@dataclass(frozen=True)
class Quadratic:
    """The loss near the coefficients `at`, the intercept being the first."""

    at: Floats
    pull: Floats
    curvature: Floats
    squares: float | None  # the sum of squared errors at `at`; None for a logistic loss, whose noise is known
    rows: int

    def noise(self, coefficients: Floats, used: float) -> float:
        if self.squares is None:
            return 1.0
        step = coefficients - self.at
        left = self.squares - 2 * self.pull @ step + step @ self.curvature @ step
        return max(float(left) / max(self.rows - used, 1), 1e-6)


class GradientSums:
    """The pull on the coefficients `at`, and the curvature of the last few, summed over blocks of rows."""

    def __init__(self, at: Floats, last: int = 0) -> None:
        self.at, self.pull, self.weight, self.squares = at, np.zeros(len(at)), 0.0, 0.0
        self.curvature = np.zeros(last)

    def add(self, design: Matrix, block: Sample) -> Matrix:
        """Returns each row's pull."""
        margin = margin_of(self.at, design)
        pull, weight = block.slopes(margin)
        single = pull.astype(np.float32)
        self.pull += np.append(pull.sum(), design @ single)
        self.weight += weight.sum()
        self.curvature += design[len(design) - len(self.curvature) :] ** 2 @ weight
        self.squares += 0 if block.logit else block.loss(margin)
        return single

    def extend(self, pull: Floats) -> None:
        """With the pull on further coefficients, which are at 0 and whose terms have a mean square of 1."""
        self.curvature = np.append(self.curvature, np.full(len(pull), self.weight))
        self.at, self.pull = np.append(self.at, np.zeros(len(pull))), np.append(self.pull, pull)


@dataclass(frozen=True)
class Ridge:
    coefficients: Floats  # the intercept first; 0 in a dropped group
    noise: float


def margin_of(coefficients: Floats, design: Matrix) -> Floats:
    return np.asarray(coefficients[0] + coefficients[1:].astype(np.float32) @ design, dtype=np.float64)


def approximate(design: Matrix, sample: Sample, at: Floats) -> Quadratic:
    margin = margin_of(at, design)
    pull, weight = sample.slopes(margin)
    root = np.sqrt(weight).astype(np.float32)
    weighted = np.empty((len(design) + 1, len(root)), dtype=np.float32)
    weighted[0] = root
    np.multiply(design, root, out=weighted[1:])
    pulls = np.append(pull.sum(), design @ pull.astype(np.float32))
    squares = None if sample.logit else sample.loss(margin)
    return Quadratic(at, pulls, (weighted @ weighted.T).astype(np.float64), squares, len(sample))


def fit_ridge(design: Matrix, sample: Sample, group: Indices, strictness: float) -> Ridge:
    """Regress on `design` (terms × rows), whose groups of terms each have a total variance of about 1."""
    return shrink(first_approximation(design, sample, group), group, strictness)


def first_approximation(design: Matrix, sample: Sample, group: Indices) -> Quadratic:
    """For a logistic loss, Newton steps under a mild penalty find a good place to approximate it."""
    at = np.append(sample.constant(), np.zeros(len(design)))
    near = approximate(design, sample, at)
    for _ in range(6 if sample.logit else 0):
        step = _solve(near, np.append(_FLAT, _first_variances(group)[group]), 1.0)[0] - near.at
        change = np.abs(margin_of(step, design))
        if change.mean() < 0.08:
            break
        # A rare outcome makes the first steps overshoot.
        near = approximate(design, sample, near.at + step * min(1, 3 / change.max()))
    return near


def shrink(near: Quadratic, group: Indices, strictness: float) -> Ridge:
    """Set each group's prior variance by MacKay's updates, which maximise the marginal likelihood.

    With `strictness` k, a lone coefficient is dropped unless its squared z-score is above k.
    """
    variances, noise = _first_variances(group), near.noise(near.at, 1)
    coefficients = near.at
    for _ in range(_STEPS):
        coefficients, freedom = _solve(near, np.append(_FLAT, variances[group]), noise)
        noise = near.noise(coefficients, freedom.sum())
        used = np.bincount(group, freedom[1:], len(variances))
        size = np.bincount(group, coefficients[1:] ** 2, len(variances))
        # A group of many well-determined terms is plainly real, and needs no extra shrinking.
        charged = used + (strictness - 1) * np.minimum(used, np.sqrt(used))
        previous, variances = variances, np.where(used > 0.05, size / np.maximum(charged, 1e-9), 0)
        if np.allclose(variances, previous, rtol=0.1, atol=0):
            break
    return Ridge(coefficients, noise)


def _first_variances(group: Indices) -> Floats:
    groups = int(group.max(initial=-1)) + 1
    return np.full(groups, 1 / max(groups, 4))


def _solve(near: Quadratic, variances: Floats, noise: float) -> tuple[Floats, Floats]:
    """The posterior mean, and the share of a degree of freedom that each coefficient uses."""
    kept = np.flatnonzero(variances > 0)
    system = near.curvature.take(kept, axis=0).take(kept, axis=1)
    # The floor covers the rounding of single-precision sums, where terms are collinear.
    penalty = np.maximum(noise / variances[kept], 1e-5 * system.diagonal() * (kept > 0))
    system[np.diag_indices(len(kept))] += penalty
    factor, failed = lapack.dpotrf(system, lower=True, clean=True)
    if failed:
        system[np.diag_indices(len(kept))] *= 1.01
        factor = np.linalg.cholesky(system)
    inverse = lapack.dtrtri(factor, lower=True)[0]
    coefficients, freedom = np.zeros(len(variances)), np.zeros(len(variances))
    coefficients[kept] = inverse.T @ (inverse @ (near.pull + near.curvature @ near.at)[kept])
    freedom[kept] = np.maximum(1 - penalty * np.einsum("ij,ij->j", inverse, inverse), 0)
    return coefficients, freedom
