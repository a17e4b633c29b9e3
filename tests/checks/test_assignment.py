import re

import numpy as np
import pandas as pd
import pytest
from checked import alarms, assumptions, experiment, findings, trial
from planted import Planted, planted_units, score_table
from scipy import stats

from liftgate import evaluate
from liftgate.checks.balance import measure_imbalance
from liftgate.checks.randomization import ArmTest, two_sided
from liftgate.checks.ratio import check_ratio
from liftgate.checks.survey import Survey
from liftgate.errors import InputError

FRAME = trial()
NOISE = np.random.default_rng(1).normal(size=len(FRAME))
EVEN = {"0": 0.5, "1": 0.5}


def p_of_imbalance(frame, **roles):
    return measure_imbalance(Survey(experiment(frame, **roles)))[0].p


@pytest.mark.parametrize(
    "late",
    [
        NOISE + 0.3 * FRAME["w"],
        np.where((NOISE > 1.3) & (FRAME["w"] == 1), np.nan, NOISE),
        np.where(NOISE + 0.5 * FRAME["w"] > 1, "opened", "unopened"),
        np.where((NOISE > 1.8) & (FRAME["w"] == 1), 20.0, 0),
    ],
    ids=["shifted", "missing", "category", "rare"],
)
def test_a_feature_that_the_treatment_moved_is_named(late):
    found = assumptions(FRAME.assign(late=late))["assignment.balance"]
    assert found.status == "fail"
    assert "1 of 4 features: 'late'" in found.message
    assert found.table[0]["feature"] == "late"


def test_imbalance_in_one_of_several_arms_is_found():
    frame = trial(shares=(0.4, 0.3, 0.2, 0.1))
    found = assumptions(frame.assign(late=NOISE + 0.5 * (frame["w"] == 3)))["assignment.balance"]
    assert found.status == "fail"
    assert "for arm '3' against the control" in found.message


@pytest.mark.parametrize("shift", [0, 0.05, 0.1, 0.15])
def test_balance_is_the_rank_sum_test(shift):
    frame = FRAME[["w", "y"]].assign(x=(2 * (NOISE + shift * FRAME["w"])).round())
    reference = stats.mannwhitneyu(*(arm["x"] for _, arm in frame.groupby("w")), use_continuity=False)
    assert stats.norm.isf(p_of_imbalance(frame) / 2) == pytest.approx(
        stats.norm.isf(reference.pvalue / 2), abs=0.05
    )


def test_a_standardised_difference_is_the_gap_in_means_over_the_spread():
    flag = pd.Series(NOISE + 0.4 * FRAME["w"] > 0.5) * 1
    row = assumptions(FRAME.assign(flag=flag))["assignment.balance"].table[0]
    gap = flag.groupby(FRAME["w"]).mean().diff()[1] / flag.std(ddof=0)
    assert row["before"] == row["after"] == pytest.approx(gap, abs=1e-4)


@pytest.mark.parametrize(("share", "carriers"), [(0.01, 30), (0.01, 300), (0.05, 20), (0.5, 12)])
def test_a_rare_flag_in_a_small_arm_keeps_the_level(share, carriers):
    """The exact chance, from the binomial, of a count that the test would reject."""
    rows, rejected = 6_000, 0
    flag = (np.arange(rows) < carriers) * 1.0
    for count in range(13):
        w = (np.arange(rows) < count) | (np.arange(rows) >= rows - share * rows + count)
        assignment = Survey(experiment(pd.DataFrame({"w": w * 1, "y": 0}))).assignment
        if two_sided(ArmTest(assignment, 1).z(assignment.centred(flag))) < 0.001:
            rejected += stats.binom.pmf(count, carriers, share)
    assert 0 < rejected < 0.0015


def test_whole_clusters_are_balanced_as_clusters():
    random, school = np.random.default_rng(3), np.arange(len(FRAME)) // 50
    traits = {name: random.normal(size=60)[school] for name in ("wealth", "size", "results")}
    frame = FRAME.assign(w=random.integers(0, 2, 60)[school], **traits)
    assert alarms(findings(frame))["assignment.balance"] == "fail"
    assert alarms(findings(frame.assign(school=school), cluster="school", allocation=EVEN)) == {}
    late = frame.assign(school=school, late=NOISE + frame["w"])
    assert alarms(findings(late, cluster="school"))["assignment.balance"] == "fail"


