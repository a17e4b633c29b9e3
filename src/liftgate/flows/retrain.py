"""The retraining flow: build what is stale, log it, gate it, and tell people."""

from functools import partial

from prefect import flow

from liftgate.errors import BlockedError
from liftgate.flows.notify import announce_silence, announcing_crashes
from liftgate.flows.promotion import earlier_verdict, judge, register, repeat_verdict
from liftgate.flows.publish import finish_interrupted, publish
from liftgate.flows.stages import build
from liftgate.flows.tasks import run_task
from liftgate.project import Project
from liftgate.registry.record import Record
from liftgate.report.summary import Summary


class RunBlockedError(BlockedError):
    """Ends a blocked run once its reports are written, so that Prefect shows it as failed."""

    def __init__(self, summary: Summary) -> None:
        super().__init__("\n".join(summary.reasons))
        self.summary = summary


@flow(name="liftgate-retrain", persist_result=False)
def retrain(folder: str = ".", retry_seconds: tuple[float, ...] = (2, 10)) -> Summary:
    """Retrain the project in `folder`. A step that meets an outage is tried again after each delay."""
    project = Project.at(folder)
    task = partial(run_task, retry_seconds=retry_seconds)
    with project.lock("stages", "another run"), announcing_crashes(project):
        record = Record(project)
        task("ledger", record.open)
        candidate = build(project, retry_seconds)

        ledger = record.read()
        if settled := earlier_verdict(candidate, record, ledger):
            finish_interrupted(candidate, record, settled)
            summary = repeat_verdict(candidate, record, ledger, settled)
        else:
            registered = task("register", partial(register, candidate, record))
            summary = task("gate", partial(judge, candidate, record, registered))

        task("report", partial(publish, candidate, record, summary))
        announce_silence(project, record.read())
    if summary.decision == "blocked":
        raise RunBlockedError(summary)
    return summary
