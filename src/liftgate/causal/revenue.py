"""Revenue and its like: the two-part (hurdle) model, which is the chance of an amount times its size.

Whether a unit buys is far less noisy than what it spends, and sizes are best learned as logarithms.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.causal.crossfit import Task, cross_fit_arms
from liftgate.causal.effects import Means
from liftgate.causal.propensity import Weighting
from liftgate.causal.training import TrainingSet
from liftgate.experiment.tails import FEWEST_AMOUNTS, Cap, pool_tails, without_outliers
from liftgate.params.model import Base
from liftgate.regression.arrays import Floats, Mask

_MANY_ZEROS = 0.25  # of the rows; fewer add too little noise to repay three more regressions
_SMALLEST = 0.01  # the quantile at which sizes are floored: a tiny amount is an outlier as a logarithm


@dataclass(frozen=True)
class TwoPart:
    """Its arrays are out of fold, in the training set's order."""

    model: Means
    means: Floats  # rows × arms
    sizes: Floats  # the expected outcome of each row under its own arm, given whether it is 0
    tamed: Floats  # the outcome with its tails pooled: the same in expectation, and no row outweighs the rest


def fit_two_part(training: TrainingSet, weighting: Weighting, base: Base) -> TwoPart | None:
    """E[y] = P(y ≠ 0) × exp E[log |y|] × E[ratio]; None unless the outcome is often 0 or has a heavy tail.

    The ratio is y over the second factor. Its model restores the mean that logarithms lose, and finds what
    they miss: refunds, and a treatment that moves only the largest orders. Each factor sees the arm.
    """
    y, w, rows = training.y, training.w, weighting.rows
    buyers = rows & (y != 0)
    if training.data.binary or buyers.sum() < FEWEST_AMOUNTS:
        return None
    if buyers.sum() > (1 - _MANY_ZEROS) * rows.sum() and Cap.of(y[rows]) is None:
        return None
    features, own = training.features.with_category(w, moderates=True), (np.arange(len(y)), w)

    def task(name: str, some: Mask, target: Floats, *, logit: bool = False) -> Task:
        return Task(name, features, some, target, weighting.balance[some], logit)

    amounts = np.abs(without_outliers(y[buyers]))
    logs = np.log(np.maximum(amounts, np.quantile(amounts, _SMALLEST)))
    chance, chances = cross_fit_arms(training, task("chance", rows, buyers[rows] * 1.0, logit=True), base)
    log_size, log_sizes = cross_fit_arms(training, task("size", buyers, logs), base)
    typical = np.exp(log_sizes)
    observed = y[buyers] / typical[own][buyers]
    pooled = pool_tails(observed, w[buyers])
    ratio, ratios = cross_fit_arms(training, task("ratio", buyers, pooled), base)
    tamed = y.copy()
    tamed[buyers] = np.where(pooled == observed, y[buyers], pooled * typical[own][buyers])
    model = Means((chance.averaged(),), log_size.averaged(), ratio.averaged())
    return TwoPart(model, chances * typical * ratios, buyers * (typical * ratios)[own], tamed)
