"""Whatever is to be judged, as estimates for the experiment's own rows and arms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from liftgate.errors import InputError, listing, suggestion
from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import Codes, Floats, Mask
from liftgate.experiment.arms import MAX_ARMS, find_arm
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.footprint import Footprint
from liftgate.experiment.identity import KeyRule
from liftgate.io.headers import select
from liftgate.io.values import as_numbers, holds_numbers, label_codes
from liftgate.params.data import Feature, Roles

_INFINITE = np.float64(1e100)  # larger scores overflow when squared; nan_to_num leaves them for infinity
_GLANCE = 1000  # rows: enough to see that most scores are no arms, without a pass over them


class Model(Protocol):
    """What judging needs of an UpliftModel."""

    @property
    def arms(self) -> tuple[str, ...]: ...
    @property
    def roles(self) -> Roles: ...
    @property
    def inputs(self) -> tuple[Feature, ...]: ...
    @property
    def key(self) -> KeyRule: ...
    @property
    def footprint(self) -> Footprint: ...
    def seen(self, data: Experiment) -> Mask: ...
    def estimate(self, frame: pd.DataFrame, *, time: Floats | None = None) -> Estimates: ...


def is_model(contestant: object) -> bool:
    return all(hasattr(type(contestant), method) for method in ("estimate", "seen"))


def chosen_arm(data: Experiment, arm: str | None) -> str | None:
    """The experiment's spelling of `arm`; with two arms there is nothing to choose."""
    if arm is None:
        return data.arms[1] if len(data.arms) == 2 else None
    if not (place := find_arm(str(arm), data.arms)):
        hint = suggestion(str(arm), data.arms[1:])
        raise InputError(f"{arm!r} is not a treatment arm.{hint}\nThey are {listing(data.arms[1:])}.")
    return data.arms[place]


def as_estimates(name: str, contestant: Any, data: Experiment, arm: str | None) -> Estimates:
    """One row per row of `data`. Plain scores have no baseline, so theirs is NaN."""
    if is_model(contestant):
        _require_same_question(name, contestant, data)
        contestant = contestant.estimate(data.frame, time=data.clock.time)
    estimates = (
        contestant if isinstance(contestant, Estimates) else _from_columns(name, contestant, data, arm)
    )
    if len(estimates.uplift) != len(data):
        raise InputError(
            f"{name!r} has {len(estimates.uplift):,} scores for {len(data):,} rows. Score every row."
        )
    if gaps := np.count_nonzero(~(np.abs(estimates.uplift) < _INFINITE).all(axis=1)):
        raise InputError(
            f"{name!r} is missing or infinite in {gaps:,} of {len(data):,} rows. Leaving those out could "
            "flatter it: score every row, with a low score for those that it would not treat."
        )
    return on_arms_of(data, estimates, name, arm)


def on_arms_of(data: Experiment, estimates: Estimates, name: str, arm: str | None = None) -> Estimates:
    """Spell the arms as the experiment does, and keep only `arm` if one is named."""
    places = [find_arm(own, data.arms) for own in estimates.arms]
    kept = {data.arms[p]: column for column, p in enumerate(places) if p and arm in (None, data.arms[p])}
    if not kept or (arm is None and len(kept) < len(places)):
        raise InputError(
            f"{name!r} scores the arms {listing(estimates.arms)}, but the treatments to judge are "
            f"{listing([arm] if arm else data.arms[1:])}. Name an arm that both have, with arm=."
        )
    narrow = estimates.only([estimates.arms[column] for column in kept.values()])
    return replace(narrow, arms=tuple(kept), sign=data.sign)


def named_arms(name: str, column: pd.Series, arms: Sequence[str]) -> Codes | None:
    """Each row's place in `arms`, or −1 where it is unknown. None if the column holds scores.

    In a column that never names the control, a blank stands for it.
    """
    if any(part.nunique() > 2 * MAX_ARMS for part in (column.iloc[:_GLANCE], column)):  # spellings may vary
        return None
    codes, labels = label_codes(column)
    places = [find_arm(label, arms) for label in labels]
    unknown = [label for label, place in zip(labels, places, strict=True) if place is None]
    if labels and not unknown and not (holds_numbers(column) and column.hasnans):
        return np.array([*places, -1 if 0 in places else 0], dtype=np.intp)[codes]
    try:
        as_numbers(column.rename(name))
    except InputError:
        if len(unknown) == len(labels):
            raise
        raise InputError(
            f"{name!r} names arms, but also {listing(unknown)}. The arms are {listing(arms)}: write "
            f"{arms[0]!r} for those whom it would not treat."
        ) from None
    return None


