"""The families of base models, each fitted on every fold of a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from liftgate.params.model import Base
from liftgate.regression.arrays import Floats, in_threads
from liftgate.regression.estimators import fit_estimator, make_estimator
from liftgate.regression.kernel import fit_kernel
from liftgate.regression.predictor import Predictor
from liftgate.regression.regressor import Features
from liftgate.regression.sample import Sample
from liftgate.regression.sizes import MOST_TREE_ROWS, Effort, tree_settings
from liftgate.regression.splines import Splines, add_products, fit_additive, fit_linear
from liftgate.seeds import derive_seed

if TYPE_CHECKING:
    from liftgate.regression.boosting import BinnedFold

_MANY_COLUMNS = 80

Split = tuple[Sample, Sample]  # a fold's training rows, and its own


@dataclass(frozen=True)
class FamilyFit:
    models: list[Predictor]
    margins: list[Floats]  # by fold, on its own rows


class Families:
    def __init__(
        self,
        splits: Sequence[Split],
        features: Features,
        base: Base,
        effort: Effort,
        seed: int,
        cut: list[Any],
    ) -> None:
        """`cut` keeps each fold's bins of all columns, for later tasks on the same rows."""
        self.cut = cut
        self.splits, self.features, self.base, self.effort, self.seed = splits, features, base, effort, seed

    def candidates(self, by_trees: bool) -> dict[str, FamilyFit]:
        """The one family that `base` names, or for `auto` several, simplest first."""
        if not self.features.levels:
            return {"constant": self.constant}
        if self.base.family == "auto":
            return self._curves_or_trees() if by_trees else self._several()
        return {self.base.family: getattr(self, self.base.family)}

    def _curves_or_trees(self) -> dict[str, FamilyFit]:
        bins = self._bins([model.columns() for model in self.additive.models], MOST_TREE_ROWS)
        return {
            "constant": self.constant,
            "additive": self.additive,
            "xgboost": self._boosted(self.constant, bins),
        }

    def _several(self) -> dict[str, FamilyFit]:
        found = {"constant": self.constant}
        wide = len(self.features.levels) > _MANY_COLUMNS
        if wide:  # for many small effects, which the splines would drop
            found["linear"] = self.linear
        if self.effort.thorough:
            found |= {"additive": self.additive, "kernel": self.kernel}
        found["splines"] = self.splines
        # Where time is short, trees get only the features that the splines found a use for.
        columns = [model.columns() for model in self.splines.models]
        if self.effort.thorough and not wide:
            columns = [set(range(len(self.features.levels)))] * len(columns)
        for rows in self.effort.tree_rows:
            bins = self._bins(columns, rows)
            mended = self._boosted(self.splines, bins)
            if not any(model.forests for model in mended.models):
                return found
        found["splines+xgboost"] = mended
        # Much mending means sharp steps, which trees fit better without the splines' ripples under them.
        rounds = len(mended.models[0].forests[0].leaves)
        if rounds >= self.effort.mending_for_trees:
            found["xgboost"] = self._boosted(self.constant, bins)
        return found

    @cached_property
    def constant(self) -> FamilyFit:
        return self._each(lambda _, train: Predictor(train.constant(), train.logit))

    @property
    def linear(self) -> FamilyFit:
        return self._each(lambda _, train: fit_linear(train, self.features.basis).predictor(train))

    @cached_property
    def additive(self) -> FamilyFit:
        curves = self._curves
        return self._each(lambda k, train: curves[k].predictor(train))

    @cached_property
    def splines(self) -> FamilyFit:
        curves, searches, factors = self._curves, self.effort.searches, self.effort.factors
        return self._each(lambda k, train: add_products(train, curves[k], searches, factors).predictor(train))

    @property
    def kernel(self) -> FamilyFit:
        guides = self.additive.models
        return self._each(lambda k, train: fit_kernel(train, self.features.basis, guides[k]))

    @property
    def xgboost(self) -> FamilyFit:
        every = set(range(len(self.features.levels)))
        bins = self._bins([every] * len(self.splits), None)
        for fold, matrix in zip(bins, self.cut, strict=False):
            fold.matrix = matrix
        boosted = self._boosted(self.constant, bins)
        self.cut[:] = [fold.matrix for fold in bins]
        return boosted

    @property
    def sklearn(self) -> FamilyFit:
        estimator, basis = make_estimator(self.base, self.splits[0][0].logit), self.features.basis
        return self._each(lambda k, train: fit_estimator(train, basis, estimator, derive_seed(self.seed, k)))

    @cached_property
    def _curves(self) -> list[Splines]:
        basis = self.features.basis
        return in_threads(lambda split: fit_additive(split[0], basis), self.splits)

    def _each(self, fit: Callable[[int, Sample], Predictor]) -> FamilyFit:
        def fit_fold(fold: int) -> tuple[Predictor, Floats]:
            train, own = self.splits[fold]
            varies = np.ptp(train.target) > 0
            model = fit(fold, train) if varies else Predictor(train.constant(), train.logit)
            return model, model.margin(own.values)

        fitted = in_threads(fit_fold, range(len(self.splits)))
        return FamilyFit([model for model, _ in fitted], [margin for _, margin in fitted])

    def _bins(self, columns: Sequence[set[int]], most_rows: int | None) -> "list[BinnedFold]":
        from liftgate.regression.boosting import BinnedFold  # XGBoost takes a second to import

        levels = self.features.levels
        return in_threads(
            lambda k: BinnedFold(*self.splits[k], levels, sorted(columns[k]) or [0], most_rows),
            range(len(self.splits)),
        )

    def _boosted(self, start: FamilyFit, bins: "Sequence[BinnedFold]") -> FamilyFit:
        """Trees that mend what `start` gets wrong."""
        from liftgate.regression.boosting import boost

        rows = len(bins[0].train) + len(bins[0].own)
        forests, watched = boost(bins, start.models, tree_settings(rows, self.base), self.seed)

        def own_margins(k: int) -> Floats:
            own = self.splits[k][1]
            if len(watched[k]) == len(own):
                return watched[k]
            return start.margins[k] + sum(forest.predict(own.values) for forest in forests[k])

        margins = in_threads(own_margins, range(len(bins)))
        return FamilyFit(
            [replace(model, forests=grown) for model, grown in zip(start.models, forests, strict=True)],
            margins,
        )
