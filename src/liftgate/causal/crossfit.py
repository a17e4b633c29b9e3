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
from liftgate.regression.blending import blend_weights
from liftgate.regression.predictor import Predictor, average, combine
from liftgate.regression.regressor import Features
from liftgate.regression.sample import Sample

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
    targets = np.broadcast_to(task.target, (training.folds, len(task.weight)))
    centre = float(np.average(targets[0], weights=task.weight))
    spread = float(np.sqrt(np.average((targets[0] - centre) ** 2, weights=task.weight)))
    fold = training.fold[task.rows]
    if spread <= 1e-14 * abs(centre) or fold[0] == fold[-1]:
        flat = Predictor(float(log_odds(centre)) if task.logit else centre, task.logit)
        return FoldModels((flat,) * training.folds, {"constant": 1.0}), np.full(len(training), centre)
    if task.logit:
        centre, spread = 0.0, 1.0
    blends, margins, families = _blend(
        training, task, base, _splits(training, task, (targets - centre) / spread)
    )
    models = FoldModels(
        tuple(replace(blend, intercept=centre + spread * blend.intercept, unit=spread) for blend in blends),
        families,
    )
    predictions = np.empty(len(training))
    predictions[task.rows] = sigmoid(margins) if task.logit else centre + spread * margins
    if not task.rows.all():
        predictions[~task.rows] = models.out_of_fold(training, task.features.values, ~task.rows)
    return models, predictions


def _blend(
    training: TrainingSet, task: Task, base: Base, splits: list[tuple[Sample, Sample]]
) -> tuple[list[Predictor], Floats, dict[str, float]]:
    """The blend of the candidates with the least out-of-fold loss: its models, margins and weights."""
    from liftgate.regression.families import Families  # scoring needs none of what this imports

    seed = training.seed_for(task.name)
    cut = task.features.bins[task.rows.tobytes()]
    candidates = Families(splits, task.features, base, training.effort, seed, cut).candidates(task.by_trees)
    margins = np.array([np.concatenate(candidate.margins) for candidate in candidates.values()])
    target = np.concatenate([own.target for _, own in splits])
    weights = blend_weights(margins, target, task.weight, task.logit, training.units[task.rows], _DRAWS, seed)
    blends = [
        combine(zip(weights, (candidate.models[k] for candidate in candidates.values()), strict=True))
        for k in range(len(splits))
    ]
    families = {name: float(weight) for name, weight in zip(candidates, weights, strict=True) if weight}
    return blends, weights @ margins, families


def _splits(training: TrainingSet, task: Task, targets: Floats) -> list[tuple[Sample, Sample]]:
    """Each fold's training rows and own rows."""
    values, weight = take_rows(task.features.values, task.rows), task.weight / task.weight.mean()
    edges = np.searchsorted(training.fold[task.rows], np.arange(training.folds + 1))
    splits = []
    for target, start, stop in zip(targets, edges[:-1], edges[1:], strict=True):
        whole = Sample(values, target, weight, task.logit)
        if start and stop < len(whole):
            train = whole.take(np.r_[:start, stop : len(whole)])
        else:  # in one piece, so that two folds copy nothing
            train = whole.view(slice(start) if start else slice(stop, None))
        splits.append((train, whole.view(slice(start, stop))))
    return splits
