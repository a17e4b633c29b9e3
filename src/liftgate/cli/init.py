"""`liftgate init`."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from liftgate.cli.options import as_reading, as_roles, reading_options, role_options
from liftgate.errors import InputError, listing, suggestion

if TYPE_CHECKING:
    from liftgate.experiment.pinning import Pinned
    from liftgate.params.project import Params

_COSTS = ("cost", "redemption_cost")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--data", "path", metavar="PATH", required=True, help="A file, a Parquet folder or a quoted glob."
)
@role_options
@click.option(
    "--outcome-window",
    metavar="DAYS",
    type=click.IntRange(min=0),
    help="The days after --date that an outcome takes to be final.",
)
@click.option(
    "--allocation", metavar="ARM=SHARE", multiple=True, help="An arm's planned share. Give every arm's."
)
@click.option("--value", metavar="X", help="What one unit of the outcome is worth: a number or a column.")
@click.option("--cost", metavar="[ARM=]X", multiple=True, help="The cost of each send: a number or a column.")
@click.option(
    "--redemption-cost", metavar="[ARM=]X", multiple=True, help="The cost when a treated unit converts."
)
@click.option(
    "--category", metavar="COL", multiple=True, help="A feature that is a category, whatever it holds."
)
@reading_options
def init(
    folder: Path,
    path: str,
    category: tuple[str, ...],
    outcome_window: int | None,
    allocation: tuple[str, ...],
    **options: Any,
) -> None:
    """Make a project in DIR that reads the data where it lies."""
    from liftgate.experiment.pinning import pin_columns
    from liftgate.io.sources import find_files, require_outside
    from liftgate.params.data import Roles
    from liftgate.params.load import parse
    from liftgate.params.project import Params
    from liftgate.pipeline.scaffold import create_project, require_free

    root = folder.resolve()
    require_free(root)
    money = {name: given for name in ("value", *_COSTS) if (given := options.pop(name)) not in (None, ())}
    reading = as_reading(options)
    roles = parse(Roles, as_roles(options), "The options")
    if outcome_window and not roles.date:
        raise InputError("--outcome-window counts from each row's date. Name that column with --date.")
    files = find_files(path, Path.cwd())
    require_outside(root, files)
    pinned = pin_columns(files, roles, reading, _seen_from(root, path), category)
    plan = {"outcome_window_days": outcome_window or 0, "allocation": _planned_split(allocation, pinned)}
    settings = {
        "name": re.sub(r"[/\\:@%?#]", "-", root.name) or "liftgate",
        "data": pinned.data.model_dump() | plan,
        "holdout": {"key": pinned.key},
        "targeting": {name: _money(name, given, pinned) for name, given in money.items()},
    }
    params = parse(Params, settings, "The options")
    create_project(root, params)

    _show(pinned, folder)
    click.echo(f"\nWhat the data cannot tell, and you can settle in {folder / 'params.yaml'}:")
    for question in _open_questions(params, money, window_given=outcome_window is not None):
        click.echo(f"- {question}")
    click.echo("\nThen, in that folder: liftgate run")


def _planned_split(given: Sequence[str], pinned: "Pinned") -> dict[str, float | str] | None:
    if not given:
        return None
    shares = _by_arm("--allocation", given, list(pinned.arms))
    return {arm: number_or_text(share) for arm, share in shares.items()}


def _money(name: str, given: str | Sequence[str], pinned: "Pinned") -> object:
    """One amount, or one for each treatment."""
    from liftgate.io.headers import header_key, locate

    option, columns = f"--{name.replace('_', '-')}", [column.name for column in pinned.columns]

    def amount(text: str) -> float | str:
        if header_key(text) not in map(header_key, columns) and isinstance(number_or_text(text), float):
            return number_or_text(text)
        try:
            return columns[locate([text], columns)[text]]
        except InputError as error:
            raise InputError(f"{option} takes a number, such as 0.5, or a column. {error}") from None

    if isinstance(given, str):
        return amount(given)
    if len(given) == 1 and "=" not in given[0]:
        return amount(given[0])
    return {arm: amount(text) for arm, text in _by_arm(option, given, list(pinned.arms)[1:]).items()}


def _by_arm(option: str, given: Sequence[str], arms: list[str]) -> dict[str, str]:
    """Each arm's text, from options such as `email=0.5`. Every arm must have exactly one."""
    from liftgate.experiment.arms import find_arm

    found: dict[str, str] = {}
    for name, equals, text in (pair.rpartition("=") for pair in given):
        if not equals:
            raise InputError(f"{option} {text} names no arm. Write it as {option} '{arms[-1]}={text}'.")
        if (place := find_arm(name, arms)) is None:
            raise InputError(f"{option} is for {listing(arms)}, and not {name!r}.{suggestion(name, arms)}")
        if arms[place] in found:
            raise InputError(f"{option} names {arms[place]!r} twice. Give it once.")
        found[arms[place]] = text
    if missing := [arm for arm in arms if arm not in found]:
        raise InputError(f"{option} is missing for {listing(missing)}. Give it once for each arm.")
    return found


