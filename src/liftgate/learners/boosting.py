"""XGBoost on every fold at once, with one stopping round that the folds share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftgate.learners.arrays import Floats, Indices, Matrix, cores, in_threads, thinned
from liftgate.learners.forest import Forest, from_xgboost, merge_forests
from liftgate.learners.sample import Sample
from liftgate.seeds import derive_seed

_SKETCH_ROWS = 30_000
_ROUNDS_PER_LOOK = 8


@dataclass(frozen=True)
class Trees:
    depth: int
    rate: float
    rounds: int
    patience: int  # looks at the out-of-fold loss without a gain, before stopping
    least_rows: float  # in a leaf
    row_share: float = 1.0
    column_share: float = 1.0


class Bins:
    """The rows of one fold, cut into XGBoost's histogram bins at the quantiles of a sample."""

    def __init__(self, values: Matrix, levels: Sequence[int], columns: Indices, bins: int) -> None:
        import xgboost

        self.columns, self.bins = columns, bins
        values = values if len(columns) == len(values) else values[columns]
        types = ["c" if levels[column] else "q" for column in columns]
        options: dict[str, Any] = {"feature_types": types, "enable_categorical": True, "max_bin": bins}
        # The sketch must meet every level of every category.
        most = max(levels[column] for column in columns)
        sample = values[:, thinned(values.shape[1], _SKETCH_ROWS)]
        every = np.array(
            [np.arange(most) % levels[c] if levels[c] else np.full(most, np.nan) for c in columns]
        )
        sketch = xgboost.QuantileDMatrix(np.hstack([sample, every], dtype=np.float32).T, nthread=1, **options)
        self.matrix = xgboost.QuantileDMatrix(values.T, ref=sketch, nthread=1, **options)


class _Fold:
    """One fold's booster, and its margins on the rows that it does not train on."""

    def __init__(
        self, train: Sample, test: Sample, bins: Bins, start: tuple[Floats, Floats], settings: dict[str, Any]
    ) -> None:
        import xgboost

        bins.matrix.set_info(label=train.target, weight=train.weight, base_margin=start[0])
        self.booster = xgboost.Booster(settings, [bins.matrix])
        self.bins, self.test, self.margin, self.depth = bins, test, start[1], settings["max_depth"]
        self.grown: list[Forest] = []

    def grow(self, rounds: range) -> float:
        for number in rounds:
            self.booster.update(self.bins.matrix, number)
        stored = json.loads(self.booster[rounds.start : rounds.stop].save_raw("json"))
        trees = stored["learner"]["gradient_booster"]["model"]["trees"]
        self.grown.append(from_xgboost(trees, self.depth, self.bins.columns))
        self.margin = self.margin + self.grown[-1].predict(self.test.values)
        return self.test.loss(self.margin)


def boost(
    folds: Sequence[tuple[Sample, Sample]],
    bins: Sequence[Bins],
    starts: Sequence[tuple[Floats, Floats]],
    trees: Trees,
    seed: int,
) -> list[tuple[tuple[Forest, ...], Floats]]:
    """For each fold (training rows, own rows), the trees that add to its start, and its own margins."""
    trees = replace(trees, least_rows=min(trees.least_rows, len(folds[0][0]) / 8))
    running = [
        _Fold(
            train,
            test,
            bins[k],
            starts[k],
            _settings(train, trees, bins[k], len(folds), derive_seed(seed, k)),
        )
        for k, (train, test) in enumerate(folds)
    ]
    best_loss = sum(fold.test.loss(fold.margin) for fold in running)
    best_looks, best_margins = 0, [fold.margin for fold in running]
    # A gain must be worth a fitted parameter or so, or more trees only slow the scoring.
    noise = 1.0 if folds[0][0].logit else best_loss / sum(len(test) for _, test in folds)
    for looks, first in enumerate(range(0, trees.rounds, _ROUNDS_PER_LOOK), start=1):
        rounds = range(first, min(first + _ROUNDS_PER_LOOK, trees.rounds))
        loss = sum(in_threads(lambda fold, rounds=rounds: fold.grow(rounds), running))  # type: ignore[misc]
        if not folds[0][0].logit:
            noise = loss / sum(len(test) for _, test in folds)
        if loss < best_loss - noise:
            best_loss, best_looks, best_margins = loss, looks, [fold.margin for fold in running]
        elif looks - best_looks >= trees.patience:
            break
    forests = [merge_forests([(1.0, part) for part in fold.grown[:best_looks]]) for fold in running]
    return list(zip(forests, best_margins, strict=True))


def _settings(train: Sample, trees: Trees, bins: Bins, folds: int, seed: int) -> dict[str, Any]:
    share = float(np.average(train.target, weights=train.weight))
    curvature = share * (1 - share) if train.logit else 1.0
    return {
        "objective": "binary:logistic" if train.logit else "reg:squarederror",
        "base_score": 0.5,  # unused beside a starting margin; giving it saves estimating it
        "tree_method": "hist",
        "max_bin": bins.bins,
        "max_depth": trees.depth,
        "eta": trees.rate,
        "min_child_weight": trees.least_rows * curvature,
        "lambda": max(trees.least_rows * curvature, 1.0),
        "subsample": trees.row_share,
        "colsample_bynode": trees.column_share,
        "max_cat_to_onehot": 2**30,  # searching sets of levels overfits; the additive model pools them
        "nthread": max(cores() // folds, 1),
        "seed": seed,
        "seed_per_iteration": True,  # XGBoost's generator belongs to the thread, and folds change threads
        "validate_parameters": False,
    }
