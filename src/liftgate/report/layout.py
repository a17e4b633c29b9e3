"""What the page shows first, what it leaves out, and where its bars go. Nothing here is estimated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from liftgate.causal.importance import Importance
from liftgate.checks.results import Row
from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import GroupEffect, Profit, ProfitPoint
from liftgate.findings import Finding
from liftgate.gate.evidence import Unusable
from liftgate.report.formats import Format
from liftgate.report.summary import Summary

_LISTED_FEATURES = 8
_NOTABLE = 0.2  # of the leading feature's spread
_URGENCY = ("fail", "warn", "pass", "not_testable")
_SHORTFALLS = {
    "gain": "is not proven to beat a campaign without targeting",
    "champion": "is not shown to beat the champion",
    "value": "would earn less than an alternative",
    "guardrails": "would break a guardrail's limit",
    "incumbent": "is not shown to match the incumbent",
}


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


@dataclass(frozen=True)
class TableColumn:
    title: str
    cells: list[str]
    words: bool  # set to the left; numbers go to the right


def title(summary: Summary) -> str:
    """The one thing to know about a run that reached the gate."""
    gate, evidence, version = summary.gate, summary.evidence, f"Version {summary.version}"
    if summary.doubted:
        return "The newest data is in doubt, so nothing changes"
    if summary.decision == "promoted":
        return f"{version} is the new champion"
    if summary.held:
        return "An odd campaign is held back until it is checked"
    if summary.decision == "unchanged" and not summary.reviewed:
        return f"Nothing is new since version {summary.version}"
    if gate is None or evidence is None:
        return f"{version} did not pass the gate"
    if gate.retire_champion:
        return f"Version {summary.previous_champion} does worse than no model, and is retired"
    if summary.reviewed:
        return f"{version} was judged again, and there is no new model"
    if gate.awaiting_approval:
        return f"{version} passed the gate and waits for approval"
    unmet = next((condition.name for condition in gate.conditions if not condition.passed), "")
    if not summary.tried:
        return f"{version} was not tested: too few rows are new"
    if unmet == "gain" and evidence.uplifts and all(uplift.below() for uplift in evidence.uplifts.values()):
        return "The treatment does harm on average, and no group is shown to gain"
    if unmet == "champion" and isinstance(evidence.champion, Unusable):
        return f"{version} cannot be compared with the champion"
    return f"{version} {_SHORTFALLS.get(unmet, 'did not pass the gate')}"


def stops(profit: Profit, every: int = 1) -> list[ProfitPoint]:
    """The depths that are multiples of `every` percent, and the one at which the policy stops."""
    regular = (point for point in profit.points if round(point.depth * 100) % every == 0)
    others = [point for point in regular if point.customers != profit.chosen.customers]
    return sorted([*others, profit.chosen], key=lambda point: point.depth)


def group_effects(groups: Iterable[GroupEffect]) -> list[Interval | None]:
    return [effect for group in groups for effect in group.effects.values()]


def columns(rows: Sequence[Row]) -> list[TableColumn]:
    """A check's table as text. Each column has one precision, and an empty column is left out."""
    found = []
    for key in dict.fromkeys(key for row in rows for key in row):
        values = [row.get(key) for row in rows]
        fractions = [value for value in values if isinstance(value, float)]
        number = Format.fitting(*fractions)
        cells = [number.plain(value) if isinstance(value, int | float) else value or "" for value in values]
        if any(cells):
            found.append(
                TableColumn(key.replace("_", " "), cells, any(isinstance(value, str) for value in values))
            )
    return found


def leading_features(importance: Importance) -> tuple[list[str], list[str]]:
    """Those that move the effect, and of the rest those that move the outcome.

    A strong predictor of the outcome always leaks a little into an estimated effect, so a feature must stand
    at least half as high among the movers of the effect as among those of the outcome.
    """
    effect, outcome = _against_the_leader(importance.effect), _against_the_leader(importance.outcome)
    movers = [name for name, standing in effect.items() if standing > max(_NOTABLE, outcome[name] / 2)]
    others = [name for name, standing in outcome.items() if standing > _NOTABLE and name not in movers]
    return movers[:_LISTED_FEATURES], others[:_LISTED_FEATURES]


def by_urgency(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _URGENCY.index(finding.status))


def _against_the_leader(spreads: Mapping[str, float]) -> dict[str, float]:
    largest = max(spreads.values(), default=0) or 1
    return {name: spread / largest for name, spread in spreads.items()}
