"""The record of exports: the day on which each was taken, and the order in which they arrived.

An export is known by its content, so copying, cloning, touching or renaming it changes neither.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta
from math import ceil, isclose
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat

from liftgate.errors import require_format
from liftgate.experiment.clock import ARRIVAL, Days, day_number
from liftgate.experiment.name_order import calendar_months, name_order
from liftgate.io.values import label_codes, label_key

# Overwritten sooner, a file is a correction or has grown. Later, it is more likely next year's `March.csv`.
_CORRECTION_DAYS = 300
_LEAST_KEPT = 0.95  # of its rows, by a correction that deletes some
_LAST_GONE = 12  # exports that a new one may correct: each costs a pass over its rows


class Arrival(BaseModel):
    """A table's place in the order of arrival, and that of each campaign in it."""

    order: FiniteFloat
    campaigns: dict[str, FiniteFloat] | None = None

    def times(self, campaigns: pd.Series | None, rows: int) -> NDArray[np.float32]:
        """The time of each of its rows."""
        if campaigns is None or not self.campaigns:
            return np.full(rows, self.order, dtype=np.float32)
        codes, labels = label_codes(campaigns)
        times = [self.campaigns.get(label_key(label), self.order) for label in labels]
        return np.array([*times, self.order], dtype=np.float32)[codes]


class Unripe(BaseModel):
    """An export's youngest outcomes. Exporting again moves them, and saving a correction does not."""

    after: date  # the rows are those of later days
    rows: int
    total: FiniteFloat

    @classmethod
    def of(cls, after: date, days: Days, outcomes: NDArray[np.float64]) -> Self:
        young = outcomes[days > day_number(after)]
        return cls(after=after, rows=len(young), total=young[np.isfinite(young)].sum())

    def stands_in(self, days: Days, outcomes: NDArray[np.float64]) -> bool:
        """Whether a table has gained no such row, and their total has moved only with those that it lost."""
        now = self.of(self.after, days, outcomes)
        if not 0 < _LEAST_KEPT * self.rows <= now.rows <= self.rows:
            return False
        return isclose(now.total, self.total, rel_tol=2 * (1 - now.rows / self.rows) + 1e-9)


class Export(BaseModel):
    name: str  # as last seen
    digest: str
    day: date
    order: FiniteFloat = 0
    campaigns: dict[str, FiniteFloat] | None = None  # None until the campaign column has been read
    unripe: Unripe | None = None  # None without an outcome window

    @property
    def arrival(self) -> Arrival:
        return Arrival(order=self.order, campaigns=self.campaigns)


