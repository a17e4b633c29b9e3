"""The peers, as their users run them, on the XGBoost build that liftgate uses."""

import hashlib
import logging
import os
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.suites import Case

SMALL_TREES = {"max_depth": 3, "learning_rate": 0.05, "n_estimators": 200}
LARGE_TREES = {"max_depth": 6, "learning_rate": 0.1, "n_estimators": 100}
CACHE = os.environ.get("LIFTGATE_PEER_CACHE")  # a folder that keeps their estimates, since peers are slow
FOREST = "econml forest"
BEST_SINGLE = "causalml X, small trees"
PEERS = [
    *(
        f"causalml {name}, {trees} trees"
        for trees in ("small", "default")
        for name in ("S", "T", "X", "R", "DR")
    ),
    FOREST,
]


def versions() -> str:
    import xgboost

    return f"causalml {version('causalml')}, econml {version('econml')}, XGBoost {xgboost.__version__}"


def one_hot(features: pd.DataFrame) -> np.ndarray:
    return pd.get_dummies(features).to_numpy(np.float32)


def estimate(peer: str, case: Case, train: np.ndarray) -> np.ndarray:
    """A peer's effects for the rows outside `train`."""
    digest = hashlib.sha256(repr((peer, case.name, versions())).encode() + case.y.tobytes() + train.tobytes())
    kept = Path(CACHE) / f"{digest.hexdigest()[:24]}.npy" if CACHE else None
    if kept and kept.exists():
        return np.load(kept)
    x, w, y = one_hot(case.features), case.w[train], case.y[train]
    with warnings.catch_warnings(action="ignore"):
        if peer == FOREST:
            effects = _forest(x[train], w, y, case.share).effect(x[~train])
        else:
            e = np.full(len(x), case.share) if case.share else _logistic_propensity(x, case.w, train)
            trees = SMALL_TREES if "small" in peer else {}
            predict = fit_causalml(peer.split()[1].rstrip(","), trees, x[train], w, y, e[train])
            effects = predict(x[~train], e[~train])
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        np.save(kept, np.ravel(effects))
    return np.ravel(effects)


def fit_causalml(
    name: str, trees: dict, x: np.ndarray, w: np.ndarray, y: np.ndarray, e: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    from causalml.inference import meta

    logging.getLogger("causalml").setLevel(logging.ERROR)
    binary = np.isin(y, (0, 1)).all()
    effect = XGBRegressor(**trees, random_state=0)
    outcome = XGBClassifier(**trees, random_state=0) if binary else XGBRegressor(**trees, random_state=0)
    kind = getattr(meta, f"Base{name}{'Classifier' if binary else 'Regressor'}")
    if name in ("S", "T"):
        model = kind(learner=outcome)
    elif name == "DR":
        model = kind(learner=outcome, treatment_effect_learner=effect)
    elif name == "R":
        model = kind(outcome_learner=outcome, effect_learner=effect, random_state=0)
    else:
        model = kind(outcome_learner=outcome, effect_learner=effect) if binary else kind(learner=effect)
    model.fit(X=x, treatment=w, y=y, p=e, **({"seed": 0} if name == "DR" else {}))
    return lambda new, chances: model.predict(new, p=chances)


def fit_econml(trees: dict, x: np.ndarray, w: np.ndarray, y: np.ndarray) -> dict[str, object]:
    """Its five meta-learners, for a randomised trial: two folds, and a propensity that costs nothing."""
    from econml.dml import NonParamDML
    from econml.dr import DRLearner
    from econml.metalearners import SLearner, TLearner, XLearner
    from sklearn.dummy import DummyClassifier

    def trees_model() -> XGBRegressor:
        return XGBRegressor(**trees, random_state=0)

    folds = {"cv": 2, "random_state": 0}
    models = {
        "S": SLearner(overall_model=trees_model()),
        "T": TLearner(models=trees_model()),
        "X": XLearner(models=trees_model(), propensity_model=DummyClassifier()),
        "R": NonParamDML(
            model_y=trees_model(),
            model_t=DummyClassifier(),
            model_final=trees_model(),
            discrete_treatment=True,
            **folds,
        ),
        "DR": DRLearner(
            model_regression=trees_model(),
            model_propensity=DummyClassifier(),
            model_final=trees_model(),
            **folds,
        ),
    }
    with warnings.catch_warnings(action="ignore"):
        for model in models.values():
            model.fit(y, w, X=x)
    return models


def _forest(x: np.ndarray, w: np.ndarray, y: np.ndarray, share: float | None):
    from econml.dml import CausalForestDML
    from lightgbm import LGBMRegressor
    from sklearn.dummy import DummyClassifier

    return CausalForestDML(
        model_y=LGBMRegressor(verbose=-1, random_state=0),
        model_t=DummyClassifier() if share else _logistic(),
        discrete_treatment=True,
        n_estimators=200,
        random_state=0,
    ).fit(y, w, X=x)


def _logistic():
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))


def _logistic_propensity(x: np.ndarray, w: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Cross-fitted on the training rows."""
    from sklearn.model_selection import cross_val_predict

    e = _logistic().fit(x[train], w[train]).predict_proba(x)[:, 1]
    e[train] = cross_val_predict(_logistic(), x[train], w[train], cv=5, method="predict_proba")[:, 1]
    return e.clip(0.02, 0.98)
