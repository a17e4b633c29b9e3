"""Two years of monthly campaigns whose true effects are known, and a model that is quick to fit to them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from liftgate import Experiment
from liftgate.estimates import Estimates
from liftgate.evaluation.contest import summarize
from liftgate.evaluation.run import Holdout, RunEvaluation
from liftgate.evaluation.sample import cross_fit_sample
from liftgate.experiment.footprint import Footprint
from liftgate.experiment.identity import in_holdout
from liftgate.gate.gather import gather_evidence
from liftgate.params.project import Params

HISTORY, MONTHS = 3, 24  # the campaigns before the first run, and the runs
FEATURES = [f"x{place}" for place in range(10)]
ROLES = {"treatment": "w", "outcome": "y", "id": "id", "date": "day"}
PARAMS = Params(name="years", data={"path": "", "features": [], **ROLES})
FAULTS = ("outcomes joined to the wrong rows", "the main feature blank", "19 rows in 20 lost")
SWAPPED = "the newest month's arms swapped"


def customers(rows, random):
    """A column of ones, then features of variance 1."""
    return np.column_stack([np.ones(rows), random.uniform(-(3**0.5), 3**0.5, (rows, len(FEATURES)))])


POPULATION = customers(100_000, np.random.default_rng(0))


def effect(world, month):
    """The coefficients of the true effect: 2 points on average, with a standard deviation of 6."""
    angle = np.pi / 2 * month / MONTHS if world == "drifting" else 0.0
    sign = -1 if world == "reversing" and month >= HISTORY + MONTHS // 2 - 1 else 1
    return tuple(sign * np.array([0.02, 0.06 * np.cos(angle), 0.06 * np.sin(angle), *[0.0] * 8]))


@lru_cache(maxsize=100)
def campaign(seed, rows, month, truth):
    random = np.random.default_rng([seed, month])
    x, w = customers(rows, random), random.integers(0, 2, rows)
    y = 1 * (random.random(rows) < 0.3 + 0.05 * x[:, 3] + w * (x @ truth))
    day = np.datetime64("2024-01", "M") + month + np.timedelta64(0, "s")
    ids = month * rows + np.arange(rows)
    return pd.DataFrame({**dict(zip(FEATURES, x.T[1:], strict=True)), "w": w, "y": y, "id": ids, "day": day})


class Line:
    """A least-squares line for the effect, shrunk toward a constant. The gate treats it as any model."""

    inputs = ()

    def __init__(self, train):
        self.arms, self.roles, self.key = train.arms, train.roles, train.key
        self.footprint = Footprint.of(train)
        x = np.column_stack([np.ones(len(train)), train.frame[FEATURES]])
        gamma = (train.y - train.y.mean()) * (4 * train.w - 2)
        self.line = np.linalg.lstsq(x.T @ x, x.T @ gamma)[0]
        noise = (len(FEATURES) - 2) * gamma.var() / len(train)
        self.line[1:] *= max(1 - noise / (self.line[1:] @ self.line[1:]), 0.05)
        # Its true policy value is this times the true effect's coefficients.
        self.reach = (POPULATION @ self.line > 0) @ POPULATION / len(POPULATION)

    def seen(self, data):
        return self.footprint.seen_units(data)

    def estimate(self, frame):
        uplift = self.line[0] + frame[FEATURES].to_numpy() @ self.line[1:, None]
        return Estimates(self.arms[1:], uplift, np.zeros(len(frame)), np.ones(len(frame), bool))


@dataclass(frozen=True)
class Export:
    """What one run reads: the campaigns in the training window, perhaps damaged."""

    seed: int
    rows: int  # a month
    campaigns: tuple  # of (month, its true effect)
    fault: str | None

    def frame(self):
        frame = pd.concat(
            [campaign(self.seed, self.rows, *each) for each in self.campaigns], ignore_index=True
        )
        random = np.random.default_rng([self.seed, len(frame)])
        if self.fault == FAULTS[0]:
            frame["y"] = random.permutation(frame["y"])
        elif self.fault == FAULTS[1]:
            frame["x0"] = 0.0
        elif self.fault == FAULTS[2]:
            frame = frame.iloc[::20]
        elif self.fault == SWAPPED:
            frame["w"] = frame["w"].mask(frame["day"] == frame["day"].max(), 1 - frame["w"])
        return frame


class Run:
    """A challenger trained on an export, and the gate's real evidence about it against any champion."""

    def __init__(self, export):
        # Features would only narrow the intervals a little, and fitting them is most of the cost.
        self.data = Experiment(export.frame(), features=[], key=[*ROLES.values(), "x0"], **ROLES)
        self.held_out = in_holdout(self.data.unit_hashes, PARAMS.holdout.share)
        self.model = Line(self.data.take(~self.held_out))
        self._evidence = {}

    def evidence(self, champion):
        if champion not in self._evidence:
            given = (self.data, self.held_out, self._evaluated, self.model, champion, PARAMS)
            self._evidence[champion] = gather_evidence(*given)
        return self._evidence[champion]

    @cached_property
    def _evaluated(self):
        whole, part = (
            cross_fit_sample(self.data, PARAMS.targeting, 0, rows) for rows in (None, self.held_out)
        )
        estimates = self.model.estimate(self.data.frame.iloc[part.rows])
        holdout = Holdout(part.rows, part.robust.propensity, part.robust.means, part.audience, estimates)
        return RunEvaluation(summarize(self.data, whole, {}), holdout)
