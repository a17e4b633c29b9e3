"""Odd campaigns are held, and campaigns that merely differ are not."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.monthly import SOUND, experiment, spoiled, year
from liftgate import check
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.survey import Survey
from liftgate.params.checks import ChecksParams


def review(frame, **roles):
    return review_campaigns(Survey(experiment(frame, **roles)), ChecksParams())


def held(frame, **roles):
    """The months with any row held, and the causes."""
    found = review(frame, **roles)
    return sorted(set(frame.month[found.held])), {row["cause"] for row in found.finding.table}


SIX = year(6000, months=6)


@pytest.mark.parametrize("world", SOUND)
def test_campaigns_that_merely_differ_are_not_held(world):
    for rows, seed in ((500, 0), (500, 1), (3000, 2)):
        assert review(year(rows, seed, world)).finding.status == "pass"


@pytest.mark.parametrize("month", [3, 5])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("empty", "events"), ("few", "events"), ("wrong join", "events"), ("swapped", "mirror")],
)
def test_an_odd_campaign_is_held_also_once_sound_ones_follow(fault, cause, month):
    assert held(spoiled(SIX, fault, [month])) == ([month], {cause})


def test_the_order_of_the_rows_and_the_kind_of_clock_do_not_matter():
    frame = spoiled(SIX, "swapped", [5]).sample(frac=1, random_state=0)
    assert held(frame, date=None, campaign="month") == ([5], {"mirror"})


def test_revenue_with_a_huge_order_is_tested_alike():
    revenue = SIX.y * np.random.default_rng(0).lognormal(3, 1, len(SIX))
    frame = SIX.assign(y=revenue.mask(SIX.id == len(SIX) - 1, 1e9))
    assert held(frame) == ([], set())
    assert held(spoiled(frame, "swapped", [5])) == ([5], {"mirror"})


def test_a_second_mirrored_campaign_is_a_real_change_after_which_the_old_way_is_odd():
    assert held(spoiled(SIX, "swapped", [4, 5])) == ([], set())
    assert held(spoiled(SIX, "swapped", [3, 4])) == ([5], {"mirror"})


def test_a_tiny_or_faulty_second_campaign_confirms_nothing():
    frame = spoiled(SIX, "swapped", [4, 5])
    assert held(frame[: 5 * 6000 + 200]) == ([4], {"mirror"})
    assert held(spoiled(frame, "empty", [5])) == ([4, 5], {"mirror", "events"})


@pytest.mark.parametrize("fault", ["empty", "few", "wrong join"])
def test_a_fault_that_repeats_is_no_real_change(fault):
    assert held(spoiled(SIX, fault, [4, 5])) == ([4, 5], {"events"})


def test_an_outcome_filled_with_ones_is_held():
    assert held(SIX.assign(y=SIX.y.mask(SIX.month == 5, 1))) == ([5], {"events"})


def test_a_swapped_split_is_held_twice_over_but_one_turned_on_purpose_is_not():
    frame = year(6000, months=6, treated=0.85)
    assert held(spoiled(frame, "swapped", [4, 5])) == ([4, 5], {"split"})
    turned = year(6000, 1, months=6, treated=0.15)
    assert held(pd.concat([frame[frame.month < 4], turned[turned.month >= 4]])) == ([], set())


def test_a_split_is_set_against_the_plan_and_a_plan_that_fits_no_campaign_blocks():
    frame, plan = year(1000, months=2, treated=0.8), {0: 0.2, 1: 0.8}
    assert held(spoiled(frame, "swapped", [0]), allocation=plan) == ([0], {"split"})
    findings = check(experiment(spoiled(frame, "swapped", [0, 1]), allocation=plan))
    assert [finding.name for finding in findings.failed] == ["assignment.ratio"]
    assert not findings.held.any()


@pytest.mark.parametrize("roles", [{}, {"campaign": "month"}, {"campaign": "region"}])
def test_the_unripe_stretch_is_held_across_two_periods(roles):
    frame = spoiled(year(3000, months=8, days=30), "unripe")
    found = review(frame.assign(region=frame.id % 3), **roles)
    age = (frame.day.max() - frame.day).dt.days
    assert found.held[age < 48].all()
    assert not found.held[age > 72].any()
    assert "data.outcome_window_days" in found.finding.remedy


def test_quiet_weekends_are_not_unripe():
    frame = year(6000, months=4, days=30)
    weekend = (frame.day.max() - frame.day).dt.days % 7 < 2
    assert held(frame.assign(y=frame.y.mask(weekend & (frame.id % 5 > 0), 0))) == ([], set())


def test_a_harmful_arm_that_replaces_a_helpful_one_is_no_mirror():
    frame = spoiled(SIX, "swapped", [5])
    arm = np.where(frame.w == 0, "control", np.where(frame.month == 5, "call", "coupon"))
    assert held(frame.assign(w=arm)) == ([], set())


def test_an_empty_newest_campaign_is_held_and_named_and_a_waiver_releases_it():
    frame = spoiled(year(1500, months=2), "empty", [1])
    data = experiment(frame.assign(wave=np.where(frame.month, "February", "January")), campaign="wave")
    findings = check(data)
    assert not findings.blocked
    assert findings["data.campaigns"].status == "warn"
    assert "'February' has the same 'y' in all 1,500 rows" in findings["data.campaigns"].message
    rest = data.without(findings.held)
    assert len(rest) == rest.clock.newest.sum() == 1500
    waived = check(data, waive={"data.campaigns": "The shop was shut"})
    assert waived["data.campaigns"].waived == "The shop was shut"
    assert not waived.held.any()


def test_an_arm_that_ran_only_in_a_held_campaign_goes_with_it():
    frame = spoiled(year(1500, months=3), "empty", [2])
    arm = np.where(frame.w == 0, "control", np.where(frame.month == 2, "call", "coupon"))
    rest = review(frame.assign(w=arm)).rest.data
    assert (rest.arms, rest.design.offered) == (("control", "coupon"), ("coupon",))
