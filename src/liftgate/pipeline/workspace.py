"""What the stages have saved, loaded on first use and then shared by the stages that follow."""

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from liftgate import storage
from liftgate.causal.model import UpliftModel
from liftgate.causal.outcomes import Outcomes
from liftgate.causal.propensity import Propensity
from liftgate.causal.training import TrainingSet
from liftgate.errors import InputError, MissingColumnError
from liftgate.evaluation.run import RunEvaluation
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.exports import Arrival
from liftgate.experiment.ingest import Ingested, as_experiment, read_training
from liftgate.findings import Finding
from liftgate.gate.evidence import Proof
from liftgate.params.data import ColumnType
from liftgate.pipeline.inputs import Written
from liftgate.project import Project

CHECK_STAGES = ("validate", "assumptions", "overlap")
FINDINGS = TypeAdapter(list[Finding])


class TableNotes(BaseModel):
    notices: list[str]
    counts: dict[str, int]
    incumbent: str | None = None  # kept with the table, so that no later stage depends on the gate's params


class Workspace:
    def __init__(self, project: Project) -> None:
        self.project, self.params = project, project.params

    def path(self, name: str) -> Path:
        return self.project.artifacts / name

    @property
    def as_of(self) -> dict[str, date]:
        """The day that stands for now, for each table of the snapshot."""
        return {name: self.params.data.as_of or day for name, day in Written.load(self.project).days.items()}

    @property
    def arrivals(self) -> dict[str, Arrival]:
        return Written.load(self.project).arrivals

    @property
    def newest_exports(self) -> list[str]:
        """The names of the files that came last."""
        last = max(arrival.order for arrival in self.arrivals.values())
        return [name for name, arrival in self.arrivals.items() if arrival.order == last]

    def read_snapshot(self, optional: Mapping[str, ColumnType | None] | None = None) -> Ingested:
        """The typed table, with every column that params name, and those `optional` ones that are there."""
        params = self.params
        declared: dict[str, ColumnType] = {feature.name: feature.type for feature in params.data.features}
        named = (*params.holdout.key, *params.report.by, *params.checks.expected_columns)
        named += (params.gate.incumbent,) if params.gate.incumbent else ()
        required: dict[str, ColumnType | None] = {name: declared.get(name) for name in named}
        required |= dict.fromkeys(params.targeting.money_columns, "number")
        wanted = {**params.targeting.columns, **(optional or {})}
        extra = {name: kind for name, kind in wanted.items() if required.get(name) is None}
        files, days = [self.path("snapshot") / name for name in self.as_of], list(self.as_of.values())
        arrivals = list(self.arrivals.values())
        try:
            return read_training(
                files,
                params.data,
                as_of=days,
                arrivals=arrivals,
                also=required | extra,
                optional=extra,
                expectations=params.checks.expectations,
            )
        except MissingColumnError as error:
            raise InputError(
                f"{error}\nPut it back in the export, or remove it wherever params.yaml names it, "
                "holdout.key included."
            ) from None

    def experiment(self, frame: pd.DataFrame) -> Experiment:
        roles = self.params.data
        if incumbent := self.notes.incumbent:  # it is never a feature
            roles = roles.model_copy(update={"exclude": (*roles.exclude, incumbent)})
        return as_experiment(frame, roles, self.params.holdout.key)

    def without_quarantined(self, data: Experiment) -> Experiment:
        """Without the rows of repeated units, nor those of held campaigns."""
        dropped = self.quarantined
        kept = data.take(np.delete(np.arange(len(data)), dropped)) if len(dropped) else data
        return kept.without(np.isin(np.arange(len(kept)), self.held)) if len(self.held) else kept

    @cached_property
    def table(self) -> Experiment:
        return self.experiment(pd.read_parquet(self.path("table/table.parquet")))

    @cached_property
    def notes(self) -> TableNotes:
        return TableNotes.model_validate_json(self.path("table/notes.json").read_bytes())

    @cached_property
    def quarantined(self) -> NDArray[np.intp]:
        return np.asarray(np.load(self.path("quarantine/rows.npy")))

    @cached_property
    def held(self) -> NDArray[np.intp]:
        """The rows of odd campaigns, as places among those that are not quarantined."""
        return np.asarray(np.load(self.path("quarantine/held.npy")))

    @cached_property
    def data(self) -> Experiment:
        return self.without_quarantined(self.table)

    @cached_property
    def held_out(self) -> NDArray[np.bool_]:
        return self.data.identity.held_out(self.params.holdout.share)

    @cached_property
    def training(self) -> TrainingSet:
        return TrainingSet(self.data, self.params.seed)

    @cached_property
    def propensity(self) -> Propensity:
        return storage.load(Propensity, self.path("propensity"))

    @cached_property
    def outcomes(self) -> Outcomes:
        return storage.load(Outcomes, self.path("outcomes"))

    @cached_property
    def model(self) -> UpliftModel:
        return UpliftModel.load(self.path("model"))

    @cached_property
    def twin(self) -> UpliftModel:
        return UpliftModel.load(self.path("twin"))

    @cached_property
    def proof(self) -> Proof:
        return Proof.model_validate_json(self.path("proof.json").read_bytes())

    def fit(self, rows: Experiment) -> UpliftModel:
        """A model like the challenger, on some of the rows."""
        return UpliftModel.fitted(TrainingSet(rows, self.params.seed), self.params)

    @cached_property
    def evaluated(self) -> RunEvaluation:
        return RunEvaluation.load(self.path("evaluation"))

    def release_training(self) -> None:
        """Free the memory that only fitting needs."""
        for name in ("training", "propensity", "outcomes"):
            vars(self).pop(name, None)

    def findings(self, up_to: str = CHECK_STAGES[-1]) -> list[Finding]:
        """Those of the check stages up to one: what lies beyond it may be an earlier run's."""
        stages = CHECK_STAGES[: CHECK_STAGES.index(up_to) + 1]
        return [finding for stage in stages for finding in self.findings_of(stage)]

    def findings_of(self, stage: str) -> list[Finding]:
        return FINDINGS.validate_json((self.path(stage) / "findings.json").read_bytes())

    @property
    def predictions_digest(self) -> str:
        return self.path("evaluation/predictions.txt").read_text()
