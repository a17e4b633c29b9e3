import csv
import hashlib
import json
import pickle
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from champions import (
    ARMS,
    MONEY,
    assert_same_scores,
    customers,
    make_project,
    set_champion,
    set_params,
    trained,
)
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from liftgate import Experiment, UpliftModel, simulate
from liftgate.cli.score import score
from liftgate.errors import InputError
from liftgate.io.writing import inert
from liftgate.registry.record import Record
from liftgate.scoring import scan, write
from liftgate.scoring.batch import score_file


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers().to_csv("customers.csv", index=False)
    return make_project(tmp_path)


def run(*options, source="customers.csv", out="scores.csv"):
    return (
        CliRunner().invoke(score, [source, "--out", out, *map(str, options)], catch_exceptions=False).output
    )


def written(path="scores.csv"):
    return pd.read_csv(path).replace("'-10% off", "-10% off")


@pytest.mark.parametrize("dropped", [[], ["customer_id"]])
@pytest.mark.parametrize("options", [{}, {"spend": 200}, {"budget": 300, "explore": 0.2, "campaign": "may"}])
def test_a_file_in_many_batches_scores_as_predict_does(project, monkeypatch, dropped, options):
    monkeypatch.setattr(scan, "_BATCH_CELLS", 16 * 700)
    monkeypatch.setattr(write, "_BATCH_CELLS", 9000)
    frame = pd.concat([customers(), customers()[:50]], ignore_index=True).drop(columns=dropped)
    frame[frame.columns[::-1]].assign(note="extra").to_csv("list.csv", index=False)
    expected = trained().predict(frame, **MONEY, **options)
    score_file(project, Path("list.csv"), Path("scores.csv.gz"), **options)
    assert_same_scores(written("scores.csv.gz"), expected)
    frame.to_parquet("list.parquet")
    score_file(project, Path("list.parquet"), Path("scores.parquet"), **options)
    assert_same_scores(pd.read_parquet("scores.parquet"), expected)


def test_a_budget_is_met_exactly_or_the_shortfall_is_told(project):
    assert "worth treating" not in run("--budget", 1000)
    assert written()["treat"].sum() == 1000
    said = run("--budget", 2000)
    assert f"Only {written()['treat'].sum():,} units are worth treating" in said


def test_money_comes_from_todays_params_and_estimates_from_the_version(project):
    run()
    before = written()
    set_params(project.root, value=30, cost=1000)
    assert "No unit" in run()
    assert not written()["treat"].any()
    assert written()["uplift_coupon"].equals(before["uplift_coupon"])
    assert "Version 2 is not the champion" in run("--version", 2)
    assert np.allclose(
        written()["uplift_coupon"], trained(1).predict(customers())["uplift_coupon"], atol=1e-6
    )


def test_with_no_champion_the_best_arm_goes_out_at_random(project):
    set_champion(project, None)
    assert "no champion" in run("--budget", 500)
    sent = written().query("treat")
    assert (len(sent), set(sent["arm"])) == (500, {"coupon"})
    assert abs((sent.index < 1000).sum() - 250) < 4 * np.sqrt(500 * 0.25 * 0.75)


