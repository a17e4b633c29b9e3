"""A DataFrame's columns as numbers, labels and dates, however they were typed.

Errors here name the column and never a value, since they may reach a report.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from liftgate.errors import InputError
from liftgate.io.cells import NULL_WORDS, BadValueError, flags
from liftgate.io.dates import DateReader
from liftgate.io.numbers import NO, YES, NumberReader, without_codes
from liftgate.params.data import Reading

TRUTH_WORDS = dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0)
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)\.0*")
_NUMBER = re.compile(r"[+-]?(\d{1,25}\.?\d{0,25}|\.\d{1,25})(e[+-]\d\d)?")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")  # undoes a word processor's corrections
_READING = Reading()


def label_text(value: object) -> str:
    """A label as shown: trimmed, and 1.0 as 1."""
    text = " ".join(unicodedata.normalize("NFC", str(value)).replace("\0", "").split())
    # A file of scores has an apostrophe before whatever a spreadsheet would run.
    text = text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def label_key(value: object) -> str:
    """A label as compared: two spellings with one key are one label.

    Numerals compare by value, since pandas and spreadsheets turn 007 into 7 and 1.50 into 1.5.
    """
    key = unicodedata.normalize("NFKC", label_text(value)).casefold().translate(_PLAIN_PUNCTUATION)
    key = key.removesuffix(".") if key[-2:-1].isalpha() else key
    if not _NUMBER.fullmatch(key):
        return key
    digits = f"{Decimal(key):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def distinct_values(column: pd.Series) -> tuple[NDArray[np.intp], list[object]]:
    """Each row's place among the column's distinct values, −1 for a missing one, and those values."""
    try:
        codes, distinct = pd.factorize(column.array)
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {column.name!r} holds lists or objects. Give one value a row.") from None
    values = np.asarray(distinct)
    if values.dtype == object and len(values) and isinstance(values[0], bytes):
        return codes, [_decoded(value) for value in values]
    # As Python's float, a single-precision 0.1 would read 0.10000000149.
    return codes, list(values) if values.dtype == np.float32 else distinct.tolist()


def _decoded(value: object) -> object:
    """Impala and older Hive store text as bytes. Other bytes, such as a binary id, stay as they are."""
    with suppress(UnicodeError):
        return value.decode() if isinstance(value, bytes) else value
    return value


def label_codes(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Number the labels in key order, with −1 for a missing one. Each is shown in its commonest spelling."""
    codes, spellings = distinct_values(column)
    counts = np.bincount(codes + 1, minlength=len(spellings) + 1)[1:]
    texts = [label_text(spelling) for spelling in spellings]
    keys = [label_key(text) for text in texts]
    shown: dict[str, str] = {}
    for _, text, key in sorted(zip((-counts).tolist(), texts, keys, strict=True)):
        if key:
            shown.setdefault(key, text)
    order = {key: code for code, key in enumerate(sorted(shown))}
    recode = np.array([*(order.get(key, -1) for key in keys), -1], dtype=np.intp)
    return recode[codes], [shown[key] for key in order]


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column's type is one of numbers or booleans, and not of text that may spell them."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return not categorical and bool(is_numeric_dtype(column.dtype) or is_bool_dtype(column.dtype))


def as_numbers(column: pd.Series, reading: Reading = _READING) -> NDArray[np.float64]:
    """Floats, with NaN for a missing value, 1 and 0 for yes and no, and days for a duration."""
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(days=1)
    if holds_numbers(column):
        return without_codes(column.to_numpy(dtype=np.float64, na_value=np.nan), reading)
    try:
        return NumberReader(reading).read(str(column.name), as_texts(column, number_text))
    except BadValueError as bad:
        raise InputError(
            f"Column {column.name!r} should hold numbers, but row {bad.row + 1:,} {bad.problem}. "
            "Correct it, or leave it empty if it is missing."
        ) from None


def as_dates(column: pd.Series, reading: Reading = _READING) -> pd.Series:
    """Timestamps without a zone: those that had one are moved to UTC."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "M":
        return column
    try:
        moments = DateReader(reading).read(str(column.name), as_texts(column))
    except BadValueError as bad:
        raise InputError(
            f"Column {column.name!r} should hold dates, but row {bad.row + 1:,} {bad.problem}. "
            "Write dates year first, or convert them with pandas.to_datetime."
        ) from None
    return pd.Series(moments, index=column.index, name=column.name)


def as_days(column: pd.Series) -> NDArray[np.float64]:
    """Whole days since 1970, with NaN for a missing date."""
    days = as_dates(column).to_numpy().astype("datetime64[D]")
    return np.where(np.isnat(days), np.nan, days.astype(np.int64))


def cell_text(value: object) -> str:
    """A typed value as text. A whole float loses its point, so that an id stored as 123.0 is 123."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def number_text(value: object) -> str:
    """A stored number as text that means the same under either decimal mark: 1.234 is 1234e-3."""
    text = cell_text(value)
    if "." not in text or not isinstance(value, float | np.floating | Decimal):
        return text
    digits, _, exponent = text.lower().partition("e")
    whole, _, fraction = digits.partition(".")
    return f"{whole}{fraction}e{int(exponent or 0) - len(fraction)}"


def as_texts(column: pd.Series, spell: Callable[[object], str] = cell_text) -> pa.Array:
    """The values as a text file would hold them, with null for a missing one."""
    if isinstance(column.dtype, pd.StringDtype):
        texts = pa.array(column.array).cast(pa.string())
        return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    codes, distinct = distinct_values(column)
    spellings = pa.array([spell(value) for value in distinct], pa.string())
    return spellings.take(pa.array(codes, mask=codes < 0))


def without_null_words(column: pd.Series) -> pd.Series:
    """A column of names, such as ids, with a gap for each word such as NULL. Itself, if it has none."""
    if column.dtype.kind in "biufmM":
        return column
    nulls = flags(pc.is_in(pc.ascii_trim_whitespace(as_texts(column)), pa.array(NULL_WORDS)))
    return column.mask(nulls) if nulls.any() else column


def to_series(chunks: list[pa.Array], name: str) -> pd.Series:
    """Arrow's arrays as one column."""
    if len({chunk.type for chunk in chunks}) > 1:  # files of different formats
        chunks = [part if part.type == pa.string() else as_texts(to_series([part], name)) for part in chunks]
    column = pa.chunked_array(chunks)
    # As floats, which is pandas' way with gaps, long ids would lose digits.
    gaps = column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type))
    return column.to_pandas(types_mapper=pd.ArrowDtype if gaps else None).rename(name)
