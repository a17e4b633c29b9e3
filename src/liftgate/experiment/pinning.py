"""Deciding once which columns of a file are features, and of what type."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from liftgate.experiment.arms import MAX_ARMS, number_arms
from liftgate.experiment.clock import window_for
from liftgate.experiment.columns import (
    SAMPLE_ROWS,
    Inference,
    features_and_rest,
    judge,
    with_units,
    written_by_score,
)
from liftgate.experiment.events import OUTCOME_ADVICE, as_events, ask_for_event
from liftgate.experiment.experiment import Experiment, key_rule
from liftgate.experiment.id_column import find_id, id_candidates
from liftgate.experiment.ingest import (
    experiment_roles,
    in_all,
    in_some_files,
    open_tables,
    read_tables,
    role_types,
    sample_rows,
)
from liftgate.experiment.roles import SINGLE_ROLES, as_assigned, role_columns, spelled_as_in
from liftgate.io.cells import CellError
from liftgate.io.headers import header_key
from liftgate.io.read import find_columns, infer_schema, to_frame, typed_batches
from liftgate.io.schema import Schema
from liftgate.io.tables import Table
from liftgate.io.values import holds_numbers, label_codes
from liftgate.params.data import ColumnType, DataParams, Feature, Reading, Roles

_FOUND_ID = "taken as the id; name another with --id, or do without it with --exclude"


@dataclass(frozen=True)
class PinnedColumn:
    name: str
    role: str  # a role's name, "feature", "excluded" or "left out"
    type: ColumnType | None  # None for a column that is not read
    reason: str  # why it is left out, or what to know about its type; often empty


@dataclass(frozen=True)
class Pinned:
    data: DataParams
    key: tuple[str, ...]  # the columns that identify a row, for holdout.key
    columns: tuple[PinnedColumn, ...]  # in the file's order
    arms: dict[str, int]  # the rows in each, the control first


def pin_columns(
    files: Sequence[Path], roles: Roles, reading: Reading, path: str, categories: Collection[str] = ()
) -> Pinned:
    """Type every column. Those named in `categories` are categories, whatever they hold."""
    tables = open_tables(files, roles, reading)
    found_id = roles.id is None
    roles = _with_id(tables, _as_recorded(tables, roles, reading), reading, categories)
    types = role_types(roles, tables, reading)
    chosen = _header_names(tables[0], categories)
    verdicts, reading = _judge_columns(tables, roles, reading, taken=[*types, *chosen])
    verdicts |= {name: Inference("category") for name in chosen if name not in (*types, *roles.exclude)}
    features, left_out = features_and_rest(verdicts)
    partial = in_some_files(types, tables, roles)
    shared = {name: kind for name, kind in types.items() if name not in partial}
    reading = _pin_notation(tables, shared, features, reading, roles.outcome)
    needed = (roles.treatment, roles.date, roles.event and roles.outcome)
    whole = read_tables(tables, {name: types[name] for name in needed if name}, roles, reading)
    if roles.event is not None:
        as_events(whole[roles.outcome], roles.event, reading.missing)
    w, arms = number_arms(whole[roles.treatment], roles.control)
    settings = {
        **{name: getattr(roles, name) for name in Roles.model_fields},
        **{name: getattr(reading, name) for name in Reading.model_fields},
        "control": arms[0],
    }
    if roles.date:  # rows may age out later, but none that the user starts with is dropped unasked
        settings["training_window_days"] = window_for(whole[roles.date])
    data = DataParams(path=path, features=features, ignored=tuple(left_out), **settings)
    columns = tuple(
        replace(column, reason=_FOUND_ID) if found_id and column.role == "id" else column
        for column in _describe(tables, roles, types, verdicts)
    )
    sizes = dict(zip(arms, np.bincount(w[w >= 0]).tolist(), strict=True))
    return Pinned(data, key_rule(roles, features).columns, columns, sizes)


def read_experiment(
    files: Sequence[Path], roles: Roles, reading: Reading, scores: Sequence[str] = (), by: Sequence[str] = ()
) -> Experiment:
    """The experiment in `files`, with features chosen as for a project.

    `scores`, of numbers or of arms, are no features. The columns in `by` are read whether features or not.
    """
    tables = open_tables(files, roles, reading)
    roles = _with_id(tables, _as_recorded(tables, roles, reading), reading, scores)
    head = sample_rows(tables, _header_names(tables[0], scores), reading)
    types: dict[str, ColumnType] = {
        name: "category" if _holds_names(head[name]) else "number" for name in head
    }
    types |= role_types(roles, tables, reading)
    verdicts, reading = _judge_columns(tables, roles, reading, taken=types)
    features, left_out = features_and_rest(verdicts)
    wanted = types | {item.name: item.type for item in features}
    sample = sample_rows(tables, [n for n in _header_names(tables[0], by) if n not in wanted], reading)
    wanted |= {name: judge(sample[name], reading, dated=True, chosen=True).type or "text" for name in sample}
    with _advising(
        tables, roles.outcome, reading, types, "To do without the column, name it with --exclude."
    ):
        frame = read_tables(tables, wanted, roles, reading, left_out)
    data = Experiment(frame, features=features, reading=reading, **experiment_roles(roles, frame))
    return data.with_features(data.features, left_out=left_out)


def _holds_names(column: pd.Series) -> bool:
    """Whether it has a few values, and a word among them."""
    few = not holds_numbers(column) and column.nunique() <= 2 * MAX_ARMS
    return few and any(letter.isalpha() for label in label_codes(column)[1] for letter in label)


def _header_names(table: Table, names: Collection[str]) -> list[str]:
    return [table.header[place] for place in find_columns(table, names).values()]


def _as_recorded(tables: Sequence[Table], roles: Roles, reading: Reading) -> Roles:
    """The roles as the first file spells them, with any that an assignment recorded."""
    used = set(map(header_key, [*role_columns(roles), *roles.exclude]))
    holders = {name: table for table in tables for name in table.header if header_key(name) not in used}
    roles = as_assigned(
        roles, list(holders), lambda name: sample_rows([holders[name]], [name], reading)[name]
    )
    find_columns(tables[0], [*role_columns(roles), *roles.exclude])
    return spelled_as_in(tables[0].header, roles)


def _with_id(tables: Sequence[Table], roles: Roles, reading: Reading, taken: Collection[str]) -> Roles:
    """The roles, with the column that looks like the unit's id if they name none."""
    used = {*role_columns(roles), *roles.exclude, *_header_names(tables[0], taken)}
    spare = [name for name in tables[0].header if name not in used and in_all(name, tables)]
    if roles.id or not id_candidates(spare):
        return roles
    return roles.model_copy(update={"id": find_id(sample_rows(tables, spare, reading), spare)})


