"""What a cell means is pinned in training: the rows around it can get it refused, but never change it."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from fitted import quick

from liftgate import Experiment, UpliftModel
from liftgate.cli.options import as_reading
from liftgate.errors import InputError
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.experiment.pinning import pin_columns
from liftgate.io.read import read_batches
from liftgate.io.schema import Schema
from liftgate.params.data import Reading, Roles
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder
from liftgate.serving.protocol import CSV, JSON, respond

ROLES = {"treatment": "arm", "outcome": "y"}
TYPES = {"paid": "number", "visits": "number", "joined": "date"}
EUROPE, AMERICA = (".,", "%d/%m/%Y"), (",.", "%m/%d/%Y")


def customers(rows, seed):
    """Half of the amounts are whole, and many days are under 13, so that many cells are ambiguous."""
    random = np.random.default_rng(seed)
    paid = random.integers(1000, 9000, rows) + random.choice([0, 0.5], rows)
    joined = pd.Timestamp("2018-01-01") + pd.to_timedelta(random.integers(0, 2000, rows), "D")
    arm = random.integers(0, 2, rows)
    y = (arm * (paid / 2000 + (joined.year - 2018)) + random.normal(size=rows)).to_numpy().round()
    return pd.DataFrame(
        {
            "paid": paid,
            "visits": random.integers(0, 9, rows),
            "joined": joined,
            "arm": arm,
            "y": y.astype(int),
        }
    )


def written(frame, style):
    marks = str.maketrans(",.", style[0])
    spell = lambda value: f"{value:,}".removesuffix(".0").translate(marks)  # noqa: E731
    joined = frame["joined"].dt.strftime(style[1])
    return frame.assign(paid=frame["paid"].map(spell), visits=frame["visits"].map(spell), joined=joined)


def pinned(frame, folder, **saving):
    frame.to_csv(folder / "train.csv", index=False, **saving)
    return pin_columns([folder / "train.csv"], Roles(**ROLES), Reading(), "train.csv").data


def from_file(frame, folder, reading, **saving):
    frame.to_csv(folder / "next.csv", index=False, **saving)
    return pd.concat(read_batches(folder / "next.csv", TYPES, reading, 1000))


@pytest.mark.parametrize(("style", "other"), [(EUROPE, AMERICA), (AMERICA, EUROPE)])
@pytest.mark.parametrize("source", ["file", "frame"])
def test_a_row_scores_the_same_alone_and_in_any_company(tmp_path, style, other, source):
    text = written(customers(600, 0), style)
    if source == "file":
        params = pinned(text, tmp_path, sep=";")
        data = as_experiment(
            read_training([tmp_path / "train.csv"], params, as_of=date(2026, 1, 1)).frame, params
        )
    else:
        data = Experiment(text, **ROLES)
    quick(learners="t").fit(data).save(tmp_path / "model")
    model = UpliftModel.load(tmp_path / "model")
    responder = Responder(Policy(model, TargetingParams()), model.reading)

    def served(body, media_type):
        return [
            row["uplift"] for row in json.loads(respond(responder, body.encode(), media_type))["predictions"]
        ]

    ways = (
        lambda rows: model.predict(rows)["uplift"],
        lambda rows: model.estimate(rows).uplift[:, 0],
        lambda rows: model.predict(from_file(rows, tmp_path, model.reading))["uplift"],
        lambda rows: served(rows.to_csv(index=False, sep=";"), CSV),
        lambda rows: served(json.dumps({"instances": rows.to_dict("records")}), JSON),
    )
    later = customers(40, 1).assign(visits=lambda rows: rows["visits"] * 500)  # training had only digits
    truth, random = model.predict(later)["uplift"].to_numpy(), np.random.default_rng(2)
    for size in (1, 1, 1, 1, 2, 3, 40):
        rows = random.choice(40, size, replace=False)
        for way in ways:
            np.testing.assert_allclose(way(written(later.iloc[rows], style)), truth[rows], atol=1e-4)
    for way in ways:
        with pytest.raises(InputError, match=r"could mean two .* training"):
            way(written(later, other))


@pytest.mark.parametrize(
    ("column", "cells", "values"),
    [
        ("paid", ["1234.56", "7", "0.125"], [1234.56, 7, 0.125]),
        ("paid", [1.234, "8.500", None], [1.234, 8500, np.nan]),
        ("joined", ["2024-02-01"], [np.datetime64("2024-02-01")]),
        ("joined", ["01/31/2024"], [np.datetime64("2024-01-31")]),
    ],
)
def test_cells_with_one_meaning_keep_it_whatever_is_pinned(column, cells, values):
    reading = Experiment(written(customers(200, 0), EUROPE), **ROLES).reading
    parsed = Schema(TYPES, reading).parse(pd.DataFrame({column: cells}))
    np.testing.assert_array_equal(parsed[column].to_numpy(), values)


def test_an_option_reads_a_file_in_another_notation(tmp_path):
    params, later = pinned(written(customers(200, 0), EUROPE), tmp_path), customers(40, 1)
    reading = as_reading({"decimal": ".", "date_format": AMERICA[1]}, params)
    found = from_file(written(later, AMERICA), tmp_path, reading)
    pd.testing.assert_frame_equal(found, later[list(TYPES)], check_dtype=False)


def test_training_follows_a_later_file_that_proves_another_notation(tmp_path):
    params, later = pinned(written(customers(200, 0), EUROPE), tmp_path), customers(40, 1)
    written(later, AMERICA).to_csv(tmp_path / "july.csv", index=False)
    found = read_training([tmp_path / "july.csv"], params, as_of=date(2026, 1, 1)).frame
    pd.testing.assert_frame_equal(found[list(TYPES)], later[list(TYPES)], check_dtype=False)


def test_plain_numbers_keep_their_point_and_survive_a_european_spreadsheet(tmp_path):
    params = pinned(customers(200, 0), tmp_path)
    assert (params.decimal_marks, params.date_orders) == ({}, {})
    later = customers(2, 1).assign(paid=[1.125, 2.5])
    for saving in ({}, {"sep": ";", "decimal": ","}):
        assert list(from_file(later, tmp_path, params, **saving)["paid"]) == [1.125, 2.5]
    assert list(from_file(later.assign(visits="1,200"), tmp_path, params)["visits"]) == [1200, 1200]


@pytest.mark.parametrize("word", ["\\N", "NULL", "NA", "-", "(null)"])
@pytest.mark.parametrize("source", ["file", "frame"])
def test_a_word_for_null_names_no_unit_campaign_or_numeric_arm(tmp_path, word, source):
    roles, frame = {**ROLES, "id": "who", "cluster": "home", "campaign": "wave"}, customers(200, 0)
    frame = frame.assign(who=frame.index, home=frame.index // 2, wave=frame.index % 2)
    names = ["arm", "who", "home", "wave"]
    frame[names] = frame[names].astype(str)
    frame.loc[:49, names] = word
    if source == "file":
        frame.to_csv(path := tmp_path / "a.csv", index=False)
        params = pin_columns([path], Roles(**roles), Reading(), "a.csv").data
        data = as_experiment(read_training([path], params, as_of=date(2026, 1, 1)).frame, params)
    else:
        data = Experiment(frame, **roles)
    assert (data.arms, (data.w < 0).sum()) == (("0", "1"), 50)
    assert data.frame[names[1:]].isna().sum().tolist() == [50] * 3
    assert len(set(data.unit_hashes)) == 50 + 75


@pytest.mark.parametrize(
    ("control", "treated", "word"),
    [
        ("0%", "10%", "NA"),
        ("0", "$5", "N/A"),
        ("0", "2,5", "NA"),
        ("control", "sms", "#N/A"),
        ("a", "b", "NULL"),
    ],
)
def test_a_word_for_null_is_no_arm_among_amounts_or_names(control, treated, word):
    frame = customers(90, 0).assign(arm=[control, treated, word] * 30)
    data = Experiment(frame, control=control, **ROLES)
    assert (data.arms, (data.w < 0).sum()) == ((control, treated), 30)


def test_rows_to_score_whose_id_is_a_word_for_null_are_not_one_customer():
    model = quick(learners="t").fit(Experiment(customers(600, 0).assign(who=range(600)), id="who", **ROLES))
    scores = model.predict(customers(1, 1).iloc[[0] * 6].assign(who=["\\N", "\\N", "NULL", "NULL", "a", "a"]))
    assert scores["treat"].sum() == 5


@pytest.mark.parametrize(
    ("labels", "arms"),
    [
        (["None", "NA", "mail"], ("None", "mail", "NA")),
        (["None", "10", "20"], ("None", "10", "20")),
        (["0", "1", "None"], ("0", "1")),
        (["FALSE", "TRUE", "NA"], ("FALSE", "TRUE")),
        (["control", "mail", "\\N"], ("control", "mail")),
    ],
)
def test_which_words_are_arms(labels, arms):
    assert Experiment(customers(90, 0).assign(arm=labels * 30), **ROLES).arms == arms
