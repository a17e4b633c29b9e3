"""Findings as a whole: waivers, look-up and printing."""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import listing
from liftgate.experiment.columns import MIN_UNITS_PER_LEVEL
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams

Row = dict[str, str | int | float | None]


@dataclass(frozen=True, repr=False)
class Findings:
    """Every check's result. Iterate over it, or look one up by name."""

    findings: tuple[Finding, ...]
    quarantined: NDArray[np.bool_] = field(compare=False)  # by row: `data.take(~quarantined)` is the rest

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
    def blocked(self) -> bool:
        return bool(self.failed)

    def __repr__(self) -> str:
        lines = []
        for finding in sorted(self, key=lambda f: ("fail", "warn", "pass", "not_testable").index(f.status)):
            lines.append(f"{finding.status:<13}{finding.name}")
            if finding.status in ("fail", "warn") or (finding.status == "not_testable" and finding.table):
                waiver = f"\nWaived: {finding.waived}" if finding.waived else ""
                lines.append(textwrap.indent(f"{finding}{waiver}", "    "))
        return "\n".join(lines)


def with_waivers(findings: Iterable[Finding], params: ChecksParams) -> list[Finding]:
    """A waived failure becomes a warning that carries the reason."""
    return [
        finding.model_copy(update={"status": "warn", "waived": params.waive[finding.name]})
        if finding.status == "fail" and finding.name in params.waive
        else finding
        for finding in findings
    ]


def passed(name: str, message: str, table: Iterable[Row] = ()) -> Finding:
    return Finding(name=name, status="pass", message=message, table=tuple(table))


def untestable(name: str, message: str) -> Finding:
    return Finding(name=name, status="not_testable", message=message)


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
