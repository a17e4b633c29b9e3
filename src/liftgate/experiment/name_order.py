"""The order in time that the names of files or campaigns give, if they give one."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# Not the `calendar` module's names, which follow the machine's locale.
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, None)
}
# German, French, Spanish, Italian, Portuguese and Dutch. Short forms that are English words are left out.
_OTHER_MONTH_NAMES = (
    "januar jänner janvier janv enero ene gennaio janeiro januari",
    "februar février fevrier févr febrero febbraio fevereiro fev februari",
    "märz maerz mär mrz mars marzo março maart",
    "avril avr abril abr aprile",
    "mai mayo maggio maio mei",
    "juni juin junio giugno junho",
    "juli juillet juil julio luglio julho",
    "août aout agosto augustus",
    "septembre septiembre settembre setembro",
    "oktober okt octobre octubre ottobre outubro",
    "novembre noviembre novembro",
    "dezember dez décembre decembre déc diciembre dic dicembre dezembro",
)
_MONTHS |= {name: number for number, names in enumerate(_OTHER_MONTH_NAMES, 1) for name in names.split()}
_YEAR = r"(?<!\d)((?:19|20)\d\d)"
_YEAR_FIRST = re.compile(_YEAR + r"(?:[-_./](\d\d?)(?:[-_./](\d\d?))?|(\d\d)(\d\d)?)(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d])(\d\d?)[-_./](\d\d?)[-_./]" + _YEAR + r"(?!\d)")
# The numbers after these words count the pieces of one export, or places, and not time.
_PIECE = re.compile(r"(?<![a-z])(part|shard|chunk|store|region|site)[-_ =]*\d+")
_COPY = re.compile(r" ?\(\d\d?\)(?=(\.[a-z]+)+$)| - copy(?=\.|$)")  # as a browser or a desktop names a copy
_QUARTER = re.compile(r"(?<![a-z])([qh][1-4])[-_ ']+(?:fy)?(\d\d)(?!\d)")  # Q4-25
_MONTH_AND_NUMBER = re.compile(r"\D*(0[1-9]|1[0-2])[-_./]?(?:20)?(\d\d)\D*")  # 1225, 12-25 and 122025
_CYCLES = (12, 52, 53)  # months and weeks, which start again at 1
_MONTH_DAYS = 32  # a day is a fraction of a month that stays under 1


def name_order(names: Sequence[str]) -> NDArray[np.float64]:
    """A number for each name that rises with time, by dates, month names or numbers; else all 0."""
    texts = list(map(_folded, names))
    originals = [_COPY.sub("", text) for text in texts]
    # Where only that number differs, it counts the downloads.
    texts = originals if len(set(originals)) > 1 else texts
    for rule in (calendar_months, _months_without_years, _by_numbers):
        if (order := rule(texts)) is not None and len(set(order)) > 1:
            return np.array(order, dtype=np.float64)
    return np.zeros(len(names))


def calendar_months(names: Sequence[str]) -> list[float] | None:
    """Each name's date as a number of months, if every name holds a year and a month."""
    texts = list(map(_folded, names))
    dates = _year_last(texts) or [_year_first(text) or _month_and_year(text) for text in texts]
    months = [12 * date[0] + date[1] + date[2] / _MONTH_DAYS for date in dates if date]
    return months if len(months) == len(names) else None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores the ä of März as two characters


def _year_first(text: str) -> tuple[int, int, int] | None:
    """As in 2026-03, 2026_3_15 and 20260315."""
    found = _YEAR_FIRST.search(text)
    if found is None or _month(text):
        return None
    year, month, day = [*(int(digits) for digits in found.groups() if digits), 0][:3]
    return (year, month, day) if 1 <= month <= 12 and day < _MONTH_DAYS else None


