import numpy as np
import pandas as pd
import pytest
from checked import alarms, experiment, findings, trial

from liftgate.checks.positivity import check_propensities

FRAME = trial()
LOTS = np.random.default_rng(1).random(len(FRAME))


def without_arm(rows, frame=FRAME):
    return frame[~(rows & (frame["w"] == 1))]


@pytest.mark.parametrize("design", ["randomized", "observational"])
@pytest.mark.parametrize(
    ("low", "high", "segment", "status"),
    [(75, 99, "at least 75", "warn"), (0, 24, "at most 24", "warn"), (41, 79, "from 41 to 79", "fail")],
)
def test_an_arm_with_no_patients_of_some_ages_is_named_by_feature_and_range(
    design, low, high, segment, status
):
    frame = without_arm(FRAME["age"].between(low, high))
    found = findings(frame, design=design)["positivity.segments"]
    rows = frame["age"].between(low, high).sum()
    expected = round(rows * frame["w"].mean(), 1)
    assert found.status == status
    assert found.table == (
        {"feature": "age", "segment": segment, "arm": "1", "rows": rows, "expected": expected},
    )
    assert f"Arm '1' has none of the {rows} rows where 'age' is {segment};" in found.message


def test_levels_gaps_and_dates_are_named_too():
    frame = FRAME.assign(
        region=FRAME["region"].mask(LOTS < 0.05, "west"),
        score=FRAME["score"].mask(LOTS > 0.96),
        joined=pd.Timestamp("2015-01-01") + pd.to_timedelta(np.arange(len(FRAME)) // 30 * 30, "D"),
    )
    frame = without_arm((LOTS < 0.05) | (LOTS > 0.96) | (frame["joined"] < "2015-07-01"), frame)
    found = findings(frame)
    segments = {row["feature"]: row["segment"] for row in found["positivity.segments"].table}
    assert segments == {"region": "'west'", "score": "missing", "joined": "at most 2015-06-30"}
    assert found["positivity.overlap"].status == "warn"


@pytest.mark.parametrize("seed", range(5))
def test_a_99_to_1_trial_with_rare_levels_keeps_every_row(seed):
    frame = trial(8_000, (0.01, 0.99), seed)
    frame["shop"] = np.random.default_rng(seed + 9).zipf(1.5, 8_000).clip(max=200).astype(str)
    frame["shop"] = "shop " + frame["shop"]
    assert alarms(findings(frame)) == {}


def test_a_level_that_is_a_few_whole_clusters_may_lack_an_arm():
    school = np.arange(len(FRAME)) // 50
    frame = FRAME.assign(
        school=school, w=school % 2, region=np.where(np.isin(school, [0, 2]), "isle", "main")
    )
    assert alarms(findings(frame, cluster="school")) == {}


@pytest.mark.parametrize(("share", "status"), [(0.1, "warn"), (0.3, "warn")])
def test_declared_propensities_of_zero_lack_overlap(share, status):
    barred = share > LOTS
    frame = FRAME.assign(chance=np.where(barred, 0, 0.5), w=FRAME["w"].mask(barred, 0))
    found = findings(frame, propensity="chance")
    assert alarms(found) == {"positivity.overlap": status}
    assert found["positivity.overlap"].message.startswith(f"{barred.sum()} of 3,000 rows")
    assert "no chance of arm '1'" in found["positivity.overlap"].message


def test_a_campaign_without_controls_lacks_overlap():
    frame = pd.concat([FRAME.assign(month=1), trial(300, (0, 1)).assign(month=2)])
    found = findings(frame, campaign="month")
    assert alarms(found) == {"positivity.overlap": "warn"}
    assert found["positivity.overlap"].message.startswith("300 of 3,300 rows")


def test_a_rule_on_two_features_fails_overlap_and_mild_selection_passes():
    risk = FRAME["score"] + (FRAME["age"] - 54) / 20
    ruled = findings(FRAME.assign(w=(risk + 0.3 * LOTS > 0) * 1), design="observational")
    assert ruled["positivity.overlap"].status == "fail"
    mild = findings(FRAME.assign(w=(0.5 + 0.3 * np.tanh(risk) > LOTS) * 1), design="observational")
    assert alarms(mild) == {}
    balance = {row["feature"]: row for row in mild["assignment.balance"].table}
    assert balance["score"]["before"] > 0.4 > 0.1 > abs(balance["score"]["after"])


def test_an_arm_whose_weight_rests_on_few_rows_fails_and_the_histogram_counts_every_row():
    chance = np.where(np.arange(len(FRAME)) % 2, 0.9, 0.03)
    data = experiment(FRAME.assign(w=(chance > LOTS) * 1), design="observational")
    found = check_propensities(
        data, np.column_stack([1 - chance, chance]), np.ones((len(data), 2), dtype=bool)
    )
    weights = 1 / chance[data.w == 1]
    assert found.status == "fail"
    assert f"arm '1' is worth {weights.mean() ** 2 / (weights**2).mean():.0%}" in found.message
    filled = {row["low"]: row["treated"] + row["controls"] for row in found.table if row["controls"]}
    assert filled == {0: 1_500, 0.9: 1_500}
