"""`liftgate run`, and the `liftgate stage` that dvc.yaml calls."""

import sys

import click

NOT_THE_CHAMPION = 4


@click.command()
@click.option(
    "--require-promotion", is_flag=True, help="Exit with 4 unless this run's model is the champion."
)
def run(require_promotion: bool) -> None:
    """Check the data, retrain what is stale, and promote the model if the gate passes it."""
    from liftgate.cli.prefect_server import prefect_server
    from liftgate.data.sources import find_files
    from liftgate.progress import say
    from liftgate.project import Project

    project = Project.here()
    find_files(project.params.data.path, project.root)  # the commonest mistakes, before any server starts
    say(f"Running {project.params.name}")
    with prefect_server(project) as server:
        from liftgate.flows.retrain import RunBlockedError, retrain
        from liftgate.flows.tasks import from_the_terminal
        from liftgate.report.text import as_text

        server.wait()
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


@click.command(hidden=True)
@click.argument("name")
def stage(name: str) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    from liftgate.project import Project
    from liftgate.stages.steps import run_step
    from liftgate.stages.workspace import Workspace

    project = Project.here()
    with project.lock("stages", "another run"):
        run_step(Workspace(project), name)
