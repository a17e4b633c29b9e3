"""Each learner against planted truth. An average effect from n rows at noise 1 has an error of 2/√n."""

import numpy as np
import pytest
from fitted import NAMES, error, experiment, quick, trial, units, uplift

from liftgate import UpliftModel, simulate
from liftgate.regression.arrays import sigmoid
from liftgate.regression.sizes import LARGE, SMALL

ROWS = 2000
SE = 2 / np.sqrt(ROWS)


@pytest.fixture(scope="module")
def both_signs():
    model = UpliftModel().fit(experiment(trial(ROWS)[0]))
    return model, *trial(ROWS, seed=1)


@pytest.fixture(scope="module")
def no_effect():
    frame, _ = trial(ROWS, effect=lambda _: 0)
    return UpliftModel().fit(experiment(frame)), frame


@pytest.mark.parametrize("name", NAMES)
def test_recovers_effects_of_both_signs_on_new_rows(both_signs, name):
    model, fresh, truth = both_signs
    found = uplift(model, fresh, name)
    assert error(found, truth) < 5 * SE
    assert (found[truth > 0.5] > 0).all()
    assert (found[truth < -0.5] < 0).all()


@pytest.mark.parametrize("name", NAMES)
def test_finds_no_effect_where_there_is_none(no_effect, name):
    model, frame = no_effect
    assert error(uplift(model, frame, name), 0) < (4 if name == "t" else 3) * SE


def test_importance_tells_the_effect_s_features_from_the_outcome_s(both_signs):
    importance = both_signs[0].importance
    assert importance.effect["x0"] == pytest.approx(1, abs=0.2)
    assert importance.outcome["x2"] == pytest.approx(1, abs=0.2)
    assert max(importance.effect["x1"], importance.effect["x2"], importance.outcome["x0"]) < 3 * SE


def test_the_stack_is_its_weights_times_the_learners(both_signs):
    model, fresh, _ = both_signs
    weights = model.weights["1"]
    assert min(weights.values()) >= 0
    assert sum(weights.values()) == pytest.approx(1)
    rest = uplift(model, fresh) - sum(weights[name] * uplift(model, fresh, name) for name in NAMES[:-1])
    assert np.ptp(rest) < 1e-5


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_learner_alone_is_that_learner_of_the_five(name):
    frame, truth = trial(800)
    alone = quick(learners=[name]).fit(experiment(frame))
    assert alone.weights["1"] == {"constant": 0, name: 1}
    assert error(uplift(alone, frame), truth) < 0.3
    pair = quick(learners=[name, "t"]).fit(experiment(frame))
    np.testing.assert_allclose(uplift(alone, frame), uplift(pair, frame, name), atol=1e-6)


@pytest.mark.parametrize("effect", [1, -1])
def test_yes_or_no_outcomes_give_differences_of_probabilities(effect):
    campaign = simulate(8000, effect=effect)
    model, truth = quick().fit(campaign.experiment()), campaign.effects["coupon"]
    for name, estimates in model.estimate_each(campaign.frame).items():
        assert error(estimates.uplift[:, 0], truth) < 0.75 * truth.std(), name
    assert error(estimates.baseline, campaign.baseline) < 0.04


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_treated_outcome_stays_a_probability(lower_is_better):
    frame, random = units(2000)
    w = random.integers(0, 2, 2000)
    frame = frame.assign(w=w, y=(random.random(2000) < sigmoid(3 * frame.x0 + 5 * w - 2.5)).astype(int))
    model = quick(effects="linear").fit(experiment(frame, lower_is_better=lower_is_better))
    for name, estimates in model.estimate_each(frame).items():
        treated = estimates.baseline + estimates.sign * estimates.uplift[:, 0]
        assert np.abs(treated - 0.5).max() <= 0.5, name


def test_each_of_several_arms_gets_its_own_effect():
    campaign = simulate(6000, arms={"none": 0.4, "coupon": 0.4, "call": 0.2}, outcome="continuous")
    model = quick().fit(campaign.experiment())
    truth = campaign.effects[list(model.arms[1:])]
    for name, estimates in model.estimate_each(campaign.frame).items():
        for place, arm in enumerate(truth):
            assert error(estimates.uplift[:, place], truth[arm]) < 0.5 * truth[arm].std(), (name, arm)


def test_where_less_is_better_uplift_is_the_fall():
    frame, _ = trial(600)
    more, less = (
        quick().fit(experiment(frame, lower_is_better=flag)).estimate(frame) for flag in (False, True)
    )
    np.testing.assert_array_equal(less.uplift, -more.uplift)
    np.testing.assert_array_equal(less.baseline, more.baseline)


