"""The retraining flow: build what is stale, log it, gate it, and tell people."""

from contextlib import suppress
from functools import partial

from prefect import flow

from liftgate.errors import BlockedError, OutageError
from liftgate.flows.outbox import is_waiting, send_waiting
from liftgate.flows.publish import (
    announce_missed,
    announce_silence,
    announcing_crashes,
    finish_interrupted,
    publish,
)
from liftgate.flows.stages import build
from liftgate.flows.tasks import Tasks
from liftgate.pipeline.promotion import earlier_verdict, judge, register, repeat_verdict
from liftgate.pipeline.restate import reporting_failure
from liftgate.pipeline.upgrade import upgrade
from liftgate.project import Project
from liftgate.registry.record import Record
from liftgate.report.summary import Summary
from liftgate.report.text import headline


class RunBlockedError(BlockedError):
    """Ends a blocked run once its reports are written, so that Prefect shows it as failed."""

    def __init__(self, summary: Summary) -> None:
        super().__init__("\n".join(summary.reasons))
        self.summary = summary


@flow(name="liftgate-retrain", persist_result=False)
def retrain(folder: str = ".", retry_seconds: tuple[float, ...] = (2, 10)) -> Summary:
    """Retrain the project in `folder`. A step that meets an outage is tried again after each delay."""
    project = Project.at(folder)
    tasks = Tasks(retry_seconds)
    with project.lock("stages", "another run"), announcing_crashes(project), reporting_failure(project):
        project = upgrade(project)
        record = Record(project)
        tasks.run("ledger", partial(_open, record))
        candidate = build(project, tasks)

        ledger = record.read()
        if settled := earlier_verdict(candidate, record, ledger):
            finish_interrupted(candidate, record, settled)
            summary = repeat_verdict(candidate, record, ledger, settled)
        else:
            registering = partial(register, candidate, record)
            registered = tasks.run("register", registering, after=tasks.done, found=str)
            judging = partial(judge, candidate, record, registered)
            summary = tasks.run("gate", judging, after=["register"], found=_verdict)

        publishing = partial(publish, candidate, record, summary)
        tasks.run("report", publishing, after=tasks.done, found=lambda _: headline(summary))
        announce_silence(project, record.read())
        if is_waiting(project):
            with suppress(OutageError):  # Prefect shows the task as failed, and the next run tries again
                tasks.run("notify", partial(send_waiting, project), after=["report"])
    if summary.decision == "blocked":
        raise RunBlockedError(summary)
    return summary


def _open(record: Record) -> None:
    record.open()
    announce_missed(record)


def _verdict(summary: Summary) -> str:
    return "\n".join([f"Decision: {summary.decision}", *summary.reasons])
