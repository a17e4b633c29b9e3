"""What scores when there is no champion."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from liftgate.estimates import AverageEffects, Estimates
from liftgate.params.data import Feature, Roles
from liftgate.params.project import Params
from liftgate.policy.distribution import ScoreDistribution
from liftgate.policy.units import Estimator


@dataclass(frozen=True)
class UntargetedModel:
    """Everyone has the average effects, so all tie, and the tie-break fills a budget at random."""

    effects: AverageEffects
    roles: Roles
    seed: int
    optional_inputs: tuple[Feature, ...]  # only to tell apart rows that have no id
    inputs: tuple[Feature, ...] = ()

    @property
    def arms(self) -> tuple[str, ...]:
        return (self.roles.control or "control", *self.effects.uplift)

    @cached_property
    def calibration(self) -> ScoreDistribution:
        anyone = self.estimate(pd.DataFrame(index=[0]))
        return ScoreDistribution.of(anyone, binary=0 <= self.effects.baseline <= 1)

    def estimate(self, frame: pd.DataFrame) -> Estimates:
        return self.effects.estimate(frame)


def as_estimator(model: Estimator | AverageEffects, params: Params) -> Estimator:
    if isinstance(model, AverageEffects):
        return UntargetedModel(model, params.data, params.seed, params.data.features)
    return model
