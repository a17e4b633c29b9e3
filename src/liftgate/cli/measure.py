"""`liftgate measure`."""

from pathlib import Path
from typing import Any, Literal

import click

from liftgate.cli.options import as_reading, reading_options
from liftgate.progress import say

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("scores", type=_FILE)
@click.argument("outcomes", type=_FILE)
@click.option(
    "--absent", type=click.Choice(["zero"]), help="Nothing happened to the units that OUTCOMES does not list."
)
@click.option("--save", metavar="FILE", type=_FILE, help="Write the campaign as the next file to train on.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--id", metavar="COL", help="Outside a project: the column that joins the two files.")
@click.option("--outcome", metavar="COL", help="Outside a project: the column to move.")
@click.option(
    "--event", metavar="WORD", help="Outside a project: of an outcome's two words, the one to count."
)
@click.option("--control", metavar="VALUE", help="Outside a project: the control arm.")
@click.option(
    "--guardrail", "guardrails", metavar="COL", multiple=True, help="Outside a project: a guardrail."
)
@click.option("--lower-is-better", is_flag=True, help="Outside a project: less of the outcome is better.")
@reading_options
def measure(
    scores: Path,
    outcomes: Path,
    absent: Literal["zero"] | None,
    save: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Show what a sent campaign really earned.

    SCORES is from `score` with --holdback or --explore, or from `assign`. OUTCOMES holds ids with their
    outcome and guardrails.
    """
    from liftgate.errors import InputError
    from liftgate.experiment.roles import ASSIGNED
    from liftgate.measuring.files import ListFile, measure_files
    from liftgate.measuring.training_file import save_training_file
    from liftgate.params.data import Roles
    from liftgate.params.load import parse
    from liftgate.params.targeting import TargetingParams
    from liftgate.project import Project
    from liftgate.scoring.batch import is_trained_on
    from liftgate.scoring.write import require_writable

    project = Project.here() if Project(Path.cwd()).params_file.exists() else None
    reading = as_reading(options, defaults=project.params.data if project else None)
    named = {name: given for name, given in options.items() if given}
    if project is None:
        roles = parse(Roles, {"treatment": ASSIGNED, "outcome": "", **named}, "The options")
        listed = ListFile(scores, roles, TargetingParams())
    elif other := [name for name in named if named[name] != getattr(project.params.data, name)]:
        raise InputError(f"In a project, data.{other[0]} comes from params.yaml. Leave that option out.")
    else:
        listed = ListFile(scores, project.params.data, project.params.targeting)
    if save:
        require_writable(save, "--save")
    measured = measure_files(listed, outcomes, reading, absent, for_training=bool(save))
    rows = save_training_file(listed, measured, outcomes, save) if save else 0
    result = measured.result
    for notice in result.notices:
        say(notice)
    click.echo(result.model_dump_json(indent=2) if as_json else "\n".join(result.lines()))
    if save:
        say(f"Wrote {rows:,} rows to {save}, to train on.")
        if project and not is_trained_on(project, save):
            say("data.path in params.yaml does not match it. Make that a pattern, such as data/*.csv.")
    if project:
        from liftgate.pipeline.measurements import record_measurement

        manifest = listed.manifest
        campaign = (manifest and manifest.options.campaign) or scores.name
        record_measurement(project, result, campaign, manifest.version if manifest else None)
