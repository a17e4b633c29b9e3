"""The fast code against slow, obvious versions."""

import json

import numpy as np
import pytest
import xgboost
from fitted import error, experiment, trial, uplift
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from liftgate import UpliftModel
from liftgate.causal.crossfit import Task, cross_fit
from liftgate.causal.meta import fit_learner
from liftgate.causal.outcomes import fit_outcomes
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.training import TrainingSet
from liftgate.params.model import ArmModels, Base, PooledModel, PropensityParams
from liftgate.regression.basis import Basis
from liftgate.regression.blending import blend_weights
from liftgate.regression.families.splines import add_products, fit_additive, fit_linear
from liftgate.regression.forest import from_xgboost
from liftgate.regression.predictor import combine
from liftgate.regression.sample import Sample
from liftgate.regression.terms import ONE


def least_squares(x, y, weight=None):
    return LinearRegression().fit(x, y, weight).predict


@pytest.fixture(scope="module")
def by_least_squares():
    frame, _ = trial(400, share=0.3)
    frame[["x0", "x1", "x2"]] = frame[["x0", "x1", "x2"]].clip(-2, 2)  # no tail for the terms to flatten
    training, models = TrainingSet(experiment(frame), 0), ArmModels(model=LinearRegression())
    propensity = fit_propensity(training, PropensityParams())
    return training, propensity, fit_outcomes(training, propensity, models), models


