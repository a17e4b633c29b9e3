"""The arms of an experiment, and the probabilities declared for them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from liftgate.errors import InputError, listing, require_columns, suggestion
from liftgate.io.cells import MISSING_WORDS, CellError, tidy
from liftgate.io.numbers import interpret
from liftgate.io.values import as_numbers, label_codes, label_key

MAX_ARMS = 20  # each arm has models of its own, and more values suggest the wrong column
_CONTROL_WORDS = {"0", "false", "no", "n", "control", "ctrl", "holdout", "untreated", "placebo", "none"}
# Only a program writes these, as after a failed lookup, whereas a person may call an arm NA or None.
_NEVER_NAMES = ("#n/a", "<na>", "nan", "null", "(null)", "[null]", r"\n")
_SYNONYMS = ({"0", "false", "no"}, {"1", "true", "yes"})


def number_arms(column: pd.Series, control: str | None) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """Each row's arm as a number, the control being 0 and a missing arm −1, and the arms' labels."""
    codes, labels = _without_missing(*label_codes(column), control)
    if len(labels) > MAX_ARMS:
        raise InputError(
            f"Column {column.name!r} has {len(labels):,} different values, and the limit is {MAX_ARMS} arms. "
            "Name the column that holds the arm, or group its values."
        )
    if len(labels) < 2:
        found = f"only the value {listing(labels)}" if labels else "no values"
        problem = f"Column {column.name!r} has {found}. Uplift needs a control and a treated arm."
        raise InputError(problem + _gaps_note(codes))
    try:
        first = _find_control(labels, control, str(column.name))
    except InputError as error:
        raise CellError(
            f"{error}{_gaps_note(codes)}", f"Column {column.name!r} has no control arm."
        ) from None
    order = [first, *(code for code in range(len(labels)) if code != first)]
    return np.append(np.argsort(order), -1)[codes], tuple(labels[code] for code in order)


def find_arm(name: str, arms: Sequence[str]) -> int | None:
    """The place of `name` among `arms`, whatever its case and spacing."""
    keys, key = [label_key(arm) for arm in arms], label_key(name)
    if key in keys:
        return keys.index(key)
    alike = next((words for words in _SYNONYMS if key in words), set())
    return next((place for place, other in enumerate(keys) if other in alike), None)


def likely_controls(labels: Sequence[str]) -> list[int]:
    """The places of those that are words for a control. It need not be named if there is just one."""
    return [code for code, label in enumerate(labels) if label_key(label) in _CONTROL_WORDS]


def propensity_columns(columns: Sequence[str], name: str, arms: Sequence[str]) -> list[str]:
    """The columns that the `propensity` role covers."""
    keys = {label_key(f"{name}_{arm}") for arm in arms}
    return [column for column in columns if column == name or label_key(column) in keys]


def count_arms(codes: NDArray[np.intp], w: NDArray[np.intp], arms: int) -> NDArray[np.intp]:
    """Codes × arms: the number of rows. Those without an arm are not counted."""
    cells = (int(codes.max(initial=0)) + 1) * (arms + 1)
    return np.bincount(codes * (arms + 1) + w + 1, minlength=cells).reshape(-1, arms + 1)[:, 1:]


def declared_probabilities(
    frame: pd.DataFrame, name: str, arms: Sequence[str], w: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Rows × arms, and NaN in a row that declares none. `w` is each row's arm.

    The control's column is optional: it is what the other arms leave. So is that of an arm that did not run
    beside the row.
    """
    present = list(frame.columns)
    by_key = {label_key(column): column for column in present}
    wanted = [by_key.get(label_key(f"{name}_{arm}"), f"{name}_{arm}") for arm in arms]
    if not any(column in present for column in wanted[1:]):
        wanted[1] = name if len(arms) == 2 else wanted[1]
        require_columns(wanted[1:], present)
    given = np.column_stack(
        [as_numbers(frame[column]) if column in present else np.full(len(frame), np.nan) for column in wanted]
    )
    if len(arms) == 2 and name in present and name != wanted[1]:  # campaigns may name the column either way
        given[:, 1] = np.where(np.isnan(given[:, 1]), as_numbers(frame[name]), given[:, 1])
    empty = np.isnan(given)
    undeclared, treated = np.asarray(empty.all(axis=1)), np.where(empty[:, 1:], 0, given[:, 1:])
    rest = 1 - treated.sum(axis=1)
    control = np.where(empty[:, 0], rest, given[:, 0])
    rounding = 0.005 * len(arms)  # each may be given to two decimals
    valid = (
        ((treated >= 0) & (treated <= 1)).all(axis=1) & (rest > -rounding) & (abs(control - rest) < rounding)
    )
    valid &= undeclared | (w <= 0) | ~empty[np.arange(len(w)), w]
    if not valid.all():
        raise InputError(
            f"{listing(wanted[1:])} must hold probabilities between 0 and 1 that add up to 1 over the arms, "
            f"but {(~valid).sum():,} of {len(frame):,} rows do not. Correct them, or remove data.propensity."
        )
    return np.where(undeclared[:, None], np.nan, np.column_stack([np.maximum(control, 0), treated]))


def _without_missing(
    codes: NDArray[np.intp], labels: list[str], control: str | None
) -> tuple[NDArray[np.intp], list[str]]:
    """Among amounts, or yes and no, a word such as NA is a missing arm. Among names only a few are.

    The control is spared, as in None, 10 and 20.
    """
    keys = [label_key(label) for label in labels]
    others = [key for key in keys if key not in MISSING_WORDS]
    numeric = others and not interpret(tidy(pa.array(others), ())).word.any()
    missing = set(MISSING_WORDS if numeric else _NEVER_NAMES)
    if control is not None:
        missing.discard(label_key(control))
    elif _CONTROL_WORDS.isdisjoint(others):
        missing -= {"none"} if numeric else {"null"}
    kept = np.array([key not in missing for key in keys], dtype=bool)
    if kept.all():
        return codes, labels
    recode = np.append(np.where(kept, kept.cumsum() - 1, -1), -1)
    return recode[codes], [label for label, keep in zip(labels, kept, strict=True) if keep]


def _gaps_note(codes: NDArray[np.intp]) -> str:
    if not (gaps := (codes < 0).sum()):
        return ""
    return (
        f"\nIt is empty in {gaps:,} rows. If those are an arm, give it a name. "
        "(pandas.read_csv empties None and NA unless it is given keep_default_na=False.)"
    )


def _find_control(labels: list[str], control: str | None, column: str) -> int:
    if control is None:
        likely = likely_controls(labels)
        if len(likely) == 1:
            return likely[0]
        raise InputError(
            f"Which arm is the control? Column {column!r} holds {listing(labels)}.\n"
            "Name one with --control (data.control in params.yaml, control= in Python)."
        )
    place = find_arm(control, labels)
    if place is None:
        raise InputError(
            f"The control {control!r} is not in column {column!r}.{suggestion(control, labels)}\n"
            f"Its values are {listing(labels)}."
        )
    return place
