"""Propensities by campaign and period, and support by arm, as checks, model and evaluation see them."""

import numpy as np
import pandas as pd
import pytest
from checked import alarms, findings
from fitted import NAMES, experiment, quick, units
from gated import gate
from hypothesis import given, settings
from hypothesis import strategies as st

from liftgate import UpliftModel, evaluate
from liftgate.causal.nuisance import cross_fit_nuisance
from liftgate.errors import InputError

START = pd.Timestamp("2026-01-01")


def linear():
    return quick(propensity="linear", outcomes="linear", effects="linear")


def assert_holds(interval, truth):
    assert abs(interval.estimate - truth) < 3 * interval.se


def campaign(month, arms, level=0.0, rows=1_500):
    """A coupon adds 1 + x0 to the outcome, and an SMS 2."""
    frame, random = units(rows, seed=month)
    w = random.choice(["control", *arms], rows)
    effect = (w == "coupon") * (1 + frame.x0) + (w == "sms") * 2
    sent = START + pd.DateOffset(months=month)
    return frame.assign(w=w, y=level + frame.x1 + effect + random.normal(size=rows), month=month, sent=sent)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 999),
    arms=st.integers(2, 3),
    lacking=st.integers(0, 2),
    kind=st.sampled_from(["level", "range", "missing"]),
    design=st.sampled_from(["randomized", "observational"]),
)
def test_checks_model_and_evaluation_agree_on_the_supported_rows(seed, arms, lacking, kind, design):
    frame, random = units(1_500, seed)
    w, lacking = random.integers(0, arms, 1_500), lacking % arms
    inside = (frame.x0 > np.sort(frame.x0)[-81]).to_numpy()
    w[inside & (w == lacking)] = (lacking + 1) % arms
    marks = {"level": np.where(inside, "isle", "main"), "range": inside * 9, "missing": None}[kind]
    frame["x0"] = random.normal(size=1_500)
    frame["mark"] = frame.x1.mask(inside) if marks is None else marks
    frame = frame.assign(w=w, y=random.normal(size=1_500))
    expected = ~(inside[:, None] & ((lacking == 0) | (np.arange(1, arms) == lacking)))

    data, found = experiment(frame, design=design), findings(frame, design=design)
    train, holdout = data.split()
    model = linear().fit(train, waive={"assignment.balance": "planted"})
    np.testing.assert_array_equal(data.design.arm_support, expected)
    np.testing.assert_array_equal(model.estimate(frame).supported_by_arm, expected)
    np.testing.assert_array_equal(cross_fit_nuisance(holdout).arm_support, expected[holdout.frame.index])
    assert [row["rows"] for row in found["positivity.segments"].table] == [80]
    assert found["positivity.overlap"].message.startswith("80 of 1,500 rows")


def test_where_one_arm_is_missing_the_others_shares_are_counted_again():
    frame, random = units(3_000)
    old = (frame.x0 > 1).to_numpy()
    frame = frame.assign(old=old, w=random.integers(0, np.where(old, 2, 3)), y=random.normal(size=3_000))
    propensity = experiment(frame.drop(columns="x0")).design.propensity
    for rows in (old, ~old):
        np.testing.assert_allclose(propensity[rows][0], np.bincount(frame.w[rows], minlength=3) / rows.sum())