@pytest.mark.parametrize("name", ["s", "t", "x", "r", "dr"])
def test_each_learner_is_its_formula(by_least_squares, name):
    training, propensity, outcomes, models = by_least_squares
    x, w, y, g = training.features.values.T.astype(float), training.w, training.y, training.w.mean()
    m0, m1 = outcomes.means.T
    expected = np.empty(len(y))
    for fold in range(training.folds):
        rest = training.fold != fold
        treated, controls = rest & (w == 1), rest & (w == 0)
        pooled = least_squares(np.column_stack([x, w])[rest], y[rest])
        s0, s1 = (pooled(np.column_stack([x, np.full(len(x), arm)])) for arm in (0, 1))
        t0, t1 = (least_squares(x[rows], y[rows])(x) for rows in (controls, treated))
        b0, b1 = (
            k * s + (1 - k) * t for k, s, t in zip(outcomes.pooled_share, (s0, s1), (t0, t1), strict=True)
        )

        def regress(rows, target, weight=1):
            return least_squares(x[rows], target[rows], (weight * np.ones(len(x)))[rows])(x)

        expected[~rest] = {
            "s": s1 - s0,
            "t": t1 - t0,
            "x": g * regress(controls, b1 - y) + (1 - g) * regress(treated, y - b0),
            "r": regress(rest, (y - g * m1 - (1 - g) * m0) / (w - g), (w - g) ** 2),
            "dr": regress(rest, m1 - m0 + w * (y - m1) / g - (1 - w) * (y - m0) / (1 - g)),
        }[name][~rest]
    params = PooledModel(model=models.model) if name == "s" else models
    found = fit_learner(name, training, propensity, outcomes, params).out_of_fold[:, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_out_of_fold_predictions_never_saw_their_cluster():
    frame, _ = trial(100)
    frame = frame.assign(school=np.arange(100)).loc[frame.index.repeat(3)]
    training, everyone = TrainingSet(experiment(frame, cluster="school"), 0), np.ones(300, dtype=bool)
    task = Task("memory", training.features, everyone, training.y, np.ones(300))
    _, predicted = cross_fit(training, task, Base(estimator=KNeighborsRegressor(1)))
    assert np.abs(predicted - training.y).min() > 1e-4


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_an_estimated_propensity_stays_near_a_trial_s_true_one(share):
    training = TrainingSet(experiment(trial(1500, share=share, features=8)[0], design="observational"), 0)
    propensity = fit_propensity(training, PropensityParams())
    assert error(propensity.probabilities[:, 1], share) < 0.04
    assert propensity.supported.all()


def test_the_default_blend_s_out_of_fold_values_are_those_of_its_stored_models():
    frame, _ = trial(600, effect=lambda frame: 3 * frame.x0 * (frame.x1 > 0))
    training = TrainingSet(experiment(frame), 0)
    rows = training.w == 1
    models, predicted = cross_fit(
        training, Task("arm", training.features, rows, training.y[rows], rows[rows] * 1.0), Base()
    )
    np.testing.assert_allclose(predicted, models.out_of_fold(training, training.features.values), atol=1e-4)


@given(seed=st.integers(0, 999), depth=st.integers(1, 8), rows=st.sampled_from([1, 7, 300]))
def test_trees_as_arrays_predict_what_xgboost_does(seed, depth, rows):
    random = np.random.default_rng(seed)
    x = np.column_stack([random.normal(size=(300, 2)).round(1), random.integers(0, 6, 300)]).astype(
        np.float32
    )
    y = x[:, 0] * (x[:, 2] == 3) + random.normal(size=300)
    x[random.random(x.shape) < 0.15] = np.nan
    matrix = xgboost.DMatrix(x, y, feature_types=["q", "q", "c"], enable_categorical=True)
    settings = {"max_depth": depth, "base_score": 0, "max_cat_to_onehot": 99, "nthread": 1}
    booster = xgboost.train(settings, matrix, 4)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    found = from_xgboost(trees, depth, np.arange(3)).predict(x[:rows].T)
    np.testing.assert_allclose(found, booster.predict(matrix)[:rows], atol=1e-5)


@given(seed=st.integers(0, 999))
def test_a_predictor_and_a_sum_of_them_are_the_design_times_the_coefficients(seed):
    random = np.random.default_rng(seed)
    values = np.vstack([random.normal(size=(2, 200)), random.integers(0, 4, 200)], dtype=np.float32)
    values[random.random(values.shape) < 0.1] = np.nan
    plain, parts, expected = Basis.of(values, (0, 0, 4), 4), [], 0
    for weight in (0.7, -2.0):
        factors = random.integers(0, len(plain), (4, 3))
        factors[:2, 2] = ONE
        basis = plain.with_products(factors, random.uniform(0.5, 2, 4))
        coefficients = random.normal(size=len(basis) + 1) * (random.random(len(basis) + 1) < 0.7)
        parts.append((weight, basis.predictor(coefficients, logit=False)))
        expected += weight * (coefficients[0] + coefficients[1:] @ basis.design(values))
    np.testing.assert_allclose(combine(parts).margin(values), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("rows", [3000, 60_000])
def test_the_linear_model_is_logistic_regression_where_the_signal_is_plain(rows):
    from sklearn.linear_model import LogisticRegression

    random = np.random.default_rng(0)
    values = random.uniform(-2, 2, (3, rows)).astype(np.float32)
    y = (random.random(rows) < 1 / (1 + np.exp(1 - [1, -0.7, 0.5] @ values))) * 1.0
    sample = Sample(values, y, np.ones(rows), logit=True)
    found = fit_linear(sample, Basis.of(values, (0, 0, 0), 8)).predictor(sample).margin(values)
    expected = LogisticRegression(C=1e6).fit(values.T, y).decision_function(values.T)
    assert error(found, expected) < 2 / np.sqrt(rows)  # under half of its own standard error


@pytest.mark.parametrize("strength", [0, 0.3])
def test_the_search_finds_a_product_of_features_that_do_nothing_alone(strength):
    random = np.random.default_rng(0)
    values = random.normal(size=(10, 3000)).astype(np.float32)
    sample = Sample(values, strength * values[3] * values[7] + random.normal(size=3000), np.ones(3000), False)
    found = add_products(sample, fit_additive(sample, Basis.of(values, (0,) * 10, 8)), 3, 160).predictor(
        sample
    )
    assert error(found.margin(values), strength * values[3] * values[7]) < 0.1
    assert not strength or {3, 7} <= found.products[0].columns()


@pytest.mark.parametrize("rows", [5000, 60_000])
def test_a_step_in_three_features_is_found_from_exact_and_from_sampled_hessian(rows):
    random = np.random.default_rng(0)
    values = random.normal(size=(4, rows)).astype(np.float32)
    truth = 3.0 * (values[:3] > -0.15).all(axis=0)
    sample = Sample(values, truth + random.normal(size=rows), np.ones(rows), False)
    found = add_products(sample, fit_additive(sample, Basis.of(values, (0,) * 4, 8)), 3, 64).predictor(sample)
    assert (found.products[0].factors != ONE).all(axis=1).any()
    assert error(found.margin(values), truth) < 0.3 * truth.std()


def test_a_product_whose_rows_the_sampled_hessian_misses_does_not_run_away():
    random, rows = np.random.default_rng(0), 200_000
    values = (random.random((2, rows)) < 0.01).astype(np.float32)
    sampled = Sample(np.arange(rows, dtype=np.float32)[None], np.zeros(rows), np.ones(rows), False).at_most(
        24_000
    )
    values[0, sampled.values[0].astype(int)] *= 1 - values[1, sampled.values[0].astype(int)]
    truth = 5.0 * values[0] * values[1]
    sample = Sample(values, truth + random.normal(size=rows), np.ones(rows), False)
    found = add_products(sample, fit_additive(sample, Basis.of(values, (0, 0), 8)), 3, 64).predictor(sample)
    assert error(found.margin(values)[truth > 0], 5) < 1.5


@given(seed=st.integers(0, 999))
def test_blend_weights_minimise_the_loss_on_the_simplex(seed):
    random = np.random.default_rng(seed)
    target, weight = random.normal(size=400), random.uniform(0.5, 2, 400)
    margins = target + random.uniform(0.7, 1.3, (3, 1)) * random.normal(size=(3, 400))
    best = minimize(
        lambda shares: weight @ (target - shares @ margins) ** 2 / 400,
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    found = blend_weights(margins, target, weight, False, np.arange(400), draws=0, seed=0)
    np.testing.assert_allclose(found, best.x, atol=2e-3)


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_outcome_s_unit_only_scales_the_effect(scale):
    frame, _ = trial(300)
    plain, scaled = (
        UpliftModel().fit(experiment(frame.assign(y=frame.y * k, n=frame.index), id="n")) for k in (1, scale)
    )
    assert error(uplift(scaled, frame) / scale, uplift(plain, frame)) < 0.02
