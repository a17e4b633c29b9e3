"""Which rows without an id are one unit exported twice, and which are alike by coincidence.

Two customers can agree in every column: they are natural twins, and each is evidence. No single pair can be
told from a copy, but a table can. Twins were assigned their arms separately, and copies share one.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Codes = NDArray[np.intp]

_LEVEL = 1e-4  # the chance of finding copies in a trial that has none
# Copies are suspected when rows with equal features differ in arm less than this share as often as expected.
# Splits that vary between files lower it a little. Propensities of 0.1 and 0.9 lower it to 0.36.
_MIXED_IN_TRIAL, _MIXED_IF_TARGETED = 0.75, 0.25
_FEWEST_UNITS = 200  # a unit may hold 1/200 of the rows: clustered standard errors need many small ones
_FEWEST_KINDS = 20  # so many counts are all even by chance once in a million tables
_RUN = 32  # changes of outcome; at two bits or more each, no such run recurs by chance in 2**24 rows
_ODD = np.uint64(0x9E3779B97F4A7C15)


def same_profile(profiles: Codes, kinds: Codes, arms: Codes, *, randomized: bool) -> NDArray[np.bool_]:
    """The rows whose features name a unit, as an id would. None, unless arms show that units are repeated.

    `profiles` numbers the rows by all but their arm and outcome, and `kinds` by all their values.
    """
    from scipy.special import bdtr

    sizes = np.bincount(profiles)
    if sizes.max() < 2:
        return np.zeros(len(profiles), dtype=bool)
    shared, counts = np.unique(sizes[sizes > 1], return_counts=True)
    shares = np.bincount(arms - arms.min()) / len(arms)
    expected = float(counts @ (1 - (shares ** shared[:, None]).sum(axis=1)))
    mixed = int(_varies(arms, profiles).sum())
    limit = _MIXED_IN_TRIAL if randomized else _MIXED_IF_TARGETED
    if mixed >= limit * expected or bdtr(mixed, counts.sum(), expected / counts.sum()) > _LEVEL:
        return np.zeros(len(profiles), dtype=bool)
    # Joining natural twins by their features alone costs a little precision, and biases nothing.
    joined = (sizes <= len(profiles) / _FEWEST_UNITS) | ~_varies(kinds, profiles)
    return np.asarray((joined & (sizes > 1))[profiles])


def multiplicity(kinds: Codes) -> int:
    """How many times over the table holds every row, in whatever order."""
    counts = np.bincount(kinds)
    return int(np.gcd.reduce(counts)) if len(counts) >= _FEWEST_KINDS else 1


def originals(kinds: Codes, outcomes: NDArray[np.float64]) -> Codes:
    """Each row's own position, or the earlier one where it is part of a long run that the table repeats.

    This finds a second or a cumulative export among natural twins. Runs are measured in changes of outcome,
    since sorting a table repeats rows, but not a pattern of outcomes.
    """
    rows = np.arange(len(kinds))
    turns = np.flatnonzero(np.diff(np.nan_to_num(outcomes))) + 1
    if len(turns) <= 2 * _RUN:
        return rows
    runs = pd.util.hash_array(kinds[turns[:-1]] * len(kinds) + np.diff(turns))
    for half in 2 ** np.arange(_RUN.bit_length() - 1):
        runs = pd.util.hash_array(runs[:-half]) * _ODD + runs[half:]
    _, first, run = np.unique(runs, return_index=True, return_inverse=True)
    behind = np.arange(len(runs)) - first[run]
    periodic = np.isin(run, run[(behind > 0) & (behind < _RUN)])  # a pattern laid out by design
    repeats = np.flatnonzero((behind > 0) & ~periodic)
    if not len(repeats):
        return rows
    latest = repeats[np.maximum(np.searchsorted(turns[repeats], rows, "right") - 1, 0)]
    source = rows - (turns[latest] - turns[first[run[latest]]])
    inside = (turns[latest] <= rows) & (rows <= turns[latest + _RUN])
    source = np.where(inside & (kinds[source] == kinds), source, rows)
    while (source[source] != source).any():  # a copy of a copy
        source = source[source]
    return source


def _varies(values: Codes, groups: Codes) -> NDArray[np.bool_]:
    """By group, whether its rows differ in `values`."""
    one = np.empty(groups.max() + 1, dtype=values.dtype)
    one[groups] = values
    return np.bincount(groups[values != one[groups]], minlength=len(one)) > 0
