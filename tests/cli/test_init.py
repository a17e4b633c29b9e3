"""What `init` settles from its options, and what it says that it could not know."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from projects import liftgate

from liftgate import Experiment
from liftgate.errors import InputError
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.io.schema import Schema
from liftgate.project import Project

ROLES = ("--treatment", "arm", "--outcome", "bought")


def campaign(rows=300):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "arm": np.resize(["control", "Email", "Email", "sms", "sms", "sms"], rows),
            "bought": random.integers(0, 2, rows),
            "Margin": random.normal(30, 3, rows).round(2),
            "sent_on": "2026-01-05",
            "score": random.normal(size=rows),
        }
    )


@pytest.fixture
def init(tmp_path):
    def made(*options, frame=None, status=0):
        (campaign() if frame is None else frame).to_csv(tmp_path / "d.csv", index=False)
        return liftgate(tmp_path, "init", "p", "--data", "d.csv", *ROLES, *options, status=status)

    return made


def test_the_window_the_split_and_the_money_reach_params(init, tmp_path):
    said = init(
        *("--date", "sent_on", "--outcome-window", "14", "--value", "margin", "--redemption-cost", "$5"),
        *("--allocation", "control=20%", "--allocation", "email=0.3", "--allocation", "SMS=0.5"),
        *("--cost", "email=0.02", "--cost", "sms=0,1"),
    ).out
    params = Project(tmp_path / "p").params
    assert params.data.outcome_window_days == 14
    assert params.data.allocation == {"control": 0.2, "Email": 0.3, "sms": 0.5}
    money = params.targeting
    assert (money.value, money.cost, money.redemption_cost) == ("Margin", {"Email": 0.02, "sms": 0.1}, 5)
    assert [line for line in said.splitlines() if "?" in line] == [
        "- Was any feature measured after the treatment? None is taken to be (data.exclude)."
    ]


def test_it_lists_the_arms_and_what_it_could_not_know(init):
    said = init().out
    lines = [line.split() for line in said.splitlines()]
    for arm in (["control", "50", "16.7%"], ["Email", "100", "33.3%"], ["sms", "150", "50.0%"]):
        assert arm in lines
    for key in ("data.outcome_window_days", "data.allocation", "targeting.cost", "data.exclude"):
        assert key in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--outcome-window 7", "--date"),
        ("--allocation control=1 --allocation email=1", "missing for 'sms'"),
        ("--allocation control=1 --allocation email=1 --allocation sms=half", "allocation.sms is 'half'"),
        ("--allocation 0.5", "names no arm"),
        ("--cost emial=1 --cost sms=1", "Did you mean 'Email'"),
        ("--cost sms=1 --cost SMS=2", "twice"),
        ("--cost -1", "negative"),
        ("--value margn", "Did you mean 'Margin'"),
        ("--value 0", "above 0"),
    ],
)
def test_a_slip_in_an_option_is_named_and_no_project_is_made(init, tmp_path, options, cause):
    assert cause in init(*options.split(), status=2).err
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize("folder", [".", "coupons"])
def test_a_project_cannot_lie_inside_its_parquet_folder(tmp_path, folder):
    campaign().to_parquet(tmp_path / "part-0.parquet")
    assert "its own copies" in liftgate(tmp_path, "init", folder, "--data", ".", *ROLES, status=2).err


def churn(words=("stayed", "churned")):
    return campaign().assign(bought=lambda frame: np.array(words)[frame["bought"]])


def test_an_outcome_of_two_words_asks_for_the_event_alone(init, tmp_path):
    said = init(frame=churn(), status=2).err
    assert "Which outcome is the event? Column 'bought' holds 'churned'" in said
    assert "--missing" not in said
    assert "--event" in liftgate(tmp_path, "evaluate", "d.csv", *ROLES, "--score", "score", status=2).err
    assert "Did you mean 'churned'" in init("--event", "churnd", frame=churn(), status=2).err
    with pytest.raises(InputError, match="event= in Python"):
        Experiment(churn(), treatment="arm", outcome="bought")


@pytest.mark.parametrize("words", [("stayed", "churned"), ("None", "purchase"), ("1", "2"), ("yes", "no")])
def test_the_event_counts_as_one_in_a_project_in_evaluate_and_in_python(init, tmp_path, words):
    init("--event", words[1].upper(), frame=churn(words))
    params = Project(tmp_path / "p").params.data
    table = read_training([tmp_path / "d.csv"], params, as_of=date(2026, 6, 1)).frame
    for data in (
        as_experiment(table, params),
        Experiment(churn(words), treatment="arm", outcome="bought", event=words[1]),
    ):
        assert list(data.y) == list(campaign()["bought"])
    campaign().to_csv(tmp_path / "plain.csv", index=False)
    judge = (*ROLES, "--score", "score", "--arm", "sms", "--json")
    mapped = liftgate(tmp_path, "evaluate", "d.csv", *judge, "--event", words[1]).out
    assert mapped == liftgate(tmp_path, "evaluate", "plain.csv", *judge).out


def test_beside_an_event_a_gap_is_missing_and_a_third_word_is_refused():
    def outcome(*words):
        frame = campaign(6).assign(bought=words)
        return Experiment(frame, treatment="arm", outcome="bought", event="churned").y

    found = outcome("Churned ", "stayed", "NULL", None, "churned", "STAYED")
    np.testing.assert_array_equal(found, [1, 0, np.nan, np.nan, 1, 0])
    with pytest.raises(InputError, match="'paused'"):
        outcome(*["churned", "stayed", "paused"] * 2)


@pytest.mark.parametrize("unit", [" kg", "°C", " Days"])
def test_amounts_with_one_unit_are_numbers_and_another_unit_is_refused(init, tmp_path, unit):
    amounts = np.arange(300) % 47 + 0.5
    frame = campaign().assign(amount=[f"{amount}{unit}" for amount in amounts])
    init(frame=frame)
    params = Project(tmp_path / "p").params.data
    table = read_training([tmp_path / "d.csv"], params, as_of=date(2026, 6, 1)).frame
    for data in (as_experiment(table, params), Experiment(frame, treatment="arm", outcome="bought")):
        assert list(data.frame["amount"]) == list(amounts)
        schema = Schema({"amount": "number"}, data.reading)
        assert list(schema.parse(pd.DataFrame({"amount": [f"7{unit}", "8"]}))["amount"]) == [7, 8]
        with pytest.raises(InputError, match="not a number"):
            schema.parse(pd.DataFrame({"amount": ["160 lb"]}))
