"""Data at the edges, through the default model."""

import numpy as np
import pytest
from fitted import error, experiment, trial, units, uplift

from liftgate import UpliftModel
from liftgate.errors import BlockedError, InputError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fitted(frame, **roles):
    model = UpliftModel().fit(experiment(frame, **roles))
    for estimates in model.estimate_each(frame).values():
        assert np.isfinite(estimates.uplift).all()
        assert np.isfinite(estimates.baseline).all()
    return uplift(model, frame)


@pytest.mark.parametrize("design", ["randomized", "observational"])
@pytest.mark.parametrize("rows", [6, 13, 40])
def test_tiny_data_gives_about_the_difference_in_means(rows, design):
    frame, random = units(rows)
    w = np.arange(rows) % 2
    frame = frame.assign(w=w, y=10 * w + random.normal(size=rows))
    assert error(fitted(frame, design=design), 10) < 3


def test_an_arm_of_one_row_is_refused():
    with pytest.raises(InputError, match="each arm needs at least 2"):
        fitted(trial(30)[0].assign(w=np.arange(30) == 0))


def test_arms_that_never_overlap_are_refused():
    frame, _ = trial(200)
    with pytest.raises(BlockedError, match="positivity"):
        fitted(frame.assign(wave=frame.w), campaign="wave")


def test_one_outcome_in_a_hundred():
    frame, random = units(21_000)
    w, truth = random.integers(0, 2, 21_000), 0.02 * (frame.x0 > 0)
    assert error(fitted(frame.assign(w=w, y=(random.random(21_000) < 0.005 + w * truth) * 1)), truth) < 0.007


@pytest.mark.parametrize("events", [0, 1, 3])
def test_hardly_any_events(events):
    frame, _ = trial(500)
    assert np.abs(fitted(frame.assign(y=(np.arange(500) < events) * 1))).max() < 0.1


@pytest.mark.parametrize("share", [0.01, 0.99])
def test_one_unit_in_a_hundred_in_an_arm(share):
    frame, truth = trial(4000, share=share)
    assert error(fitted(frame), truth) < 0.7  # forty rows give a line to within about 0.25


def test_useless_features_do_no_harm():
    frame, truth = trial(600)
    frame = frame.assign(gaps=np.nan, same=1.0, twin=frame.x0, huge=frame.x1 * 1e30, once=np.arange(600) == 0)
    assert error(fitted(frame, features=["x0", "x2", "gaps", "same", "twin", "huge", "once"]), truth) < 0.35


def test_one_feature_and_none():
    frame, truth = trial(600, effect=lambda frame: 1 + frame.x0, features=1)
    assert error(fitted(frame), truth) < 0.3
    difference = frame.y[frame.w == 1].mean() - frame.y[frame.w == 0].mean()
    assert error(fitted(frame, features=[]), difference) < 0.03


def test_being_missing_can_be_what_matters():
    frame, truth = trial(1000, effect=lambda frame: 2 * (frame.x1 > 0.5))
    assert error(fitted(frame.assign(x1=frame.x0.where(frame.x1 <= 0.5))), truth) < 0.3


def test_a_wild_value_moves_no_estimate_far():
    frame, truth = trial(600)
    model = UpliftModel().fit(experiment(frame.assign(x0=frame.x0.mask(frame.index == 0, 1e9))))
    assert error(uplift(model, frame), truth) < 0.35
    assert np.abs(uplift(model, frame.assign(x0=-1e12, x1=np.inf, x2=1e12))).max() < 10


@pytest.mark.parametrize("seed", range(2))
def test_heavy_tailed_spend_is_no_worse_than_one_effect_for_all(seed):
    frame, random = units(5000, seed)
    w, lift = random.integers(0, 2, 5000), 0.1 * (frame.x0 > 0)
    spend = (random.random(5000) < 0.03 + w * lift) * random.lognormal(3, 1.5, 5000)
    truth = lift * np.exp(3 + 1.5**2 / 2)
    for_all = spend[w == 1].mean() - spend[w == 0].mean()
    assert error(fitted(frame.assign(w=w, y=spend)), truth) < error(for_all, truth)


@pytest.mark.parametrize("clusters", [2, 3, 6])
def test_fewer_clusters_than_folds_need(clusters):
    frame, _ = trial(240, effect=lambda _: 0)
    school = np.arange(240) % clusters
    assert (
        error(
            fitted(frame.assign(school=school, w=school % 2, y=frame.y + 5 * (school % 2)), cluster="school"),
            5,
        )
        < 1
    )
