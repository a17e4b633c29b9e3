"""What a run concluded, as summary.json holds it."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from liftgate.evaluation.results import Evaluation
from liftgate.findings import Finding
from liftgate.gate.decision import Decision
from liftgate.gate.evidence import Evidence
from liftgate.migrations import current_format

Verdict = Literal["promoted", "rejected", "unchanged", "blocked", "failed"]
CAMPAIGNS = "data.campaigns"  # the check that warns when it holds a campaign back


class Summary(BaseModel):
    """Aggregates only, since it is logged to MLflow and shown to anyone."""

    model_config = ConfigDict(frozen=True)

    format: int = current_format("summary")
    name: str
    run_id: str  # MLflow's; a run that logged none gives that of the last run which did
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    decision: Verdict
    reasons: tuple[str, ...]
    next_step: str
    version: int | None  # this run's model
    champion: int | None  # the version in use now
    previous_champion: int | None = None  # the version that this run's model was compared with
    data_hash: str
    counts: dict[str, int]  # files, rows_read, immature, too_old, quarantined, rows
    notices: tuple[str, ...] = ()
    checks: tuple[Finding, ...]
    gate: Decision | None = None
    evidence: Evidence | None = None
    evaluation: Evaluation | None = None  # None when the run was blocked
    tried: bool = True  # false when too little was new for the challenger to be tested
    reviewed: bool = False  # the model is an earlier version's, judged again under other params or data
    by_hand: tuple[str, ...] = ()  # what a person decided after the run, and why

    @property
    def held(self) -> Finding | None:
        """The finding that keeps an odd campaign out of training, if there is one."""
        warnings = (check for check in self.checks if check.status == "warn" and not check.waived)
        return next((check for check in warnings if check.name == CAMPAIGNS), None)

    @property
    def doubted(self) -> bool:
        return bool(self.gate and self.gate.doubted)

    @property
    def questions(self) -> list[Finding]:
        """The warnings that only a person can settle."""
        return [check for check in self.checks if check.waits and check is not self.held]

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
    effects = {"ate", "ate_se", "att", "att_se", "cace", "cace_se"}
    models = {"auuc", "gain", "gain_se", "normalized_auuc"}
    return {
        **evaluation.model_dump(include={"effects": {"__all__": effects}}, exclude_none=True),
        **evaluation.model_dump(include={"models": {"__all__": models}}),
    }


def flat_metrics(evaluation: Evaluation | None) -> dict[str, float]:
    """The headline figures under names such as `models.stack.gain`."""
    return {
        f"{kind}.{name}.{key}": value
        for kind, named in headline_figures(evaluation).items()
        for name, figures in named.items()
        for key, value in figures.items()
        if value is not None
    }
