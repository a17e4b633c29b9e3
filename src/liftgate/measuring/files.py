"""Measuring from a file of scores, its manifest and an export of outcomes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from liftgate.errors import InputError, require_format
from liftgate.evaluation.aipw import Mask
from liftgate.experiment.clock import day_number
from liftgate.experiment.identity import hash_values
from liftgate.experiment.roles import ASSIGNED, as_assigned
from liftgate.io.headers import header_key
from liftgate.io.read import open_table, read_header, read_table, to_frame, typed_batches
from liftgate.io.values import as_days
from liftgate.measuring.estimate import Measurement, measure_list
from liftgate.measuring.sent import Absent, SentList, probability_columns, with_names
from liftgate.params.data import ColumnType, DataParams, Reading, Roles
from liftgate.params.targeting import TargetingParams
from liftgate.scoring.manifest import MANIFEST_FORMAT, Manifest, digest, manifest_path

_AS_WRITTEN = Reading(decimal=".")  # by liftgate itself


@dataclass(frozen=True)
class ListFile:
    """Scores with their manifest, or a file from `assign`, which holds its own features."""

    path: Path
    roles: Roles  # a project's `data`, where there is one
    targeting: TargetingParams

    @cached_property
    def header(self) -> list[str]:
        return read_header(self.path, _AS_WRITTEN, [ASSIGNED])

    @cached_property
    def manifest(self) -> Manifest | None:
        if not (file := manifest_path(self.path)).exists() or not self.scored:
            return None
        if not isinstance(self.roles, DataParams):
            raise InputError(f"A project wrote {self.path}. Measure it in that project's folder.")
        try:
            manifest = Manifest.model_validate_json(file.read_bytes())
        except ValueError:
            raise InputError(f"{file} is damaged. Restore it, or remove it to go by params.yaml.") from None
        require_format(manifest.format, MANIFEST_FORMAT, str(file))
        return manifest

    @property
    def money(self) -> TargetingParams:
        """As it was when the list was chosen, so that the profit and the forecast are in the same terms."""
        return self.manifest.options if self.manifest else self.targeting

    @property
    def scored(self) -> bool:
        """Whether it is from `score`, and so lacks the features."""
        return {"uplift", "baseline", "rank"} <= {*self.header}

    @property
    def cluster(self) -> str | None:
        """The column by which whole groups were drawn. `score` draws each row by itself."""

        def read(name: str) -> pd.Series:
            return read_table(self.path, {name: "category"}, _AS_WRITTEN)[name]

        roles = self.roles.model_copy(update={"treatment": ASSIGNED})
        return None if self.scored else as_assigned(roles, self.header, read).cluster

    @cached_property
    def day(self) -> date:
        return self.manifest.today if self.manifest else _day_written(self.path)

    @cached_property
    def intact(self) -> bool:
        """Whether the input is still as it was scored."""
        if self.manifest is None:
            return not self.scored
        source = Path(self.manifest.input.path)
        return source.exists() and digest(source) == self.manifest.input.sha256

    def source(self) -> tuple[Path, Reading]:
        """The table that holds the features as they were, and how to read it."""
        if self.intact and self.manifest:
            return Path(self.manifest.input.path), self.manifest.reading
        if self.intact:  # its cells are as the user wrote them
            reading = self.roles if isinstance(self.roles, Reading) else Reading()
            return self.path, reading.model_copy(update={"encoding": "utf-8"})
        if self.manifest is None:
            raise InputError(f"{manifest_path(self.path)} is missing, and names the input. Put it back.")
        raise InputError(
            f"{self.manifest.input.path} is gone, or has changed since it was scored. Its present values may "
            "have been moved by the campaign.\nPut back the file that was scored."
        )

    def input_columns(self, types: Mapping[str, ColumnType | None], ids: pd.Series) -> pd.DataFrame:
        """Columns of the input, in the order of the scores, whose `ids` these are."""
        path, reading = self.source()
        name = str(ids.name)
        frame = to_frame(typed_batches(open_table(path, reading, types), {**types, name: "text"}, reading))
        theirs, ours = hash_values(frame[name]), hash_values(ids)
        if np.array_equal(theirs, ours):
            return frame
        by_theirs, by_ours = (np.argsort(hashes, kind="stable") for hashes in (theirs, ours))
        ordered = theirs[by_theirs]
        if not np.array_equal(ordered, ours[by_ours]) or (ordered[1:] == ordered[:-1]).any():
            raise InputError(f"The ids in {self.path} are not its input's. Give it as it was written.")
        return frame.take(by_theirs[np.argsort(by_ours)]).reset_index(drop=True)

    def read(self, unit: str, cluster: str | None) -> pd.DataFrame:
        """Only the columns that measuring needs."""
        types: dict[str, ColumnType] = {ASSIGNED: "category"}
        types |= dict.fromkeys(probability_columns(self.header), "number")
        if self.scored and "net_value" in self.header:
            types |= {"arm": "category", "baseline": "number", "net_value": "number"}
            if not self.manifest or self.manifest.options.explore:
                types |= {name: "number" for name in self.header if name.startswith("uplift_")}
        types |= dict.fromkeys(filter(None, (unit, cluster)), "text")
        scores = read_table(self.path, types, _AS_WRITTEN)
        if self.manifest and len(scores) != self.manifest.totals.rows:
            raise InputError(
                f"{self.path} has {len(scores):,} rows, and had {self.manifest.totals.rows:,} when scored. "
                "Removing rows, such as those that bounced, biases the result. Give it as it was written."
            )
        if names := self.money.money_columns:
            amounts = self.input_columns(dict.fromkeys(names, "number"), scores[unit])
            scores[list(names)] = amounts[list(names)]
        return scores


@dataclass(frozen=True)
class Measured:
    result: Measurement
    sent: SentList
    scores: pd.DataFrame
    outcomes: pd.DataFrame


def measure_files(
    listed: ListFile, export: Path, reading: Reading, absent: Absent = None, *, for_training: bool = False
) -> Measured:
    """`for_training` also reads, and requires, all else that a run needs of the outcomes."""
    given = listed.roles
    header = read_header(export, reading, [name for name in (given.id, given.outcome) if name])
    roles = with_names(given, listed.header, header)
    unlisted = [
        name
        for name, guardrail in roles.guardrails.items()
        if not (has_column(header, name) or guardrail.cost or for_training)
    ]
    guardrails = {name: rule for name, rule in roles.guardrails.items() if name not in unlisted}
    cluster = listed.cluster
    roles, unit = roles.model_copy(update={"guardrails": guardrails, "cluster": cluster}), str(roles.id)
    scores = listed.read(unit, cluster)
    ripe, notices = _ripe(listed, scores[unit], export)
    types: dict[str, ColumnType] = {unit: "text", **dict.fromkeys(guardrails, "number")}
    types[roles.outcome] = "number" if roles.event is None else "category"
    if for_training and roles.dose and roles.dose != roles.treatment:
        types[roles.dose] = "category"
    outcomes = read_table(export, types, reading)
    binary = listed.manifest.binary if listed.manifest else None
    sent = SentList.of(scores, outcomes, roles, absent, binary, ripe)
    notices += [f"The outcomes have no column {name!r}, so it is not measured." for name in unlisted]
    result = measure_list(sent, scores, listed.money)
    return Measured(result.model_copy(update={"notices": (*notices, *sent.notices)}), sent, scores, outcomes)


def has_column(header: Collection[str], name: str) -> bool:
    return header_key(name) in map(header_key, header)


def _ripe(listed: ListFile, ids: pd.Series, export: Path) -> tuple[Mask | None, list[str]]:
    """The rows whose outcome was final when it was exported. Without a date, a row was sent when scored."""
    data = listed.roles
    if not isinstance(data, DataParams) or not (wait := data.outcome_window_days):
        return None, []
    column, days = str(data.date), np.full(len(ids), float(day_number(listed.day)))
    if listed.intact and has_column(read_header(*listed.source()), column):
        dated = as_days(listed.input_columns({column: "date"}, ids)[column])
        days = np.where(np.isnan(dated), days, dated)
    observed = data.as_of or _day_written(export)
    ripe = day_number(observed) - days >= wait
    if not ripe.any():
        final = observed + timedelta(days.max() + wait - day_number(observed))
        when = f"data.as_of is {observed}" if data.as_of else f"{export.name} was written on {observed}"
        raise InputError(
            f"The outcomes are not final: they take {wait} days (data.outcome_window_days), and {when}.\n"
            f"Export them again from {final} on."
        )
    young = np.count_nonzero(~ripe)
    return ripe, [f"{young:,} rows were under {wait} days old on {observed}, and are left out."] * bool(young)


def _day_written(path: Path) -> date:
    return date.fromtimestamp(path.stat().st_mtime)
