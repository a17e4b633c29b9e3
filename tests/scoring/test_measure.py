import json
import os
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from champions import ARMS, MONEY, customers, make_project, trained
from hypothesis import given
from hypothesis import strategies as st
from planted import Planted, planted_units, score_table
from projects import edit_params, liftgate

from liftgate import InputError, assign, measure, simulate
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.project import Project

PRICES = {"value": 30, "cost": {"a": 0.2, "b": 1.0}, "redemption_cost": 2}


def campaign(rows=3000, seed=0, effect=1, **options):
    """Scores, each unit's outcome, and each arm's true profit on the rows that it was sent to."""
    units = planted_units(rows, "ab", seed)
    scores = score_table(
        Planted(("a", "b")), units, campaign=str(seed), **PRICES, **options or {"holdback": 0.2}
    )
    got = {arm: scores["assigned_arm"] == arm for arm in "ab"}
    lift = effect * sum(units[f"effect_{arm}"] * got[arm] for arm in "ab")
    y = 1 * (np.random.default_rng([seed, 1]).random(rows) < units["base"] + lift)
    net = {
        arm: (30 * lift - PRICES["cost"][arm] - 2 * (units["base"] + lift))[got[arm]].sum() for arm in "ab"
    }
    return scores, pd.DataFrame({"id": units["id"], "y": y}), net


SCORES, OUTCOMES, TRUTH = campaign()


@pytest.mark.parametrize(
    ("options", "effect"),
    [({}, 1), ({"explore": 0.3}, 0), ({"explore": 0.2, "holdback": 0.1, "budget": 600}, 1)],
)
def test_the_profit_is_that_of_the_rows_sent_within_its_error(options, effect):
    errors = []
    for seed in range(40):
        scores, outcomes, truth = campaign(2000, seed, effect, **options)
        found = measure(scores, outcomes, **PRICES)
        assert found.profit == pytest.approx(sum(part.profit for part in found.by_arm.values()))
        assert found.sent == (scores["assigned_arm"] != "control").sum()
        if effect:  # the model knows the truth
            assert {arm: part.forecast for arm, part in found.by_arm.items()} == pytest.approx(truth)
        errors.append((found.profit - sum(truth.values())) / found.profit_se)
    assert abs(np.mean(errors)) < 3.5 / np.sqrt(40)
    assert np.std(errors) == pytest.approx(1, abs=3.5 / np.sqrt(80))


def test_a_plain_trial_gives_the_difference_of_means():
    sent = assign(pd.DataFrame({"id": range(4000)}), "id", {"control": 0.25, "mail": 0.75})
    got = sent["assigned_arm"] == "mail"
    y = np.random.default_rng(0).normal(2 * got, 5)
    found = measure(sent, sent[["id"]].assign(spend=y), value=2, cost=0.5)
    assert found.profit == pytest.approx(3000 * (2 * (y[got].mean() - y[~got].mean()) - 0.5))
    assert found.profit_se == pytest.approx(
        6000 * np.sqrt(y[got].var() / 3000 + y[~got].var() / 1000), rel=0.03
    )
    assert found.forecast is None
    assert measure(sent, sent[["id"]].assign(churn=y), lower_is_better=True).profit < 0


def test_whole_clusters_widen_the_error_unasked():
    units = pd.DataFrame({"id": range(4000), "store": np.arange(4000) % 40})
    sent = assign(units, "id", {"control": 0.5, "mail": 0.5}, cluster="store")
    outcomes = units[["id"]].assign(y=np.random.default_rng(0).normal(size=40)[units["store"]])
    assert measure(sent, outcomes).profit_se > 8 * measure(sent.iloc[:, :-1], outcomes).profit_se


def test_a_guardrail_is_measured_and_its_price_is_paid():
    got = SCORES["assigned_arm"] != "control"
    outcomes = OUTCOMES.assign(left=np.random.default_rng(2).random(3000) < 0.02 + 0.1 * got)
    watched = measure(SCORES, outcomes, guardrails="left", **PRICES)
    rise = watched.guardrails["left"]
    assert rise.estimate == pytest.approx(0.1 * got.sum(), abs=3 * rise.se)
    assert rise.per_treated.estimate == pytest.approx(rise.estimate / got.sum())
    priced = measure(SCORES, outcomes, guardrails={"left": {"cost": 50}}, **PRICES)
    assert priced.profit == pytest.approx(watched.profit - 50 * rise.estimate)
    assert priced.profit_se == pytest.approx(np.hypot(watched.profit_se, 50 * rise.se), rel=0.15)


