"""data.drift: whether today's features still look like those that the champion was trained on."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from liftgate.checks.randomization import FAIL_LEVEL, Floats
from liftgate.checks.results import Row, passed, untestable
from liftgate.checks.survey import MIN_LEVEL_ROWS, codes_between, sample_rows
from liftgate.errors import listing
from liftgate.experiment.encoding import POOLED, Column, Encoder
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.io.headers import header_key
from liftgate.io.values import as_numbers
from liftgate.params.data import FeatureType

NAME = "data.drift"
PSI_LIMIT = 0.1
_SAMPLE = 50_000
_MOST_LEVELS = 30
_LEAST_ROWS = 30  # fewer may all lack a value, or share one, by chance
_CONTINUOUS = 8  # decile edges: with as many, no one value was common in training
_QUANTILES = np.arange(1, 10) / 10


class Histogram(BaseModel):
    """A feature's rows by decile or level, the missing last. Dates move on, so only their gaps count."""

    model_config = ConfigDict(frozen=True)

    name: str
    type: FeatureType
    edges: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()

    def count(self, values: pd.Series) -> tuple[int, ...]:
        if self.type == "category":
            size = len(self.levels) + 1
            codes = np.fmin(
                Column(self.name, self.name, self.type, (*self.levels, POOLED)).codes(values), size
            )
        elif self.type == "number":
            size, codes = len(self.edges) + 1, codes_between(as_numbers(values), np.array(self.edges))
        else:
            size, codes = 1, values.isna().to_numpy()
        return tuple(np.bincount(codes.astype(np.intp), minlength=size + 1).tolist())


class Profile(BaseModel):
    """The training features in aggregate, which a model stores."""

    model_config = ConfigDict(frozen=True)

    features: tuple[Histogram, ...]

    @classmethod
    def of(cls, data: Experiment, encoder: Encoder | None = None) -> Self:
        """Pass the data's `encoder` if one has been fitted."""
        columns = (encoder or Encoder.fit(data)).columns
        sample = data.frame[[column.source for column in columns]].iloc[sample_rows(len(data), _SAMPLE)]
        return cls(features=tuple(_histogram(column, sample[column.source]) for column in columns))


def check_drift(profile: Profile | None, frame: pd.DataFrame) -> Finding:
    """Compare `frame` with the champion's `profile`, which is None when there is no champion."""
    if profile is None:
        return untestable(NAME, "There is no champion whose training data could be compared with.")
    sample = frame.iloc[sample_rows(len(frame), _SAMPLE)]
    compared = [
        (*_shift(np.array(feature.counts), np.array(feature.count(values))), feature.name)
        for feature, values in _columns(profile, sample)
    ]
    if not compared:
        return untestable(NAME, "There are no rows with the champion's features.")
    compared.sort(reverse=True)
    table: list[Row] = [{"feature": name, "psi": round(psi, 4)} for psi, _, name in compared]
    moved = [(name, psi) for psi, p, name in compared if psi > PSI_LIMIT and p * len(compared) < FAIL_LEVEL]
    if not moved:
        return passed(NAME, "No feature has clearly moved since the champion was trained.", table)
    return Finding(
        name=NAME,
        status="warn",
        message=(
            f"{len(moved):,} of {len(compared):,} features have moved since the champion was trained: "
            f"{listing(name for name, _ in moved)}. The population stability index of {moved[0][0]!r} is "
            f"{moved[0][1]:.2f}; the limit is {PSI_LIMIT}.\n"
            "Estimates are less sure for units unlike those that it learned from."
        ),
        remedy="Look for a change of units or coding in the export. If the customers have changed, retrain.",
        table=tuple(table),
    )


def lost_shares(profile: Profile, frame: pd.DataFrame, unseen: Mapping[str, float]) -> dict[str, float]:
    """By feature, the share of rows without a usable value, beyond that in training.

    `unseen` gives the shares with a level that the model did not learn. A number that once varied freely and
    now has one value, as after a gap was filled with 0, counts as lost.
    """
    lost = {}
    for feature, values in _columns(profile, frame) if len(frame) >= _LEAST_ROWS else ():
        then, now = (np.array(counts) / sum(counts) for counts in (feature.counts, feature.count(values)))
        known = values.dropna()
        if len(feature.edges) >= _CONTINUOUS and len(known) >= _LEAST_ROWS and known.nunique() == 1:
            now[-1] = 1
        pooled = max(unseen.get(feature.name, 0) - then[-2], 0) if feature.type == "category" else 0
        lost[feature.name] = float(max(now[-1] - then[-1], 0) + pooled)
    return lost


def _columns(profile: Profile, frame: pd.DataFrame) -> Iterator[tuple[Histogram, pd.Series]]:
    headers = {header_key(str(name)): name for name in frame.columns}
    for feature in profile.features if len(frame) else ():
        header = feature.name if feature.name in frame.columns else headers.get(header_key(feature.name))
        if header is not None:
            yield feature, frame[header]


def _histogram(column: Column, values: pd.Series) -> Histogram:
    shape = Histogram(name=column.source, type=column.type)
    if column.levels:
        pooled = len(column.levels) - 1
        rows = np.bincount(np.fmin(column.codes(values), pooled).astype(np.intp), minlength=pooled)[:pooled]
        common = [
            code for code in np.argsort(-rows, kind="stable")[:_MOST_LEVELS] if rows[code] >= MIN_LEVEL_ROWS
        ]
        shape = shape.model_copy(update={"levels": tuple(column.levels[code] for code in common)})
    elif column.type == "number":
        shape = shape.model_copy(update={"edges": _decile_edges(as_numbers(values))})
    return shape.model_copy(update={"counts": shape.count(values)})


def _decile_edges(values: Floats) -> tuple[float, ...]:
    """Edges between values, so that none is a row's own and rounding cannot move a row across one."""
    values = np.sort(values[np.isfinite(values)])
    if not len(values):
        return ()
    deciles = values[(_QUANTILES * len(values)).astype(int)]
    starts, ends = (np.searchsorted(values, deciles, side) for side in ("left", "right"))
    cuts = np.union1d(starts, ends[ends - starts > len(values) / 20])  # a common value gets its own bin
    cuts = cuts[(cuts > 0) & (cuts < len(values))]
    return tuple((values[cuts - 1] / 2 + values[cuts] / 2).tolist())


def _shift(then: Floats, now: Floats) -> tuple[float, float]:
    """The population stability index, and the chance of so large a difference between two samples."""
    from scipy.special import chdtrc  # every model holds a Profile, and loading one should not load SciPy

    counts = np.array([then, now], dtype=np.float64)[:, then + now > 0]
    totals = counts.sum(axis=1, keepdims=True)
    expected = totals * counts.sum(axis=0) / counts.sum()
    # One more row, spread as both samples are, keeps an empty bin's logarithm finite.
    old, new = (counts + expected / totals) / (totals + 1)
    seen = counts > 0
    deviance = 2 * (counts[seen] * np.log(counts[seen] / expected[seen])).sum()
    return float((new - old) @ np.log(new / old)), float(chdtrc(max(len(old) - 1, 1), max(deviance, 0)))
