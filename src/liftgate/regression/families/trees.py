"""Gradient-boosted trees: XGBoost on every fold at once, with one stopping round that the folds share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xgboost

from liftgate.params.model import Base
from liftgate.regression.arrays import Floats, Indices, Matrix, cores, in_threads, thinned
from liftgate.regression.forest import Forest, from_xgboost
from liftgate.regression.predictor import Predictor
from liftgate.regression.regressor import ConstantRegressor, FoldFits, Folds
from liftgate.regression.sample import Sample
from liftgate.regression.sizes import Trees, bin_count, tree_settings
from liftgate.seeds import derive_seed

_SKETCH_ROWS = 5_000  # from which the bins' edges come: dozens of rows to each of at most 128 bins
_ROUNDS_PER_LOOK = 8  # at the out-of-fold loss; each look costs a call to predict and a wait for all folds
_LEAST_LEAVES = 8  # that the smallest leaf must leave room for: a full tree of depth 3


@dataclass(frozen=True)
class TreeRegressor:
    """Boosted trees on every row and feature."""

    base: Base

    def fit(self, folds: Folds) -> FoldFits:
        levels, splits = folds.features.levels, folds.splits

        def binned(fold: int) -> BinnedFold:
            train, own = splits[fold]
            count = bin_count(len(train))
            cut = partial(_cut, train.values, levels, count)
            matrix = folds.features.bins(folds.training_key(fold), cut)
            return BinnedFold(train, own, np.arange(len(levels)), count, matrix)

        return boost(folds, ConstantRegressor().fit(folds), in_threads(binned, range(len(folds))), self.base)


class _UntypedMatrix(xgboost.QuantileDMatrix):
    """Hides its types from the booster, which reads them each round for longer than a tree takes."""

    feature_types = property(lambda _: None, vars(xgboost.DMatrix)["feature_types"].fset)


@dataclass(frozen=True)
class BinnedFold:
    """The rows and columns of a fold that trees see, with the training rows cut into histogram bins."""

    train: Sample
    own: Sample
    columns: Indices
    count: int  # of bins
    matrix: _UntypedMatrix


def bin_folds(folds: Folds, columns: Sequence[set[int]], most_rows: int) -> list[BinnedFold]:
    """Each fold's `columns`, on a subsample of at most `most_rows`."""
    splits = folds.splits

    def binned(fold: int) -> BinnedFold:
        train, own = (rows.at_most(most_rows) for rows in splits[fold])
        chosen, count = np.array(sorted(columns[fold]) or [0]), bin_count(len(splits[fold][0]))
        levels = [folds.features.levels[column] for column in chosen]
        return BinnedFold(train, own, chosen, count, _cut(train.values[chosen], levels, count))

    return in_threads(binned, range(len(folds)))


def boost(folds: Folds, start: FoldFits, bins: Sequence[BinnedFold], base: Base) -> FoldFits:
    """`start`, plus trees boosted on its residuals: none, if they would not lower the out-of-fold loss."""
    trees = tree_settings(len(bins[0].train) + len(bins[0].own), base)

    def begin(fold: int) -> _Booster:
        settings = _settings(bins[fold], trees, len(folds), derive_seed(folds.seed, fold))
        return _Booster(bins[fold], start.models[fold], settings)

    boosters = in_threads(begin, range(len(folds)))
    rounds, watched = _stop_early(boosters, trees, folds.logit)
    forests = [(booster.forest(rounds, trees.depth),) if rounds else () for booster in boosters]

    def own_margins(fold: int) -> Floats:
        own = folds.splits[fold][1]
        if len(watched[fold]) == len(own):
            return watched[fold]
        return start.margins[fold] + sum(forest.predict(own.values) for forest in forests[fold])

    return FoldFits(
        [replace(model, forests=grown) for model, grown in zip(start.models, forests, strict=True)],
        in_threads(own_margins, range(len(folds))),
    )


