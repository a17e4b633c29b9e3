"""`liftgate plan` and `liftgate assign`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from liftgate.cli.options import as_reading
from liftgate.errors import InputError

if TYPE_CHECKING:
    from liftgate.planning.assignment import Drawn, Lottery


@click.command()
@click.option("--baseline", metavar="P", type=float, help="The outcome's rate untreated, such as 0.05.")
@click.option("--effect", metavar="E", type=float, help="The absolute change to show: 0.01 is a point.")
@click.option("--sd", metavar="S", type=float, help="The standard deviation of an outcome that is an amount.")
@click.option("--arms", metavar="K", type=int, help="How many arms, counting the control. Two unless given.")
@click.option("--control-share", metavar="S", type=float, help="The control's share; else arms are equal.")
@click.option("--cluster-size", metavar="M", type=float, help="The rows in a cluster that gets one arm.")
@click.option("--icc", metavar="R", type=float, help="The outcome's intra-cluster correlation.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
def plan(as_json: bool, **numbers: Any) -> None:
    """Size an experiment for 80% power at 5%, two-sided.

    Without numbers, in a project: the rows that the next campaign needs to prove targeting, and what a
    holdback or exploring would cost.
    """
    from liftgate.planning import planner

    given = any(number is not None for number in numbers.values())
    if not (given or Path("params.yaml").is_file()):
        raise InputError(
            "Give --baseline and --effect, or change to a project's folder to plan from its run."
        )
    result = planner.plan(**numbers) if given else planner.plan(Path.cwd())
    click.echo(result.model_dump_json(indent=2) if as_json else str(result))


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--id", metavar="COL", required=True, help="The column that names a unit.")
@click.option(
    "--allocation",
    metavar="ARM=SHARE",
    multiple=True,
    required=True,
    help="An arm's share. Give every arm's.",
)
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(path_type=Path),
    help="A .csv, .csv.gz or .parquet file.",
)
@click.option("--strata", metavar="COL", multiple=True, help="Keep the shares within this column's groups.")
@click.option("--cluster", metavar="COL", help="Give each of this column's groups one arm.")
@click.option("--campaign", metavar="NAME", help="Seeds the lots. Give each experiment its own.")
@click.option("--encoding", metavar="NAME", help="The encoding of a text file, if not UTF-8: gbk, cp1252.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read.")
def assign(file: Path, out: Path, allocation: tuple[str, ...], **options: Any) -> None:
    """Give the units in FILE their arms by lot, for a first experiment.

    Writes FILE's rows with `assigned_arm` and `propensity_<arm>`. The same ids and campaign give the same
    arms, in any order.
    """
    from liftgate.planning.assigned_file import assign_file
    from liftgate.planning.assignment import Lottery

    reading = as_reading(options)
    lottery = Lottery.of(allocation=_shares(allocation), **options)
    _show(lottery, assign_file(lottery, file, out, reading), out)


def _shares(given: Sequence[str]) -> dict[str, Any]:
    from liftgate.cli.init import number_or_text

    shares: dict[str, Any] = {}
    for name, equals, text in (pair.rpartition("=") for pair in given):
        if not equals:
            raise InputError(f"--allocation {text} is not ARM=SHARE. Write it as --allocation control=0.5.")
        if name in shares:
            raise InputError(f"--allocation names {name!r} twice. Give it once.")
        shares[name] = number_or_text(text)
    return shares


def _show(lottery: "Lottery", drawn: "Drawn", out: Path) -> None:
    import numpy as np

    from liftgate.cli.tables import print_table
    from liftgate.experiment.arms import likely_controls

    click.echo(f"Assigned {len(drawn.arm):,} rows, and wrote {out}.")
    header = ["arm", "rows", "share", *["clusters"] * (lottery.cluster is not None)]
    counts = zip(lottery.shares, np.bincount(drawn.arm), drawn.units, strict=True)
    lines = [[arm, f"{rows:,}", f"{rows / len(drawn.arm):.1%}", f"{units:,}"] for arm, rows, units in counts]
    print_table(header, [line[: len(header)] for line in lines])
    if drawn.unclustered:
        click.echo(
            f"{drawn.unclustered:,} rows have no {lottery.cluster!r}, so each is a cluster of its own."
        )
    if not lottery.campaign:
        click.echo("Another experiment would get these same lots, unless you name it with --campaign.")
    roles = ["--data", "FILE", "--treatment", "assigned_arm", "--id", lottery.id, "--outcome", "COL"]
    roles += [] if len(likely_controls(list(lottery.shares))) == 1 else ["--control", "ARM"]
    click.echo(f"\nWhen the outcomes are in: liftgate measure {shlex.quote(str(out))} OUTCOMES --save FILE")
    click.echo(f"Then: liftgate init DIR {shlex.join(roles)}")
