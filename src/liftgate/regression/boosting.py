"""XGBoost on every fold at once, with one stopping round that the folds share."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xgboost

from liftgate.regression.arrays import Floats, cores, in_threads, thinned
from liftgate.regression.forest import Forest, from_xgboost
from liftgate.regression.predictor import Predictor
from liftgate.regression.sample import Sample
from liftgate.regression.sizes import Trees, bin_count
from liftgate.seeds import derive_seed

_SKETCH_ROWS = 5_000
_ROUNDS_PER_LOOK = 8


class _Matrix(xgboost.QuantileDMatrix):
    """Hides its types from the booster, which reads them each round for longer than a tree takes."""

    feature_types = property(lambda _: None, vars(xgboost.DMatrix)["feature_types"].fset)


class BinnedFold:
    """Some columns of a fold's training rows, cut into XGBoost's histogram bins when first needed."""

    def __init__(
        self, train: Sample, own: Sample, levels: Sequence[int], columns: Sequence[int], most_rows: int | None
    ) -> None:
        self.train, self.own = (rows.at_most(most_rows or len(rows)) for rows in (train, own))
        self.columns, self.count = np.array(columns), bin_count(len(train))
        self._levels = [levels[column] for column in columns]
        self.matrix: _Matrix | None = None

    def cut(self) -> _Matrix:
        values, levels = self.train.values[self.columns], self._levels
        types = ["c" if count else "q" for count in levels]
        binned = partial(_Matrix, feature_types=types, enable_categorical=True, max_bin=self.count, nthread=1)
        sketch = None
        if len(self.train) > 2 * _SKETCH_ROWS:
            # The quantiles of a sample will do, but it must meet every level of every category.
            every = [
                np.arange(max(levels)) % count if count else np.full(max(levels), np.nan) for count in levels
            ]
            sample = values[:, thinned(len(self.train), _SKETCH_ROWS)]
            sketch = binned(np.hstack([sample, np.array(every)], dtype=np.float32).T)
        return binned(values.T, ref=sketch)


class _Fold:
    """One fold's booster, and its margins on the rows that it does not train on."""

    def __init__(self, bins: BinnedFold, start: Predictor, settings: dict[str, Any]) -> None:
        train = bins.train
        if bins.matrix is None:
            bins.matrix = bins.cut()
        bins.matrix.set_info(label=train.target, weight=train.weight, base_margin=start.margin(train.values))
        self.bins, self.matrix, self.booster = bins, bins.matrix, xgboost.Booster(settings, [bins.matrix])
        self.values = np.ascontiguousarray(bins.own.values[bins.columns].T)
        self.margin = start.margin(bins.own.values)

    def loss(self) -> float:
        return self.bins.own.loss(self.margin)

    def grow(self, first: int, stop: int) -> float:
        for number in range(first, stop):
            self.booster.update(self.matrix, number)
        if len(self.values):
            self.margin = self.booster.inplace_predict(
                self.values,
                iteration_range=(first, stop),
                predict_type="margin",
                validate_features=False,
                base_margin=self.margin,
            ).astype(np.float64)
        return self.loss()

    def forest(self, rounds: int, depth: int) -> Forest:
        stored = json.loads(self.booster[:rounds].save_raw("json"))
        return from_xgboost(stored["learner"]["gradient_booster"]["model"]["trees"], depth, self.bins.columns)


def boost(
    bins: Sequence[BinnedFold], starts: Sequence[Predictor], trees: Trees, seed: int
) -> tuple[list[tuple[Forest, ...]], list[Floats]]:
    """For each fold, the trees that add to its start (none, if they would not help), and its own margins."""
    folds = in_threads(
        lambda k: _Fold(bins[k], starts[k], _settings(bins[k], trees, len(bins), derive_seed(seed, k))),
        range(len(bins)),
    )
    rows = sum(len(fold.own) for fold in bins)
    best_loss, best_rounds = sum(fold.loss() for fold in folds), 0
    margins = [fold.margin for fold in folds]
    for first in range(0, trees.rounds, _ROUNDS_PER_LOOK):
        stop = min(first + _ROUNDS_PER_LOOK, trees.rounds)
        loss = sum(in_threads(partial(_Fold.grow, first=first, stop=stop), folds))
        # A gain must be worth a fitted parameter or so, or more trees only slow the scoring.
        if loss < best_loss - (1.0 if bins[0].train.logit else loss / rows):
            best_loss, best_rounds, margins = loss, stop, [fold.margin for fold in folds]
        elif stop - best_rounds >= trees.patience * _ROUNDS_PER_LOOK or (
            not best_rounds and loss > best_loss
        ):
            break
    return [(fold.forest(best_rounds, trees.depth),) if best_rounds else () for fold in folds], margins


def _settings(bins: BinnedFold, trees: Trees, folds: int, seed: int) -> dict[str, Any]:
    train = bins.train
    share = float(np.average(train.target, weights=train.weight))
    least = min(trees.least_rows, len(train) / 8) * (share * (1 - share) if train.logit else 1.0)
    return {
        "objective": "binary:logistic" if train.logit else "reg:squarederror",
        "base_score": 0.5,  # unused beside a starting margin; giving it saves estimating it
        "tree_method": "hist",
        "max_bin": bins.count,
        "max_depth": trees.depth,
        "eta": trees.rate,
        "min_child_weight": least,
        "lambda": max(least, 1.0),
        "subsample": trees.row_share,
        "colsample_bynode": trees.column_share,
        "max_cat_to_onehot": 2**30,  # searching sets of levels overfits; the additive model pools them
        "nthread": max(cores() // folds, 1),
        "seed": seed,
        "seed_per_iteration": True,  # XGBoost's generator belongs to the thread, and folds change threads
        "validate_parameters": False,
    }
