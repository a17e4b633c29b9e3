"""Text as moments: 2024-01-31, 31/01/2024, Jan 31, 2024 or 2024年1月31日, with or without a time."""

import re
import zoneinfo
from collections.abc import Iterable
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.io.cells import (
    BadValueError,
    Conventions,
    cast_all,
    distinct_texts,
    flags,
    matches,
    may_contain,
    setting,
    tidy,
)
from liftgate.io.headers import header_key
from liftgate.params.data import Reading

Moments = NDArray[np.datetime64]

_NO_DAY = ("0000-00-00", "0000-00-00 00:00:00")  # MySQL's missing date
_DAY_AND_TIME = r"^(?P<day>.*?)(?:[t ,:]+(?P<time>[0-9]{1,2}:[0-9]{2}.*))?$"
# Patterns for days whose parts have been set apart by spaces, under the shape of text that they suit.
_CLEAR_DAYS = {
    "[0-9]{4} .*": ("%Y %m %d", "%Y %m"),
    ".*[a-z].* [0-9]{4}": ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
}
_SPACINGS = (
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1 \2 \3"),
    (r"([a-z]+)", r" \1 "),
    (r"[-/., 年月日]+", " "),
)
_TIME = (
    r"^(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)

# The hours east of UTC. CST, IST and BST are left out, as each names several zones.
_ZONE_HOURS = {
    "gmt": 0,
    "est": -5,
    "edt": -4,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "cet": 1,
    "cest": 2,
    "jst": 9,
}
_ZONE_NAME = r"[a-z]+/[a-z0-9_/+-]+|[a-z]{2,4}t"
_NAMED_ZONE = rf"^(?P<local>.*:\d\d[0-9.,]*(?: ?[ap]m)?) (?P<zone>{_ZONE_NAME})$"


class DateReadings(NamedTuple):
    """What texts mean under each order: NaT where they are no date under it."""

    day_first: Moments
    month_first: Moments
    short_year: NDArray[np.bool_]  # such as 31/01/24, whose order and century only a setting can give
    word: NDArray[np.bool_]  # neither a date nor missing


class DateReader:
    """Reads one table's dates to the second, batch by batch. A time with an offset is moved to UTC.

    01/02/2024 follows the setting, else the pinned order. Where there is none it is inferred, from the rest
    of the column or else the other columns, or is refused.
    """

    def __init__(self, reading: Reading, *, strict: bool = False) -> None:
        self._reading = reading
        pins = {header_key(name): order for name, order in reading.date_orders.items()}
        self._orders = Conventions(lambda name: pins.get(header_key(name)), strict=strict)

    def orders(self, names: Iterable[str], *, borrowed: bool) -> dict[str, str]:
        """The orders to pin: those that the columns showed, or if `borrowed`, the table's for all."""
        found = {
            name: self._orders.shared() if borrowed else self._orders.by_column.get(name) for name in names
        }
        return {name: order for name, order in found.items() if order}

    def read(self, name: str, texts: pa.Array, *, last_try: bool = True) -> Moments:
        """Until the `last_try`, other columns may still be unread, so nothing is concluded from them."""
        pattern, missing = self._reading.date_format, self._reading.missing
        if not missing and "%Y-%d" not in (pattern or "") and (moments := read_iso(texts)) is not None:
            return moments
        places, distinct = distinct_texts(texts)
        found = DateReadings._make(part[places] for part in interpret(distinct, self._reading))
        if (unread := found.word | found.short_year).any():
            row = int(unread.argmax())
            if matches(texts[row : row + 1], r" *[0-9]{5}([.,][0-9]+)? *").any():
                remedy = "Format the column as dates in the spreadsheet, and save it again."
                raise BadValueError(row, "looks like a spreadsheet's count of days", remedy)
            zone = _split_zones(tidy(texts[row : row + 1]))[1][0].as_py()
            if zone and _time_zone(zone) is None:
                remedy = "Write an offset such as -06:00, or a zone such as America/Chicago, or use UTC."
                raise BadValueError(row, "has a time zone that is unknown, or could mean several", remedy)
            example = pattern or "2026-03-31"
            problem = "has a two-digit year" if found.short_year[row] else f"is not a date like {example}"
            remedy = f"Correct it, or say how days are written with {setting('date_format', '%d/%m/%Y')}."
            raise BadValueError(row, problem, remedy)
        return found.month_first if self._order(name, found, last_try) == "month" else found.day_first

    def _order(self, name: str, found: DateReadings, last_try: bool) -> str | None:
        by_day, by_month = ~np.isnat(found.day_first), ~np.isnat(found.month_first)
        row = self._orders.learn(name, {"day": by_day & ~by_month, "month": by_month & ~by_day})
        if row is not None:
            raise BadValueError(
                row, "has its day and month in another order than above", "Write the whole column one way."
            )
        unclear = by_day & by_month & (found.day_first != found.month_first)
        if unclear.any() and self._orders.conflicts(name):
            raise BadValueError(
                int(unclear.argmax()),
                "could mean two days, as other dates order day and month unlike the training data",
                "Write dates as they were in training, or name this file's order with --date-format PATTERN.",
            )
        undecided = name not in self._orders.by_column and unclear.any()
        if undecided and not (last_try and self._orders.settle(name)):
            raise BadValueError(
                int(unclear.argmax()),
                "could have the day or the month first",
                f"Say which with {setting('date_format', '%d/%m/%Y or %m/%d/%Y')}.",
                ambiguous=True,
            )
        return self._orders.by_column.get(name)


def read_iso(texts: pa.Array) -> Moments | None:
    """The quick way, for a column that is ISO 8601 throughout."""
    for zone in (None, "UTC"):
        if (moments := cast_all(texts, pa.timestamp("us", zone))) is not None:
            return moments.astype("datetime64[s]")
    return None


def interpret(texts: pa.Array, reading: Reading) -> DateReadings:
    """Every way to read texts. Days and times repeat, so each distinct one is parsed once."""
    texts, zones = _split_zones(tidy(texts, (*reading.missing, *_NO_DAY)))
    (day_of, days), (time_of, times) = map(distinct_texts, pc.extract_regex(texts, _DAY_AND_TIME).flatten())
    spaced = _spaced(days)
    clock = _since_midnight(times)[time_of]
    day_first, month_first = (
        _in_utc(read[day_of] + clock, zones) for read in _read_days(days, spaced, reading.date_format)
    )
    unread = flags(texts.is_valid()) & np.isnat(day_first) & np.isnat(month_first)
    short = matches(spaced, "[0-9]{1,2} ([0-9]{1,2}|[a-z]{3}) [0-9]{2}")[day_of]
    return DateReadings(day_first, month_first, unread & short, unread & ~short)


def _split_zones(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The texts without a zone's name after the time, and that name or null."""
    if may_contain(texts, "["):  # Java writes the name in brackets, after an offset that says it all
        texts = pc.replace_substring_regex(texts, r"([+-]\d\d:\d\d|z)\[.*\]$", r"\1")
    named = pc.match_substring_regex(texts, f" (?:{_ZONE_NAME})$")
    if not flags(named).any():
        return texts, pa.nulls(len(texts), pa.string())
    local, zones = pc.extract_regex(texts, _NAMED_ZONE).flatten()
    return pc.coalesce(local, texts), zones


def _time_zone(name: str) -> tzinfo | None:
    if name in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name]))
    return zoneinfo.ZoneInfo(_zone_names()[name]) if name in _zone_names() else None


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones() if "/" in name}


