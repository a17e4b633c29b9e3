"""Findings as a whole: waivers, look-up and printing."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import listing
from liftgate.experiment.columns import MIN_UNITS_PER_LEVEL
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams

Row = dict[str, str | int | float | None]


@dataclass(frozen=True, repr=False)
class Findings:
    """Every check's result. Iterate over it, or look one up by name."""

    findings: tuple[Finding, ...]
    quarantined: NDArray[np.bool_] = field(compare=False)  # by row: `data.take(~quarantined)` is the rest
    held: NDArray[np.bool_] = field(compare=False)  # by row, of odd campaigns: see `data.without(held)`

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __contains__(self, item: object) -> bool:
        return any(item in (finding, finding.name) for finding in self)

    def __getitem__(self, name: str | int) -> Finding:
        if isinstance(name, int):
            return self.findings[name]
        for finding in self:
            if finding.name == name:
                return finding
        raise KeyError(f"There is no check {name!r}. The checks are {listing(f.name for f in self)}.")

    @property
    def failed(self) -> tuple[Finding, ...]:
        """The failures that are not waived."""
        return tuple(finding for finding in self if finding.status == "fail")

    @property
    def questions(self) -> tuple[Finding, ...]:
        """The warnings that only a person can settle. Until then, no model is promoted."""
        return tuple(finding for finding in self if finding.waits)

    @property
    def blocked(self) -> bool:
        return bool(self.failed)

    def __repr__(self) -> str:
        lines = []
        order = ("fail", "warn", "pass", "not_testable")
        for finding in sorted(self, key=lambda found: (order.index(found.status), not found.waits)):
            lines.append(f"{finding.status:<13}{finding.name}" + " (waits for your answer)" * finding.waits)
            if finding.status in ("fail", "warn") or (finding.status == "not_testable" and finding.table):
                waiver = f"\nWaived: {finding.waived}" if finding.waived else ""
                lines.append(textwrap.indent(f"{finding}{waiver}", "    "))
        return "\n".join(lines)


def with_waivers(findings: Iterable[Finding], params: ChecksParams) -> list[Finding]:
    """A waived failure or question becomes a plain warning that carries the reason."""
    return [
        finding.model_copy(update={"status": "warn", "waits": False, "waived": params.waive[finding.name]})
        if (finding.status == "fail" or finding.waits) and finding.name in params.waive
        else finding
        for finding in findings
    ]


def passed(name: str, message: str, table: Iterable[Row] = ()) -> Finding:
    return Finding(name=name, status="pass", message=message, table=tuple(table))


def untestable(name: str, message: str) -> Finding:
    return Finding(name=name, status="not_testable", message=message)


def question(name: str, message: str, remedy: str, table: Iterable[Row] = ()) -> Finding:
    """What the data cannot decide. The `remedy` gives the line in params that answers it."""
    return Finding(name=name, status="warn", waits=True, message=message, remedy=remedy, table=tuple(table))


def params_line(data: Experiment, key: str, columns: Iterable[str]) -> str:
    """The line under `data` in params.yaml that adds `columns` to one of its lists."""
    names = list(dict.fromkeys([*getattr(data.roles, key), *columns]))
    return f"  {key}: {json.dumps(names, ensure_ascii=False)}"


def when_measured(data: Experiment, columns: list[str]) -> str:
    """The two answers to whether `columns` were measured before the treatment."""
    subject = "it was" if len(set(columns)) == 1 else "they were"
    return (
        f"If {subject} measured after the treatment, set data.exclude in params.yaml:\n"
        f"{params_line(data, 'exclude', columns)}\n"
        f"If {subject} known before it, set data.before_treatment:\n"
        f"{params_line(data, 'before_treatment', columns)}"
    )


def first_few(sentences: list[str], most: int = 5) -> str:
    """One sentence a line, cutting a long list short."""
    rest = [f"There are {len(sentences) - most:,} more like these."] if len(sentences) > most else []
    return "\n".join([*sentences[:most], *rest])


def quoted(label: str, rows: NDArray[np.bool_]) -> str:
    """A label that few `rows` have may be a stray cell, such as an address, so only its place is given."""
    if 0 < rows.sum() < MIN_UNITS_PER_LEVEL:
        return f"(unnamed, first in row {rows.argmax() + 1:,})"
    return repr(label)


def p_text(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {min(p, 1):.2g}"
