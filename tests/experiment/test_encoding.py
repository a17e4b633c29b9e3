import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftgate import Experiment
from liftgate.errors import InputError
from liftgate.experiment.clock import EXPORT_DAY, day_number
from liftgate.experiment.encoding import POOLED, Encoder
from liftgate.params.data import Feature

TYPES = {"age": "number", "shop": "category", "seen": "date"}
FRAME = pd.DataFrame(
    {
        "arm": [0, 1] * 20,
        "y": [0, 0, 1, 1] * 10,
        "age": np.arange(40.0),
        "shop": [1] * 12 + ["Köln"] * 24 + ["rare"] * 2 + [None] * 2,
        "seen": pd.date_range("2026-01-01 23:00", periods=40),
        "sent": "2026-03-01",
    }
)


def fit(frame=FRAME, **roles):
    features = [Feature(name=name, type=kind) for name, kind in TYPES.items()]
    return Encoder.fit(Experiment(frame, treatment="arm", outcome="y", features=features, **roles))


def column(encoder, name, **values):
    rows = pd.DataFrame({"age": 1, "shop": 1, "seen": "2026-01-01", **values})
    return encoder.transform(rows, today=date(2026, 1, 11))[
        :, [c.source for c in encoder.columns].index(name)
    ]


def test_spellings_of_a_level_share_its_code_and_the_rest_are_pooled():
    encoder = fit()
    shops = [1, 1.0, "1", "01", "1.0", " KÖLN", "Ko\u0308ln", "rare", "new", None, " "]
    assert encoder.columns[2].levels == ("1", "Köln", POOLED)
    np.testing.assert_array_equal(column(encoder, "shop", shop=shops), [0] * 5 + [1, 1, 2, 2, np.nan, np.nan])
    assert encoder.unseen(pd.DataFrame({"shop": shops})) == {"shop": 2}


@pytest.mark.parametrize(
    ("trained", "codes"),
    [
        (["EU", "NA"], [1, 1, 0]),
        (["EU", None], [np.nan, np.nan, 0]),
        (["EU", "NA", None, "EU"], [1, np.nan, 0]),
    ],
)
def test_na_and_an_empty_cell_are_alike_unless_training_had_both(trained, codes):
    encoder = fit(FRAME.assign(shop=trained * (40 // len(trained))))
    np.testing.assert_array_equal(column(encoder, "shop", shop=["NA", None, "EU"]), codes)


def test_the_stored_form_never_changes():
    plain = {"levels": None, "gap_level": None}
    stored = {
        "anchor": "sent",
        "columns": [
            {"name": "age", "source": "age", "type": "number", **plain},
            {"name": "days since seen", "source": "seen", "type": "date", **plain},
            {
                "name": "shop",
                "source": "shop",
                "type": "category",
                **plain,
                "levels": ["1", "Köln", "(other)"],
            },
        ],
    }
    assert fit(date="sent").to_dict() == stored
    assert Encoder.from_dict(stored) == fit(date="sent")


def test_a_returning_customers_own_label_is_not_stored():
    frame = FRAME.assign(customer=[f"c{n}" for n in range(12)] + ["regular"] * 28)
    assert fit(frame, id="customer").columns[2].levels == ("1", POOLED)


def test_numbers_that_no_model_can_use_are_missing():
    ages = [1.5, np.inf, -np.inf, 1e300, None]
    np.testing.assert_array_equal(column(fit(), "age", age=ages), [1.5, *[np.nan] * 4])


def test_a_date_is_the_days_before_the_rows_date_else_before_today():
    encoder = fit(date="sent")
    assert list(column(encoder, "seen", sent=["2026-01-03", None])) == [2, 10]
    assert list(column(encoder, "seen", seen=["2026-01-10 23:59"])) == [1]
    next_year = FRAME.assign(seen=FRAME["seen"] + pd.Timedelta(days=365), sent="2027-03-01")
    np.testing.assert_array_equal(encoder.transform(next_year), encoder.transform(FRAME))


def test_in_training_the_days_before_a_missing_or_impossible_date_are_unknown():
    encoder = fit(date="sent")
    sent = pd.to_datetime(["2026-01-03", None, "1900-01-01", "2026-02-01"])
    rows = pd.DataFrame({"age": 1, "shop": 1, "seen": "2026-01-01", "sent": sent})
    matrix = encoder.transform(rows.assign(**{EXPORT_DAY: day_number(date(2026, 1, 11))}))
    np.testing.assert_array_equal(matrix[:, 1], [2, np.nan, np.nan, np.nan])


def test_without_a_date_column_a_date_is_itself():
    assert list(column(fit(), "seen", seen=["1970-01-03", "1969-12-31 12:00"])) == [2, -1]


@given(st.lists(st.integers(0, 39), max_size=8))
def test_a_row_does_not_depend_on_its_batch_or_on_headers(rows):
    encoder = fit(date="sent")
    stored = Encoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    batch = FRAME.iloc[rows, ::-1].rename(columns=lambda name: f" {name.upper()}")
    np.testing.assert_array_equal(stored.transform(batch), encoder.transform(FRAME)[rows])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("age", "secret"),
        ("age", [1]),
        ("age", pd.Timestamp(0)),
        ("shop", {"a": 1}),
        ("seen", 12.5),
        ("seen", "secret"),
    ],
)
def test_a_value_of_the_wrong_type_names_its_field_only(name, value):
    with pytest.raises(InputError, match=f"Column '{name}'") as caught:
        column(fit(), name, **{name: [value]})
    assert "secret" not in str(caught.value)


def test_a_missing_feature_is_an_error():
    with pytest.raises(InputError, match="no column 'age'"):
        fit().transform(FRAME.drop(columns="age"))
