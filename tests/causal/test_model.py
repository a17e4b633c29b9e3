import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fitted import experiment, quick, trial, uplift

from liftgate import Experiment, UpliftModel, simulate
from liftgate.errors import BlockedError, InputError

CAMPAIGN = simulate(1000, outcome="continuous")
FRAME = CAMPAIGN.frame


@pytest.fixture(scope="module")
def model():
    return UpliftModel().fit(CAMPAIGN.experiment())


def test_columns_are_matched_by_name(model):
    pd.testing.assert_frame_equal(model.predict(FRAME.iloc[:, ::-1].assign(spare=1)), model.predict(FRAME))


def test_scores_keep_the_index_and_follow_their_rows(model):
    shuffled = FRAME.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(model.predict(shuffled), model.predict(FRAME).loc[shuffled.index])


def test_a_row_scores_the_same_alone_and_among_its_copies(model):
    assert set(uplift(model, FRAME.loc[[3] * 5000])) == {uplift(model, FRAME)[3]}
    assert uplift(model, FRAME[3:4]) == uplift(model, FRAME)[3]


def test_no_rows_give_no_scores(model):
    assert model.estimate(FRAME[:0]).uplift.shape == (0, 1)


def test_an_unseen_category_is_scored_and_counted(model):
    new = FRAME[:9].assign(region="moon")
    assert np.isfinite(uplift(model, new)).all()
    assert model.unseen(new) == {"region": 9}


def test_a_missing_feature_is_named(model):
    with pytest.raises(InputError, match="'basket'"):
        model.predict(FRAME.drop(columns="basket"))


def test_misuse_is_explained(model):
    for call, message in (
        (lambda: UpliftModel().predict(FRAME), "not fitted"),
        (lambda: UpliftModel().fit(FRAME), "takes an Experiment"),
        (lambda: model.estimate(FRAME, "q"), "no learner 'q'"),
        (lambda: model.predict(FRAME.to_numpy()), "DataFrame"),
        (lambda: quick().fit(experiment(trial(50)[0].assign(y=[np.nan, 1.0] * 25))), "missing"),
    ):
        with pytest.raises(InputError, match=message):
            call()


def test_a_leaked_outcome_is_refused_unless_waived():
    frame, _ = trial(600, effect=lambda _: 0)
    data = experiment(frame.assign(receipt=frame.y))
    with pytest.raises(BlockedError, match="receipt"):
        quick().fit(data)
    assert next(iter(quick().fit(data, waive={"data.leakage": "planted"}).importance.outcome)) == "receipt"


def test_it_knows_whom_it_trained_on():
    data = CAMPAIGN.experiment()
    train, holdout = data.split()
    model = quick().fit(train)
    assert model.seen(train).all()
    assert not model.seen(holdout).any()


@pytest.mark.parametrize("threads", ["1", "16"])
def test_threads_row_order_and_global_state_change_nothing(model, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    np.random.seed(int(threads))  # noqa: NPY002
    shuffled = FRAME.sample(frac=1, random_state=1).iloc[:, ::-1]
    again = UpliftModel().fit(Experiment(shuffled, **CAMPAIGN.roles))
    np.testing.assert_array_equal(uplift(again, FRAME), uplift(model, FRAME))


def test_the_seed_moves_the_folds():
    first, second = (uplift(quick(seed=seed).fit(CAMPAIGN.experiment()), FRAME) for seed in (0, 1))
    assert not np.array_equal(first, second)
    assert np.corrcoef(first, second)[0, 1] > 0.9


def test_loading_and_predicting_import_no_learning_library(model, tmp_path):
    model.save(tmp_path / "model")
    script = (
        "import sys; from liftgate import UpliftModel, simulate;"
        "UpliftModel.load(sys.argv[1]).predict(simulate(100).frame); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True).split()
    assert not {"xgboost", "sklearn", "skops", "scipy.optimize", "mlflow", "matplotlib"} & set(loaded)


def test_the_simulator_s_effects_are_those_of_its_rows():
    campaign = simulate(200_000, arms={"none": 0.5, "coupon": 0.3, "call": 0.2})
    frame = campaign.frame
    for arm in ("coupon", "call"):
        rows = frame.arm == arm
        residual = (frame.purchased - campaign.baseline - campaign.effects[arm])[rows]
        assert abs(residual.mean()) < 4 * residual.sem()
        assert rows.mean() == pytest.approx(campaign.propensity[arm].mean(), abs=0.004)
    assert not simulate(100, effect=0).effects.to_numpy().any()
