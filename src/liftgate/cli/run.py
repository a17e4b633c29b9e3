"""`liftgate run`, and the `liftgate stage` that dvc.yaml calls."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import click

from liftgate.errors import LiftgateError

if TYPE_CHECKING:
    from liftgate.project import Project

NOT_THE_CHAMPION = 4


@click.command()
@click.option(
    "--require-promotion", is_flag=True, help="Exit with 4 unless this run's model is the champion."
)
def run(require_promotion: bool) -> None:
    """Check the data, retrain what is stale, and promote the model if the gate passes it."""
    from liftgate.cli.prefect_server import prefect_server
    from liftgate.io.sources import find_files
    from liftgate.pipeline.restate import reporting_failure
    from liftgate.pipeline.upgrade import has_users_stages
    from liftgate.progress import say, timed
    from liftgate.project import Project

    project = Project.here()
    # Missing data is refused at once, unless the flow must tell people of it, or a stage may yet write it.
    with reporting_failure(project):
        if not project.params.notify.blocks and not has_users_stages(project):
            find_files(project.params.data.path, project.root)
    say(f"Running {project.params.name}")
    with prefect_server(project) as server:
        with timed("start"):
            from liftgate.flows.retrain import RunBlockedError, retrain
            from liftgate.flows.tasks import from_the_terminal
            from liftgate.report.text import as_text

            server.wait(meanwhile=_preparations(project))
        try:
            with from_the_terminal():
                summary = retrain(str(project.root))
        except RunBlockedError as blocked:
            summary = blocked.summary
    click.echo(f"\n{as_text(summary)}\nReport: reports/report.html (run {summary.run_id})")
    if summary.decision == "blocked":
        sys.exit(RunBlockedError.exit_status)
    if require_promotion and summary.version != summary.champion:
        sys.exit(NOT_THE_CHAMPION)


def _preparations(project: "Project") -> Iterator[Callable[[], object]]:
    """Slow set-up that the run would do anyway, the most certain first."""
    from liftgate.registry.record import Record

    def open_store() -> None:
        with suppress(LiftgateError):  # the flow meets it again, and can retry and notify
            Record(project).tracking  # noqa: B018

    yield open_store
    for module in ("mlflow.pyfunc", "liftgate.checks.expectations"):
        yield partial(import_module, module)


@click.command(hidden=True)
@click.argument("name")
def stage(name: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from liftgate.pipeline.steps import run_step
    from liftgate.pipeline.upgrade import upgrade_for_stage
    from liftgate.pipeline.workspace import Workspace
    from liftgate.project import Project

    project = Project.here()
    with project.lock("stages", "another run"):
        run_step(Workspace(upgrade_for_stage(project)), name)
