"""The last step of a run: its reports, in the project, in MLflow and in Prefect."""

from prefect.artifacts import create_markdown_artifact

from liftgate.flows.candidate import Candidate
from liftgate.flows.notify import announce
from liftgate.flows.promotion import read_verdict
from liftgate.registry.ledger import Entry
from liftgate.registry.record import Record
from liftgate.report.summary import Summary
from liftgate.report.text import as_markdown
from liftgate.report.write import write_reports


def publish(candidate: Candidate, record: Record, summary: Summary) -> None:
    project, tracking = record.project, record.tracking
    model = None if candidate.blocked else candidate.work.model
    files = write_reports(project.reports, summary, record.read().history(), model)
    create_markdown_artifact(as_markdown(summary), description=f"The run's result: {summary.decision}")
    if summary.decision != "unchanged" and not tracking.is_finished(summary.run_id):
        for file in files:
            tracking.log_file(summary.run_id, file)
        announce(project, summary)
        tracking.finish_run(summary.run_id, summary.version, summary.decision, "\n".join(summary.reasons))


def finish_interrupted(candidate: Candidate, record: Record, settled: Entry) -> None:
    """Publish for a run that died between its commit and its reports."""
    assert settled.run_id is not None
    if settled.fingerprint == candidate.fingerprint and not record.tracking.is_finished(settled.run_id):
        publish(candidate, record, read_verdict(record, settled.run_id))
