"""Scoring the few units of one request, which cannot be ranked against the whole audience."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from liftgate.errors import InputError, listing
from liftgate.params.targeting import TargetingParams
from liftgate.targeting.cutoff import Cutoff
from liftgate.targeting.table import score_table
from liftgate.targeting.units import Estimator


class Responder:
    """A model with its money, and the cut-off that follows from both."""

    def __init__(self, model: Estimator, params: TargetingParams) -> None:
        self.model, self.params = model, params
        self.cutoff = Cutoff.of(model.calibration, params)

    def answer(self, request: object) -> pd.DataFrame:
        """Score a DataFrame, a list of records, one record, or a mapping of columns."""
        return score_table(self.model, as_frame(request), self.params, cutoff=self.cutoff)


def as_frame(request: object) -> pd.DataFrame:
    if isinstance(request, pd.DataFrame):
        return request
    if isinstance(request, list) and all(isinstance(record, Mapping) for record in request):
        names = dict.fromkeys(name for record in request for name in record)
        request = {name: [record.get(name) for record in request] for name in names}
    if not isinstance(request, Mapping):
        raise InputError("Features are matched by name. Give a list of records, or an object of columns.")
    columns = {name: _as_column(name, values) for name, values in request.items()}
    if len({len(column) for column in columns.values()}) > 1:
        counts = (f"{name}: {len(column)}" for name, column in columns.items())
        raise InputError(f"The columns differ in length: {listing(counts)}. Give each one value a row.")
    return pd.DataFrame(columns, copy=False)


def _as_column(name: str, given: Any) -> Any:
    if isinstance(given, np.ndarray | pd.Series):  # MLflow's server wraps every value in an array
        given = given.tolist()
    values = given if isinstance(given, list) else [given]
    kinds = set(map(type, values))
    if np.ndarray in kinds:
        return _as_column(name, [np.asarray(value).tolist() for value in values])
    if kinds == {str}:
        return pd.array(values, dtype="str")
    if kinds in ({float}, {int, float}, {float, type(None)}):
        try:
            return np.array(values, dtype=np.float64)
        except OverflowError:
            raise InputError(f"Column {name!r} holds a number that is too large.") from None
    if kinds == {int} and -(2**63) <= min(values) <= max(values) < 2**63:
        return np.array(values, dtype=np.int64)
    # Objects, so that a long id beside a null is not rounded to a float.
    return pd.Series(values, dtype=object)
