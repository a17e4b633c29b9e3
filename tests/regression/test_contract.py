"""What every family of regressions promises."""

import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import liftgate.regression
from liftgate.params.model import Base, Family
from liftgate.regression.arrays import sigmoid
from liftgate.regression.families.auto import regressor_for
from liftgate.regression.families.splines import add_products, fit_additive
from liftgate.regression.regressor import Features, Folds
from liftgate.regression.sample import Sample
from liftgate.regression.sizes import effort

ROWS = 900
FOLD = np.arange(ROWS) * 3 // ROWS
EVERYONE = np.ones(ROWS, dtype=bool)


@pytest.fixture(params=get_args(Family))
def regressor(request):
    return regressor_for(
        Base(family=request.param, estimator=Ridge() if request.param == "sklearn" else None)
    )


def table(seed=0):
    """Two numbers, one with gaps, and a category; and a margin of variance near 1."""
    random = np.random.default_rng(seed)
    values = np.vstack([random.normal(size=(2, ROWS)), random.integers(0, 3, ROWS)], dtype=np.float32)
    values[1, random.random(ROWS) < 0.1] = np.nan
    return Features(values, (0, 0, 3)), 0.8 * values[0] + (values[2] == 1) - 1 / 3, random


def folds_of(features, target, weight=None, logit=False, rows=EVERYONE):
    weight = np.ones(ROWS) if weight is None else weight
    targets = np.tile(target[rows].astype(float), (3, 1))
    units = np.flatnonzero(rows)
    return Folds(features, rows, FOLD[rows], units, targets, weight[rows], logit, effort(ROWS), seed=0)


def margins(regressor, *arguments, **named):
    return np.concatenate(regressor.fit(folds_of(*arguments, **named)).margins)


@pytest.mark.parametrize("logit", [False, True])
def test_it_learns_a_signal_and_reports_its_stored_models_margins(regressor, logit):
    features, truth, random = table()
    mean = sigmoid(2 * truth) if logit else truth
    target = random.random(ROWS) < mean if logit else mean + random.normal(size=ROWS)
    fits = regressor.fit(folds_of(features, target, logit=logit))
    predicted = []
    for fold, (model, margin) in enumerate(zip(fits.models, fits.margins, strict=True)):
        own = features.values[:, fold == FOLD]
        np.testing.assert_allclose(margin, model.margin(own), atol=1e-4)
        np.testing.assert_allclose(model.margin(own[:, :1]), model.margin(own)[:1], atol=1e-6)
        predicted.append(model.predict(own))
    assert np.mean((np.concatenate(predicted) - mean) ** 2) < 0.2 * mean.var()


def test_it_finds_nothing_in_noise_out_of_fold(regressor):
    features, _, random = table()
    noise = random.normal(size=ROWS)
    found = margins(regressor, features, noise)
    assert found.std() < 0.2
    assert found @ noise < 3 * np.linalg.norm(found)  # a z-score, which training on a row itself would raise


def test_it_follows_the_weights(regressor):
    features, truth, _ = table()
    heavy = np.arange(ROWS) % 2 == 0
    found = margins(regressor, features, np.where(heavy, truth, -truth), np.where(heavy, 9.0, 1.0))
    assert np.polyfit(truth, found, 1)[0] == pytest.approx(0.8, abs=0.15)  # the weighted mean: 0.9 − 0.1


def test_it_fits_a_target_that_never_varies(regressor):
    np.testing.assert_allclose(margins(regressor, table()[0], np.full(ROWS, 0.5)), 0.5, atol=1e-6)


def test_earlier_fits_on_the_same_features_change_nothing(regressor):
    features, truth, random = table()
    odd = np.arange(ROWS) % 2 == 1
    margins(regressor, features, truth, rows=~odd)
    margins(regressor, features, truth > 0, random.uniform(1, 2, ROWS), logit=True, rows=odd)
    np.testing.assert_array_equal(
        margins(regressor, features, truth, rows=odd), margins(regressor, table()[0], truth, rows=odd)
    )


@pytest.mark.parametrize(
    "shape",
    [lambda x: np.sign(x[1] * x[4] * x[6]), lambda x: x[0] * x[3] * x[7]],
    ids=["signs", "product"],
)
def test_splines_find_three_features_that_matter_only_together(shape):
    random = np.random.default_rng(0)
    features = Features(random.normal(size=(8, 4000)).astype(np.float32), (0,) * 8)
    truth = shape(features.values)
    sample = Sample(features.values, 0.5 * truth + random.normal(size=4000), np.ones(4000), False)
    fit = add_products(sample, fit_additive(sample, features.basis), 4, 160)
    assert np.corrcoef(fit.predictor(sample).margin(features.values), truth)[0, 1] > 0.7


def test_the_package_has_no_causal_words():
    words = re.compile(r"(?<![a-z])(arm|treat(ment|ed)|effect|uplift|propensity|outcome)s?(?![a-z])", re.I)
    for path in Path(liftgate.regression.__file__).parent.rglob("*.py"):
        text = re.sub("(?<=[a-z])(?=[A-Z])", " ", path.read_text("utf-8"))
        assert not words.findall(text), path.name