def prescribing(named: Codes, data: Experiment) -> Estimates:
    """The list that gives each row the arm with that number."""
    sends = named[:, None] == np.arange(1, len(data.arms))
    return replace(_plain(data.arms[1:], sends.astype(np.float64), data), prescribed=True)


def _plain(arms: Sequence[str], uplift: Floats, data: Experiment) -> Estimates:
    rows = len(uplift)
    return Estimates(tuple(arms), uplift, np.full(rows, np.nan), np.ones(rows, bool), data.sign)


def _require_same_question(name: str, model: Model, data: Experiment) -> None:
    if find_arm(model.arms[0], data.arms) != 0:
        raise InputError(
            f"{name!r} was trained with the control {model.arms[0]!r}, and this data's is {data.arms[0]!r}. "
            "Give both the same control."
        )
    ours, theirs = data.roles, model.roles
    if ours.outcome == theirs.outcome and ours.lower_is_better != theirs.lower_is_better:
        raise InputError(f"{name!r} and the data differ in lower_is_better. Give both the same direction.")


def _from_columns(name: str, given: Any, data: Experiment, arm: str | None) -> Estimates:
    if isinstance(given, pd.DataFrame | Mapping):
        columns = {own: _aligned(name, each, data) for own, each in _by_arm(name, given, data).items()}
        if len(set(map(len, columns.values()))) > 1:
            raise InputError(f"The arms of {name!r} have different numbers of scores. Score every row.")
        return _plain(list(columns), np.column_stack([as_numbers(c) for c in columns.values()]), data)
    column = _aligned(name, given, data)
    for_one_of_several = arm is not None and len(data.arms) > 2 and holds_numbers(column)
    if not for_one_of_several and (named := named_arms(name, column, data.arms)) is not None:
        if gaps := np.count_nonzero(named < 0):
            raise InputError(
                f"{name!r} names no arm in {gaps:,} of {len(named):,} rows. Fill them in, with "
                f"{data.arms[0]!r} for those whom it would not treat."
            )
        return prescribing(named, data)
    if arm is None:
        raise InputError(
            f"Which arm does {name!r} score? The treatments are {listing(data.arms[1:])}.\n"
            "Name one with --arm, or give each its column with --score ARM=COL (in Python, arm= or a dict)."
        )
    return _plain([arm], as_numbers(column)[:, None], data)


def _by_arm(name: str, scores: pd.DataFrame | Mapping[Any, Any], data: Experiment) -> dict[str, Any]:
    """By arm. Of a table, only the columns named after an arm count: any other is spare."""
    if isinstance(scores, Mapping):
        given = {str(chosen_arm(data, str(arm))): column for arm, column in scores.items()}
        if not given or len(given) < len(scores):
            raise InputError(
                f"{name!r} must give an arm's scores once. The arms are {listing(data.arms[1:])}."
            )
        return given
    labels = [str(column).removeprefix("uplift_") for column in scores.columns]
    places = {treatment: find_arm(treatment, labels) for treatment in data.arms[1:]}
    if found := {treatment: scores.iloc[:, p] for treatment, p in places.items() if p is not None}:
        return found
    raise InputError(
        f"{name!r} is a table with the columns {listing(scores.columns)}. Pass the one column that holds "
        f"the scores, or name a column after each arm: {listing(data.arms[1:])}."
    )


def _aligned(name: str, scores: Any, data: Experiment) -> pd.Series:
    """A Series is paired with the rows by its index; only an array, which has none, goes by position."""
    frame, roles = data.frame, data.roles
    if isinstance(scores, str):
        scores = select(frame, [scores])[scores]
        if scores.name in (roles.treatment, roles.outcome, roles.dose, *roles.guardrails):
            raise InputError(f"{scores.name!r} was not known before the treatment, so it cannot be a score.")
    if not isinstance(scores, pd.Series):
        values = np.asarray(scores)
        if values.ndim not in (1, 2) or values.size != len(values):
            raise InputError(
                f"{name!r} must be an UpliftModel, a column's name, or one score per row; it is a "
                f"{type(scores).__name__} of shape {values.shape}. Of other models, pass the scores."
            )
        return pd.Series(values.ravel(), name=name)
    if not scores.index.equals(frame.index):
        unique = scores.index.is_unique and frame.index.is_unique
        places = scores.index.get_indexer(frame.index) if unique else None
        if places is None or (places < 0).any():
            fault = (
                "labels repeat" if places is None else f"it lacks {(places < 0).sum():,} of the rows' labels"
            )
            raise InputError(
                f"{name!r} cannot be paired with the data by its index: {fault}. Give it the data's index, "
                "or pass .to_numpy() if it is in the same order."
            )
        scores = scores.iloc[places]
    return scores.rename(name)
