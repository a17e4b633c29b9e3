"""Writing a run's reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from liftgate.files import write_json
from liftgate.model import UpliftModel
from liftgate.report.summary import Summary


def write_reports(
    folder: Path, summary: Summary, history: Sequence[Mapping[str, Any]], model: UpliftModel | None
) -> list[Path]:
    """Write summary.json and return the files. `model` is the run's own; a blocked run has none."""
    write_json(folder / "summary.json", summary.model_dump(mode="json"))
    return [folder / "summary.json"]