@given(
    seed=st.integers(0, 1000), spell=st.sampled_from([int, float, str, " {:07}".format]), money=st.booleans()
)
def test_an_export_of_orders_gives_what_a_row_for_everyone_does(seed, spell, money):
    random = np.random.default_rng(seed)
    buyers = OUTCOMES.query("y == 1")["id"]
    ids = np.concatenate([buyers, buyers[::3], 10_000 + np.arange(50)])
    orders = pd.DataFrame({"id": ids, "y": random.lognormal(3, 1, len(ids)) if money else 1})
    tidy = orders.groupby("id")["y"].agg("sum" if money else "max").reindex(OUTCOMES["id"], fill_value=0)
    export = orders.sample(frac=1, random_state=seed).assign(id=lambda frame: frame["id"].map(spell))
    found = measure(SCORES, export, absent="zero")
    assert found.profit == pytest.approx(measure(SCORES, tidy.reset_index()).profit)
    assert "50 of the outcomes'" in str(found)


def test_ids_that_differ_only_in_case_stay_apart():
    def named(frame):
        return frame.assign(id=[f"{'cC'[number % 2]}{number // 2}" for number in frame["id"]])

    found = measure(named(SCORES), named(OUTCOMES).query("y == 1"), absent="zero")
    assert found.profit == pytest.approx(measure(SCORES, OUTCOMES).profit)


def test_empty_cells_of_a_left_join_are_zeros_and_a_few_lost_ones_are_left_out():
    whole = measure(SCORES, OUTCOMES)
    assert measure(SCORES, OUTCOMES.replace({"y": {0: np.nan}}), absent="zero").profit == whole.profit
    gappy = measure(SCORES, OUTCOMES.assign(y=OUTCOMES["y"].mask(OUTCOMES["id"] % 200 == 0)))
    assert gappy.profit == pytest.approx(whole.profit, abs=whole.profit_se / 2)
    assert "too few to matter" in str(gappy)


