"""Repeating a past run apart from the project, from its own data and params. It never promotes."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from liftgate.errors import BlockedError, InputError
from liftgate.io.files import write_text
from liftgate.pipeline.candidate import RECEIPT_FILE, Candidate, Receipt
from liftgate.pipeline.inputs import Written
from liftgate.pipeline.snapshots import pushed_receipt, restore_snapshot
from liftgate.pipeline.steps import STEPS, run_step
from liftgate.pipeline.workspace import Workspace
from liftgate.progress import timed
from liftgate.project import Project
from liftgate.registry.record import AbsentError, Record


@dataclass(frozen=True)
class Rerun:
    then: Receipt
    now: Receipt

    @property
    def same_predictions(self) -> bool:
        return (self.then.predictions, self.then.failed_checks) == (
            self.now.predictions,
            self.now.failed_checks,
        )

    @property
    def changed_metrics(self) -> dict[str, tuple[float | None, float | None]]:
        then, now = self.then.metrics, self.now.metrics
        # A figure that only a later release reports is no difference.
        return {
            name: (then.get(name), now.get(name)) for name in then or now if then.get(name) != now.get(name)
        }

    @property
    def matches(self) -> bool:
        return self.same_predictions and not self.changed_metrics

    @property
    def inputs(self) -> dict[str, str | None]:
        """How each input differs from the original's; None where it is the same."""
        then, now = self.then, self.now
        libraries = [
            f"{name} was {then.libraries.get(name, 'absent')} and is {now.libraries.get(name, 'absent')}"
            for name in then.libraries | now.libraries
            if then.libraries.get(name) != now.libraries.get(name)
        ]
        settings = [
            name for name in then.settings | now.settings if then.settings.get(name) != now.settings.get(name)
        ]
        return {
            "data": None if then.data_hash == now.data_hash else "the stored snapshot has been altered",
            "params": f"the same file now means another {', '.join(settings)}" if settings else None,
            "code": None if then.code == now.code else "liftgate's source has changed",
            "libraries": "; ".join(libraries) or None,
        }


def rerun(project: Project, run_id: str) -> Rerun:
    then = _find_receipt(project, run_id)
    with tempfile.TemporaryDirectory(prefix="liftgate-rerun-") as folder:
        copy = Project(Path(folder))
        write_text(copy.params_file, then.params)
        Written(days=then.as_of, arrivals=then.arrivals).save(copy)
        with timed("restore"):
            data_hash = restore_snapshot(project, then.data_hash, copy.artifacts / "snapshot")
        work = Workspace(copy)
        return Rerun(then, Candidate(work, data_hash, _run_from_snapshot(work)).receipt)


def _run_from_snapshot(work: Workspace) -> str | None:
    """The stage in which a check failed, if any."""
    names = list(STEPS)
    for name in names[names.index("snapshot") + 1 :]:
        try:
            with timed(name):
                run_step(work, name)
        except BlockedError:
            return name
    return None


def _find_receipt(project: Project, run_id: str) -> Receipt:
    what, record = f"The receipt of run {run_id}", Record(project)
    if re.fullmatch(r"\w+", run_id):
        try:
            return Receipt.read(record.tracking.read(run_id, RECEIPT_FILE), what)
        except AbsentError:
            if pushed := pushed_receipt(project, run_id):
                return Receipt.read(pushed, what)
    raise InputError(
        f"There is no run {run_id!r} in MLflow or on the DVC remote.\n"
        "`liftgate history` lists the ids, and reports/summary.json has the latest."
    )
