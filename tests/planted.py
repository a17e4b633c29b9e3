"""A model that knows the truth, so that targeting is tested apart from learning."""

import numpy as np
import pandas as pd

from liftgate.estimates import Estimates
from liftgate.params.data import Feature, Roles
from liftgate.params.load import parse
from liftgate.params.targeting import TargetingParams
from liftgate.policy.distribution import ScoreDistribution
from liftgate.policy.policy import Policy


def planted_units(rows, arms=("a",), seed=0):
    random = np.random.default_rng(seed)
    effects = {f"effect_{arm}": random.normal(0.03, 0.05, rows) for arm in arms}
    return pd.DataFrame({"id": np.arange(rows) + 1, "base": random.uniform(0.2, 0.6, rows), **effects})


def score_table(model, frame, explore=None, campaign=None, holdback=None, **targeting):
    params = parse(TargetingParams, targeting, "targeting")
    return Policy(model, params, explore=explore, holdback=holdback, campaign=campaign).table(frame)


class Planted:
    """Reads its estimates from the columns of `planted_units`, and support from `overlap` if it is there."""

    optional_inputs = ()

    def __init__(self, arms=("a",), seed=0, lower_is_better=False, binary=True):
        self.arms, self.offered, self.seed = ("control", *arms), tuple(arms), seed
        self.roles = Roles(treatment="arm", outcome="y", id="id", lower_is_better=lower_is_better)
        self.inputs = tuple(Feature(name=n, type="number") for n in ("base", *(f"effect_{a}" for a in arms)))
        self.calibration = ScoreDistribution.of(
            self.estimate(planted_units(10_000, arms, seed=99)), binary, 10_000
        )

    def estimate(self, frame, today=None):
        supported = frame["overlap"].to_numpy() if "overlap" in frame else np.ones(len(frame), bool)
        uplift = frame[[f"effect_{arm}" for arm in self.arms[1:]]].to_numpy(float)
        sign = -1 if self.roles.lower_is_better else 1
        return Estimates(self.arms[1:], uplift, frame["base"].to_numpy(float), supported, sign)
