"""The whole of params.yaml."""

from pydantic import Field

from liftgate.params.checks import ChecksParams
from liftgate.params.data import DataParams, HoldoutParams
from liftgate.params.gate import GateParams
from liftgate.params.model import ModelParams
from liftgate.params.operations import DaskParams, NotifyParams
from liftgate.params.report import ReportParams
from liftgate.params.targeting import TargetingParams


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
