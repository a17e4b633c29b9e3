"""Ridge and logistic regression with a penalty for each group of coefficients, set by empirical Bayes.

Each group has a normal prior of mean 0 and a variance of its own (automatic relevance determination).
Gradients and Hessians have the signs of `Sample.derivatives`, so a Newton step is Hessian⁻¹ × gradient.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from liftgate.regression.arrays import Floats, Indices, Matrix
from liftgate.regression.sample import Sample

_FLAT = 1e6  # the intercept's prior variance: no penalty to speak of, on a standardised target or log-odds
_LEAST_NOISE = 1e-6  # of a standardised target; an exact fit must not remove every penalty
_LEAST_GROUPS = 4  # among which the first prior is shared, so that a lone group is still penalised

_NEWTON_STEPS = 6  # at most; each is a pass over the rows, and only a point to expand about is needed
_CLOSE = 0.08  # a mean step in log-odds, which changes a row's Hessian by about 8% at most
_LONGEST_STEP = 3  # in any row's log-odds; for a rare target the first full steps overshoot

_UPDATES = 12  # of the prior variances, at most; each costs a Cholesky factorisation
_SETTLED = 0.1  # a relative change in a prior variance, which moves a lone coefficient's shrinkage by ≤ 0.025
_LEAST_FREEDOM = 0.05  # degrees of freedom; a group with fewer is dropped, and not left to decay slowly

_LEAST_PENALTY = 1e-5  # of the Hessian's diagonal: above single precision's rounding, for collinear terms
_JITTER = 1.01  # scales the diagonal if the factorisation fails all the same


@dataclass(frozen=True)
class Quadratic:
    """The loss to second order about the coefficients `at`, the intercept being the first."""

    at: Floats
    gradient: Floats
    hessian: Floats
    squares: float | None  # the sum of squared errors at `at`; None for a logistic loss
    rows: int

    def noise(self, coefficients: Floats, freedom: float) -> float:
        """The residual variance, given the degrees of freedom used. A logistic loss has a dispersion of 1."""
        if self.squares is None:
            return 1.0
        step = coefficients - self.at
        left = self.squares - 2 * self.gradient @ step + step @ self.hessian @ step
        return max(float(left) / max(self.rows - freedom, 1), _LEAST_NOISE)


class GradientSums:
    """The gradient at the coefficients `at`, and the Hessian's `last` diagonal entries, summed by block."""

    def __init__(self, at: Floats, last: int = 0) -> None:
        self.at, self.gradient, self.squares = at, np.zeros(len(at)), 0.0
        self.intercept_hessian, self.diagonal = 0.0, np.zeros(last)

    def add(self, design: Matrix, block: Sample) -> Matrix:
        """Returns each row's gradient."""
        margin = margin_of(self.at, design)
        gradient, hessian = block.derivatives(margin)
        single = gradient.astype(np.float32)
        self.gradient += np.append(gradient.sum(), design @ single)
        self.intercept_hessian += hessian.sum()
        self.diagonal += design[len(design) - len(self.diagonal) :] ** 2 @ hessian
        self.squares += 0 if block.logit else block.loss(margin)
        return single

    def extend(self, gradient: Floats) -> None:
        """With the gradient of further coefficients, which are 0 and whose terms have a mean square of 1."""
        self.diagonal = np.append(self.diagonal, np.full(len(gradient), self.intercept_hessian))
        self.at = np.append(self.at, np.zeros(len(gradient)))
        self.gradient = np.append(self.gradient, gradient)


@dataclass(frozen=True)
class Ridge:
    coefficients: Floats  # the intercept first; 0 in a dropped group
    noise: float  # the residual variance


def margin_of(coefficients: Floats, design: Matrix) -> Floats:
    return np.asarray(coefficients[0] + coefficients[1:].astype(np.float32) @ design, dtype=np.float64)


