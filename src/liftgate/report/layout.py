"""What the page shows first, what it leaves out, and where its bars go. Nothing here is estimated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import Profit, ProfitPoint
from liftgate.findings import Finding
from liftgate.learners.importance import Importance

_LISTED_FEATURES = 8
_NOTABLE = 0.2  # of the leading feature's spread
_URGENCY = ("fail", "warn", "pass", "not_testable")


@dataclass(frozen=True)
class Span:
    """The range that a column of interval bars shares. It always holds zero."""

    low: float
    high: float

    @classmethod
    def of(cls, intervals: Iterable[Interval | None]) -> Self:
        ends = [0.0, *(end for interval in intervals if interval for end in (interval.low, interval.high))]
        return cls(min(ends), max(ends))

    def percent(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 1) if self.high > self.low else 50


def depth_rows(profit: Profit) -> list[ProfitPoint]:
    """Every tenth of the list, and the place where the policy stops."""
    tenths = (point for point in profit.points if round(point.depth * 100) % 10 == 0)
    others = [point for point in tenths if point.customers != profit.chosen.customers]
    return sorted([*others, profit.chosen], key=lambda point: point.depth)


def leading_features(importance: Importance) -> tuple[list[str], list[str]]:
    """Those that move the effect, and of the rest those that move the outcome."""
    effect = _notable(importance.effect)
    outcome = [name for name in _notable(importance.outcome) if name not in effect]
    return effect[:_LISTED_FEATURES], outcome[:_LISTED_FEATURES]


def by_urgency(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _URGENCY.index(finding.status))


def _notable(spreads: Mapping[str, float]) -> list[str]:
    largest = max(spreads.values(), default=0)
    return [name for name, spread in spreads.items() if spread > _NOTABLE * largest]
