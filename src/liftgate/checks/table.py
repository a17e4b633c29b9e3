"""data.*: a Great Expectations suite built from the roles, and the user's own expectations."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.expectations import ExpectationResult, Validator
from liftgate.checks.results import first_few, passed, quoted, untestable
from liftgate.errors import listing
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams, Expectation

_LARGEST = float(np.finfo(np.float32).max)  # what a model can hold; infinity passes a minimum alone
_MANGLED = r"^\s*[+-]?(?:\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{17,}\.0+)\s*$"

_Count = tuple[str, int, dict[str, Any], str]  # the check, a count, its limits, and what to say past them


@dataclass(frozen=True)
class _Rule:
    check: str
    expectation: Expectation
    sentence: str  # what was seen; it follows "<n> of <all> rows" if `counted`
    counted: bool = False


# What a pass says, and after a failure why it matters and what to do.
_WORDING = {
    "data.types": (
        "The outcome is of one type, with no stray codes.",
        "A code such as 999 for unknown would be averaged in as a number.",
        "Correct these rows. If the values are true amounts, waive data.types in checks.waive.",
    ),
    "data.arms": (
        "Every row has an arm.",
        "Such rows cannot be compared, and dropping them silently could bias every effect.",
        "Fill in the arm, or remove rows that were never part of the experiment.",
    ),
    "data.outcome": (
        "Every row has a finite outcome.",
        "Dropping such rows silently could bias every effect.",
        "Write 0 where nothing happened. Remove rows only if their gaps are unrelated to the treatment.",
    ),
    "data.ids": (
        "No id is missing or mangled.",
        "Without true ids, different units are taken for one, or one unit for several.",
        "Export the ids again as text, without passing them through a spreadsheet or a float.",
    ),
    "data.size": (
        "Every arm has enough rows and events.",
        "So few cannot support an effect, or its interval.",
        "Correct any stray value, merge or remove small arms, collect more, or choose a commoner outcome.",
    ),
    "data.features": (
        "No feature is empty or infinite.",
        "They are treated as missing values.",
        "Look for a fault in the export.",
    ),
    "data.expectations": (
        "Your own expectations are met.",
        "These are your own expectations, from checks.expectations.",
        "Correct the data, or the expectation.",
    ),
}


def check_table(data: Experiment, params: ChecksParams) -> list[Finding]:
    """Three tables are validated: the rows, a summary by arm and feature, and the user's columns."""
    validator = Validator()
    judged: list[tuple[_Rule, ExpectationResult]] = []
    for frame, rules in (_row_rules(data), _summary_rules(data, params), _own_rules(data, params)):
        if rules:
            judged += zip(rules, validator.validate(frame, [rule.expectation for rule in rules]), strict=True)
    findings = [
        _finding(name, [pair for pair in judged if pair[0].check == name], len(data)) for name in _WORDING
    ]
    return [finding for finding in findings if finding.name != "data.expectations" or params.expectations]


def _finding(name: str, judged: list[tuple[_Rule, ExpectationResult]], rows: int) -> Finding:
    fine, reason, remedy = _WORDING[name]
    if not judged:
        return untestable(name, "No id or cluster column is named.")
    unmet = [(rule, verdict) for rule, verdict in judged if not verdict.met]
    if not unmet:
        return passed(name, fine)
    unmet.sort(key=lambda pair: pair[0].expectation.on_failure)
    sentences = [_sentence(rule, verdict, rows) for rule, verdict in unmet]
    status = unmet[0][0].expectation.on_failure
    return Finding(name=name, status=status, message=f"{first_few(sentences, 10)}\n{reason}", remedy=remedy)


def _sentence(rule: _Rule, verdict: ExpectationResult, rows: int) -> str:
    if not rule.counted:
        return rule.sentence
    if not verdict.evaluated:
        return f"The rows could not be tested, so they {rule.sentence} Check the columns' types."
    if verdict.unexpected:
        return f"{verdict.unexpected:,} of {rows:,} rows {rule.sentence}"
    seen = "" if verdict.observed is None else f" The value seen is {verdict.observed:,.6g}."
    return f"The rows {rule.sentence}{seen}"


def _expect(
    what: str, column: str, on_failure: Literal["fail", "warn"] = "fail", **kwargs: Any
) -> Expectation:
    return Expectation(
        type=f"expect_column_values_to_{what}", kwargs={"column": column, **kwargs}, on_failure=on_failure
    )


def _row_rules(data: Experiment) -> tuple[pd.DataFrame, list[_Rule]]:
    """Only the columns under test, since Great Expectations hashes all that it is given.

    They are float64, because it walks any other type row by row.
    """
    roles = data.roles
    columns = {"arm": np.where(data.w < 0, np.nan, data.w), "outcome": data.y}
    finite = _expect("be_between", "outcome", min_value=-_LARGEST, max_value=_LARGEST)
    listed = [
        ("data.arms", _expect("not_be_null", "arm"), f"have no arm in {roles.treatment!r}."),
        ("data.outcome", _expect("not_be_null", "outcome"), f"have a missing outcome in {roles.outcome!r}."),
        ("data.outcome", finite, f"have an infinite outcome in {roles.outcome!r}."),
    ]
    for role, name in (("id", roles.id), ("cluster", roles.cluster)):
        if name:
            columns[role] = _mangled(data.frame[name])
            mangled = (
                f"have a mangled {name!r}: in scientific notation, or a float too large to keep every digit."
            )
            listed.append(("data.ids", _expect("be_between", role, max_value=0), mangled))
            listed.append(("data.ids", _expect("not_be_null", role, "warn"), f"have a missing {name!r}."))
    return pd.DataFrame(columns, copy=False), [_Rule(*parts, counted=True) for parts in listed]


