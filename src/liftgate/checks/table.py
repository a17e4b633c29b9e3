"""data.*: a Great Expectations suite built from the roles, and the user's own expectations."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.expectations import ExpectationResult, Validator, suite_document
from liftgate.checks.gaps import harmless_gaps
from liftgate.checks.results import first_few, passed, quoted, untestable
from liftgate.checks.views import views
from liftgate.errors import listing
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams, Expectation

_LARGEST = float(np.finfo(np.float32).max)  # what a model can hold; infinity passes a minimum alone
_MANGLED = r"^\s*[+-]?(?:\d[.,]\d+[eE]\+?\d+|\d[eE]\+\d+|\d{17,}\.0+)\s*$"

# An expectation costs milliseconds and a pass over its column. In a table with more features or cells than
# these, a feature gets expectations only if a quick scan finds a fault in it.
_LISTED_FEATURES = 30
_LISTED_CELLS = 1_000_000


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
        "Dropping many such rows could bias every effect.",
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
    """Validate the table against its suite. Only `data.size`, which is about arms, is counted apart."""
    rules, frame = _rules(data, params), data.frame
    if (data.w < 0).any():  # a word such as NA among numeric arms is a gap too
        frame = frame.copy(deep=False)
        frame[data.roles.treatment] = frame[data.roles.treatment].mask(data.w < 0)
    validator = Validator()
    built_in = [rule.expectation for rule in rules if rule.check != "data.expectations"]
    results = validator.validate(frame, built_in)
    for rule in rules[len(built_in) :]:
        verdicts = [validator.validate(view, [item])[0] for view, item in views(frame, rule.expectation)]
        results.append(max(verdicts, key=lambda verdict: verdict.met))
    unmet = [(rule, result) for rule, result in zip(rules, results, strict=True) if not result.met]
    findings = []
    for name in _WORDING:
        failures = sorted(
            (pair for pair in unmet if pair[0].check == name), key=lambda pair: _status(pair[0])
        )
        if name == "data.size":
            findings.append(_finding(name, "fail", list(_small_arms(data, params))))
        elif name == "data.ids" and not (data.roles.id or data.roles.cluster):
            findings.append(untestable(name, "No id or cluster column is named."))
        elif name == "data.features":
            findings.append(_finding(name, "warn", _faulty_features([rule for rule, _ in failures])))
        elif name != "data.expectations" or params.expectations:
            sentences = [_sentence(rule, result, len(data)) for rule, result in failures]
            findings.append(_finding(name, _status(failures[0][0]) if failures else "fail", sentences))
    return findings


def table_suite(data: Experiment, params: ChecksParams) -> dict[str, Any]:
    """The suite that `check_table` runs, as JSON. It names columns and limits, and holds no cell."""
    return suite_document([(rule.check, rule.expectation) for rule in _rules(data, params)])


def _rules(data: Experiment, params: ChecksParams) -> list[_Rule]:
    return [*_role_rules(data), *_stray_code_rules(data), *_feature_rules(data), *_own_rules(data, params)]


def _status(rule: _Rule) -> Literal["fail", "warn"]:
    return rule.expectation.on_failure


def _finding(name: str, status: Literal["fail", "warn"], faults: list[str]) -> Finding:
    fine, reason, remedy = _WORDING[name]
    if not faults:
        return passed(name, fine)
    return Finding(name=name, status=status, message=f"{first_few(faults, 10)}\n{reason}", remedy=remedy)


def _faulty_features(unmet: list[_Rule]) -> list[str]:
    names: dict[str, list[str]] = {}
    for rule in unmet:
        names.setdefault(rule.sentence, []).extend(rule.expectation.columns)
    return [f"There are {fault} in {listing(names[fault])}." for fault in sorted(names, reverse=True)]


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


def _role_rules(data: Experiment) -> list[_Rule]:
    arm, outcome = data.roles.treatment, data.roles.outcome
    few = bool(harmless_gaps(data).any())
    missing = (
        f"have a missing outcome in {outcome!r}." + " They are too few to matter, and are set aside." * few
    )
    listed = [
        ("data.arms", _expect("not_be_null", arm), f"have no arm in {arm!r}."),
        ("data.outcome", _expect("not_be_null", outcome, "warn" if few else "fail"), missing),
        ("data.outcome", _within(outcome, _LARGEST, "fail"), f"have an infinite outcome in {outcome!r}."),
    ]
    for name in filter(None, (data.roles.id, data.roles.cluster)):
        ids = data.frame[name]
        mangled = (
            f"have a mangled {name!r}: in scientific notation, or a float too large to keep every digit."
        )
        if pd.api.types.is_float_dtype(ids):
            exact = 2.0 ** (24 if ids.dtype.itemsize == 4 else 53) - 1  # the bits of a float's significand
            listed.append(("data.ids", _within(name, exact, "fail"), mangled))
        elif not pd.api.types.is_numeric_dtype(ids):
            listed.append(("data.ids", _expect("not_match_regex", name, regex=_MANGLED), mangled))
        listed.append(("data.ids", _expect("not_be_null", name, "warn"), f"have a missing {name!r}."))
    return [_Rule(*parts, counted=True) for parts in listed]


def _within(column: str, size: float, on_failure: Literal["fail", "warn"]) -> Expectation:
    return _expect("be_between", column, on_failure, min_value=-size, max_value=size)


def _stray_code_rules(data: Experiment) -> list[_Rule]:
    """A yes-or-no outcome holds 0 and 1. It is still one if a few rows hold codes that no count reaches."""
    zeros, ones = (int(np.count_nonzero(data.y == value)) for value in (0, 1))
    others = data.y[np.isfinite(data.y) & (data.y != 0) & (data.y != 1)]
    # Codes are rare (under 5% of rows), of few kinds, and negative or written with nines, as in 9, 99 or 999.
    few = len(others) < min(zeros, ones, len(data) / 20) and len(np.unique(others)) <= 3
    coded = len(others) and few and ((others < 0) | (others >= 9)).all()
    if not (coded or data.binary):
        return []
    outcome = data.roles.outcome
    sentence = f"{outcome!r} is 0 or 1, but for {len(others):,} of {len(data):,} rows far outside that."
    return [_Rule("data.types", _expect("be_between", outcome, min_value=0, max_value=1), sentence)]


def arm_sizes(data: Experiment) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """By arm, the rows and the events: rows whose outcome is not the commonest one."""
    known = (data.w >= 0) & np.isfinite(data.y)
    values, repeats = np.unique(data.y[known], return_counts=True)
    events = known & (data.y != values[repeats.argmax()]) if known.any() else known
    arms = len(data.arms)
    return np.bincount(data.w[data.w >= 0], minlength=arms), np.bincount(data.w[events], minlength=arms)


def _small_arms(data: Experiment, params: ChecksParams) -> Iterator[str]:
    rows, events = arm_sizes(data)
    names = [quoted(label, data.w == arm) for arm, label in enumerate(data.arms)]
    rarer = f"rows whose {data.roles.outcome!r} is not the commonest value"
    for counts, what, least, key in (
        (rows, "rows", params.min_arm_rows, "min_arm_rows"),
        (events, f"events ({rarer})", params.min_arm_events, "min_arm_events"),
    ):
        if short := [
            f"{name} has {count:,}" for name, count in zip(names, counts, strict=True) if count < least
        ]:
            yield f"Too few {what}: arm {', '.join(short)}. The limit is {least:,} (checks.{key})."
    if data.roles.cluster and rows.all():
        spans = [np.count_nonzero(np.bincount(data.groups[data.w == arm])) for arm in range(len(rows))]
        if min(spans) < 2:
            yield (
                f"All of arm {names[np.argmin(spans)]} is in one {data.roles.cluster!r}, so nothing "
                "tells its effect from that cluster's. The limit is 2 clusters."
            )


def _feature_rules(data: Experiment) -> Iterator[_Rule]:
    small = len(data.features) <= _LISTED_FEATURES and len(data.features) * len(data) <= _LISTED_CELLS
    for name in (feature.name for feature in data.features):
        values = data.frame[name]
        if small or values.first_valid_index() is None:
            some = Expectation(
                type="expect_column_proportion_of_non_null_values_to_be_between",
                kwargs={"column": name, "min_value": 0, "strict_min": True},
                on_failure="warn",
            )
            yield _Rule("data.features", some, "no values at all")
        if values.dtype.kind == "f" and (small or np.isinf(values).any()):
            yield _Rule("data.features", _within(name, _LARGEST, "warn"), "infinite values")


def _as_call(expectation: Expectation) -> str:
    arguments = (f"{name}={shorten(repr(value), 60)}" for name, value in expectation.kwargs.items())
    return f"{expectation.type}({', '.join(arguments)})"


def _own_rules(data: Experiment, params: ChecksParams) -> list[_Rule]:
    rules, present = [], set(data.frame.columns)
    for given in params.expectations:
        mild = given.kwargs.get("severity") in ("warning", "info")
        item = given.model_copy(update={"on_failure": "warn"}) if mild else given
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
    return rules
