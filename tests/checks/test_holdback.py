"""A list that was sent with a holdback, as training data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment, UpliftModel, simulate
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.survey import Survey
from liftgate.diagnostics import check_design
from liftgate.params.checks import ChecksParams

ARMS = {"control": 0.34, "coupon": 0.33, "call": 0.33}
PILOT = simulate(4500, arms=ARMS).frame.assign(month="2026-01")


def fit(data):
    return UpliftModel(learners=["t"], outcomes="linear").fit(data)


def experiment(*months):
    frame = pd.concat(months, ignore_index=True)
    roles = {"propensity": "propensity"} if "propensity_control" in frame else {}
    return Experiment(
        frame, treatment="arm", outcome="purchased", id="customer_id", campaign="month", **roles
    )


@cache
def model():
    return fit(experiment(PILOT))


def sent(month, rows=4000, **options):
    """The month's list with what then happened, and the true effect of a coupon on each row."""
    world = simulate(rows, seed=month, arms=ARMS, first_id=month * 100_000)
    scores = model().predict(
        world.frame, **{"value": 30, "cost": 3, "holdback": 0.2, "campaign": "x"} | options
    )
    chance = world.baseline + sum(
        world.effects[arm] * (scores["assigned_arm"] == arm) for arm in world.effects
    )
    bought = 1 * (np.random.default_rng(month).random(rows) < chance)
    frame = world.frame.assign(arm=scores["assigned_arm"], purchased=bought, month=f"2026-{month:02}")
    return frame.join(scores.filter(like="propensity_")), world.effects["coupon"]


def alarms(data):
    found = [review_campaigns(Survey(data), ChecksParams()).finding, *check_design(data, ChecksParams())]
    return {each.name: each for each in found if each.status in ("warn", "fail")}


@pytest.mark.parametrize(
    "options", [{}, {"budget": 300, "holdback": 0.5}, {"cost": {"coupon": 3, "call": 99}, "holdback": 0.1}]
)
def test_it_blocks_nothing_narrows_nothing_and_drops_no_arm(options):
    data = experiment(PILOT, *(sent(month, **options)[0] for month in (2, 3, 4)))
    assert alarms(data).keys() <= {"assignment.simpson"}
    refit = fit(data)
    assert set(refit.offered) == {"coupon", "call"}
    assert refit.estimate(simulate(2000, seed=77).frame).supported_by_arm.all()


def test_only_its_randomised_rows_are_compared_and_by_their_own_chances():
    frame, effect = sent(2, 30_000, arms=["coupon"])
    data = experiment(PILOT, frame).take(np.arange(len(frame)) + len(PILOT))
    chosen, y, got = data.design.supported, data.y, data.w > 0
    assert (chosen == (frame["propensity_control"] < 1)).all()
    scores = y * np.where(got, 1, -1) / data.design.propensity[np.arange(len(data)), data.w]
    error = scores[chosen].std() / np.sqrt(chosen.sum())
    assert scores[chosen].mean() == pytest.approx(effect[chosen].mean(), abs=3 * error)


def test_those_whom_a_trial_barred_stay_unsupported():
    barred = PILOT["emails"] < 3
    pilot = PILOT.assign(
        arm=PILOT["arm"].mask(barred, "control"),
        **{f"propensity_{arm}": np.where(barred, arm == "control", share) for arm, share in ARMS.items()},
    )
    later = simulate(2000, seed=77).frame
    supported = fit(experiment(pilot, sent(2, budget=500)[0])).estimate(later).supported
    assert (supported == (later["emails"] >= 3)).all()


def test_an_arm_that_the_last_trial_dropped_stays_dropped():
    trial = simulate(3000, seed=5, first_id=10_000).frame.assign(
        month="2026-02", propensity_control=0.5, propensity_coupon=0.5
    )
    assert experiment(PILOT, trial).design.offered == ("coupon",)
    assert experiment(PILOT, trial, sent(3, arms=["coupon"])[0]).design.offered == ("coupon",)


def test_a_policy_that_has_long_stopped_exploring_is_told_so():
    months = [sent(month, 1500)[0] for month in range(2, 8)]
    assert "positivity.overlap" not in alarms(experiment(PILOT, *months[:-1]))
    assert "positivity.overlap" not in alarms(experiment(PILOT, *months, sent(8, explore=0.2)[0]))
    for data in (experiment(PILOT, *months), experiment(*months[:3])):
        finding = alarms(data)["positivity.overlap"]
        assert finding.status == "warn"
        assert not finding.waits
        assert "can no longer learn" in finding.message
        assert "--explore" in finding.remedy


@pytest.mark.parametrize("months", [1, 2])
def test_a_trial_with_a_small_control_and_opt_outs_is_no_holdback(months):
    frame = simulate(4000, arms={"control": 0.15, "coupon": 0.85}).frame
    barred = np.arange(len(frame)) % 5 == 0
    frame = frame.assign(
        arm=frame["arm"].mask(barred, "control"),
        consent=np.where(barred, "no", "yes"),
        month=[f"2026-0{1 + row % months}" for row in range(len(frame))],
        propensity_control=np.where(barred, 1, 0.15),
        propensity_coupon=np.where(barred, 0, 0.85),
    )
    assert (fit(experiment(frame)).estimate(frame).supported == ~barred).all()
