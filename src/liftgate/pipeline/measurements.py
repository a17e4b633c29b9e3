"""Putting a measured campaign on the record."""

from liftgate.measuring.estimate import Measurement
from liftgate.pipeline.restate import restate
from liftgate.project import Project
from liftgate.registry.ledger import Entry
from liftgate.registry.record import Record


def record_measurement(project: Project, result: Measurement, campaign: str, version: int | None) -> None:
    """Add it to the history and the report, unless it is there already or the project has never run."""
    record = Record(project)
    headline, *details = result.lines()
    reasons = (f"Campaign {campaign!r}: {headline}", *details, *result.notices)
    ledger = record.read()
    if ledger.store is None or any(entry.reasons == reasons for entry in ledger.entries):
        return
    with record.locked() as ledger:
        entry = Entry(
            action="measured",
            version=version,
            champion=ledger.champion,
            reasons=reasons,
            measurement=result.model_dump(mode="json"),
        )
        restate(record, record.commit(ledger, entry))
