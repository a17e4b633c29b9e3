"""From an experiment to its doubly robust scores. No contestant has a say in them."""

import numpy as np
import pandas as pd

from liftgate.data.experiment import Experiment
from liftgate.data.holdout import mix
from liftgate.data.values import as_numbers
from liftgate.errors import BlockedError, require_columns
from liftgate.evaluation.policy import Market
from liftgate.evaluation.robust import Codes, Floats, Mask, RobustScores, clusters_of
from liftgate.evaluation.unseen import has_identical_rows, kinds_of
from liftgate.learners.nuisance import cross_fit_nuisance
from liftgate.params.targeting import TargetingParams
from liftgate.seeds import derive_seed


def open_market(
    data: Experiment, params: TargetingParams, seed: int, rows: Mask | None = None
) -> Market | None:
    """Cross-fit on `rows` alone, and keep those that could have had any arm. None if an arm has too few."""
    places = np.arange(len(data)) if rows is None else np.flatnonzero(rows)
    part = data if len(places) == len(data) else data.take(places)
    if np.bincount(part.w, minlength=len(part.arms)).min() < 2:
        return None
    try:
        nuisance = cross_fit_nuisance(part, derive_seed(seed, "evaluation"))
    except BlockedError:  # no overlap
        if rows is None:
            raise
        return None
    propensity, means = (np.ascontiguousarray(m.T, np.float64) for m in (nuisance.propensity, nuisance.means))
    if part.key.unit is None and has_identical_rows(part.row_hashes):
        # Only their order decides which fold identical rows fall in. Averaging over them takes that out.
        kinds = pd.factorize(kinds_of(part.row_hashes) * (part.strata.max() + 1) + part.strata)[0]
        for values in (*means, *(() if part.roles.propensity or part.randomized else propensity)):
            values[:] = (np.bincount(kinds, values) / np.bincount(kinds))[kinds]
    market = market_of(data, params, places, propensity, means)
    return market.part(nuisance.supported & (propensity > 0).all(axis=0))


def market_of(
    data: Experiment, params: TargetingParams, rows: Codes, propensity: Floats, means: Floats
) -> Market:
    groups = clusters_of(data.groups[rows]) if data.key.unit else None
    robust = RobustScores(data.arms, data.sign, data.w[rows], data.y[rows], propensity, means, groups)
    value = None
    if isinstance(params.value, str):
        require_columns([params.value], list(data.frame.columns))
        value = as_numbers(data.frame[params.value])[rows]
    # Ties matter only under a limit, and hashing the rows is not free.
    tie_breaks = mix(data.row_hashes[rows] if params.limited else rows.astype(np.uint64))
    return Market(robust, rows, params, params.audience or data.campaign_size, value, tie_breaks)
