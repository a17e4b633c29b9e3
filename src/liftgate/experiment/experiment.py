"""An experiment's table with the role of each column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.experiment.arms import declared_probabilities, number_arms, propensity_columns
from liftgate.experiment.clock import ARRIVAL, EXPORT_DAY, Clock
from liftgate.experiment.columns import infer_features, with_units
from liftgate.experiment.events import OUTCOME_ADVICE, as_events, ask_for_event
from liftgate.experiment.id_column import find_id
from liftgate.experiment.identity import Hashes, Identity, KeyRule
from liftgate.experiment.roles import as_assigned, role_columns, spelled_as_in
from liftgate.io.cells import CellError
from liftgate.io.headers import header_key, header_order, locate, with_text_headers
from liftgate.io.schema import Parser, Schema
from liftgate.io.values import as_dates, as_numbers, label_codes, without_null_words
from liftgate.params.data import DesignKind, Feature, FeatureType, Guardrail, Reading, Roles
from liftgate.params.load import parse

if TYPE_CHECKING:
    from liftgate.experiment.design import Design

T = TypeVar("T")

FILE_CAMPAIGN = "liftgate_file"  # the column that names each row's file, when files are the campaigns

# Cached properties that are worked out on the whole table. Each has `take(rows)`, so that a part of the table
# gets the whole's answers for its rows.
_ROW_OWNERS = ("design", "identity", "clock")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Experiment:
    """One row per unit: features measured beforehand, the arm it got, and the outcome.

    It cannot be changed: `take`, `split` and `with_features` return new experiments.

    Args:
        frame: The table.
        treatment: The column that holds each unit's arm.
        outcome: The column to move: yes or no, or a number.
        event: For an outcome of two words, such as stayed and churned: the one that counts as 1.
        control: The arm that the others are compared with. By default, the one whose name says so.
        features: The columns to learn from. By default, every usable column that has no role.
        exclude: Columns that must not be features, such as those measured after the treatment.
        before_treatment: Columns that a check asked about, and that were measured before the treatment.
        lower_is_better: True for an outcome such as churn: uplift is then the fall in it.
        design: "randomized", or "observational" when arms were not assigned at random.
        id: The column that names a unit, such as a customer number. By default, one such as
            `customer_id`, unless it is excluded or a feature, or `key` is given.
        cluster: The column that groups units that may resemble or affect each other, such as a household.
        campaign: The column that names the campaign.
        date: The column that holds the day of assignment.
        strata: Columns within whose values arms were assigned.
        dose: The column that records what each unit really got.
        propensity: The column with the probability of treatment; with several arms, `<name>_<arm>`.
        allocation: The planned split, as `{arm: share}` or `{campaign: {arm: share}}`.
        guardrails: Other outcomes, of which more is worse: their names, or `{name: {"cost": 30}}` to price
            one unit of each, with a `"limit"` on its rise per treated customer if you like.
        key: The columns that identify a row. By default, its roles and its features.
        reading: How text spells numbers and dates. By default it is inferred from `frame`.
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
    reading: Reading

    def __init__(
        self,
        frame: pd.DataFrame,
        *,
        treatment: str,
        outcome: str,
        event: str | float | None = None,
        control: str | float | None = None,
        features: Iterable[str | Feature] | None = None,
        exclude: str | Iterable[str] | None = (),
        before_treatment: str | Iterable[str] | None = (),
        lower_is_better: bool = False,
        design: DesignKind = "randomized",
        id: str | None = None,
        cluster: str | None = None,
        campaign: str | None = None,
        date: str | None = None,
        strata: str | Iterable[str] | None = (),
        dose: str | None = None,
        propensity: str | None = None,
        allocation: Mapping[Any, float] | Mapping[Any, Mapping[Any, float]] | None = None,
        guardrails: str | Sequence[str] | Mapping[str, Guardrail | Mapping[str, Any] | None] | None = None,
        key: Iterable[str] = (),
        reading: Reading | None = None,
    ) -> None:
        named = {
            "treatment": treatment,
            "outcome": outcome,
            "event": None if event is None else str(event),
            "control": None if control is None else str(control),
            "exclude": _names(exclude),
            "before_treatment": _names(before_treatment),
            "lower_is_better": lower_is_better,
            "design": design,
            "id": id,
            "cluster": cluster,
            "campaign": campaign,
            "date": date,
            "strata": _names(strata),
            "dose": dose,
            "propensity": propensity,
            "allocation": allocation,
            "guardrails": guardrails,
        }
        frame = with_text_headers(frame)
        roles = spelled_as_in(list(frame.columns), parse(Roles, named, "Experiment"))
        key, listed = tuple(key), None if features is None else _listed(features)
        roles = as_assigned(roles, _spare_columns(frame, roles, listed or ()), lambda name: frame[name])
        roles = spelled_as_in(list(frame.columns), roles)
        locate(role_columns(roles), list(frame.columns))
        w, arms = number_arms(frame[roles.treatment], roles.control)
        if roles.id is None and not key:
            roles = roles.model_copy(
                update={"id": find_id(frame, _spare_columns(frame, roles, listed or ()))}
            )
        written = reading or with_units(Reading(), frame[_spare_columns(frame, roles, ())])
        chosen, left_out = _choose_features(frame, roles, arms, listed, written)
        frame, pinned = _typed(frame, roles, chosen, written)
        y = frame[roles.outcome].to_numpy()
        vars(self).update(
            frame=frame,
            roles=roles,
            features=chosen,
            left_out=left_out,
            key=key_rule(roles, chosen, key),
            arms=arms,
            w=w,
            y=y,
            reading=reading or pinned,
            binary=_is_binary(y),
        )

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
    def identity(self) -> Identity:
        return Identity.of(self.frame, self.key, self.roles, self.w)

    @cached_property
    def clock(self) -> Clock:
        return Clock.of(self.frame, self.roles)

    @property
    def row_hashes(self) -> Hashes:
        return self.identity.rows

    @property
    def unit_hashes(self) -> Hashes:
        return self.identity.units

    @property
    def groups(self) -> NDArray[np.intp]:
        return self.identity.groups

    @cached_property
    def design(self) -> "Design":
        """Each row's propensity of each arm, and the arms for which it is supported."""
        from liftgate.experiment.design import Design  # which reads experiments

        return Design.of(self)

    @property
    def strata(self) -> NDArray[np.intp]:
        return self.design.strata

    @cached_property
    def campaign_size(self) -> int:
        """The rows in an average campaign of the whole table, also when asked of a part of it."""
        campaigns = len(label_codes(self.frame[self.roles.campaign])[1]) if self.roles.campaign else 1
        return max(round(len(self) / max(campaigns, 1)), 1)

    @cached_property
    def declared_propensity(self) -> NDArray[np.float64] | None:
        """Rows × arms, from the `propensity` columns; NaN in a campaign without them; None if none has."""
        if self.roles.propensity is None:
            return None
        return declared_probabilities(self.frame, self.roles.propensity, self.arms, self.w)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        """Some of the rows, by mask or position. They keep their arms' numbers and their identity."""
        owners = {name: getattr(self, name).take(rows) for name in _ROW_OWNERS}
        frame, w, y = self.frame.iloc[rows], self.w[rows], self.y[rows]
        return self._replace(frame=frame, w=w, y=y, campaign_size=self.campaign_size, **owners)

    def without(self, rows: NDArray[np.bool_]) -> Self:
        """As if these rows had never arrived. Unlike `take`, it finds the arms, time and design afresh."""
        if not rows.any():
            return self
        frame, y = self.frame[~rows], self.y[~rows]
        w, arms = number_arms(frame[self.roles.treatment], self.arms[0])
        return self._replace(frame=frame, w=w, arms=arms, y=y, binary=_is_binary(y))

    def with_features(
        self,
        features: Iterable[Feature],
        *,
        columns: Mapping[str, NDArray[np.float64]] | None = None,
        left_out: Mapping[str, str] | None = None,
    ) -> Self:
        """The same rows, with the same identity, described by other features.

        Args:
            features: All the features of the new experiment.
            columns: The values of those that the table does not hold.
            left_out: Why each further column is no feature.
        """
        kept: dict[str, object] = {
            name: vars(self)[name] for name in ("identity", "clock", "campaign_size") if name in vars(self)
        }
        features = tuple(features)
        if "design" in vars(self) and self.design.rests_on(features):
            kept["design"] = self.design
        return self._replace(
            frame=self.frame.assign(**columns) if columns else self.frame,
            features=features,
            left_out={**self.left_out, **(left_out or {})},
            **kept,
        )

    def with_outcome(self, y: NDArray[np.float64]) -> Self:
        """The same rows, with the same identity and design, and `y` in place of the outcome."""
        owners = {name: getattr(self, name) for name in (*_ROW_OWNERS, "campaign_size")}
        frame, binary = self.frame.assign(**{self.roles.outcome: y}), _is_binary(y)
        return self._replace(frame=frame, y=y, binary=binary, **owners)

    def guardrail(self, name: str) -> Self:
        """The same rows, with that guardrail in place of the outcome."""
        values = as_numbers(self.frame[name])
        if gaps := np.count_nonzero(~np.isfinite(values)):
            raise InputError(
                f"The guardrail {name!r} is missing or infinite in {gaps:,} of {len(self):,} rows. "
                "Fill them in, with 0 where nothing happened."
            )
        return self.with_outcome(values)

    def split(self, share: float = 0.3) -> tuple[Self, Self]:
        """Training rows and holdout. A unit keeps its side when rows are added or reordered."""
        if not 0 < share < 1:
            raise InputError(f"The holdout's share is {share}. Give one between 0 and 1.")
        held_out = self.identity.held_out(share)
        return self.take(~held_out), self.take(held_out)

    def require_complete(self) -> None:
        """Refuse rows that no estimate can use. Dropping them silently could bias every effect."""
        for name, gaps in ((self.roles.treatment, self.w < 0), (self.roles.outcome, ~np.isfinite(self.y))):
            if gaps.any():
                raise InputError(
                    f"Column {name!r} is missing or infinite in {gaps.sum():,} of {len(self):,} rows. "
                    "Fill them in, or drop those rows if the gaps are unrelated to the treatment."
                )

    def _replace(self, **changes: object) -> Self:
        """A copy with `changes`. A cached property that is not among them is worked out afresh."""
        other = object.__new__(type(self))
        vars(other).update({field.name: getattr(self, field.name) for field in fields(self)} | changes)
        return other


