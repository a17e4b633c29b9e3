"""The rows as the learners see them: encoded, dealt into folds, and in an order of their own."""

from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.experiment.arms import find_arm
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.timeline import Timeline
from liftgate.params.model import ArmModels, Base
from liftgate.regression.arrays import Matrix, blocks, in_threads, thinned
from liftgate.regression.regressor import Features
from liftgate.regression.sizes import effort
from liftgate.seeds import derive_seed

Array = TypeVar("Array", bound=NDArray[Any])
_RUN_ROWS = 65_536  # a run of a hundred features is then 26 MB to copy


class TrainingSet:
    """Made once and shared by the steps of a fit; the same data and seed rebuild it exactly.

    Its rows are sorted by fold and then by hash, so nothing fitted depends on the order of the table's rows.
    """

    def __init__(self, data: Experiment, seed: int, *, every_arm: bool = True) -> None:
        import scipy.linalg  # noqa: F401  (fitting needs it, and its threads can be limited only once it is loaded)

        data.require_complete()
        if every_arm:
            _require_every_arm(data)
        self.data, self.seed = data, seed
        self.effort = effort(len(data))
        self.folds = self.effort.folds
        classes = (2 * data.w + (data.y if data.binary else 0)).astype(np.uint8)  # arm and yes-or-no outcome
        self.order, self.fold, self.units = data.identity.stratified_folds(
            self.folds, classes, self.seed_for("folds")
        )
        self.w, self.y, self.strata = data.w[self.order], data.y[self.order], data.strata[self.order]

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder.fit(self.data)

    @cached_property
    def timeline(self) -> Timeline | None:
        return Timeline.of(self.data)

    @cached_property
    def features(self) -> Features:
        """The encoder's columns, and last the step of time, if there is a `timeline`."""
        steps = self.timeline.steps(self.data.clock.time) if self.timeline else None
        matrix = self.encoder.transform(self.data.frame, steps=steps)
        values = np.empty(matrix.shape[::-1], dtype=np.float32)

        def gather(rows: slice) -> None:
            values[:, rows] = matrix.take(self.order[rows], axis=0).T

        in_threads(gather, blocks(len(self), 4 * len(values)))
        levels = tuple(len(column.levels or ()) for column in self.encoder.columns)
        return Features(values, (*levels, 0) if self.timeline else levels)

    @cached_property
    def covariates(self) -> Features:
        """Without time, for models of assignment: whether a unit is supported never depends on when."""
        features = self.features
        return Features(features.values[:-1], features.levels[:-1]) if self.timeline else features

    def as_scored(self, most: int) -> Matrix:
        """Up to `most` rows × features, at the newest time."""
        matrix = self.features.values[:, thinned(len(self), most)].T.copy()
        if self.timeline:
            matrix[:, -1] = self.timeline.newest
        return matrix

    @cached_property
    def runs(self) -> list[tuple[int, slice]]:
        """All rows in order, as runs within one fold, each short enough to copy."""
        edges = np.searchsorted(self.fold, np.arange(self.folds + 1)).tolist()
        return [
            (fold, slice(start, min(start + _RUN_ROWS, edges[fold + 1])))
            for fold in range(self.folds)
            for start in range(edges[fold], edges[fold + 1], _RUN_ROWS)
        ]

    def in_table_order(self, array: Array) -> Array:
        result: Array = np.empty_like(array)
        result[self.order] = array
        return result

    def bases(self, params: ArmModels) -> list[Base]:
        """The base model of each arm, the control first."""
        arms = self.data.arms
        bases = [params.model] * len(arms)
        for name, base in params.by_arm.items():
            place = find_arm(name, arms)
            if place is None:
                raise InputError(f"by_arm names {name!r}, which is not an arm. The arms are {listing(arms)}.")
            bases[place] = base
        return bases

    def seed_for(self, *step: object) -> int:
        return derive_seed(self.seed, *step)


def _require_every_arm(data: Experiment) -> None:
    counts = np.bincount(data.w, minlength=len(data.arms))
    if counts.min() < 2:
        arm = data.arms[counts.argmin()]
        raise InputError(
            f"Arm {arm!r} has {counts.min()} of these {len(data):,} rows, and each arm needs at least 2. "
            "Add rows, or leave that arm out."
        )