def approximate(design: Matrix, sample: Sample, at: Floats) -> Quadratic:
    margin = margin_of(at, design)
    gradient, hessian = sample.derivatives(margin)
    root = np.sqrt(hessian).astype(np.float32)
    weighted = np.empty((len(design) + 1, len(root)), dtype=np.float32)
    weighted[0] = root
    np.multiply(design, root, out=weighted[1:])
    summed = np.append(gradient.sum(), design @ gradient.astype(np.float32))
    squares = None if sample.logit else sample.loss(margin)
    return Quadratic(at, summed, (weighted @ weighted.T).astype(np.float64), squares, len(sample))


def fit_ridge(design: Matrix, sample: Sample, group: Indices) -> Ridge:
    """Regress on `design` (terms × rows), whose groups of terms each have a total variance of about 1."""
    return shrink(first_approximation(design, sample, group), group)


def first_approximation(design: Matrix, sample: Sample, group: Indices) -> Quadratic:
    """For a logistic loss, Newton steps under a mild penalty find a good point to expand it about."""
    at = np.append(sample.constant(), np.zeros(len(design)))
    near = approximate(design, sample, at)
    for _ in range(_NEWTON_STEPS if sample.logit else 0):
        step = _solve(near, np.append(_FLAT, _first_variances(group)[group]), 1.0)[0] - near.at
        change = np.abs(margin_of(step, design))
        if change.mean() < _CLOSE:
            break
        near = approximate(design, sample, near.at + step * min(1, _LONGEST_STEP / change.max()))
    return near


def shrink(near: Quadratic, group: Indices, strictness: float = 1.0) -> Ridge:
    """Set each group's prior variance by MacKay's update: Σ coefficient² / its degrees of freedom.

    A `strictness` of 1 maximises the marginal likelihood. With k, a lone coefficient is dropped unless its
    squared z-score is above k.
    """
    variances, noise = _first_variances(group), near.noise(near.at, 1)
    coefficients = near.at
    for _ in range(_UPDATES):
        coefficients, freedom = _solve(near, np.append(_FLAT, variances[group]), noise)
        noise = near.noise(coefficients, freedom.sum())
        used = np.bincount(group, freedom[1:], len(variances))
        size = np.bincount(group, coefficients[1:] ** 2, len(variances))
        # The extra charge grows as a root: a group of many well-determined terms is plainly real.
        charged = used + (strictness - 1) * np.minimum(used, np.sqrt(used))
        updated = size / np.maximum(charged, 1e-9)  # a dropped group would give 0 / 0
        previous, variances = variances, np.where(used > _LEAST_FREEDOM, updated, 0)
        if np.allclose(variances, previous, rtol=_SETTLED, atol=0):
            break
    return Ridge(coefficients, noise)


def _first_variances(group: Indices) -> Floats:
    """The groups share a prior variance of 1, which is that of the standardised target."""
    groups = int(group.max(initial=-1)) + 1
    return np.full(groups, 1 / max(groups, _LEAST_GROUPS))


def _solve(near: Quadratic, variances: Floats, noise: float) -> tuple[Floats, Floats]:
    """The posterior mean, and each coefficient's effective degrees of freedom, between 0 and 1."""
    kept = np.flatnonzero(variances > 0)
    system = near.hessian.take(kept, axis=0).take(kept, axis=1)
    penalty = np.maximum(noise / variances[kept], _LEAST_PENALTY * system.diagonal() * (kept > 0))
    system[np.diag_indices(len(kept))] += penalty
    factor, failed = lapack.dpotrf(system, lower=True, clean=True)
    if failed:
        system[np.diag_indices(len(kept))] *= _JITTER
        factor = np.linalg.cholesky(system)
    inverse = lapack.dtrtri(factor, lower=True)[0]
    coefficients, freedom = np.zeros(len(variances)), np.zeros(len(variances))
    coefficients[kept] = inverse.T @ (inverse @ (near.gradient + near.hessian @ near.at)[kept])
    freedom[kept] = np.maximum(1 - penalty * np.einsum("ij,ij->j", inverse, inverse), 0)
    return coefficients, freedom
