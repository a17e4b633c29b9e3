"""The whole of params.yaml, with its sections for the report and for operations."""

from typing import Literal, get_args

from pydantic import Field, PositiveInt

from liftgate.migrations import current_format
from liftgate.params.checks import ChecksParams
from liftgate.params.data import DataParams, HoldoutParams
from liftgate.params.gate import GateParams
from liftgate.params.model import ModelParams
from liftgate.params.section import Section
from liftgate.params.targeting import TargetingParams


class ReportParams(Section):
    by: tuple[str, ...] = ()
    """Columns, known before the treatment, by whose values or ranges the effects are also shown."""


Event = Literal[
    "promoted",
    "awaiting_approval",
    "retired",
    "stuck",
    "blocked",
    "crashed",
    "silent",
    "doubted",
    "held",
    "question",
    "restored",
]


class NotifyParams(Section):
    blocks: tuple[str, ...] = ()
    """Prefect notification blocks to tell, each as `type/name`, such as `slack-webhook/growth`."""
    events: tuple[Event, ...] = get_args(Event)
    """What to tell them of: see Notifications in the operations guide."""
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


class Params(ModelParams):
    name: str = Field(pattern=r"^[^/:@]+$")
    """The name of the MLflow experiment and of the registered model."""
    data: DataParams
    holdout: HoldoutParams = HoldoutParams()
    checks: ChecksParams = ChecksParams()
    gate: GateParams = GateParams()
    targeting: TargetingParams = TargetingParams()
    report: ReportParams = ReportParams()
    notify: NotifyParams = NotifyParams()
    dask: DaskParams = DaskParams()
    format: int = current_format("params")
    """The layout of this file, which `liftgate run` brings up to date. Leave it as it is."""
