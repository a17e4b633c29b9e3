"""`liftgate evaluate`: judge scores made anywhere."""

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
    metavar="COL",
    multiple=True,
    required=True,
    help="A column of scores, in which higher means treat first. Repeat it to compare several.",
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
    from liftgate.experiment.pinning import read_experiment
    from liftgate.io.sources import find_files
    from liftgate.params.data import Roles
    from liftgate.params.load import parse

    money = {name: given for name in ("value", "cost", "budget") if (given := options.pop(name)) is not None}
    reading = as_reading(options)
    roles = parse(Roles, as_roles(options), "The options")
    data = read_experiment(find_files(file, Path.cwd()), roles, reading, scores, by)
    contestants = {name: name for name in scores}
    result = contest.evaluate(data, contestants, arm=arm, by=by, buckets=buckets or 10, **money)
    click.echo(result.model_dump_json(indent=2) if as_json else describe(result, buckets=bool(buckets)))