def _mangled(ids: pd.Series) -> NDArray[np.float64]:
    """1 for an id that has lost digits, 0 for a sound one and NaN for a missing one."""
    if pd.api.types.is_float_dtype(ids):
        lost = ids.abs() >= 2.0 ** (24 if ids.dtype.itemsize == 4 else 53)
    elif pd.api.types.is_numeric_dtype(ids):
        lost = pd.Series(False, index=ids.index)
    else:
        lost = ids.astype("str").str.contains(_MANGLED)
    return np.where(ids.isna(), np.nan, lost.to_numpy(dtype=bool, na_value=False))


def _summary_rules(data: Experiment, params: ChecksParams) -> tuple[pd.DataFrame, list[_Rule]]:
    """One row of counts, so that 2,000 features do not take 6,000 expectations."""
    counts, rules = {}, []
    for number, (check, count, limit, sentence) in enumerate(
        [_stray_codes(data), *_arm_counts(data, params), *_feature_counts(data)]
    ):
        counts[str(number)] = [count]
        severity: Literal["fail", "warn"] = "warn" if check == "data.features" else "fail"
        rules.append(_Rule(check, _expect("be_between", str(number), severity, **limit), sentence))
    return pd.DataFrame(counts), rules


def _stray_codes(data: Experiment) -> _Count:
    """Rows of a yes-or-no outcome that hold a few other values, which no count would reach."""
    zeros, ones = (int(np.count_nonzero(data.y == value)) for value in (0, 1))
    others = data.y[np.isfinite(data.y) & (data.y != 0) & (data.y != 1)]
    few = len(others) < min(zeros, ones, len(data) / 20) and len(np.unique(others)) <= 3
    strays = len(others) if few and ((others < 0) | (others >= 9)).all() else 0
    sentence = f"{data.roles.outcome!r} is 0 or 1, but for {strays:,} of {len(data):,} rows far outside that."
    return "data.types", strays, {"max_value": 0}, sentence


def arm_sizes(data: Experiment) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """By arm, the rows and the events: rows whose outcome is not the commonest one."""
    known = (data.w >= 0) & np.isfinite(data.y)
    values, repeats = np.unique(data.y[known], return_counts=True)
    events = known & (data.y != values[repeats.argmax()]) if known.any() else known
    arms = len(data.arms)
    return np.bincount(data.w[data.w >= 0], minlength=arms), np.bincount(data.w[events], minlength=arms)


def _arm_counts(data: Experiment, params: ChecksParams) -> Iterator[_Count]:
    rows, events = arm_sizes(data)
    names = [quoted(label, data.w == arm) for arm, label in enumerate(data.arms)]
    rarer = f"rows whose {data.roles.outcome!r} is not the commonest value"
    for counts, what, least, key in (
        (rows, "rows", params.min_arm_rows, "min_arm_rows"),
        (events, f"events ({rarer})", params.min_arm_events, "min_arm_events"),
    ):
        short = (f"{name} has {count:,}" for name, count in zip(names, counts, strict=True) if count < least)
        sentence = f"Too few {what}: arm {', '.join(short)}. The limit is {least:,} (checks.{key})."
        yield "data.size", int(counts.min()), {"min_value": least}, sentence
    if data.roles.cluster and rows.all():
        spans = [np.count_nonzero(np.bincount(data.groups[data.w == arm])) for arm in range(len(rows))]
        sentence = (
            f"All of arm {names[np.argmin(spans)]} is in one {data.roles.cluster!r}, so nothing "
            "tells its effect from that cluster's. The limit is 2 clusters."
        )
        yield "data.size", int(min(spans)), {"min_value": 2}, sentence


def _feature_counts(data: Experiment) -> Iterator[_Count]:
    empty, infinite = [], []
    for feature in data.features:
        values = data.frame[feature.name]
        if values.first_valid_index() is None:
            empty.append(feature.name)
        elif values.dtype.kind == "f" and np.isinf(values).any():
            infinite.append(feature.name)
    for names, fault in ((empty, "no values at all"), (infinite, "infinite values")):
        yield "data.features", len(names), {"max_value": 0}, f"There are {fault} in {listing(names)}."


def _as_call(expectation: Expectation) -> str:
    arguments = (f"{name}={shorten(repr(value), 60)}" for name, value in expectation.kwargs.items())
    return f"{expectation.type}({', '.join(arguments)})"


def _own_rules(data: Experiment, params: ChecksParams) -> tuple[pd.DataFrame, list[_Rule]]:
    rules, present = [], set(data.frame.columns)
    for item in params.expectations:
        if missing := [name for name in item.columns if name not in present]:
            exists = item.model_copy(
                update={"type": "expect_column_to_exist", "kwargs": {"column": missing[0]}}
            )
            rules.append(
                _Rule("data.expectations", exists, f"There is no column {missing[0]!r} for {item.type}.")
            )
            continue
        rules.append(_Rule("data.expectations", item, f"do not meet {_as_call(item)}.", counted=True))
        if "null" not in item.type and item.type != "expect_column_to_exist":
            # Most expectations skip missing values, and so hold for a column that has nothing else.
            for name in (name for name in item.columns if data.frame[name].isna().all()):
                filled = _expect("not_be_null", name, item.on_failure)
                rules.append(
                    _Rule("data.expectations", filled, f"{name!r} is empty, so it cannot meet {item.type}.")
                )
    whole = any(not item.columns or "row_condition" in item.kwargs for item in params.expectations)
    return data.frame if whole else data.frame[[c for c in params.expected_columns if c in present]], rules