@pytest.mark.parametrize(
    ("plans", "offered"),
    [
        ([["coupon"], ["coupon"], ["coupon", "sms"]], ("coupon", "sms")),
        ([["coupon", "sms"], ["coupon", "sms"], ["coupon"]], ("coupon",)),
        ([["coupon"], ["coupon"], ["sms"]], ("sms",)),
    ],
    ids=["added", "dropped", "replaced"],
)
def test_each_arm_is_learned_and_judged_where_it_ran(plans, offered):
    frame = pd.concat([campaign(m, arms, level=3 * m) for m, arms in enumerate(plans)], ignore_index=True)
    roles = {"campaign": "month", "date": "sent", "allocation": {"control": 1, "coupon": 1, "sms": 1}}
    assert set(alarms(findings(frame, **roles))) <= {"assignment.simpson"}
    data = experiment(frame, **roles)
    model = quick().fit(data)
    assert model.offered == data.design.offered == offered
    for name in NAMES:  # against all controls, the SMS would be off by 1.5 or 3
        estimates = model.estimate(frame, name)
        np.testing.assert_allclose(estimates.uplift.mean(axis=0), [1, 2], atol=0.35, err_msg=name)
        assert estimates.supported_by_arm.all()
    assert set(model.predict(frame).query("treat")["arm"]) == set(offered)
    judged = evaluate(data)
    for arm, truth in (("coupon", 1), ("sms", 2)):
        assert_holds(judged.effects[arm].ate_interval, truth)
        assert judged.effects[arm].ate_se < 0.08


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("strays", "design"), [(1, "randomized"), (6, "randomized"), (6, "observational")])
def test_a_few_late_sends_neither_keep_an_arm_on_offer_nor_move_its_effect(strays, design):
    frame = pd.concat([campaign(0, ["coupon", "sms"]), campaign(1, ["coupon"])], ignore_index=True)
    frame.loc[len(frame) - strays :, ["w", "y"]] = ["sms", 8.0]
    roles = {"campaign": "month", "date": "sent", "design": design}
    overlap = findings(frame, **roles)["positivity.overlap"]
    assert overlap.status == "pass"
    assert f"not judged: {strays}." in overlap.message
    data = experiment(frame, **roles)
    model = quick().fit(data)
    assert model.offered == ("coupon",)
    for name in NAMES:
        np.testing.assert_allclose(model.estimate(frame, name).uplift.mean(axis=0), [1, 2], atol=0.35)
    effect = evaluate(data).effects["sms"]
    assert_holds(effect.ate_interval, 2)
    assert effect.ate_se < 0.1


@pytest.mark.parametrize("last", [["coupon"], ["coupon", "sms"]])
def test_the_gate_passes_a_good_model_when_an_arm_comes_or_goes(last):
    first = ["coupon", "sms"] if last == ["coupon"] else ["coupon"]
    frame = pd.concat([campaign(0, first, rows=3_000), campaign(1, last, 2, 3_000)], ignore_index=True)
    frame["y"] += (frame.w == "coupon") * 2 * frame.x0
    assert gate(experiment(frame, campaign="month", date="sent"))[1].promote


def test_an_arm_that_ran_only_in_one_region_is_supported_only_there(tmp_path):
    north, south = campaign(0, ["coupon", "sms"]), campaign(1, ["coupon"])
    frame = pd.concat([north.assign(region="north"), south.assign(region="south")], ignore_index=True)
    UpliftModel(learners=["s", "t"], outcomes="linear").fit(
        experiment(frame.drop(columns="sent"), campaign="month")
    ).save(tmp_path / "model")
    support = UpliftModel.load(tmp_path / "model").estimate(frame).supported_by_arm
    np.testing.assert_array_equal(support, np.column_stack([frame.month >= 0, frame.region == "north"]))


def test_a_split_is_tested_on_each_campaigns_own_arms():
    frame = pd.concat([campaign(0, ["coupon"]), campaign(1, ["coupon", "sms"])], ignore_index=True)
    lost = frame[(frame.month == 1) | (frame.w == "control") | (frame.index % 3 > 0)]
    for allocation in ({"control": 1, "coupon": 1}, {"control": 1, "coupon": 1, "sms": 1}):
        for rows, status in ((frame, "pass"), (lost, "fail")):
            assert (
                findings(rows, campaign="month", allocation=allocation)["assignment.ratio"].status == status
            )


