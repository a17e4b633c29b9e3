"""The one cross-fitting engine: every model of an arm, an outcome or an effect is fitted here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.learners.additive import fit_additive, fit_linear
from liftgate.learners.arrays import Floats, Mask, in_threads, log_odds
from liftgate.learners.blending import blend_weights
from liftgate.learners.boosting import Bins, boost
from liftgate.learners.estimators import fit_estimator, make_estimator
from liftgate.learners.kernel import fit_kernel
from liftgate.learners.predictor import Predictor, average, combine
from liftgate.learners.sample import Sample
from liftgate.learners.sizes import LARGE, bin_count, tree_settings
from liftgate.learners.training import Features, TrainingSet, take_rows, with_column
from liftgate.params.model import Base
from liftgate.seeds import derive_seed

_DRAWS = 12


@dataclass(frozen=True)
class Task:
    """A regression on some of the training rows. Its arrays have an entry for each of those rows."""

    name: str
    features: Features
    rows: Mask
    target: Floats  # or folds × rows, where each fold's model has a target of its own
    weight: Floats
    logit: bool = False


@dataclass(frozen=True)
class FoldModels:
    """A model for each fold, fitted without that fold's rows."""

    folds: tuple[Predictor, ...]
    families: dict[str, float]  # the weight of each family of base models

    def averaged(self) -> Predictor:
        return average(self.folds)

    def out_of_fold(
        self, training: TrainingSet, features: Features | None = None, arm: int | None = None
    ) -> Floats:
        """A prediction for every training row, by the model that never saw it. A pooled model needs `arm`."""

        def predict(fold: int) -> Floats:
            values = (features or training.features).values[:, training.fold_rows(fold)]
            return self.folds[fold].predict(values if arm is None else with_column(values, arm))

        return np.concatenate(in_threads(predict, range(training.folds)))


@dataclass(frozen=True)
class _Candidate:
    models: list[Predictor]
    margins: list[Floats]  # by fold, on its own rows


def cross_fit(training: TrainingSet, task: Task, base: Base) -> FoldModels:
    """Fit `base` without each fold in turn. `auto` blends several families by out-of-fold loss."""
    targets = np.broadcast_to(task.target, (training.folds, len(task.weight)))
    centre = float(np.average(targets[0], weights=task.weight))
    spread = float(np.sqrt(np.average((targets[0] - centre) ** 2, weights=task.weight)))
    fold = training.fold[task.rows]
    if spread <= 1e-14 * abs(centre) or fold[0] == fold[-1]:
        flat = Predictor(float(log_odds(centre)) if task.logit else centre, task.logit)
        return FoldModels((flat,) * training.folds, {"constant": 1.0})
    if task.logit:
        centre, spread = 0.0, 1.0
    folds = _Folds(training, task, (targets - centre) / spread)
    candidates = folds.candidates(base)
    weights = folds.weights(list(candidates.values()))
    blends = (
        combine(zip(weights, (candidate.models[k] for candidate in candidates.values()), strict=True))
        for k in range(training.folds)
    )
    return FoldModels(
        tuple(replace(blend, intercept=centre + spread * blend.intercept, unit=spread) for blend in blends),
        {name: float(weight) for name, weight in zip(candidates, weights, strict=True) if weight},
    )


class _Folds:
    """A task split into each fold's training rows and own rows, with a standardised target."""

    def __init__(self, training: TrainingSet, task: Task, targets: Floats) -> None:
        self.task, self.seed = task, training.seed_for(task.name)
        self.units = training.units[task.rows]
        self.large = len(training) > LARGE
        values, weight = take_rows(task.features.values, task.rows), task.weight / task.weight.mean()
        edges = np.searchsorted(training.fold[task.rows], np.arange(training.folds + 1))
        self.pairs: list[tuple[Sample, Sample]] = []
        for fold, target in enumerate(targets):
            start, stop = edges[fold : fold + 2]
            own = slice(start, stop)
            others = slice(stop, None) if not start else slice(start) if stop == len(weight) else None
            rest = np.r_[:start, stop : len(weight)] if others is None else others
            train_values = values[:, rest] if others else values.take(rest, axis=1)
            self.pairs.append(
                (
                    Sample(train_values, target[rest], weight[rest], task.logit),
                    Sample(values[:, own], target[own], weight[own], task.logit),
                )
            )

    def candidates(self, base: Base) -> dict[str, _Candidate]:
        constant = self._each(lambda _, train: Predictor(train.constant(), train.logit))
        if not self.task.features.levels:
            return {"constant": constant}
        if base.family == "xgboost":
            return {"xgboost": self._boosted(constant, base)}
        basis = self.task.features.basis
        if base.family == "sklearn":
            estimator = make_estimator(base, self.task.logit)
            return {
                "sklearn": self._each(
                    lambda k, train: fit_estimator(train, basis, estimator, derive_seed(self.seed, k))
                )
            }
        if base.family == "linear":
            return {"linear": self._each(lambda _, train: fit_linear(train, basis))}
        additive = self._each(lambda _, train: fit_additive(train, basis))
        if base.family == "additive":
            return {"additive": additive}
        found = {"constant": constant, "additive": additive}
        if base.family == "kernel" or not self.large:
            found["kernel"] = self._each(lambda k, train: fit_kernel(train, basis, additive.models[k]))
        if base.family == "kernel":
            return {"kernel": found["kernel"]}
        found["additive+xgboost"] = self._boosted(additive, base)
        if not self.large:
            found["xgboost"] = self._boosted(constant, base)
        return found

    def weights(self, candidates: list[_Candidate]) -> Floats:
        margins = np.array([np.concatenate(candidate.margins) for candidate in candidates])
        target = np.concatenate([own.target for _, own in self.pairs])
        weight = np.concatenate([own.weight for _, own in self.pairs])
        return blend_weights(margins, target, weight, self.task.logit, self.units, _DRAWS, self.seed)

    def _each(self, fit: Callable[[int, Sample], Predictor]) -> _Candidate:
        def fit_fold(fold: int) -> tuple[Predictor, Floats]:
            train, own = self.pairs[fold]
            varies = np.ptp(train.target) > 0
            model = fit(fold, train) if varies else Predictor(train.constant(), train.logit)
            return model, model.margin(own.values)

        fitted = in_threads(fit_fold, range(len(self.pairs)))
        return _Candidate([model for model, _ in fitted], [margin for _, margin in fitted])

    @cached_property
    def _bins(self) -> list[Bins]:
        levels, bins = self.task.features.levels, bin_count(len(self.units))
        return in_threads(lambda pair: Bins(pair[0].values, levels, np.arange(len(levels)), bins), self.pairs)

    def _boosted(self, start: _Candidate, base: Base) -> _Candidate:
        """Trees that mend what `start` gets wrong."""
        folds = range(len(self.pairs))
        starts = in_threads(
            lambda k: (start.models[k].margin(self.pairs[k][0].values), start.margins[k]), folds
        )
        grown = boost(self.pairs, self._bins, starts, tree_settings(len(self.units), base), self.seed)
        models = [replace(start.models[k], forests=grown[k][0]) for k in folds]
        return _Candidate(models, [margins for _, margins in grown])
