"""What one model is fitted to, and the loss that judges it."""

from dataclasses import dataclass

import numpy as np

from liftgate.regression.arrays import (
    LEAST_PROBABILITY,
    MOST_LOG_ODDS,
    Floats,
    Indices,
    Matrix,
    log_odds,
    sigmoid,
)

_RUN = 8  # adjacent rows in a subsample: memory is read a line at a time, but long runs are less random


@dataclass(frozen=True)
class Sample:
    """Rows with a target. A model gives each a margin: the log-odds if `logit`, else the target itself."""

    values: Matrix  # features × rows
    target: Floats
    weight: Floats
    logit: bool

    def __len__(self) -> int:
        return len(self.target)

    def view(self, rows: slice) -> "Sample":
        return Sample(self.values[:, rows], self.target[rows], self.weight[rows], self.logit)

    def take(self, rows: Indices) -> "Sample":
        return Sample(self.values.take(rows, axis=1), self.target[rows], self.weight[rows], self.logit)

    def at_most(self, rows: int) -> "Sample":
        """A unit's rows are adjacent and units are in hash order, so evenly spaced rows are a fair sample."""
        if len(self) <= rows:
            return self
        starts = np.arange(rows // _RUN) * len(self) // (rows // _RUN)
        return self.take(np.add.outer(starts, np.arange(_RUN)).ravel())

    def constant(self) -> float:
        """The best margin without features."""
        mean = float(np.average(self.target, weights=self.weight))
        return float(log_odds(mean)) if self.logit else mean

    def loss(self, margin: Floats) -> float:
        return loss(self.target, self.weight, margin, self.logit)

    def derivatives(self, margin: Floats) -> tuple[Floats, Floats]:
        return derivatives(self.target, self.weight, margin, self.logit)


def loss(target: Floats, weight: Floats, margin: Floats, logit: bool) -> float:
    """The weighted sum of squared errors, or the deviance."""
    if logit:
        capped = np.minimum(margin, MOST_LOG_ODDS)
        return float(2 * weight @ (np.log1p(np.exp(capped)) - target * capped))
    return float(weight @ (target - margin) ** 2)


def derivatives(target: Floats, weight: Floats, margin: Floats, logit: bool) -> tuple[Floats, Floats]:
    """By row, the gradient of the log-likelihood (−loss / 2) in the margin, and the Hessian of its negative.

    So the gradient is the weighted residual, the Hessian is positive, and their ratio is a Newton step.
    """
    if logit:
        mean = sigmoid(margin)
        return weight * (target - mean), weight * np.maximum(mean * (1 - mean), LEAST_PROBABILITY)
    return weight * (target - margin), weight
