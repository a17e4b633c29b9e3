"""A user's expectations get the verdict that plain Great Expectations gives on the file."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from liftgate.checks.expectations import Validator
from liftgate.checks.table import check_table
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.params.checks import ChecksParams
from liftgate.params.data import DataParams

ROWS = np.arange(120)
FRAME = pd.DataFrame(
    {
        "id": ROWS + 1000,
        "arm": ROWS % 2,
        "y": ROWS // 2 % 2,
        "consent": True,
        "year": 2026,
        "member": np.resize(["yes", "no", "no"], 120),
        "store": ROWS % 4 + 10,
        "age": ROWS % 40 + 18,
        "country": np.resize(["NZ", "AU"], 120),
        "sent": [f"2026-01-{n % 28 + 1:02}" for n in ROWS],
    }
)
FEATURES = [
    {"name": n, "type": t} for n, t in (("member", "number"), ("store", "category"), ("age", "number"))
]
DATA = DataParams(path="", treatment="arm", outcome="y", id="id", date="sent", features=FEATURES)


def where(condition):
    return {"column": "age", "max_value": 56, "row_condition": condition, "condition_parser": "pandas"}


def in_country(name):
    condition = {"type": "comparison", "column": {"name": "country"}, "operator": "==", "parameter": name}
    return {"column": "age", "max_value": 56, "row_condition": condition}


# Each has arguments that the file meets, and a change to them that it does not.
CASES = [
    ("column_values_to_be_in_set", {"column": "consent", "value_set": [True]}, {"value_set": [False]}),
    ("column_values_to_be_in_set", {"column": "year", "value_set": [2026]}, {"value_set": [2025]}),
    ("column_values_to_be_in_set", {"column": "arm", "value_set": [0, 1]}, {"value_set": [0]}),
    ("column_values_to_be_in_set", {"column": "member", "value_set": ["yes", "no"]}, {"value_set": ["no"]}),
    ("column_values_to_not_be_in_set", {"column": "member", "value_set": ["maybe"]}, {"value_set": ["no"]}),
    ("column_values_to_not_be_in_set", {"column": "store", "value_set": [9]}, {"value_set": [10]}),
    ("column_values_to_be_between", {"column": "id", "min_value": 1000}, {"min_value": 1001}),
    ("column_mean_to_be_between", {"column": "arm", "min_value": 0.4}, {"min_value": 0.6}),
    ("column_values_to_be_between", where('country=="NZ"'), where('country=="AU"')),
    ("column_values_to_be_between", where("arm==0"), where("arm==1")),
    ("column_values_to_be_between", in_country("NZ"), in_country("AU")),
    ("column_values_to_match_regex", {"column": "age", "regex": r"^\d\d$"}, {"regex": r"\."}),
    (
        "column_values_to_match_strftime_format",
        {"column": "sent", "strftime_format": "%Y-%m-%d"},
        {"strftime_format": "%Y"},
    ),
    ("column_values_to_be_of_type", {"column": "age", "type_": "int64"}, {"type_": "str"}),
    (
        "column_pair_values_a_to_be_greater_than_b",
        {"column_A": "id", "column_B": "store"},
        {"column_A": "arm"},
    ),
    ("table_columns_to_match_ordered_list", {"column_list": list(FRAME)}, {"column_list": list(FRAME)[::-1]}),
    ("table_column_count_to_equal", {"value": 10}, {"value": 9}),
]


def listed(kind, kwargs):
    return ChecksParams(expectations=[{"type": f"expect_{kind}", "kwargs": kwargs}])


def status(tmp_path, checks, frame=FRAME):
    frame.to_csv(tmp_path / "d.csv", index=False)
    also, files = dict.fromkeys(checks.expected_columns), [tmp_path / "d.csv"]
    read = read_training(files, DATA, as_of=date(2026, 6, 1), also=also, expectations=checks.expectations)
    return check_table(as_experiment(read.frame, DATA), checks)[-1].status


@pytest.fixture(autouse=True)
def own_expectations_alone(monkeypatch):
    """The built-in suite would take most of the time."""
    for name in ("_role_rules", "_feature_rules", "_stray_code_rules"):
        monkeypatch.setattr(f"liftgate.checks.table.{name}", lambda data: [])


@pytest.mark.parametrize(("kind", "kwargs", "change"), CASES)
def test_the_verdict_is_that_of_great_expectations_on_the_file(tmp_path, kind, kwargs, change):
    for checks, met in ((listed(kind, kwargs), True), (listed(kind, kwargs | change), False)):
        assert Validator().validate(FRAME, checks.expectations)[0].met == met
        assert status(tmp_path, checks) == ("pass" if met else "fail")


@pytest.mark.parametrize("kind", ["column_values_to_be_between", "column_max_to_be_between"])
@pytest.mark.parametrize(("last", "expected"), [("2026-01-28", "pass"), ("2026-01-27", "fail")])
def test_a_bound_that_is_a_day_takes_in_that_day(tmp_path, kind, last, expected):
    checks = listed(kind, {"column": "sent", "min_value": "2026-01-01", "max_value": last})
    assert status(tmp_path, checks, FRAME.assign(sent=FRAME["sent"] + " 09:30")) == expected


def test_a_severity_of_warning_does_not_block(tmp_path):
    checks = listed("column_values_to_be_unique", {"column": "age", "severity": "warning"})
    assert status(tmp_path, checks) == "warn"
