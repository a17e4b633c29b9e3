import numpy as np
import pandas as pd
import pytest
from checked import alarms, experiment, findings, trial

from liftgate import check
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.training import TrainingSet
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.suite import check_assumptions, check_data
from liftgate.checks.survey import Survey
from liftgate.diagnostics import check_overlap
from liftgate.errors import InputError
from liftgate.params.checks import CHECK_NAMES, ChecksParams
from liftgate.params.model import PropensityParams

FRAME = trial(1_500)
LEAKY = FRAME.assign(late=FRAME["y"])


def test_a_valid_trial_passes_and_what_was_not_tested_says_so():
    found = check(experiment(FRAME))
    assert [finding.name for finding in found] == [n for n in CHECK_NAMES if n != "data.expectations"]
    assert not alarms(found)
    assert not found.blocked
    assert {finding.name for finding in found if finding.status == "not_testable"} == {
        *("data.ids", "data.drift", "assignment.ratio", "assignment.sensitivity"),
        *("data.campaigns", "sutva.units", "sutva.versions", "sutva.interference", "sutva.carryover"),
    }


def test_printing_leads_with_the_failure_and_its_remedy():
    text = repr(check(experiment(LEAKY)))
    assert text.splitlines()[0].split() == ["fail", "data.leakage"]
    assert "data.exclude" in text


def test_a_waived_failure_warns_with_its_reason_and_covers_no_other():
    data, waive = experiment(LEAKY, allocation={"0": 1, "1": 3}), {"data.leakage": "known in May"}
    found = check(data, waive=waive | {"sutva.units": "unused"})
    assert (found["data.leakage"].status, found["data.leakage"].waived) == ("warn", "known in May")
    assert found["sutva.units"].waived is None
    assert [finding.name for finding in found.failed] == ["assignment.ratio"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"waive": {"data.leakge": "x"}}, "Did you mean 'data.leakage'"),
        ({"waive": {"data.leakage": " "}}, "needs a reason"),
        ({"waive": ["data.leakage"]}, "with its reason"),
        ({"waive": {"data.outcome": "x"}}, "cannot be waived"),
        ({"quarantin": True}, "quarantine"),
        ({"edges": "edges.csv"}, "as a DataFrame"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        check(experiment(FRAME), **options)


@pytest.mark.parametrize("design", ["randomized", "observational"])
def test_the_flows_stages_find_what_check_finds(design):
    data, params = experiment(FRAME[(FRAME["age"] < 78) | (FRAME["w"] == 0)], design=design), ChecksParams()
    fitted = fit_propensity(TrainingSet(data, seed=0), PropensityParams())
    staged = [
        *check_data(data, params),
        review_campaigns(Survey(data), params).finding,
        *check_assumptions(data, params),
        *check_overlap(data, fitted, params),
    ]
    assert alarms(staged)["positivity.segments"] == "warn"
    assert {f.name: f for f in staged} == {f.name: f for f in check(data) if f.name != "data.drift"}


def test_the_order_of_rows_and_columns_does_not_matter():
    frame = LEAKY.assign(home=np.arange(len(LEAKY)) // 7, score=LEAKY["score"] + LEAKY["w"])
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    first, second = (findings(table, cluster="home") for table in (frame, shuffled))
    assert [str(finding) for finding in first.values()] == [str(finding) for finding in second.values()]


@pytest.mark.parametrize("design", ["randomized", "observational"])
@pytest.mark.parametrize(
    "frame",
    [
        FRAME[["w", "y"]],
        FRAME.assign(
            score=FRAME["score"].where(FRAME.index < 3), age=FRAME["age"].mask(FRAME.index < 3, np.inf)
        ),
        FRAME.convert_dtypes().assign(flag=pd.array([True, False, None] * 500)),
    ],
    ids=["no features", "nearly empty", "nullable"],
)
def test_odd_but_valid_tables_are_not_blocked(frame, design):
    assert not check(experiment(frame, design=design)).blocked
