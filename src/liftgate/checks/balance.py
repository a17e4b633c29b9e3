"""assignment.balance: the arms must be alike in everything that was measured before the treatment."""

from statistics import NormalDist

import numpy as np

from liftgate.checks.assignment import FAIL_LEVEL, Floats, sums_by
from liftgate.checks.imbalance import Imbalance, standardised_differences
from liftgate.checks.results import Row, p_text, passed, untestable
from liftgate.checks.survey import Survey
from liftgate.data.experiment import Experiment
from liftgate.errors import listing
from liftgate.findings import Finding

NAME = "assignment.balance"
_USUAL_LIMIT, _WIDEST_LIMIT = 0.1, 0.25  # standard deviations
_BEYOND_LUCK = 1e-6


def unbalanced(imbalances: list[Imbalance]) -> list[Imbalance]:
    return [item for item in imbalances if item.p < FAIL_LEVEL]


def check_randomized_balance(survey: Survey, imbalances: list[Imbalance]) -> Finding:
    if not imbalances:
        return untestable(NAME, "No feature varies, so there is nothing to compare between the arms.")
    weights = None if survey.assignment.simple else inverse(survey.assignment.own_chance())
    table = standardised_differences(survey, weights)
    failed = unbalanced(imbalances)
    if not failed:
        message = (
            f"The arms differ in no feature by more than chance allows ({len(imbalances):,} tested, "
            f"{p_text(imbalances[0].p)}; the limit is {FAIL_LEVEL})."
        )
        return passed(NAME, message, table)
    names = {item.feature.name for item in failed}
    largest = next(row for row in table if row["feature"] in names)
    unlucky = f" One sound trial in 1,000 fails by chance: if you trust the draw, waive {NAME}."
    return Finding(
        name=NAME,
        status="fail",
        message=(
            f"The arms are out of balance in {len(failed):,} of {len(imbalances):,} features: "
            f"{listing(item.feature.source for item in failed)} ({p_text(failed[0].p)}; the limit is "
            f"{FAIL_LEVEL}). The largest difference is {_difference(largest)}.\n"
            "Under randomisation only chance separates the arms, so such a feature was measured after the "
            "treatment, or helped to decide it."
        ),
        remedy=(
            "Add what was measured after the treatment to data.exclude. Or declare how arms were dealt: "
            "data.cluster, data.strata, data.propensity, or data.design: observational (--observational)."
            + (unlucky if failed[0].p > _BEYOND_LUCK else "")
        ),
        table=tuple(table),
    )


def check_weighted_balance(survey: Survey, weights: Floats) -> Finding:
    """For observational data: what is left after weighting each row by 1/propensity."""
    table = standardised_differences(survey, weights)
    if not table:
        return untestable(NAME, "No feature varies, so there is nothing to adjust for.")
    # In a small sample, chance alone leaves more than the usual limit.
    sizes = np.maximum(effective_sizes(survey.data, weights), 1)
    error = np.sqrt(1 / sizes[0] + 1 / sizes[1:].min())
    by_chance = error * NormalDist().inv_cdf(1 - 0.025 / len(table) / (len(sizes) - 1))
    limit = np.clip(by_chance, _USUAL_LIMIT, _WIDEST_LIMIT)
    left = [row for row in table if abs(float(row["after"] or 0)) > limit]
    largest = _difference(table[0])
    if not left:
        message = f"After weighting, the largest difference is {largest}; the limit is {limit:.2f}."
        return passed(NAME, message, table)
    return Finding(
        name=NAME,
        status="warn",
        message=(
            f"After weighting, the arms still differ in {listing(row['feature'] for row in left)}. "
            f"The largest difference is {largest}; the limit is {limit:.2f}.\n"
            "The effects then lean on the outcome models to make up the rest."
        ),
        remedy="Keep to the units that could have got any arm, and read the effects with care.",
        table=tuple(table),
    )


def _difference(row: Row) -> str:
    level = f" ({str(row['level']).strip('()')})" if row["level"] else ""
    return (
        f"{row['after']:+.2f} standard deviations, in {row['feature']!r}{level}, "
        f"for arm {row['arm']!r} against the control"
    )


def inverse(chance: Floats) -> Floats:
    """Weights of 1/chance, and none for a row that could not have got its arm."""
    return np.asarray(np.divide(1, chance, out=np.zeros(len(chance)), where=chance > 0))


def effective_sizes(data: Experiment, weights: Floats) -> Floats:
    """By arm, the number of equal rows that would be as informative as the weighted ones (Kish)."""
    w, arms = data.w, len(data.arms)
    return np.square(sums_by(w, weights, arms)) / np.maximum(sums_by(w, np.square(weights), arms), 1e-12)
