"""What targeting keeps of each row: its estimates, who it is, its worth and whether it may be treated."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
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
from liftgate.params.data import Feature, Roles
from liftgate.params.targeting import TargetingParams
from liftgate.policy.distribution import ScoreDistribution

_ODD = np.uint64(0x9E3779B97F4A7C15)
_ANSWERS = {**TRUTH_WORDS, "1": 1.0, "0": 0.0, "t": 1.0, "f": 0.0}


class Estimator(Protocol):
    """What targeting needs of a model."""

    @property
    def arms(self) -> tuple[str, ...]: ...  # the control first
    @property
    def offered(self) -> tuple[str, ...]: ...  # the treatments that were still running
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
    def estimate(self, frame: pd.DataFrame, *, today: date | None = None) -> Estimates: ...


@dataclass(frozen=True)
class Units:
    estimates: Estimates
    ids: pd.Series | None  # as they came
    hashes: Hashes  # of the id, else of the features
    amounts: NDArray[np.float64]  # units × the params' money columns
    eligible: NDArray[np.bool_]
    unreadable: int  # eligibility that was neither yes nor no

    @classmethod
    def of(cls, model: Estimator, frame: pd.DataFrame, params: TargetingParams, today: date) -> "Units":
        estimates = model.estimate(frame, today=today)
        unit = model.roles.id or ""
        given = select(frame, filter(None, (unit, *params.columns)), optional={unit} - {*params.columns})
        ids = given[unit].rename(unit) if unit in given else None
        features = (*model.inputs, *model.optional_inputs)
        amounts = [as_numbers(given[name]) for name in params.money_columns]
        return cls(
            estimates,
            ids,
            _hash_rows(frame, features) if ids is None else _hash_ids(ids, frame, features),
            np.column_stack(amounts) if amounts else np.empty((len(frame), 0)),
            *eligibility(frame, params),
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
        whole: dict[str, Any] = {name: growing.array() for name, growing in held.items()}
        estimates = replace(
            part.estimates, **{name: whole[name] for name in whole if name in vars(part.estimates)}
        )
        return cls(
            estimates, _joined_ids(ids), whole["hashes"], whole["amounts"], whole["eligible"], unreadable
        )

    def __len__(self) -> int:
        return len(self.hashes)


class _Growing:
    """An array that rows are added to. A bytearray grows in place, where joining would hold two copies."""

    def __init__(self) -> None:
        self._content, self._rows = bytearray(), 0

    def append(self, rows: NDArray[Any]) -> None:
        self._content += rows.tobytes()
        self._rows += len(rows)
        self._dtype, self._shape = rows.dtype, rows.shape[1:]

    def array(self) -> NDArray[Any]:
        return np.frombuffer(self._content, self._dtype).reshape(self._rows, *self._shape)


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


def eligibility(frame: pd.DataFrame, params: TargetingParams) -> tuple[NDArray[np.bool_], int]:
    """Who may be treated, and how many rows say neither yes nor no."""
    if params.eligible is None:
        return np.ones(len(frame), dtype=bool), 0
    codes, labels = label_codes(select(frame, [params.eligible])[params.eligible])
    answers = np.array([*(_ANSWERS.get(label.casefold(), np.nan) for label in labels), np.nan])[codes]
    return answers == 1, int(np.isnan(answers).sum())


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
