"""A first experiment: arms drawn by lot, in exact shares, within strata or by whole clusters.

A unit's lot is a hash of its id and the campaign, so the order of the rows changes nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.experiment.arms import MAX_ARMS, number_arms
from liftgate.experiment.identity import MISSING, Hashes, hash_values, mix, number_ids
from liftgate.experiment.roles import ASSIGNED, ASSIGNMENT_CLUSTER, PROPENSITY
from liftgate.io.headers import header_key, header_text, select
from liftgate.io.values import label_key, label_text, without_null_words
from liftgate.policy.allocation import Arms, Floats, repeated, rising
from liftgate.seeds import derive_seed

_ROUNDING = 0.005  # of each share, which may be given to two decimals
_FEWEST_UNITS = 2  # in each arm: no error can be estimated from fewer


def assign(
    frame: pd.DataFrame,
    id: str,
    allocation: Mapping[Any, float],
    *,
    strata: str | Iterable[str] | None = None,
    cluster: str | None = None,
    campaign: str | None = None,
) -> pd.DataFrame:
    """A copy of the frame with `assigned_arm` and `propensity_<arm>`, ready to train on with an outcome.

    Args:
        frame: One row for each unit.
        id: The column that names a unit. None may be missing or repeated.
        allocation: Each arm's share, the control's included. They add up to 1, or to 100.
        strata: Columns within each of whose groups the shares hold too.
        cluster: The column whose groups get one arm each. The shares are then of clusters, and the added
            column `assignment_cluster` records its name for training.
        campaign: Seeds the lots. The same name and ids give the same arms, so give each experiment its own.
    """
    lottery = Lottery.of(id, allocation, strata, cluster, campaign)
    keys = select(frame, lottery.key_columns)
    lottery.require_room(frame.columns)
    added = lottery.columns(lottery.draw(keys, lambda row: f"row {row + 1:,}").arm)
    return frame.assign(**{name: column.to_pandas().array for name, column in added.items()})


@dataclass(frozen=True)
class Drawn:
    arm: Arms  # each row's place in the allocation
    units: list[int]  # by arm: the clusters, or else the ids
    unclustered: int  # rows whose cluster is blank, each of which was drawn alone


@dataclass(frozen=True)
class Lottery:
    id: str
    shares: dict[str, float]
    strata: tuple[str, ...]
    cluster: str | None
    campaign: str

    @classmethod
    def of(
        cls,
        id: str,
        allocation: Mapping[Any, float],
        strata: str | Iterable[str] | None,
        cluster: str | None,
        campaign: str | None,
    ) -> Self:
        names = (strata,) if isinstance(strata, str) else tuple(dict.fromkeys(strata or ()))
        return cls(id, _shares(allocation), names, cluster, str(campaign or ""))

    @property
    def key_columns(self) -> list[str]:
        return [self.id, *self.strata, *([] if self.cluster is None else [self.cluster])]

    def columns(self, arm: Arms) -> dict[str, pa.Array]:
        """What is added to these rows."""
        added = {ASSIGNED: pa.array(list(self.shares)).take(arm)}
        added |= {f"{PROPENSITY}_{name}": pa.repeat(share, len(arm)) for name, share in self.shares.items()}
        if self.cluster is not None:
            added[ASSIGNMENT_CLUSTER] = pa.repeat(header_text(self.cluster), len(arm))
        return added

    def require_room(self, header: Iterable[object]) -> None:
        added = set(map(header_key, [*self.columns(np.zeros(0, np.int8)), ASSIGNMENT_CLUSTER]))
        if taken := [name for name in header if header_key(name) in added]:
            raise InputError(
                f"The rows already have {listing(taken)}, from an earlier assignment. "
                "Start from the table without those columns, or rename them."
            )

    def draw(self, keys: Mapping[str, pd.Series], where: Callable[[int], str]) -> Drawn:
        """`keys` holds the key columns, and `where` tells a user how to find a row."""
        units, unclustered = _id_hashes(keys[self.id], where), 0
        if self.cluster is not None:
            clusters = hash_values(without_null_words(keys[self.cluster]))
            unclustered = int((clusters == MISSING).sum())
            units = np.where(clusters == MISSING, mix(units), clusters)  # mixed, so that id 7 is not store 7
        unit, distinct = pd.factorize(units)
        salt = np.uint64(derive_seed(0, "assign", self.campaign))
        lots, strata = mix(np.asarray(distinct) ^ salt), self._strata(keys, unit, where)
        names = sorted(self.shares, key=label_key)  # so that the order in which they were given is no matter
        places = np.array([list(self.shares).index(name) for name in names], np.int8)
        arm = places[_deal(lots, mix(strata ^ salt), np.array([self.shares[name] for name in names]))]
        sizes = np.bincount(arm, minlength=len(names))
        if sizes.min() < _FEWEST_UNITS:
            raise InputError(
                f"Of {len(arm):,} values of {self.cluster or self.id!r}, the arm "
                f"{list(self.shares)[sizes.argmin()]!r} would get {sizes.min()}, and nothing can be measured "
                f"on fewer than {_FEWEST_UNITS}. Add more, or raise its share."
            )
        return Drawn(arm[unit], sizes.tolist(), unclustered)

    def _strata(
        self, keys: Mapping[str, pd.Series], unit: NDArray[np.intp], where: Callable[[int], str]
    ) -> Hashes:
        """A hash of each unit's stratum. Blank cells make a stratum of their own."""
        strata = np.zeros(unit.max(initial=-1) + 1, np.uint64)
        for name in sorted(self.strata, key=header_key):
            cells, lowest = hash_values(keys[name]), np.full(len(strata), np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(lowest, unit, cells)
            if self.cluster is not None and (split := cells != lowest[unit]).any():
                raise InputError(
                    f"{name!r} varies within a value of {self.cluster!r}, as on {where(int(split.argmax()))}"
                    ". A cluster gets one arm, so use only strata that hold whole clusters."
                )
            strata = mix(strata ^ lowest)
        return strata


def _shares(allocation: Mapping[Any, float]) -> dict[str, float]:
    example = "such as control=0.2 and email=0.8"
    if not isinstance(allocation, Mapping) or not 2 <= len(allocation) <= MAX_ARMS:
        raise InputError(f"The allocation must give the shares of 2 to {MAX_ARMS} arms, {example}.")
    names = [label_text(name) for name in allocation]
    if not _stay_apart(names):
        raise InputError(
            f"The arms {listing(names)} must differ by more than case, and none may be blank or a word "
            "for a missing value. Rename them."
        )
    shares = pd.to_numeric(pd.Series(list(allocation.values())), errors="coerce").to_numpy(float)
    if not (shares > 0).all():
        raise InputError(f"Each arm's share must be a number above 0, {example}.")
    total = shares.sum()
    if min(abs(total - 1), abs(total / 100 - 1)) > _ROUNDING * len(shares) + 1e-9:
        raise InputError(f"The shares add up to {total:g}. Make them add up to 1, the control's included.")
    return dict(zip(names, (shares / total).round(12).tolist(), strict=True))


def _stay_apart(names: list[str]) -> bool:
    """Whether training would read each name as an arm of its own."""
    try:
        return len(number_arms(pd.Series(names), names[0])[1]) == len(names)
    except InputError:
        return False


def _id_hashes(ids: pd.Series, where: Callable[[int], str]) -> Hashes:
    """Ids that merely may be one customer, as 7 and 007, share a hash and so an arm."""
    hashes = hash_values(without_null_words(ids))
    if (blank := hashes == MISSING).any():
        raise InputError(
            f"{ids.name!r} is missing in {blank.sum():,} of {len(ids):,} rows, first on "
            f"{where(int(blank.argmax()))}. No outcome could be joined to them: fill it in, or remove them."
        )
    alike = repeated(hashes)
    again = alike[pd.Index(number_ids(ids.iloc[alike])).duplicated()] if len(alike) else alike
    if len(again):
        raise InputError(
            f"{ids.name!r} is repeated in {len(again):,} of {len(ids):,} rows, first on "
            f"{where(int(again[0]))}. Keep one row for each, or, if the rows are different units that must "
            "share an arm, name this column as the cluster and another as the id."
        )
    return hashes


def _deal(lots: Hashes, strata: Hashes, shares: Floats) -> Arms:
    """Each unit's arm. In a stratum the lowest lots get the first, so a few more units move only a few.

    The strata's counts are rounded together from a random start, as when exploring. So an arm's total is
    as exact as its count in each stratum, and every unit's chance of it is exactly its share.
    """
    stratum = pd.factorize(strata, sort=True)[0]
    order = rising(lots)
    order = order[np.argsort(stratum[order], kind="stable")]
    left = np.bincount(stratum)
    starts = np.random.default_rng(int(lots.sum())).uniform(1e-6, 1 - 1e-6, len(shares))
    counts = np.empty((len(left), len(shares)), np.int64)
    for place, start in enumerate(starts):
        due = start + np.cumsum(left) * (shares[place] / shares[place:].sum())
        counts[:, place] = np.diff(due.astype(np.int64), prepend=0)
        left = left - counts[:, place]
    arm = np.empty(len(lots), np.int8)
    arm[order] = np.tile(np.arange(len(shares), dtype=np.int8), len(left)).repeat(counts.ravel())
    return arm
