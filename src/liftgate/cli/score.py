"""`liftgate score`."""

from pathlib import Path
from typing import Any

import click

from liftgate.cli.reading import as_reading, reading_options
from liftgate.progress import say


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
@click.option("--campaign", metavar="NAME", help="Seeds the lots of --explore. Today's date unless given.")
@click.option("--version", metavar="V", type=int, help="Score with this version in place of the champion.")
@reading_options
def score(file: Path, out: Path, **options: Any) -> None:
    """Score the units in FILE and choose whom to treat."""
    from liftgate.project import Project
    from liftgate.scoring.batch import score_file

    project = Project.here()
    reading = as_reading(options, defaults=project.params.data)
    given = {name: value for name, value in options.items() if value is not None}
    manifest = score_file(project, file, out, reading=reading, **given)
    for notice in manifest.notices:
        say(notice)
    totals = manifest.totals
    scorer = "the untargeted policy" if manifest.version is None else f"version {manifest.version}"
    arms = ", ".join(f"{arm} {count:,}" for arm, count in totals.by_arm.items())
    click.echo(f"Scored {totals.rows:,} rows with {scorer}, and wrote {out}.")
    click.echo(f"To treat: {totals.treated:,}" + (f" ({arms})." if len(totals.by_arm) > 1 else "."))
    if totals.treated:
        money = f", cost {totals.cost:,.2f}" if totals.cost else ""
        money += f", net value {totals.net_value:+,.2f}" if totals.net_value != totals.uplift else ""
        click.echo(f"Estimated: total uplift {totals.uplift:+,.1f}{money}.")
