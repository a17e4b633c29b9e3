"""The one cross-fitting engine: every model of an arm, an outcome or an effect is fitted here."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.causal.training import TrainingSet
from liftgate.params.model import Base
from liftgate.regression.arrays import (
    Floats,
    Indices,
    Mask,
    Matrix,
    in_threads,
    log_odds,
    sigmoid,
    take_rows,
    with_column,
)
from liftgate.regression.predictor import Predictor, average
from liftgate.regression.regressor import Features, Folds

_ROUNDING = 1e-14  # a standard deviation, against the mean, that double precision alone can give a constant


@dataclass(frozen=True)
class Task:
    """A regression on some of the training rows. Its arrays have an entry for each of those rows."""

    name: str
    features: Features
    rows: Mask
    target: Floats  # or folds × rows, where each fold's model has a target of its own
    weight: Floats
    logit: bool = False
    by_trees: bool = False  # whether `auto` spends its time on trees in place of products


@dataclass(frozen=True)
class FoldModels:
    """A model for each fold, fitted without that fold's rows."""

    folds: tuple[Predictor, ...]
    families: dict[str, float]  # the weight of each family of base models

    def averaged(self) -> Predictor:
        return average(self.folds)

    def out_of_fold(
        self, training: TrainingSet, values: Matrix, rows: Mask | None = None, arm: Indices | None = None
    ) -> Floats:
        """Each training row's prediction by the model that never saw it. A pooled model needs `arm`."""

        def predict(run: tuple[int, slice]) -> Floats:
            fold, own = run
            given = values[:, own] if arm is None else with_column(values[:, own], arm[own])
            return self.folds[fold].predict(given if rows is None else take_rows(given, rows[own]))

        return np.concatenate(in_threads(predict, training.runs))


def cross_fit(training: TrainingSet, task: Task, base: Base) -> tuple[FoldModels, Floats]:
    """Fit `base` without each fold in turn. Also predicts all training rows, in the task or not."""
    from liftgate.regression.families.auto import BlendRegressor  # scoring needs none of what this imports

    targets = np.broadcast_to(task.target, (training.folds, len(task.weight)))
    centre = float(np.average(targets[0], weights=task.weight))
    spread = float(np.sqrt(np.average((targets[0] - centre) ** 2, weights=task.weight)))
    fold = training.fold[task.rows]
    if spread <= _ROUNDING * abs(centre) or fold[0] == fold[-1]:
        flat = Predictor(float(log_odds(centre)) if task.logit else centre, task.logit)
        return FoldModels((flat,) * training.folds, {"constant": 1.0}), np.full(len(training), centre)
    if task.logit:
        centre, spread = 0.0, 1.0
    blend = BlendRegressor(base, task.by_trees).fit(
        Folds(
            task.features,
            task.rows,
            fold,
            training.units[task.rows],
            (targets - centre) / spread,
            task.weight,
            task.logit,
            training.effort,
            training.seed_for(task.name),
        )
    )
    models = FoldModels(
        tuple(
            replace(model, intercept=centre + spread * model.intercept, unit=spread) for model in blend.models
        ),
        blend.weights,
    )
    margins = np.concatenate(blend.margins)
    predictions = np.empty(len(training))
    predictions[task.rows] = sigmoid(margins) if task.logit else centre + spread * margins
    if not task.rows.all():
        predictions[~task.rows] = models.out_of_fold(training, task.features.values, ~task.rows)
    return models, predictions


def cross_fit_arms(training: TrainingSet, task: Task, base: Base) -> tuple[FoldModels, Floats]:
    """For a task whose last feature is the arm. Its predictions are rows × arms: every row under each arm."""
    models, as_assigned = cross_fit(training, task, base)
    everyone, arms = np.arange(len(training)), len(training.data.arms)
    means = np.empty((len(training), arms))
    means[everyone, training.w] = as_assigned
    present = training.w.max() + 1  # the model has a level for each of these arms
    for step in range(1, present):
        other = (training.w + step) % present
        means[everyone, other] = models.out_of_fold(training, training.features.values, arm=other)
    means[:, present:] = means[:, :1]
    return models, means
