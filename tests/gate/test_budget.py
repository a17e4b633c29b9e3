"""A tight budget reaches few held-out rows, and their silence is no evidence against a model."""

import numpy as np
import pytest
from gated import experiment, trial

from liftgate.estimates import Estimates
from liftgate.evaluation.sample import cross_fit_sample
from liftgate.evaluation.scored import ScoredModel
from liftgate.gate.gather import against_baselines
from liftgate.params.targeting import TargetingParams

ROWS = 2_000


def oracle(seed, base, **limits):
    frame = trial(ROWS, seed, base=base, average=base, slope=base / 2)
    effect = base * (1 + frame["taste"].to_numpy() / 2)
    estimates = Estimates(("1",), effect[:, None], np.full(ROWS, base), np.ones(ROWS, bool))
    return ScoredModel(cross_fit_sample(experiment(frame), TargetingParams(**limits), 0), estimates), effect


def test_a_perfect_model_is_not_called_harmful_when_its_few_rows_hold_no_event():
    runs, covered, condemned = 80, 0, 0
    for seed in range(runs):
        entry, effect = oracle(seed, 0.01, budget=40)
        found = against_baselines(entry)
        covered += found.over_nobody.low <= np.sort(effect)[-40:].sum() / ROWS <= found.over_nobody.high
        condemned += found.over_arms["1"].below()
    assert covered / runs > 0.95 - 3 * np.sqrt(0.95 * 0.05 / runs)
    assert condemned / runs < 0.025 + 2 * np.sqrt(0.025 * 0.975 / runs)


@pytest.mark.parametrize("limits", [{"budget": 10}, {"spend": 0.1, "cost": 0.01}])
def test_limits_that_reach_none_of_the_rows_show_no_difference(limits):
    found = against_baselines(oracle(0, 0.2, audience=100_000, **limits)[0])
    assert found.over_arms["1"].estimate == found.over_nobody.estimate == 0
