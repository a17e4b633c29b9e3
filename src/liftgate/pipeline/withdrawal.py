"""Undoing the gate's promotions and retirements that rested on an export since deleted or corrected."""

import numpy as np

from liftgate.experiment.experiment import Experiment
from liftgate.experiment.footprint import Footprint
from liftgate.registry.champion import UnloadableError, change_champion, describe, load_version
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import Record

_DEPTH = 3  # changes of champion; each costs a model's loading, and an older export is left to the refresh
_SAMPLE_ROWS = 50_000  # the lowest hashes, which are a random sample and the same one in every table
_INTACT = 0.9  # of a decision's new rows, relative to its older ones: late outcomes change fewer
_PAST = (
    0.5  # of the older rows; with fewer, the table was replaced or has moved on, and nothing is taken back
)


def undo_withdrawn(data: Experiment, record: Record) -> None:
    """Go back to the champion from before the withdrawn rows came, but never past a person's decision."""
    with record.locked() as ledger:
        try:
            steps = _withdrawn_steps(data, record, ledger)
        except UnloadableError:  # nothing can be told of a lost model, and the gate reports a lost champion
            steps = 0
        for _ in range(steps):
            change, earlier = ledger.succession[-1], ledger.predecessor
            what = "promotion" if change.action == "promoted" else "retirement"
            reason = (
                f"Rows on which the {what} of version {change.version} rested were deleted or corrected, "
                f"so the project is back to {describe(earlier)}."
            )
            entry = Entry(action="restored", version=change.champion, champion=earlier, reasons=(reason,))
            ledger = change_champion(record, ledger, entry)


def _withdrawn_steps(data: Experiment, record: Record, ledger: Ledger) -> int:
    line, steps = ledger.succession, 0
    verdicts = [entry for entry in ledger.entries if entry.judged and entry.version]
    for step, change in enumerate(line[::-1][:_DEPTH], start=1):
        if change.by_hand or ledger.overruled_since(change):
            break
        place = next((at for at, entry in enumerate(verdicts) if entry.run_id == change.run_id), 0)
        if not place:  # a project's first table has no past to go back to
            break
        before = (line[-step - 1].champion if step < len(line) else None) or verdicts[place - 1].version
        deciding = _footprint(record, verdicts[place].version)
        if deciding.key != data.key or np.isin(deciding.rows[:_SAMPLE_ROWS], data.row_hashes).all():
            break
        if _took_back(data, deciding, _footprint(record, before)):
            steps = step
    return steps


def _footprint(record: Record, version: int | None) -> Footprint:
    assert version is not None
    return load_version(record, version).footprint


def _took_back(data: Experiment, deciding: Footprint, earlier: Footprint) -> bool:
    """Whether the rows that `deciding` added to `earlier` have left the table, while the earlier ones stay.

    A training window drops the oldest rows first, and an overwritten file drops them all, so neither counts.
    """
    last = deciding.rows[:_SAMPLE_ROWS][-1]
    here, then, before = (rows[rows <= last] for rows in (data.row_hashes, deciding.rows, earlier.rows))
    added = np.setdiff1d(then, before)
    if earlier.key != deciding.key or not len(added) or not len(before):
        return False
    past = np.isin(before, here).mean()
    return bool(past >= _PAST and np.isin(added, here).mean() < _INTACT * past)