def _in_utc(local: Moments, zones: pa.Array) -> Moments:
    """NaT under an unknown zone. An hour that occurs twice, as clocks go back, is taken as the first."""
    for name in zones.drop_null().unique().to_pylist():
        rows, zone = flags(pc.equal(zones, name)), _time_zone(name)
        zoned = pd.DatetimeIndex(local[rows]).tz_localize(
            zone or "UTC", ambiguous=np.ones(rows.sum(), bool), nonexistent="shift_forward"
        )
        local[rows] = zoned.tz_convert(None) if zone else np.datetime64("NaT", "s")
    return local


def _spaced(days: pa.Array) -> pa.Array:
    for old, new in _SPACINGS:
        days = pc.replace_substring_regex(days, old, new)
    return pc.ascii_trim_whitespace(days)


def _read_days(days: pa.Array, spaced: pa.Array, date_format: str | None) -> tuple[Moments, Moments]:
    """What each names if the day comes first, and if the month does. A declared format allows only itself."""
    clear = np.full(len(days), "NaT", dtype="datetime64[D]")
    if date_format:
        # A time may always follow, so only the format's day matters.
        clear = _fill(clear, days, ".*[0-9].*", re.split(r"[T ,:]*%[HI]", date_format)[0])
    for shape, patterns in _CLEAR_DAYS.items():
        clear = _fill(clear, spaced, shape, *patterns)
    if date_format:
        return clear, clear
    shape = "[0-9]{1,2} [0-9]{1,2} [0-9]{4}"
    return _fill(clear, spaced, shape, "%d %m %Y"), _fill(clear, spaced, shape, "%m %d %Y")


def _fill(known: Moments, texts: pa.Array, shape: str, *patterns: str) -> Moments:
    """`known`, with the days that `patterns` read where it had none."""
    days, suitable = known.copy(), matches(texts, shape)
    for pattern in patterns:
        if (rows := suitable & np.isnat(days)).any():
            days[rows] = pd.to_datetime(texts.filter(rows).to_pylist(), format=pattern, errors="coerce")
    return days


def _since_midnight(times: pa.Array) -> NDArray[np.timedelta64]:
    """In UTC, with NaT for something that is no time."""
    parts = pc.extract_regex(times, _TIME)
    hour, minute, second, half, sign, zone_hour, zone_minute = (
        part.fill_null("") for part in parts.flatten()
    )
    hours, minutes, seconds, zone_hours, zone_minutes = (
        pc.ascii_lpad(part, 1, "0").cast(pa.int64()).to_numpy()
        for part in (hour, minute, second, zone_hour, zone_minute)
    )
    hours = np.where(flags(pc.equal(half, "")), hours, hours % 12 + 12 * flags(pc.equal(half, "pm")))
    offset = (zone_hours * 60 + zone_minutes) * np.where(flags(pc.equal(sign, "-")), -1, 1)
    clock = ((hours * 60 + minutes - offset) * 60 + seconds).astype("timedelta64[s]")
    clock[flags(parts.is_null()) & flags(pc.not_equal(times, ""))] = np.timedelta64("NaT", "s")
    return np.asarray(clock)
