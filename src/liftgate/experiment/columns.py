"""Which columns are features, and of what type.

A verdict rests on what the values mean and not on their dtype, so that a file and a DataFrame of it agree.
"""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.io import dates, numbers
from liftgate.io.cells import cast_all, distinct_texts, flags, matches, tidy
from liftgate.io.headers import header_key, header_order
from liftgate.io.values import as_days, as_numbers, as_texts, holds_numbers
from liftgate.params.data import Feature, FeatureType, Reading, Roles

SAMPLE_ROWS = 100_000  # enough to judge any column but one that hardly varies in them
MIN_UNITS_PER_LEVEL = 10  # rarer levels teach nothing, and could name a person
MIN_DATE_SPAN_DAYS = 540  # without a date column, a month must be a small step along a date feature
_FEW = 20  # so few values cannot show that a column is an id
_SLIP_SHARE = 0.01  # words in fewer of a column's rows are typing slips, and in more are levels
_SLIP_KINDS = 5  # beside many distinct numbers, this many distinct words, or a tenth as many, are slips too
_PHONE_SIZE = 1e6  # a telephone number has at least seven digits
_ID_SIZE = 1e15  # no amount has sixteen digits, but card numbers do
_LONG_TAIL_SHARE = 0.15  # if common levels hold this share of rows, the rest are a tail of rare ones, not ids
_PROSE_GAPS = 4  # between words, on average; names and places have fewer
_SHAPE_ROWS = 1000  # distinct values enough to see what a column's text looks like

_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "编号"}
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "sku"}
_SERIAL_WORDS = {"no", "nr", "num", "number", "ref", "ssn", "iban"}
_UNIT_WORDS = {
    *("customer", "cust", "user", "client", "member", "account"),
    *("subscriber", "patient", "person", "visitor", "row"),
}
_ID_STEMS = _UNIT_WORDS | {"order", "household", "session", "device", "transaction"}  # as in orderid
# In other languages, alone or as the start of a compound such as Kundennummer.
_CUSTOMER = re.compile(
    r"客户|用户|会员|(?<![a-z])(kunden?|klant(en)?|cliente|mitglieds?)(?=(nummer|nr|id)?(?![a-z]))"
)
_DATE_WORDS = {"date", "datetime", "timestamp", "ts", "at", "on"}
# A spreadsheet's days, and Unix seconds and milliseconds.
_DATE_COUNTS = ((10_000, 60_000), (5e8, 3e9), (5e11, 3e12))
_OPEN_END = r"[<>≤≥]=? ?[0-9.,]+|[0-9.,]+ ?(\+|or (more|less|fewer))"
_SCORE_COLUMNS = re.compile(
    r"(assigned_)?arm|(uplift|propensity)(_.+)?|baseline|segment|supported|rank|treat"
)
_ROW_NUMBERS = re.compile(r"unnamed: 0(\.\d+)?|__index_level_\d+__")


class Inference(NamedTuple):
    type: FeatureType | None  # None for a column that is left out
    reason: str = ""  # why it is left out, or what to know about its type

    @property
    def needs_all_rows(self) -> bool:
        """Whether later rows of a sorted table could overturn it."""
        return self in (_CONSTANT, _EMPTY, _RECENT)


_ID = Inference(None, "it looks like an id")
_CONSTANT = Inference(None, "it is constant")
_MIXED = Inference("category", "it mixes numbers and words, so each value is a level")
_RECENT = Inference(None, "its dates would be out of range next month; name a date column to count them from")
_EMPTY = Inference(None, "it is empty")


