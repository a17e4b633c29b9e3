"""`liftgate ui`."""

from contextlib import ExitStack

import click

_PORT = click.IntRange(0, 65535)


@click.command()
@click.option(
    "--mlflow-port", type=_PORT, metavar="P", default=5000, show_default=True, help="For MLflow's pages."
)
@click.option(
    "--prefect-port", type=_PORT, metavar="P", default=4200, show_default=True, help="For Prefect's pages."
)
def ui(mlflow_port: int, prefect_port: int) -> None:
    """Show MLflow's and Prefect's pages on this machine, until stopped."""
    from liftgate.cli.prefect_server import prefect_server
    from liftgate.cli.processes import LOOPBACK, free_port, owned, watch
    from liftgate.project import Project
    from liftgate.registry.record import Record

    project = Project.here()
    with ExitStack() as running:
        prefect = running.enter_context(prefect_server(project, lasting=True, port=prefect_port))
        children = list(prefect.children)
        address = Record(project).tracking.uri
        if not address.startswith("http"):
            port = free_port(mlflow_port)
            mlflow = running.enter_context(
                owned(
                    "MLflow's server",
                    *("mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"),
                    log=project.state / "mlflow-ui.log",
                    # Not on the command line, where other users could read a password.
                    env={"MLFLOW_BACKEND_STORE_URI": address, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
                )
            )
            mlflow.wait_until_serving(port, "/health")
            children.append(mlflow)
            address = f"http://{LOOPBACK}:{port}"
        prefect.wait()
        click.echo(f"MLflow:  {address}\nPrefect: {prefect.url.removesuffix('/api')}")
        if children:
            click.echo("Ctrl-C stops them.")
            watch(*children)