class _Booster:
    """One fold's booster, and its margins on the rows that it does not train on."""

    def __init__(self, bins: BinnedFold, start: Predictor, settings: dict[str, Any]) -> None:
        train = bins.train
        bins.matrix.set_info(label=train.target, weight=train.weight, base_margin=start.margin(train.values))
        self.bins, self.booster = bins, xgboost.Booster(settings, [bins.matrix])
        self.values = np.ascontiguousarray(bins.own.values[bins.columns].T)
        self.margin = start.margin(bins.own.values)

    def loss(self) -> float:
        return self.bins.own.loss(self.margin)

    def grow(self, first: int, stop: int) -> float:
        for number in range(first, stop):
            self.booster.update(self.bins.matrix, number)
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


def _stop_early(boosters: Sequence[_Booster], trees: Trees, logit: bool) -> tuple[int, list[Floats]]:
    """Grow all folds in step. Returns the best number of rounds, and the out-of-fold margins there."""
    rows = sum(len(booster.bins.own) for booster in boosters)
    best_loss, best_rounds = sum(booster.loss() for booster in boosters), 0
    margins = [booster.margin for booster in boosters]
    for first in range(0, trees.rounds, _ROUNDS_PER_LOOK):
        stop = min(first + _ROUNDS_PER_LOOK, trees.rounds)
        loss = sum(in_threads(partial(_Booster.grow, first=first, stop=stop), boosters))
        # A gain must be worth one parameter (a unit of deviance, or the residual variance), or more trees
        # only slow the scoring.
        if loss < best_loss - (1.0 if logit else loss / rows):
            best_loss, best_rounds, margins = loss, stop, [booster.margin for booster in boosters]
        elif stop - best_rounds >= trees.patience * _ROUNDS_PER_LOOK or (
            not best_rounds and loss > best_loss
        ):
            break
    return best_rounds, margins


def _cut(values: Matrix, levels: Sequence[int], bins: int) -> _UntypedMatrix:
    types = ["c" if count else "q" for count in levels]
    binned = partial(_UntypedMatrix, feature_types=types, enable_categorical=True, max_bin=bins, nthread=1)
    sketch = None
    if values.shape[1] > 2 * _SKETCH_ROWS:  # with fewer rows, a second matrix would save little
        # The quantiles of a sample will do, but it must meet every level of every category.
        every = [
            np.arange(max(levels)) % count if count else np.full(max(levels), np.nan) for count in levels
        ]
        sample = values[:, thinned(values.shape[1], _SKETCH_ROWS)]
        sketch = binned(np.hstack([sample, np.array(every)], dtype=np.float32).T)
    return binned(values.T, ref=sketch)


def _settings(bins: BinnedFold, trees: Trees, folds: int, seed: int) -> dict[str, Any]:
    train = bins.train
    share = float(np.average(train.target, weights=train.weight))
    # XGBoost measures a leaf by its Hessian, to which a row of a logistic loss adds p(1 − p).
    row_hessian = share * (1 - share) if train.logit else 1.0
    least = min(trees.least_rows, len(train) / _LEAST_LEAVES) * row_hessian
    return {
        "objective": "binary:logistic" if train.logit else "reg:squarederror",
        "base_score": 0.5,  # unused beside a starting margin; giving it saves estimating it
        "tree_method": "hist",
        "max_bin": bins.count,
        "max_depth": trees.depth,
        "eta": trees.rate,
        "min_child_weight": least,
        "lambda": max(least, 1.0),  # shrinks the smallest leaf by half; 1 is XGBoost's default
        "subsample": trees.row_share,
        "colsample_bynode": trees.column_share,
        "max_cat_to_onehot": 2**30,  # searching sets of levels overfits; the additive model pools them
        "nthread": max(cores() // folds, 1),
        "seed": seed,
        "seed_per_iteration": True,  # XGBoost's generator belongs to the thread, and folds change threads
        "validate_parameters": False,
    }
