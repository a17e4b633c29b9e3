"""The table of scores. `predict`, `liftgate score`, the MLflow model and the server all get it from here."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.estimates import Estimates
from liftgate.experiment.roles import ASSIGNED, PROPENSITY
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import Arms, of_arm
from liftgate.policy.choice import Choice
from liftgate.policy.distribution import SEGMENTS
from liftgate.policy.explore import RandomAssignment
from liftgate.policy.money import Money
from liftgate.policy.units import Estimator, Units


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
    version: int | None = None  # the model's in the registry

    def sent(self, rows: slice = slice(None)) -> Arms:
        """What each unit is to get: 0 for the control, and else its place among the arms on offer, from 1."""
        if self.assignment:
            return self.assignment.arm[rows]
        return ((self.choice.arm[rows] + 1) * self.choice.treat[rows]).astype(np.int8, copy=False)

    def columns(self, rows: slice = slice(None)) -> dict[str, Any]:
        """NumPy arrays, Arrow arrays of the labels and the version, and the ids as they came."""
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
        arms, net = (self.model.arms[0], *estimates.arms), self.choice.net_value[rows]
        if self.assignment:
            drawn = dict(zip(arms, self.assignment.probabilities(rows).T, strict=True))
            columns |= {
                f"{PROPENSITY}_{name}": drawn.get(name, np.zeros(len(arm))) for name in self.model.arms
            }
        columns[ASSIGNED] = _labels(arms, self.sent(rows))
        columns["net_value"] = np.where(np.isfinite(net), net, np.nan)
        columns["version"] = pa.repeat(pa.scalar(self.version, pa.int64()), len(arm))
        if (ids := self.units.ids) is None:
            return columns
        name = f"{ids.name}_id" if ids.name in columns else ids.name
        return {name: ids.values[rows].copy(), **columns}

    def frame(self, index: pd.Index) -> pd.DataFrame:
        columns = {name: _for_pandas(values) for name, values in self.columns().items()}
        return pd.DataFrame(columns, index=index, copy=False)


def _for_pandas(values: Any) -> Any:
    if isinstance(values, pa.DictionaryArray):
        return pd.array(values.dictionary_decode(), dtype="str")
    if isinstance(values, pa.Array):
        return pd.arrays.IntegerArray(np.array(values.fill_null(0)), np.array(values.is_null()))
    return values


def _labels(names: tuple[str, ...], places: NDArray[np.int8]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places, pa.array(names, pa.large_string()), safe=False)
