"""positivity.segments: a level or range of one feature in which an arm never occurs."""

from dataclasses import dataclass
from math import log

import numpy as np
import pandas as pd

from liftgate.checks.assignment import FAIL_LEVEL, ArmTest, Codes, Floats, sums_by
from liftgate.checks.results import Row, first_few, passed, untestable
from liftgate.checks.survey import Survey, Tally
from liftgate.findings import Finding

NAME = "positivity.segments"
MAX_UNSUPPORTED = 0.2  # of rows
_LISTED = 50


@dataclass(frozen=True)
class _Gap:
    feature: Tally
    first: int  # bins
    last: int
    arm: int
    expected: float

    @property
    def rows(self) -> int:
        return int(self.feature.rows[self.first : self.last + 1].sum())


def check_segments(survey: Survey) -> Finding:
    if not survey.features:
        return untestable(NAME, "There are no features to divide the rows by.")
    data = survey.data
    tries = len(data.arms) * sum(np.count_nonzero(feature.rows) for feature in survey.features)
    gaps = [gap for arm in range(len(data.arms)) for gap in _gaps(survey, arm, log(tries / FAIL_LEVEL))]
    if not gaps:
        return passed(NAME, "Every arm occurs in every level and range where chance says that it should.")
    gaps.sort(key=lambda gap: -gap.rows)
    share = _share_of_rows(survey, gaps)
    table: list[Row] = [
        {
            "feature": gap.feature.name,
            "segment": gap.feature.bins.describe(gap.first, gap.last),
            "arm": data.arms[gap.arm],
            "rows": gap.rows,
            "expected": round(gap.expected, 1),
        }
        for gap in gaps
    ]
    sentences = [
        f"Arm {row['arm']!r} has none of the {row['rows']:,} rows where {row['feature']!r} is {row['segment']}; "
        f"about {row['expected']:,.0f} were expected."
        for row in table
    ]
    return Finding(
        name=NAME,
        status="fail" if share > MAX_UNSUPPORTED else "warn",
        message=(
            f"{first_few(sentences)}\nThat is {share:.1%} of rows; the limit is {MAX_UNSUPPORTED:.0%}. "
            "An effect cannot be learned for units that never get the arm (positivity)."
        ),
        remedy="Leave such units out, and do not score them; or give some of them that arm in the next campaign.",
        table=tuple(table[:_LISTED]),
    )


def _gaps(survey: Survey, arm: int, needed: float) -> list[_Gap]:
    """Runs without the arm whose −log probability under the design is above `needed`."""
    lacking = [
        feature for feature in survey.features if ((feature.by_arm[:, arm] == 0) & (feature.rows > 0)).any()
    ]
    if not lacking:
        return []
    chance = survey.assignment.row_chance(arm)
    evidence = -np.log1p(-np.minimum(chance, 1 - 1e-9))
    correlation = _correlation(survey, arm)
    gaps = []
    for feature in lacking:
        run_of_bin = _runs(feature, arm)
        if sums_by(run_of_bin, feature.rows)[1:].max() * evidence.max() < needed:
            continue
        rows = np.flatnonzero(run_of_bin.take(feature.bins.codes))
        runs = run_of_bin[feature.bins.codes[rows]]
        weights = evidence[rows] / _design_effect(survey, rows, runs, correlation)
        expected = sums_by(runs, chance[rows])
        for run in np.flatnonzero(sums_by(runs, weights) > needed):
            first, last = np.flatnonzero(run_of_bin == run)[[0, -1]].tolist()
            gaps.append(_Gap(feature, first, last, arm, float(expected[run])))
    return gaps


def _runs(feature: Tally, arm: int) -> Codes:
    """By bin, the number of its run of bins without the arm, or 0 if it has the arm."""
    absent = feature.by_arm[:, arm] == 0
    starts = absent.copy()
    if feature.bins.ordered:
        starts[1:-1] &= ~absent[:-2]
    return np.asarray(starts.cumsum() * absent)


def _correlation(survey: Survey, arm: int) -> float:
    assignment = survey.assignment
    if assignment.draw_of_row is not None:
        return 1.0
    return float(np.clip(max(ArmTest(assignment, arm).correlations), 0, 1)) if assignment.groupings else 0.0


def _design_effect(survey: Survey, rows: Codes, runs: Codes, correlation: float) -> Floats | float:
    """Rows that were drawn together miss an arm together, so they count for less."""
    if not correlation:
        return 1.0
    cells = pd.factorize(survey.data.groups[rows] * (runs.max() + 1) + runs)[0]
    return np.asarray(1 + correlation * (np.bincount(cells)[cells] - 1))


def _share_of_rows(survey: Survey, gaps: list[_Gap]) -> float:
    marked = {gap.feature.name: np.zeros(gap.feature.bins.size, dtype=bool) for gap in gaps}
    for gap in gaps:
        marked[gap.feature.name][gap.first : gap.last + 1] = True
    inside = np.zeros(len(survey.data), dtype=bool)
    for feature in survey.features:
        if feature.name in marked:
            inside |= marked[feature.name].take(feature.bins.codes)
    return float(inside.mean())
