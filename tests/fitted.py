"""Small experiments with planted effects, for the tests of the learners."""

import numpy as np
import pandas as pd

from liftgate import Experiment, UpliftModel

NAMES = ("s", "t", "x", "r", "dr", "stack")


def units(rows, seed=0, features=3):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, features))).add_prefix("x"), random


def trial(rows=1200, effect=lambda frame: frame.x0, share=0.5, seed=0, features=3):
    """The table, with a noise of 1, and each row's true effect."""
    frame, random = units(rows, seed, features)
    truth = np.asarray(effect(frame), dtype=float) * np.ones(rows)
    w = (random.random(rows) < share).astype(int)
    return frame.assign(w=w, y=frame.iloc[:, -1] + w * truth + random.normal(size=rows)), truth


def experiment(frame, **roles):
    return Experiment(frame, treatment="w", outcome="y", **roles)


def quick(**settings):
    """A model on splines alone, which fits in a tenth of the default's time."""
    return UpliftModel(**{"propensity": "splines", "outcomes": "splines", "effects": "splines", **settings})


def uplift(model, frame, learner="stack"):
    return model.estimate(frame, learner).uplift[:, 0]


def error(estimate, truth):
    return float(np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth)) ** 2)))
