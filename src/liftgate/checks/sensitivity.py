"""assignment.sensitivity: how strong a hidden confounder would have to be to erase an effect."""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import Floats
from liftgate.checks.results import Row, first_few, untestable
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import mix
from liftgate.findings import Finding

NAME = "assignment.sensitivity"
_MOST_ROWS = 100_000  # enough for the figure's first two digits
_LEAST_ARM_ROWS = 2_000  # likewise

RANDOMIZED = untestable(NAME, "Randomisation rules out hidden confounders, provided that it was carried out.")
NO_OVERLAP = untestable(NAME, "The arms overlap too little for any effect to be estimated.")


def check_sensitivity(
    data: Experiment, propensity: Floats, means: Floats, arm_support: NDArray[np.bool_]
) -> Finding:
    """For observational data, from its cross-fitted propensities and outcome means (rows × arms)."""
    values = {
        data.arms[arm]: _robustness(data, propensity, means, arm, rows)
        for arm, rows in enumerate(arm_support.T, 1)
        if rows.any()
    }
    table: list[Row] = [{"arm": arm, "robustness_value": round(value, 4)} for arm, value in values.items()]
    sentences = [
        f"A hidden confounder that explained {value:.1%} of what the features leave unexplained, in both "
        f"the arm and the outcome, would erase the effect of arm {arm!r}."
        for arm, value in values.items()
    ]
    return Finding(
        name=NAME,
        status="not_testable",
        message=f"No data can show that every confounder was measured.\n{first_few(sentences)}",
        remedy="Ask whether anything that strong could be missing. If so, measure it, or randomise.",
        table=tuple(table),
    )


def robustness_value(arm_residual: Floats, outcome_residual: Floats) -> float:
    """Cinelli and Hazlett's robustness value, from the two residuals' partial R²."""
    scale = float(arm_residual @ arm_residual) * float(outcome_residual @ outcome_residual)
    explained = float(arm_residual @ outcome_residual) ** 2 / scale if scale else 0.0
    f2 = explained / max(1 - explained, 1e-9)
    return (sqrt(f2 * f2 + 4 * f2) - f2) / 2


def _robustness(
    data: Experiment, propensity: Floats, means: Floats, arm: int, supported: NDArray[np.bool_]
) -> float:
    rows = ((data.w == arm) | (data.w == 0)) & supported
    e, m = propensity[rows], means[rows]
    g = e[:, arm] / (e[:, arm] + e[:, 0])
    return robustness_value((data.w[rows] == arm) - g, data.y[rows] - g * m[:, arm] - (1 - g) * m[:, 0])


def sensitivity_sample(data: Experiment) -> Experiment:
    """Random rows, as many as it takes for the smallest arm to keep a few thousand."""
    share = max(_MOST_ROWS / len(data), _LEAST_ARM_ROWS / max(np.bincount(data.w).min(), 1))
    return data if share >= 1 else data.take(mix(data.row_hashes) < np.uint64(share * 2.0**64))
