"""Which features move the effect, and which only move the outcome."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from liftgate.causal.ensemble import STACK, Ensemble
from liftgate.causal.training import TrainingSet

# The rows are scored once for each feature. A root mean square of n normal changes errs by 1/√(2n).
_MOST_ROWS = 1000  # an error of about 2%, which is enough to rank features
_LEAST_ROWS = 100  # about 7%
_ROWS_IN_ALL = 12_000  # over all features, so that a wide table takes no longer until _LEAST_ROWS binds
_FEATURES_AT_ONCE = 32  # permuted copies in one call: fewer calls, against the memory of the copies
_DIGITS = 4  # significant ones, which is more than the sampling error supports


class Importance(BaseModel):
    """Permutation importance by feature, largest first, in the outcome's units.

    It is √(mean((f(x) − f(x with the feature permuted))²) / 2): for an additive f, the standard deviation of
    the feature's part. It describes the model, so a proxy for a cause scores as the cause would.
    """

    model_config = ConfigDict(frozen=True)

    effect: dict[str, float]  # f is the CATE, over all treatment arms
    outcome: dict[str, float]  # f is the untreated outcome


def measure_importance(training: TrainingSet, ensemble: Ensemble) -> Importance:
    names = [column.source for column in training.encoder.columns]
    rows = int(np.clip(_ROWS_IN_ALL // max(len(names), 1), _LEAST_ROWS, _MOST_ROWS))
    matrix = training.as_scored(rows)
    before = ensemble.score(matrix, [STACK])
    effect, outcome = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    used = sorted(ensemble.columns() & set(range(len(names))))
    for start in range(0, len(used), _FEATURES_AT_ONCE):
        columns = used[start : start + _FEATURES_AT_ONCE]
        shuffled = np.repeat(matrix[None], len(columns), axis=0)
        for copy, column in zip(shuffled, columns, strict=True):
            copy[:, column] = np.roll(copy[:, column], len(matrix) // 2)
        after = ensemble.score(shuffled.reshape(-1, matrix.shape[1]), [STACK])
        for found, then, now in (
            (effect, before.effects[STACK], after.effects[STACK]),
            (outcome, before.baseline, after.baseline),
        ):
            spreads = np.sqrt(((now.reshape(len(columns), -1) - then.ravel()) ** 2).mean(axis=1) / 2)
            found.update(zip((names[column] for column in columns), spreads.tolist(), strict=True))
    return Importance(effect=_largest_first(effect), outcome=_largest_first(outcome))


def _largest_first(spreads: dict[str, float]) -> dict[str, float]:
    return {
        name: float(f"{spread:.{_DIGITS}g}")
        for name, spread in sorted(spreads.items(), key=lambda item: -item[1])
    }
