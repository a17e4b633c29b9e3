"""The effect on those reached, where not all got what they were assigned."""

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment, evaluate
from liftgate.report.summary import flat_metrics, headline_figures


def trial(rows=12_000, seed=0, reach=0.4, effect=0.1, crossing=0.0):
    """Those who can be reached would buy more anyway, so comparing them with the rest misleads."""
    random = np.random.default_rng(seed)
    w, keenness = random.integers(0, 2, rows), random.random(rows)
    got = keenness < np.where(w, reach, crossing)
    y = random.random(rows) < 0.1 + 0.2 * (keenness < reach) + effect * got
    return pd.DataFrame({"x": random.normal(size=rows), "w": w, "got": 1 * got, "y": 1 * y})


def measured(frame, **roles):
    return evaluate(Experiment(frame, treatment="w", outcome="y", dose="got", **roles))


@pytest.mark.parametrize(("effect", "crossing"), [(0.15, 0), (0, 0), (0.3, 0.1)])
def test_the_planted_effect_on_those_reached_is_found(effect, crossing):
    found = measured(trial(effect=effect, crossing=crossing)).effects["1"]
    assert abs(found.cace - effect) < 3 * found.cace_se < 0.09
    assert abs(found.reach.estimate - (0.4 - crossing)) < 3 * found.reach.se


def test_it_agrees_with_the_instrumental_variable_estimate_and_its_error():
    frame = trial().assign(y=lambda f: f["y"] + 5.0 * f["got"])  # large, so that the reach's own error counts
    z, d, y = (frame[name] - frame[name].mean() for name in ("w", "got", "y"))
    slope = z @ y / (z @ d)
    error = np.linalg.norm(z * (y - slope * d)) / (z @ d)
    found = measured(frame, features=[]).effects["1"]
    assert abs(found.cace - slope) < 0.2 * error
    assert found.cace_se == pytest.approx(error, rel=0.05)


def test_only_the_arm_that_missed_some_has_one_however_doses_are_written():
    frame = trial()
    arm = np.where(frame["w"], np.where(frame.index % 2, "call", "mail"), "control")
    got = np.where((arm == "mail") | (frame["got"] == 1), arm, None)
    result = measured(frame.assign(w=arm, got=got))
    figures = headline_figures(result)["effects"]
    assert figures["call"]["cace"] == pytest.approx(figures["call"]["ate"] / 0.4, rel=0.08)
    assert set(figures["mail"]) == {"ate", "ate_se", "att", "att_se"}
    assert "effects.call.cace_se" in flat_metrics(result)
    assert "on those reached (CACE)" in result.brief()
    assert "assumes" in str(result)


@pytest.mark.parametrize(
    "doses",
    [
        lambda f: f["w"],
        lambda f: 0 * f["w"],
        lambda f: np.where(f["w"] == 0, "old page", np.where(f["got"], "new page", None)),
    ],
    ids=["all reached", "none reached", "gaps in the log"],
)
def test_there_is_none_without_evidence_of_partial_reach(doses):
    result = measured(trial(2000).assign(got=doses))
    assert result.effects["1"].cace is None
    assert "CACE" not in str(result)
