"""Each row's place in time."""

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment
from liftgate.experiment.name_order import name_order


def experiment(**columns):
    frame = pd.DataFrame(columns)
    frame = frame.assign(arm=np.arange(len(frame)) % 2, y=0.0, x=np.arange(len(frame)) / 7)
    roles = {role: role for role in ("date", "campaign") if role in columns}
    return Experiment(frame, treatment="arm", outcome="y", features=["x"], **roles)


def days(start, count, each=10):
    return np.repeat(pd.date_range(start, periods=count).to_numpy(), each)


@pytest.mark.parametrize(
    "names",
    [
        ["2024-12.csv", "2025-01.csv", "2025-02.csv.gz"],
        ["2025-09 back to school", "2025-10 harvest"],
        ["sent_20251231", "sent_20260102"],
        ["Feb.csv", "Mar.csv", "Apr.csv"],
        ["november", "December", "jan"],
        ["Feb-2026", "Mar-2026", "Apr-2026", "Jan-2027"],
        ["Nov-25", "Dec-25", "Nov-26"],
        ["Jan 25", "Feb 8", "Feb 22"],
        ["28-01-2026", "03-02-2026"],
        ["01-28-2026", "02-03-2026"],
        ["11-2025", "01-2026"],
        ["wave 8", "wave 9", "wave 10"],
        ["Q4 2024", "Q1 2025"],
        ["2025-W52", "2026-W01"],
        ["Q4-25", "Q1-26"],
        ["crm_11.csv", "crm_12.csv", "crm_01.csv"],
        ["week 51", "week 52", "week 1", "week 2"],
        ["wave 9.csv", "wave 10 (1).csv", "wave 11 - Copy.csv"],
        ["export (1).csv", "export (2).csv"],
        ["Mai 2026", "Juni 2026", "Juli 2026"],
        ["diciembre", "enero", "Ma\u0308rz"],
        ["1225", "0126"],
        ["crm_11-25.csv", "crm_12-25.csv", "crm_01-26.csv"],
        ["122025", "012026"],
        ["1115", "1215", "0115"],
        ["0199", "0200"],
    ],
)
def test_dates_month_names_and_numbers_give_an_order(names):
    assert (np.diff(name_order(names)) > 0).all()
    assert (np.diff(name_order(names[::-1])) < 0).all()


@pytest.mark.parametrize(
    "names",
    [
        ["north", "south"],
        ["part-0", "part-1"],
        ["email 1", "sms 2"],
        ["01-02-2026", "02-01-2026"],
        ["0302", "0203"],
        [],
    ],
)
def test_other_names_give_none(names):
    assert not name_order(names).any()


def test_campaigns_are_numbered_by_time_and_a_part_keeps_the_wholes_answers():
    data = experiment(campaign=np.repeat(["Apr", "Feb", "Mar"], 4))
    assert data.clock.campaign_names == ("Feb", "Mar", "Apr")
    assert list(data.clock.campaign) == [2] * 4 + [0] * 4 + [1] * 4
    assert list(data.clock.newest) == [True] * 4 + [False] * 8
    earlier = data.take(np.arange(4, 12)).clock
    assert not earlier.newest.any()
    assert list(earlier.time) == list(data.clock.time[4:])


@pytest.mark.parametrize("columns", [{"z": range(6)}, {"campaign": ["north", "south", None] * 2}])
def test_where_nothing_gives_an_order_every_row_is_newest(columns):
    clock = experiment(**columns).clock
    assert clock.newest.all()
    assert not clock.time.any()


def test_dates_alone_are_cut_into_periods_from_the_newest_day():
    clock = experiment(date=days("2025-01-01", 70, each=30)).clock
    assert list(np.bincount(clock.campaign) // 30) == [10, 30, 30]
    assert clock.campaign_names[-1] == "the 30 days to 2025-03-11"
    assert list(clock.newest) == list(clock.campaign == 2)


def test_of_campaigns_that_ran_side_by_side_the_last_period_is_newest():
    dates = days("2025-01-01", 200, each=30)
    campaign = np.where((np.arange(len(dates)) % 2 == 0) | (dates < dates[600]), "north", "south")
    assert list(experiment(date=dates, campaign=campaign).clock.newest) == list(dates >= dates[-900])


@pytest.mark.parametrize("wrong", ["2062-01-15", "1900-01-01", "1970-01-01", None])
def test_a_missing_or_impossible_date_takes_its_campaigns_time(wrong):
    dates = pd.Series(np.concatenate([days("2025-01-01", 1, 200), days("2025-03-01", 1, 200)]))
    campaign = np.repeat(["a", "b"], 200)
    clean = experiment(date=dates, campaign=campaign).clock
    clock = experiment(date=dates.mask(dates.index < 40, pd.Timestamp(wrong)), campaign=campaign).clock
    assert list(clock.time) == list(clean.time)
    assert list(clock.latest(30)[1]) == list(clock.newest) == list(campaign == "b")
