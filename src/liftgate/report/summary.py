"""What a run concluded, as summary.json holds it."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from liftgate.evaluation.results import Evaluation
from liftgate.findings import Finding
from liftgate.gate.decision import Decision
from liftgate.gate.evidence import Evidence
from liftgate.migrations import current_format

Verdict = Literal["promoted", "rejected", "unchanged", "blocked"]


class Summary(BaseModel):
    """Aggregates only, since it is logged to MLflow and shown to anyone."""

    model_config = ConfigDict(frozen=True)

    format: int = current_format("summary")
    name: str
    run_id: str  # MLflow's; an unchanged run gives that of the run which decided
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    decision: Verdict
    reasons: tuple[str, ...]
    next_step: str
    version: int | None  # this run's model
    champion: int | None  # the version in use after the run
    previous_champion: int | None = None  # the version that this run's model was compared with
    data_hash: str
    counts: dict[str, int]  # files, rows_read, immature, too_old, quarantined, rows
    notices: tuple[str, ...] = ()
    checks: tuple[Finding, ...]
    gate: Decision | None = None
    evidence: Evidence | None = None
    evaluation: Evaluation | None = None  # None when the run was blocked

    @computed_field  # type: ignore[prop-decorator]
    @property
    def effects(self) -> dict[str, dict[str, Any]]:
        return headline_figures(self.evaluation)["effects"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def models(self) -> dict[str, dict[str, Any]]:
        return headline_figures(self.evaluation)["models"]


def headline_figures(evaluation: Evaluation | None) -> dict[str, dict[str, dict[str, Any]]]:
    """Effects by arm and figures by model, without their curves: what DVC and MLflow track as metrics."""
    if evaluation is None:
        return {"effects": {}, "models": {}}
    return evaluation.model_dump(
        include={
            "effects": {"__all__": {"ate", "ate_se", "att", "att_se"}},
            "models": {"__all__": {"auuc", "gain", "gain_se", "normalized_auuc"}},
        }
    )


def flat_metrics(evaluation: Evaluation | None) -> dict[str, float]:
    """The headline figures under names such as `models.stack.gain`."""
    return {
        f"{kind}.{name}.{key}": value
        for kind, named in headline_figures(evaluation).items()
        for name, figures in named.items()
        for key, value in figures.items()
        if value is not None
    }
