"""What targeting keeps of each row: its estimates, who it is, its worth and whether it may be treated."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.estimates import Estimates
from liftgate.experiment.identity import MISSING, Hashes, hash_values, mix
from liftgate.io.headers import select
from liftgate.io.values import TRUTH_WORDS, as_dates, as_numbers, label_codes
from liftgate.params.data import ColumnType, Feature, Roles
from liftgate.params.targeting import TargetingParams
from liftgate.policy.distribution import ScoreDistribution

_ODD = np.uint64(0x9E3779B97F4A7C15)
_ANSWERS = {**TRUTH_WORDS, "1": 1.0, "0": 0.0, "t": 1.0, "f": 0.0}


class Estimator(Protocol):
    """What targeting needs of a model."""

    @property
    def arms(self) -> tuple[str, ...]: ...  # the control first
    @property
    def roles(self) -> Roles: ...
    @property
    def inputs(self) -> tuple[Feature, ...]: ...
    @property
    def optional_inputs(self) -> tuple[Feature, ...]: ...
    @property
    def seed(self) -> int: ...
    @property
    def calibration(self) -> ScoreDistribution: ...
    def estimate(self, frame: pd.DataFrame) -> Estimates: ...


@dataclass(frozen=True)
class Units:
    estimates: Estimates
    ids: pd.Series | None  # as they came
    hashes: Hashes  # of the id, else of the features
    value: NDArray[np.float64] | None  # where params name a column
    eligible: NDArray[np.bool_]
    unreadable: int  # eligibility that was neither yes nor no

    @classmethod
    def of(cls, model: Estimator, frame: pd.DataFrame, params: TargetingParams) -> "Units":
        estimates = model.estimate(frame)
        unit, value = model.roles.id or "", params.value if isinstance(params.value, str) else ""
        given = select(frame, filter(None, (unit, value, params.eligible)), optional=[unit])
        ids = given[unit].rename(unit) if unit in given else None
        features = (*model.inputs, *model.optional_inputs)
        answers = _answers(given[params.eligible]) if params.eligible else None
        return cls(
            estimates,
            ids,
            _hash_rows(frame, features) if ids is None else _hash_ids(ids, frame, features),
            as_numbers(given[value]) if value else None,
            np.ones(len(frame), dtype=bool) if answers is None else answers == 1,
            0 if answers is None else int(np.isnan(answers).sum()),
        )

    @classmethod
    def joined(cls, parts: Iterable["Units"]) -> "Units | None":
        """Each part is copied as it comes, so that its memory serves the next. None if there are none."""
        held: defaultdict[str, _Growing] = defaultdict(_Growing)
        ids, unreadable, part = [], 0, None
        for part in parts:
            for name, values in (vars(part) | vars(part.estimates)).items():
                if isinstance(values, np.ndarray):
                    held[name].append(values)
            ids.append(part.ids)
            unreadable += part.unreadable
        if part is None:
            return None
        whole = {name: growing.array() for name, growing in held.items()}
        found = part.estimates
        estimates = Estimates(found.arms, whole["uplift"], whole["baseline"], whole["supported"], found.sign)
        return cls(
            estimates, _joined_ids(ids), whole["hashes"], whole.get("value"), whole["eligible"], unreadable
        )

    def __len__(self) -> int:
        return len(self.hashes)


class _Growing:
    """An array that rows are added to. A bytearray grows in place, where joining would hold two copies."""

    def __init__(self) -> None:
        self._content = bytearray()

    def append(self, rows: NDArray[Any]) -> None:
        self._content += rows.tobytes()
        self._dtype, self._shape = rows.dtype, rows.shape[1:]

    def array(self) -> NDArray[Any]:
        return np.frombuffer(self._content, self._dtype).reshape(-1, *self._shape)


def columns_read(model: Estimator, params: TargetingParams) -> tuple[dict[str, ColumnType], list[str]]:
    """The columns that scoring reads, with their types, and those of them that may be absent."""
    needed: dict[str, ColumnType] = {params.eligible: "category"} if params.eligible else {}
    if isinstance(params.value, str):
        needed[params.value] = "number"
    needed |= {feature.name: feature.type for feature in model.inputs}
    optional: dict[str, ColumnType] = {feature.name: feature.type for feature in model.optional_inputs}
    if model.roles.id:
        optional[model.roles.id] = "text"
    return needed | optional, [name for name in optional if name not in needed]


def id_texts(ids: pd.Series) -> pa.Array:
    """Ids as trimmed text, with 123.0 as 123 and a missing one as empty."""
    if pd.api.types.is_float_dtype(ids) and ((ids % 1 == 0) & (ids.abs() < 2.0**63) | ids.isna()).all():
        ids = ids.astype("Int64")
    texts = pa.chunked_array(pa.array(ids.astype("str"), from_pandas=True)).combine_chunks()
    return pc.utf8_trim_whitespace(texts.fill_null(""))


def _joined_ids(parts: list[pd.Series | None]) -> pd.Series | None:
    """The files of a folder may store ids as different types, of which only text holds them all."""
    given = [ids for ids in parts if ids is not None]
    if not given:
        return None
    if len(given) < len(parts):
        raise InputError(f"Only some of the files have the column {given[0].name!r}. Export them alike.")
    if len({ids.dtype.kind for ids in given}) > 1:
        given = [ids.convert_dtypes().astype("str") for ids in given]
    return pd.concat(given, ignore_index=True)


def _answers(column: pd.Series) -> NDArray[np.float64]:
    """1 for yes, 0 for no, and NaN for anything else."""
    codes, labels = label_codes(column)
    return np.array([*(_ANSWERS.get(label.casefold(), np.nan) for label in labels), np.nan])[codes]


def _hash_ids(ids: pd.Series, frame: pd.DataFrame, features: Sequence[Feature]) -> Hashes:
    hashes = hash_values(ids)
    if (nameless := hashes == MISSING).any():
        hashes[nameless] = _hash_rows(frame[nameless], features)
    return hashes


def _hash_rows(frame: pd.DataFrame, features: Sequence[Feature]) -> Hashes:
    hashes = np.zeros(len(frame), dtype=np.uint64)
    names = [feature.name for feature in features]
    given = select(frame, names, optional=names)
    for feature in features:
        if (column := given.get(feature.name)) is None:
            continue
        hashes *= _ODD
        if feature.type == "number":
            # Single precision, so that a fraction survives being printed and parsed again.
            with np.errstate(over="ignore"):
                hashes += as_numbers(column).astype(np.float32).view(np.uint32)
        else:
            hashes += hash_values(as_dates(column) if feature.type == "date" else column)
    return mix(hashes)
