"""positivity.segments: a level or range of one feature in which an arm never occurs."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import log

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.randomization import FAIL_LEVEL, ArmTest, Codes, Floats, sums_by
from liftgate.checks.results import Row, first_few, passed, untestable
from liftgate.checks.survey import Survey, Tally
from liftgate.findings import Finding

NAME = "positivity.segments"
MAX_UNSUPPORTED = 0.2  # of rows
_LISTED = 50
# Without randomisation an arm may honestly be rare in a small segment, which then takes more evidence.
_SMALL_SEGMENT, _RARER = 0.01, 4


@dataclass(frozen=True)
class Gaps:
    """The segments that lack an arm beyond chance."""

    table: list[Row]  # the largest first
    inside: NDArray[np.bool_]  # the rows that lie in any of them


def check_segments(survey: Survey, gaps: Gaps) -> Finding:
    if not survey.features:
        return untestable(NAME, "There are no features to divide the rows by.")
    if not gaps.table:
        return passed(NAME, "Every arm occurs in every level and range where chance says that it should.")
    sentences = [
        f"Arm {row['arm']!r} has none of the {row['rows']:,} rows where {row['feature']!r} is "
        f"{row['segment']}; about {row['expected']:,.0f} were expected."
        for row in gaps.table
    ]
    share = gaps.inside.mean()
    return Finding(
        name=NAME,
        status="fail" if share > MAX_UNSUPPORTED else "warn",
        message=(
            f"{first_few(sentences)}\nThat is {share:.1%} of rows; the limit is {MAX_UNSUPPORTED:.0%}. "
            "An effect cannot be learned for units that never get the arm (positivity)."
        ),
        remedy=(
            "Leave such units out of the data, or give some of them that arm in the next campaign. "
            "If the feature was measured after the treatment, exclude it."
        ),
        table=tuple(gaps.table[:_LISTED]),
    )


def find_gaps(survey: Survey) -> Gaps:
    data = survey.data
    tries = len(data.arms) * sum(np.count_nonzero(feature.rows) for feature in survey.features)
    table: list[Row] = []
    inside = np.zeros(len(data), dtype=bool)
    for arm, label in enumerate(data.arms):
        lacking = [f for f in survey.features if ((f.by_arm[:, arm] == 0) & (f.rows > 0)).any()]
        if not lacking:
            continue
        search = _Search(survey, arm, log(tries / FAIL_LEVEL))
        for feature in lacking:
            for segment, rows in search.gaps(feature):
                inside[rows] = True
                where: Row = {"feature": feature.name, "segment": segment, "arm": label, "rows": len(rows)}
                table.append({**where, "expected": round(float(search.chance[rows].sum()), 1)})
    return Gaps(sorted(table, key=lambda row: -int(row["rows"] or 0)), inside)


class _Search:
    """Looks for runs of bins without `arm` whose −log probability under the design is above `needed`."""

    def __init__(self, survey: Survey, arm: int, needed: float) -> None:
        self.survey, self.arm, self.needed = survey, arm, needed
        assignment = survey.assignment
        self.chance = assignment.row_chance(arm)
        self.evidence = -np.log1p(-np.minimum(self.chance, 1 - 1e-9))
        self.correlation = 0.0
        if assignment.draw_of_row is not None:
            self.correlation = 1.0
        elif assignment.groupings:
            self.correlation = float(np.clip(max(ArmTest(assignment, arm).correlations), 0, 1))

    def gaps(self, feature: Tally) -> Iterator[tuple[str, Codes]]:
        """Each gap in words, and its rows."""
        data, run_of_bin = self.survey.data, _runs(feature, self.arm)
        sizes = sums_by(run_of_bin, feature.rows)
        if sizes[1:].max() * self.evidence.max() < self.needed:
            return
        rows = np.flatnonzero(run_of_bin.take(feature.bins.codes))
        runs = run_of_bin[feature.bins.codes[rows]]
        evidence = sums_by(runs, self.evidence[rows] / self._design_effect(rows, runs), len(sizes))
        if not data.randomized:
            evidence[sizes < _SMALL_SEGMENT * len(data)] /= _RARER
        for run in np.flatnonzero(evidence > self.needed):
            first, last = np.flatnonzero(run_of_bin == run)[[0, -1]].tolist()
            if feature.bins.ordered and first < feature.bins.size - 1:
                yield self._whole_range(feature, first, last)
            else:
                yield self.survey.describe(feature, first, last), rows[runs == run]

    def _whole_range(self, feature: Tally, first: int, last: int) -> tuple[str, Codes]:
        """A rule such as "under 65 only" falls inside a bin, so reach out to the arm's nearest values."""
        values, own = self.survey.values(feature.column), self.survey.data.w == self.arm
        codes, own_values = feature.bins.codes[own], values[own]
        below = own_values[codes < first].max(initial=-np.inf)
        above = own_values[(codes > last) & ~np.isnan(own_values)].min(initial=np.inf)
        inside = (values > below) & (values < above)
        return self.survey.describe_range(feature.column, values, inside), np.flatnonzero(inside)

    def _design_effect(self, rows: Codes, runs: Codes) -> Floats | float:
        """Rows that were drawn together miss an arm together, so they count for less."""
        if not self.correlation:
            return 1.0
        cells = pd.factorize(self.survey.data.groups[rows] * (runs.max() + 1) + runs)[0]
        return np.asarray(1 + self.correlation * (np.bincount(cells)[cells] - 1))


def _runs(feature: Tally, arm: int) -> Codes:
    """By bin, the number of its run of bins without the arm, or 0 if it has the arm."""
    absent = feature.by_arm[:, arm] == 0
    starts = absent.copy()
    if feature.bins.ordered:
        starts[1:-1] &= ~absent[:-2]
    return np.asarray(starts.cumsum() * absent)