@pytest.mark.parametrize(
    ("scores", "outcomes", "options", "message"),
    [
        (score_table(Planted(), planted_units(50)), OUTCOMES, {}, "--holdback"),
        (SCORES, OUTCOMES.query("y == 1"), {}, "--absent zero"),
        (
            SCORES,
            OUTCOMES[SCORES["assigned_arm"] != "control"],
            {"absent": "zero"},
            "none of the .* 'control'",
        ),
        (SCORES, OUTCOMES.assign(id=-OUTCOMES["id"]), {"absent": "zero"}, "this campaign's export"),
        (SCORES, OUTCOMES.assign(y=OUTCOMES["y"].mask(OUTCOMES["id"] % 5 == 0)), {}, "enough to bias"),
        (SCORES, pd.concat([OUTCOMES.assign(y=OUTCOMES["y"] * OUTCOMES["id"])] * 2), {}, "may be copies"),
        (SCORES, OUTCOMES.assign(spend=1), {}, "Which column is the outcome"),
        (SCORES, OUTCOMES.replace({"y": {0: "left", 1: "stayed"}}), {}, "Which outcome is the event"),
        (SCORES.drop(columns="id"), OUTCOMES, {"outcome": "y"}, "joined by id"),
        (SCORES.assign(assigned_arm="a"), OUTCOMES, {}, "as they were written"),
        (SCORES[SCORES["assigned_arm"] != "control"], OUTCOMES, {}, "at least 2 of each"),
        (pd.concat([SCORES, campaign(seed=1)[0]]), OUTCOMES, {}, "one campaign at a time"),
        (SCORES, OUTCOMES[:0], {}, "no rows"),
    ],
)
def test_an_open_meaning_is_refused(scores, outcomes, options, message):
    with pytest.raises(InputError, match=message):
        measure(scores, outcomes, **options)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project that has sent a list with a holdback, and an export of its buyers."""
    monkeypatch.chdir(tmp_path)
    make_project(tmp_path, **MONEY | {"value": "margin"})
    people = customers().assign(margin=lambda frame: 20 + frame["orders"])
    pd.concat([people, people[:5]]).to_csv("customers.csv", index=False)
    liftgate(
        tmp_path, "score", "customers.csv", "--out", "scores.csv", "--holdback", 0.2, "--campaign", "may"
    )
    people.query("age % 3 == 0")[["customer_id"]].assign(purchased="yes").to_csv("orders.csv", index=False)
    return tmp_path


def measured(root, *options, status=0):
    return liftgate(root, "measure", "scores.csv", "orders.csv", "--absent", "zero", *options, status=status)


def test_the_command_gives_what_python_does_in_the_money_of_the_scoring(root):
    edit_params(root, targeting={"value": 1})
    found, people = json.loads(measured(root, "--json").out), pd.read_csv("customers.csv")
    money = MONEY | {"value": "margin"}
    scores = trained().predict(people, holdback=0.2, campaign="may", **money).join(people["margin"])
    expected = measure(scores, pd.read_csv("orders.csv"), absent="zero", **money)
    for name in ("profit", "profit_se", "forecast"):
        assert found[name] == pytest.approx(expected[name], rel=1e-5)
    totals = json.loads(Path("scores.csv.manifest.json").read_text())["totals"]
    assert (found["sent"], found["forecast"]) == pytest.approx((totals["treated"], totals["net_value"]))


@pytest.mark.parametrize("name", ["may.csv", "may.parquet"])
def test_the_saved_file_trains_beside_the_pilot_with_the_features_as_scored(root, name):
    edit_params(root, data={"campaign": "month", "date": "sent"})
    pilot = simulate(3000, arms=ARMS, first_id=50_000).frame
    pilot.assign(month="pilot", sent=date.today() - timedelta(40)).to_csv("pilot.csv", index=False)
    assert "does not match it" in measured(root, "--save", name).err
    edit_params(root, data={"path": "may.*"})
    assert "does not match it" not in measured(root, "--save", name).err
    params = Project.at(root).params.data
    table = read_training([root / "pilot.csv", root / name], params, as_of=date.today()).frame
    data = as_experiment(table, params)
    may, people = data.frame[3000:].set_index("customer_id"), customers().set_index("customer_id")
    may = may.set_axis(may.index.astype(int)).sort_index()
    numbers = list(people.select_dtypes("number"))
    np.testing.assert_array_equal(may[numbers], people[numbers])
    assert may["purchased"].tolist() == (people["age"] % 3 == 0).tolist()
    assert set(may["month"]) == {"may"}
    assert data.design.targeted.tolist() == [False] * 3000 + [True] * 2000
    assert (may["arm"] != "control").sum() == (pd.read_csv("scores.csv")["assigned_arm"] != "control").sum()


def test_nothing_is_saved_from_a_changed_input_or_over_another_file(root):
    before = Path("customers.csv").read_bytes()
    assert "holds something else" in measured(root, "--save", "customers.csv", status=2).err
    assert Path("customers.csv").read_bytes() == before
    pd.read_csv("customers.csv").assign(orders=0).to_csv("customers.csv", index=False)
    assert "has changed since it was scored" in measured(root, "--save", "may.csv", status=2).err
    assert not Path("may.csv").exists()


def test_scores_that_lost_rows_and_outcomes_of_another_kind_are_refused(root):
    pd.read_csv("orders.csv").assign(purchased=2.5).to_csv("orders.csv", index=False)
    assert "yes or no" in measured(root, status=2).err
    pd.read_csv("scores.csv")[10:].to_csv("scores.csv", index=False)
    assert "biases" in measured(root, status=2).err


def test_outcomes_wait_for_their_window(root):
    edit_params(root, data={"date": "sent", "outcome_window_days": 14})
    assert f"from {date.today() + timedelta(14)} on" in measured(root, status=2).err
    os.utime("orders.csv", ((datetime.now() + timedelta(14)).timestamp(),) * 2)
    assert "earned" in measured(root).out


def test_a_first_experiment_needs_no_project_and_saves_its_ripe_rows(tmp_path):
    people = customers().assign(sent=np.where(np.arange(2000) < 1500, "2025-01-01", str(date.today())))
    people.to_csv(tmp_path / "people.csv", index=False)
    words = np.where(people["orders"] > 2, "stayed", "left")
    people[["customer_id"]].assign(status=words).to_csv(tmp_path / "status.csv", index=False)
    shares = ("--allocation", "control=0.5", "--allocation", "mail=0.5")
    liftgate(tmp_path, "assign", "people.csv", "--id", "customer_id", *shares, "--out", "sent.csv")
    liftgate(tmp_path, "measure", "sent.csv", "status.csv", "--event", "left", "--save", "first.csv")
    assert pd.read_csv(tmp_path / "first.csv")["status"].tolist() == words.tolist()
    roles = ("--treatment", "assigned_arm", "--outcome", "status", "--event", "left", "--date", "sent")
    liftgate(tmp_path, "init", ".", "--data", "first.csv", *roles, "--outcome-window", 7)
    said = liftgate(tmp_path, "measure", "sent.csv", "status.csv", "--save", "ripe.csv").err
    assert "500 rows were under 7 days old" in said
    assert len(pd.read_csv(tmp_path / "ripe.csv")) == 1500
