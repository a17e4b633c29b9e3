"""The options that say how a file is written, for the commands that run without a params.yaml."""

from typing import TYPE_CHECKING, Any

import click

from liftgate.cli.roles import Command

if TYPE_CHECKING:
    from liftgate.params.data import Reading

_OPTIONS = (
    click.option(
        "--encoding", metavar="NAME", help="The encoding of a text file, if not UTF-8: gbk, cp1252."
    ),
    click.option(
        "--decimal", metavar="MARK", help="The decimal mark, '.' or ',', where 1,234 leaves it open."
    ),
    click.option("--date-format", metavar="PATTERN", help="How a day is written, such as %d/%m/%Y."),
    click.option("--missing", metavar="WORD", multiple=True, help="A word for a missing number or date."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read."),
)


def reading_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def as_reading(options: dict[str, Any], defaults: "Reading | None" = None) -> "Reading":
    """Take the reading options out of `options`. Those that were not given come from `defaults`."""
    from liftgate.params.data import Reading
    from liftgate.params.load import parse

    given = {name: options.pop(name, None) for name in Reading.model_fields}
    settings = {name: value or getattr(defaults or Reading(), name) for name, value in given.items()}
    return parse(Reading, settings, "The options")
