import json

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from checked import alarms, experiment, trial

from liftgate import check
from liftgate.checks.ratio import check_ratio
from liftgate.checks.suite import check_data
from liftgate.checks.table import table_suite
from liftgate.errors import InputError
from liftgate.params.checks import ChecksParams
from liftgate.params.data import Feature

FRAME = trial(600)


def validated(frame, params=None, **roles):
    found = check_data(experiment(frame, **roles), params or ChecksParams())
    return {finding.name: finding for finding in found}


def with_cells(column, values, frame=FRAME):
    cells = frame[column].astype(object if isinstance(values[0], str) else float).copy()
    cells.iloc[: len(values)] = values
    return frame.assign(**{column: cells})


def expecting(frame, *expectations):
    listed = [{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in expectations]
    return validated(frame, ChecksParams(expectations=listed))["data.expectations"]


def test_a_clean_table_passes_every_part():
    found = validated(FRAME.assign(customer=[f"{n:020}" for n in range(600)]), id="customer")
    assert {finding.status for finding in found.values()} == {"pass"}


@pytest.mark.parametrize(
    ("column", "values", "name", "seen"),
    [
        ("y", [np.nan] * 30, "data.outcome", "30 of 600 rows have a missing outcome in 'y'"),
        ("y", [np.inf, -np.inf], "data.outcome", "2 of 600 rows have an infinite outcome in 'y'"),
        ("y", [np.nan] * 600, "data.outcome", "600 of 600 rows have a missing outcome"),
        ("w", [np.nan] * 4, "data.arms", "4 of 600 rows have no arm in 'w'"),
        ("w", ["NULL"] * 4, "data.arms", "4 of 600 rows have no arm in 'w'"),
        ("y", [999, 999, -1], "data.types", "'y' is 0 or 1, but for 3 of 600 rows"),
        ("w", [2] * 29, "data.size", "Too few rows: arm '2' has 29. The limit is 30"),
    ],
)
def test_faulty_cells_are_counted(column, values, name, seen):
    found = validated(with_cells(column, values))[name]
    assert found.status == "fail"
    assert seen in found.message
    assert found.remedy


def test_a_count_with_a_few_twos_has_no_stray_codes():
    assert alarms(validated(with_cells("y", [2, 2, 3]))) == {}


def test_an_arm_needs_events():
    frame = FRAME.assign(y=np.where(FRAME["w"] == 0, 0, FRAME["y"]))
    assert "arm '0' has 0. The limit is 5" in validated(frame)["data.size"].message
    assert alarms(validated(frame, ChecksParams(min_arm_events=0))) == {}


def test_an_arm_needs_two_clusters():
    frame = FRAME.assign(town=FRAME["w"] * (1 + FRAME.index % 5))
    assert "All of arm '0' is in one 'town'" in validated(frame, cluster="town")["data.size"].message


def test_no_rows_never_pass_for_no_faults():
    found = check(experiment(FRAME).take(np.zeros(600, dtype=bool)))
    assert [finding.name for finding in found.failed] == ["data.size"]
    assert found["assignment.balance"].status == "not_testable"


@pytest.mark.parametrize(
    ("ids", "status"),
    [
        (["1.23457E+17", *map(str, range(599))], "fail"),
        (np.arange(600) * 1024.0 + 1e18, "fail"),
        (["12e4", "3E7", *map(str, range(598))], "pass"),  # hexadecimal
        (np.arange(600.0), "pass"),
        ([None, *map(str, range(599))], "warn"),
    ],
)
def test_ids_that_lost_digits_fail(ids, status):
    assert validated(FRAME.assign(customer=ids), id="customer")["data.ids"].status == status


def test_empty_and_infinite_features_warn():
    frame = with_cells("score", [np.inf]).assign(age=np.nan)
    found = validated(frame, features=[Feature(name=name, type="number") for name in ("age", "score")])
    assert alarms(found) == {"data.features": "warn"}
    assert "no values at all in 'age'" in found["data.features"].message
    assert "infinite values in 'score'" in found["data.features"].message


def test_the_suite_runs_in_plain_great_expectations_on_the_real_table():
    frame = with_cells("y", [np.nan]).assign(customer=["7.351E+17", *(f"MARKER{n}" for n in range(599))])
    text = json.dumps(table_suite(experiment(frame, id="customer"), ChecksParams()))
    assert "MARKER" not in text
    assert "7.351" not in text
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("mine")
    batches = source.add_dataframe_asset("table").add_batch_definition_whole_dataframe("whole")
    results = (
        batches.get_batch({"dataframe": frame}).validate(gx.ExpectationSuite(**json.loads(text))).results
    )
    columns = [(result.expectation_config.kwargs["column"], result.success) for result in results]
    assert {name for name, _ in columns} == set(frame)
    assert {name for name, met in columns if not met} == {"y", "customer"}


def test_a_wide_table_has_expectations_for_its_faulty_features_alone():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 200))).add_prefix("x")
    frame = with_cells("x150", [np.inf], FRAME.join(wide))
    suite = table_suite(experiment(frame), ChecksParams())
    assert {item["kwargs"]["column"] for item in suite["expectations"]} == {"w", "y", "x150"}
    assert "infinite values in 'x150'" in validated(frame)["data.features"].message


