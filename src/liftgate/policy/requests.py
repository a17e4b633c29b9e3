"""Scoring the few units of one request, which cannot be ranked against the whole audience."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from liftgate.errors import InputError, listing
from liftgate.io.headers import header_key, locate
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
            return self._with_spellings_joined(request)
        if isinstance(request, list) and request and all(isinstance(record, dict) for record in request):
            keys = list(dict.fromkeys(chain.from_iterable(request)))
            if spellings := self._spellings(keys):
                names = {key: name for name, found in spellings.items() for key in found}
                request = [_respelled(record, names) for record in request]
                keys = list(dict.fromkeys(chain.from_iterable(request)))
            found = self._find(keys)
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

    def _spellings(self, keys: list[Any]) -> dict[str, list[Any]]:
        """The columns that `keys` spell in several ways, as records from different senders do."""
        alike = defaultdict(list)
        for key in keys:
            alike[header_key(key)].append(key)
        if len(alike) == len(keys):
            return {}
        found = {n: [k for k in alike[header_key(n)] if k == n or k not in self.types] for n in self.types}
        return {name: spelled for name, spelled in found.items() if len(set(spelled)) > 1}

    def _with_spellings_joined(self, frame: pd.DataFrame) -> pd.DataFrame:
        """pandas, and so MLflow's server, makes a column of each spelling, with gaps in the other rows."""
        for name, keys in self._spellings(frame.columns.tolist()).items():
            filled = frame[keys].notna().to_numpy()
            if filled.sum(axis=1).max(initial=0) <= 1:
                values = frame[keys].to_numpy(object)[np.arange(len(frame)), filled.argmax(axis=1)]
                joined = pd.Series(values, frame.index).infer_objects()
                frame = frame.drop(columns=keys).assign(**{name: joined})
        return frame

    def _find(self, keys: list[Any]) -> dict[str, Any]:
        places = locate(self.types, keys, "the request", self.optional)
        return {name: keys[place] for name, place in places.items()}


def _respelled(record: dict[Any, Any], names: Mapping[Any, str]) -> dict[Any, Any]:
    respelled = {names.get(key, key): value for key, value in record.items()}
    if len(respelled) < len(record):  # it spells one name twice, and is treated as it would be alone
        keys, wanted = list(record), set(names.values())
        respelled |= {n: record[keys[at]] for n, at in locate(wanted, keys, "the request", wanted).items()}
    return respelled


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
