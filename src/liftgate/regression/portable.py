"""scikit-learn's trees, linear models and networks, evaluated from their arrays alone.

scikit-learn opens a fitted estimator reliably only in the release that fitted it. These need no release.
A state is a dict of an estimator's attributes, in which `KIND` names its class, and so for its parts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from liftgate.regression.arrays import Floats, sigmoid

KIND = "__class__"

State = dict[str, Any]

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "logistic": sigmoid,
    "tanh": np.tanh,
    "relu": partial(np.maximum, 0),
    "exp": np.exp,
}


@dataclass(frozen=True)
class Portable:
    """Stands in for a fitted estimator. Stored files may name this class, so it never moves."""

    state: State

    def predict(self, inputs: Floats) -> Floats:
        """A regressor's prediction, or a classifier's probability of the second class."""
        return np.ravel(_FORMULAS[self.state[KIND]](self.state, inputs))


def is_portable(kind: str) -> bool:
    """Whether the scikit-learn class of this name can be evaluated here."""
    return kind in _FORMULAS


def state_of(value: Any) -> Any:
    """The state of a live estimator."""
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        return [state_of(item) for item in value]
    if not type(value).__module__.startswith("sklearn."):
        return value
    attributes = value.__getstate__() if type(value).__name__ == "Tree" else getattr(value, "__dict__", {})
    return {**{name: state_of(item) for name, item in attributes.items()}, KIND: type(value).__name__}


def _flat(nested: Any) -> list[Any]:
    return [item for part in nested for item in _flat(part)] if isinstance(nested, list) else [nested]


def _leaves(inputs: Floats, column: Any, threshold: Any, left: Any, right: Any) -> Any:
    """The node at which each row ends. A leaf has no left child, which is written as 0 or less."""
    node = np.zeros(len(inputs), dtype=np.intp)
    moving = np.flatnonzero(left[node] > 0)
    while len(moving):
        at = node[moving]
        node[moving] = np.where(inputs[moving, column[at]] <= threshold[at], left[at], right[at])
        moving = moving[left[node[moving]] > 0]
    return node


def _tree(state: State, inputs: Any) -> Floats:
    nodes, values = state["tree_"]["nodes"], state["tree_"]["values"][:, 0]
    fields = (nodes[name] for name in ("feature", "threshold", "left_child", "right_child"))
    reached = values[_leaves(inputs.astype(np.float32, copy=False), *fields)]  # it compares singles
    return np.asarray(reached[:, 1] / reached.sum(axis=1) if "classes_" in state else reached[:, 0])


def _sum_of_trees(state: State, inputs: Floats) -> Floats:
    singles = inputs.astype(np.float32)
    total = np.zeros(len(inputs))
    for tree in _flat(state["estimators_"]):
        total += _tree(tree, singles)
    return total


def _forest(state: State, inputs: Floats) -> Floats:
    return _sum_of_trees(state, inputs) / len(state["estimators_"])


def _boosting(state: State, inputs: Floats) -> Floats:
    start, margin = state["init_"], state["learning_rate"] * _sum_of_trees(state, inputs)
    if "classes_" not in state:
        return np.asarray(margin + (0 if start == "zero" else start["constant_"].item()))
    no, yes = (1, 1) if start == "zero" else start["class_prior_"]
    return sigmoid(np.log(yes / no) + margin * (2 if state["loss"] == "exponential" else 1))


def _histogram_boosting(state: State, inputs: Floats) -> Floats:
    margin = np.full(len(inputs), np.ravel(state["_baseline_prediction"])[0])
    for nodes in (tree["nodes"] for tree in _flat(state["_predictors"])):
        fields = (nodes[name] for name in ("feature_idx", "num_threshold", "left", "right"))
        margin += nodes["value"][_leaves(inputs, *fields)]
    return _through_link(state, margin, logarithmic=state["loss"] in ("poisson", "gamma"))


def _linear(state: State, inputs: Floats) -> Floats:
    margin = inputs @ np.ravel(state["coef_"]) + np.ravel(state["intercept_"])[0]
    link = state.get("link", "auto")
    tweedie = link == "log" or (link == "auto" and state.get("power", 0) > 0)
    return _through_link(state, margin, tweedie or state[KIND] in ("PoissonRegressor", "GammaRegressor"))


def _through_link(state: State, margin: Floats, logarithmic: bool) -> Floats:
    return sigmoid(margin) if "classes_" in state else np.exp(margin) if logarithmic else margin


def _network(state: State, inputs: Floats) -> Floats:
    activations = [state["activation"]] * (len(state["coefs_"]) - 1) + [state["out_activation_"]]
    for weights, offsets, name in zip(state["coefs_"], state["intercepts_"], activations, strict=True):
        inputs = _ACTIVATIONS[name](inputs @ weights + offsets)
    return inputs


_BY_FAMILY: dict[str, Callable[[State, Floats], Floats]] = {
    "DecisionTree": _tree,
    "ExtraTree": _tree,
    "RandomForest": _forest,
    "ExtraTrees": _forest,
    "GradientBoosting": _boosting,
    "HistGradientBoosting": _histogram_boosting,
    "MLP": _network,
    "SGD": _linear,
}
_LINEAR = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV GammaRegressor HuberRegressor Lars LarsCV Lasso
    LassoCV LassoLars LassoLarsCV LassoLarsIC LinearDiscriminantAnalysis LinearRegression LinearSVR
    LogisticRegression LogisticRegressionCV OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV
    PoissonRegressor QuantileRegressor Ridge RidgeCV TheilSenRegressor TweedieRegressor
"""
_FORMULAS = dict.fromkeys(_LINEAR.split(), _linear) | {
    family + role: formula for family, formula in _BY_FAMILY.items() for role in ("Regressor", "Classifier")
}
