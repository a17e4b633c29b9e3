"""Time as a feature: models follow a change, and nothing else about time steers them."""

import numpy as np
import pandas as pd
import pytest

from liftgate import Experiment, UpliftModel, evaluate
from liftgate.errors import InputError
from liftgate.experiment.clock import ARRIVAL
from liftgate.experiment.timeline import Timeline

START = pd.Timestamp("2025-01-01")


def months(sizes, changed_from=99, seed=0, days=1):
    """The effect is `old`, and from some month on `new`."""
    random = np.random.default_rng(seed)
    month = np.repeat(np.arange(len(sizes)), sizes)
    old, new, noise = random.normal(size=(3, len(month)))
    w = random.integers(0, 2, len(month))
    y = w * np.where(month < changed_from, old, new) + noise
    day = START + pd.to_timedelta(31 * month + random.integers(0, days, len(month)), "D")
    names = [f"wave {number + 1}" for number in month]
    return pd.DataFrame({"old": old, "new": new, "w": w, "y": y, "day": day, "wave": names, ARRIVAL: month})


def experiment(frame, kind="date", **roles):
    kept = {"date": ["day", "wave"], "arrival": [ARRIVAL], "name": ["wave"]}[kind]
    roles = {"date": {"date": "day"}, "arrival": {}, "name": {"campaign": "wave"}}[kind] | roles
    columns = ["old", "new", "w", "y", *kept]
    return Experiment(frame[columns], treatment="w", outcome="y", features=["old", "new"], **roles)


def fit(data):
    return UpliftModel(learners=["t"], outcomes="splines").fit(data)


def follows(estimates, column):
    return np.corrcoef(estimates.uplift[:, 0], column)[0, 1] > 0.9


@pytest.fixture(scope="module")
def changed():
    frame = months([800] * 6, changed_from=4)
    return frame, {kind: fit(experiment(frame, kind)) for kind in ("date", "arrival", "name")}


@pytest.mark.parametrize("kind", ["date", "arrival", "name"])
def test_scores_follow_a_change_and_old_rows_are_judged_as_of_then(changed, kind, tmp_path):
    frame, models = changed
    models[kind].save(tmp_path / "model")
    model, data = UpliftModel.load(tmp_path / "model"), experiment(frame, kind)
    now = model.estimate(frame[["old", "new"]])
    assert follows(now, frame.new)
    assert now.supported.all()
    then = model.estimate_each(data, time=data.clock.time)["stack"]
    assert follows(then, np.where(frame[ARRIVAL] < 4, frame.old, frame.new))
    assert set(model.importance.effect) == {"old", "new"}
    assert model.importance.effect["new"] > 3 * model.importance.effect["old"]


@pytest.mark.parametrize("trained", ["date", "arrival", "name"])
@pytest.mark.parametrize("given", ["date", "arrival", "name"])
def test_later_rows_count_as_the_newest_on_a_clock_of_any_kind(changed, trained, given):
    model, later = changed[1][trained], months([0] * 7 + [50, 50], seed=1)
    data = experiment(later, given)
    assert (model.estimate(data, time=data.clock.time).uplift == model.estimate(data).uplift).all()


def test_evaluate_judges_each_row_at_its_own_time(changed):
    model, past = changed[1]["date"], experiment(months([1000] * 2, seed=2))
    found = evaluate(past, {"model": model, "as of now": model.estimate(past)}).models
    assert found["model"].gain > 5 * abs(found["as of now"].gain)


def test_times_must_match_the_rows(changed):
    with pytest.raises(InputError, match="2 values for 4,800 rows"):
        changed[1]["date"].estimate(changed[0], time=np.zeros(2))


@pytest.mark.parametrize("roles", [{}, {"campaign": "wave"}])
def test_the_days_of_one_campaign_are_one_time(roles):
    assert Timeline.of(experiment(months([3000], days=28), **roles)) is None


def test_each_campaign_is_one_step_and_stray_late_rows_join_the_last():
    frame = months([2000, 2000, 2000, 150, 8], days=25)
    data = experiment(frame, campaign="wave")
    assert (Timeline.of(data).steps(data.clock.time) == frame[ARRIVAL].clip(upper=2)).all()


def test_a_campaign_with_no_controls_is_no_step_of_its_own():
    frame = months([1000] * 3)
    frame.loc[frame[ARRIVAL] == 2, "w"] = 1
    assert Timeline.of(experiment(frame, campaign="wave")).newest == 1


def test_campaigns_side_by_side_are_cut_by_the_month():
    frame = months([1000] * 6, days=31).assign(wave=["north", "south"] * 3000)
    data = experiment(frame, campaign="wave")
    assert (Timeline.of(data).steps(data.clock.time) == frame[ARRIVAL]).mean() > 0.85


def test_a_split_that_moves_with_the_base_rate_is_no_effect():
    frame = months([1500] * 4)
    random, late = np.random.default_rng(3), frame[ARRIVAL] >= 2
    frame["w"] = 1 * (random.random(len(frame)) < np.where(late, 0.85, 0.3))
    frame["y"] = 2 * late + random.normal(size=len(frame))
    error = 1 / np.sqrt(1500 * 0.85 * 0.15)  # of the newest campaign alone
    assert abs(fit(experiment(frame, campaign="wave")).estimate(frame).uplift.mean()) < 3 * error
