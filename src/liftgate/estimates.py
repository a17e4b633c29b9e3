"""What a model says about some units, before any money or budget is applied."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict


@dataclass(frozen=True)
class Estimates:
    """One row per unit. More uplift is always better, also where a lower outcome is."""

    arms: tuple[str, ...]  # the treatment arms, without the control
    uplift: NDArray[np.floating]  # units × arms: the improvement over control
    baseline: NDArray[np.floating]  # the expected outcome untreated, on the outcome's own scale
    supported: NDArray[np.bool_]  # overlap held for units like this one, for some treatment
    sign: int = 1  # −1 where a lower outcome is better, so that effect = sign × uplift
    arm_support: NDArray[np.bool_] | None = None  # units × arms; None where the arms do not differ in it

    @property
    def supported_by_arm(self) -> NDArray[np.bool_]:
        """Units × arms: whether that arm was compared with the control on units like this one."""
        if self.arm_support is None:
            return np.broadcast_to(self.supported[:, None], self.uplift.shape)
        return self.arm_support

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Estimates":
        by_arm = None if self.arm_support is None else self.arm_support[rows]
        return Estimates(
            self.arms, self.uplift[rows], self.baseline[rows], self.supported[rows], self.sign, by_arm
        )


class AverageEffects(BaseModel):
    """What is known without a model: every unit gets each arm's average. It stands in for a champion."""

    model_config = ConfigDict(frozen=True)

    uplift: dict[str, float]  # by treatment arm
    baseline: float
    sign: int = 1

    def estimate(self, frame: pd.DataFrame) -> Estimates:
        rows = len(frame)
        uplift = np.tile(list(self.uplift.values()), (rows, 1))
        return Estimates(
            tuple(self.uplift), uplift, np.full(rows, self.baseline), np.ones(rows, bool), self.sign
        )
