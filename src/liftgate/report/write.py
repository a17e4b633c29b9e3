"""Writing a run's reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from liftgate.causal.model import UpliftModel
from liftgate.io.files import write_json, write_text
from liftgate.report.page import render
from liftgate.report.summary import Summary


def write_reports(
    folder: Path, summary: Summary, history: Sequence[Mapping[str, Any]], model: UpliftModel | None
) -> list[Path]:
    """Write summary.json and report.html. `model` is the run's own; a blocked run has none."""
    figures, page = folder / "summary.json", folder / "report.html"
    write_json(figures, summary.model_dump(mode="json"))
    write_text(page, render(summary, history, model))
    return [figures, page]
