"""All that is needed to repeat a run, and to tell whether the repeat matches."""

from datetime import date

from pydantic import Field, JsonValue

from liftgate.experiment.exports import Arrival
from liftgate.migrations import current_format
from liftgate.registry.ledger import Stored

RECEIPT_FILE = "receipt.json"


class Receipt(Stored):
    kind = "receipt"

    format: int = current_format(kind)
    params: str  # params.yaml, as it was
    settings: dict[str, JsonValue]  # what that file meant, with the defaults of the time
    data_hash: str  # DVC's, of the snapshot
    as_of: dict[str, date]  # the day that stood for now, for each table of the snapshot
    arrivals: dict[str, Arrival] = Field(default_factory=dict)  # the order in which those tables came
    code: str
    libraries: dict[str, str]
    failed_checks: tuple[str, ...]
    predictions: str | None  # a digest; None when the run was blocked
    metrics: dict[str, float]
