import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import Planted, planted_units, score_table

from liftgate.errors import InputError
from liftgate.params.targeting import TargetingParams
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder

ONE, TWO = Planted(), Planted(("a", "b"))


def test_columns_and_rows_come_in_order_on_the_frames_index():
    units = planted_units(50, "ab").sample(frac=1, random_state=0)
    scores = score_table(TWO, units)
    assert list(scores) == [
        *("id", "arm", "uplift", "uplift_a", "uplift_b", "baseline", "segment", "supported", "rank", "treat"),
        *("assigned_arm", "net_value", "version"),
    ]
    assert scores["assigned_arm"].equals(scores["arm"].where(scores["treat"], "control"))
    assert scores["version"].isna().all()
    assert scores.index.equals(units.index)
    assert scores["id"].equals(units["id"])
    assert scores["uplift"].equals(units[["effect_a", "effect_b"]].max(axis=1))
    assert scores["rank"].equals(scores["uplift"].rank(ascending=False).astype(int))
    assert scores["treat"].equals(scores["uplift"] > 0)


@pytest.mark.parametrize("options", [{}, {"budget": 5, "spend": 3, "cost": 1, "explore": 0.2}])
def test_no_rows_give_no_scores(options):
    assert score_table(TWO, planted_units(0, "ab"), **options).empty


def test_net_value_chooses_the_arm_and_the_order():
    units = planted_units(2000, "ab").assign(margin=lambda frame: 10 + frame["id"] % 40)
    money = {"value": "margin", "cost": {"a": 0.1, " B": 0.6}, "redemption_cost": {"a": 2, "b": 0}}
    scores = score_table(TWO, units, budget=300, **money)
    net = pd.DataFrame(
        {
            "a": units.eval("margin * effect_a - 0.1 - 2 * (base + effect_a)"),
            "b": units.eval("margin * effect_b - 0.6"),
        }
    )
    np.testing.assert_allclose(scores["net_value"], net.max(axis=1))
    assert scores["arm"].tolist() == net.idxmax(axis=1).tolist()
    assert set(scores.index[scores["treat"]]) == set(net.max(axis=1).nlargest(300).index)


def test_those_who_stay_redeem_when_the_outcome_is_churn():
    units = pd.DataFrame({"base": [0.9, 0.2], "effect_a": 0.1})
    scores = score_table(Planted(lower_is_better=True), units, value=10, redemption_cost=2)
    assert scores["treat"].tolist() == [True, False]  # 1 − 2 × 0.2, and 1 − 2 × 0.9
    with pytest.raises(InputError, match="redemption"):
        score_table(Planted(lower_is_better=True, binary=False), units, redemption_cost=2)


@given(budget=st.integers(0, 300), seed=st.integers(0, 100))
def test_a_budget_is_filled_by_those_who_may_and_should_be_treated(budget, seed):
    units = planted_units(300, seed=seed).assign(
        overlap=lambda frame: frame["id"] % 7 > 0, ok=lambda frame: frame["id"] % 3 > 0
    )
    scores = score_table(ONE, units, budget=budget, eligible="ok")
    expected = units.query("overlap and ok and effect_a > 0").nlargest(budget, "effect_a")
    assert set(scores.index[scores["treat"]]) == set(expected.index)
    assert scores["treat"].equals(scores["rank"] <= len(expected))
    assert sorted(scores["rank"]) == list(range(1, 301))


@pytest.mark.parametrize("dropped", [[], ["id"]])
@pytest.mark.parametrize(
    "options", [{"budget": 100}, {"spend": 1, "cost": 0.01}, {"budget": 100, "explore": 0.3}]
)
def test_ties_do_not_follow_row_order(dropped, options):
    units = planted_units(1000).round(2).assign(effect_a=0.1).drop(columns=dropped)
    scores = score_table(ONE, units, **options)
    assert scores["treat"].sum() == 100
    assert abs(scores["treat"][:500].sum() - 50) < 4 * 5
    assert score_table(ONE, units.sample(frac=1, random_state=1), **options).sort_index().equals(scores)
    assert (score_table(Planted(seed=1), units, **options)["treat"] & scores["treat"]).sum() < 30


@pytest.mark.parametrize("spell", [float, str, "{:08}".format])
def test_ties_fall_alike_however_the_id_was_read(spell):
    units = planted_units(200).assign(effect_a=0.1)
    respelt = units.assign(id=units["id"].map(spell))
    assert score_table(ONE, respelt)["rank"].equals(score_table(ONE, units)["rank"])