def test_whole_cluster_p_values_match_reassigning_the_clusters():
    random = np.random.default_rng(0)
    school = np.repeat(np.arange(120), random.integers(2, 40, 120))
    arms = np.arange(120) % 2
    x = (random.normal(size=120)[school] + random.normal(size=len(school)) + 0.3 * arms[school] > 0) * 1
    sums = np.bincount(school, x - x.mean()) / (np.bincount(school) + 3)
    sums -= sums.mean()
    reference = np.mean([abs(random.permutation(arms) @ sums) >= abs(arms @ sums) for _ in range(4_000)])
    frame = pd.DataFrame({"school": school, "w": arms[school], "x": x, "y": 0})
    error = np.sqrt(reference * (1 - reference) / 4_000)
    assert p_of_imbalance(frame, cluster="school") == pytest.approx(reference, abs=4 * error)


def test_balance_is_tested_within_strata():
    frame = FRAME.assign(w=(np.where(FRAME["region"] == "north", 1, -0.5) > NOISE) * 1)
    assert alarms(findings(frame))["assignment.balance"] == "fail"
    assert alarms(findings(frame, strata="region")) == {}


@pytest.mark.parametrize("arms", ["a", "ab"])
def test_an_explored_campaign_passes_on_its_declared_propensities(arms):
    units = planted_units(6_000, arms)
    scores = score_table(Planted(tuple(arms)), units, explore=0.2, budget=1_500)
    frame = units.join(scores.filter(like="propensity")).assign(w=scores["assigned_arm"])
    frame["y"] = (np.random.default_rng(1).random(6_000) < frame["base"]) * 1
    found = findings(frame, id="id", propensity="propensity")
    assert alarms(found) == {}
    assert found["assignment.ratio"].status == found["assignment.balance"].status == "pass"
    undeclared = frame.drop(columns=frame.filter(like="propensity").columns)
    assert alarms(findings(undeclared, id="id"))["assignment.balance"] == "fail"
    ignored = frame.assign(w=frame["w"].sample(frac=1, random_state=0).to_numpy())
    assert alarms(findings(ignored, id="id", propensity="propensity"))["assignment.ratio"] == "fail"


def ratio(sizes, **roles):
    return check_ratio(experiment(pd.DataFrame({"w": np.repeat(range(len(sizes)), sizes), "y": 0}), **roles))


@pytest.mark.parametrize(("share", "rows"), [(0.5, 10_000), (0.05, 10_000), (0.01, 3_000)])
def test_the_ratio_fails_where_the_exact_binomial_test_does(share, rows):
    for level, status in ((0.0001, "fail"), (0.003, "pass")):
        for count in stats.binom.ppf([level / 2, 1 - level / 2], rows, share).astype(int):
            found = ratio([count, rows - count], allocation={"0": share, "1": 1 - share})
            assert found.status == status, (count, found.message)
            assert found.table[0] == {"arm": "0", "observed": count, "expected": share * rows}


def test_the_ratio_takes_any_scale_and_needs_a_plan():
    assert ratio([1_000, 2_030, 990], allocation={"0": 25, "1": 50, "2": 25}).status == "pass"
    assert (
        "Arm '2' has 800 of 3,800" in ratio([1_000, 2_000, 800], allocation={"0": 1, "1": 2, "2": 1}).message
    )
    assert ratio([10, 1_000]).status == "not_testable"


def test_mismatches_that_cancel_across_campaigns_are_found():
    frame = pd.DataFrame({"w": np.repeat([0, 1, 0, 1], [600, 400, 400, 600]), "y": 0})
    frame["month"] = np.repeat(["may", "june"], 1_000)
    found = check_ratio(experiment(frame, campaign="month", allocation=EVEN))
    assert found.status == "fail"
    assert "in campaign" in found.message