class Exports(BaseModel):
    """Every export that a project has seen. Those that are gone stay, since they may come back."""

    format: int = 1
    campaign: str | None = None  # the column whose labels are recorded
    files: list[Export] = []

    @classmethod
    def read(cls, content: bytes) -> Self:
        record = cls.model_validate_json(content.decode("utf-8-sig"))
        require_format(record.format, cls().format, "The record of exports")
        return record

    def update(
        self, found: Sequence[Export], campaign: str | None, read_labels: Callable[[str], list[str]]
    ) -> list[Export]:
        """Record those of today's tables that are new, and return the entry of each.

        `read_labels` gives the labels in the column `campaign` of the table with that name.
        """
        entries = {entry.digest: entry for entry in self.files}
        present = {table.digest: entries.get(table.digest, table) for table in found}
        for table in found:
            present[table.digest].name = table.name
        gone = [entry for entry in self.files if entry.digest not in present]
        new = [entry for entry in present.values() if entry.digest not in entries]
        if campaign != self.campaign:
            self.campaign = campaign
            for entry in self.files:
                entry.campaigns = None
        known = [entry for entry in present.values() if entry.digest in entries]
        _order_files(new, known, gone, self._next_order())
        self.files += new
        if campaign and (unread := [entry for entry in present.values() if entry.campaigns is None]):
            self._order_campaigns(unread, gone, read_labels)
        return [present[table.digest] for table in found]

    def date_corrections(
        self,
        present: Sequence[Export],
        new: Collection[str],
        window: int,
        read_outcomes: Callable[[str], tuple[Days, NDArray[np.float64]] | None],
    ) -> None:
        """A table whose digest is `new` keeps the day of one that is gone, if it only corrects that one.

        `read_outcomes` gives the days and the outcomes of the table with that name, if it can be read.
        """
        # Later in the window few events are still to come, so their absence would prove nothing.
        early = timedelta(ceil(window / 2))
        gone = [entry for entry in self.files if entry not in present][-_LAST_GONE:]
        for entry in present:
            if entry.unripe and entry.unripe.after == entry.day - early:
                continue
            if (rows := read_outcomes(entry.name)) is None:
                continue
            if entry.digest in new:
                corrected = [old.day for old in gone if old.unripe and old.unripe.stands_in(*rows)]
                entry.day = max(corrected, default=entry.day)
            entry.unripe = Unripe.of(entry.day - early, *rows)

    def _next_order(self) -> float:
        orders = [max([entry.order, *(entry.campaigns or {}).values()]) for entry in self.files]
        return float(np.floor(max(orders, default=-1)) + 1)

    def _order_campaigns(
        self, unread: list[Export], gone: list[Export], read_labels: Callable[[str], list[str]]
    ) -> None:
        """A campaign keeps the time that it had in a file that is gone, as a cumulative export's do."""
        inherited = {label: time for entry in gone for label, time in (entry.campaigns or {}).items()}
        times = [time for entry in self.files for time in (entry.campaigns or {}).values()]
        labels = {entry.digest: [*map(label_key, read_labels(entry.name))] for entry in unread}
        newest_file = max((entry.order for entry in self.files if entry.campaigns is not None), default=0.0)
        last = max(times, default=-1.0)
        in_use = {label for entry in self.files if entry not in gone for label in entry.campaigns or ()}
        for order in sorted({entry.order for entry in unread}):
            together = [entry for entry in unread if entry.order == order]
            named = {label for entry in together for label in labels[entry.digest]}
            # A label that other files use too, such as "email", comes round again with each new file.
            kept = {label: inherited[label] for label in named & set(inherited)}
            if order > newest_file:
                kept = {label: time for label, time in kept.items() if label not in in_use}
            fresh = sorted(named - set(kept))
            if order < newest_file and order not in {entry.order for entry in gone}:  # sent in late
                kept |= dict.fromkeys(fresh, order)
            elif fresh:
                kept |= dict(zip(fresh, (max(last + 1, order) + _ranks(fresh)).tolist(), strict=True))
                last = max(kept.values())
            for entry in together:
                entry.campaigns = {label: kept[label] for label in labels[entry.digest]}
        for entry in gone:  # so that the record of a daily export does not grow with the square of its age
            if entry.campaigns and any(
                entry.campaigns.items() <= (new.campaigns or {}).items() for new in unread
            ):
                entry.campaigns = None


def with_arrivals(
    frame: pd.DataFrame, campaign: str | None, arrivals: Sequence[Arrival], sizes: Sequence[int]
) -> pd.DataFrame:
    """The table with each row's order of arrival. Its rows are those of files of these sizes, in turn."""
    if campaign is None and [arrival.order for arrival in arrivals] == [0]:
        return frame
    times = [
        arrival.times(frame[campaign].iloc[end - size : end] if campaign else None, size)
        for arrival, size, end in zip(arrivals, sizes, np.cumsum(sizes), strict=True)
    ]
    return frame.assign(**{ARRIVAL: np.concatenate(times)})


def _order_files(new: list[Export], known: list[Export], gone: list[Export], start: float) -> None:
    """A new file follows all others, unless it overwrites one or its name dates it before one."""
    overwritten = {entry.name: entry for entry in sorted(gone, key=lambda entry: entry.day)}
    arriving = []
    for entry in new:
        earlier = overwritten.get(entry.name)
        if earlier and (entry.day - earlier.day).days < _CORRECTION_DAYS:
            entry.order = earlier.order
        elif (between := _backfilled(entry, known)) is not None:
            entry.order = between
        else:
            arriving.append(entry)
    for entry, rank in zip(arriving, _ranks([entry.name for entry in arriving]), strict=True):
        entry.order = start + float(rank)


def _backfilled(entry: Export, known: list[Export]) -> float | None:
    """The order of `2025-11.csv` when `2025-12.csv` came first: by its date, between those of the others."""
    months = calendar_months([entry.name, *(other.name for other in known)])
    if not known or months is None or months[0] > max(months[1:]):
        return None
    dates, orders = zip(*sorted(zip(months[1:], (other.order for other in known), strict=True)), strict=True)
    return float(np.interp(months[0], dates, orders, left=orders[0] - (dates[0] - months[0])))


def _ranks(names: Sequence[str]) -> NDArray[np.intp]:
    return np.asarray(np.unique(name_order(names), return_inverse=True)[1])
