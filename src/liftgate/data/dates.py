"""Text as moments: 2024-01-31, 31/01/2024, Jan 31, 2024 or 2024年1月31日, with or without a time."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.data.cells import (
    BadValueError,
    Conventions,
    cast_all,
    distinct_texts,
    flags,
    matches,
    setting,
    tidy,
)
from liftgate.params.data import Reading

Moments = NDArray[np.datetime64]

_NO_DAY = ("0000-00-00", "0000-00-00 00:00:00")  # MySQL's missing date
_DAY_AND_TIME = r"^(?P<day>.*?)(?:[t ,]+(?P<time>[0-9]{1,2}:[0-9]{2}.*))?$"
# Patterns for days whose parts have been set apart by spaces.
_CLEAR_DAYS = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_SPACINGS = (
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1 \2 \3"),
    (r"([a-z]+)", r" \1 "),
    (r"[-/., 年月日]+", " "),
)
_TIME = re.compile(
    r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)


class Readings(NamedTuple):
    """What texts mean under each order: NaT where they are no date under it."""

    day_first: Moments
    month_first: Moments
    short_year: NDArray[np.bool_]  # such as 31/01/24, whose order and century only a setting can give
    word: NDArray[np.bool_]  # neither a date nor missing


class DateReader:
    """Reads one file's dates to the second, batch by batch. A time with an offset is moved to UTC.

    01/02/2024 follows the setting, else the rest of its column, else the file's other columns, or is refused.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._orders = Conventions()

    def read(self, name: str, texts: pa.Array, *, last_try: bool = True) -> Moments:
        """Until the `last_try`, other columns may still be unread, so nothing is concluded from them."""
        pattern, missing = self._reading.date_format, self._reading.missing
        if not missing and "%Y-%d" not in (pattern or "") and (moments := read_iso(texts)) is not None:
            return moments
        places, distinct = distinct_texts(texts)
        found = Readings._make(part[places] for part in interpret(distinct, self._reading))
        if (unread := found.word | found.short_year).any():
            row = int(unread.argmax())
            example = pattern or "2026-03-31"
            problem = "has a two-digit year" if found.short_year[row] else f"is not a date like {example}"
            remedy = f"Correct it, or say how days are written with {setting('date_format', '%d/%m/%Y')}."
            raise BadValueError(row, problem, remedy)
        return found.month_first if self._order(name, found, last_try) == "month" else found.day_first

    def _order(self, name: str, found: Readings, last_try: bool) -> str | None:
        by_day, by_month = ~np.isnat(found.day_first), ~np.isnat(found.month_first)
        row = self._orders.learn(name, {"day": by_day & ~by_month, "month": by_month & ~by_day})
        if row is not None:
            raise BadValueError(
                row, "has its day and month in another order than above", "Write the whole column one way."
            )
        unclear = by_day & by_month & (found.day_first != found.month_first)
        undecided = name not in self._orders.by_column and unclear.any()
        if undecided and not (last_try and self._orders.assume(name)):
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


def interpret(texts: pa.Array, reading: Reading) -> Readings:
    """Every way to read texts. Days and times repeat, so each distinct one is parsed once."""
    texts = tidy(texts, (*reading.missing, *_NO_DAY))
    (day_of, days), (time_of, times) = map(distinct_texts, pc.extract_regex(texts, _DAY_AND_TIME).flatten())
    spaced = _spaced(days)
    clock = np.array([_seconds(time) for time in times.to_pylist()], dtype="timedelta64[s]")[time_of]
    day_first, month_first = (read[day_of] + clock for read in _read_days(days, spaced, reading.date_format))
    unread = flags(texts.is_valid()) & np.isnat(day_first) & np.isnat(month_first)
    short = matches(spaced, "[0-9]{1,2} ([0-9]{1,2}|[a-z]{3}) [0-9]{2}")[day_of]
    return Readings(day_first, month_first, unread & short, unread & ~short)


def _spaced(days: pa.Array) -> pa.Array:
    for old, new in _SPACINGS:
        days = pc.replace_substring_regex(days, old, new)
    return pc.ascii_trim_whitespace(days)


def _read_days(days: pa.Array, spaced: pa.Array, date_format: str | None) -> tuple[Moments, Moments]:
    """What each names if the day comes first, and if the month does. A declared format allows only itself."""
    clear = np.full(len(days), "NaT", dtype="datetime64[D]")
    if date_format:
        # A time may always follow, so only the format's day matters.
        clear = _fill(clear, days, re.split(r"[T ,]*%[HI]", date_format)[0])
    for pattern in _CLEAR_DAYS:
        clear = _fill(clear, spaced, pattern)
    if date_format:
        return clear, clear
    return _fill(clear, spaced, _DAY_FIRST), _fill(clear, spaced, _MONTH_FIRST)


def _fill(known: Moments, texts: pa.Array, pattern: str) -> Moments:
    """`known`, with the days that `pattern` reads where it had none."""
    # pandas reads the words "today" and "now" under any pattern.
    rows, filled = np.isnat(known) & flags(pc.match_substring_regex(texts, "[0-9]")), known.copy()
    if rows.any():
        filled[rows] = pd.to_datetime(
            texts.filter(rows).to_pylist(), format=pattern, errors="coerce"
        ).to_numpy()
    return filled


def _seconds(text: str | None) -> int | None:
    """Seconds from midnight UTC, or None for something that is no time."""
    if not text:
        return 0
    if not (found := _TIME.fullmatch(text)):
        return None
    hour, minute, second, half, sign, zone_hour, zone_minute = found.groups(default="0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    offset = (int(zone_hour) * 60 + int(zone_minute)) * (-1 if sign == "-" else 1)
    return (hours * 60 + int(minute) - offset) * 60 + int(second)
