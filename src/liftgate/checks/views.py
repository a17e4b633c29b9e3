"""The columns as a user's expectation means them.

Reading turns yes into 1, a day into a timestamp and a code into text. Someone who writes an expectation
thinks of the file, so each column is shown to it in the type that its arguments have.
"""

import re
from contextlib import suppress
from typing import Any

import pandas as pd

from liftgate.errors import InputError
from liftgate.experiment.ingest import AS_WRITTEN, condition_columns
from liftgate.io.headers import header_key
from liftgate.io.values import as_dates, as_numbers, as_texts, holds_numbers
from liftgate.params.checks import Expectation

_ABOUT_TEXT = re.compile("regex|length|strftime|parseable|json")
_ABOUT_COUNTS = re.compile("count|proportion")  # their bounds are no cells
_OPERANDS = ("value_set", "min_value", "max_value")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TRUTHS = {"true": True, "false": False}


def views(frame: pd.DataFrame, expectation: Expectation) -> list[tuple[pd.DataFrame, Expectation]]:
    """Tables to validate, each with the expectation in its terms. It is met if it is met on one."""
    written = {name.removesuffix(AS_WRITTEN): frame[name] for name in frame if name.endswith(AS_WRITTEN)}
    if expectation.type.startswith("expect_table_column") or expectation.type == "expect_column_to_exist":
        header = list(written) or list(frame.columns)
        spelled = {header_key(name): name for name in expectation.columns}
        return [(pd.DataFrame(columns=[spelled.get(header_key(n), n) for n in header]), expectation)]
    by_key = {header_key(name): column for name, column in written.items()}

    def text(name: str) -> pd.Series:
        column = by_key[header_key(name)] if header_key(name) in by_key else frame[name]
        return pd.Series(pd.array(as_texts(column), dtype="str"), frame.index, name=name)

    kwargs: dict[str, Any] = dict(expectation.kwargs)
    columns = {}
    for name in condition_columns(expectation, written or frame.columns):
        quoted_number = re.search(rf"{re.escape(name)}\W+['\"]-?\d", str(kwargs["row_condition"]))
        columns[name] = text(name) if quoted_number else _plain(text(name))
    for name in expectation.columns:
        if _ABOUT_TEXT.search(expectation.type):
            columns[name] = text(name)
        elif not _ABOUT_COUNTS.search(expectation.type) and any(kwargs.get(k) is not None for k in _OPERANDS):
            columns[name] = _like_operands(frame[name], text(name), kwargs)
        elif (
            frame[name].dtype.kind == "O" and len(expectation.columns) > 1
        ):  # codes, to be compared as numbers
            columns[name] = _plain(text(name))
        else:
            columns.setdefault(name, frame[name])
    view = pd.DataFrame(columns or {"row": 0}, frame.index)
    found = [(view, expectation.model_copy(update={"kwargs": kwargs}))]
    if "type" in expectation.type:
        found.append((view.assign(**{n: _plain(text(n)) for n in expectation.columns}), expectation))
    return found


def _plain(texts: pd.Series) -> pd.Series:
    """With the type that `pandas.read_csv` would give."""
    with suppress(ValueError):
        return pd.to_numeric(texts)
    truths = texts.str.lower().map(_TRUTHS)
    return truths if truths.count() == texts.count() else texts


def _like_operands(typed: pd.Series, texts: pd.Series, kwargs: dict[str, Any]) -> pd.Series:
    """The column in a type that compares with the bounds or the set in `kwargs`, which may change too."""
    given = {key: kwargs[key] for key in _OPERANDS if kwargs.get(key) is not None}
    operands = [one for value in given.values() for one in (value if isinstance(value, list) else [value])]
    words = [one for one in operands if isinstance(one, str)]

    def restated(read: Any) -> dict[str, Any]:
        cells = {key: pd.Series(value, dtype=object).dropna() for key, value in given.items()}
        found = {key: read(values).tolist() for key, values in cells.items()}
        return {key: values if isinstance(given[key], list) else values[0] for key, values in found.items()}

    with suppress(InputError):
        if words and all(map(_DAY.match, words)):
            moments = as_dates(typed)
            kwargs |= restated(as_dates)
            # A bound that is a day takes in the whole of that day.
            return moments.dt.floor("D") if all(map(_DAY.fullmatch, words)) else moments
        if holds_numbers(typed) or not words:
            numbers = pd.Series(as_numbers(typed if holds_numbers(typed) else texts), typed.index)
            kwargs |= restated(as_numbers)
            return numbers
    return texts
