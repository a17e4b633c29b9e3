"""An untidy export, read by the commands or handed over as a DataFrame, is the clean table's experiment."""

from datetime import date
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

import liftgate
from liftgate import Experiment, simulate
from liftgate.errors import InputError
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.experiment.pinning import pin_columns
from liftgate.params.data import Feature, Reading, Roles

CLEAN = simulate(400).frame
ROLES = {"treatment": "arm", "outcome": "purchased", "id": "customer_id", "control": "control"}
ODD = np.arange(len(CLEAN)) % 2 == 1


def from_file(path, reading=None, **roles):
    pinned = pin_columns([path], Roles(**roles), reading or Reading(), path.name)
    frame = read_training([path], pinned.data, as_of=date(2026, 1, 1)).frame
    return as_experiment(frame, pinned.data, pinned.key)


def assert_same(found, expected):
    for part in ("w", "y", "unit_hashes"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))
    np.testing.assert_array_equal(*(Encoder.fit(data).transform(data.frame) for data in (found, expected)))


UNTIDY = {
    "arms with spaces and capitals": {"arm": CLEAN["arm"].where(ODD, " " + CLEAN["arm"].str.upper() + " ")},
    "yes and no": {"purchased": np.where(CLEAN["purchased"], "Yes", "No")},
    "true and false": {"purchased": np.where(CLEAN["purchased"], "TRUE", "FALSE")},
    "leading zeros": {"customer_id": CLEAN["customer_id"].map("{:020}".format)},
    "ids as floats": {"customer_id": CLEAN["customer_id"].astype(float)},
    "money": {"basket": CLEAN["basket"].map("€{:,.2f}".format)},
    "unusable columns": {"token": [f"k{n}" for n in CLEAN.index], "country": "NZ", "blank": None},
}


@pytest.mark.parametrize("change", UNTIDY)
def test_untidy_values_give_the_clean_experiment(tmp_path, change):
    frame = CLEAN.assign(**UNTIDY[change]).rename(columns=lambda name: f" {name.title()}")
    frame.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    assert_same(from_file(tmp_path / "a.csv", **ROLES), Experiment(CLEAN, **ROLES))
    assert_same(Experiment(frame.set_axis([7] * len(frame)), **ROLES), Experiment(CLEAN, **ROLES))


@pytest.mark.parametrize(
    ("encoding", "names"), [("gbk", ("分组", "购买", "对照")), ("cp1252", ("Größe", "acheté", "témoin"))]
)
def test_headers_and_labels_in_other_languages(tmp_path, encoding, names):
    treatment, outcome, control = names
    frame = CLEAN.replace({"control": control}).rename(columns={"arm": treatment, "purchased": outcome})
    frame.to_csv(tmp_path / "a.csv", index=False, encoding=encoding)
    roles = {**ROLES, "treatment": treatment, "outcome": outcome, "control": control}
    data = from_file(tmp_path / "a.csv", Reading(encoding=encoding), **roles)
    assert data.arms == (control, "coupon")
    assert_same(data, Experiment(CLEAN, **ROLES))


def test_an_arm_called_none(tmp_path):
    CLEAN.replace({"control": "None"}).to_csv(tmp_path / "a.csv", index=False)
    roles = {**ROLES, "control": "None"}
    assert_same(from_file(tmp_path / "a.csv", **roles), Experiment(CLEAN, **ROLES))
    with pytest.raises(InputError, match="keep_default_na=False"):
        Experiment(pd.read_csv(tmp_path / "a.csv"), **roles)


def test_typographic_punctuation_makes_no_new_arm():
    frame = CLEAN.assign(arm=np.resize(["control", "Men's e-mail", "Men’s e–mail", "Men's e-mail"], 400))
    assert Experiment(frame, **ROLES).arms == ("control", "Men's e-mail")


def test_named_features_are_used_whatever_they_look_like():
    data = Experiment(
        CLEAN, treatment="arm", outcome="purchased", features=pd.Index(["Customer_ID", "region"])
    )
    assert [feature.name for feature in data.features] == ["customer_id", "region"]


def test_a_part_knows_the_size_of_a_whole_campaign():
    train, _ = Experiment(CLEAN.assign(month=ODD), campaign="month", **ROLES).split()
    assert train.campaign_size == 200


def test_the_callers_frame_is_left_alone():
    frame = CLEAN.assign(**UNTIDY["yes and no"]).rename(columns={"age": " age"})
    before = frame.copy()
    Experiment(frame, **ROLES).split()
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"treatment": "arn"}, r"no column 'arn' .* Did you mean 'arm'\?\nIts columns are 'customer_id'"),
        ({"exclude": ["bsket"]}, "Did you mean 'basket'"),
        ({"control": "nothing"}, r"'nothing' is not in column 'arm'.*\nIts values are 'control', 'coupon'"),
        ({"treatment": "region", "control": None}, "Which arm is the control.*'east', 'north'"),
        ({"treatment": "age"}, "the limit is 20 arms"),
        ({"outcome": "region"}, "'region'.* not a number, nor yes or no"),
        ({"outcome": "ARM"}, "both the treatment and the outcome"),
        ({"id": "purchased"}, "both the outcome and the id"),
        ({"strata": ["arm"]}, "both the treatment and the strata"),
    ],
)
def test_a_mistaken_role_shows_what_is_there(tmp_path, roles, message):
    CLEAN.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=message):
        Experiment(CLEAN, **ROLES | roles)
    with pytest.raises(InputError, match=message):
        from_file(tmp_path / "a.csv", **ROLES | roles)


def test_a_parquet_file_of_any_types_is_its_frames_experiment(tmp_path):
    frame = CLEAN.assign(
        customer_id=CLEAN["customer_id"].astype("uint64") + 2**63,
        region=CLEAN["region"].astype("category"),
        basket=CLEAN["basket"].astype("float32") / 7,
        tier=pd.Categorical(CLEAN["orders"] % 3),
        waited=pd.to_timedelta(CLEAN["emails"], "h"),
        joined=pd.date_range("2020-01-01", periods=400, freq="5D", tz="Asia/Shanghai"),
        tags=[[1]] * 400,
        blank=None,
    )
    frame.to_parquet(tmp_path / "a.parquet")
    found, expected = from_file(tmp_path / "a.parquet", **ROLES), Experiment(frame, **ROLES)
    assert set(expected.left_out) == {"tags", "blank"}
    assert_same(found, expected)
    np.testing.assert_array_equal(found.row_hashes, expected.row_hashes)


def test_hillstrom_has_one_holdout_though_it_has_no_id(public_data):
    roles = {
        "treatment": "segment",
        "control": "No E-Mail",
        "outcome": "visit",
        "exclude": ["conversion", "spend"],
    }
    path = public_data / "hillstrom.csv"
    assert_same(from_file(path, **roles), Experiment(pd.read_csv(path), **roles))


def test_an_experiment_cannot_be_changed_but_gives_one_with_other_features():
    holdout = Experiment(CLEAN, **ROLES).split()[1]
    with pytest.raises(AttributeError):
        holdout.features = ()
    other = holdout.with_features([Feature(name="score", type="number")], columns={"score": holdout.y})
    assert [feature.name for feature in other.features] == ["score"]
    assert "score" not in holdout.frame
    np.testing.assert_array_equal(other.identity.rows, holdout.identity.rows)


def test_the_package_exports_its_errors_and_its_version():
    assert liftgate.__version__ == version("liftgate")
    with pytest.raises(liftgate.LiftgateError):
        Experiment(CLEAN, **ROLES).split(2)
