"""assignment.balance: the arms must be alike in everything that was measured before the treatment."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import (
    FAIL_LEVEL,
    ArmTest,
    Floats,
    Randomization,
    centre_within,
    sums_by,
    two_sided,
)
from liftgate.checks.results import Row, p_text, passed, untestable
from liftgate.checks.survey import Survey, Tally, mid_ranks
from liftgate.errors import listing
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding

_MIN_EXPECTED = 20  # rows of a level in the smallest arm, for its count to be about normal
_FEWEST_LEVELS, _MOST_LEVELS = 8, 64  # tested apart: each further one costs all the others some power
_SMALL_CLUSTER = 3  # rows: its mean is noisy, and gets half the weight
_CLEARLY_CHANCE = 2.5  # a z that no correction could make significant


@dataclass(frozen=True)
class Imbalance:
    feature: Tally
    p: float  # adjusted for all features, levels and arms


def measure_imbalance(survey: Survey) -> list[Imbalance]:
    """Test each feature's most suspect contrast, paying for all that could have been chosen."""
    assignment = survey.assignment
    arms = list(assignment.tested_arms)
    scores = [_contrasts(feature)[1] for feature in survey.features]
    rough = [np.zeros((len(contrasts), len(arms))) for contrasts in scores]
    for place, arm in enumerate(arms):
        propensity = None if assignment.simple else assignment.row_propensity(arm)
        for feature, contrasts, table in zip(survey.features, scores, rough, strict=True):
            table[:, place] = _rough_z(feature, contrasts, arm, propensity, choose=table.size > 1)
    test_of = lru_cache(maxsize=1)(lambda arm: ArmTest(assignment, arm))
    suspects = [(*divmod(int(abs(z).argmax()), len(arms)), i) for i, z in enumerate(rough) if z.size]
    found = []
    for contrast, place, index in sorted(suspects, key=lambda suspect: suspect[1]):
        feature, z = survey.features[index], rough[index][contrast, place]
        if not assignment.simple or abs(z) > _CLEARLY_CHANCE:
            z = test_of(arms[place]).z(_by_draw(assignment, scores[index][contrast].take(feature.bins.codes)))
        found.append(Imbalance(feature, two_sided(z) * rough[index].size * len(suspects)))
    return sorted(found, key=lambda item: item.p)


def standardised_differences(
    survey: Survey, weights: Floats | None, arm_support: NDArray[np.bool_]
) -> list[Row]:
    """A row per feature, for the level and arm that differ most from the control. The largest comes first.

    After weighting, each arm is compared with the controls in the rows that support it.
    """
    alike = (arm_support == arm_support[:, :1]).all()
    weightings = [] if weights is None else [weights] if alike else [weights * rows for rows in arm_support.T]
    found = []
    for feature in survey.features:
        labels, scores = _contrasts(feature)
        if not labels:
            continue
        before = _differences(scores, feature.by_arm)
        tables = [_differences(scores, survey.by_arm(feature.bins, each)) for each in weightings] or [before]
        after = tables[0] if len(tables) == 1 else np.column_stack([t[:, i] for i, t in enumerate(tables)])
        contrast, arm = np.unravel_index(abs(after).argmax(), after.shape)
        row: Row = {
            "feature": feature.name,
            "level": labels[contrast],
            "arm": survey.data.arms[arm + 1],
            "before": round(float(before[contrast, arm]), 4),
            "after": round(float(after[contrast, arm]), 4),
        }
        found.append((abs(after[contrast, arm]), row))
    return [row for _, row in sorted(found, key=lambda item: -item[0])]


