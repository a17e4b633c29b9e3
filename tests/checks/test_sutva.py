import numpy as np
import pandas as pd
import pytest
from checked import alarms, assumptions, experiment, findings, trial
from hypothesis import given
from hypothesis import strategies as st

from liftgate import check
from liftgate.checks.interference import check_interference
from liftgate.checks.survey import Survey
from liftgate.checks.sutva import check_units, check_versions, find_repeats
from liftgate.errors import InputError
from liftgate.params.checks import ChecksParams

FRAME = trial(1_000).assign(id=np.arange(1_000))


@given(st.lists(st.tuples(st.sampled_from([*"abcdAB", None]), st.integers(0, 1), st.integers(0, 1))))
def test_repeats_match_a_group_by(rows):
    frame = pd.DataFrame([("x", 0, 0), ("z", 1, 0), *rows], columns=["id", "w", "month"]).assign(y=0)
    groups = frame.groupby(["id", "month"])["w"].agg(["size", "nunique"]).groupby("id").max()
    found = find_repeats(experiment(frame, id="id", campaign="month"))
    assert (found.ids, found.repeated, found.in_several_arms) == (len(groups), *(groups > 1).sum())
    assert (found.rows == frame.duplicated(["id", "month"], keep=False) & frame["id"].notna()).all()


def test_a_unit_in_both_arms_blocks_unless_it_is_quarantined_within_the_cap():
    data = experiment(pd.concat([FRAME, FRAME[:10].assign(w=1 - FRAME["w"]), FRAME[10:15]]), id="id")
    blocked = check(data)["sutva.units"]
    assert blocked.status == "fail"
    assert blocked.table == ({"ids": 1_000, "repeated": 15, "in_several_arms": 10, "rows": 30},)
    assert "checks.quarantine: true" in blocked.remedy

    cleaned = check(data, quarantine=True)
    assert alarms(cleaned) == {"sutva.units": "warn"}
    assert data.take(~cleaned.quarantined).frame["id"].tolist() == list(range(15, 1_000))

    capped = check(data, quarantine=True, quarantine_cap=0.02)
    assert capped.blocked
    assert not capped.quarantined.any()
    assert "too many to set aside" in capped["sutva.units"].remedy


def test_customers_may_return_in_a_campaign_with_another_split():
    first, second = trial(4_000), trial(4_000, (0.1, 0.9), seed=1)
    second["score"] += 1
    frame = pd.concat([first.assign(month="may"), second.assign(month="june")]).reset_index(names="id")
    plan = {"may": {"0": 1, "1": 1}, "june": {"0": 1, "1": 9}}
    assert alarms(findings(frame, id="id", campaign="month", allocation=plan)) == {}
    pooled = alarms(findings(frame.drop(columns="month"), id="id"))
    assert pooled["sutva.units"] == pooled["assignment.balance"] == "fail"


@pytest.mark.parametrize(
    ("controls", "treated", "status", "seen"),
    [
        ([0] * 5, [10] * 5, "pass", "no control was treated"),
        ([None] * 5, ["mail"] * 5, "pass", "no control was treated"),
        (["old"] * 5, ["New", "new ", "new", "new", "new"], "pass", "no control was treated"),
        ([0] * 5, [10, 10, 10, 0, None], "warn", "2 of 5 rows of arm '1' got no treatment"),
        (["old"] * 5, ["new"] * 4 + ["old"], "warn", "1 of 5 rows of arm '1' got no treatment"),
        ([0] * 5, [10, 10, 10, 20, 5], "fail", "3 different values of got: 2 of its 5 rows"),
        ([0, 0, 0, 0, 10], [10] * 5, "fail", "1 of 5 controls were treated"),
        ([0, 1, 1, 1, 1], [1] * 5, "fail", "4 of 5 controls were treated"),
        (["yes"] * 5, ["no"] * 5, "fail", "5 of 5 controls were treated"),
        (["old"] * 5, ["old"] * 5, "fail", "No row of arm '1' got anything"),
        ([None] * 5, [None] * 5, "not_testable", "is empty"),
    ],
)
def test_versions(controls, treated, status, seen):
    frame = pd.DataFrame({"w": [0] * 5 + [1] * 5, "y": 0, "got": controls + treated})
    found = check_versions(experiment(frame, dose="got"))
    assert found.status == status
    assert seen in found.message


def villages(seed, spillover, clusters=150, shares=(0.2, 0.5, 0.8)):
    random = np.random.default_rng(seed)
    village = np.repeat(np.arange(clusters), random.integers(5, 30, clusters))
    size = np.bincount(village)[village]
    w = (random.random(len(village)) < random.choice(shares, clusters)[village]) * 1
    mates = (np.bincount(village, w)[village] - w) / (size - 1)
    noise = 0.5 * random.normal(size=clusters)[village] + random.normal(size=len(w))
    return pd.DataFrame({"village": village, "w": w, "y": w + np.log(size) + spillover * mates + noise})


def friends(seed, spillover, rows=1_500):
    """Friends are alike, whatever the treatment does."""
    random = np.random.default_rng(seed)
    first = np.repeat(np.arange(rows), 3)
    second = (first + random.integers(1, 10, len(first))) % rows
    w, unit, friend = random.integers(0, 2, rows), np.append(first, second), np.append(second, first)
    share = np.bincount(unit, w[friend]) / np.bincount(unit)
    y = w + spillover * share + 2 * np.sin(np.arange(rows) / 20) + random.normal(size=rows)
    return pd.DataFrame({"id": np.arange(rows), "w": w, "y": y}), pd.DataFrame({"a": first, "b": second})