def _judge_columns(
    tables: Sequence[Table], roles: Roles, reading: Reading, taken: Collection[str]
) -> tuple[dict[str, Inference], Reading]:
    """A verdict on each column without a role, and their units. Only those that need it are read in full."""
    first = tables[0].header
    partial = in_some_files(dict.fromkeys(taken, "number"), tables, roles)
    present = [name for name in taken if name not in partial]
    used = {*_header_names(tables[0], present), *taken, *roles.exclude}
    names = [name for name in first if name not in used]
    scores = written_by_score(first, names)
    shared = [name for name in names if name not in scores and in_all(name, tables)]
    sample = sample_rows(tables, shared, reading)
    dated, reading = roles.date is not None, with_units(reading, sample)
    verdicts = scores | {
        name: judge(sample[name].iloc[:SAMPLE_ROWS], reading, dated=dated) for name in shared
    }
    doubtful = [name for name in shared if verdicts[name].needs_all_rows]
    if doubtful and len(sample) > SAMPLE_ROWS:
        whole = read_tables(tables, dict.fromkeys(doubtful), roles, reading)
        verdicts |= {name: judge(whole[name], reading, dated=dated) for name in doubtful}
    known = set(map(header_key, [*first, *taken]))
    elsewhere = [name for table in tables[1:] for name in table.header if header_key(name) not in known]
    absent = Inference(None, "it is not in every file")
    return {name: verdicts.get(name, absent) for name in [*names, *elsewhere]}, reading


def _pin_notation(
    tables: Sequence[Table],
    roles: Mapping[str, ColumnType],
    features: Sequence[Feature],
    reading: Reading,
    outcome: str,
) -> Reading:
    """Pin decimal marks and date orders. A stray word is met now, while the options for it are at hand."""
    for table in tables:
        find_columns(table, roles)
    advice = "If the column holds labels, name it with --category; to do without it, with --exclude."
    with _advising(tables, outcome, reading, roles, advice):
        types = {**roles, **{item.name: item.type for item in features}}
        return infer_schema(tables, Schema(types, reading), SAMPLE_ROWS).reading


@contextmanager
def _advising(
    tables: Sequence[Table], outcome: str, reading: Reading, needed: Collection[str], advice: str
) -> Iterator[None]:
    """Add `advice` to the error of a cell in a column that is not `needed`."""
    try:
        yield
    except CellError as error:
        if error.column == outcome:
            labels = to_frame(p for t in tables for p in typed_batches(t, {outcome: "category"}, reading))
            ask_for_event(labels[outcome], reading.missing)
            advice = OUTCOME_ADVICE
        elif error.column is None or error.column in needed:
            raise
        raise CellError(f"{error}\n{advice}", error.public) from None


def _describe(
    tables: Sequence[Table], roles: Roles, types: Mapping[str, ColumnType], verdicts: Mapping[str, Inference]
) -> tuple[PinnedColumn, ...]:
    role_of = dict.fromkeys(roles.strata, "strata") | {
        getattr(roles, role): role for role in SINGLE_ROLES[::-1]
    }
    role_of |= dict.fromkeys(roles.guardrails, "guardrail")
    type_of = {header_key(name): kind for name, kind in types.items()}
    columns = []
    for name in dict.fromkeys([*tables[0].header, *verdicts]):
        if name in verdicts:
            kind, reason = verdicts[name]
            columns.append(PinnedColumn(name, "feature" if kind else "left out", kind, reason))
        elif header_key(name) in type_of:
            columns.append(PinnedColumn(name, role_of.get(name, "propensity"), type_of[header_key(name)], ""))
        else:
            columns.append(PinnedColumn(name, "excluded", None, ""))
    return tuple(columns)
