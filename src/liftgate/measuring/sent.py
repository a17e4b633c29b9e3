"""A sent list with its outcomes: the randomised rows, on which its effect can be measured."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from liftgate.checks.gaps import harmless_among
from liftgate.errors import InputError, listing
from liftgate.evaluation.aipw import Codes, Floats, Mask
from liftgate.experiment.arms import declared_probabilities, find_arm, number_arms
from liftgate.experiment.events import as_events, ask_for_event
from liftgate.experiment.id_column import id_candidates
from liftgate.experiment.roles import ASSIGNED, PROPENSITY
from liftgate.io.headers import header_key, select
from liftgate.io.values import as_numbers, label_codes
from liftgate.measuring.join import Join
from liftgate.params.data import Roles

Absent = Literal["zero"] | None

_EXPECTED_ROWS = 20  # of an arm in the export; by chance, none would be there once in 500 million times
_NOT_RANDOMISED = (
    "Nothing in these scores was left to chance, so no one shows what would have happened unsent.\n"
    "Next time, score with --holdback 0.1 (holdback= in Python), and send by `assigned_arm`."
)


@dataclass(frozen=True)
class SentList:
    roles: Roles
    arms: tuple[str, ...]  # the control first
    join: Join
    # By row of the scores:
    outcomes: dict[str, Floats]  # the outcome and the guardrails
    known: Mask  # it stands for its unit, and has final outcomes
    # Of the known rows whose arm was drawn:
    rows: Codes
    w: Codes
    propensity: Floats  # arms × rows
    notices: tuple[str, ...]

    @classmethod
    def of(
        cls,
        scores: pd.DataFrame,
        outcomes: pd.DataFrame,
        roles: Roles,
        absent: Absent = None,
        binary: bool | None = None,
        ripe: Mask | None = None,
    ) -> Self:
        if absent not in (None, "zero"):
            raise InputError(f"absent is {absent!r}. Give 'zero', or leave it out.")
        if not (len(scores) and len(outcomes)):
            raise InputError(
                f"The {'outcomes' if len(scores) else 'scores'} have no rows. Export them again."
            )
        arms, w, drawn = _assignment(scores, roles.control)
        unit = str(roles.id)
        join = Join.of(select(scores, [unit])[unit], select(outcomes, [unit])[unit])
        single = join.one_row_each(drawn)
        _require_one_arm_each(join, w, drawn, single)
        columns = _outcome_columns(outcomes, roles)
        totals = join.totals(columns, {roles.outcome: binary}, zero=absent == "zero")
        known = single if ripe is None else single & ripe
        rows = np.flatnonzero(drawn & known)
        _require_listed(join.counts[join.units[rows]] > 0, w[rows], arms, unit, absent)
        notices = [*_about_ids(join, drawn, unit), *_about_buyers(columns, roles, absent)]
        for name, values in totals.items():
            notices += _about_gaps(name, values[rows], w[rows])
            known = known & ~np.isnan(values)
        rows = rows[known[rows]]
        w, given = w[rows], scores[probability_columns(scores.columns)].take(rows)
        if min(np.count_nonzero(w), np.count_nonzero(w == 0)) < 2:
            raise InputError(
                f"{np.count_nonzero(w):,} units were sent something and {np.count_nonzero(w == 0):,} were "
                "withheld at random. It takes at least 2 of each: hold back more next time."
            )
        propensity = np.ascontiguousarray(declared_probabilities(given, PROPENSITY, arms, w).T)
        if not propensity[w, np.arange(len(w))].all():
            raise _edited("got an arm of which they had no chance")
        return cls(roles, arms, join, totals, known, rows, w, propensity, tuple(notices))


def probability_columns(header: Iterable[object]) -> list[str]:
    return [str(name) for name in header if header_key(name).startswith(f"{PROPENSITY}_")]


def with_names(roles: Roles, scored: Sequence[str], listed: Sequence[str]) -> Roles:
    """With the id and the outcome, where they are unnamed and the two headers leave no doubt."""
    if not probability_columns(scored):
        raise InputError(_NOT_RANDOMISED)
    keys = set(map(header_key, scored))
    shared = [name for name in listed if header_key(name) in keys]
    unit = roles.id or next(iter(shared if len(shared) == 1 else id_candidates(shared)), None)
    if unit is None or header_key(unit) not in keys:
        raise InputError(
            "Outcomes are joined by id, and no id is in both the scores and the outcomes.\n"
            "Name it with --id (id= in Python). Scores hold one if data.id is set and their input has it."
        )
    taken = set(map(header_key, (unit, *roles.guardrails)))
    others = [name for name in listed if header_key(name) not in taken]
    if not roles.outcome and len(others) != 1:
        raise InputError(
            f"Which column is the outcome? The outcomes have {listing(listed)}.\n"
            "Name it with --outcome (outcome= in Python)."
        )
    return roles.model_copy(update={"id": unit, "outcome": roles.outcome or others[0]})


def _assignment(scores: pd.DataFrame, control: str | None) -> tuple[tuple[str, ...], Codes, Mask]:
    """The arms, each row's place among them, and whether it was drawn."""
    columns = probability_columns(scores.columns)
    names = [name[len(PROPENSITY) + 1 :] for name in columns]
    places, arms = number_arms(pd.Series(names, name=ASSIGNED), control)
    codes, labels = label_codes(select(scores, [ASSIGNED])[ASSIGNED])
    found = (find_arm(label, arms) for label in labels)
    w = np.array([*(-1 if place is None else place for place in found), -1])[codes]
    withheld = as_numbers(scores[columns[places.tolist().index(0)]])
    if w.min() < 0 or np.isnan(withheld).any():
        raise _edited("lack an arm or its probability")
    drawn = withheld < 1
    if w[~drawn].any():
        raise _edited("got an arm of which they had no chance")
    if not (drawn & (withheld > 0)).any():
        raise InputError(_NOT_RANDOMISED)
    if certain := np.count_nonzero(withheld <= 0):
        raise InputError(
            f"{certain:,} rows had no chance of {arms[0]!r}. Leave them out to measure the rest."
        )
    return arms, w, drawn


