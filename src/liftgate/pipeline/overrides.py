"""How a person overrules the gate. Each override is an entry in the ledger."""

import getpass

from liftgate.errors import InputError
from liftgate.pipeline.restate import restate
from liftgate.pipeline.snapshots import keep_snapshot
from liftgate.project import Project
from liftgate.registry.champion import change_champion, describe, load_version, require_version
from liftgate.registry.ledger import Entry
from liftgate.registry.record import Record


def roll_back(project: Project, reason: str | None = None) -> Entry:
    """Return to what was in use before the last promotion or retirement."""
    record = Record(project)
    with record.locked() as ledger:
        if not ledger.succession:
            raise InputError("There is no promotion or retirement to undo. See `liftgate history`.")
        earlier = ledger.predecessor
        if earlier is not None:
            load_version(record, earlier)
        change = f"Rolled back from {describe(ledger.champion)} to {describe(earlier)}."
        reasons = (change, reason) if reason else (change,)
        entry = Entry(
            action="rollback", version=ledger.champion, champion=earlier, reasons=reasons, by=_user()
        )
        restate(record, change_champion(record, ledger, entry))
    return entry


def promote_by_hand(project: Project, version: int, reason: str) -> Entry:
    if not reason.strip():
        raise InputError("The reason is empty. Say why with --reason: it stays in the history.")
    record = Record(project)
    with record.locked() as ledger:
        origin = require_version(ledger, version)
        if version == ledger.champion:
            raise InputError(f"Version {version} is already the champion.")
        load_version(record, version)
        if origin.data_hash:
            keep_snapshot(project, origin.data_hash)
        reasons = (f"Promoted version {version} by hand, in place of {describe(ledger.champion)}.", reason)
        entry = Entry(action="override", version=version, champion=version, reasons=reasons, by=_user())
        restate(record, change_champion(record, ledger, entry))
    return entry


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None