def number_or_text(text: str) -> float | str:
    """As a cell is read, so that 50% and $2 are numbers."""
    import pandas as pd

    from liftgate.io.values import as_numbers

    with suppress(InputError):
        if any(character.isdigit() for character in text):
            return float(as_numbers(pd.Series([text]))[0])
    return text


def _show(pinned: "Pinned", folder: Path) -> None:
    from liftgate.cli.tables import print_table

    columns = [(column.name, column.role, column.type or "", column.reason) for column in pinned.columns]
    print_table(("column", "role", "type", "note"), columns)
    click.echo()
    total = sum(pinned.arms.values())
    arms = [(arm, f"{rows:,}", f"{rows / total:.1%}") for arm, rows in pinned.arms.items()]
    print_table(("arm", "rows", "share"), arms)
    click.echo(f"\nThe control is {pinned.data.control!r}. All of this is in {folder / 'params.yaml'}.")
    if pinned.data.event:
        aim = "rarer" if pinned.data.lower_is_better else "more common; if not, set data.lower_is_better"
        click.echo(f"The aim is to make {pinned.data.event!r} {aim}.")
    if pinned.data.date:
        click.echo(
            f"Runs use the newest {pinned.data.training_window_days:,} days of rows, which today is all of "
            "them (data.training_window_days)."
        )
    if not pinned.data.features:
        click.echo("No column is a feature, so a run can check this data but not learn whom to treat.")


def _open_questions(params: "Params", money: dict[str, Any], *, window_given: bool) -> Iterator[str]:
    """Each with what is assumed meanwhile, and the key that answers it."""
    data = params.data
    if not window_given:
        key = "data.outcome_window_days" if data.date else "data.date and data.outcome_window_days"
        yield f"Are the outcomes final? All are taken to be, even the newest ({key})."
    if data.design == "randomized" and not (data.allocation or data.propensity):
        yield "What split was planned? Without it, rows lost from one arm go unnoticed (data.allocation)."
    if not money.keys() & _COSTS:
        keys = "targeting.cost" if money else "targeting.cost and targeting.value"
        yield f"What does a treatment cost? It is taken to be free, so any uplift is worth a send ({keys})."
    elif "value" not in money:
        yield f"What is one unit of {data.outcome!r} worth? It is taken to be 1 (targeting.value)."
    if data.features:
        yield "Was any feature measured after the treatment? None is taken to be (data.exclude)."


def _seen_from(root: Path, path: str) -> str:
    """Relative for data inside the project and absolute for data elsewhere, so that the project can move."""
    absolute = Path(os.path.normpath(Path.cwd() / Path(path).expanduser()))
    return str(absolute.relative_to(root) if absolute.is_relative_to(root) else absolute)
