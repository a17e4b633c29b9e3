"""Which features move the effect, and which only move the outcome."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from liftgate.causal.ensemble import STACK, Ensemble
from liftgate.causal.training import TrainingSet
from liftgate.regression.arrays import thinned

_MOST_ROWS = 1000
_ROWS_IN_ALL = 12_000  # over all features
_LEAST_ROWS = 100


class Importance(BaseModel):
    """By feature, largest first: the spread, in the outcome's units, that it gives to the model's estimates.

    It is the root of half the mean squared change when the feature is shuffled, and describes the model: a
    feature that stands in for a cause scores as the cause would.
    """

    model_config = ConfigDict(frozen=True)

    effect: dict[str, float]  # over all treatment arms
    outcome: dict[str, float]  # untreated


def measure_importance(training: TrainingSet, ensemble: Ensemble) -> Importance:
    names = [column.source for column in training.encoder.columns]
    rows = int(np.clip(_ROWS_IN_ALL // max(len(names), 1), _LEAST_ROWS, _MOST_ROWS))
    matrix = training.features.values[:, thinned(len(training), rows)].T
    before = ensemble.score(matrix, [STACK])
    effect, outcome = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    used = sorted(ensemble.columns() & set(range(len(names))))
    for start in range(0, len(used), 32):
        columns = used[start : start + 32]
        shuffled = np.repeat(matrix[None], len(columns), axis=0)
        for copy, column in zip(shuffled, columns, strict=True):
            copy[:, column] = np.roll(copy[:, column], len(matrix) // 2)
        after = ensemble.score(shuffled.reshape(-1, len(names)), [STACK])
        for found, then, now in (
            (effect, before.effects[STACK], after.effects[STACK]),
            (outcome, before.baseline, after.baseline),
        ):
            spreads = np.sqrt(((now.reshape(len(columns), -1) - then.ravel()) ** 2).mean(axis=1) / 2)
            found.update(zip((names[column] for column in columns), spreads.tolist(), strict=True))
    return Importance(effect=_largest_first(effect), outcome=_largest_first(outcome))


def _largest_first(spreads: dict[str, float]) -> dict[str, float]:
    return {
        name: float(f"{spread:.4g}") for name, spread in sorted(spreads.items(), key=lambda item: -item[1])
    }
