"""Scoring the few units of one request, which cannot be ranked against the whole audience."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from liftgate.errors import InputError, listing
from liftgate.io.headers import locate
from liftgate.io.schema import Schema
from liftgate.params.data import Reading
from liftgate.policy.policy import Policy
from liftgate.policy.table import Scores


class Responder:
    """A policy, and the cut-off that stands in for its limits."""

    def __init__(self, policy: Policy, reading: Reading | None = None) -> None:
        self.policy, self.reading, self.cutoff = policy, reading or Reading(), policy.cutoff()
        self.types, self.optional = policy.columns
        self._schema = Schema(self.types, self.reading)

    def answer(self, request: object) -> pd.DataFrame:
        """Score a DataFrame, a list of records, one record, or a mapping of columns."""
        frame = self._as_frame(request)
        return self.scores(frame).frame(frame.index)

    def scores(self, request: object) -> Scores:
        frame = self._schema.parse(self._as_frame(request))
        return self.policy.decide(self.policy.units(frame), cutoff=self.cutoff, index=frame.index)

    def _as_frame(self, request: object) -> pd.DataFrame:
        if isinstance(request, pd.DataFrame):
            return request
        if isinstance(request, list) and request and all(isinstance(record, dict) for record in request):
            found = self._find(list(dict.fromkeys(chain.from_iterable(request))))
            columns = {name: [record.get(key) for record in request] for name, key in found.items()}
            lengths = {"records": len(request)}
        elif isinstance(request, Mapping) and request:
            lists = {key: _as_list(values) for key, values in request.items()}
            columns = {name: lists[key] for name, key in self._find(list(lists)).items()}
            lengths = {key: len(values) for key, values in lists.items()}
        else:
            raise InputError("Features are matched by name. Give a list of records, or an object of columns.")
        if len(set(lengths.values())) > 1:
            counts = (f"{key}: {length}" for key, length in lengths.items())
            raise InputError(f"The columns differ in length: {listing(counts)}. Give each one value a row.")
        arrays = {name: _as_array(name, values) for name, values in columns.items()}
        return pd.DataFrame(arrays, index=pd.RangeIndex(max(lengths.values())), copy=False)

    def _find(self, keys: list[Any]) -> dict[str, Any]:
        places = locate(self.types, keys, "the request", self.optional)
        return {name: keys[place] for name, place in places.items()}


def _as_list(given: Any) -> list[Any]:
    values = given.tolist() if isinstance(given, np.ndarray | pd.Series) else given
    return list(values) if isinstance(values, list | tuple) else [values]


def _as_array(name: str, values: list[Any]) -> Any:
    kinds = set(map(type, values))
    if np.ndarray in kinds:  # MLflow's server wraps each value in an array
        return _as_array(name, [np.asarray(value).tolist() for value in values])
    if kinds & {list, dict}:
        raise InputError(f"Column {name!r} holds lists or objects. Give one value a row.")
    if kinds == {float} or (kinds == {int} and -(2**63) <= min(values) <= max(values) < 2**63):
        return np.array(values)
    if kinds <= {str, type(None)}:
        return pd.array(values, dtype="str")
    return np.array(values, dtype=object)  # not floats, which would round a long id beside a null
