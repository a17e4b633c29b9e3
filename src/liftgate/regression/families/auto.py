"""Which family a `Base` names, and the default: a blend of several, weighted by out-of-fold loss."""

from dataclasses import dataclass

import numpy as np

from liftgate.params.model import Base
from liftgate.regression.blending import blend_weights
from liftgate.regression.families.estimators import SklearnRegressor
from liftgate.regression.families.kernel import KernelRegressor
from liftgate.regression.families.splines import AdditiveRegressor, LinearRegressor, SplineRegressor
from liftgate.regression.predictor import combine
from liftgate.regression.regressor import ConstantRegressor, FoldFits, Folds, Regressor
from liftgate.regression.sizes import MOST_TREE_ROWS

_WIDE = 80  # features; trees cost in proportion to them, and many weak ones call for plain ridge
_DRAWS = 12  # of the Bayesian bootstrap; the weights' simulation error is then under a third of their spread


def regressor_for(base: Base) -> Regressor:
    match base.family:
        case "auto":
            return BlendRegressor(base)
        case "linear":
            return LinearRegressor()
        case "additive":
            return AdditiveRegressor()
        case "splines":
            return SplineRegressor()
        case "kernel":
            return KernelRegressor()
        case "sklearn":
            return SklearnRegressor(base)
        case "xgboost":
            from liftgate.regression.families.trees import TreeRegressor  # XGBoost is slow to import

            return TreeRegressor(base)


@dataclass(frozen=True)
class Blend(FoldFits):
    weights: dict[str, float]  # by family; those of weight 0 are left out


@dataclass(frozen=True)
class BlendRegressor:
    """The convex combination of candidates with the least out-of-fold loss: a super learner.

    For `auto` the candidates follow the data's size. Any other family is the only candidate.
    """

    base: Base
    by_trees: bool = False  # whether `auto` spends its time on trees in place of products of terms

    def fit(self, folds: Folds) -> Blend:
        candidates = self._candidates(folds)
        margins = np.array([np.concatenate(fits.margins) for fits in candidates.values()])
        target = np.concatenate([own.target for _, own in folds.splits])
        weights = blend_weights(margins, target, folds.weight, folds.logit, folds.units, _DRAWS, folds.seed)
        by_fold = zip(*(fits.models for fits in candidates.values()), strict=True)
        return Blend(
            [combine(zip(weights, models, strict=True)) for models in by_fold],
            np.split(weights @ margins, np.cumsum([len(own) for _, own in folds.splits[:-1]])),
            {name: float(weight) for name, weight in zip(candidates, weights, strict=True) if weight},
        )

    def _candidates(self, folds: Folds) -> dict[str, FoldFits]:
        """Simplest first, which is how `blend_weights` settles ties."""
        if not folds.features.levels:
            return {"constant": ConstantRegressor().fit(folds)}
        if self.base.family != "auto":
            return {self.base.family: regressor_for(self.base).fit(folds)}
        return _additive_or_trees(folds, self.base) if self.by_trees else _by_effort(folds, self.base)


def _additive_or_trees(folds: Folds, base: Base) -> dict[str, FoldFits]:
    from liftgate.regression.families.trees import bin_folds, boost

    constant, additive = ConstantRegressor().fit(folds), AdditiveRegressor().fit(folds)
    bins = bin_folds(folds, [model.columns() for model in additive.models], MOST_TREE_ROWS)
    return {"constant": constant, "additive": additive, "xgboost": boost(folds, constant, bins, base)}


def _by_effort(folds: Folds, base: Base) -> dict[str, FoldFits]:
    from liftgate.regression.families.trees import bin_folds, boost

    effort, features = folds.effort, len(folds.features.levels)
    smooth: dict[str, Regressor] = {"constant": ConstantRegressor()}
    if features > _WIDE:  # for many small coefficients, which the splines would drop
        smooth["linear"] = LinearRegressor()
    if effort.thorough:
        smooth |= {"additive": AdditiveRegressor(), "kernel": KernelRegressor()}
    smooth["splines"] = SplineRegressor()
    found = {name: regressor.fit(folds) for name, regressor in smooth.items()}

    # Where time is short, trees get only the features that the splines found a use for.
    columns = [model.columns() for model in found["splines"].models]
    if effort.thorough and features <= _WIDE:
        columns = [set(range(features))] * len(folds)
    for rows in effort.tree_rows:
        bins = bin_folds(folds, columns, rows)
        on_residuals = boost(folds, found["splines"], bins, base)
        if not any(model.forests for model in on_residuals.models):
            return found
    found["splines+xgboost"] = on_residuals
    # Many rounds on the residuals mean sharp steps, which trees fit better without splines under them.
    if len(on_residuals.models[0].forests[0].leaves) >= effort.rounds_for_trees_alone:
        found["xgboost"] = boost(folds, found["constant"], bins, base)
    return found