def _year_last(texts: Sequence[str]) -> list[tuple[int, int, int] | None]:
    """As in 15-03-2026 and 03-15-2026. The names together must show which is the month."""
    found = [match.groups() for text in texts if (match := _YEAR_LAST.search(text))]
    if not found or len(found) < len(texts):
        return []
    first, second, years = ([int(digits) for digits in part] for part in zip(*found, strict=True))
    # Where either could be the month, it is the one that varies, as in exports of every first of the month.
    day_first = max(first) > 12 or (max(second) <= 12 and len(set(first)) == 1)
    if not (day_first or max(second) > 12 or len(set(second)) == 1):
        return []
    return list(zip(years, *((second, first) if day_first else (first, second)), strict=True))


def _month_and_year(text: str) -> tuple[int, int, int] | None:
    """As in Mar-2026 and 15 March 2026."""
    month, year = _month(text), re.search(_YEAR + r"(?!\d)", text)
    days = [number for number in _numbers(text) if number < _MONTH_DAYS]
    return (int(year[1]), month, days[0] if days else 0) if month and year else None


def _months_without_years(texts: Sequence[str]) -> list[float] | None:
    """Nov, Dec and Jan are in that order: the months start after the longest gap between them."""
    months = [_month(text) for text in texts]
    if not months or not all(months):
        return None
    numbers = [next(iter(_numbers(text)), 0) for text in texts]
    return _with_years_or_days(months, numbers)


def _with_years_or_days(months: Sequence[int], numbers: Sequence[int]) -> list[float]:
    if min(numbers) >= 20 and max(numbers) - min(numbers) < len(set(numbers)):  # Dec-25, Jan-26: years
        return [12.0 * year + month for year, month in zip(numbers, months, strict=True)]
    present = sorted(set(months))
    start = present[int(np.argmax(np.diff(present, prepend=present[-1] - 12)))]
    return [
        month + 12 * (month < start) + day / max(_MONTH_DAYS, max(numbers) + 1)
        for month, day in zip(months, numbers, strict=True)
    ]


def _by_numbers(texts: Sequence[str]) -> list[float] | None:
    """Names that differ only in their numbers, as "wave 9" and "wave 10" do. Years lead."""
    stems = [_PIECE.sub("", re.sub(r"(\.[a-z]+)+$", "", text)) for text in texts]
    stems = [_QUARTER.sub(r"\1 20\2", stem) for stem in stems]
    if len({re.sub(r"\d+", "0", stem) for stem in stems}) != 1 or _YEAR_LAST.search(stems[0]):
        return None
    if (pairs := _months_and_numbers(stems)) is not None:
        months, numbers = pairs
        order = _with_years_or_days(months, numbers)
        if max(numbers) > 12 or len(set(numbers)) == 1:
            return order
        day_first = _with_years_or_days(numbers, months)  # 0302 may be March or February
        return order if (np.argsort(order) == np.argsort(day_first)).all() else None
    keys = [tuple(sorted(_numbers(stem), key=lambda number: not 1900 <= number < 2100)) for stem in stems]
    if len(keys[0]) == 1:
        return _over_new_year([key[0] for key in keys])
    ranks = {key: float(rank) for rank, key in enumerate(sorted(set(keys)))}
    return [ranks[key] for key in keys]


def _months_and_numbers(stems: Sequence[str]) -> tuple[list[int], list[int]] | None:
    """As in 1225 and 0126, where a month comes before a year or a day, and the months differ."""
    found = [match for stem in stems if (match := _MONTH_AND_NUMBER.fullmatch(stem))]
    months, numbers = ([int(match[part]) for match in found] for part in (1, 2))
    dates = len(found) == len(stems) and len(set(months)) > 1 and all(0 < n < _MONTH_DAYS for n in numbers)
    return (months, numbers) if dates else None


def _over_new_year(numbers: Sequence[int]) -> list[float]:
    """11, 12 and 1 are in that order, as are 52, 1 and 2: an unbroken run through the end of a year."""
    present = np.unique(numbers)
    gaps, last = np.flatnonzero(np.diff(present) > 1), int(present[-1])
    start = present[gaps[0] + 1] if present[0] == 1 and last in _CYCLES and len(gaps) == 1 else 0
    return [float(number + last * (number < start)) for number in numbers]


def _month(text: str) -> int:
    return next((_MONTHS[word] for word in re.findall(r"[^\W\d_]+", text) if word in _MONTHS), 0)


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d{1,18}", text)]