def interference(frame, edges=None, **roles):
    return check_interference(Survey(experiment(frame, **roles)), edges)


@pytest.mark.parametrize(("spillover", "word"), [(1.5, "rises"), (-1.5, "falls")])
def test_spillover_within_clusters_is_found(spillover, word):
    found = assumptions(villages(0, spillover), cluster="village")
    assert alarms(found) == {"sutva.interference": "fail"}
    assert (
        f"'y' {word} with the treated share of a unit's cluster-mates" in found["sutva.interference"].message
    )


@pytest.mark.parametrize(("spillover", "word"), [(2, "rises"), (-2, "falls")])
def test_spillover_along_edges_is_found(spillover, word):
    found = assumptions(*friends(0, spillover), id="id")
    assert alarms(found) == {"sutva.interference": "fail"}
    assert f"'y' {word} with the treated share of a unit's neighbours" in found["sutva.interference"].message


def test_without_spillover_z_is_standard_normal():
    runs = 100
    for found in (
        [interference(villages(seed, 0), cluster="village") for seed in range(runs)],
        [interference(*friends(seed, 0), id="id") for seed in range(runs)],
    ):
        z = np.array([finding.table[0]["z"] for finding in found])
        assert abs(z.mean()) < 3.5 / np.sqrt(runs)
        assert abs(z.std() - 1) < 3.5 / np.sqrt(2 * runs)


def test_the_cluster_statistic_matches_a_slow_reference():
    frame = villages(1, 0.3)
    table = interference(frame, cluster="village").table
    frame["size"] = frame.groupby("village")["w"].transform("size")
    frame["mates"] = (frame.groupby("village")["w"].transform("sum") - frame["w"]) / (frame["size"] - 1)
    for row, (_, arm) in zip(table, frame.groupby("w"), strict=True):
        terms = np.column_stack([np.ones(len(arm)), np.log(arm["size"]), 1 / (arm["size"] - 1)])
        y, mates = (arm[name] - terms @ np.linalg.lstsq(terms, arm[name])[0] for name in ("y", "mates"))
        sums = (y * mates).groupby(arm["village"]).sum()
        leverage = pd.Series(np.diag(terms @ np.linalg.pinv(terms)), arm.index).groupby(arm["village"]).sum()
        spread = np.sqrt(((sums / (1 - leverage)) ** 2).sum())
        assert row["z"] == pytest.approx(sums.sum() / spread, abs=0.006)


def test_the_edges_order_direction_repeats_and_type_do_not_matter():
    frame, edges = friends(2, 0.5)
    strangers = pd.DataFrame({"a": [5, 99_999], "b": [5, 1]})
    untidy = pd.concat([edges.set_axis(["b", "a"], axis=1), edges[:50], strangers])[["a", "b"]].astype(str)
    shuffled = frame.sample(frac=1, random_state=0)
    assert interference(shuffled, untidy, id="id") == interference(frame, edges, id="id")


def test_edges_of_other_ids_are_refused():
    frame, edges = friends(0, 0)
    with pytest.raises(InputError, match="None of the 4,500 edges links two values of id"):
        interference(frame, edges + 10_000, id="id")


def test_observational_spillover_only_warns():
    assert interference(villages(0, 2), cluster="village", design="observational").status == "warn"


def test_a_share_that_strata_set_can_only_warn():
    frame = pd.DataFrame({"village": np.arange(2_000) // 20, "place": np.arange(2_000) % 20})
    frame["high"] = frame["village"] % 2
    frame["w"] = (frame.pop("place") < 5 + 10 * frame["high"]) * 1
    frame["y"] = frame["high"] + np.random.default_rng(0).normal(size=2_000)
    found = interference(frame, cluster="village", strata="high")
    assert found.status == "warn"
    assert "across strata" in found.message


def test_a_share_that_never_varies_is_not_testable():
    whole = villages(0, 2, shares=(0, 1))
    halves = FRAME.assign(village=FRAME["id"] // 10, w=FRAME["id"] % 2)
    assert "Whole clusters" in interference(whole, cluster="village").message
    assert {interference(frame, cluster="village").status for frame in (whole, halves)} == {"not_testable"}


@pytest.mark.parametrize(
    ("copied", "status"),
    [(FRAME["id"] < 0, "not_testable"), (FRAME["id"] < 600, "warn"), (FRAME["y"] == 1, "fail")],
)
def test_copies_without_an_id_are_reported_and_block_if_the_outcome_chose_them(copied, status):
    found = check_units(experiment(pd.concat([FRAME, FRAME[copied]]).drop(columns="id")), ChecksParams())
    assert found.status == status
    assert sum(row["copies"] for row in found.table) == copied.sum()


@pytest.mark.parametrize(
    ("pattern", "status"), [("u{}@example.org", "fail"), ("c{}", "warn"), ("001Ab{:010}", "pass")]
)
def test_an_id_in_another_case_shares_its_fold_and_blocks_only_if_it_is_surely_a_repeat(pattern, status):
    frame = FRAME.assign(id=FRAME["id"].map(pattern.format))
    data = experiment(pd.concat([frame, frame[:9].assign(id=frame["id"].str.upper())]), id="id")
    assert check_units(data, ChecksParams()).status == status
    assert (data.identity.folds(5)[-9:] == data.identity.folds(5)[:9]).all()
