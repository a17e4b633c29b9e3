"""What targeting keeps of each row: its estimates, who it is, its worth and whether it may be treated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.data.headers import select
from liftgate.data.holdout import Hashes, hash_values, mix
from liftgate.data.values import TRUTH_WORDS, as_dates, as_numbers, label_codes
from liftgate.errors import InputError
from liftgate.estimates import Estimates
from liftgate.params.data import ColumnType, Feature, Roles
from liftgate.params.targeting import TargetingParams
from liftgate.targeting.calibration import Calibration

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HASHED_BYTES = 1024  # of an id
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
    def calibration(self) -> Calibration: ...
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
    def joined(cls, parts: Sequence["Units"]) -> "Units":
        first, each = parts[0], [part.estimates for part in parts]
        estimates = Estimates(
            first.estimates.arms,
            np.concatenate([part.uplift for part in each]),
            np.concatenate([part.baseline for part in each]),
            np.concatenate([part.supported for part in each]),
            first.estimates.sign,
        )
        return cls(
            estimates,
            _joined_ids([part.ids for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            None if first.value is None else np.concatenate([p.value for p in parts if p.value is not None]),
            np.concatenate([part.eligible for part in parts]),
            sum(part.unreadable for part in parts),
        )

    def __len__(self) -> int:
        return len(self.hashes)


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
    """123 and "00123" hash alike, so ties fall the same way whichever program read the file."""
    if ids.dtype == np.int64 and ((numbers := ids.to_numpy()).view(np.uint64) < 10**18).all():
        return mix(numbers.view(np.uint64))
    texts = id_texts(ids)
    length = pc.binary_length(texts).to_numpy()
    whole = pc.ascii_is_decimal(texts).to_numpy(zero_copy_only=False) & (length <= 18)
    hashes = np.empty(len(ids), dtype=np.uint64)
    hashes[whole] = mix(texts.filter(whole).cast(pa.uint64()).to_numpy())
    hashes[~whole] = _hash_texts(texts.filter(~whole))
    if not length.all():
        hashes[length == 0] = _hash_rows(frame[length == 0], features)
    return hashes


def _hash_texts(texts: pa.Array) -> Hashes:
    """Eight bytes at a time from Arrow's buffer, since making Python strings would cost far more."""
    _, offsets, content = texts.cast(pa.large_string()).buffers()
    edges = np.frombuffer(offsets, dtype=np.int64)[texts.offset :][: len(texts) + 1]
    padded = content.to_pybytes() + bytes(8)
    words = np.ndarray(len(padded) - 7, dtype="<u8", buffer=padded, strides=(1,))  # one starts at every byte
    lengths = np.diff(edges)
    hashes, rows = lengths.astype(np.uint64) * _ODD, np.arange(len(texts))
    for start in range(0, min(lengths.max(initial=0), _HASHED_BYTES), 8):
        rows = rows[lengths[rows] > start]
        beyond = 8 * np.maximum(start + 8 - lengths[rows], 0).view(np.uint64)
        hashes[rows] = mix(hashes[rows] ^ (words[edges[rows] + start] << beyond))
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
