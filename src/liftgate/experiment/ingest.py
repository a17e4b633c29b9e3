"""The training table: every file read as pinned, within the outcome and training windows."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.errors import listing, suggestion
from liftgate.experiment.arms import MAX_ARMS, count_arms, number_arms, propensity_columns
from liftgate.experiment.clock import ARRIVAL, apply_windows
from liftgate.experiment.columns import MIN_UNITS_PER_LEVEL, SAMPLE_ROWS, judge
from liftgate.experiment.experiment import FILE_CAMPAIGN, Experiment, without_excluded
from liftgate.experiment.exports import Arrival, with_arrivals
from liftgate.experiment.periods import as_order, may_give_order
from liftgate.experiment.roles import role_columns
from liftgate.io.headers import header_key
from liftgate.io.read import open_table, to_frame, typed_batches
from liftgate.io.sources import table_names
from liftgate.io.tables import Table, require_size
from liftgate.io.values import label_codes, label_key
from liftgate.params.checks import Expectation
from liftgate.params.data import ColumnType, DataParams, Reading, Roles

_EXPLORED = "propensity"  # `score --explore` writes the columns propensity_<arm>
AS_WRITTEN = " (as written)"  # ends the name of a column's copy for the user's expectations


@dataclass(frozen=True)
class Ingested:
    frame: pd.DataFrame
    notices: list[str]  # names of columns and counts, never a cell
    counts: dict[str, int]  # files, rows_read, immature, too_old and rows


def read_training(
    files: Sequence[Path],
    params: DataParams,
    *,
    as_of: date | Sequence[date],
    arrivals: Sequence[Arrival] = (),
    also: Mapping[str, ColumnType | None] | None = None,
    optional: Collection[str] = (),
    expectations: Sequence[Expectation] = (),
) -> Ingested:
    """Read the roles, the features and the columns in `also`, of which the `optional` ones may be absent.

    `as_of` is the day that stands for now, or one for each file. `arrivals` order files without dates.
    A column whose type is None gets the one that `init` would give it, and if there is none stays as stored.
    """
    features = without_excluded({item.name: item.type for item in params.features}, params)
    tables = open_tables(files, params, params)
    read = [name in {table.name for table in tables} for name in table_names(files)]
    days = list(compress([as_of] * len(files) if isinstance(as_of, date) else as_of, read))
    params = _with_explored(params, [name for table in tables for name in table.header])
    roles = role_types(params, tables, params)
    required = {
        **roles,
        **{name: kind for name, kind in features.items() if name not in roles or name in params.strata},
    }
    further = {
        name: kind
        for name, kind in (also or {}).items()
        if name not in required and name != FILE_CAMPAIGN and (name not in optional or in_all(name, tables))
    }
    untyped = sample_rows(tables, [name for name in further if further[name] is None], params)
    judged = {name: judge(untyped[name], params, dated=True).type for name in untyped}
    types = {**required, **further, **judged}
    frame, sizes = _read_with_sizes(tables, types, params, params, params.ignored)
    if expectations:
        frame = pd.concat([frame, _as_written(tables, expectations, params, len(frame))], axis="columns")
    if arrivals and params.date is None:
        frame = with_arrivals(frame, params.campaign, list(compress(arrivals, read)), sizes)
    kept, counts, notices = apply_windows(frame, params, days, sizes)
    if empty := [name for name, used in zip(table_names(files), read, strict=True) if not used]:
        notices.append(f"These files have a header and no rows: {listing(empty)}.")
    notices += _new_columns(tables, [*types, *params.exclude, *params.ignored])
    notices += _open_order(kept, params)
    notices += _unknown_exclusions(tables, params.exclude)
    notices += _rare_levels(kept, [name for name, kind in features.items() if kind == "category"])
    return Ingested(
        kept, notices, {"files": len(files), "rows_read": len(frame), **counts, "rows": len(kept)}
    )


def condition_columns(expectation: Expectation, names: Iterable[str]) -> list[str]:
    """Those of `names` that the expectation's `row_condition` mentions, in any of its syntaxes."""
    condition = str(expectation.kwargs.get("row_condition") or "")
    return [name for name in names if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", condition)]


def _as_written(
    tables: Sequence[Table], expectations: Sequence[Expectation], params: DataParams, rows: int
) -> pd.DataFrame:
    """Every column of the files: as text if an expectation reads it, and else empty, for its name alone."""
    header = [name for name in tables[-1].header if in_all(name, tables)]
    read = {header_key(n) for item in expectations for n in (*item.columns, *condition_columns(item, header))}
    types: dict[str, ColumnType] = {name: "text" for name in header if header_key(name) in read}
    texts = (
        to_frame(part for table in tables for part in typed_batches(table, types, params)) if types else {}
    )
    empty = np.zeros(rows, dtype=bool)
    return pd.DataFrame({name + AS_WRITTEN: texts.get(name, empty) for name in header})


def as_experiment(frame: pd.DataFrame, params: DataParams, key: Iterable[str] = ()) -> Experiment:
    roles = experiment_roles(_with_explored(params, frame.columns), frame)
    reading = Reading(**{name: getattr(params, name) for name in Reading.model_fields})
    data = Experiment(frame, features=params.features, key=key, reading=reading, **roles)
    features = {feature.name for feature in data.features}
    ignored = [name for name in params.ignored if name not in features]
    return data.with_features(data.features, left_out=dict.fromkeys(ignored, "it is under data.ignored"))


def _with_explored(params: DataParams, columns: Iterable[str]) -> DataParams:
    """An explored campaign brings its probabilities, and without them its effects would be biased."""
    spoken_for = {*(feature.name for feature in params.features), *params.exclude, *params.ignored}
    keys = {label_key(name) for name in columns if name not in spoken_for}
    if params.propensity is None and label_key(f"{_EXPLORED}_{params.control}") in keys:
        return params.model_copy(update={"propensity": _EXPLORED})
    return params


def experiment_roles(roles: Roles, frame: pd.DataFrame) -> dict[str, Any]:
    """The roles as `Experiment` takes them. Without a campaign column, each file is a campaign."""
    named: dict[str, Any] = {name: getattr(roles, name) for name in Roles.model_fields}
    if roles.campaign is None and FILE_CAMPAIGN in frame:
        named["campaign"] = FILE_CAMPAIGN
    return named


def open_tables(files: Sequence[Path], roles: Roles, reading: Reading) -> list[Table]:
    """Those that have rows, unless none has: Spark writes a header alone for an empty part."""
    named = zip(files, table_names(files), strict=True)
    tables = [open_table(file, reading, role_columns(roles), name) for file, name in named]
    require_size(tables)
    return [table for table in tables if table.has_rows] or tables


def role_types(roles: Roles, tables: Sequence[Table], reading: Reading) -> dict[str, ColumnType]:
    """How the columns that have a role are read."""
    types: dict[str | None, ColumnType] = dict.fromkeys(role_columns(roles), "category")
    types.update({roles.id: "text", roles.cluster: "text", roles.date: "date", roles.outcome: "number"})
    if roles.event is not None:
        types[roles.outcome] = "category"
    types.update(dict.fromkeys([*_propensity_columns(roles, tables, reading), *roles.guardrails], "number"))
    return {name: kind for name, kind in types.items() if name}


def read_tables(
    tables: Sequence[Table],
    types: Mapping[str, ColumnType | None],
    roles: Roles,
    reading: Reading,
    left_out: Iterable[str] = (),
) -> pd.DataFrame:
    """All files as one frame. Several files with no campaign column get one, which names each row's file.

    Of the columns in `left_out`, dates and counters are read too: the split may have changed along them.
    """
    return _read_with_sizes(tables, types, roles, reading, left_out)[0]


def _read_with_sizes(
    tables: Sequence[Table],
    types: Mapping[str, ColumnType | None],
    roles: Roles,
    reading: Reading,
    left_out: Iterable[str] = (),
) -> tuple[pd.DataFrame, list[int]]:
    sizes = [0] * len(tables)
    spare = [n for n in left_out if n not in types and n not in roles.exclude and in_all(n, tables)]
    head = sample_rows(tables[:1], spare, reading)
    orders = [name for name in head if may_give_order(head[name], reading)]
    # As text, since a column that nobody asked for must never stop a run.
    types = {**types, **dict.fromkeys(orders, "text")}
    optional = in_some_files(types, tables, roles)

    def batches() -> Iterator[pa.Table]:
        for place, table in enumerate(tables):
            with closing(typed_batches(table, types, reading, optional)) as parts:
                for part in parts:
                    if not sizes[place]:
                        _refuse_many_arms(part, roles)
                    sizes[place] += len(part)
                    yield _with_empty(part, optional)

    frame = to_frame(batches())
    for name in orders:
        if (order := as_order(frame.pop(name), reading)) is not None:
            frame[name] = order
    pa.default_memory_pool().release_unused()  # numpy, which does the rest, cannot reuse Arrow's memory
    if len(tables) > 1 and roles.campaign is None:
        codes = np.repeat(np.arange(len(tables), dtype=np.int32), sizes)
        frame[FILE_CAMPAIGN] = pd.Categorical.from_codes(codes, [table.name for table in tables])
    return frame, sizes


def first_batches(
    tables: Sequence[Table], types: Mapping[str, ColumnType | None], reading: Reading
) -> Iterator[pa.Table]:
    """Batches until there are more rows than a column is judged on, or no more."""
    rows = 0
    for table in tables:
        with closing(typed_batches(table, types, reading)) as batches:
            for batch in batches:
                yield batch
                if (rows := rows + len(batch)) > SAMPLE_ROWS:
                    return


def sample_rows(tables: Sequence[Table], names: Sequence[str], reading: Reading) -> pd.DataFrame:
    """The first rows of some columns, as they are stored."""
    return to_frame(first_batches(tables, dict.fromkeys(names), reading)) if names else pd.DataFrame()


def read_arms(tables: Sequence[Table], roles: Roles, reading: Reading) -> pd.Series:
    return read_tables(tables, {roles.treatment: "category"}, roles, reading)[roles.treatment]


def in_all(name: str, tables: Sequence[Table]) -> bool:
    return all(header_key(name) in map(header_key, table.header) for table in tables)


def _propensity_columns(roles: Roles, tables: Sequence[Table], reading: Reading) -> list[str]:
    """`COL`, and the columns `COL_<arm>`, for which the arms must be read first. A file may lack them."""
    if roles.propensity is None:
        return []
    found = {header_key(name): name for table in tables for name in table.header}
    bare = found.pop(header_key(roles.propensity), None)
    if names := [name for name in found.values() if _holds_probabilities(name, roles)]:
        arms = label_codes(read_arms(tables, roles, reading))[1]
        names = propensity_columns(names, roles.propensity, arms)
    return [*names, roles.propensity] if bare or not names else names


def in_some_files(types: Mapping[str, ColumnType | None], tables: Sequence[Table], roles: Roles) -> list[str]:
    """The columns of probabilities that only some campaigns declare."""
    names = [name for name in types if types[name] == "number" and _holds_probabilities(name, roles)]
    return [name for name in names if len({in_all(name, [table]) for table in tables}) > 1]


def _holds_probabilities(name: str, roles: Roles) -> bool:
    return bool(roles.propensity) and f"{label_key(name)}_".startswith(f"{label_key(roles.propensity)}_")


def _with_empty(part: pa.Table, names: Iterable[str]) -> pa.Table:
    """With an empty column of numbers for each name that it lacks."""
    for name in names:
        if name not in part.column_names:
            part = part.append_column(name, pa.array(np.full(len(part), np.nan)))
    return part


def _refuse_many_arms(part: pa.Table, roles: Roles) -> None:
    if roles.treatment in part.column_names:
        arms = to_frame([part.select([roles.treatment])])[roles.treatment]
        if len(label_codes(arms)[1]) > MAX_ARMS:
            number_arms(arms, roles.control)


def _new_columns(tables: Sequence[Table], known: Iterable[str]) -> list[str]:
    keys = set(map(header_key, known))
    names = {header_key(name): name for table in tables for name in table.header}
    new = [name for key, name in names.items() if key not in keys and not key.startswith("unnamed: ")]
    advice = "List a column under data.features to learn from it, or under data.ignored."
    return [f"New columns were ignored: {listing(new)}. {advice}"] if new else []


def _unknown_exclusions(tables: Sequence[Table], excluded: Iterable[str]) -> list[str]:
    """A mistyped name would leave the column that it meant among the features."""
    names = [name for table in tables for name in table.header]
    keys = set(map(header_key, names))
    return [
        f"data.exclude names {name!r}, which is no column of the data.{suggestion(name, names)}"
        for name in excluded
        if header_key(name) not in keys
    ]


def _open_order(frame: pd.DataFrame, roles: Roles) -> list[str]:
    """The newest campaign says which arms are on offer, so a tie matters if the tied ones differ in those."""
    campaign = roles.campaign or FILE_CAMPAIGN
    if ARRIVAL not in frame or campaign not in frame:
        return []
    newest = frame.loc[frame[ARRIVAL] == frame[ARRIVAL].max(), [campaign, roles.treatment]]
    (codes, tied), (w, arms) = label_codes(newest[campaign]), label_codes(newest[roles.treatment])
    ran = count_arms(codes + 1, w, len(arms))[1:] > 0
    if (ran == ran[:1]).all():
        return []
    return [
        f"{len(tied):,} campaigns tie as the newest, since their names give no order, and their arms differ. "
        "Name the arms now on offer under targeting.arms, or correct each one's order in exports.json. "
        "Until then the arms of all of them are on offer."
    ]


def _rare_levels(frame: pd.DataFrame, categories: Iterable[str]) -> list[str]:
    notices = []
    for name in categories:
        counts = np.bincount(label_codes(frame[name])[0] + 1)[1:]
        if len(rare := counts[counts < MIN_UNITS_PER_LEVEL]):
            notices.append(
                f"{len(rare):,} of the {len(counts):,} levels of {name!r} have fewer than "
                f"{MIN_UNITS_PER_LEVEL} rows each, {rare.sum():,} in all, and are pooled."
            )
    return notices
