"""`liftgate evaluate`: judge scores made anywhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from liftgate.cli.options import as_reading, as_roles, reading_options, role_options


@click.command()
@click.argument("file")
@role_options
@click.option(
    "--score",
    "scores",
    metavar="[ARM=]COL",
    multiple=True,
    required=True,
    help="A column of scores, in which higher means treat first, or of arms to send. Repeat it to compare "
    "several. A model with scores for several arms gives ARM=COL for each.",
)
@click.option("--arm", metavar="ARM", help="The treatment that the scores are for, if there are several.")
@click.option("--by", metavar="COL", multiple=True, help="Also show the effects by this column's groups.")
@click.option("--value", type=float, help="What one unit of the outcome is worth, for the policy value.")
@click.option("--cost", type=float, help="The cost of each send, for the policy value.")
@click.option("--budget", type=int, help="The most rows that the policy may treat.")
@click.option("--buckets", type=click.IntRange(1, 1000), help="Also print a table of this many buckets.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@reading_options
def evaluate(
    file: str,
    scores: tuple[str, ...],
    arm: str | None,
    by: tuple[str, ...],
    buckets: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Judge and compare scores from any model, on an experiment that it did not train on."""
    from liftgate.evaluation import contest
    from liftgate.evaluation.text import describe
    from liftgate.experiment.ingest import open_tables
    from liftgate.experiment.pinning import read_experiment
    from liftgate.io.sources import find_files
    from liftgate.params.data import Roles
    from liftgate.params.load import parse

    money = {name: given for name in ("value", "cost", "budget") if (given := options.pop(name)) is not None}
    reading = as_reading(options)
    roles = parse(Roles, as_roles(options), "The options")
    files = find_files(file, Path.cwd())
    plain, by_arm = _contestants(scores, open_tables(files, roles, reading)[0].header)
    columns = [*plain, *(column for model in by_arm for column in model.values())]
    data = read_experiment(files, roles, reading, columns, by)
    contestants = {name: name for name in plain} | {"+".join(model.values()): model for model in by_arm}
    result = contest.evaluate(data, contestants, arm=arm, by=by, buckets=buckets or 10, **money)
    click.echo(result.model_dump_json(indent=2) if as_json else describe(result, buckets=bool(buckets)))


def _contestants(scores: Sequence[str], header: Sequence[str]) -> tuple[list[str], list[dict[str, str]]]:
    """The lone columns, and the models of a column for each arm. An arm named again starts the next model."""
    from liftgate.io.headers import header_key

    plain: list[str] = []
    by_arm: list[dict[str, str]] = []
    for text in scores:
        arm, equals, column = text.rpartition("=")
        if not equals or header_key(text) in map(header_key, header):
            plain.append(text)
        elif by_arm and arm not in by_arm[-1]:
            by_arm[-1][arm] = column
        else:
            by_arm.append({arm: column})
    return plain, by_arm
