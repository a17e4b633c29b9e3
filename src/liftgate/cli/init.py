"""`liftgate init`."""

import os
import re
from pathlib import Path
from typing import Any

import click

from liftgate.cli.options import as_reading, as_roles, reading_options, role_options


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--data", "path", metavar="PATH", required=True, help="A file, a Parquet folder or a quoted glob."
)
@role_options
@click.option(
    "--category", metavar="COL", multiple=True, help="A feature that is a category, whatever it holds."
)
@reading_options
def init(folder: Path, path: str, category: tuple[str, ...], **options: Any) -> None:
    """Make a project in DIR that reads the data where it lies."""
    from liftgate.cli.tables import print_table
    from liftgate.experiment.pinning import pin_columns
    from liftgate.io.sources import find_files
    from liftgate.params.data import HoldoutParams, Roles
    from liftgate.params.load import parse
    from liftgate.params.project import Params
    from liftgate.pipeline.scaffold import create_project, require_free

    root = folder.resolve()
    require_free(root)
    reading = as_reading(options)
    roles = parse(Roles, as_roles(options), "The options")
    pinned = pin_columns(find_files(path, Path.cwd()), roles, reading, _seen_from(root, path), category)
    name = re.sub(r"[/\\:@%?#]", "-", root.name) or "liftgate"
    create_project(root, Params(name=name, data=pinned.data, holdout=HoldoutParams(key=pinned.key)))

    rows = [(column.name, column.role, column.type or "", column.reason) for column in pinned.columns]
    print_table(("column", "role", "type", "note"), rows)
    click.echo(f"\nThe control is {pinned.data.control!r}. All of this is in {folder / 'params.yaml'}.")
    if pinned.data.date:
        click.echo(
            f"Runs use the newest {pinned.data.training_window_days:,} days of rows, which today is all of "
            "them (data.training_window_days)."
        )
    if not pinned.data.features:
        click.echo("No column is a feature, so a run can check this data but not learn whom to treat.")
    click.echo(
        "Exclude any feature that was measured after the treatment. Then, in that folder: liftgate run"
    )


def _seen_from(root: Path, path: str) -> str:
    """Relative for data inside the project and absolute for data elsewhere, so that the project can move."""
    absolute = Path(os.path.normpath(Path.cwd() / Path(path).expanduser()))
    return str(absolute.relative_to(root) if absolute.is_relative_to(root) else absolute)
