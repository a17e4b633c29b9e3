"""Small valid experiments to plant faults in, and the checks without Great Expectations' overhead."""

import numpy as np
import pandas as pd

from liftgate import Experiment
from liftgate.checks.suite import check_assumptions
from liftgate.diagnostics import check_design
from liftgate.params.checks import ChecksParams


def trial(rows=3_000, shares=(0.5, 0.5), seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 90, rows) * 1.0,
            "score": random.normal(size=rows),
            "region": random.choice(["north", "south", "east"], rows),
            "w": random.choice(len(shares), rows, p=shares),
        }
    )
    chance = 0.2 + 0.1 * np.tanh(frame["score"]) + 0.05 * (frame["w"] > 0)
    return frame.assign(y=(random.random(rows) < chance) * 1)


def experiment(frame, **roles):
    return Experiment(frame, **{"treatment": "w", "outcome": "y"} | roles)


def findings(frame, edges=None, **roles):
    return {found.name: found for found in check_design(experiment(frame, **roles), ChecksParams(), edges)}


def assumptions(frame, edges=None, **roles):
    """The findings that need no propensity model."""
    found = check_assumptions(experiment(frame, **roles), ChecksParams(), edges)
    return {finding.name: finding for finding in found}


def alarms(found):
    found = found.values() if isinstance(found, dict) else found
    return {finding.name: finding.status for finding in found if finding.status in ("warn", "fail")}
