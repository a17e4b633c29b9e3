"""Options that several commands share: the columns' roles, and how a file is written."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

_ROLES = (
    click.option("--treatment", metavar="COL", required=True, help="The column that holds each unit's arm."),
    click.option(
        "--outcome", metavar="COL", required=True, help="The column to move: yes or no, or a number."
    ),
    click.option("--event", metavar="WORD", help="Of an outcome of two words, the one to count: churned."),
    click.option("--control", metavar="VALUE", help="The control arm, unless it is 0, No, false or control."),
    click.option("--id", metavar="COL", help="The column that names a unit."),
    click.option("--cluster", metavar="COL", help="The column that groups related units."),
    click.option(
        "--campaign", metavar="COL", help="The column that names the campaign; else each file is one."
    ),
    click.option("--date", metavar="COL", help="The column that holds the day of assignment."),
    click.option("--strata", metavar="COL", multiple=True, help="A column within which arms were assigned."),
    click.option("--dose", metavar="COL", help="The column that records what each unit really got."),
    click.option(
        "--propensity", metavar="COL", help="The probability of treatment, or the columns COL_<arm>."
    ),
    click.option(
        "--guardrail",
        "guardrails",
        metavar="COL",
        multiple=True,
        help="Another outcome, of which more is worse.",
    ),
    click.option("--exclude", metavar="COL", multiple=True, help="A column that must not be a feature."),
    click.option("--observational", is_flag=True, help="Arms were not assigned by chance."),
    click.option("--lower-is-better", is_flag=True, help="Less of the outcome is better, as with churn."),
)


def role_options(command: Command) -> Command:
    for option in reversed(_ROLES):
        command = option(command)
    return command


def as_roles(options: dict[str, Any]) -> dict[str, Any]:
    """The parsed options, under the names that params.yaml gives them."""
    roles = dict(options)
    roles["design"] = "observational" if roles.pop("observational") else "randomized"
    return roles


if TYPE_CHECKING:
    from liftgate.params.data import Reading

_READING = (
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
    for option in reversed(_READING):
        command = option(command)
    return command


def as_reading(options: dict[str, Any], defaults: "Reading | None" = None) -> "Reading":
    """Take the reading options out of `options`. Those that were not given come from `defaults`."""
    from liftgate.params.data import Reading
    from liftgate.params.load import parse

    given = {name: options.pop(name, None) for name in Reading.model_fields}
    settings = {name: value or getattr(defaults or Reading(), name) for name, value in given.items()}
    if given["decimal"]:  # it speaks of this file, and the pinned marks of the training data
        settings["decimal_marks"] = None
    return parse(Reading, settings, "The options")