def test_confounding_by_a_feature_is_adjusted_for():
    frame, random = units(3000)
    w = (random.random(3000) < sigmoid(frame.x1)).astype(int)
    frame = frame.assign(w=w, y=2 * frame.x1 + w * (frame.x0 - 0.5) + random.normal(size=3000))
    assert frame.y[w == 1].mean() - frame.y[w == 0].mean() > 1
    model = UpliftModel().fit(experiment(frame, design="observational"))
    for name in NAMES:
        assert error(uplift(model, frame, name), frame.x0 - 0.5) < 0.25, name
    assert model.estimate(frame.assign(x1=0.0)).supported.all()


def test_units_that_never_got_an_arm_are_unsupported():
    frame, _ = trial(3000)
    frame.loc[frame.x1 > 1.3, "w"] = 0
    for roles, waive in (({"design": "observational"}, None), ({}, {"assignment.balance": "planted"})):
        model = quick(propensity="auto").fit(experiment(frame, **roles), waive=waive)
        supported = model.estimate(frame).supported
        assert supported[frame.x1 > 1.7].mean() < 0.05
        assert supported[frame.x1 < 1].all()


def test_a_declared_propensity_undoes_targeting_by_something_unrecorded():
    frame, random = units(4000)
    keen = random.random(4000) < 0.5
    chance = np.where(keen, 0.8, 0.2)
    w = (random.random(4000) < chance).astype(int)
    frame = frame.assign(w=w, p=chance, y=2 * keen + w * frame.x0 + random.normal(size=4000))
    model = quick().fit(experiment(frame, propensity="p"))
    for name in NAMES:  # ignoring the propensity would add 1.2
        assert error(uplift(model, frame.drop(columns="p"), name), frame.x0) < 0.3, name


def test_campaigns_with_different_splits_and_rates_are_no_effect():
    frame, random = units(8000)
    late = np.arange(8000) >= 4000
    w = (random.random(8000) < np.where(late, 0.9, 0.5)).astype(int)
    frame = frame.assign(w=w, wave=late, y=(random.random(8000) < np.where(late, 0.5, 0.1)).astype(int))
    model = quick().fit(experiment(frame, campaign="wave"))
    for name in NAMES:  # pooling would show 0.19
        assert abs(uplift(model, frame, name).mean()) < 0.05, name


def test_a_cluster_s_own_luck_is_not_learned_as_an_effect():
    clusters, random = units(100)
    clusters = clusters.assign(school=np.arange(100), w=np.arange(100) % 2, y=random.normal(size=100))
    frame = clusters.loc[clusters.index.repeat(20)].reset_index(drop=True)
    frame["y"] += random.normal(size=2000)
    model = UpliftModel().fit(experiment(frame, cluster="school"))
    assert error(uplift(model, frame), 0) < 3 * 2 / np.sqrt(100)


@pytest.mark.parametrize("rows", [SMALL + 1000, LARGE + 1000])
def test_larger_data_finds_steps_and_products(rows):
    frame, truth = trial(rows, effect=lambda frame: frame.x0 * frame.x1 + (frame.x2 > 0.5), features=5)
    assert error(uplift(UpliftModel().fit(experiment(frame)), frame), truth) < 0.15


@pytest.mark.parametrize(
    "effect",
    [
        lambda frame: np.sign(frame.x0 * frame.x1 * frame.x2),
        lambda frame: np.where((frame.x0.abs() < 0.674) == (frame.x1.abs() < 0.674), 1, -1),
    ],
    ids=["three signs", "two bands"],
)
def test_an_interaction_that_nothing_simpler_hints_at_is_found(effect):
    frame, truth = trial(6000, effect=effect, features=8)
    assert error(uplift(quick(learners=["r"]).fit(experiment(frame)), frame), truth) < 0.8 * truth.std()


def test_a_deep_step_in_larger_data_is_left_to_trees():
    def box(frame):
        return 3 * ((frame.x0 > 0) & (frame.x1 > -0.3) & (frame.x2 < 0.4) & (frame.x3 > -0.5))

    frame, truth = trial(SMALL + 4000, effect=box, features=5)
    assert error(uplift(UpliftModel(learners=["r"]).fit(experiment(frame)), frame), truth) < 0.27


def test_rare_levels_of_a_large_category_are_learned():
    frame, random = units(6000, features=1)
    shop, w = random.integers(0, 100, 6000), random.integers(0, 2, 6000)
    truth = random.normal(size=100)[shop]
    frame = frame.assign(shop=[f"shop {n}" for n in shop], w=w, y=w * truth + random.normal(size=6000))
    assert error(uplift(quick().fit(experiment(frame)), frame), truth) < 0.4


def test_two_features_are_found_among_many():
    frame, truth = trial(1500, features=150)
    assert error(uplift(quick(learners=["r"]).fit(experiment(frame)), frame), truth) < 0.3
