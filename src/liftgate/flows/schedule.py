"""`python -m liftgate.flows.schedule CRON TIMEZONE` retrains the project here on that schedule."""

import sys

from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from liftgate.flows.retrain import retrain
from liftgate.labels import deployment_name
from liftgate.project import Project

# Nobody is waiting at a terminal, so an outage may take a quarter of an hour to pass.
RETRY_SECONDS = (30, 120, 600)


def serve_schedule(project: Project, cron: str, timezone: str) -> None:
    retrain.serve(
        name=deployment_name(project.params.name),
        schedules=[Cron(cron, timezone=timezone)],
        parameters={"folder": str(project.root), "retry_seconds": RETRY_SECONDS},
        limit=1,
        print_starting_message=False,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


if __name__ == "__main__":
    serve_schedule(Project.here(), *sys.argv[1:])
