"""`liftgate history`, `rollback` and `promote`: reading and overruling the gate's record."""

import json

import click

_REASON_WIDTH = 100


@click.command()
@click.option(
    "--json", "as_json", is_flag=True, help="Print a list of entries, oldest first, with all reasons."
)
def history(as_json: bool) -> None:
    """Show every decision and measured campaign, and which version is the champion."""
    import textwrap

    from liftgate.project import Project
    from liftgate.registry.record import Record

    ledger = Record(Project.here()).read()
    if as_json:
        click.echo(json.dumps(ledger.history(), indent=2, ensure_ascii=False))
        return
    for entry in ledger.entries:
        version = f" version {entry.version}" if entry.version else ""
        origin = f"run {entry.run_id}" if entry.run_id else "by the gate"
        origin = f"by {entry.by or 'hand'}" if entry.by_hand else origin
        origin = "" if entry.measurement else f"  ({origin})"
        click.echo(f"{entry.time:%Y-%m-%d %H:%M} UTC  {entry.action}{version}{origin}")
        for reason in entry.reasons[:1] if entry.run_id else entry.reasons:
            click.echo(textwrap.fill(reason, _REASON_WIDTH, initial_indent="  - ", subsequent_indent="    "))
    if not ledger.entries:
        click.echo("There are no decisions yet. Use `liftgate run`.")
    else:
        click.echo(f"\nChampion: {f'version {ledger.champion}' if ledger.champion else 'none'}")


@click.command()
@click.option("--reason", metavar="TEXT", help="Why, for the history.")
def rollback(reason: str | None) -> None:
    """Return to the champion before this one."""
    from liftgate.pipeline.overrides import roll_back
    from liftgate.project import Project

    click.echo(roll_back(Project.here(), reason).reasons[0])


@click.command()
@click.argument("version", metavar="V", type=int)
@click.option("--reason", metavar="TEXT", required=True, help="Why, for the history.")
def promote(version: int, reason: str) -> None:
    """Make version V the champion, whatever the gate said."""
    from liftgate.pipeline.overrides import promote_by_hand
    from liftgate.project import Project

    click.echo(promote_by_hand(Project.here(), version, reason).reasons[0])
