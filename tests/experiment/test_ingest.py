from datetime import date

import numpy as np
import pandas as pd
import pytest

from liftgate import simulate
from liftgate.cli.options import as_reading
from liftgate.errors import InputError
from liftgate.experiment.experiment import FILE_CAMPAIGN
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.experiment.pinning import pin_columns
from liftgate.io.sources import find_files
from liftgate.params.data import DataParams, Feature, Reading, Roles
from liftgate.params.load import parse

TODAY = date(2026, 3, 31)
SETTINGS = {
    "path": "a.csv",
    "treatment": "arm",
    "outcome": "y",
    "features": [Feature(name="x", type="number")],
}


@pytest.fixture
def ingest(tmp_path):
    def write_and_ingest(content, as_of=TODAY, **settings):
        (tmp_path / "a.csv").write_text(content)
        params = DataParams(**{**SETTINGS, **settings})
        return read_training([tmp_path / "a.csv"], params, as_of=as_of), params

    return write_and_ingest


def dated(*days):
    return "arm,y,x,day\n" + "".join(f"{n % 2},1,{n},{day}\n" for n, day in enumerate(days))


def test_windows_keep_the_rows_between_their_edges(ingest):
    days = ("2026-03-25", "2026-03-24 23:00", "2026-02-23", "2026-02-22", "")
    found, _ = ingest(dated(*days), date="day", outcome_window_days=7, training_window_days=30)
    assert list(found.frame["x"]) == [1, 2, 4]
    assert found.counts == {"files": 1, "rows_read": 5, "immature": 1, "too_old": 1, "rows": 3}
    assert [notice[:11] for notice in found.notices] == ["1 of 5 rows"] * 3


@pytest.mark.parametrize(
    ("days", "kept"),
    [
        (("2019-01-01", "2020-01-01", "2020-01-05"), [1, 2]),
        (("2026-03-01", "9999-12-31", "2020-01-01"), [0, 1]),
    ],
)
def test_stale_data_or_a_stray_future_date_does_not_empty_the_training_window(ingest, days, kept):
    assert list(ingest(dated(*days), date="day", training_window_days=30)[0].frame["x"]) == kept


def test_one_mistyped_year_does_not_age_every_other_row(ingest):
    found, _ = ingest(dated(*["2024-03-01"] * 200, "2026-03-01"), date="day")
    assert found.counts["too_old"] == 0


@pytest.mark.parametrize(
    ("first", "last", "window"),
    [
        ("2025-01-01", "2025-12-31", 365),
        ("2025-01-01", "2026-01-01", 730),
        ("2021-06-01", "2026-01-01", 1825),
    ],
)
def test_a_new_projects_window_holds_all_of_its_rows(tmp_path, first, last, window):
    path = tmp_path / "a.csv"
    path.write_text(dated(*[first, last] * 100, "", "9999-12-31"))
    params = pin_columns([path], Roles(treatment="arm", outcome="y", date="day"), Reading(), "a.csv").data
    assert params.training_window_days == window
    assert read_training([path], params, as_of=TODAY).counts["rows"] == 202


def test_no_mature_row_is_an_error_that_names_the_setting(ingest):
    with pytest.raises(InputError, match="outcome_window_days"):
        ingest(dated("2026-03-30", "2026-03-31"), date="day", outcome_window_days=7)


def test_a_missing_arm_or_outcome_reaches_the_checks(ingest):
    found, params = ingest("arm,y,x\nNone,1,1\n ,0,2\nmail,NA,3\nMAIL ,inf,4\nmail,,5\n")
    data = as_experiment(found.frame, params)
    assert (data.arms, list(data.w)) == (("None", "mail"), [0, -1, 1, 1, 1])
    np.testing.assert_array_equal(data.y, [1, 0, np.nan, np.inf, np.nan])


def test_notices_name_new_columns_and_count_rare_levels_without_quoting_them(ingest):
    content = "arm,y,x,known,fresh\n" + "0,1,common,a,b\n1,0,common,a,b\n" * 5 + "1,1,secret,a,b\n"
    found, _ = ingest(content, features=[Feature(name="x", type="category")], ignored=["known"])
    assert list(found.frame) == ["arm", "y", "x"]
    assert found.notices[0].startswith("New columns were ignored: 'fresh'.")
    assert found.notices[1].startswith("1 of the 2 levels of 'x'")
    assert "secret" not in str(found.notices)


def test_a_pinned_column_must_be_there_unless_it_is_excluded(ingest):
    with pytest.raises(InputError, match=r"no column 'x' in a\.csv"):
        ingest("arm,y\n0,1\n1,0\n")
    assert len(ingest("arm,y\n0,1\n1,0\n", exclude=["x"])[0].frame) == 2


def test_an_exclusion_holds_in_any_case_and_a_mistyped_one_is_reported(ingest):
    found, params = ingest("arm,y,x,spend\n0,1,1,1\n1,0,2,2\n", exclude=["X", "spnd"], ignored=["spend"])
    assert as_experiment(found.frame, params).features == ()
    assert found.notices == [
        "data.exclude names 'spnd', which is no column of the data. Did you mean 'spend'?"
    ]


def test_rows_keep_their_side_when_a_key_column_stops_being_a_feature(tmp_path):
    rows = "".join(f"{n % 2};{n % 3 % 2};{n},5;{n % 28 + 1}.01.20{n % 20:02};k{n % 3}\n" for n in range(60))
    (path := tmp_path / "a.csv").write_text("arm;y;paid;joined;kind\n" + rows)
    pinned = pin_columns([path], Roles(treatment="arm", outcome="y"), Reading(), "a.csv")
    assert [feature.type for feature in pinned.data.features] == ["date", "category", "number"]
    hashes = []
    for params in (pinned.data, pinned.data.model_copy(update={"features": ()})):
        frame = read_training([path], params, as_of=TODAY, also=dict.fromkeys(pinned.key)).frame
        hashes.append(list(as_experiment(frame, params, pinned.key).row_hashes))
    assert hashes[0] == hashes[1]