def infer_features(
    frame: pd.DataFrame, names: Collection[str], roles: Roles, reading: Reading, *, chosen: bool = False
) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """The usable features among `names`, and why each other one was left out.

    Columns that the user has `chosen` are only given a type.
    """
    verdicts = {} if chosen else written_by_score(list(frame.columns), names)
    for name in [name for name in names if name not in verdicts]:
        verdict = judge(frame[name].iloc[:SAMPLE_ROWS], reading, dated=bool(roles.date), chosen=chosen)
        if verdict.needs_all_rows and len(frame) > SAMPLE_ROWS:
            verdict = judge(frame[name], reading, dated=bool(roles.date), chosen=chosen)
        if verdict == _MIXED:
            warnings.warn(f"Column {name!r} is read as a category: {verdict.reason}.", stacklevel=4)
        verdicts[name] = verdict
    return features_and_rest(verdicts)


def features_and_rest(verdicts: Mapping[str, Inference]) -> tuple[tuple[Feature, ...], dict[str, str]]:
    """The features in order of name, and why each other column was left out."""
    ordered = [(name, verdicts[name]) for name in sorted(verdicts, key=header_order)]
    features = tuple(Feature(name=name, type=verdict.type) for name, verdict in ordered if verdict.type)
    return features, {name: verdict.reason for name, verdict in ordered if not verdict.type}


def written_by_score(header: Iterable[str], names: Iterable[str]) -> dict[str, Inference]:
    """Those of `names` that came with the last scores, and so will be absent from the next file to score."""
    present, keys = set(map(header_key, header)), {name: header_key(name) for name in names}
    probabilities = {key for key in present if key.partition("_")[0] == "propensity"}
    if "assigned_arm" in present and probabilities and probabilities <= set(keys.values()):
        raise InputError(
            "These arms were assigned from scores, so effects are biased unless the probabilities are used.\n"
            'Add --propensity propensity (propensity="propensity" in Python).'
        )
    if not {"uplift", "baseline", "rank"} <= present:
        return {}
    verdict = Inference(None, "it was written by liftgate score")
    last = {"net_value", "version"} if "assigned_arm" in present else set()  # else they may be the user's
    return {name: verdict for name, key in keys.items() if _SCORE_COLUMNS.fullmatch(key) or key in last}


def with_units(reading: Reading, frame: pd.DataFrame) -> Reading:
    """With the unit of each column that holds many amounts such as 72 kg. A few are levels, as in 2 pack."""
    units = {}
    for name in [name for name in frame if frame[name].dtype.kind in "OU"]:
        with suppress(InputError):  # lists or objects
            for rows in (_FEW, SAMPLE_ROWS):  # a glance spares most columns the whole sample
                texts = tidy(
                    as_texts(frame[name].iloc[:SAMPLE_ROWS].dropna()[:rows]).unique(), reading.missing
                )
                if not (unit := numbers.shared_unit(texts)):
                    break
            if unit and len(texts) > _FEW:
                units[name] = unit
    return reading.model_copy(update={"units": units | reading.units})


def judge(column: pd.Series, reading: Reading, *, dated: bool, chosen: bool = False) -> Inference:
    """What one column is good for. A chosen one is left out only if it is empty or constant."""
    try:
        verdict, suspicion = _examine(column, reading, dated)
    except InputError:
        return Inference(None, "it holds lists or objects")
    return verdict if chosen or verdict.type is None else suspicion or verdict


