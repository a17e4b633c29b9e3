"""Features as the matrix that models learn from. A row's numbers never depend on the other rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.experiment.clock import EXPORT_DAY, day_number, machine_day, row_days
from liftgate.experiment.columns import MIN_UNITS_PER_LEVEL
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import hash_values
from liftgate.io.cells import PANDAS_GAPS
from liftgate.io.headers import header_order, select
from liftgate.io.values import as_days, as_numbers, distinct_values, label_codes, label_key
from liftgate.params.data import Feature, FeatureType

POOLED = "(other)"
MAX_LEVELS = 10_000  # bounds a model's size; the rarer levels beyond it are pooled
_BLOCK_CELLS = 100_000  # small enough to be transposed in the processor's cache


@dataclass(frozen=True)
class Column:
    """One column of the matrix."""

    name: str
    source: str  # the feature that it comes from
    type: FeatureType
    levels: tuple[str, ...] | None = None  # a category's labels by code; the last pools rare and unseen ones
    gap_level: int | None = None  # the code of a label such as NA that training had in place of empty cells

    @cached_property
    def _code_of(self) -> dict[str, float]:
        """pandas reads NA and None as empty cells. Where training had only one of the two, they are alike."""
        gaps = dict.fromkeys(("", *PANDAS_GAPS), np.nan if self.gap_level is None else self.gap_level)
        return gaps | {label_key(level): code for code, level in enumerate((self.levels or ())[:-1])}

    def codes(self, values: pd.Series) -> NDArray[np.float32]:
        """A category's values as codes, with NaN for a missing one."""
        places, spellings = distinct_values(values)
        pooled = len(self.levels or ()) - 1
        codes = [self._code_of.get(label_key(spelling), pooled) for spelling in (*spellings, "")]
        return np.array(codes, dtype=np.float32)[places]


@dataclass(frozen=True)
class Encoder:
    """Numbers as they are, categories as codes, and dates as days.

    With a date column (`anchor`), a date feature is the days before the row's date. With no date column it is
    the date itself, as days since 1970.
    """

    columns: tuple[Column, ...]  # in order of name, so that the order of a file's columns never matters
    anchor: str | None = None

    @classmethod
    def fit(cls, data: Experiment) -> Self:
        features = sorted(data.features, key=lambda feature: header_order(feature.name))
        types = {feature.type for feature in features}
        anchor = data.roles.date if "date" in types else None
        units = _returning_units(data) if "category" in types else None
        columns = []
        for feature in features:
            name, kind = feature.name, feature.type
            if kind == "category":
                columns.append(_category(name, data.frame[name], units))
            else:
                columns.append(
                    Column(f"days since {name}" if kind == "date" and anchor else name, name, kind)
                )
        return cls(tuple(columns), anchor)

    @cached_property
    def inputs(self) -> tuple[Feature, ...]:
        """The columns that `transform` needs."""
        return tuple(Feature(name=column.source, type=column.type) for column in self.columns)

    @cached_property
    def optional_inputs(self) -> tuple[Feature, ...]:
        """The columns that `transform` uses if they are there."""
        return (Feature(name=self.anchor, type="date"),) if self.anchor else ()

    def transform(
        self, frame: pd.DataFrame, today: date | None = None, steps: NDArray[np.intp] | None = None
    ) -> NDArray[np.float32]:
        """Rows × `columns`, with NaN for a missing or infinite value, and last the `steps` of time, if given.

        A row with no date is being scored `today`. Training gives none, so the days before its date are
        unknown. Only a table with no date column at all, which training never has, takes the machine's day.
        """
        optional = [feature.name for feature in self.optional_inputs]
        given = select(frame, [*(column.source for column in self.columns), *optional], optional)
        anchor_days = None
        if self.anchor and any(column.type == "date" for column in self.columns):
            anchor_days = _anchor_days(given.get(self.anchor), frame.get(EXPORT_DAY), today)
        encoded: list[NDArray[Any]] = []
        for column in self.columns:
            values = given[column.source]
            if column.type == "category":
                encoded.append(column.codes(values))
            elif column.type == "date":
                days = as_days(values)
                encoded.append(days if anchor_days is None else anchor_days - days)
            elif isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
                encoded.append(values.to_numpy())
            else:
                encoded.append(as_numbers(values))
        return _side_by_side(encoded if steps is None else [*encoded, steps], len(frame))

    def unseen(self, frame: pd.DataFrame) -> dict[str, int]:
        """By category, the rows whose level was rare or absent in training. Those with none are left out."""
        categories = [column for column in self.columns if column.levels]
        given = select(frame, [column.source for column in categories])
        counts = {
            column.source: int((column.codes(given[column.source]) == len(column.levels or ()) - 1).sum())
            for column in categories
        }
        return {name: count for name, count in counts.items() if count}

    def to_dict(self) -> dict[str, Any]:
        columns = [{**asdict(c), "levels": list(c.levels) if c.levels else None} for c in self.columns]
        return {"columns": columns, "anchor": self.anchor}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        columns = (Column(**{**c, "levels": c["levels"] and tuple(c["levels"])}) for c in stored["columns"])
        return cls(tuple(columns), stored["anchor"])


def _returning_units(data: Experiment) -> NDArray[np.intp] | None:
    """Each row's unit as a number, or None if every row is a unit of its own."""
    if data.roles.id is None or data.roles.cluster is None:
        return data.identity.groups if data.roles.cluster is None and data.identity.grouped else None
    units, distinct = pd.factorize(hash_values(data.frame[data.roles.id]))
    return np.asarray(units) if len(distinct) < len(units) else None


def _category(name: str, values: pd.Series, units: NDArray[np.intp] | None) -> Column:
    codes, labels = label_codes(values)
    slots = codes + 1
    if units is not None:
        # A customer who returns every month counts once, or their e-mail address would become a level.
        slots = pd.unique(units * (len(labels) + 1) + slots) % (len(labels) + 1)
    counts = np.bincount(slots, minlength=len(labels) + 1)[1:]
    commonest = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
    common = (labels[code] for code in commonest if counts[code] >= MIN_UNITS_PER_LEVEL)
    levels = (*(label for label in common if label_key(label) != POOLED), POOLED)
    gaps = (code for code, level in enumerate(levels) if label_key(level) in PANDAS_GAPS)
    return Column(name, name, "category", levels, None if (codes < 0).any() else next(gaps, None))


def _anchor_days(
    dates: pd.Series | None, export_days: pd.Series | None, today: date | None
) -> NDArray[np.float64] | float:
    if dates is None:
        return float(day_number(today or machine_day()))
    days = row_days(dates, export_days)
    return days if today is None else np.nan_to_num(days, nan=day_number(today))


def _side_by_side(columns: list[NDArray[Any]], rows: int) -> NDArray[np.float32]:
    matrix = np.empty((rows, len(columns)), dtype=np.float32)
    step = max(_BLOCK_CELLS // max(len(columns), 1), 1024)
    with np.errstate(over="ignore"):
        for start in range(0, rows if columns else 0, step):
            block = np.array([column[start : start + step] for column in columns], dtype=np.float32)
            block[np.isinf(block)] = np.nan
            matrix[start : start + step] = block.T
    return matrix
