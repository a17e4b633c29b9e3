"""Text as moments: 2024-01-31, 31/01/2024, Jan 31, 2024 or 2024年1月31日, with or without a time."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.data.cells import BadValueError, Conventions, cast_all, distinct_texts, flags, setting, tidy
from liftgate.params.data import Reading

Moments = NDArray[np.datetime64]

_NO_DAY = ("0000-00-00", "0000-00-00 00:00:00")  # MySQL's missing date
_DAY_AND_TIME = r"^(?P<day>.*?)(?:[t ,]+(?P<time>[0-9]{1,2}:[0-9]{2}.*))?$"
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?)(?: ?[-/.月] ?(\d\d?)日?|月?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_NAMED = re.compile(r"(?:(\d\d?)[-/. ]*([a-z]{3,9})|([a-z]{3,9})[-/. ]+(\d\d?))[-/., ]*?(\d{4})")
_TIME = re.compile(
    r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905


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
    # A time may always follow, so only the pattern's day matters.
    pattern = re.split(r"[T ,]*%[HI]", reading.date_format or "")[0]
    spellings = [day or "" for day in days.to_pylist()]
    both = np.array([_days(day, pattern) for day in spellings], dtype="datetime64[D]").reshape(-1, 2)
    clock = np.array([_seconds(time) for time in times.to_pylist()], dtype="timedelta64[s]")[time_of]
    day_first, month_first = (both[day_of, order] + clock for order in (0, 1))
    unread = flags(texts.is_valid()) & np.isnat(day_first) & np.isnat(month_first)
    short = np.array(
        [bool((m := _YEAR_LAST.fullmatch(day)) and len(m[3]) == 2) for day in spellings], dtype=bool
    )
    return Readings(day_first, month_first, unread & short[day_of], unread & ~short[day_of])


def _days(text: str, pattern: str) -> tuple[date | None, date | None]:
    """The day that `text` names if the day comes first, and if the month does."""
    day = None
    if pattern:
        with suppress(ValueError):
            day = datetime.strptime(text, pattern).date()
            return day, day
    if found := _YEAR_FIRST.fullmatch(text):
        day = _day(found[1] or found[4], found[2] or found[5], found[3] or found[6] or 1)
    elif found := _NAMED.fullmatch(text):
        months = [place for place, name in enumerate(_MONTHS, 1) if name.startswith(found[2] or found[3])]
        day = _day(found[5], months[0], found[1] or found[4]) if months else None
    elif (found := _YEAR_LAST.fullmatch(text)) and len(found[3]) == 4 and not pattern:
        return _day(found[3], found[2], found[1]), _day(found[3], found[1], found[2])
    return day, day


def _day(year: str, month: str | int, day: str | int) -> date | None:
    try:
        return date(int(year), int(month), int(day))
    except ValueError:
        return None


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
