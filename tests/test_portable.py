"""A stored estimator outlasts the release of scikit-learn that fitted it."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fitted import experiment, quick, trial, uplift
from sklearn import ensemble, linear_model, neural_network, tree
from sklearn.neighbors import KNeighborsRegressor

from liftgate import UpliftModel
from liftgate.errors import InputError
from liftgate.regression.portable import Portable, state_of
from liftgate.storage.estimators import load_estimators, save_estimators

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def as_of_another_release(path, renamed=b"missing_go_to_left"):
    """As in a real upgrade, the version differs, and so do a field of the trees and a private module."""
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            content = content.replace(renamed, renamed.upper())
            if name == "schema.json":
                content = re.sub(
                    rb'(?s)("_sklearn_version": \{.*?"content": "\\")[^\\]+', rb"\g<1>0.9", content
                )
                content = re.sub(rb"(sklearn\.\w+)\._\w+", rb"\1._moved", content)
            archive.writestr(name, content)


@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeRegressor(),
        tree.ExtraTreeClassifier(max_depth=4),
        ensemble.RandomForestRegressor(3),
        ensemble.ExtraTreesClassifier(3, min_samples_leaf=5),
        ensemble.GradientBoostingRegressor(n_estimators=3, loss="huber"),
        ensemble.GradientBoostingClassifier(n_estimators=3),
        ensemble.GradientBoostingClassifier(n_estimators=3, loss="exponential"),
        ensemble.HistGradientBoostingRegressor(max_iter=3, loss="poisson"),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        linear_model.Ridge(),
        linear_model.LogisticRegression(),
        linear_model.TweedieRegressor(power=1.5),
        neural_network.MLPRegressor(hidden_layer_sizes=(4, 3), max_iter=3),
        neural_network.MLPClassifier(hidden_layer_sizes=(4,), activation="tanh", max_iter=3),
    ],
    ids=repr,
)
def test_the_arrays_alone_predict_what_scikit_learn_does(estimator, tmp_path):
    x, new = np.random.default_rng(0).normal(size=(2, 300, 3))
    classifies = hasattr(estimator, "predict_proba")
    estimator.fit(x, x[:, 0] + x[:, 1] ** 2 > 0.5 if classifies else np.exp(x[:, 0]))
    own = estimator.predict_proba(new)[:, 1] if classifies else estimator.predict(new)
    save_estimators([estimator], tmp_path / "file")
    as_of_another_release(tmp_path / "file")
    for portable in (Portable(state_of(estimator)), *load_estimators(tmp_path / "file", ())):
        np.testing.assert_allclose(portable.predict(new), own, rtol=1e-9, atol=1e-12)


def test_a_forest_from_params_opens_after_an_upgrade_and_can_be_saved_again(tmp_path):
    frame, _ = trial(200)
    forest = {"estimator": "sklearn.ensemble.RandomForestRegressor", "options": {"n_estimators": 2}}
    model = quick(effects=forest, learners=["r"]).fit(experiment(frame))
    model.save(tmp_path / "model")
    as_of_another_release(tmp_path / "model/estimators.skops")
    UpliftModel.load(tmp_path / "model").save(tmp_path / "again")
    for folder in ("model", "again"):
        np.testing.assert_allclose(uplift(UpliftModel.load(tmp_path / folder), frame), uplift(model, frame))


def test_a_released_model_s_estimators_open_after_an_upgrade(tmp_path):
    released = Path(__file__).parent / "released/format1/trial/estimators.skops"
    (tmp_path / "file").write_bytes(released.read_bytes())
    as_of_another_release(tmp_path / "file")
    for then, now in zip(load_estimators(released, ()), load_estimators(tmp_path / "file", ()), strict=True):
        inputs = np.random.default_rng(0).normal(size=(50, now.state["n_features_in_"]))
        own = then.predict_proba(inputs)[:, 1] if hasattr(then, "predict_proba") else then.predict(inputs)
        np.testing.assert_allclose(now.predict(inputs), own)


@pytest.mark.parametrize(
    ("role", "name", "options"),
    [
        ("effects", "neighbors.KNeighborsRegressor", {"p": 1}),
        ("effects", "svm.SVR", {}),
        ("outcomes", "linear_model.SGDClassifier", {"loss": "modified_huber"}),
    ],
)
def test_params_that_name_an_estimator_that_would_not_last_are_refused(role, name, options):
    frame, _ = trial(200)
    frame["y"] = (frame["y"] > frame["y"].median()).astype(int)
    model = quick(learners=["r"], **{role: {"estimator": f"sklearn.{name}", "options": options}})
    with pytest.raises(InputError, match="scikit-learn is upgraded"):
        model.fit(experiment(frame))


def test_any_other_estimator_that_an_upgrade_breaks_names_its_release(tmp_path):
    save_estimators([KNeighborsRegressor(1, algorithm="brute").fit([[0.0]], [1.0])], tmp_path / "file")
    as_of_another_release(tmp_path / "file")
    with pytest.raises(InputError, match=r"scikit-learn 0\.9"):
        load_estimators(tmp_path / "file", ["sklearn.neighbors._moved.KNeighborsRegressor"])
