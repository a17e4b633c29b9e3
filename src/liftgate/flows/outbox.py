"""Notifications, which are kept until each block has taken them. One that fails never fails the run."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from pydantic import BaseModel, Field

from liftgate.errors import OutageError
from liftgate.io.files import write_text
from liftgate.params.project import Event
from liftgate.progress import say
from liftgate.project import Project

_KEPT_KEYS = 50  # only the last run's can come up again


class _Notice(BaseModel):
    block: str
    event: str
    body: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    late: bool = False
    unreachable: bool = False  # the block is there, so trying again soon may work


class _Outbox(BaseModel):
    waiting: list[_Notice] = []
    keys: list[str] = []


def send(project: Project, event: Event, body: str, key: str | None = None) -> None:
    """Tell everyone who wants `event`, now or later. A `key` that was used before tells nobody again."""
    notify = project.params.notify
    if not notify.blocks or event not in notify.events:
        return
    outbox = _read(project)
    if key in outbox.keys:
        return
    outbox.keys = [*outbox.keys, *filter(None, [key])][-_KEPT_KEYS:]
    # A block that comes back after weeks gets the newest of each event, and no flood.
    outbox.waiting = [notice for notice in outbox.waiting if notice.event != event]
    outbox.waiting += [_Notice(block=block, event=event, body=body) for block in notify.blocks]
    _write(project, outbox)
    _deliver(project, outbox)


def is_waiting(project: Project) -> bool:
    return bool(_read(project).waiting)


def send_waiting(project: Project) -> None:
    """Try again, and raise an outage if a block still does not answer."""
    outbox = _read(project)
    _deliver(project, outbox)
    if any(notice.unreachable for notice in outbox.waiting):
        raise OutageError("A notification is still waiting.")


def _deliver(project: Project, outbox: _Outbox) -> None:
    for notice in list(outbox.waiting):
        if notice.block not in project.params.notify.blocks or _is_taken(project, notice):
            outbox.waiting.remove(notice)
        notice.late = True
        _write(project, outbox)


def _is_taken(project: Project, notice: _Notice) -> bool:
    import prefect.blocks.notifications  # noqa: F401  (registers the block types)

    subject = f"liftgate {project.params.name}: {notice.event.replace('_', ' ')}"
    delay = f"\nThis could not be sent on {notice.time:%Y-%m-%d at %H:%M} UTC." if notice.late else ""
    notice.unreachable = False
    try:
        block: NotificationBlock = Block.load(notice.block)  # type: ignore[assignment]
        notice.unreachable = True
        with block.raise_on_failure():  # or most kinds of block drop a failure in silence
            block.notify(notice.body + delay, subject=subject)  # type: ignore[unused-coroutine]
    except Exception as error:  # each block has errors of its own, and they may quote its secret address
        say(f"Could not notify {notice.block} ({type(error).__name__}). Check that block in Prefect.")
        return False
    return True


def _file(project: Project) -> Path:
    return project.state / "outbox.json"


def _read(project: Project) -> _Outbox:
    with suppress(OSError, ValueError):
        return _Outbox.model_validate_json(_file(project).read_bytes())
    return _Outbox()


def _write(project: Project, outbox: _Outbox) -> None:
    with suppress(OSError):  # people must hear of a full disk too
        write_text(_file(project), outbox.model_dump_json(indent=2))
