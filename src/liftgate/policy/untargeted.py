"""The policy without a model: one arm for everyone who may have it, or nobody treated."""

from dataclasses import replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from liftgate.estimates import Estimates
from liftgate.params.data import Feature, Roles
from liftgate.params.project import Params
from liftgate.policy.distribution import ScoreDistribution


class AverageEffects(BaseModel):
    """Stands in for a champion. Every unit has each arm's average effect, so a budget is filled at random."""

    model_config = ConfigDict(frozen=True)

    uplift: dict[str, float]  # by treatment arm, as measured
    baseline: float
    sign: int = 1
    sends: tuple[str, ...] | None = None  # the arms that it gives out where they pay; None for any
    rises: dict[str, dict[str, float]] = Field(default_factory=dict)  # by guardrail, then by treatment arm
    # From today's params, and never stored:
    roles: Roles = Field(default=Roles(treatment="", outcome=""), exclude=True)
    seed: int = Field(default=0, exclude=True)
    optional_inputs: tuple[Feature, ...] = Field(default=(), exclude=True)  # tell apart rows with no id

    def in_project(self, params: Params) -> Self:
        given = {"roles": params.data, "seed": params.seed, "optional_inputs": params.data.features}
        return self.model_copy(update=given)

    @property
    def inputs(self) -> tuple[Feature, ...]:
        return ()

    @property
    def arms(self) -> tuple[str, ...]:
        return (self.roles.control or "control", *self.uplift)

    @property
    def offered(self) -> tuple[str, ...]:
        return tuple(self.uplift)

    @property
    def calibration(self) -> ScoreDistribution:
        return ScoreDistribution.of(self.estimate(pd.DataFrame(index=[0])), binary=0 <= self.baseline <= 1)

    def estimate(self, frame: pd.DataFrame, *, today: date | None = None) -> Estimates:
        rows = len(frame)
        uplift = np.tile(list(self.uplift.values()), (rows, 1))
        alike = Estimates(self.offered, uplift, np.full(rows, self.baseline), np.ones(rows, bool), self.sign)
        if not self.rises:
            return alike
        rises = [[by_arm[arm] for by_arm in self.rises.values()] for arm in self.offered]
        return replace(alike, guardrails=tuple(self.rises), rises=np.tile(rises, (rows, 1, 1)))
