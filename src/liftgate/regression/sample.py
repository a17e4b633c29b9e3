"""What a base model is fitted to, and the loss that judges it."""

from dataclasses import dataclass

import numpy as np

from liftgate.regression.arrays import Floats, Indices, Matrix, log_odds, sigmoid

_RUN = 8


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
        # In short runs, since memory is read a line at a time.
        starts = np.arange(rows // _RUN) * len(self) // (rows // _RUN)
        return self.take(np.add.outer(starts, np.arange(_RUN)).ravel())

    def constant(self) -> float:
        """The best margin without features."""
        mean = float(np.average(self.target, weights=self.weight))
        return float(log_odds(mean)) if self.logit else mean

    def loss(self, margin: Floats) -> float:
        return loss(self.target, self.weight, margin, self.logit)

    def slopes(self, margin: Floats) -> tuple[Floats, Floats]:
        return slopes(self.target, self.weight, margin, self.logit)


def loss(target: Floats, weight: Floats, margin: Floats, logit: bool) -> float:
    """The weighted sum of squared errors, or the deviance."""
    if logit:
        return float(
            2 * weight @ (np.log1p(np.exp(np.minimum(margin, 30))) - target * np.minimum(margin, 30))
        )
    return float(weight @ (target - margin) ** 2)


def slopes(target: Floats, weight: Floats, margin: Floats, logit: bool) -> tuple[Floats, Floats]:
    """Each row's pull on its margin and the loss's curvature there. Their ratio is a Newton step."""
    if logit:
        mean = sigmoid(margin)
        return weight * (target - mean), weight * np.maximum(mean * (1 - mean), 1e-6)
    return weight * (target - margin), weight
