"""The table of scores. `predict`, `liftgate score`, the MLflow model and the server all get it from here."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.experiment.identity import Hashes, mix
from liftgate.params.load import parse
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import best_arms, best_first, of_arm, repeated
from liftgate.policy.choice import Choice, choose, costs, expected_costs, make_offers, require_costs
from liftgate.policy.cutoff import Cutoff
from liftgate.policy.distribution import SEGMENTS
from liftgate.policy.explore import RandomAssignment, assign, require_share
from liftgate.policy.units import Estimator, Units, id_texts
from liftgate.seeds import derive_seed

PROPENSITY = "propensity"


@dataclass(frozen=True)
class Scores:
    """The decisions on a whole list, which can be laid out a few rows at a time."""

    model: Estimator
    params: TargetingParams
    units: Units
    choice: Choice
    assignment: RandomAssignment | None
    repeats: int  # rows that name a unit which another row stands for

    def columns(self, rows: slice = slice(None)) -> dict[str, Any]:
        """NumPy arrays, Arrow dictionaries of labels, and the ids in the kind of array that they came in."""
        estimates, arm = self.units.estimates, self.choice.arm[rows]
        uplifts, baseline = estimates.uplift[rows], estimates.baseline[rows]
        uplift = of_arm(uplifts, arm).astype(uplifts.dtype, copy=False)
        columns = {
            "arm": _labels(estimates.arms, arm),
            "uplift": uplift,
            **{f"uplift_{name}": uplifts[:, place].copy() for place, name in enumerate(estimates.arms)},
            "baseline": baseline,
            "segment": _labels(SEGMENTS, self.model.calibration.segments(uplift, baseline, self.params)),
            "supported": estimates.supported[rows],
            "rank": self.choice.rank[rows],
            "treat": self.choice.treat[rows],
        }
        if self.assignment:
            columns["assigned_arm"] = _labels(self.model.arms, self.assignment.arm[rows])
            chances = self.assignment.probabilities(rows).T
            columns |= {f"{PROPENSITY}_{name}": p for name, p in zip(self.model.arms, chances, strict=True)}
        if (ids := self.units.ids) is None:
            return columns
        name = f"{ids.name}_id" if ids.name in columns else ids.name
        return {name: ids.values[rows].copy(), **columns}

    def frame(self, index: pd.Index) -> pd.DataFrame:
        columns = {
            name: pd.array(values.dictionary_decode(), dtype="str")
            if isinstance(values, pa.Array)
            else values
            for name, values in self.columns().items()
        }
        return pd.DataFrame(columns, index=index, copy=False)


def score_table(
    model: Estimator,
    frame: pd.DataFrame,
    params: TargetingParams | None = None,
    *,
    explore: float | None = None,
    campaign: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """A row of scores per row of `frame`, on its index. `options` are the keys of params' `targeting`."""
    params = with_options(params or TargetingParams(), options)
    require_sound(model, params, explore, campaign)
    units = Units.of(model, frame, params)
    scores = decide(model, units, params, explore=explore, campaign=campaign, index=frame.index)
    return scores.frame(frame.index)


def with_options(params: TargetingParams, options: dict[str, Any]) -> TargetingParams:
    return parse(TargetingParams, params.model_dump() | options, "targeting") if options else params


def require_sound(
    model: Estimator, params: TargetingParams, explore: float | None = None, campaign: str | None = None
) -> None:
    """Refuse what cannot work, before any row is scored."""
    require_costs(params)
    costs(model.calibration.stand_ins(1), params)  # every arm has one
    if explore is not None:
        require_share(explore)
    elif campaign is not None:
        raise InputError("A campaign's name only seeds the lots. Give a share to explore too, or no name.")
    if params.redemption_cost and model.roles.lower_is_better and not model.calibration.binary:
        raise InputError(
            "A redemption has no meaning for a numeric outcome where less is better. Use targeting.cost."
        )


def decide(
    model: Estimator,
    units: Units,
    params: TargetingParams,
    *,
    explore: float | None = None,
    campaign: str | None = None,
    cutoff: Cutoff | None = None,
    index: pd.Index | None = None,
) -> Scores:
    """Rank the whole list once, and choose."""
    alike = repeated(units.hashes)
    if index is not None and len(alike) and index.dtype != object:
        alike = alike[index[alike].argsort()]  # only their labels tell identical rows apart
    tie_breaks = _tie_breaks(units.hashes, alike, model.seed)
    eligible, repeats = _once_each(units, params, alike, tie_breaks)
    offered = cutoff.offered(units.estimates, tie_breaks) if cutoff else None
    choice = choose(units.estimates, params, tie_breaks, units.value, eligible, offered)
    assignment = None
    if explore is not None:
        # Another list, or another choice from it, is another campaign even under the same name.
        salt = derive_seed(
            model.seed, campaign or date.today(), tie_breaks.sum(), tie_breaks[choice.treat].sum()
        )
        cost, lots = expected_costs(units.estimates, params), mix(tie_breaks ^ np.uint64(salt))
        assignment = assign(choice, cost, eligible, params, explore, lots)
    return Scores(model, params, units, choice, assignment, repeats)


def _tie_breaks(hashes: Hashes, alike: NDArray[np.intp], seed: int) -> Hashes:
    keys = hashes ^ np.uint64(derive_seed(seed, "ties"))
    if len(alike):
        shared = hashes[alike]
        keys[alike] += pd.Series(shared).groupby(shared, sort=False).cumcount().to_numpy(dtype=np.uint64)
    return mix(keys)


def _once_each(
    units: Units, params: TargetingParams, alike: NDArray[np.intp], tie_breaks: Hashes
) -> tuple[NDArray[np.bool_], int]:
    """Of the rows that share an id only the best stays eligible, and none does if any is not."""
    if units.ids is None or not len(alike):
        return units.eligible, 0
    estimates, value = units.estimates.take(alike), None if units.value is None else units.value[alike]
    _, net = best_arms(make_offers(estimates, params, tie_breaks[alike], value).net)
    rows = alike[best_first(np.where(estimates.supported, net, -np.inf), tie_breaks[alike])]
    names = pd.Series(pd.array(id_texts(units.ids.iloc[rows]), dtype="str"))
    named = (names != "").to_numpy()
    repeat = names.duplicated().to_numpy() & named
    eligible = units.eligible.copy()
    eligible[rows[repeat | (names.isin(names[~eligible[rows]]).to_numpy() & named)]] = False
    return eligible, int(repeat.sum())


def _labels(names: tuple[str, ...], places: NDArray[np.int8]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(places, pa.array(names, pa.large_string()), safe=False)
