"""Users' scikit-learn estimators as regressions."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from liftgate.errors import InputError
from liftgate.params.model import Base
from liftgate.regression.arrays import Floats
from liftgate.regression.basis import Basis
from liftgate.regression.portable import Portable, is_portable, state_of
from liftgate.regression.predictor import Fitted, Predictor
from liftgate.regression.regressor import FoldFits, Folds
from liftgate.regression.sample import Sample
from liftgate.seeds import derive_seed

_EQUAL_WEIGHTS = 1e-9  # a range of weights, whose mean is 1, that is only rounding
_CHECKED_ROWS = 100  # an option that changes the formula changes it for nearly every row


@dataclass(frozen=True)
class SklearnRegressor:
    """A clone of `base.estimator` for each fold, fitted to the linear terms."""

    base: Base

    def fit(self, folds: Folds) -> FoldFits:
        estimator, basis = _unfitted(self.base, folds.logit), folds.features.basis

        def fit_fold(fold: int, train: Sample) -> Predictor:
            predictor = _fit_clone(train, basis, estimator, derive_seed(folds.seed, fold))
            for fitted in predictor.estimators if isinstance(self.base.estimator, str) else ():
                _require_portable(fitted.estimator, fitted.inputs(train.values[:, :_CHECKED_ROWS]))
            return predictor

        return folds.fit_each(fit_fold)


def _unfitted(base: Base, logit: bool) -> Any:
    """The unfitted estimator. Only fitting calls this: loading a model never imports what params name."""
    from sklearn.base import is_classifier

    estimator = _from_name(base) if isinstance(base.estimator, str) else base.estimator
    name = getattr(estimator, "__name__", type(estimator).__name__)
    if isinstance(estimator, type) or not all(
        hasattr(estimator, m) for m in ("fit", "predict", "get_params")
    ):
        raise InputError(f"{name} is not an estimator. Give an instance with fit, predict and get_params.")
    if is_classifier(estimator) and not logit:
        raise InputError(
            f"{name} is a classifier, but it is given a quantity to predict. Use a regressor there."
        )
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{name} gives labels, and probabilities are needed. "
            "Use a classifier that has predict_proba, or a regressor."
        )
    if isinstance(base.estimator, str) and not is_portable(name):
        raise InputError(
            f"A champion must open after scikit-learn is upgraded, and {name} cannot be stored so.\n"
            "Name a tree, a forest, boosting, a linear model or an MLP, or use the family kernel."
        )
    return estimator


def _require_portable(estimator: Any, inputs: Floats) -> None:
    has_classes = hasattr(estimator, "predict_proba")
    own = estimator.predict_proba(inputs)[:, 1] if has_classes else estimator.predict(inputs)
    if not np.allclose(Portable(state_of(estimator)).predict(inputs), own, rtol=1e-6):
        raise InputError(
            f"With these options, {type(estimator).__name__} cannot be stored so that it opens after "
            "scikit-learn is upgraded. Use its default loss and no categorical_features."
        )


def _fit_clone(sample: Sample, basis: Basis, unfitted: Any, seed: int) -> Predictor:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    basis, estimator = basis.linear(), clone(unfitted)
    if not len(basis.terms):
        return Predictor(sample.constant(), sample.logit)
    settings = estimator.get_params()
    estimator.set_params(**{k: seed for k, v in settings.items() if k.endswith("random_state") and v is None})
    weights = {}
    if np.ptp(sample.weight) > _EQUAL_WEIGHTS:
        if has_fit_parameter(estimator, "sample_weight"):
            weights["sample_weight"] = sample.weight
        else:  # systematic resampling: each row is repeated in proportion to its weight
            totals = np.cumsum(sample.weight)
            sample = sample.take(
                np.searchsorted(totals, (np.arange(len(sample)) + 0.5) * totals[-1] / len(sample))
            )
    fitted = Fitted(estimator, basis.terms, basis.mean, basis.scale, sample.logit)
    try:
        estimator.fit(fitted.inputs(sample.values), sample.target, **weights)
    except (ValueError, TypeError) as error:
        raise InputError(f"{type(estimator).__name__} could not be fitted: {error}") from error
    return Predictor(0, sample.logit, estimators=(fitted,))


def _from_name(base: Base) -> Any:
    """params.yaml may come from anyone, so it can name scikit-learn's own public estimators and no more."""
    from sklearn import __all__ as public
    from sklearn.base import BaseEstimator

    parts, found = base.estimator.split("."), None
    if len(parts) == 3 and parts[0] == "sklearn" and parts[1] in public:
        try:
            found = getattr(import_module(f"sklearn.{parts[1]}"), parts[2], None)
        except ImportError:
            found = None
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        raise InputError(
            f"{base.estimator!r} is not a scikit-learn estimator. Name one such as "
            "sklearn.ensemble.RandomForestRegressor; pass any other as an instance, from Python."
        )
    try:
        return found(**base.options)
    except TypeError as error:
        raise InputError(f"The options of {base.estimator} are wrong: {error}.") from None
