"""Columns as numbers, labels and dates, however they were typed."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError

TRUTH_WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0*")


def label_text(value: object) -> str:
    """A label as shown: trimmed, and 1.0 as 1."""
    text = " ".join(str(value).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def label_key(value: object) -> str:
    """A label as compared: two spellings with one key are one label."""
    return label_text(value).casefold()


def distinct_values(column: pd.Series) -> tuple[NDArray[np.intp], list[object]]:
    """Each row's place among the column's distinct values, −1 for a missing one, and those values."""
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {column.name!r} holds lists or objects. Give one value a row.") from None
    return codes, distinct.tolist()


def label_codes(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Number the labels in key order, with −1 for a missing one. Each is shown in its commonest spelling."""
    codes, spellings = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    texts = [label_text(spelling) for spelling in spellings.tolist()]
    shown: dict[str, str] = {}
    for _, text in sorted(zip(-counts, texts, strict=True)):
        if text:
            shown.setdefault(text.casefold(), text)
    order = {key: code for code, key in enumerate(sorted(shown))}
    recode = np.array([*(order.get(text.casefold(), -1) for text in texts), -1], dtype=np.intp)
    return recode[codes], [shown[key] for key in order]


def as_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Floats, with NaN for a missing value and 1 and 0 for yes and no."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, labels = label_codes(column)
    try:
        numbers = [
            TRUTH_WORDS[text.casefold()] if text.casefold() in TRUTH_WORDS else float(text) for text in labels
        ]
    except ValueError:
        raise InputError(
            f"Column {column.name!r} holds text where numbers, or yes and no, are expected. Correct it."
        ) from None
    return np.array([*numbers, np.nan])[codes]


def as_dates(column: pd.Series) -> pd.Series:
    """Timestamps without a zone. Text must be year-first, the one order that is never ambiguous."""
    try:
        return pd.to_datetime(column, format="ISO8601", utc=True).dt.tz_localize(None)
    except (ValueError, TypeError):
        raise InputError(
            f"Column {column.name!r} holds something other than dates such as 2026-03-31. "
            "Convert it with pandas.to_datetime."
        ) from None


def as_days(column: pd.Series) -> NDArray[np.float64]:
    """Whole days since 1970, with NaN for a missing date."""
    days = as_dates(column).to_numpy().astype("datetime64[D]")
    return np.where(np.isnat(days), np.nan, days.astype(np.int64))
