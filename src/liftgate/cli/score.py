"""`liftgate score`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from liftgate.cli.options import as_reading, reading_options
from liftgate.progress import say

if TYPE_CHECKING:
    from liftgate.project import Project
    from liftgate.scoring.manifest import Manifest


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(path_type=Path),
    help="A .csv, .csv.gz or .parquet file.",
)
@click.option("--budget", metavar="N", type=click.IntRange(min=0), help="Treat at most N units.")
@click.option(
    "--spend", metavar="MONEY", type=click.FloatRange(min=0), help="Spend at most this, over all arms."
)
@click.option("--eligible", metavar="COL", help="Treat only units with yes, true or 1 in this column.")
@click.option(
    "--explore", metavar="SHARE", type=float, help="Assign this share by lot, such as 0.2, to learn from."
)
@click.option(
    "--holdback",
    metavar="SHARE",
    type=float,
    help="Withhold this share of the chosen, such as 0.1.",
)
@click.option("--campaign", metavar="NAME", help="Seeds those lots. Today's date unless given.")
@click.option("--version", metavar="V", type=int, help="Score with this version in place of the champion.")
@click.option("--force", is_flag=True, help="Score even if features that the model relies on are empty.")
@reading_options
def score(file: Path, out: Path, **options: Any) -> None:
    """Score the units in FILE and choose whom to treat.

    FILE is CSV, xlsx, Parquet or a Parquet folder. Money and default limits come from `targeting` in
    params.yaml.
    """
    from liftgate.project import Project
    from liftgate.scoring.batch import score_file

    project = Project.here()
    reading = as_reading(options, defaults=project.params.data)
    given = {name: value for name, value in options.items() if value is not None}
    map_parts = partial(_on_dask, project) if project.params.dask.wanted else None
    manifest = score_file(project, file, out, reading=reading, map_parts=map_parts, **given)
    for notice in manifest.notices:
        say(notice)
    _show(manifest)


def _on_dask(project: "Project", work: Callable[[Path], Any], parts: list[Path]) -> list[Any]:
    from liftgate.cli.prefect_server import prefect_server

    say(f"Scoring {len(parts):,} files on Dask.")
    with prefect_server(project) as server:
        from liftgate.flows.cluster import map_on_dask
        from liftgate.flows.tasks import from_the_terminal

        server.wait()
        with from_the_terminal():
            return map_on_dask(project, work, parts)


def _show(manifest: "Manifest") -> None:
    totals = manifest.totals
    scorer = "the untargeted policy" if manifest.version is None else f"version {manifest.version}"
    arms = ", ".join(f"{arm} {count:,}" for arm, count in totals.by_arm.items())
    rows = "1 row" if totals.rows == 1 else f"{totals.rows:,} rows"
    click.echo(f"Scored {rows} with {scorer}, and wrote {manifest.output.path}.")
    click.echo(f"To treat: {totals.treated:,}" + (f" ({arms})." if len(totals.by_arm) > 1 else "."))
    if totals.treated:
        money = f", cost {totals.cost:,.2f}" if totals.cost else ""
        money += f", net value {totals.net_value:+,.2f}" if totals.net_value != totals.uplift else ""
        click.echo(f"Estimated, not measured: total uplift {totals.uplift:+,.1f}{money}.")