def test_probabilities_are_read_by_arm(ingest):
    found, params = ingest('arm,y,x,p_Mail,p_note\nnone,1,1,"0,25",a\nmail,0,2,"0,5",b\n', propensity="p")
    np.testing.assert_array_equal(
        as_experiment(found.frame, params).declared_propensity, [[0.75, 0.25], [0.5, 0.5]]
    )


def test_monthly_files_are_campaigns_whatever_their_formats(tmp_path):
    months = [simulate(200, seed=seed).frame for seed in range(3)]  # the same customers each month
    months[0].assign(once=1).to_csv(tmp_path / "01.csv", index=False)
    months[1].iloc[:, ::-1].rename(columns=str.upper).to_parquet(tmp_path / "02.parquet")
    months[2].to_excel(tmp_path / "03.xlsx", index=False)
    files = find_files("0*", tmp_path)
    pinned = pin_columns(
        files, Roles(treatment="arm", outcome="purchased", id="customer_id"), Reading(), "0*"
    )
    found = read_training(files, pinned.data, as_of=TODAY)
    found.frame.to_parquet(tmp_path / "stored.parquet")
    data = as_experiment(pd.read_parquet(tmp_path / "stored.parquet"), pinned.data, pinned.key)
    assert (pinned.data.ignored, data.roles.campaign) == (("once",), FILE_CAMPAIGN)
    assert list(data.strata) == [0] * 200 + [1] * 200 + [2] * 200
    assert list(data.groups) == list(range(200)) * 3
    for name in ("age", "discount_share", "purchased", "region"):
        pd.testing.assert_series_equal(
            data.frame[name],
            pd.concat(months, ignore_index=True)[name],
            check_dtype=False,
            check_categorical=False,
        )


@pytest.mark.parametrize(
    "setting",
    [{"encoding": "klingon"}, {"date_format": "dd/mm/yyyy"}, {"decimal": ";"}, {"outcome_window_days": 7}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        parse(DataParams, {**SETTINGS, **setting}, "params.yaml")


def test_options_override_the_projects_settings():
    options = {"encoding": "gbk", "decimal": None, "missing": (), "out": "scores.csv"}
    assert as_reading(options, Reading(decimal=",")) == Reading(encoding="gbk", decimal=",")
    assert options == {"out": "scores.csv"}


def pinned_and_read(tmp_path, frames, first, **roles):
    """The experiment of a project that was set up on the `first` files, and has all of them now."""
    files = [tmp_path / f"{number}.csv" for number in range(len(frames))]
    for frame, file in zip(frames, files, strict=True):
        frame.to_csv(file, index=False)
    pinned = pin_columns(files[:first], Roles(treatment="arm", outcome="y", **roles), Reading(), "*.csv")
    found = read_training(files, pinned.data, as_of=TODAY)
    assert found.notices == []
    return as_experiment(found.frame, pinned.data, pinned.key)


@pytest.mark.parametrize(("first", "roles"), [(1, {}), (2, {"propensity": "propensity"})])
def test_an_explored_campaign_brings_its_probabilities_to_a_plain_trial(tmp_path, first, roles):
    plain = pd.DataFrame({"arm": ["none", "mail", "mail", "mail"], "y": [0, 1, 0, 1], "x": [1.5, 2, 3, 4]})
    explored = plain.assign(propensity_none=[0.9, 0.1, 0.1, 0.5], propensity_mail=[0.1, 0.9, 0.9, 0.5])
    data = pinned_and_read(tmp_path, [plain, explored], first, **roles)
    np.testing.assert_allclose(data.design.propensity[:, 1], [0.75] * 4 + [0.1, 0.9, 0.9, 0.5])


@pytest.mark.parametrize(
    ("name", "spoilt"), [("sent", False), ("line", False), ("sent", True)], ids=["date", "counter", "spoilt"]
)
def test_a_date_or_counter_that_was_left_out_still_divides_a_ramp(tmp_path, name, spoilt):
    line, random = np.arange(1_000), np.random.default_rng(0)
    sent = (pd.Timestamp("2026-02-01") + pd.to_timedelta(line // 50, "D")).strftime("%d/%m/%Y")
    arm = (random.random(1_000) < np.where(line < 500, 0.1, 0.5)) * 1
    frame = pd.DataFrame({"arm": arm, "y": line % 3, "x": line % 7, name: {"sent": sent, "line": line}[name]})
    later = [frame.assign(sent="soon")] if spoilt else []
    data = pinned_and_read(tmp_path, [frame, *later], 1)
    assert data.design.cut_by == (() if spoilt else (name,))
    assert spoilt or (data.design.periods == (line >= 500)).mean() > 0.97


@pytest.mark.parametrize(("sent", "why"), [("2026-05-30", "immature"), ("2024-01-10", "too_old")])
def test_controls_without_a_date_leave_with_their_campaign(tmp_path, sent, why):
    for name, day in (("a", "2026-04-01"), ("b", sent)):
        frame = pd.DataFrame({"arm": [0, 1] * 50, "y": 0, "day": [None, day] * 50})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    params = DataParams(path="", treatment="arm", outcome="y", date="day", outcome_window_days=7, features=())
    found = read_training(sorted(tmp_path.iterdir()), params, as_of=date(2026, 6, 1))
    assert (found.counts[why], found.counts["rows"]) == (100, 100)
    assert set(found.frame["liftgate_file"]) == {"a.csv"}
