"""Base models, by role and by arm, in Python and in params."""

import numpy as np
import pytest
from fitted import error, experiment, quick, trial, uplift
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import LinearSVC

from liftgate import UpliftModel
from liftgate.errors import InputError
from liftgate.params.model import ModelParams

FRAME, TRUTH = trial(800)
DATA = experiment(FRAME)
BASES = [
    "xgboost",
    "linear",
    "additive",
    "splines",
    "kernel",
    {"family": "xgboost", "depth": 2, "rate": 0.3, "rounds": 30},
    "sklearn.linear_model.Ridge",
    {
        "estimator": "sklearn.ensemble.ExtraTreesRegressor",
        "options": {"n_estimators": 10, "min_samples_leaf": 10},
    },
    make_pipeline(PolynomialFeatures(), Ridge()),
    KNeighborsRegressor(30),  # takes no weights
]


@pytest.mark.parametrize("base", BASES, ids=lambda base: str(base)[:30])
def test_every_base_model_serves_for_outcomes_and_effects(base):
    model = UpliftModel(outcomes=base, effects=base, learners=["t", "r"]).fit(DATA)
    assert max(error(uplift(model, FRAME, name), TRUTH) for name in ("t", "r")) < 0.5


@pytest.mark.parametrize("base", ["logistic", "xgboost", "kernel", LogisticRegression()], ids=str)
def test_base_models_serve_for_the_propensity_and_yes_or_no_outcomes(base):
    frame = FRAME.assign(y=(FRAME.y > 0).astype(int))
    model = quick(propensity=base, outcomes=base, learners=["t"]).fit(
        experiment(frame, design="observational")
    )
    found = uplift(model, frame)
    assert len(np.unique(found)) > 50  # labels would give −1, 0 and 1
    assert np.abs(found).max() < 1
    assert np.corrcoef(found, TRUTH)[0, 1] > 0.7


def test_an_arm_can_have_a_base_model_of_its_own():
    model = quick(learners={"t": {"model": "linear", "by_arm": {"1": DummyRegressor()}}}).fit(DATA)
    slopes = np.linalg.lstsq(FRAME[["x0", "x2"]].assign(one=1), uplift(model, FRAME))[0]
    np.testing.assert_allclose(slopes[:2], [0, -1], atol=0.15)  # a constant, less the control's line


def test_a_learner_s_base_model_leaves_the_others_alone():
    plain, changed = quick().fit(DATA), quick(learners={"r": DummyRegressor(), "x": "splines"}).fit(DATA)
    assert np.ptp(uplift(changed, FRAME, "r")) == 0
    np.testing.assert_array_equal(uplift(changed, FRAME, "x"), uplift(plain, FRAME, "x"))


def test_an_unseeded_estimator_is_seeded_and_left_unfitted():
    forest = RandomForestRegressor(3, min_samples_leaf=20)
    first, second = (uplift(quick(effects=forest, learners=["r"]).fit(DATA), FRAME) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert forest.random_state is None
    assert not hasattr(forest, "estimators_")


def test_params_survive_being_written_and_read():
    params = ModelParams.model_validate({"outcomes": {"model": BASES[5], "by_arm": {"a": BASES[7]}}})
    assert ModelParams.model_validate(params.model_dump(mode="json")) == params


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learners": ["q"]}, "Choose one or more"),
        ({"learners": []}, "Choose one or more"),
        ({"outcomes": "xgbost"}, "xgboost"),
        ({"outcomes": {"family": "linear", "depth": 3}}, "belong to"),
        ({"outcomes": {"by_arm": {"gift": "linear"}}}, "'gift', which is not an arm"),
        ({"learners": {"r": {"by_arm": {"0": "linear"}}}}, "names the control"),
        ({"effects": RandomForestClassifier()}, "Use a regressor"),
        ({"propensity": LinearSVC()}, "gives labels"),
        ({"effects": Ridge}, "Give an instance"),
        ({"effects": "collections.OrderedDict"}, "not a scikit-learn estimator"),
        ({"effects": {"estimator": "sklearn.linear_model.Ridge", "options": {"alhpa": 1}}}, "alhpa"),
        ({"effects": Ridge(alpha=-1)}, "could not be fitted"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        quick(**settings).fit(experiment(FRAME[:100], design="observational"))
