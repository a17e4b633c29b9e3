"""`liftgate serve`."""

import click


@click.command()
@click.option(
    "--port",
    metavar="P",
    type=click.IntRange(0, 65535),
    default=5001,
    show_default=True,
    help="The port; 0 takes a free one.",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Whoever can reach it can score.",
)
def serve(port: int, host: str) -> None:
    """Serve the champion over HTTP, on MLflow's scoring protocol."""
    from liftgate.project import Project
    from liftgate.serving.server import run_server

    run_server(Project.here(), host, port)
