"""How far each feature differs between the arms: the test, and the standardised differences."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.assignment import ArmTest, Assignment, Floats, centre_within, sums_by, two_sided
from liftgate.checks.bins import mid_ranks
from liftgate.checks.results import Row
from liftgate.checks.survey import Survey, Tally

_MIN_EXPECTED = 20  # rows of a level in the smallest arm
_FEWEST_LEVELS, _MOST_LEVELS = 8, 64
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
        chance = None if assignment.simple else assignment.row_chance(arm)
        for feature, contrasts, table in zip(survey.features, scores, rough, strict=True):
            table[:, place] = _rough_z(feature, contrasts, arm, chance, choose=table.size > 1)
    test_of = lru_cache(maxsize=1)(lambda arm: ArmTest(assignment, arm))
    suspects = [(*divmod(int(abs(z).argmax()), len(arms)), i) for i, z in enumerate(rough) if z.size]
    found = []
    for contrast, place, index in sorted(suspects, key=lambda suspect: suspect[1]):
        feature, z = survey.features[index], rough[index][contrast, place]
        if not assignment.simple or abs(z) > _CLEARLY_CHANCE:
            z = test_of(arms[place]).z(_by_draw(assignment, scores[index][contrast].take(feature.bins.codes)))
        found.append(Imbalance(feature, two_sided(z) * rough[index].size * len(suspects)))
    return sorted(found, key=lambda item: item.p)


def standardised_differences(survey: Survey, weights: Floats | None) -> list[Row]:
    """A row per feature, for the level and arm that differ most from the control. The largest comes first."""
    found = []
    for feature in survey.features:
        labels, scores = _contrasts(feature)
        if not labels:
            continue
        before = _differences(scores, feature.by_arm)
        after = before if weights is None else _differences(scores, survey.by_arm(feature.bins, weights))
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


def _rough_z(feature: Tally, scores: Floats, arm: int, chance: Floats | None, choose: bool) -> Floats:
    """Exact under simple randomisation, and otherwise good enough to choose among contrasts."""
    got, rows = feature.by_arm[:, arm], feature.rows.sum()
    share = got.sum() / rows
    if chance is not None and choose:
        got = got - sums_by(feature.bins.codes, chance, feature.bins.size)
    return np.asarray(scores @ got / np.sqrt(max(rows * share * (1 - share), 1e-12)))


def _by_draw(assignment: Assignment, scores: Floats) -> Floats:
    """Large clusters count by their means, nearly: by their sums, a few would drown out the rest."""
    sums = assignment.centred(scores)
    if assignment.draw_of_row is None:
        return sums
    return centre_within(assignment.strata, sums / (np.bincount(assignment.draw_of_row) + _SMALL_CLUSTER))


def _differences(scores: Floats, by_arm: Floats) -> Floats:
    totals = by_arm.sum(axis=0)
    means = scores @ by_arm / np.where(totals > 0, totals, 1)
    return np.asarray(means[:, 1:] - means[:, :1])
