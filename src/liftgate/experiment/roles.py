"""The columns that have a role, such as the treatment or the id."""

from collections.abc import Callable, Sequence

import pandas as pd

from liftgate.errors import InputError
from liftgate.io.headers import header_key, locate
from liftgate.io.values import label_text
from liftgate.params.data import Roles

SINGLE_ROLES = ("treatment", "outcome", "id", "cluster", "campaign", "date", "dose")
# The columns in which an assignment records how it was made.
ASSIGNED, PROPENSITY, ASSIGNMENT_CLUSTER = "assigned_arm", "propensity", "assignment_cluster"


def role_columns(roles: Roles) -> list[str]:
    """The columns that the roles name, apart from the propensity's."""
    single = (getattr(roles, role) for role in SINGLE_ROLES)
    return [name for name in (*single, *roles.strata, *roles.guardrails) if name]


def spelled_as_in(header: Sequence[str], roles: Roles) -> Roles:
    """The roles with their columns spelled as in `header`. A name that is not there is left as it is."""
    single = {role: name for role in SINGLE_ROLES if (name := getattr(roles, role))}
    wanted = [*single.values(), *roles.strata, *roles.exclude, *roles.before_treatment, *roles.guardrails]
    names = {name: header[place] for name, place in locate(wanted, header, optional=wanted).items()}
    spelled: dict[str, object] = {role: names.get(name, name) for role, name in single.items()}
    for role in ("strata", "exclude", "before_treatment"):
        spelled[role] = tuple(names.get(name, name) for name in getattr(roles, role))
    spelled["guardrails"] = {names.get(name, name): each for name, each in roles.guardrails.items()}
    return _distinct(roles.model_copy(update=spelled))


def as_assigned(roles: Roles, spare: Sequence[str], read: Callable[[str], pd.Series]) -> Roles:
    """With the propensities and the cluster that `assign` or `score` recorded, unless the roles name others.

    `spare` are the columns without a role, and `read` gives some rows of one.
    """
    if header_key(roles.treatment) != ASSIGNED:
        return roles
    found, names = {}, {header_key(name): name for name in spare}
    if roles.propensity is None and any(key.startswith(f"{PROPENSITY}_") for key in names):
        found["propensity"] = PROPENSITY
    if roles.cluster is None and ASSIGNMENT_CLUSTER in names:
        recorded = read(names[ASSIGNMENT_CLUSTER]).dropna().astype("str")
        if cluster := recorded[recorded != ""].head(1).tolist():
            found["cluster"] = label_text(cluster[0])
    return roles.model_copy(update=found)


def _distinct(roles: Roles) -> Roles:
    """Other roles may share a column, as a date and a campaign often do."""
    others = [(role, getattr(roles, role)) for role in SINGLE_ROLES] + [("strata", n) for n in roles.strata]
    for own, name in others[:2] + [("guardrail", name) for name in roles.guardrails]:
        for role, other in others:
            if other == name and role != own and (own, role) != ("treatment", "dose"):
                raise InputError(f"{name!r} is both the {own} and the {role}. Name two columns.")
    return roles
