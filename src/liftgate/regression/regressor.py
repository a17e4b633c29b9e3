"""The interface of every family of regressions: given `Folds`, fit a model without each fold in turn."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np

from liftgate.regression.arrays import Floats, Indices, Mask, Matrix, in_threads, take_rows, with_column
from liftgate.regression.basis import Basis
from liftgate.regression.predictor import Predictor
from liftgate.regression.sample import Sample
from liftgate.regression.sizes import Effort, hinge_count

Result = TypeVar("Result")


@dataclass(frozen=True)
class Features:
    """A feature matrix. It owns what is derived from it alone, so that regressions on it share that work."""

    values: Matrix  # features × rows
    levels: tuple[int, ...]  # by feature; 0 for a number
    moderator: int | None = None  # a column that is expected beforehand to interact with the others
    _bins: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def basis(self) -> Basis:
        return Basis.of(self.values, self.levels, hinge_count(*self.values.shape), self.moderator)

    def bins(self, rows: Hashable, cut: Callable[[], Result]) -> Result:
        """The histogram bins of the rows that the key `rows` names. `cut` makes them, the first time only."""
        if rows not in self._bins:
            self._bins[rows] = cut()
        kept: Result = self._bins[rows]
        return kept

    def with_category(self, codes: Indices, *, moderates: bool = False) -> "Features":
        """With one more column, last. If it `moderates`, the search for interactions always tries it."""
        levels = (*self.levels, int(codes.max()) + 1)
        return Features(with_column(self.values, codes), levels, len(self.levels) if moderates else None)


@dataclass(frozen=True)
class FoldFits:
    """By fold: the model fitted without the fold's rows, and its margins on them."""

    models: list[Predictor]
    margins: list[Floats]


@dataclass(frozen=True)
class Folds:
    """One regression problem, on the `rows` of `features`. Its other arrays cover only those rows."""

    features: Features
    rows: Mask
    fold: Indices  # ascending
    units: Indices  # ascending; rows of one unit are dependent, and share a fold
    targets: Floats  # folds × rows, the target of each fold's model: 0 or 1 if `logit`, else standardised
    weight: Floats
    logit: bool
    effort: Effort
    seed: int
    _done: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def splits(self) -> list[tuple[Sample, Sample]]:
        """By fold: the rows that its model trains on, and its own. The weights have a mean of 1."""
        values, weight = take_rows(self.features.values, self.rows), self.weight / self.weight.mean()
        splits = []
        for target, (start, stop) in zip(self.targets, self._edges, strict=True):
            whole = Sample(values, target, weight, self.logit)
            if start and stop < len(whole):
                train = whole.take(np.r_[:start, stop : len(whole)])
            else:  # in one piece, so that two folds copy nothing
                train = whole.view(slice(start) if start else slice(stop, None))
            splits.append((train, whole.view(slice(start, stop))))
        return splits

    def training_key(self, fold: int) -> Hashable:
        """Equal for two problems on the same features only if `fold` trains on the same rows in both."""
        return np.packbits(self.rows).tobytes(), self._edges[fold]

    def fit_each(self, fit: Callable[[int, Sample], Predictor]) -> FoldFits:
        """Call `fit(fold, training rows)` for each fold, in threads. A constant target needs no fit."""
        splits = self.splits

        def fit_fold(fold: int) -> tuple[Predictor, Floats]:
            train, own = splits[fold]
            varies = np.ptp(train.target) > 0
            model = fit(fold, train) if varies else Predictor(train.constant(), train.logit)
            return model, model.margin(own.values)

        fitted = in_threads(fit_fold, range(len(self)))
        return FoldFits([model for model, _ in fitted], [margin for _, margin in fitted])

    def once(self, work: Callable[["Folds"], Result]) -> Result:
        """`work(self)`, remembered, for a fit that several families start from."""
        if work not in self._done:
            self._done[work] = work(self)
        result: Result = self._done[work]
        return result

    @cached_property
    def _edges(self) -> list[tuple[int, int]]:
        return list(pairwise(np.searchsorted(self.fold, np.arange(len(self) + 1)).tolist()))


class Regressor(Protocol):
    """A family of regressions.

    It gets all folds at once, since trees share a stopping round and a blend shares its weights. Those few
    numbers aside, no model depends on its own fold's targets. The same folds give the same fit.
    """

    def fit(self, folds: Folds) -> FoldFits: ...


class ConstantRegressor:
    """The weighted mean, or its log-odds."""

    def fit(self, folds: Folds) -> FoldFits:
        return folds.once(_fit_constants)


def _fit_constants(folds: Folds) -> FoldFits:
    return folds.fit_each(lambda _, train: Predictor(train.constant(), train.logit))