def blocked(size, rows=1_200, seed=0):
    """Half of each block is treated, and blocks differ twice as much as the units within them."""
    frame, random = units(rows, seed, features=1)
    w = random.permuted(np.tile(np.arange(size) % 2, (rows // size, 1)), axis=1).ravel()
    block = np.arange(rows) // size
    y = 2 * random.normal(size=rows // size)[block] + w * (1 + frame.x0) + random.normal(size=rows)
    return frame.assign(block=block, w=w, y=y)


@pytest.mark.parametrize("size", [2, 4])
def test_small_blocks_keep_their_shares_and_every_row_after_a_split(size):
    frame = blocked(size)
    assert alarms(findings(frame, strata="block", exclude="block")) == {}
    train, holdout = experiment(frame, strata="block", features=["x0"]).split()
    assert (train.design.propensity == 0.5).all()
    model = linear().fit(train)
    assert model.estimate(frame).supported.all()
    assert evaluate(holdout, {"model": model}).judged_rows == len(holdout)


@pytest.mark.parametrize("size", [2, 4])
def test_the_error_in_small_blocks_is_that_of_the_differences_within_them(size):
    frame = blocked(size, rows=4_000)
    means = frame.groupby(["block", "w"]).y.mean().unstack()
    differences = means[1] - means[0]
    effect = evaluate(experiment(frame, strata="block", features=[])).effects["1"]
    assert effect.ate == pytest.approx(differences.mean(), abs=0.01)
    assert effect.ate_se == pytest.approx(differences.sem(), rel=0.03)


def ramp(shares, rows=8_000, seed=0):
    """The treatment adds 0.02, and the base rate falls as the treated share rises."""
    frame, random = units(rows, seed, features=1)
    day = np.sort(random.integers(0, 28, rows))
    share = np.interp(day, *shares)
    w = (random.random(rows) < share) * 1
    y = (random.random(rows) < 0.5 - 0.6 * share + 0.02 * w) * 1
    return frame.assign(w=w, y=y, day=START + pd.to_timedelta(day, "D"), line=np.arange(rows))


STEP, SLOPE, BURST = ([13, 14], [0.1, 0.5]), ([0, 27], [0.1, 0.7]), ([9, 10, 16, 17], [0.1, 0.6, 0.6, 0.1])


@pytest.mark.parametrize("shares", [STEP, SLOPE, BURST], ids=["step", "slope", "burst"])
@pytest.mark.parametrize(
    ("dropped", "roles"),
    [("line", {"date": "day"}), ("line", {}), ("day", {}), ("day", {"id": "line"})],
    ids=["date", "left-out date", "counter", "id"],
)
def test_periods_with_different_splits_are_strata(shares, dropped, roles):
    frame = ramp(shares).drop(columns=dropped).sample(frac=1, random_state=0)
    assert frame.y[frame.w == 1].mean() - frame.y[frame.w == 0].mean() < -0.04
    assert_holds(evaluate(experiment(frame, **roles)).effects["1"].ate_interval, 0.02)
    ratio = findings(frame, **roles)["assignment.ratio"]
    assert "The split changes with" in ratio.message
    assert (ratio.status == "warn") == ("date" not in roles)


@pytest.mark.parametrize(
    ("name", "pattern"), [("send_id", "S-{:06}"), ("send_id", "{}"), ("customer_id", "C{}")]
)
def test_a_serial_shows_a_ramp_whatever_its_name_or_prefix(name, pattern):
    frame = ramp(STEP).drop(columns="day").sample(frac=1, random_state=0)
    frame[name] = frame.pop("line").map(pattern.format)
    data = experiment(frame)
    assert data.design.cut_by == (name,)
    assert_holds(evaluate(data).effects["1"].ate_interval, 0.02)


def test_a_step_is_found_on_its_day_whatever_the_order_of_the_rows():
    frame = ramp(STEP).sample(frac=1, random_state=1)
    periods = experiment(frame, date="day").design.periods
    np.testing.assert_array_equal(periods, frame.day >= START + pd.Timedelta(days=14))


@pytest.mark.parametrize("together", [1, 40], ids=["units", "whole clusters"])
def test_a_constant_split_is_not_cut(together):
    line, cut = np.arange(2_000), 0
    frame = pd.DataFrame({"line": line, "shop": line // together, "y": line % 3})
    for seed in range(100):
        w = np.random.default_rng(seed).random(2_000 // together) < (0.5, 0.1)[seed % 2]
        if w.any():
            cut += bool(experiment(frame.assign(w=w[frame.shop]), cluster="shop").design.cut_by)
    assert cut <= 1


@pytest.mark.parametrize("ramped", [False, True])
def test_strata_with_their_own_splits_are_cut_only_if_those_change(ramped):
    line, random = np.arange(4_000), np.random.default_rng(0)
    tier = line // 250 % 2
    w = random.random(4_000) < 0.1 + 0.3 * tier + 0.4 * ramped * (line >= 2_000)
    frame = pd.DataFrame({"line": line, "tier": tier, "w": w * 1, "y": line % 3})
    assert experiment(frame, strata="tier").design.cut_by == (("line",) if ramped else ())


@pytest.mark.parametrize("by", [["w"], ["y"], ["y", "w"], ["region", "w"]], ids="-".join)
def test_a_counter_added_after_sorting_gives_no_periods(by):
    frame, random = units(4_000, features=1)
    w = random.integers(0, 2, 4_000)
    frame = frame.assign(
        w=w, y=(random.random(4_000) < 0.1 + 0.3 * w) * 1, region=random.integers(0, 9, 4_000)
    )
    assert experiment(frame.sort_values(by).assign(line=np.arange(4_000))).design.cut_by == ()


def explored(arms):
    """Keen units, whom no feature shows, buy more and were treated more often."""
    frame, random = units(3_000, seed=7)
    keen = random.random(3_000) < 0.5
    each = np.where(keen, 0.8, 0.2) / len(arms)
    draw = (random.random(3_000) / each).astype(int)
    w = np.array([*arms, "control"])[np.minimum(draw, len(arms))]
    y = 2 * keen + frame.x1 + (w == "coupon") * (1 + frame.x0) + (w == "sms") * 2 + random.normal(size=3_000)
    return frame.assign(w=w, y=y, month=1, **{f"p_{arm}": each for arm in arms})


@pytest.mark.parametrize(
    ("first", "second"),
    [(["coupon"], ["coupon"]), (["coupon", "sms"], ["coupon"]), (["coupon"], ["coupon", "sms"])],
)
def test_each_campaign_has_its_declared_probabilities_or_else_its_shares(first, second):
    plain = campaign(0, first).drop(columns="sent")
    frame = pd.concat([plain, explored(second)], ignore_index=True)
    data = experiment(frame, campaign="month", propensity="p")
    expected = frame.p_coupon.fillna((plain.w == "coupon").mean())
    np.testing.assert_allclose(data.design.propensity[:, 1], expected)
    assert alarms(findings(frame, campaign="month", propensity="p")) == {}
    assert_holds(evaluate(data).effects["coupon"].ate_interval, 1)  # by shares alone it would be about 1.8
    assert linear().fit(data).estimate(frame).uplift[:, 0].mean() == pytest.approx(1, abs=0.2)


def test_probabilities_that_are_missing_within_a_campaign_are_refused():
    frame = explored(["coupon"])
    frame.loc[:9, "p_coupon"] = np.nan
    with pytest.raises(InputError, match="empty in 10 rows of a campaign whose other rows have it"):
        evaluate(experiment(frame, propensity="p"))


@pytest.mark.parametrize(
    "rule", [lambda f: (f.x0 > 0) & (f.x1 > 0), lambda f: (f.x0 > 0) ^ (f.x1 > 0.5)], ids=["and", "either"]
)
def test_past_targeting_by_a_rule_on_two_features_is_no_effect(rule):
    frame, random = units(6_000)
    best = rule(frame)
    frame = frame.assign(x0=frame.x0 > 0, x1=(frame.x1 * 2).clip(-2, 2).apply(np.ceil))
    w, y = (random.random(6_000) < np.where(best, high, low) for high, low in ((0.8, 0.2), (0.7, 0.1)))
    assert_holds(
        evaluate(experiment(frame.assign(w=w * 1, y=y * 1), design="observational"))
        .effects["1"]
        .ate_interval,
        0,
    )


@pytest.mark.parametrize(("rows", "offered"), [(40, ("coupon", "sms")), (1_000, ("coupon",))])
def test_a_small_test_send_withdraws_no_arm(rows, offered):
    months = [
        campaign(0, ["coupon", "sms"]),
        campaign(1, ["coupon", "sms"]),
        campaign(2, ["coupon"], rows=rows),
    ]
    assert experiment(pd.concat(months), campaign="month", date="sent").design.offered == offered
