import numpy as np
import pandas as pd
import pytest
from checked import experiment, trial

from liftgate.checks.drift import Profile, check_drift

THEN, NOW = trial(seed=0), trial(seed=1)
PROFILE = Profile.of(experiment(THEN))


@pytest.mark.parametrize("rows", [1, 30, 3_000])
def test_a_sample_of_the_same_customers_passes_however_small(rows):
    assert check_drift(PROFILE, NOW[:rows]).status == "pass"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("score", NOW["score"] + 0.5),
        ("age", NOW["age"] * 12),
        ("age", NOW["age"].mask(NOW["score"] > 1)),
        ("region", NOW["region"].replace("east", "E")),
    ],
)
def test_the_feature_that_moved_is_named(name, values):
    found = check_drift(PROFILE, NOW.assign(**{name: values}))
    assert found.status == "warn"
    assert f"1 of 3 features have moved since the champion was trained: {name!r}" in found.message


def test_the_index_matches_its_formula():
    moved = NOW["score"] + 0.5
    edges = [-np.inf, *THEN["score"].quantile(np.arange(1, 10) / 10), np.inf]
    old, new = (pd.cut(x, edges).value_counts(normalize=True, sort=False) for x in (THEN["score"], moved))
    found = check_drift(PROFILE, NOW.assign(score=moved))
    assert found.table[0]["psi"] == pytest.approx(((new - old) * np.log(new / old)).sum(), rel=0.01)


def test_without_a_champion_or_rows_nothing_is_tested():
    assert check_drift(None, NOW).status == check_drift(PROFILE, NOW[:0]).status == "not_testable"


def test_a_profile_holds_no_rows_value_and_no_rare_level():
    frame = THEN.assign(region=THEN["region"].mask(THEN.index < 15, "MARKER"))
    profile = Profile.of(experiment(frame))
    edges = next(feature.edges for feature in profile.features if feature.name == "score")
    assert "MARKER" not in profile.model_dump_json()
    assert len(edges) == 9
    assert not frame["score"].isin(edges).any()
