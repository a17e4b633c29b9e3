"""assignment.balance: the arms must be alike in everything that was measured before the treatment."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.causes import common_cause
from liftgate.checks.randomization import (
    FAIL_LEVEL,
    ArmTest,
    Floats,
    Randomization,
    centre_within,
    sums_by,
    two_sided,
)
from liftgate.checks.results import Row, p_text, params_line, passed, question, untestable, when_measured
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
    scores: Floats  # by bin: the contrast that was tested
    arm: int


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
        p = two_sided(z) * rough[index].size * len(suspects)
        found.append(Imbalance(feature, p, scores[index][contrast], arms[place]))
    return sorted(found, key=lambda item: item.p)


def arms_differ(assignment: Randomization, scores: Floats) -> bool:
    """Whether one score, by row, differs between the arms beyond chance."""
    arms, draws = assignment.tested_arms, _by_draw(assignment, scores)
    return any(two_sided(ArmTest(assignment, arm).z(draws)) * len(arms) < FAIL_LEVEL for arm in arms)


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
BEYOND_LUCK = 1e-6  # a p-value that no unlucky draw explains
DOUBT_LEVEL = 0.02  # at most this share of sound trials is asked about a feature
_SLIGHT = 0.05  # standard deviations, half the usual limit: only a very large trial can see so little


def unbalanced(imbalances: list[Imbalance]) -> list[Imbalance]:
    return [item for item in imbalances if item.p < FAIL_LEVEL]


@dataclass(frozen=True)
class Balance:
    """A trial's features that differ between the arms, by what follows from it."""

    failed: list[Imbalance]  # far and clearly
    doubtful: list[Imbalance]  # slightly or unclearly, but adjusting for it would move an effect
    harmless: list[Imbalance]  # clearly, but it moves nothing or is known to have come first

    @classmethod
    def of(cls, survey: Survey, imbalances: list[Imbalance]) -> "Balance":
        balance = cls([], [], [])
        for item in (item for item in imbalances if item.p < DOUBT_LEVEL):
            confirmed = item.feature.source in survey.data.roles.before_treatment
            gap, moves = _consequence(survey, item)
            if item.p < (BEYOND_LUCK if confirmed else FAIL_LEVEL) and gap >= _SLIGHT:
                balance.failed.append(item)
            elif moves > 1 and not confirmed:
                balance.doubtful.append(item)
            elif item.p < FAIL_LEVEL:
                balance.harmless.append(item)
        return balance


def _consequence(survey: Survey, item: Imbalance) -> tuple[float, float]:
    """The gap in standard deviations, and the standard errors by which adjusting moves the effect."""
    assignment, codes, size = survey.assignment, item.feature.bins.codes, item.feature.bins.size
    dealt = (survey.data.w == item.arm) - assignment.row_propensity(item.arm)
    spread = max(float(dealt @ dealt), 1e-12)
    y = centre_within(assignment.row_strata, survey.data.y)
    y -= dealt * (dealt @ y / spread)
    scores = centre_within(assignment.row_strata, item.scores.take(codes))
    # The outcome's mean in each bin follows a curved relation too, as a straight line in the ranks does not.
    foretold = (sums_by(codes, y, size) / np.maximum(item.feature.rows, 1)).take(codes)
    line = scores * (scores @ y / max(float(scores @ scores), 1e-12))
    fit = max(line, foretold, key=lambda values: abs(float(dealt @ values)))
    error = float(np.linalg.norm(assignment.by_draw(dealt * (y - fit))))
    return abs(float(dealt @ scores)) / spread, abs(float(dealt @ fit)) / max(error, 1e-12)


def check_randomized_balance(survey: Survey, imbalances: list[Imbalance]) -> Finding:
    if not imbalances:
        return untestable(NAME, "No feature varies, so there is nothing to compare between the arms.")
    data, balance = survey.data, Balance.of(survey, imbalances)
    weights = None if survey.assignment.simple else inverse(survey.assignment.own_propensity())
    table = standardised_differences(survey, weights, data.design.ran)
    if not (found := balance.failed or balance.doubtful or balance.harmless):
        message = (
            f"The arms differ in no feature by more than chance allows ({len(imbalances):,} tested, "
            f"{p_text(imbalances[0].p)}; the limit is {FAIL_LEVEL})."
        )
        return passed(NAME, message, table)
    names, sources = {item.feature.name for item in found}, [item.feature.source for item in found]
    largest = next(row for row in table if row["feature"] in names)
    limit = FAIL_LEVEL if balance.failed or not balance.doubtful else DOUBT_LEVEL
    seen = (
        f"The arms are out of balance in {len(found):,} of {len(imbalances):,} features: {listing(sources)} "
        f"({p_text(found[0].p)}; the limit is {limit}). The largest difference is {_difference(largest)}."
    )
    if balance.failed:
        message, remedy = _explain_failure(survey, found, seen)
        return Finding(name=NAME, status="fail", message=message, remedy=remedy, table=tuple(table))
    if balance.doubtful:
        why = (
            "Adjusting for such a feature moves the effect by more than its standard error: rightly if it "
            "came before the treatment, and wrongly if after. Until that is known, it is not adjusted for."
        )
        return question(NAME, f"{seen}\n{why}", when_measured(data, sources), table)
    why = "The effects are adjusted for it. It is too slight to move them, or known to precede the treatment."
    remedy = "If it recurs, look for a filter or join that loses some of one arm's rows."
    return Finding(name=NAME, status="warn", message=f"{seen}\n{why}", remedy=remedy, table=tuple(table))


def _explain_failure(survey: Survey, failed: list[Imbalance], seen: str) -> tuple[str, str]:
    """The message and the remedy. Excluding features is no remedy for what moved them all."""
    data, sources = survey.data, [item.feature.source for item in failed]
    if cause := common_cause(survey, [(item.feature, item.scores) for item in failed], failed[0].arm):
        return f"{cause[0]}\n{seen}", cause[1]
    message = (
        f"{seen}\nUnder randomisation only chance separates the arms, so such a feature was measured after "
        "the treatment, or helped to decide it."
    )
    remedy = (
        "If it helped to decide the arms, declare how: data.cluster, data.strata, data.propensity, or "
        "data.design: observational (--observational).\n"
    )
    if failed[0].p > BEYOND_LUCK:
        return message, f"{remedy}{when_measured(data, sources)}\nOne sound trial in 1,000 fails by chance."
    line = params_line(data, "exclude", sources)
    return (
        message,
        f"{remedy}If it was measured after the treatment, set data.exclude in params.yaml:\n{line}",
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
