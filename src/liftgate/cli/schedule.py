"""`liftgate schedule`."""

import click

from liftgate.errors import InputError

_CRON_FIELDS = 5
_STOP_SECONDS = 15  # for Prefect to pause the schedule and mark a run in progress


@click.command()
@click.option(
    "--cron", metavar="EXPR", required=True, help='When to retrain, such as "0 3 * * 1" for Mondays.'
)
@click.option("--timezone", metavar="TZ", default="UTC", show_default=True, help="Such as Europe/Paris.")
def schedule(cron: str, timezone: str) -> None:
    """Retrain on a schedule, one run at a time, until stopped."""
    from liftgate.cli.prefect_server import prefect_server
    from liftgate.cli.processes import owned, watch
    from liftgate.project import Project

    project = Project.here()
    name = project.params.name
    with (
        project.lock("schedule", "this project's other schedule"),
        prefect_server(project, lasting=True) as server,
    ):
        _require_valid(cron, timezone)
        server.wait()
        with owned("The scheduler", "liftgate.flows.schedule", cron, timezone, grace=_STOP_SECONDS) as runner:
            pages = f" Prefect's pages are at {server.url.removesuffix('/api')}." if server.children else ""
            click.echo(f"Retraining {name} on {cron!r} ({timezone}). Ctrl-C stops it.{pages}")
            watch(runner, *server.children)


def _require_valid(cron: str, timezone: str) -> None:
    from zoneinfo import available_timezones

    from prefect.client.schemas.schedules import CronSchedule

    if timezone not in available_timezones():
        raise InputError(f"There is no time zone {timezone!r}. Give one such as UTC or Europe/Paris.")
    if len(cron.split()) > _CRON_FIELDS:
        raise InputError(
            f"{cron!r} has more than five fields, and tools disagree on which is the second.\n"
            "Give minute, hour, day, month and weekday: '0 3 * * 1'."
        )
    try:
        CronSchedule(cron=cron)
    except ValueError:
        raise InputError(
            f"{cron!r} is not a cron expression.\nGive minute, hour, day, month and weekday: '0 3 * * 1'."
        ) from None
