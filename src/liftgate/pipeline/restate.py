"""Keeping the reports true when a person decides or a run fails, which both happen outside any verdict."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from liftgate.errors import LiftgateError
from liftgate.migrations import migrate
from liftgate.project import Project

if TYPE_CHECKING:  # `liftgate run` imports this module before it has said a word
    from liftgate.registry.ledger import Ledger
    from liftgate.registry.record import Record
    from liftgate.report.summary import Summary


def restate(record: "Record", ledger: "Ledger") -> None:
    """Bring the ledger's last entry into the last run's reports: at their head, if a person decided."""
    from liftgate.registry.champion import load_version
    from liftgate.report.write import write_reports

    summary, model = _last_summary(record.project), None
    if summary is None:
        return
    if summary.version is not None:
        with suppress(LiftgateError):  # the page does without the section on customers
            model = load_version(record, summary.version)
    last = ledger.entries[-1]
    now: dict[str, object] = {"champion": ledger.champion, "by_hand": last.reasons} if last.by_hand else {}
    if last.by_hand and summary.decision not in ("blocked", "failed"):
        mend = [summary.held.remedy] if summary.held else []
        now["next_step"] = "\n".join([*mend, "Run again when there is new data."])
    write_reports(record.project.reports, summary.model_copy(update=now), ledger.history(), model)


@contextmanager
def reporting_failure(project: Project) -> Iterator[None]:
    """An error replaces the last run's reports, which would pass for this one's. MLflow still has them."""
    try:
        yield
    except Exception as error:
        with suppress(LiftgateError, OSError):  # the first error is the one to show
            _report_failure(project, error)
        raise


def cause_of(error: Exception) -> str:
    """Other errors' messages may quote rows or secrets."""
    return str(error) if isinstance(error, LiftgateError) else type(error).__name__


def _report_failure(project: Project, error: Exception) -> None:
    last = _last_summary(project)
    if last is None:
        return
    from liftgate.registry.ledger import Ledger
    from liftgate.registry.record import Record
    from liftgate.report.summary import Summary
    from liftgate.report.write import write_reports

    # From the file alone, since the error may be MLflow's or that of params.yaml.
    ledger = Ledger(name=last.name, entries=())
    if (file := Record(project).folder / "ledger.json").exists():
        ledger = Ledger.read(file.read_bytes(), "The ledger")
    summary = Summary(
        **last.model_dump(include={"name", "run_id", "data_hash"}),
        decision="failed",
        reasons=(cause_of(error),),
        next_step=f"Mend that, and run again. The previous report is in MLflow, run {last.run_id}.",
        version=None,
        champion=ledger.champion,
        counts={},
        checks=(),
    )
    write_reports(project.reports, summary, ledger.history(), None)


def _last_summary(project: Project) -> "Summary | None":
    file = project.reports / "summary.json"
    if not file.exists():
        return None
    from liftgate.report.summary import Summary

    try:
        return Summary.model_validate(migrate("summary", json.loads(file.read_bytes()), str(file)))
    except (ValueError, LiftgateError):  # the next run writes it afresh
        return None