def _examine(column: pd.Series, reading: Reading, dated: bool) -> tuple[Inference, Inference | None]:
    """The column's type, and any reason to leave it out all the same."""
    name = str(column.name)
    if column.dtype.kind == "M":
        return _as_date(as_days(column), dated)
    if holds_numbers(column) or column.dtype.kind == "m":
        return _as_number(name, as_numbers(column), dated)
    places, texts = distinct_texts(as_texts(column))
    if isinstance(column.dtype, pd.CategoricalDtype) and holds_numbers(column.cat.categories.to_series()):
        return _as_category(name, texts, places)
    counts, tidied = np.bincount(places, minlength=len(texts)), tidy(texts, reading.missing)
    tidied = numbers.without_unit(tidied, name, reading)
    if (plain := cast_all(tidied, pa.float64())) is not None:
        return _as_number(name, plain[places], dated)
    filled = flags(tidied.is_valid())
    if (iso := dates.read_iso(texts)) is not None:
        return _as_date(as_days(pd.Series(iso[places])), dated)
    has_digit = flags(pc.match_substring_regex(tidied, "[0-9]"))
    if counts[has_digit].sum() * 2 < counts[filled].sum() and filled.sum() > 2 * _FEW:
        return _as_category(name, texts, places)
    if _are_initials(tidied):
        return _as_category(name, texts, places)
    found = numbers.interpret(tidied)
    scale = filled.sum() <= _FEW and matches(tidied.filter(found.word), _OPEN_END).all()  # 0, 1, 2, 3+
    slips = not scale and _mostly(filled & ~found.word & ~found.truth, found.word, counts)
    if slips or not found.word.any():
        return _as_number(name, np.where(np.isnan(found.point), found.comma, found.point)[places], dated)
    if _may_be_dates(tidied):
        moments = dates.interpret(texts, reading)
        if _mostly(filled & ~moments.word, moments.word, counts):
            days = np.where(np.isnat(moments.day_first), moments.month_first, moments.day_first)
            # Two-digit years cannot be measured; reading them will ask for their format.
            return _as_date(as_days(pd.Series(days[places])), dated, unread=bool(moments.short_year.any()))
    verdict, suspicion = _as_category(name, texts, places)
    if verdict.type and counts[filled & ~found.word & ~found.truth].sum() * 2 > counts[filled].sum():
        verdict = _MIXED
    return verdict, suspicion


def _are_initials(tidied: pa.Array) -> bool:
    """Y and N are yes and no, and so are T and F, but N and F would be one number."""
    letters = set(tidied.drop_null().unique()[:5].to_pylist())
    return letters <= {*"yntf"} and not (letters <= {*"yn"} or letters <= {*"tf"})


def _mostly(good: NDArray[np.bool_], stray: NDArray[np.bool_], counts: NDArray[np.intp]) -> bool:
    """Whether strays are slips in a column of numbers or dates, which reading will name, and not levels."""
    rare = counts[stray].sum() <= max(_SLIP_SHARE * counts[good].sum(), counts[good].sum() >= 4)
    return bool(
        good.any() and (rare or (good.sum() > _FEW and stray.sum() <= max(0.1 * good.sum(), _SLIP_KINDS)))
    )


def _may_be_dates(tidied: pa.Array) -> bool:
    """A quick look, to spare ids and free text the parser."""
    head = tidied.drop_null()[:200]
    return bool(
        matches(
            head, r".{0,15}[0-9][-/.年 ,]+[0-9a-z].{0,40}|[0-9]{8}|[0-9]{1,2}[a-z]{3}[0-9]{2,4}(:.*)?"
        ).any()
    )


