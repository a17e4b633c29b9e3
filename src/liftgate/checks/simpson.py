"""assignment.simpson: a difference between arms that changes sign within a feature's groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from liftgate.checks.balance import Imbalance, unbalanced
from liftgate.checks.randomization import FAIL_LEVEL, Floats, cross_count
from liftgate.checks.results import Row, first_few, passed, untestable
from liftgate.checks.survey import Survey, Tally, mid_ranks
from liftgate.findings import Finding
from liftgate.io.values import label_text

NAME = "assignment.simpson"
_RANGES = 5  # of a number: quintiles remove about 90% of its confounding (Cochran, 1968)
_MIN_CELL = 5  # rows; a smaller cell's mean is too close to a row's own outcome to show
_SHOWN = 12  # groups in a table, which the report prints whole


@dataclass(frozen=True)
class _Groups:
    name: str
    label: Callable[[int], str]
    rows: Floats  # groups × arms
    sums: Floats  # of the outcome


@dataclass(frozen=True)
class _Reversal:
    groups: _Groups
    arm: int
    pooled: float
    within: float


def check_simpson(survey: Survey, imbalances: list[Imbalance]) -> Finding:
    """Only a grouping that really differs between the arms can reverse a sign; the rest would be noise."""
    if not imbalances and not survey.data.strata.any():
        return untestable(NAME, "There are no features or strata to group the rows by.")
    groupings = [*_strata(survey), *(_by_feature(survey, item.feature) for item in unbalanced(imbalances))]
    spread = float(survey.data.y.std())
    reversals = [found for groups in groupings for found in _reversals(groups, spread)]
    if not reversals:
        return passed(NAME, "No difference between arms changes sign within a feature's groups.")
    reversals.sort(key=lambda found: -abs(found.pooled - found.within))
    arms = survey.data.arms
    sentences = [
        f"Arm {arms[found.arm]!r} differs from {arms[0]!r} by {found.pooled:+.3g} over all rows, but by "
        f"{found.within:+.3g} within groups of {found.groups.name!r}."
        for found in reversals
    ]
    return Finding(
        name=NAME,
        status="warn",
        message=(
            f"{first_few(sentences)}\n"
            "This is Simpson's paradox: the arms hold different mixes of those groups."
        ),
        remedy=(
            "If it was fixed before the treatment, it is a confounder: keep it, and the effects are "
            "adjusted for it. If the treatment changes it, it is a mediator: exclude it."
        ),
        table=tuple(row for found in reversals[:3] for row in _table(found, arms)),
    )


def _by_feature(survey: Survey, feature: Tally) -> _Groups:
    bins, filled = feature.bins, np.flatnonzero(feature.rows)
    starts = filled
    if bins.ordered and len(filled) > 2 * _RANGES:
        ranges = np.append((mid_ranks(feature.rows)[:-1] * _RANGES).astype(int), -1)[filled]
        starts = filled[np.append(True, np.diff(ranges) != 0)]
    ends = np.append(starts[1:], bins.size) - 1 if bins.ordered else starts

    def label(place: int) -> str:
        first = int(starts[place])
        return survey.describe(feature, first, max(first, min(int(ends[place]), bins.size - 2)))

    rows, sums = (
        np.add.reduceat(table, starts) for table in (feature.by_arm, survey.by_arm(bins, survey.data.y))
    )
    return _Groups(feature.name, label, rows, sums)


def _strata(survey: Survey) -> Iterator[_Groups]:
    data = survey.data
    shape = (data.strata, int(data.strata.max()) + 1, data.w, len(data.arms))
    rows = cross_count(*shape)
    expected = np.outer(rows.sum(axis=1), rows.sum(axis=0)) / len(data)
    misfit = (np.square(rows - expected) / np.maximum(expected, 1e-12)).sum()
    if len(rows) > 1 and chdtrc((len(rows) - 1) * (len(data.arms) - 1), misfit) < FAIL_LEVEL:
        columns = [name for name in (data.roles.campaign, *data.roles.strata) if name]
        examples_at = np.unique(data.strata, return_index=True)[1]
        examples = data.frame[columns].iloc[examples_at]
        labels = [", ".join(map(label_text, values)) for values in examples.to_numpy()]
        if data.design.cut_by:
            periods = data.design.periods[examples_at]
            labels = [f"{a}, period {b + 1}".removeprefix(", ") for a, b in zip(labels, periods, strict=True)]
        yield _Groups(
            ", ".join([*columns, *data.design.cut_by]), labels.__getitem__, rows, cross_count(*shape, data.y)
        )


def _reversals(groups: _Groups, spread: float) -> Iterator[_Reversal]:
    rows = groups.rows
    means = groups.sums / np.maximum(rows, 1)
    overall = groups.sums.sum(axis=0) / np.maximum(rows.sum(axis=0), 1)
    for arm in range(1, rows.shape[1]):
        differences, pooled = means[:, arm] - means[:, 0], overall[arm] - overall[0]
        precision = rows[:, arm] * rows[:, 0] / np.maximum(rows[:, arm] + rows[:, 0], 1)
        if not precision.any():
            continue
        within = float(differences @ precision / precision.sum())
        sizeable = np.minimum(rows[:, arm], rows[:, 0]) >= _MIN_CELL
        unanimous = sizeable.sum() > 1 and (differences[sizeable] * pooled < 0).all()
        clear = abs(within) > 3 * spread / np.sqrt(precision.sum())
        if within * pooled < 0 and (unanimous or clear):
            yield _Reversal(groups, arm, float(pooled), within)


def _table(found: _Reversal, arms: tuple[str, ...]) -> Iterator[Row]:
    groups, pair = found.groups, [0, found.arm]
    smaller = groups.rows[:, pair].min(axis=1)
    shown = [place for place in np.sort(np.argsort(-smaller)[:_SHOWN]) if smaller[place] >= _MIN_CELL]
    lines = [(groups.label(int(place)), groups.rows[place], groups.sums[place]) for place in shown]
    for label, rows, sums in [*lines, ("(all)", groups.rows.sum(axis=0), groups.sums.sum(axis=0))]:
        control, treated = (sums[pair] / rows[pair]).tolist()
        yield {
            "feature": groups.name,
            "group": label,
            "arm": arms[found.arm],
            "control_rows": int(rows[0]),
            "control_mean": control,
            "arm_rows": int(rows[found.arm]),
            "arm_mean": treated,
            "difference": treated - control,
        }
