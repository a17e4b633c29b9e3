"""What one pass through the stages produced: a challenger, or the checks that blocked it, and a receipt."""

import hashlib
import json
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from pydantic import Field, JsonValue

from liftgate.experiment.exports import Arrival
from liftgate.findings import Finding
from liftgate.migrations import current_format
from liftgate.pipeline.stamp import Stamp
from liftgate.pipeline.workspace import Workspace
from liftgate.registry.ledger import Stored
from liftgate.report.summary import Summary, flat_metrics

RECEIPT_FILE = "receipt.json"


class Receipt(Stored):
    """All that is needed to repeat a run, and to tell whether the repeat matches."""

    kind = "receipt"

    format: int = current_format(kind)
    params: str  # params.yaml, as it was
    settings: dict[str, JsonValue]  # what that file meant, with the defaults of the time
    data_hash: str  # DVC's, of the snapshot
    as_of: dict[str, date]  # the day that stood for now, for each table of the snapshot
    arrivals: dict[str, Arrival] = Field(default_factory=dict)  # the order in which those tables came
    code: str
    libraries: dict[str, str]
    failed_checks: tuple[str, ...]
    predictions: str | None  # a digest; None when the run was blocked
    metrics: dict[str, float]

    def by_key(self) -> dict[str, str]:
        """The settings as JSON, under keys such as `targeting.cost`."""
        sections = {
            name: value if isinstance(value, dict) else {"": value} for name, value in self.settings.items()
        }
        return {
            f"{name}.{key}": json.dumps(value, ensure_ascii=False)
            for name, section in sections.items()
            for key, value in section.items()
        }


@dataclass(frozen=True)
class Candidate:
    work: Workspace
    data_hash: str
    blocked_at: str | None  # the stage in which a check failed

    @property
    def blocked(self) -> bool:
        return self.blocked_at is not None

    @cached_property
    def findings(self) -> list[Finding]:
        return self.work.findings(self.blocked_at) if self.blocked_at else self.work.findings()

    @cached_property
    def receipt(self) -> Receipt:
        work, stamp = self.work, Stamp.current()
        return Receipt(
            params=work.project.params_text.decode("utf-8-sig"),
            settings=work.params.model_dump(mode="json", exclude={"notify", "dask", "format"}),
            data_hash=self.data_hash,
            as_of=work.as_of,
            arrivals=work.arrivals,
            code=stamp.code,
            libraries=stamp.libraries,
            failed_checks=tuple(finding.name for finding in self.findings if finding.status == "fail"),
            predictions=None if self.blocked else work.predictions_digest,
            metrics={} if self.blocked else flat_metrics(work.evaluated.evaluation),
        )

    @cached_property
    def fingerprint(self) -> str:
        """Of the data, params and code. The day matters only through the rows that its windows keep."""
        origin = self.receipt.model_dump_json(
            include={"settings", "data_hash", "arrivals", "code", "libraries"}
        )
        return hashlib.sha256(f"{origin}{self.work.notes.counts['rows']}".encode()).hexdigest()

    def summary(self, **verdict: Any) -> Summary:
        """The verdict with what the stages found."""
        work = self.work
        counts = dict(work.notes.counts)
        if self.blocked_at != "validate":
            counts |= {"quarantined": len(work.quarantined), "held": len(work.held)}
        return Summary(
            name=work.params.name,
            data_hash=self.data_hash,
            counts=counts,
            notices=tuple(work.notes.notices),
            evaluation=None if self.blocked else work.evaluated.evaluation,
            **{"checks": self.findings, **verdict},
        )