def _edited(how: str) -> InputError:
    return InputError(f"Some rows of the scores {how}. Give the scores as they were written.")


def _outcome_columns(outcomes: pd.DataFrame, roles: Roles) -> dict[str, Floats]:
    given = select(outcomes, [roles.outcome, *roles.guardrails])
    outcome = given.pop(roles.outcome)
    try:
        y = as_numbers(outcome) if roles.event is None else as_events(outcome, roles.event)
    except InputError:
        if roles.event is None:
            ask_for_event(outcome)
        raise
    return {roles.outcome: y, **{name: as_numbers(column) for name, column in given.items()}}


def _require_one_arm_each(join: Join, w: Codes, drawn: Mask, single: Mask) -> None:
    if (repeats := drawn & ~single & (join.units >= 0)).any():
        arm = np.empty(len(join.counts), dtype=np.intp)
        arm[join.units[single]] = w[single]
        if (arm[join.units[repeats]] != w[repeats]).any():
            raise InputError("Some ids have several arms in the scores. Measure one campaign at a time.")


def _require_listed(listed: Mask, w: Codes, arms: tuple[str, ...], unit: str, absent: Absent) -> None:
    if not listed.any():
        raise InputError(f"No {unit!r} of the campaign is in the outcomes. Is it this campaign's export?")
    if listed.all():
        return
    rows, found = (np.bincount(part, minlength=len(arms)) for part in (w, w[listed]))
    if (lacking := (found == 0) & (rows * listed.mean() >= _EXPECTED_ROWS)).any():
        raise InputError(
            f"The outcomes list none of the {rows[lacking.argmax()]:,} units in {arms[lacking.argmax()]!r}, "
            f"but {listed.mean():.0%} of the campaign. Export everyone's, whether they were sent to or not."
        )
    if absent is None:
        raise InputError(
            f"{(~listed).sum():,} of the campaign's {len(w):,} units are not in the outcomes.\n"
            "If the export lists only those to whom something happened, add --absent zero (absent='zero' in "
            "Python). Otherwise list them all, with an empty cell where the outcome is unknown."
        )


def _about_ids(join: Join, drawn: Mask, unit: str) -> Iterable[str]:
    if blank := np.count_nonzero(drawn & (join.units < 0)):
        yield f"{blank:,} rows of the campaign have no {unit!r}, and are left out."
    if unknown := np.count_nonzero(join.listed < 0):
        yield f"{unknown:,} of the outcomes' {len(join.listed):,} rows name no scored unit, and are ignored."
    if several := np.count_nonzero(join.counts > 1):
        yield f"{several:,} units have several rows of outcomes: amounts add up, and any yes is a yes."


def _about_buyers(columns: dict[str, Floats], roles: Roles, absent: Absent) -> Iterable[str]:
    if absent and roles.guardrails and np.nan_to_num(columns[roles.outcome]).all():
        yield (
            f"Every row of the outcomes has some {roles.outcome!r}, so {listing(roles.guardrails)} counts "
            "only among those units. Export the others to whom it happened too."
        )


def _about_gaps(name: str, y: Floats, w: Codes) -> list[str]:
    if not (gaps := np.count_nonzero(np.isnan(y))):
        return []
    arms, w = np.unique(w, return_inverse=True)
    if not harmless_among(y, w, len(arms), bool(np.isin(y[~np.isnan(y)], (0, 1)).all())).any():
        raise InputError(
            f"{name!r} is empty for {gaps:,} of the campaign's {len(y):,} units, enough to bias the result.\n"
            "Write 0 where nothing happened, or export again once they are known."
        )
    return [f"{gaps:,} units have no {name!r}. They are too few to matter, and are left out."]
