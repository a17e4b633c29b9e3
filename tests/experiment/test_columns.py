"""A file and a DataFrame of it get the same features, and only columns that can help become one."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment
from liftgate.errors import InputError
from liftgate.experiment import columns, ingest, pinning
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.experiment.pinning import pin_columns, read_experiment
from liftgate.io.cells import CellError
from liftgate.params.data import Reading, Roles

ROWS = 2000
ROLES = {"treatment": "arm", "outcome": "bought"}
random = np.random.default_rng(0)


def days(span):
    return (pd.Timestamp("2026-01-31") - pd.to_timedelta(random.integers(0, span, ROWS), "D")).strftime(
        "%Y-%m-%d"
    )


def table(**extra):
    rows = len(next(iter(extra.values())))
    return pd.DataFrame(
        {"arm": np.resize(["control", "coupon"], rows), "bought": np.resize([0, 0, 1], rows), **extra}
    )


def pin(frame, tmp_path, categories=(), **roles):
    frame.to_csv(tmp_path / "a.csv", index=False)
    return pin_columns([tmp_path / "a.csv"], Roles(**ROLES, **roles), Reading(), "a.csv", categories)


WORDS = np.array(["late", "parcel", "very", "happy", "never", "again", "thanks", "broken"])
VERDICTS = {
    "Unnamed: 0": (np.arange(ROWS) % 500, "id"),
    "n": (random.permutation(ROWS) + 1, "id"),
    "ID": (random.integers(0, 10**7, ROWS), "id"),
    "customer_id": (np.resize(random.integers(0, 10**7, 100), ROWS), "id"),
    "UserID": ([f"u{n % 100}" for n in range(ROWS)], "id"),
    "客户编号": (random.integers(0, 10**7, ROWS), "id"),
    "order_no": (random.integers(0, 10**7, ROWS), "id"),
    "orderid": (np.arange(ROWS) * 7, "id"),
    "customer": (np.arange(ROWS) * 7, "id"),
    "cust_ref": (np.arange(ROWS) * 7, "id"),
    "mobile": (np.arange(ROWS) * 7 + 7_700_900_000, "id"),
    "spend_mobile": (np.arange(ROWS) * 7, "number"),
    "income_rank": (np.arange(ROWS)[::-1] + 1, "number"),
    "revenue_to_date": (np.arange(ROWS) * 7 + 20_000, "number"),
    "card": ([f"9{n:019}" for n in random.integers(0, 10**18, ROWS)], "id"),
    "token": ([f"k{n:x}" for n in random.integers(0, 10**12, ROWS)], "id"),
    "contact": ([f"p{n % 100}@example.org" for n in range(ROWS)], "id"),
    "comment": ([" ".join(random.choice(WORDS, 7)) for _ in range(ROWS)], "free text"),
    "country": (np.resize(["DE", " de"], ROWS), "constant"),
    "version": (np.resize(["1", "1.0"], ROWS), "constant"),
    "blank": (np.resize(["", "NA"], ROWS), "empty"),
    "last_order": (days(200), "out of range next month"),
    "signup_date": (random.integers(43_000, 45_000, ROWS), "dates stored as numbers"),
    "score": (random.normal(size=ROWS), "number"),
    "income": (np.sort(random.choice(np.arange(20_000, 200_000), ROWS, replace=False)), "number"),
    "paid": (random.integers(0, 10**7, ROWS), "number"),
    "has_id": (random.integers(0, 2, ROWS), "number"),
    "flag": (np.resize([1, np.nan, np.nan], ROWS), "number"),
    "ratio": (np.resize([0.5, np.inf, 2, np.nan], ROWS), "number"),
    "member": (random.choice([True, False, None], ROWS), "number"),
    "opted_in": (random.choice(["Yes", "no", "Y"], ROWS), "number"),
    "price": ([f"${n:,.2f}" for n in random.uniform(0, 5000, ROWS)], "number"),
    "store_id": (random.choice([101, 205, 309, np.nan], ROWS), "category"),
    "zip": (random.choice(["01234", "02134", "90210"], ROWS), "category"),
    "sex": (random.choice(["F", "M", "f "], ROWS), "category"),
    "grade": (random.choice(["F", "N", "T"], ROWS), "category"),
    "answer": (random.choice(["yes", "no", "maybe"], ROWS, p=[0.5, 0.495, 0.005]), "category"),
    "band": (random.choice(["18-24", "25-34", "65+"], ROWS), "category"),
    "city": ([f"c{n}" for n in random.zipf(1.1, ROWS)], "category"),
    "born": (days(20_000), "date"),
    "opened": (days(3000).str.replace("-", "").astype(int), "date"),
}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pinned")
    return folder / "a.csv", pin(table(**{name: values for name, (values, _) in VERDICTS.items()}), folder)


@pytest.mark.parametrize("name", VERDICTS)
def test_each_column_gets_its_type_or_its_reason(pinned, name):
    (column,) = (column for column in pinned[1].columns if column.name == name)
    expected = VERDICTS[name][1]
    if expected in ("number", "category", "date"):
        assert (column.role, column.type) == ("feature", expected)
    else:
        assert column.role == ("id" if name == "customer_id" else "left out")
        assert expected in column.reason


LOADERS = {
    "default": pd.read_csv,
    "nullable": lambda path: pd.read_csv(path, dtype_backend="numpy_nullable"),
    "arrow": lambda path: pd.read_csv(path, dtype_backend="pyarrow", dtype={"card": str}),
    "text": lambda path: pd.read_csv(path, dtype=str),
    "object": lambda path: pd.read_csv(path).astype(object),
    "categories": lambda path: pd.read_csv(
        path, dtype=dict.fromkeys(["sex", "zip", "opted_in", "born", "token"], "category")
    ),
    "parsed dates": lambda path: pd.read_csv(path, parse_dates=["born", "last_order"]),
    "reversed": lambda path: pd.read_csv(path).iloc[:, ::-1],
}


@pytest.mark.parametrize("loader", LOADERS)
def test_a_dataframe_is_the_same_experiment_as_its_file(pinned, loader):
    path, pins = pinned
    from_file = as_experiment(
        read_training([path], pins.data, as_of=date(2026, 2, 1)).frame, pins.data, pins.key
    )
    frame = LOADERS[loader](path)
    from_frame = Experiment(frame, **ROLES)
    assert from_frame.features == from_file.features
    assert from_frame.key == from_file.key
    np.testing.assert_array_equal(from_frame.unit_hashes, from_file.unit_hashes)
    expected = Encoder.fit(from_file).transform(from_file.frame)
    np.testing.assert_array_equal(Encoder.fit(from_frame).transform(frame), expected)
    np.testing.assert_array_equal(Encoder.fit(from_file).transform(frame), expected)


def test_a_category_of_5000_levels_is_kept(tmp_path):
    shops = np.random.default_rng(1).integers(0, 5000, 20_000)
    features = pin(table(shop=[f"s{n}" for n in shops], shop_id=shops), tmp_path).data.features
    assert [feature.type for feature in features] == ["category", "category"]


@pytest.mark.parametrize("values", [[*range(60)] * 5 + ["unknown"] * 100, [1, 2, 3] * 100 + ["unknown"]])
def test_a_stray_word_among_numbers_is_named(tmp_path, values):
    frame = table(age=values)
    with pytest.raises(CellError, match=r"(?s)'age' on line 302 .*'unknown'.*--missing.*--category"):
        pin(frame, tmp_path)
    with pytest.raises(InputError, match=r"(?s)'age' should hold numbers, but row 301.*exclude='age'"):
        Experiment(frame, **ROLES)
    assert pin(frame, tmp_path, categories=["AGE"]).data.features[0].type == "category"


@pytest.mark.parametrize("values", [["0", "1", "2", "3+"] * 50, ["0", "1", "2"] * 100 + ["3+"]])
def test_a_scale_with_a_word_in_it_is_a_category_and_says_so(tmp_path, values):
    frame = table(children=values)
    assert "mixes numbers and words" in pin(frame, tmp_path).columns[-1].reason
    with pytest.warns(UserWarning, match="'children' is read as a category"):
        Experiment(frame, **ROLES)


def test_a_sorted_file_is_judged_on_all_its_rows(tmp_path, monkeypatch):
    for module in (columns, ingest, pinning):
        monkeypatch.setattr(module, "SAMPLE_ROWS", 100)
    frame = table(late=[0] * 300 + [1] * 300, never=[0] * 600).assign(
        arm=["coupon"] * 500 + ["Control"] * 100
    )
    data = pin(frame, tmp_path).data
    assert ([feature.name for feature in data.features], data.ignored, data.control) == (
        ["late"],
        ("never",),
        "Control",
    )
    assert Experiment(frame, **ROLES).features == data.features


def test_last_campaigns_scores_are_no_features_and_its_probabilities_are_needed(tmp_path):
    draws = {name: random.random(100) for name in ("uplift", "uplift_coupon", "baseline", "rank", "age")}
    frame = table(
        **draws, assigned_arm=np.resize(["control", "coupon"], 100), propensity_coupon=random.random(100)
    )
    with pytest.raises(InputError, match="--propensity propensity"):
        pin(frame, tmp_path)
    assert [feature.name for feature in pin(frame, tmp_path, propensity="propensity").data.features] == [
        "age"
    ]
    assert [feature.name for feature in Experiment(frame, **ROLES, propensity="propensity").features] == [
        "age"
    ]


def test_scores_to_judge_are_read_but_are_no_features(tmp_path):
    table(Mine=[0.5, 0.25, 1, 2], age=[1, 5, 3, 3]).to_csv(tmp_path / "a.csv", index=False)
    data = read_experiment(
        [tmp_path / "a.csv"], Roles(treatment="ARM", outcome="bought"), Reading(), ["mine"]
    )
    assert [feature.name for feature in data.features] == ["age"]
    assert list(data.frame["Mine"]) == [0.5, 0.25, 1, 2]


def test_too_many_arms(tmp_path):
    with pytest.raises(InputError, match="21 different values, and the limit is 20 arms"):
        pin(table(age=np.arange(42) % 5).assign(arm=np.arange(42) % 21), tmp_path)


@pytest.mark.parametrize(
    ("name", "roles", "features"),
    [
        (
            "landing_page",
            {"treatment": "group", "outcome": "converted", "id": "user_id", "dose": "landing_page"},
            0,
        ),
        ("lalonde_cps", {"treatment": "treat", "outcome": "re78", "design": "observational"}, 8),
        ("starbucks", {"treatment": "Promotion", "outcome": "purchase"}, 7),
    ],
)
def test_public_files_are_pinned_even_if_checks_will_block_them(public_data, name, roles, features):
    assert (
        len(pin_columns([public_data / f"{name}.csv.gz"], Roles(**roles), Reading(), name).data.features)
        == features
    )