def test_own_expectations_that_hold_pass():
    found = expecting(
        FRAME,
        ("column_values_to_be_between", {"column": "age", "min_value": 18}),
        ("column_values_to_be_between", {"column": "age", "min_value": 18}),
        ("column_values_to_be_of_type", {"column": "region", "type_": "str"}),
        ("column_pair_values_a_to_be_greater_than_b", {"column_A": "age", "column_B": "score"}),
        ("table_row_count_to_be_between", {"min_value": 100}),
    )
    assert found.status == "pass"


def test_each_unmet_expectation_gives_its_limit_and_what_was_seen():
    found = expecting(
        FRAME.set_axis([7] * 600),
        ("column_values_to_be_in_set", {"column": "region", "value_set": ["north", "south"]}),
        ("column_values_to_be_between", {"column": "age", "min_value": 21}),
        ("table_row_count_to_be_between", {"min_value": 1000}),
    )
    east, young, size = found.message.splitlines()[:3]
    assert found.status == "fail"
    assert east.startswith(f"{(FRAME['region'] == 'east').sum()} of 600 rows")
    assert young.startswith(f"{(FRAME['age'] < 21).sum()} of 600 rows")
    assert young.endswith("(column='age', min_value=21).")
    assert size.endswith("(min_value=1000). The value seen is 600.")


@pytest.mark.parametrize(
    ("column", "seen"),
    [("nothing", "'nothing' is empty"), ("absent", "no column 'absent'"), ("region", "could not be tested")],
)
def test_an_expectation_that_tested_nothing_is_not_met(column, seen):
    frame = FRAME.assign(nothing=np.nan)
    found = expecting(frame, ("column_values_to_be_between", {"column": column, "min_value": 0}))
    assert found.status == "fail"
    assert seen in found.message


def test_an_expectation_may_only_warn():
    rule = {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "age"}, "on_failure": "warn"}
    assert alarms(check(experiment(FRAME), expectations=[rule])) == {"data.expectations": "warn"}


@pytest.mark.parametrize(
    ("kind", "kwargs", "message"),
    [
        ("column_values_to_be_betwen", {}, "Did you mean 'expect_column_values_to_be_between'"),
        ("column_values_to_be_between", {"column": "age", "minimum": 1}, "correct the kwargs"),
    ],
)
def test_a_mistyped_expectation_is_refused(kind, kwargs, message):
    with pytest.raises(InputError, match=message):
        expecting(FRAME, (kind, kwargs))


def test_a_stray_arm_or_campaign_is_placed_and_not_quoted():
    arms = FRAME["w"].astype(str).mask(FRAME.index == 41, "MARKER")
    size = validated(FRAME.assign(w=arms, town=FRAME.index // 9), cluster="town")["data.size"]
    assert "arm (unnamed, first in row 42) has 1." in size.message
    assert "MARKER" not in size.model_dump_json()

    frame = FRAME.assign(w=(FRAME.index > 5) * 1, month=np.where(FRAME.index > 5, "may", "MARKER"))
    ratio = check_ratio(experiment(frame, campaign="month", allocation={"0": 1, "1": 99}))
    assert "in campaign (unnamed, first in row 1)" in ratio.message
    with pytest.raises(InputError, match=r"campaigns are \(unnamed, first in row 1\), 'may'"):
        check_ratio(experiment(frame, campaign="month", allocation={"june": {"0": 1, "1": 1}}))


def test_no_id_or_cell_reaches_a_finding_or_a_log(caplog, capfd):
    frame = with_cells("region", ["MARKER"], with_cells("age", [7351, 7351]))
    frame["customer"] = ["MARKER-1", "MARKER-1", "7.351E+17", *map(str, range(597))]
    frame["dose"] = ["MARKER", *frame["w"].astype(str)[1:]]
    frame["home"] = [f"MARKER-{number // 30}" for number in range(600)]
    rules = [
        ("column_values_to_be_in_set", {"column": "region", "value_set": ["north"]}),
        ("column_distinct_values_to_be_in_set", {"column": "region", "value_set": ["north"]}),
        ("column_values_to_be_between", {"column": "age", "max_value": 100}),
        ("column_max_to_be_between", {"column": "age", "max_value": 100}),
        ("column_mean_to_be_between", {"column": "customer", "max_value": 1}),
        ("column_values_to_be_unique", {"column": "customer"}),
    ]
    found = check(
        experiment(frame, id="customer", dose="dose", cluster="home"),
        edges=pd.DataFrame({"a": "MARKER-1", "b": frame["customer"]}),
        expectations=[{"type": f"expect_{kind}", "kwargs": kwargs} for kind, kwargs in rules],
        waive={"data.expectations": "to reach the rest", "data.ids": "to reach the rest"},
    )
    assert {"data.expectations", "data.ids", "sutva.units", "sutva.versions"} <= set(alarms(found))
    written = "".join([*(finding.model_dump_json() for finding in found), caplog.text, *capfd.readouterr()])
    assert not [mark for mark in ("MARKER", "7351", "7,351", "7.351") if mark in written]