@given(st.lists(st.text("aé中0-", min_size=1, max_size=20), min_size=1, max_size=30, unique=True))
def test_text_ids_tie_alike_whatever_their_neighbours(ids):
    units = pd.DataFrame({"id": [f"c{name}" for name in ids], "effect_a": 0.1, "base": 0.5})
    assert score_table(ONE, units[::-1]).sort_index().equals(score_table(ONE, units))
    assert score_table(ONE, pd.concat([units, units[::-1]]))["treat"].sum() == len(ids)


def test_a_unit_listed_twice_gets_one_coupon_and_its_opt_out_holds():
    units = pd.DataFrame(
        {
            "id": ["x", "x ", "y", "y", "X", "7", "007", None, None],
            "effect_a": [0.1, 0.2, 0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1],
            "ok": [1, 1, 1, 0, 1, 1, 1, 1, 1],
            "base": 0.5,
        }
    )
    assert score_table(ONE, units, eligible="ok")["treat"].tolist() == [0, 1, 0, 0, 1, 1, 1, 1, 1]


def test_only_a_clear_yes_opts_in():
    yes, other = (
        ["yes", " TRUE", "Y", 1, 1.0, True],
        ["no", 0, None, np.nan, "", "n/a", "opted out", 2, -1, 0.5],
    )
    units = pd.DataFrame({"ok": yes + other, "effect_a": 0.1, "base": 0.5})
    assert score_table(ONE, units, eligible="ok")["treat"].tolist() == [True] * len(yes) + [False] * len(
        other
    )


def test_a_unit_of_unknown_value_ranks_last():
    units = pd.DataFrame({"worth": [np.nan, 5, np.inf, 1], "effect_a": [0.9, 0.1, 0.9, -0.1], "base": 0.5})
    scores = score_table(ONE, units, value="worth")
    assert scores["treat"].tolist() == [False, True, False, False]
    assert scores["rank"][[1, 3]].tolist() == [1, 2]
    assert scores["net_value"].isna().tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("lower_is_better", "unmoved"),
    [(False, ["sure_thing", "lost_cause"]), (True, ["lost_cause", "sure_thing"])],
)
def test_segments_follow_the_thresholds_and_not_the_other_rows(lower_is_better, unmoved):
    model = Planted(lower_is_better=lower_is_better)
    units = pd.DataFrame({"effect_a": [0.1, -0.1, 0.01, -0.01], "base": [0.5, 0.5, 0.55, 0.25]})
    expected = ["persuadable", "sleeping_dog", *unmoved]
    assert [score_table(model, units[row : row + 1])["segment"].item() for row in range(4)] == expected
    strict = score_table(model, units, uplift_threshold=0.2, baseline_threshold=0.1)
    assert set(strict["segment"]) == {unmoved[0]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spend": 10}, "every arm is free"),
        ({"cost": {"a": 1, "bb": 2}}, "no cost for 'b'"),
        ({"cost": -1}, "negative"),
        ({"value": -3}, "above 0"),
        ({"value": "margin"}, "no column 'margin'"),
        ({"eligible": "consent"}, "no column 'consent'"),
        ({"budgte": 3}, "Did you mean 'budget'"),
        ({"eligible": ""}, "Name a column"),
        ({"campaign": "may"}, "share to explore"),
        ({"explore": 20}, "at most 1"),
        ({"holdback": 1}, "below 1"),
        ({"holdback": 0}, "above 0"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        score_table(TWO, planted_units(5, "ab"), **options)


@pytest.mark.parametrize(
    "limits",
    [
        {"budget": 2000},
        {"budget": 400},
        {"budget": 2000, "value": "worth"},
        {"spend": 2000},
        {"spend": 2000, "budget": 2500},
    ],
)
def test_small_requests_use_up_the_limits_over_an_audience(limits):
    money = {"value": 30, "cost": {"a": 0.2, "b": 1}, "redemption_cost": 0.5} | limits
    responder = Responder(Policy(TWO, TargetingParams(audience=20_000, **money)))
    units = planted_units(20_000, "ab", seed=5).assign(worth=30.0)
    answers = pd.concat(responder.answer(units[start : start + 400]) for start in range(0, 20_000, 400))
    sent = answers[answers["treat"]]
    cost = sent["arm"].map(money["cost"]) + 0.5 * (sent["baseline"] + sent["uplift"])
    used = max(len(sent) / limits.get("budget", np.inf), cost.sum() / limits.get("spend", np.inf))
    assert used == pytest.approx(1, abs=0.2)
    alone = [responder.answer(units[row : row + 1])["treat"].item() for row in range(40)]
    assert alone == answers["treat"][:40].tolist()


def test_one_request_never_exceeds_the_budget():
    responder = Responder(Policy(ONE, TargetingParams(budget=100, audience=200)))
    units = planted_units(2000)
    assert responder.answer(units).equals(score_table(ONE, units, budget=100))
