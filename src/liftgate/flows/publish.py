"""Telling people: a run's reports, in the project, MLflow and Prefect, and its notifications."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import pairwise

from prefect.artifacts import create_markdown_artifact

from liftgate.errors import InputError
from liftgate.flows.outbox import send
from liftgate.gate.evidence import Unusable
from liftgate.io.files import write_text
from liftgate.params.project import Event
from liftgate.pipeline.candidate import Candidate
from liftgate.pipeline.promotion import read_verdict
from liftgate.pipeline.restate import cause_of
from liftgate.progress import say
from liftgate.project import Project
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import Record
from liftgate.report.summary import Summary
from liftgate.report.text import as_markdown, headline
from liftgate.report.write import write_reports


def publish(candidate: Candidate, record: Record, summary: Summary) -> None:
    project, tracking = record.project, record.tracking
    model = None if candidate.blocked else candidate.work.model
    files = write_reports(project.reports, summary, record.read().history(), model)
    create_markdown_artifact(as_markdown(summary), description=f"The run's result: {summary.decision}")
    logged = summary.reviewed or summary.decision != "unchanged"
    if logged and not tracking.is_finished(summary.run_id):
        for file in files:
            tracking.log_file(summary.run_id, file)
        _announce(project, summary, record.read())
        version = None if summary.reviewed else summary.version
        tracking.finish_run(summary.run_id, version, summary.decision, "\n".join(summary.reasons))
    if not candidate.blocked:
        _call_a_person(project, summary)


def finish_interrupted(candidate: Candidate, record: Record, settled: Entry) -> None:
    """Publish for a run that died between its commit and its reports."""
    assert settled.run_id is not None
    if settled.fingerprint == candidate.fingerprint and not record.tracking.is_finished(settled.run_id):
        publish(candidate, record, read_verdict(record, settled.run_id))


def announce_missed(record: Record) -> None:
    """Tell what the last run committed, if it died before it could. The next may be about other data."""
    if not record.project.params.notify.blocks:
        return
    ledger = record.read()
    last = next((entry for entry in reversed(ledger.entries) if entry.run_id), None)
    if last is None or last.run_id is None or record.tracking.is_finished(last.run_id):
        return
    if last.action == "retired":  # its verdict never came
        _announce_retirement(record.project, ledger, last.run_id)
    else:
        _announce(record.project, read_verdict(record, last.run_id), ledger)


def _announce_retirement(project: Project, ledger: Ledger, run_id: str, *more: str) -> None:
    for entry in ledger.entries:
        if (entry.action, entry.run_id) == ("retired", run_id):
            lines = (f"Version {entry.version} is retired.", *entry.reasons, *more)
            send(project, "retired", "\n".join(lines), key=f"{run_id} retired")


def _announce(project: Project, summary: Summary, ledger: Ledger) -> None:
    _announce_retirement(project, ledger, summary.run_id, summary.next_step)
    gate = summary.gate
    happened: dict[Event, object] = {
        "promoted": summary.decision == "promoted",
        "restored": _follows_a_restoration(ledger, summary.run_id),
        "blocked": summary.decision == "blocked",
        "awaiting_approval": gate and gate.awaiting_approval and not summary.questions,
        "stuck": summary.evidence and isinstance(summary.evidence.champion, Unusable),
    }
    for event in filter(happened.get, happened):
        send(project, event, _body(summary), key=f"{summary.run_id} {event}")


def _follows_a_restoration(ledger: Ledger, run_id: str) -> bool:
    return any(one.action == "restored" and other.run_id == run_id for one, other in pairwise(ledger.entries))


def _call_a_person(project: Project, summary: Summary) -> None:
    """Once for each matter, however many runs meet it, and again if it returns after being settled."""
    matters: dict[str, Event] = {f"{one.name} {one.remedy}": "question" for one in summary.questions}
    for row in summary.held.table if summary.held else ():
        matters[f"{row['campaign']} {row['cause']}"] = "held"
    if summary.doubted:
        matters["doubted"] = "doubted"
    file = project.state / "called.json"
    told = set(json.loads(file.read_bytes())) if file.exists() else set()
    for event in dict.fromkeys(event for matter, event in matters.items() if matter not in told):
        send(project, event, _body(summary))
    if matters.keys() != told:
        write_text(file, json.dumps(sorted(matters)))


def _body(summary: Summary) -> str:
    return "\n".join([headline(summary), *summary.reasons, summary.next_step])


def announce_silence(project: Project, ledger: Ledger) -> None:
    """Once for each further `notify.silent_days` that the data stays the same."""
    runs = [entry for entry in ledger.entries if entry.data_hash]
    if not runs:
        return
    since = min(entry.time for entry in runs if entry.data_hash == runs[-1].data_hash)
    days = (datetime.now(UTC) - since).days
    periods = days // project.params.notify.silent_days
    told, mark = project.state / "silence", f"{runs[-1].data_hash} {periods}"
    if periods and (not told.exists() or told.read_text() != mark):
        text = f"No new data has come for {days} days. Check the export to {project.params.data.path}."
        say(text)
        send(project, "silent", text)
        write_text(told, mark)


@contextmanager
def announcing_crashes(project: Project) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        with suppress(InputError):  # params that cannot be read name nobody to tell
            send(project, "crashed", f"The run failed, and the champion stays in use.\n{cause_of(error)}")
        raise
