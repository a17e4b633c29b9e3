"""The `liftgate` command. Each subcommand imports its libraries only when it runs."""

import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from liftgate.cli.garbage import collect_rarely
from liftgate.errors import LiftgateError

# A command is the function of its name in the module given here.
_COMMANDS = {
    "plan": "planning",
    "assign": "planning",
    "init": "init",
    "run": "run",
    "score": "score",
    "measure": "measure",
    "evaluate": "evaluate",
    "history": "record",
    "rollback": "record",
    "promote": "record",
    "rerun": "rerun",
    "schedule": "schedule",
    "serve": "serve",
    "ui": "ui",
    "stage": "run",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"liftgate.cli.{_COMMANDS[cmd_name]}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="liftgate")
def liftgate() -> None:
    """Learn who responds because they were treated, and promote only models that prove it."""


def main() -> None:
    # Unwind as on Ctrl-C, so that children are stopped and half-written files removed.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    collect_rarely()
    execute(sys.argv[1:])


def execute(arguments: Sequence[str]) -> None:
    """Run one command, and exit with its status."""
    try:
        liftgate(arguments, prog_name="liftgate")
    except LiftgateError as error:
        click.echo(str(error), err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        click.echo(f"{error}\nCheck the disk's free space and the permissions, then try again.", err=True)
        sys.exit(1)