def test_ids_come_back_as_they_went_in_but_for_formulas(project):
    kept = [
        "007",
        "7",
        "12345678901234567890",
        "12345678901234567891",
        "-5",
        "+49151",
        'a,"b"',
        "x;=1",
        "NA",
        "客户",
    ]
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x"]
    customers(14).assign(customer_id=kept + formulas).to_csv("customers.csv", index=False)
    run()
    with Path("scores.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["customer_id"] for row in rows] == kept + [f"'{text}" for text in formulas]
    assert {row["arm"] for row in rows} == {"coupon", "'-10% off"}
    assert min(float(row["uplift_coupon"]) for row in rows) < 0
    run(out="scores.parquet")
    assert pd.read_parquet("scores.parquet")["customer_id"].tolist() == kept + formulas


@given(st.text("=+-@ \t1.ea("))
def test_nothing_but_a_number_is_left_to_start_like_a_formula(text):
    (safe,) = inert(pa.array([text])).to_pylist()
    assert safe in (text, f"'{text}")
    if safe.lstrip().startswith(("=", "+", "-", "@")):
        assert float(safe) == float(text)


def test_the_manifest_ties_the_files_to_the_model_and_holds_no_id(project):
    customers().assign(customer_id=lambda frame: "marker" + frame["customer_id"].astype(str)).to_csv(
        "customers.csv"
    )
    run("--spend", 150)
    text = Path("scores.csv.manifest.json").read_text()
    manifest = json.loads(text)
    for side, name in (("input", "customers.csv"), ("output", "scores.csv")):
        assert manifest[side]["sha256"] == hashlib.sha256(Path(name).read_bytes()).hexdigest()
    assert (manifest["version"], manifest["options"]["spend"]) == (1, 150)
    assert manifest["totals"]["cost"] == written().query("treat")["arm"].map(MONEY["cost"]).sum() == 150
    assert "marker" not in text


def test_it_warns_of_what_is_wrong_with_the_list_and_of_nothing_else(project):
    assert not score_file(project, Path("customers.csv"), Path("scores.csv")).notices
    frame = customers().assign(basket=lambda frame: frame["basket"] * 100, ok="yes")
    frame.loc[:9, "region"], frame.loc[:2, "ok"], frame.loc[20, "customer_id"] = "abroad", ["", "?", "no"], 30
    frame.to_csv("customers.csv", index=False)
    said = run("--eligible", "ok")
    for words in (
        "'region' 10",
        "data.drift",
        "'basket'",
        "neither yes nor no: 2",
        "repeat a 'customer_id': 1",
    ):
        assert words in said
    assert not written()["treat"][:3].any()


@pytest.mark.parametrize(
    ("source", "out", "message"),
    [
        ("customers.csv", "folder/../customers.csv", "overwrite the input"),
        ("customers.csv", "link.csv", "overwrite the input"),
        ("folder", "folder/scores.parquet", "overwrite the input"),
        ("customers.csv", "campaign.csv", "overwrite the training data"),
        ("customers.csv", "params.yaml", "End it in .csv"),
        ("customers.csv", "scores.csv/new/scores.csv", "not a folder that you may write in"),
        ("costumers.csv", "scores.csv", "Did you mean 'customers.csv'"),
        ("campaign.csv", "scores.csv", "no column 'age'"),
        ("broken.csv", "scores.csv", "'orders'"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(project, source, out, message):
    Path("link.csv").symlink_to("customers.csv")
    Path("folder").mkdir()
    Path("scores.csv").write_text("last month's")
    customers(5).drop(columns="age").to_csv("campaign.csv", index=False)
    customers(5).assign(orders=[1, 2, 3, 4, "many"]).to_csv("broken.csv", index=False)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=message):
        run(source=source, out=out)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_scores_are_not_written_where_the_next_run_would_train_on_them(project):
    project.params_file.write_text(project.params_file.read_text().replace("campaign.csv", "months/*.csv"))
    with pytest.raises(InputError, match=r"matches data\.path"):
        run(out="months/scores.csv")


def test_the_files_of_a_folder_may_store_ids_differently(project):
    Path("folder").mkdir()
    for number, ids in enumerate([[1, 2], pd.array([2**60 + 1, None]), ["007", "x"]]):
        customers(2).assign(customer_id=ids).to_parquet(f"folder/{number}.parquet")
    run(source="folder", out="scores.parquet")
    found = pd.read_parquet("scores.parquet")["customer_id"].fillna("").tolist()
    assert found == ["1", "2", str(2**60 + 1), "", "007", "x"]


def test_a_folder_scored_file_by_file_is_ranked_as_a_whole(project):
    def pickled(work, parts):
        return [pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(work))(part))) for part in parts]

    customers().to_parquet("folder", partition_cols=["region"])
    options = {"budget": 300, "explore": 0.2, "campaign": "may"}
    whole = score_file(project, Path("folder"), Path("scores.csv"), **options)
    apart = score_file(project, Path("folder"), Path("scores.csv"), map_parts=pickled, **options)
    assert (apart.output, apart.totals.treated) == (whole.output, 300)
    customers(2).assign(orders=["1", "many"]).to_parquet("folder/late.parquet")
    with pytest.raises(InputError, match=r"late\.parquet.*'many'"):
        score_file(project, Path("folder"), Path("scores.csv"), map_parts=pickled)


