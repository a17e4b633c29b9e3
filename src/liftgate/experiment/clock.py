"""Time in an experiment: when each row happened, which outcomes are final, and which rows are the newest.

Nothing here but `machine_day` reads the machine's clock, and nothing in training calls it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.experiment.name_order import name_order
from liftgate.io.values import as_days, label_codes
from liftgate.params.data import YEAR_DAYS, DataParams, Roles

# What the record of exports adds to a table: the first where there is a date column, else the second.
EXPORT_DAY = "liftgate_export_day"
ARRIVAL = "liftgate_arrival"

PERIOD_DAYS = 30  # most teams send about one campaign a month
_PAUSE_DAYS = 15  # without a send; weekly and fortnightly sends have shorter gaps
_TEST_SEND = 0.1  # of a usual campaign's rows: so few do not say which arms a team still runs
LONG_DAYS = 45  # a campaign that ran for less is one moment, whatever the days of its rows
MOST_CAMPAIGNS = 500  # to compare one by one: a year of daily sends fits
STRAY_DATES = 20  # so few rows, perhaps with a mistyped year, do not say when the data ends
_ZONE_DAYS = 1  # a row may be dated in a time zone that is a day ahead of the machine's
_FAR_DAYS = 15 * YEAR_DAYS  # longer than any history of campaigns, and shorter than 2026 typed as 2062
_CORRECTED_SHARE = 0.02  # so few unknown rows are corrections; a month added to three years is more
_EPOCH = date(1970, 1, 1)
_NO_CAMPAIGN = "(none)"

Days = NDArray[np.float64]
Mask = NDArray[np.bool_]


def machine_day() -> date:
    """Today, by the machine's clock. Ask once, at the start of a command, and pass it on."""
    return date.today()


def day_number(day: date) -> int:
    """Days since 1970."""
    return (day - _EPOCH).days


@dataclass(frozen=True, eq=False)
class Clock:
    """Each row's place in time. A part of a table keeps the values that its rows had in the whole."""

    time: Days  # days since 1970 if `dated`, else the order of arrival; comparable between runs
    campaign: NDArray[np.int32]  # each row's place in `campaign_names`, which are in order of time
    campaign_names: tuple[str, ...]
    newest: Mask  # the newest campaign's rows; all rows where nothing gives an order
    dated: bool

    @classmethod
    def of(cls, frame: pd.DataFrame, roles: Roles) -> Self:
        """From the date column, else the recorded order of arrival, else the campaigns' names."""
        codes, names = _labels(frame, roles.campaign)
        days = believable(row_days(frame[roles.date], frame.get(EXPORT_DAY))) if roles.date else np.empty(0)
        if dated := not np.isnan(days).all():
            time = _fill_gaps(days, codes, len(names), frame.get(EXPORT_DAY))
            if len(names) == 1:
                codes, names = _periods(time, last_day(days))
        elif ARRIVAL in frame:
            time = frame[ARRIVAL].to_numpy(np.float64)
        else:
            labelled = [name for name in names if name != _NO_CAMPAIGN]
            order = dict(zip(labelled, name_order(labelled), strict=True))
            time = np.array([order.get(name, min(order.values(), default=0.0)) for name in names])[codes]
        # Rounded, so that campaigns of one time tie whatever their sizes.
        middles = _means(time, codes, len(names)).round(0 if dated else 6)
        by_time = np.argsort(middles, kind="stable")
        newest = _newest(time, (middles == middles.max())[codes], dated)
        campaign = np.argsort(by_time).astype(np.int32)[codes]
        return cls(time, campaign, tuple(names[code] for code in by_time), newest, dated)

    @property
    def varies(self) -> bool:
        """Whether the rows have more than one time."""
        return bool(len(self.time) and self.time.min() < self.time.max())

    @property
    def current(self) -> Mask:
        """`newest`, with the campaigns before it if it is only a test send."""
        sizes = np.bincount(self.campaign)
        enough = _TEST_SEND * np.median(sizes[sizes > 0])
        if self.newest.sum() >= enough:
            return self.newest
        first = len(sizes) - 1 - np.searchsorted(sizes[::-1].cumsum(), enough)
        return np.asarray(self.newest | (self.campaign >= first))

    def take(self, rows: Mask | NDArray[np.intp]) -> Self:
        return replace(self, time=self.time[rows], campaign=self.campaign[rows], newest=self.newest[rows])

    def in_sequence(self) -> tuple[NDArray[np.intp], tuple[str, ...]]:
        """The campaigns as codes in order of time, and their names; periods, if they are long or many."""
        codes = self.campaign.astype(np.intp)
        if self.dated:
            offsets = self.time - _means(self.time, codes, len(self.campaign_names))[codes]
            span = 4 * np.abs(offsets).mean()  # days spread evenly lie a quarter of their span from the mean
            if span > LONG_DAYS or len(self.campaign_names) > MOST_CAMPAIGNS:
                codes, names = _periods(self.time, last_day(self.time))
                return len(names) - 1 - codes, tuple(reversed(names))
        return codes, self.campaign_names

    def latest(self, days: int) -> tuple[str, Mask]:
        """What to call the latest rows, and which they are: those of the last days, else `newest`."""
        if self.dated:
            return f"the last {days} days", self.time > last_day(self.time) - days
        if self.newest.all():
            return "the data", self.newest
        codes = np.unique(self.campaign[self.newest])
        named = f"the last campaign ({self.campaign_names[codes[0]]!r})" if len(codes) == 1 else None
        return named or "the last campaigns", self.newest

    def newer(self, trained: Mask, trainable: Mask) -> Mask:
        """The rows of the campaigns that are new to a model, which was `trained` on some `trainable` rows."""
        known, could = (
            np.bincount(self.campaign[trainable & rows], minlength=len(self.campaign_names))
            for rows in (trained, True)
        )
        # By a majority, since rows without an id may match by chance, and a few may have been corrected.
        return np.asarray((2 * known < could)[self.campaign])

    def recent(self, days: int, trained: Mask, trainable: Mask) -> tuple[str, Mask]:
        """As `latest`, among the `newer` campaigns if there are any."""
        name, latest = self.latest(days)
        new, count = self.newer(trained, trainable), len(self.campaign_names)
        if not new.any():
            # In a cumulative export with no order, new held-out rows cannot be told from old ones.
            added = trainable & ~trained
            grown = latest.all() and added.sum() > _CORRECTED_SHARE * trainable.sum()
            return ("the new data", added) if grown else (name, latest)
        # A small test send, or a campaign's first day, is too little to judge a model on.
        if latest.all() or 2 * (latest & new).sum() < min(new.sum(), len(new) / count):
            return "the new campaigns", new
        return name, latest & new


