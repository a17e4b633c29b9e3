import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from fitted import experiment, quick, trial, uplift
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from xgboost import XGBRegressor

from liftgate import UpliftModel, simulate, storage
from liftgate.causal.meta import fit_learner
from liftgate.causal.outcomes import fit_outcomes
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.stack import fit_stack
from liftgate.causal.training import TrainingSet
from liftgate.errors import InputError
from liftgate.params.model import LEARNERS, ModelParams

CAMPAIGN = simulate(800, outcome="continuous", confounding=0.5, first_id=987_654_000)


class OwnMean(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        self.mean_ = float(y.mean())
        return self

    def predict(self, x):
        return np.full(len(x), self.mean_)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = UpliftModel().fit(CAMPAIGN.experiment()), tmp_path_factory.mktemp("saved") / "模型 one"
    model.save(folder)
    return model, folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved[1], tmp_path / "model")


def test_a_loaded_model_is_the_same_and_unpickles_nothing(saved, monkeypatch):
    model, folder = saved
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    loaded = UpliftModel.load(str(folder))
    monkeypatch.undo()
    pd.testing.assert_frame_equal(
        loaded.predict(CAMPAIGN.frame), model.predict(CAMPAIGN.frame), check_exact=True
    )
    for name in model.learners:
        np.testing.assert_array_equal(
            uplift(loaded, CAMPAIGN.frame, name), uplift(model, CAMPAIGN.frame, name)
        )
    assert (loaded.weights, loaded.importance, loaded.roles) == (model.weights, model.importance, model.roles)
    assert loaded.seen(CAMPAIGN.experiment()).all()
    assert {path.name for path in folder.iterdir()} == {"model.json", "arrays.npz", "units.npz"}


def test_the_four_steps_with_a_save_between_each_predict_what_fit_does(saved, tmp_path):
    def stored(step, *arguments):
        fitted = step(*arguments)
        storage.save(fitted, tmp_path / "step")
        return storage.load(type(fitted), tmp_path / "step")

    params, training = ModelParams(), TrainingSet(CAMPAIGN.experiment(), 0)
    propensity = stored(fit_propensity, training, params.propensity)
    shared = training, propensity, stored(fit_outcomes, training, propensity, params.outcomes)
    learners = {name: stored(fit_learner, name, *shared, getattr(params.learners, name)) for name in LEARNERS}
    model = UpliftModel.assemble(
        *shared, learners, stored(fit_stack, *shared, learners, params.stack), params
    )
    np.testing.assert_array_equal(uplift(model, CAMPAIGN.frame), uplift(saved[0], CAMPAIGN.frame))


def test_saving_a_loaded_model_gives_the_same_bytes(saved, tmp_path):
    UpliftModel.load(saved[1]).save(tmp_path / "again")
    for path in saved[1].iterdir():
        assert (tmp_path / "again" / path.name).read_bytes() == path.read_bytes()


def test_the_served_part_holds_no_id_hash_or_outcome(saved, tmp_path):
    model, data = saved[0], CAMPAIGN.experiment()
    model.save(tmp_path / "served", units=False)
    assert "987654" not in (tmp_path / "served" / "model.json").read_text()
    stored = np.concatenate(
        [part.astype(float) for part in np.load(tmp_path / "served" / "arrays.npz").values()]
    )
    for private in (data.frame.customer_id, data.unit_hashes, data.row_hashes, data.y[data.y % 0.25 != 0]):
        assert not np.isin(np.asarray(private, dtype=float), stored).any()
    served = UpliftModel.load(tmp_path / "served")
    np.testing.assert_array_equal(uplift(served, data), uplift(model, data))
    with pytest.raises(InputError, match="cannot tell which units"):
        served.seen(data)


def test_a_kernel_s_centres_are_no_rows():
    frame, _ = trial(300, effect=lambda frame: 3 * frame.x0**2)
    model = quick(effects="kernel", learners=["r"]).fit(experiment(frame))
    radials = model._fit.ensemble.learners["r"][0].direct.radials
    assert radials
    for radial in radials:
        points = radial.projection @ radial.terms.expand(frame[["x0", "x1", "x2"]].to_numpy(np.float32).T)
        assert np.abs(radial.centres[:, :, None] - points).max(axis=1).min() > 1e-6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(2, max_depth=2),
        GradientBoostingRegressor(n_estimators=2),
        HistGradientBoostingRegressor(max_iter=2),
        KNeighborsRegressor(),
        XGBRegressor(n_estimators=2, n_jobs=1),
        MLPRegressor(hidden_layer_sizes=(4,), max_iter=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_s_estimators_load_back(estimator, tmp_path):
    frame, _ = trial(200)
    model = quick(effects=estimator, learners=["r"]).fit(experiment(frame))
    model.save(tmp_path / "model")
    loaded = UpliftModel.load(tmp_path / "model")
    np.testing.assert_array_equal(uplift(loaded, frame), uplift(model, frame))
    assert repr(loaded.params.learners.r.model.estimator) == repr(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        {"outcomes": "linear"},
        {"seed": 7, "stack": {"draws": 0}, "effects": {"by_arm": {"1": {"family": "xgboost", "rounds": 2}}}},
    ],
)
def test_a_loaded_model_has_its_own_params_and_so_refits_the_same(settings, tmp_path):
    frame, _ = trial(200)
    model = UpliftModel(learners=["r"], **settings).fit(experiment(frame))
    model.save(tmp_path / "model")
    loaded = UpliftModel.load(tmp_path / "model")
    assert loaded.params == model.params != ModelParams()
    np.testing.assert_array_equal(uplift(loaded.fit(experiment(frame)), frame), uplift(model, frame))


def test_anyone_else_s_estimator_loads_only_when_trusted(tmp_path):
    frame, _ = trial(200)
    model = quick(effects=OwnMean(), learners=["r"]).fit(experiment(frame))
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="OwnMean"):
        UpliftModel.load(tmp_path / "model")
    loaded = UpliftModel.load(tmp_path / "model", trusted=[f"{OwnMean.__module__}.OwnMean"])
    np.testing.assert_array_equal(uplift(loaded, frame), uplift(model, frame))


def test_a_newer_format_is_refused_by_name(copy):
    (copy / "model.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match=r"has format 3.*up to format 2"):
        UpliftModel.load(copy)


@pytest.mark.parametrize("name", ["model.json", "arrays.npz", "units.npz"])
def test_a_cut_file_is_called_damaged(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        UpliftModel.load(copy)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match="no saved model"):
        UpliftModel.load(tmp_path)


def test_saving_replaces_a_model_and_nothing_else(saved, copy):
    saved[0].save(copy, units=False)
    assert not (copy / "units.npz").exists()
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something other than"):
        saved[0].save(copy)
    assert (copy / "notes.txt").read_text() == "mine"
