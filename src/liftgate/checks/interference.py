"""sutva.interference: a unit's outcome must not depend on how many of its neighbours were treated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from liftgate.checks.randomization import (
    FAIL_LEVEL,
    ArmTest,
    Codes,
    Floats,
    Randomization,
    centre_within,
    pairs,
    sums_by,
    two_sided,
)
from liftgate.checks.results import Row, p_text, passed, untestable
from liftgate.checks.survey import Survey
from liftgate.errors import InputError
from liftgate.experiment.design import SMALL_STRATUM, campaigns
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import hash_values
from liftgate.findings import Finding

NAME = "sutva.interference"
WARN_LEVEL = 0.05  # the usual level: this test has little power, and a warning stops nothing
_MIN_GROUPS = 5  # with fewer, |z| cannot reach the warning level
_CORRELATED = 0.05  # arms that correlate more within a group were not drawn apart
_MATES, _ACROSS, _NEIGHBOURS = "cluster-mates", "cluster-mates, compared across strata", "neighbours"


@dataclass(frozen=True)
class _Test:
    among: str
    arm: int
    z: float


def check_interference(survey: Survey, edges: pd.DataFrame | None) -> Finding:
    data = survey.data
    if data.roles.cluster is None and edges is None:
        return untestable(NAME, "Nothing says which units are linked (data.cluster or checks.edges).")
    y = data.y if data.randomized else _unexplained(survey)
    tests = _cluster_tests(survey.assignment, y) if data.roles.cluster else []
    tests += _graph_tests(survey.assignment, y, edges) if edges is not None else []
    if not tests:
        whole = "Whole clusters got one arm, so spillover within them is part of the effect. "
        reason = "Within an arm, too few units differ in the treated share around them."
        return untestable(NAME, reason if survey.assignment.draw_of_row is None else whole + reason)
    return _judge(data, tests)


def _judge(data: Experiment, tests: list[_Test]) -> Finding:
    table: list[Row] = [{"among": t.among, "arm": data.arms[t.arm], "z": round(t.z, 2)} for t in tests]
    # Strata may differ in more than their share, so a comparison across them can only warn.
    decisive = [t for t in tests if t.among != _ACROSS and two_sided(t.z) * len(tests) < FAIL_LEVEL]
    strongest = max(decisive or tests, key=lambda test: abs(test.z))
    p = two_sided(strongest.z) * len(tests)
    figures = f"{p_text(p)}; the limits are {WARN_LEVEL} to warn and {FAIL_LEVEL} to fail"
    if p >= WARN_LEVEL:
        return passed(NAME, f"Outcomes do not follow the treated share around a unit ({figures}).", table)
    direction = "rises" if strongest.z > 0 else "falls"
    caveat = "" if data.randomized else " Without randomisation, neighbours may also just be alike."
    return Finding(
        name=NAME,
        status="fail" if decisive and data.randomized else "warn",
        message=(
            f"In arm {data.arms[strongest.arm]!r}, {data.roles.outcome!r} {direction} with the treated "
            f"share of a unit's {strongest.among} ({figures}).\n"
            f"If a treatment spills over, comparing units misstates its effect (SUTVA).{caveat}"
        ),
        remedy=(
            "Assign whole clusters of linked units to one arm, and set data.cluster. To model the direct "
            f"effect alone, waive {NAME} in checks.waive."
        ),
        table=tuple(table),
    )


def _unexplained(survey: Survey) -> Floats:
    """The outcome less an additive fit. Units that choose their arm resemble neighbours who choose alike."""
    y = survey.data.y
    for codes in 2 * [survey.data.w, *(feature.bins.codes for feature in survey.features)]:
        y = centre_within(codes.astype(np.intp), y)
    return y


def _cluster_tests(assignment: Randomization, y: Floats) -> list[_Test]:
    data = assignment.data
    campaign = campaigns(data)[0]
    cells, row_of_cell = pairs(data.groups, campaign)
    sizes = np.bincount(cells)[cells]
    treated = (data.w > 0).astype(np.float64)
    if (treated[row_of_cell][cells] == treated).all():
        return []
    comparisons = [(_MATES, data.strata, treated)]
    if assignment.declared is not None or (data.strata[row_of_cell][cells] != data.strata).any():
        # Mates who were likelier to be treated are a different kind of mate: only their luck is evidence.
        comparisons = [(_MATES, data.strata, treated - 1 + assignment.row_propensity(0))]
    elif data.roles.strata:
        comparisons.append((_ACROSS, campaign, treated))
    tests = []
    for among, strata, exposure in comparisons:
        share = (sums_by(cells, exposure)[cells] - exposure) / np.maximum(sizes - 1, 1)
        for arm in range(len(data.arms)):
            rows = np.flatnonzero((data.w == arm) & (sizes > 1))
            z = _cluster_z(y[rows], share[rows], sizes[rows], strata[rows], data.groups[rows])
            tests += [] if z is None else [_Test(among, arm, z)]
    return tests


def _cluster_z(y: Floats, share: Floats, sizes: Codes, strata: Codes, clusters: Codes) -> float | None:
    """Cluster sums of the product of residuals, with their variance taken under no interference."""
    if len(y) < _MIN_GROUPS:
        return None
    # With a fixed split, the others' share follows from a cluster's size, which may affect the outcome.
    size = np.column_stack([centre_within(strata, term) for term in (np.log(sizes), 1 / (sizes - 1))])
    both = np.column_stack([centre_within(strata, values) for values in (y, share)])
    solver = size @ np.linalg.pinv(size.T @ size + 1e-12 * np.eye(2), rcond=1e-10)
    both -= solver @ (size.T @ both)
    sums = sums_by(clusters, both[:, 0] * both[:, 1])
    if both[:, 1].std() < 1e-6 or np.count_nonzero(sums) < _MIN_GROUPS:
        return None
    # A cluster pulls that fit toward itself, so its sum understates its variance.
    leverage = np.minimum(sums_by(clusters, (solver * size).sum(axis=1) + 1 / len(y)), 0.5)
    return float(sums.sum() / np.linalg.norm(sums / (1 - leverage)))


def _graph_tests(assignment: Randomization, y: Floats, edges: pd.DataFrame) -> list[_Test]:
    """Tests each unit's draw against its neighbours' outcomes, which no likeness of friends can mislead."""
    data, test = assignment.data, ArmTest(assignment, 0)
    small = np.bincount(data.strata)[data.strata] < SMALL_STRATUM
    unit, neighbour = _linked_rows(data, edges)
    # Where two units' arms were drawn together, the neighbour's arm only repeats the unit's own.
    together = small[unit] & (data.strata[unit] == data.strata[neighbour])
    if assignment.draw_of_row is not None or any(abs(value) > _CORRELATED for value in test.correlations):
        together |= data.groups[unit] == data.groups[neighbour]
    unit, neighbour = unit[~together], neighbour[~together]
    degree, strata = np.bincount(unit, minlength=len(data)), np.where(small, 0, data.strata + 1)
    residual, owner = test.residual, np.arange(len(data)) if data.roles.cluster else data.groups
    if assignment.draw_of_row is not None:
        residual, owner = residual[assignment.draw_of_row], data.groups
    tests = []
    for arm in range(len(data.arms)):
        rows = np.flatnonzero((data.w == arm) & (degree > 0))
        if len(rows) < _MIN_GROUPS:
            continue
        score = np.zeros(len(data))
        score[rows] = centre_within(strata[rows], y[rows]) / degree[rows] / (y.std() or 1)
        # Two linked units each enter the other's term, which adds to the variance.
        places = (owner[unit], owner[neighbour])
        terms = coo_array((score[unit] * residual[neighbour], places), (len(data), len(data))).tocsr()
        mutual = max(float(terms.multiply(terms.T).sum()), 0)
        scores = assignment.centred(sums_by(neighbour, score[unit], len(data)))
        tests += [_Test(_NEIGHBOURS, arm, -test.z(scores, mutual))] if scores.any() else []
    return tests


def _linked_rows(data: Experiment, edges: pd.DataFrame) -> tuple[Codes, Codes]:
    """Each pair of linked rows in one campaign, once in each direction."""
    if data.roles.id is None or edges.shape[1] < 2:
        raise InputError("An edge list needs data.id, and two columns that hold the ids of linked units.")
    ids, known = pd.factorize(hash_values(data.frame[data.roles.id]))
    edges = edges.iloc[:, :2].dropna()
    first, second = (pd.Index(known).get_indexer(hash_values(edges.iloc[:, end])) for end in (0, 1))
    usable = (first >= 0) & (second >= 0) & (first != second)
    if not usable.any():
        raise InputError(
            f"None of the {len(edges):,} edges links two values of {data.roles.id}. "
            "Put the two ids in the edge list's first two columns."
        )
    keys = pd.unique(np.minimum(first, second)[usable] * len(known) + np.maximum(first, second)[usable])
    first, second = np.divmod(keys, len(known))
    if data.roles.campaign or len(known) < len(ids):
        rows = pd.DataFrame({"id": ids, "campaign": campaigns(data)[0]}).drop_duplicates().reset_index()
        links = pd.DataFrame({"id": first, "other": second}).merge(rows, on="id")
        links = links.merge(rows.rename(columns={"id": "other"}), on=["other", "campaign"])
        first, second = links["index_x"].to_numpy(), links["index_y"].to_numpy()
    return np.concatenate([first, second]), np.concatenate([second, first])
