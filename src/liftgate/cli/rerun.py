"""`liftgate rerun`."""

import sys

import click

DIFFERS = 4
_MOST_METRICS = 10


@click.command()
@click.argument("run_id")
def rerun(run_id: str) -> None:
    """Repeat a past run from its own data and params, in a temporary folder, and compare."""
    from liftgate.pipeline.rerun import rerun
    from liftgate.project import Project

    result = rerun(Project.here(), run_id)
    changed = result.changed_metrics
    click.echo(f"\nThe rerun {'matches' if result.matches else 'differs from'} run {run_id}.")
    if result.then.failed_checks or result.now.failed_checks:
        then, now = (", ".join(run.failed_checks) or "nothing" for run in (result.then, result.now))
        click.echo(f"  checks: blocked by {then} then, and by {now} now")
    else:
        click.echo(f"  predictions: {'identical' if result.same_predictions else 'different'}")
        click.echo(f"  metrics: {f'{len(changed)} differ' if changed else 'identical'}")
    for name, (before, after) in list(changed.items())[:_MOST_METRICS]:
        click.echo(f"    {name} was {before} and is {after}")
    for name, difference in result.inputs.items():
        click.echo(f"  {name}: {difference or 'the same'}")
    if not result.matches:
        if not any(result.inputs.values()):
            click.echo(
                "No input differs, which leaves the processor or a base model of your own that has no seed."
            )
        sys.exit(DIFFERS)
