"""The table of scores. `predict`, `liftgate score`, the MLflow model and the server all get it from here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.estimates import Estimates
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import of_arm
from liftgate.policy.choice import Choice
from liftgate.policy.distribution import SEGMENTS
from liftgate.policy.explore import RandomAssignment
from liftgate.policy.money import Money
from liftgate.policy.units import Estimator, Units

PROPENSITY = "propensity"


@dataclass(frozen=True)
class Scores:
    """The decisions on a whole list, which can be laid out a few rows at a time."""

    model: Estimator
    params: TargetingParams
    units: Units
    estimates: Estimates  # for the arms on offer, to which the choice and the money refer
    money: Money
    choice: Choice
    assignment: RandomAssignment | None
    repeats: int  # rows that name a unit which another row stands for

    def columns(self, rows: slice = slice(None)) -> dict[str, Any]:
        """NumPy arrays, Arrow dictionaries of labels, and the ids in the kind of array that they came in."""
        estimates, arm, every = self.estimates, self.choice.arm[rows], self.units.estimates
        baseline = estimates.baseline[rows]
        uplift = of_arm(estimates.uplift[rows], arm).astype(estimates.uplift.dtype, copy=False)
        columns = {
            "arm": _labels(estimates.arms, arm),
            "uplift": uplift,
            **{f"uplift_{name}": every.uplift[rows, place].copy() for place, name in enumerate(every.arms)},
            "baseline": baseline,
            "segment": _labels(SEGMENTS, self.model.calibration.segments(uplift, baseline, self.params)),
            "supported": estimates.supported[rows],
            "rank": self.choice.rank[rows],
            "treat": self.choice.treat[rows],
        }
        if self.assignment:
            arms = (self.model.arms[0], *estimates.arms)
            columns["assigned_arm"] = _labels(arms, self.assignment.arm[rows])
            drawn = dict(zip(arms, self.assignment.probabilities(rows).T, strict=True))
            columns |= {
                f"{PROPENSITY}_{name}": drawn.get(name, np.zeros(len(arm))) for name in self.model.arms
            }
        if (ids := self.units.ids) is None:
            return columns
        name = f"{ids.name}_id" if ids.name in columns else ids.name
        return {name: ids.values[rows].copy(), **columns}

    def frame(self, index: pd.Index) -> pd.DataFrame:
        columns = {
            name: pd.array(values.dictionary_decode(), dtype="str")
            if isinstance(values, pa.Array)
            else values
            for name, values in self.columns().items()
        }
        return pd.DataFrame(columns, index=index, copy=False)


def _labels(names: tuple[str, ...], places: NDArray[np.int8]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places, pa.array(names, pa.large_string()), safe=False)
