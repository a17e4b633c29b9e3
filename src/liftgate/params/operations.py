"""Where work runs and who hears of it. None of this changes a result."""

from typing import Literal, get_args

from pydantic import PositiveInt

from liftgate.params.section import Section

Event = Literal["promoted", "awaiting_approval", "retired", "stuck", "blocked", "crashed", "silent"]


class NotifyParams(Section):
    blocks: tuple[str, ...] = ()
    """Prefect notification blocks to tell, each as `type/name`, such as `slack-webhook/growth`."""
    events: tuple[Event, ...] = get_args(Event)
    """What to tell them of. `stuck`: the champion cannot be compared. `silent`: no new data has come."""
    silent_days: PositiveInt = 45
    """How many days without new data count as silence."""


class DaskParams(Section):
    address: str | None = None
    """A Dask scheduler whose workers see the project's folder at the same path."""
    workers: PositiveInt | None = None
    """Without an address: the size of a local cluster to start."""

    @property
    def wanted(self) -> bool:
        return self.address is not None or self.workers is not None