def test_a_campaign_without_a_plan_is_left_untested():
    frame = pd.concat([FRAME.assign(month="may"), trial(500, (0.1, 0.9)).assign(month="june")])
    found = check_ratio(experiment(frame, campaign="month", allocation={"may": EVEN}))
    assert found.status == "pass"
    assert "500 rows are untested" in found.message


@pytest.mark.parametrize(
    ("allocation", "message"),
    [
        ({"0": 1}, "no share for arm '1'"),
        (EVEN | {"2": 1}, "plans an arm '2'"),
        ({"may": EVEN}, "by campaign"),
    ],
)
def test_a_plan_that_does_not_fit_the_arms_is_refused(allocation, message):
    with pytest.raises(InputError, match=message):
        ratio([50, 50], allocation=allocation)


KIDNEY_STONES = [
    ("A", "mild", 234, 270),
    ("A", "severe", 55, 80),
    ("B", "mild", 81, 87),
    ("B", "severe", 192, 263),
]
ADMISSIONS = [
    ("f", "business", 49, 100),
    ("f", "law", 1, 20),
    ("m", "business", 15, 20),
    ("m", "law", 10, 100),
]


def as_rows(table):
    rows = [(arm, group, int(row < wins)) for arm, group, wins, size in table for row in range(size)]
    return pd.DataFrame(rows, columns=["w", "group", "y"])


@pytest.mark.parametrize("table", [KIDNEY_STONES, ADMISSIONS])
def test_simpsons_paradox_is_shown_and_adjusted_for(table):
    roles, arm = {"control": table[0][0], "design": "observational"}, table[2][0]
    found = findings(as_rows(table), **roles)
    assert alarms(found) == {"assignment.simpson": "warn"}
    *groups, pooled = found["assignment.simpson"].table
    assert [row["control_mean"] for row in groups] == [wins / size for *_, wins, size in table[:2]]
    assert [row["arm_mean"] for row in groups] == [wins / size for *_, wins, size in table[2:]]
    assert pooled["difference"] < 0 < min(row["difference"] for row in groups)
    assert evaluate(experiment(as_rows(table), **roles)).effects[arm].ate > 0


def test_a_reversal_within_ranges_of_a_number_is_found_and_mere_confounding_is_not():
    frame = FRAME.assign(w=(FRAME["score"] > NOISE) * 1)
    found = assumptions(frame.assign(y=3 * frame["score"] - frame["w"]), design="observational")
    groups = [row["group"] for row in found["assignment.simpson"].table]
    assert re.fullmatch(r"at most \S+;(from \S+ to \S+;){3}at least \S+;\(all\)", ";".join(groups))
    agreeing = assumptions(frame.assign(y=frame["score"] + 3 * frame["w"]), design="observational")
    assert agreeing["assignment.simpson"].status == "pass"


def test_a_reversal_between_campaigns_names_them():
    months = [
        trial(4_000, shares, seed).assign(month=seed) for seed, shares in enumerate([(0.5, 0.5), (0.1, 0.9)])
    ]
    frame = pd.concat(months)
    frame["y"] = frame["score"] + 3 * frame["month"] - 0.3 * frame["w"]
    found = assumptions(frame, campaign="month", exclude="score")
    assert "within groups of 'month'" in found["assignment.simpson"].message


def test_a_confounder_of_the_stated_strength_erases_the_effect():
    """The arm does nothing, and a hidden feature explains a quarter of the noise in it and in the outcome."""
    random = np.random.default_rng(0)
    hidden, score = random.choice([-1, 1], 6_000), random.normal(size=6_000)
    w = (random.random(6_000) < 0.5 + 0.25 * hidden) * 1
    frame = pd.DataFrame({"w": w, "score": score, "y": score + 2 * hidden / 3 + random.normal(size=6_000)})
    found = findings(frame, design="observational")["assignment.sensitivity"]
    assert found.status == "not_testable"
    assert found.table[0]["robustness_value"] == pytest.approx(0.25, abs=3.5 / np.sqrt(6_000))