def row_days(dates: pd.Series, export_days: pd.Series | Days | None = None) -> Days:
    """Days since 1970, with NaN for a date that is missing, after its export, or a placeholder.

    Databases and spreadsheets write an unknown date as their day zero: 1970-01-01, 1900-01-01 or earlier.
    """
    days = as_days(dates)
    limit = np.inf if export_days is None else np.asarray(export_days) + _ZONE_DAYS
    return np.where((days > 0) & (days <= limit), days, np.nan)


def believable(days: Days) -> Days:
    """With NaN also for a day that lies many years from most others, which needs no export's day to tell."""
    known = days[~np.isnan(days)]
    if not len(known) or np.ptp(known) <= _FAR_DAYS:
        return days
    low, high = np.quantile(known, (0.25, 0.75), method="nearest")
    return np.where((days >= low - _FAR_DAYS) & (days <= high + _FAR_DAYS), days, np.nan)


def apply_windows(
    frame: pd.DataFrame, params: DataParams, as_of: Sequence[date], sizes: Sequence[int]
) -> tuple[pd.DataFrame, dict[str, int], list[str]]:
    """The rows within both windows, how many each window left out, and notices that say so.

    Each file has its own day and number of rows: an outcome does not ripen in a file that lies untouched.
    """
    wait, span = params.outcome_window_days, params.training_window_days
    if params.date is None:
        return frame, {"immature": 0, "too_old": 0}, []
    export_days = np.repeat(np.array([day_number(day) for day in as_of], dtype=np.int32), sizes)
    frame = frame.assign(**{EXPORT_DAY: export_days})
    written = as_days(frame[params.date])
    days = believable(row_days(frame[params.date], export_days))
    when = f"on {as_of[0]}" if len(set(as_of)) == 1 else "when their file was exported"
    # A row that is dated after its export may not have been sent yet, so it does not count as final.
    immature = (export_days - written < wait) & bool(wait)
    if immature.all():
        raise InputError(
            f"None of the {len(frame):,} rows was {wait} days old {when}, so no outcome is final yet. "
            "Export again later, or change data.outcome_window_days or data.as_of."
        )
    too_old = np.zeros(len(frame), dtype=bool)
    # Counting from the data, stale data never leaves an empty table.
    if span and (final := ~immature & ~np.isnan(days)).any():
        too_old = days <= last_day(days[final]) - span
    undated = np.isnan(days) & ~immature
    if undated.any() and (immature.any() or too_old.any()):
        # Controls often lack a send date. Kept without their treated peers, they would bias every effect.
        codes, names = _labels(frame, params.campaign)
        sends = pd.factorize(np.repeat(np.arange(len(sizes)), sizes) * len(names) + codes)[0]
        for left_out in (immature, too_old):
            shares = _means(left_out[~undated].astype(float), sends[~undated], sends.max() + 1)
            left_out |= undated & (shares > 0.5)[sends]
    impossible, future = np.isnan(days) & ~np.isnan(written), written > export_days
    sentences = (
        (
            immature,
            f"were left out: {when} they were under {wait} days old, so their outcome was not final.",
        ),
        (too_old, f"were left out as older than the newest {span or 0:,} days (data.training_window_days)."),
        (
            np.isnan(written) & bool(wait or span) & ~immature & ~too_old,
            f"have no {params.date!r}, so the windows could not be applied to them.",
        ),
        (
            impossible & future,
            f"have an impossible {params.date!r}, which was still in the future {when}. Those dates were "
            "ignored: correct them, or set data.as_of if the export is newer.",
        ),
        (
            impossible & ~future,
            f"have an impossible {params.date!r}: a placeholder such as 1900-01-01 or 1970-01-01, or a day "
            "many years from the rest. Those dates were ignored.",
        ),
    )
    notices = [
        f"{rows.sum():,} of {len(frame):,} rows {sentence}" for rows, sentence in sentences if rows.any()
    ]
    dropped = immature | too_old
    kept = frame[~dropped].reset_index(drop=True) if dropped.any() else frame
    return kept, {"immature": int(immature.sum()), "too_old": int(too_old.sum())}, notices