def _contrasts(feature: Tally) -> tuple[list[str | None], Floats]:
    """Scores by bin, with mean 0 and variance 1: a number's rank, a category's levels, and being missing."""
    rows, bins = feature.rows, feature.bins
    places = np.arange(bins.size)
    labels: list[str | None] = [None]
    scores: list[NDArray[Any]] = [mid_ranks(rows)]
    if not bins.ordered:
        expected = rows[:-2] * feature.by_arm.sum(axis=0).min() / rows.sum()
        kept = np.clip((expected >= _MIN_EXPECTED).sum(), _FEWEST_LEVELS, _MOST_LEVELS)
        common = np.argsort(-rows[:-2], kind="stable")[:kept]
        labels = [*(bins.levels[level] for level in common), "(other)"]
        scores = [*(places == level for level in common), ~np.isin(places, [*common, bins.size - 1])]
    labels.append("(missing)")
    table = np.array([*scores, places == bins.size - 1], dtype=np.float64)
    table -= (table @ rows / rows.sum())[:, None]
    spread = np.sqrt(np.square(table) @ rows / rows.sum())
    varied = np.flatnonzero(spread > 1e-9)
    if np.count_nonzero(rows) == 2:
        varied = varied[:1]  # two levels make one contrast
    return [labels[place] for place in varied], table[varied] / spread[varied, None]


def _rough_z(feature: Tally, scores: Floats, arm: int, propensity: Floats | None, choose: bool) -> Floats:
    """Exact under simple randomisation, and otherwise good enough to choose among contrasts."""
    got, rows = feature.by_arm[:, arm], feature.rows.sum()
    share = got.sum() / rows
    if propensity is not None and choose:
        got = got - sums_by(feature.bins.codes, propensity, feature.bins.size)
    return np.asarray(scores @ got / np.sqrt(max(rows * share * (1 - share), 1e-12)))


def _by_draw(assignment: Randomization, scores: Floats) -> Floats:
    """Large clusters count by their means, nearly: by their sums, a few would drown out the rest."""
    sums = assignment.centred(scores)
    if assignment.draw_of_row is None:
        return sums
    return centre_within(assignment.strata, sums / (np.bincount(assignment.draw_of_row) + _SMALL_CLUSTER))


def _differences(scores: Floats, by_arm: Floats) -> Floats:
    totals = by_arm.sum(axis=0)
    means = scores @ by_arm / np.where(totals > 0, totals, 1)
    return np.asarray(means[:, 1:] - means[:, :1])


NAME = "assignment.balance"
_USUAL_LIMIT, _WIDEST_LIMIT = 0.1, 0.25  # standard deviations: Austin's (2009) and Rubin's (2001) limits
_BEYOND_LUCK = 1e-6  # a p-value under which the remedy no longer suggests bad luck


def unbalanced(imbalances: list[Imbalance]) -> list[Imbalance]:
    return [item for item in imbalances if item.p < FAIL_LEVEL]


def check_randomized_balance(survey: Survey, imbalances: list[Imbalance]) -> Finding:
    if not imbalances:
        return untestable(NAME, "No feature varies, so there is nothing to compare between the arms.")
    weights = None if survey.assignment.simple else inverse(survey.assignment.own_propensity())
    table = standardised_differences(survey, weights, survey.data.design.ran)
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


def check_weighted_balance(survey: Survey, propensity: Floats, arm_support: NDArray[np.bool_]) -> Finding:
    """For observational data: what is left after weighting each row by 1/propensity."""
    weights = own_weights(survey.data, propensity, arm_support)
    table = standardised_differences(survey, weights, arm_support)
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


def inverse(propensity: Floats) -> Floats:
    """Weights of 1/propensity, and none for a row that could not have got its arm."""
    return np.asarray(np.divide(1, propensity, out=np.zeros(len(propensity)), where=propensity > 0))


def own_weights(data: Experiment, propensity: Floats, arm_support: NDArray[np.bool_]) -> Floats:
    """1/propensity of each row's own arm, and zero where that arm is compared with no other."""
    rows = np.arange(len(data))
    compared = np.where(data.w == 0, arm_support.any(axis=1), arm_support[rows, data.w - 1])
    return inverse(propensity[rows, data.w]) * compared


def effective_sizes(data: Experiment, weights: Floats) -> Floats:
    """By arm, the number of equal rows that would be as informative as the weighted ones (Kish)."""
    w, arms = data.w, len(data.arms)
    return np.square(sums_by(w, weights, arms)) / np.maximum(sums_by(w, np.square(weights), arms), 1e-12)
