"""Trials with a planted effect, and the gate's steps as a run takes them."""

import numpy as np
import pandas as pd

from liftgate import Experiment, UpliftModel
from liftgate.evaluation.run import evaluate_run
from liftgate.gate.decision import decide
from liftgate.gate.gather import Champion, gather_evidence
from liftgate.gate.proof import gather_proof
from liftgate.gate.spending import next_attempt
from liftgate.params.project import Params


def trial(rows, seed=0, *, average=0.05, slope=0.25, base=0.4, treated=0.5, first_id=0, **columns):
    """The effect is average + slope × taste. `habit` moves only the outcome, and `noise` nothing."""
    random = np.random.default_rng(seed)
    taste, habit, noise = random.uniform(-1, 1, (3, rows)).round(4)
    w = 1 * (random.random(rows) < (treated(habit) if callable(treated) else treated))
    y = 1 * (random.random(rows) < base * (1 + habit / 4) + w * (average + slope * taste))
    values = {"taste": taste, "habit": habit, "noise": noise, "w": w, "y": y}
    return pd.DataFrame({"id": first_id + np.arange(rows), **values, **columns})


def experiment(frame, **roles):
    return Experiment(frame, **{"treatment": "w", "outcome": "y", "id": "id", **roles})


def quick_fit(train, seed=0):
    return UpliftModel(seed=seed, learners=["t"], outcomes="linear").fit(train)


def version(data, fit=quick_fit):
    """What a run on `data` would register."""
    return Champion(fit(data), fit(data.split()[0]))


def gate(data, champion=None, *, fit=quick_fit, last=None, findings=(), **settings):
    """The evidence about a challenger that `fit` trains on `data`, and the decision on a first try."""
    roles = {"treatment": data.roles.treatment, "outcome": data.roles.outcome}
    params = Params(name="test", data={"path": "", "features": [], **roles}, **settings)
    held_out = data.identity.held_out(params.holdout.share)
    run = evaluate_run(data, held_out, fit(data.take(~held_out)), params)
    if isinstance(champion, UpliftModel):
        champion = Champion(champion, champion)
    evidence = gather_evidence(data, run, gather_proof(data, run, fit, params), champion, params, last)
    return evidence, decide(evidence, findings, True, next_attempt(None, "", data.row_hashes), params.gate)


def failed(decision):
    return [condition.name for condition in decision.conditions if not condition.passed]