def test_a_list_with_no_rows_is_refused(project):
    customers()[:0].to_csv("customers.csv", index=False)
    with pytest.raises(InputError, match="no rows"):
        run()


def test_an_explored_file_joined_to_its_outcomes_trains_as_it_is(project):
    run("--budget", 400, "--explore", 0.2)
    joined = customers().merge(pd.read_csv("scores.csv")).assign(purchased=lambda frame: frame["orders"] % 2)
    data = Experiment(
        joined, treatment="assigned_arm", outcome="purchased", id="customer_id", propensity="propensity"
    )
    assert set(data.arms) == set(trained().arms)
    assert {feature.name for feature in data.features} == {feature.name for feature in trained().inputs}
    assert data.declared_propensity[:, 1:].sum() == pytest.approx((data.w > 0).sum()) == 400


@pytest.mark.parametrize(("champion", "versions"), [(2, {2}), (None, set())])
def test_scores_end_with_what_to_send_its_worth_and_the_version(project, champion, versions):
    set_champion(project, champion)
    assert "withholds 40 of the 400" in run("--budget", 400, "--holdback", 0.1)
    assert list(written())[-3:] == ["assigned_arm", "net_value", "version"]
    assert set(written()["version"].dropna()) == versions
    assert (written()["assigned_arm"] != "control").sum() == 360


def test_it_loads_none_of_the_orchestration(project):
    program = (
        "import sys; from liftgate.cli.main import liftgate;"
        "liftgate(['score', 'customers.csv', '--out', 'scores.csv'], standalone_mode=False);"
        "sys.exit(str({'mlflow', 'prefect', 'dvc', 'great_expectations', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr == "set()\n"


def test_the_manifest_records_the_day_that_date_features_count_back_from(project):
    frame = simulate(3000, arms=ARMS).frame.assign(sent=pd.Timestamp("2025-03-01"))
    days = np.random.default_rng(0).exponential(30 + 40 * frame["purchased"]).round()
    frame["last_order"] = frame["sent"] - pd.to_timedelta(days, "D")
    data = Experiment(frame, treatment="arm", outcome="purchased", id="customer_id", date="sent")
    model = UpliftModel(learners=["t"], outcomes="linear").fit(data)
    model.save(Record(project).model_folder(1))
    frame.assign(sent=frame["sent"].where(frame.index % 2 == 0)).to_csv("gaps.csv", index=False)
    frame.drop(columns="sent").to_csv("undated.csv", index=False)
    expected, day = model.estimate(frame).baseline, date(2025, 3, 1)
    for name in ("gaps.csv", "undated.csv"):
        assert score_file(project, Path(name), Path("scores.csv"), today=day).today == day
        np.testing.assert_allclose(written()["baseline"], expected, atol=1e-6)
        assert score_file(project, Path(name), Path("scores.csv")).today > day
        assert written()["baseline"].mean() > expected.mean() + 0.1


@pytest.mark.parametrize("header", ["Customer Id", "CustomerID", "customer.id"])
def test_the_id_is_found_however_its_words_are_joined(project, header):
    frame = pd.concat([customers(200)] * 2, ignore_index=True)
    respelled = frame.rename(columns={"customer_id": header})
    respelled.to_csv("twice.csv", index=False)
    score_file(project, Path("twice.csv"), Path("scores.csv"))
    for scores in (pd.read_csv("scores.csv"), trained().predict(respelled)):
        assert scores["customer_id"].tolist() == frame["customer_id"].tolist()
        assert scores.groupby("customer_id")["treat"].sum().max() == 1