def _as_number(name: str, values: NDArray[np.float64], dated: bool) -> tuple[Inference, Inference | None]:
    known = values[np.isfinite(values)]
    if not len(known):
        return _EMPTY, None
    low, high = known.min(), known.max()
    if low == high and len(known) == len(values):  # with gaps, it is a flag
        return _CONSTANT, None
    words = name_words(name)
    named_date = _DATE_WORDS & {*words[-1:]} and words[-2:] != ["to", "date"]
    if named_date and any(first < low and high < last for first, last in _DATE_COUNTS):
        return Inference("number"), Inference(
            None, "it looks like dates stored as numbers; write them as dates"
        )
    if (known != np.floor(known)).any():
        return Inference("number"), None
    distinct = pd.unique(known)
    if low >= 1900_01_01 and high <= 2100_12_31:
        moments = pd.to_datetime(known.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
        if not moments.hasnans:
            return _as_date(as_days(moments.to_series()), dated)
    ranked = {"rank", "ranking", "percentile", "score"} & {*words}
    counter = len(distinct) == len(known) > _FEW and high - low < 2 * len(known) and not ranked
    longest = _PHONE_SIZE if {"phone", "mobile", "msisdn"} & {*words[-1:]} else _ID_SIZE  # not spend_mobile
    too_long = np.median(np.abs(distinct)) >= longest and len(distinct) * 2 > len(known)
    coded = len(distinct) > 2 and bool(words) and words[-1] in _ID_WORDS | _CODE_WORDS
    is_id = counter or too_long or _named_id(name, len(distinct), len(known))
    if coded:
        return Inference("category", "its name says that it holds codes"), _ID if is_id else None
    return Inference("number"), _ID if is_id else None


def _as_date(
    days: NDArray[np.float64], dated: bool, unread: bool = False
) -> tuple[Inference, Inference | None]:
    known = days[~np.isnan(days)]
    if unread:
        return Inference("date"), None
    if not len(known):
        return _EMPTY, None
    if known.min() == known.max() and len(known) == len(days):
        return _CONSTANT, None
    if dated:
        return Inference("date", "counted in days before the row's date"), None
    recent = np.ptp(np.quantile(known, (0.01, 0.99))) < MIN_DATE_SPAN_DAYS
    return Inference(
        "date", "used as the date itself, as there is no date column"
    ), _RECENT if recent else None


def _as_category(name: str, texts: pa.Array, places: NDArray[np.intp]) -> tuple[Inference, Inference | None]:
    level_of, levels = distinct_texts(pc.utf8_lower(pc.utf8_trim_whitespace(texts.fill_null(""))))
    filled = flags(pc.not_equal(levels, ""))
    counts = np.bincount(level_of[places], minlength=len(levels))[filled]
    if len(levels) < 2 or not filled.any():
        return _CONSTANT if filled.any() else _EMPTY, None
    common = counts[counts >= MIN_UNITS_PER_LEVEL]
    long_tail = len(common) > 1 and common.sum() > _LONG_TAIL_SHARE * counts.sum()  # such as cities
    unique = len(counts) > _FEW and len(counts) * 2 > counts.sum() and not long_tail
    sample = levels.filter(filled)[:_SHAPE_ROWS]
    wordy = pc.mean(pc.count_substring_regex(sample, r"\s+|\p{Han}{2}")).as_py() >= _PROSE_GAPS
    addresses = len(counts) > _FEW and matches(sample, r"\S+@\S+").mean() > 0.5
    if wordy and (unique or (len(counts) > 100 and common.sum() * 2 < counts.sum())):
        return Inference("category"), Inference(None, "it is free text")
    is_id = unique or addresses or _named_id(name, len(counts), int(counts.sum()))
    return Inference("category"), _ID if is_id else None


def _named_id(name: str, distinct: int, rows: int) -> bool:
    """A customer's id is one even when customers return, whereas a store's is a category."""
    words = name_words(name)
    if _ROW_NUMBERS.fullmatch(header_key(name)):
        return True
    if not words or (distinct <= _FEW and distinct < rows):
        return False
    if words[-1] in _ID_WORDS or words[0] == "id":
        of_unit = len(words) == 1 or set(words[-2:]) - _ID_WORDS <= _UNIT_WORDS
        return of_unit or distinct * 2 > rows
    serial = words[-1] in _SERIAL_WORDS | _CODE_WORDS or " ".join(words) in {"index", "idx", *_UNIT_WORDS}
    return serial and distinct * 2 > rows


def name_words(name: str) -> list[str]:
    """customer_id, CustomerID, customerid and 客户编号 each end in a word of their own."""
    spaced = re.sub(r"(?<=[^A-Z])(?=[A-Z])|(?=编号)", " ", name).casefold()
    spaced = re.sub(f"({'|'.join(sorted(_ID_STEMS))})id$", r"\1 id", spaced)
    spaced = _CUSTOMER.sub(" customer ", spaced)
    return re.findall(r"[^\W_]+", re.sub(r"(?<![a-z])(nummer|n[uú]m[eé]ro)(?![a-z])", "number", spaced))
