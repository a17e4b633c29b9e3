"""Units that appear more than once in a campaign, and the rows that params may set aside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.assignment import Codes, campaigns, pairs
from liftgate.data.experiment import Experiment
from liftgate.params.checks import ChecksParams


@dataclass(frozen=True)
class Repeats:
    """Each id counts once, however many campaigns it is in."""

    ids: int
    repeated: int
    in_several_arms: int
    rows: NDArray[np.bool_]  # every row of a repeated id, in the campaign that repeats it


def rows_to_quarantine(data: Experiment, params: ChecksParams) -> NDArray[np.bool_]:
    """No row at all past the cap, so that sutva.units then sees the whole fault and blocks."""
    if params.quarantine and data.roles.id:
        rows = find_repeats(data).rows
        if rows.mean() <= params.quarantine_cap:
            return rows
    return np.zeros(len(data), dtype=bool)


def find_repeats(data: Experiment) -> Repeats:
    # Ids are compared as typed: "a1B" and "A1b" are two customers in many systems.
    ids, distinct = pd.factorize(data.frame[data.roles.id])
    if not pd.api.types.is_numeric_dtype(distinct):
        blank = np.flatnonzero(distinct.astype("str").str.strip() == "")
        ids[np.isin(ids, blank)] = -1
    named = np.flatnonzero(ids >= 0)
    rows = np.zeros(len(data), dtype=bool)
    if len(named) == 0 or np.bincount(ids[named]).max() == 1:
        return Repeats(len(named), 0, 0, rows)
    ids, w = ids[named], data.w[named]
    entries, row_of_entry = pairs(ids, campaigns(data)[0][named])
    rows[named] = np.bincount(entries)[entries] > 1
    conflicts = w != w[row_of_entry][entries]
    return Repeats(_distinct(ids), _distinct(ids[rows[named]]), _distinct(ids[conflicts]), rows)


def _distinct(codes: Codes) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