def window_for(dates: pd.Series) -> int:
    """The fewest whole years, in days, that hold all of these dates."""
    days = believable(row_days(dates))
    if np.isnan(days).all():
        return YEAR_DAYS
    return YEAR_DAYS * (1 + int(last_day(days) - np.nanmin(days)) // YEAR_DAYS)


def last_day(days: Days) -> float:
    """The newest day, but for a few strays."""
    known = days[~np.isnan(days)]
    place = -1 - min(STRAY_DATES, len(known) // 100)
    return float(np.partition(known, place)[place])


def _labels(frame: pd.DataFrame, column: str | None) -> tuple[NDArray[np.intp], list[str]]:
    codes, names = label_codes(frame[column]) if column else (np.zeros(0, dtype=np.intp), [])
    if not names:
        return np.zeros(len(frame), dtype=np.intp), ["all rows"]
    return (codes + 1, [_NO_CAMPAIGN, *names]) if (codes < 0).any() else (codes, names)


def _means(values: Days, codes: NDArray[np.intp], count: int) -> Days:
    """By code, with 0 for a code that has no rows."""
    sums = np.bincount(codes, values, minlength=count)
    return np.asarray(sums / np.maximum(np.bincount(codes, minlength=count), 1), dtype=np.float64)


def _fill_gaps(days: Days, codes: NDArray[np.intp], count: int, export_days: pd.Series | None) -> Days:
    """An undated row gets its campaign's mean day. An undated campaign is as new as its export allows."""
    gaps = np.isnan(days)
    if not gaps.any():
        return days
    usual = np.floor(_means(days[~gaps], codes[~gaps], count))[codes]
    known = days[~gaps]
    otherwise = (
        np.floor(np.median(known)) if export_days is None else np.minimum(export_days, last_day(known))
    )
    return np.where(gaps, np.where(usual > 0, usual, otherwise), days)


def _periods(time: Days, end: float) -> tuple[NDArray[np.intp], list[str]]:
    """Counted back from the newest day. A pause also ends a period, so monthly sends never share one."""
    day_of, days = pd.factorize(np.minimum(time, end).astype(np.int64), sort=True)
    ends: list[int] = []
    period = np.empty(len(days), dtype=np.intp)
    for place in reversed(range(len(days))):
        if not ends or days[place] <= ends[-1] - PERIOD_DAYS or days[place + 1] - days[place] >= _PAUSE_DAYS:
            ends.append(int(days[place]))
        period[place] = len(ends) - 1
    return period[day_of], [f"the {PERIOD_DAYS} days to {_EPOCH + timedelta(day)}" for day in ends]


def _newest(time: Days, last: Mask, dated: bool) -> Mask:
    """The last campaign, unless campaigns ran side by side, as regions do: then the last period."""
    if not len(time) or time.min() == time.max():
        return np.ones(len(time), dtype=bool)
    if dated and np.ptp(np.quantile(time[last], (0.1, 0.9))) <= PERIOD_DAYS:
        return last
    # Side by side, others have as many rows in its later half as it has; one after another, almost none.
    alongside = (~last & (time >= np.median(time[last]))).sum()
    if not last.all() and alongside < last.sum() / 10:
        return last
    return time > last_day(time) - PERIOD_DAYS if dated else time == time.max()
