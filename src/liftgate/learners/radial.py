"""A weighted sum of Gaussian bumps: the fitted form of the kernel model."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.learners.arrays import Floats, Matrix, blocks
from liftgate.learners.terms import Terms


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
        for rows in blocks(len(total), 8 * len(self.centres)):
            total[rows] = self.heights @ bumps(
                self.centres, self.projection @ self.terms.expand(values[:, rows])
            )
        return total


def closeness(centres: Floats, points: Floats) -> Floats:
    """Centres × points of minus half the squared distance."""
    exponent: Floats = centres @ points
    exponent -= 0.5 * np.einsum("ij,ij->i", centres, centres)[:, None]
    exponent -= 0.5 * np.einsum("ij,ij->j", points, points)
    return exponent


def bumps(centres: Floats, points: Floats) -> Floats:
    exponent = closeness(centres, points)
    return np.asarray(np.exp(exponent, out=exponent))
