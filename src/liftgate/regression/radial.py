"""A weighted sum of Gaussian bumps: the fitted form of the kernel model."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.regression.arrays import Floats, Matrix, blocks
from liftgate.regression.terms import Terms


@dataclass(frozen=True)
class Radial:
    terms: Terms
    projection: Floats  # directions × terms
    centres: Floats  # bumps × directions; each is the mean of several rows, never a row
    heights: Floats

    def columns(self) -> set[int]:
        return set(self.terms.column.tolist())

    def scaled(self, factor: float) -> "Radial":
        return replace(self, heights=factor * self.heights)

    def predict(self, values: Matrix) -> Floats:
        total = np.empty(values.shape[1])
        for rows in self.terms.blocks(len(total)):
            points = self.projection @ self.terms.expand(values[:, rows])
            for some in blocks(points.shape[1], 20 * len(self.centres)):
                total[rows][some] = self.heights @ bumps(self.centres, points[:, some])
        return total


def closeness(centres: Floats, points: Floats) -> Floats:
    """Centres × points of minus half the squared distance."""
    # Both squared lengths ride along in the one matrix product.
    left = np.column_stack([centres, -0.5 * (centres**2).sum(axis=1), np.ones(len(centres))])
    return left @ np.vstack([points, np.ones(points.shape[1]), -0.5 * np.einsum("ij,ij->j", points, points)])


def bumps(centres: Floats, points: Floats) -> Floats:
    """Distances need double precision; single makes the exponential several times faster."""
    exponent = closeness(centres, points).astype(np.float32)
    return np.asarray(np.exp(exponent, out=exponent), dtype=np.float64)
