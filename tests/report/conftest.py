from functools import cache

import numpy as np
import pandas as pd
import pytest
from reported_runs import AWKWARD, run_on

from liftgate import Experiment, simulate

MONEY = {"value": 30, "cost": 0.5, "redemption_cost": 5}


@pytest.fixture(scope="session")
def runs():
    """A run by the name of its case, made on first use."""
    return cache(lambda name: CASES[name]())


@pytest.fixture(scope="session")
def pages(runs):
    return cache(lambda name: runs(name).page())


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        metafunc.parametrize("case", CASES)


@cache
def promoted():
    return run_on(simulate(8000, first_id=7_700_001).experiment(), targeting=MONEY, report={"by": ["region"]})


def unchanged():
    return promoted().changed(decision="unchanged", reasons=("Nothing is new.",))


def challenged():
    return run_on(simulate(8000, seed=1).experiment(), champion=promoted().model, targeting=MONEY)


def rejected():
    return run_on(simulate(3000, effect=0, arms={"control": 0.4, "coupon": 0.3, "gift": 0.3}).experiment())


def blocked():
    simulation = simulate(3000, first_id=7_700_001)
    return run_on(Experiment(pd.concat([simulation.frame, simulation.frame[:40]]), **simulation.roles))


def no_overlap():
    return run_on(simulate(3000, confounding=9).experiment())


def observational():
    """Less is better, the outcome is a number, and one learner works alone."""
    simulation = simulate(4000, outcome="continuous", effect=-1, confounding=1)
    return run_on(simulation.experiment(lower_is_better=True), learners=["t"])


def explored():
    """Campaigns that were assigned with known chances, under a budget."""
    simulation = simulate(6000, confounding=0.7)
    frame = simulation.frame.assign(chance=simulation.propensity["coupon"], month=["May", "June"] * 3000)
    roles = {**simulation.roles, "design": "randomized", "propensity": "chance", "campaign": "month"}
    return run_on(Experiment(frame, **roles), targeting={**MONEY, "budget": 1000})


def no_features():
    """Every customer gets the same score, and none is worth the cost."""
    return run_on(simulate(2000).experiment(features=[]), targeting={"cost": 5})


def many_arms():
    """With the money by arm and by customer, and a limit on the spend."""
    arms = {f"offer {number}": 1 / 12 for number in range(12)}
    money = {"value": "basket", "cost": dict.fromkeys(list(arms)[1:], 0.25), "spend": 500}
    return run_on(
        simulate(9000, arms=arms).experiment(), outcomes="linear", targeting=money, report={"by": ["region"]}
    )


def tiny_holdout():
    return run_on(simulate(400).experiment(), holdout={"share": 0.005})


def wide():
    simulation = simulate(1500)
    noise = pd.DataFrame(np.random.default_rng(0).random((1500, 293))).add_prefix("noise_")
    return run_on(Experiment(simulation.frame.join(noise), **simulation.roles), outcomes="linear")


def awkward():
    """Every name and label holds markup, a formula, Chinese or no place to break."""
    arms = dict.fromkeys((AWKWARD["control"], AWKWARD["arm"], AWKWARD["long"]), 1 / 3)
    frame = simulate(5000, arms=arms).frame
    frame["region"] = frame["region"].replace({"north": AWKWARD["level"], "south": AWKWARD["long"]})
    names = {"purchased": AWKWARD["outcome"], "region": AWKWARD["column"], "emails": AWKWARD["long"]}
    roles = {"treatment": "arm", "control": AWKWARD["control"], "outcome": AWKWARD["outcome"]}
    data = Experiment(frame.rename(columns=names), id="customer_id", **roles)
    run = run_on(data, report={"by": [AWKWARD["column"]]})
    return run.changed(name=AWKWARD["arm"], notices=tuple(AWKWARD.values()))


CASES = {
    case.__name__: case
    for case in (
        promoted,
        unchanged,
        challenged,
        rejected,
        blocked,
        no_overlap,
        observational,
        explored,
        no_features,
        many_arms,
        tiny_holdout,
        wide,
        awkward,
    )
}
