"""What targeting keeps of each row: its estimates, who it is, its worth and whether it may be treated."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.estimates import Estimates
from liftgate.experiment.identity import Hashes, scoring_hashes
from liftgate.io.headers import select
from liftgate.io.values import TRUTH_WORDS, as_numbers, label_codes
from liftgate.params.data import Feature, Roles
from liftgate.params.targeting import TargetingParams
from liftgate.policy.distribution import ScoreDistribution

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
            scoring_hashes(frame, ids, features),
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