def _is_binary(y: NDArray[np.float64]) -> bool:
    return bool(((y == 0) | (y == 1) | np.isnan(y)).all())


def _choose_features(
    frame: pd.DataFrame,
    roles: Roles,
    arms: tuple[str, ...],
    given: Iterable[str | Feature] | None,
    reading: Reading,
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    header = list(frame.columns)
    taken = {*role_columns(roles), *roles.exclude, ARRIVAL, EXPORT_DAY}
    if roles.propensity:
        taken.update(propensity_columns(header, roles.propensity, arms))
    if given is None:
        locate(roles.exclude, header)
        return infer_features(frame, [name for name in header if name not in taken], roles, reading)
    # Excluding a pinned feature is how a user answers a failed check.
    listed = without_excluded(_declared_types(given), roles)
    types = {header[place]: listed[name] for name, place in locate(listed, header).items()}
    if clash := [name for name in types if name in taken and name not in roles.strata]:
        raise InputError(f"{listing(clash)} has a role, so it cannot be a feature. Remove it from features.")
    found, left_out = infer_features(frame, [n for n in types if not types[n]], roles, reading, chosen=True)
    types |= {feature.name: feature.type for feature in found}
    return tuple(Feature(name=name, type=kind) for name, kind in types.items() if kind), left_out


def key_rule(roles: Roles, features: Iterable[Feature], columns: Iterable[str] = ()) -> KeyRule:
    """Without `columns`, a row is known by its roles and its features."""
    types = _numbers_and_dates(roles, features := tuple(features))
    named = (roles.treatment, roles.outcome, roles.id, roles.cluster, roles.date, roles.campaign)
    # A file's name is no part of a row: renaming the file must not move it.
    default = [*(name for name in named if name and name != FILE_CAMPAIGN), *(f.name for f in features)]
    names = tuple(sorted(set(columns) or set(default), key=header_order))
    if later := [name for name in names if header_key(name) in map(header_key, roles.guardrails)]:
        raise InputError(
            f"{listing(later)} is a guardrail, so it cannot identify a row. Remove it from the key."
        )
    numbers, dates = (tuple(name for name in names if types.get(name) == kind) for kind in ("number", "date"))
    return KeyRule(roles.cluster or roles.id, names, numbers, dates)


def without_excluded(columns: Mapping[str, T], roles: Roles) -> dict[str, T]:
    """As elsewhere, a name that matches no column exactly matches whatever the case and spacing."""
    inexact = {header_key(name) for name in roles.exclude if name not in columns}
    return {n: item for n, item in columns.items() if n not in roles.exclude and header_key(n) not in inexact}


def _listed(features: Iterable[str | Feature]) -> list[str | Feature]:
    return [features] if isinstance(features, str) else list(features)


def _spare_columns(frame: pd.DataFrame, roles: Roles, features: Iterable[str | Feature]) -> list[str]:
    named = set(map(header_key, (*role_columns(roles), *roles.exclude, *_declared_types(features))))
    return [name for name in frame.columns if header_key(name) not in named]


def _declared_types(features: Iterable[str | Feature]) -> dict[str, FeatureType | None]:
    return dict(
        (item.name, item.type) if isinstance(item, Feature) else (str(item), None) for item in features
    )


def _numbers_and_dates(roles: Roles, features: Iterable[Feature]) -> dict[str, FeatureType]:
    types: dict[str, FeatureType] = {item.name: item.type for item in features if item.type != "category"}
    types |= dict.fromkeys((roles.outcome, *roles.guardrails), "number")
    if roles.date:
        types[roles.date] = "date"
    return types


def _typed(
    frame: pd.DataFrame, roles: Roles, features: Iterable[Feature], reading: Reading
) -> tuple[pd.DataFrame, Reading]:
    """The frame with "Yes", "$5", "31/01/2026" and "NULL" read as from a file, and how it was read."""
    schema = Schema(_numbers_and_dates(roles, features), reading)
    parser = Parser(schema)
    if roles.event is not None:
        frame = frame.copy(deep=False)
        frame[roles.outcome] = as_events(frame[roles.outcome], roles.event, schema.reading.missing)
    try:
        typed = parser.parse_frame(frame).copy(deep=False)
    except CellError as error:
        if (name := error.column) in (roles.date, *roles.guardrails):
            raise
        if name == roles.outcome:
            ask_for_event(frame[name], schema.reading.missing)
        advice = OUTCOME_ADVICE if name == roles.outcome else f"To do without it, add exclude={name!r}."
        raise InputError(f"{error}\n{advice}") from None
    typed[roles.outcome] = as_numbers(typed[roles.outcome])
    for name in [name for name, kind in schema.types.items() if kind == "date"]:
        typed[name] = as_dates(typed[name])  # moves those with a zone to UTC
    for name in filter(None, (roles.id, roles.cluster, roles.campaign)):
        typed[name] = without_null_words(typed[name])
    return typed, schema.pinned([parser]).reading


def _names(given: str | Iterable[str] | None) -> Iterable[str]:
    return [given] if isinstance(given, str) else () if given is None else given
