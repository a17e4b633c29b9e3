"""Numbers and labels as the report prints them."""

import math
import unicodedata
from dataclasses import dataclass
from typing import Self

from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import Evaluation

_NEGLIGIBLE = 1e-12
_MOST_IN_FULL = 1e7
_SUFFIXES = ("", "k", "M", "B", "T")


@dataclass(frozen=True)
class Format:
    """One kind of quantity keeps one precision throughout, so that columns line up."""

    decimals: int
    factor: float = 1.0
    unit: str = ""
    thousands: int = 0  # a place in _SUFFIXES

    @classmethod
    def fitting(cls, *values: Interval | float, factor: float = 1.0, unit: str = "") -> Self:
        """At least three significant digits for the largest of `values`."""
        sizes = (max(abs(v.low), abs(v.high)) if isinstance(v, Interval) else abs(v) for v in values)
        size = max(sizes, default=0) * factor
        if not _NEGLIGIBLE < size < math.inf:
            return cls(0, factor, unit)
        power = math.floor(math.log10(size))
        if size < _MOST_IN_FULL:
            return cls(max(2 - power, 0), factor, unit)
        thousands = min(power // 3, len(_SUFFIXES) - 1)
        return cls(max(3 + 3 * thousands - power, 0), factor, unit, thousands)

    def plain(self, value: float) -> str:
        shown = f"{value * self.factor / 1000**self.thousands:z,.{self.decimals}f}"
        return shown.replace("-", "−") + _SUFFIXES[self.thousands]

    def signed(self, value: float) -> str:
        shown = self.plain(value)
        return f"+{shown}" if value > 0 and shown != self.plain(0) else shown


def tick(value: float) -> str:
    """As short as can be, such as 0.02 or 20k."""
    thousands = sum(abs(value) >= 1000**power for power in range(1, len(_SUFFIXES)))
    return f"{round(value, 12) / 1000**thousands:zg}{_SUFFIXES[thousands]}".replace("-", "−")


def uplift_format(evaluation: Evaluation) -> Format:
    """For differences in the outcome: percentage points if it is yes or no, else its own units."""
    effects = [effect.ate_interval for effect in evaluation.effects.values()]
    if evaluation.binary:
        return Format.fitting(*effects, factor=100, unit="percentage points")
    return Format.fitting(*effects, unit="per customer")


def level_format(evaluation: Evaluation) -> Format:
    """For the outcome itself."""
    if evaluation.binary:
        return Format.fitting(evaluation.baseline, factor=100, unit="%")
    return Format.fitting(evaluation.baseline, *(effect.ate for effect in evaluation.effects.values()))


def improvement(evaluation: Evaluation, width: int | None = None) -> str:
    """What uplift counts, as a heading."""
    outcome = shortened(evaluation.outcome, width) if width else evaluation.outcome
    return f"{'Fall in' if evaluation.lower_is_better else 'Extra'} {quoted(outcome)}"


def quoted(label: str) -> str:
    return f"“{label}”"


def share(value: float) -> str:
    """A whole percentage, which says 0% or 100% only when that is so."""
    if 0 < value <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= value < 1 else f"{value:.0%}"


def shortened(label: str, width: int) -> str:
    """One line that fits in `width`. Both ends stay, since either may tell labels apart."""
    letters = " ".join(label.split())
    kept = min(len(letters), width)
    text = letters
    while width_of(text) > width:
        kept -= 1
        text = f"{letters[: kept - kept // 3]}…{letters[len(letters) - kept // 3 :]}"
    return text


def width_of(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
