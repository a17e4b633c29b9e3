"""An experiment's table with the role of each column."""

import copy
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.data.arms import declared_probabilities, number_arms, propensity_columns
from liftgate.data.columns import infer_features
from liftgate.data.holdout import Hashes, KeyRule, in_holdout
from liftgate.data.values import as_dates, as_numbers, holds_numbers, label_codes
from liftgate.errors import InputError, listing, require_columns
from liftgate.params.data import Feature, Roles
from liftgate.params.load import parse

FILE_CAMPAIGN = "liftgate_file"  # the column that names each row's file, when files are the campaigns


class Experiment:
    """One row per unit: features measured beforehand, the arm it got, and the outcome.

    Roles go by keyword, as in params.yaml: `treatment`, `outcome`, `control`, `id`, `cluster`, `campaign`,
    `date`, `strata`, `dose`, `propensity`, `allocation`, `exclude`, `design` and `lower_is_better`.
    Without `features`, every usable column that has no role is one.
    """

    frame: pd.DataFrame
    roles: Roles
    features: tuple[Feature, ...]
    left_out: dict[str, str]  # columns that did not become features, and why
    key: KeyRule
    arms: tuple[str, ...]  # the control first
    w: NDArray[np.intp]  # each row's place in `arms`; −1 where the arm is missing
    y: NDArray[np.float64]  # NaN where the outcome is missing
    binary: bool

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        features: Iterable[str | Feature] | None = None,
        key: Iterable[str] = (),
        **roles: Any,
    ) -> None:
        self.roles = _parse_roles(roles)
        frame = with_text_headers(frame)
        require_columns(role_columns(self.roles), list(frame.columns))
        self.w, self.arms = number_arms(frame[self.roles.treatment], self.roles.control)
        self.y = as_numbers(frame[self.roles.outcome])
        self.binary = bool(np.isin(self.y[~np.isnan(self.y)], (0, 1)).all())
        self.features, self.left_out = self._choose_features(frame, features)
        dates = [self.roles.date, *(feature.name for feature in self.features if feature.type == "date")]
        self.frame = frame.copy(deep=False)
        self.frame[self.roles.outcome] = self.y
        for name in filter(None, dates):
            self.frame[name] = as_dates(frame[name])
        for name in (
            f.name for f in self.features if f.type == "number" and not holds_numbers(frame[f.name])
        ):
            self.frame[name] = as_numbers(frame[name])  # so that "Yes" and "$5" hash as they do from a file
        columns = tuple(key) or self._default_key()
        self.key = KeyRule(self.roles.cluster or self.roles.id, tuple(sorted(set(columns))))

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        return (
            f"Experiment({len(self):,} rows, arms {listing(self.arms)}, outcome {self.roles.outcome!r}, "
            f"{len(self.features)} features, {self.roles.design})"
        )

    @property
    def sign(self) -> int:
        """Turns an effect on the outcome into an improvement."""
        return -1 if self.roles.lower_is_better else 1

    @property
    def randomized(self) -> bool:
        return self.roles.design == "randomized"

    @cached_property
    def row_hashes(self) -> Hashes:
        return self.key.row_hashes(self.frame)

    @cached_property
    def unit_hashes(self) -> Hashes:
        """Of the cluster, else the id, else the row."""
        return self.key.unit_hashes(self.frame) if self.key.unit else self.row_hashes

    @cached_property
    def groups(self) -> NDArray[np.intp]:
        """Numbers the independent units from 0: folds and standard errors follow them."""
        return np.asarray(pd.factorize(self.unit_hashes)[0]) if self.key.unit else np.arange(len(self))

    @cached_property
    def strata(self) -> NDArray[np.intp]:
        """Numbers from 0 the combinations of campaign and strata, within which arms were assigned."""
        codes = np.zeros(len(self), dtype=np.intp)
        for name in filter(None, (self.roles.campaign, *self.roles.strata)):
            values, labels = label_codes(self.frame[name])
            codes = pd.factorize(codes * (len(labels) + 1) + values + 1, sort=True)[0]
        return codes

    @cached_property
    def declared_propensity(self) -> NDArray[np.float64] | None:
        """Rows × arms, from the `propensity` columns; None if there are none."""
        if self.roles.propensity is None:
            return None
        return declared_probabilities(self.frame, self.roles.propensity, self.arms)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """Some of the rows, which keep their arms' numbers and their hashes."""
        part = copy.copy(self)
        part.frame, part.w, part.y = self.frame.iloc[rows], self.w[rows], self.y[rows]
        part.row_hashes, part.unit_hashes = self.row_hashes[rows], self.unit_hashes[rows]
        for derived in ("groups", "strata", "declared_propensity"):
            vars(part).pop(derived, None)
        return part

    def split(self, share: float = 0.3) -> tuple[Self, Self]:
        """Training rows and holdout. A unit keeps its side when rows are added or reordered."""
        if not 0 < share < 1:
            raise InputError(f"The holdout's share is {share}. Give one between 0 and 1.")
        held_out = in_holdout(self.unit_hashes, share)
        return self.take(~held_out), self.take(held_out)

    def require_complete(self) -> None:
        """Refuse rows that no estimate can use. Dropping them silently could bias every effect."""
        for name, gaps in ((self.roles.treatment, self.w < 0), (self.roles.outcome, ~np.isfinite(self.y))):
            if gaps.any():
                raise InputError(
                    f"Column {name!r} is missing or infinite in {gaps.sum():,} of {len(self):,} rows. "
                    "Fill them in, or drop those rows if the gaps are unrelated to the treatment."
                )

    def _choose_features(
        self, frame: pd.DataFrame, given: Iterable[str | Feature] | None
    ) -> tuple[tuple[Feature, ...], dict[str, str]]:
        roles = self.roles
        taken = {*role_columns(roles), *roles.exclude}
        if roles.propensity:
            taken.update(propensity_columns(list(frame.columns), roles.propensity, self.arms))
        if given is None:
            require_columns(roles.exclude, list(frame.columns))
            found, left_out = infer_features(
                frame, [n for n in frame if n not in taken], dated=bool(roles.date)
            )
            return tuple(found), left_out
        listed = {item.name if isinstance(item, Feature) else item: item for item in given}
        # Excluding a pinned feature is how a user answers a failed check.
        listed = {name: item for name, item in listed.items() if name not in roles.exclude}
        require_columns(listed, list(frame.columns))
        if clash := [name for name in listed if name in taken and name not in roles.strata]:
            raise InputError(
                f"{listing(clash)} has a role, so it cannot be a feature. Remove it from features."
            )
        found, left_out = infer_features(frame, [item for item in listed.values() if isinstance(item, str)])
        typed = {item.name: item for item in (*found, *listed.values()) if isinstance(item, Feature)}
        return tuple(typed[name] for name in listed if name in typed), left_out

    def _default_key(self) -> list[str]:
        roles = self.roles
        names = [roles.treatment, roles.outcome, roles.id, roles.cluster, roles.date, roles.campaign]
        # A file's name is no part of a row: renaming the file must not move it.
        return [name for name in names if name and name != FILE_CAMPAIGN] + [f.name for f in self.features]


def role_columns(roles: Roles) -> list[str]:
    """The columns that the roles name, apart from the propensity's."""
    names = (roles.treatment, roles.outcome, roles.id, roles.cluster, roles.campaign, roles.date, roles.dose)
    return [name for name in (*names, *roles.strata) if name]


def with_text_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """Features are matched by name, so names must be text and distinct."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame with named columns, not {type(frame).__name__}.")
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"More than one column is called {listing(repeated)}. Rename or remove the repeats.")
    return frame


def _parse_roles(given: Mapping[str, Any]) -> Roles:
    values = dict(given)
    for name in ("strata", "exclude"):
        if isinstance(values.get(name), str):
            values[name] = [values[name]]
    if values.get("control") is not None:
        values["control"] = str(values["control"])
    roles = parse(Roles, values, "Experiment")
    if roles.treatment == roles.outcome:
        raise InputError(f"{roles.outcome!r} is both the treatment and the outcome. Name two columns.")
    return roles
