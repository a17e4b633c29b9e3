"""Which rows are one unit, and the hashes that keep it on its side, whatever happens to the file.

Models store these hashes, so their values are part of the model format: they must never change.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.experiment.copies import Codes, multiplicity, originals, same_profile
from liftgate.io.cells import PANDAS_GAPS, flags, matches
from liftgate.io.headers import select
from liftgate.io.values import as_dates, as_numbers, as_texts, holds_numbers, without_null_words
from liftgate.params.data import Feature, Roles

Hashes = NDArray[np.uint64]

MISSING = np.uint64(0x9E3779B97F4A7C15)  # the hash of an empty cell
_HOLDOUT_SALT = np.uint64(0x6C69667467617465)
_FOLD_SALT = np.uint64(0x6F72646572656421)  # another salt, so that a unit's fold says nothing of its side
_BLOCK_ROWS = 1 << 16  # few enough to stay in the processor's cache
_MOST_REPEATS = np.uint64(2**27)  # more than a table has rows
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by an odd number loses no bits
_CASELESS = r".*@.*|[0-9a-fA-F-]{32,}"  # e-mail addresses, UUIDs and hexadecimal digests
_SALESFORCE = r"[0-9a-zA-Z]{15}"
_WHOLE_NUMERAL = r"[+-]?([0-9]{1,30}|[0-9]{1,3}(,[0-9]{3}){1,9})(\.0{0,8}|,00?)?"  # 1234, 1,234 or 1234,0
_FRACTION = r"[+-]?([0-9]{0,7}\.[0-9]+|[0-9](\.[0-9]+)?e-[0-9]{2})"
_TRUTH_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}


@dataclass(frozen=True)
class KeyRule:
    """How rows and units are told apart."""

    unit: str | None  # the cluster column, else the id column; without either, a row is a unit
    columns: tuple[str, ...]  # the columns that identify a row, sorted by name
    numbers: tuple[str, ...] = ()  # those of them that are numbers, even where a later table has text
    dates: tuple[str, ...] = ()  # and those that are dates

    def row_hashes(self, frame: pd.DataFrame) -> Hashes:
        """One hash per row. Identical rows differ by their occurrence number, so pass the whole table."""
        return _numbered(self.content_hashes(frame)[0])

    def content_hashes(self, frame: pd.DataFrame, without: Collection[str] = ()) -> tuple[Hashes, Hashes]:
        """Hashes that identical rows share: of all the columns, and of all but those in `without`."""
        whole, part = np.zeros((2, len(frame)), dtype=np.uint64)
        for name, column in select(frame, self.columns).items():
            cells = self.cell_hashes(name, column)
            whole ^= cells
            _mix_in_place(whole)
            if without and name not in without:
                part *= _ODD
                part += cells
        return whole, part

    def unit_hashes(self, frame: pd.DataFrame) -> Hashes:
        if self.unit is None:
            return self.row_hashes(frame)
        hashes = hash_values(select(frame, [self.unit])[self.unit])
        unnamed = hashes == MISSING
        return np.where(unnamed, self.row_hashes(frame), hashes) if unnamed.any() else hashes

    def cell_hashes(self, name: str, column: pd.Series) -> Hashes:
        if name in self.dates:
            return hash_values(as_dates(column))
        if holds_numbers(column):
            return hash_values(column)
        if name in self.numbers:
            return _hash_floats(as_numbers(column))
        hashes = hash_values(column)
        hashes[np.isin(hashes, _hash_bytes(pa.array(PANDAS_GAPS)))] = MISSING
        return hashes


@dataclass(frozen=True, eq=False)
class Identity:
    """Which of a table's rows are one unit, and where each unit falls in a split.

    A unit is the cluster, else the id, else a row together with its copies.
    """

    key: KeyRule
    rows: Hashes  # each row's own hash
    units: Hashes

    @classmethod
    def of(cls, frame: pd.DataFrame, key: KeyRule, roles: Roles, arms: Codes) -> Self:
        """`frame` is the whole table, and `arms` numbers each row's arm."""
        units = hash_values(frame[key.unit]) if key.unit else np.full(len(frame), MISSING)
        unnamed = units == MISSING
        when = [name for name in key.columns if name in (roles.campaign, roles.date)]
        contents, features = key.content_hashes(
            frame, (roles.treatment, roles.outcome, *when) if unnamed.any() else ()
        )
        rows = _numbered(contents)
        units[unnamed] = rows[unnamed]
        # A key of the user's own may lack the arm, and then says outright what a row is.
        if roles.treatment in key.columns and _has_repeats(features[unnamed]):
            outcomes = frame[roles.outcome].to_numpy()[unnamed]
            randomized = roles.design == "randomized" and not roles.propensity
            profiles = [features]
            if when:  # a copy may bear another campaign's label or date
                cells = (mix(key.cell_hashes(name, frame[name])) for name in when)
                profiles.insert(0, np.add.reduce([mix(features), *cells]))
            units[unnamed] = _with_copies(
                contents[unnamed], [each[unnamed] for each in profiles], arms[unnamed], outcomes, randomized
            )
        return cls(key, rows, units)

    def take(self, rows: NDArray[np.bool_] | Codes) -> Self:
        return type(self)(self.key, self.rows[rows], self.units[rows])

    @cached_property
    def grouped(self) -> bool:
        """Whether any unit has several rows."""
        return _has_repeats(self.units)

    @cached_property
    def groups(self) -> Codes:
        """Numbers the independent units from 0: standard errors follow them."""
        return np.asarray(pd.factorize(self.units)[0]) if self.grouped else np.arange(len(self.rows))

    @cached_property
    def twins(self) -> Codes | None:
        """Numbers the distinct rows of a table without an id; None with one, or if all rows differ."""
        if self.key.unit or not (np.diff(np.sort(unmix(self.rows))) <= _MOST_REPEATS).any():
            return None
        return kinds_of(self.rows)

    def held_out(self, share: float) -> NDArray[np.bool_]:
        return in_holdout(self.units, share)

    def folds(self, k: int) -> Codes:
        """Each row's fold, from 0 to k − 1. A unit keeps its fold whatever other rows the table holds."""
        return (mix(self.units ^ _FOLD_SALT) % np.uint64(k)).astype(np.intp)

    def stratified_folds(self, k: int, classes: NDArray[np.uint8], seed: int) -> tuple[Codes, Codes, Codes]:
        """For cross-fitting: an order of the rows, by fold and hash, and in it each row's fold and unit.

        Units are dealt like cards within each of `classes`, so that rare ones reach every fold.
        """
        hashes = mix(self.units ^ np.uint64(seed))
        order = np.argsort(hashes)
        starts = np.append(True, np.diff(hashes[order]) != 0)
        if not starts.all():
            order = np.lexsort((self.rows, hashes))
        unit, first = np.cumsum(starts) - 1, order[starts]
        unit_fold = np.empty(len(first), dtype=np.uint8)
        unit_fold[np.argsort(classes[first], kind="stable")] = np.arange(len(first)) % k
        by_fold = np.argsort(unit_fold[unit], kind="stable")
        return order[by_fold], unit_fold[unit][by_fold].astype(np.intp), np.cumsum(starts[by_fold]) - 1


def number_ids(ids: pd.Series) -> Codes:
    """One number for each customer, and −1 for a blank.

    Two ids get one number only if they are surely one customer, so a guess never drops anybody: case is
    ignored in e-mail addresses and UUIDs alone. Ids that merely may be one, as c12 and C12 or 7 and 007,
    share a hash and so a side, so a guess never leaks anybody either.
    """
    if holds_numbers(ids):
        return np.asarray(pd.factorize(ids)[0])
    encoded = _id_texts(without_null_words(ids)).dictionary_encode()
    typed = encoded.dictionary
    names = pc.if_else(matches(typed, _CASELESS), pc.utf8_lower(typed), typed)
    numbers = np.where(flags(pc.equal(typed, "")), -1, names.dictionary_encode().indices.to_numpy())
    return np.asarray(numbers[encoded.indices.to_numpy()], dtype=np.intp)


def doubtful_ids(ids: pd.Series) -> int:
    """How many ids are another's but for case or leading zeros. Salesforce's are known to differ so."""
    if holds_numbers(ids):
        return 0
    typed = _id_texts(ids).unique()
    typed = typed.filter(~matches(typed, f"{_CASELESS}|{_SALESFORCE}"))
    return int(pd.Index(hash_values(typed.to_pandas())).duplicated().sum())


def scoring_hashes(frame: pd.DataFrame, ids: pd.Series | None, features: Sequence[Feature]) -> Hashes:
    """For rows that have no arm or outcome yet: the hash of the id, else of the features. They break ties."""
    if ids is None:
        return _hash_features(frame, features)
    hashes = hash_values(without_null_words(ids))
    if (unnamed := hashes == MISSING).any():
        hashes[unnamed] = _hash_features(frame[unnamed], features)
    return hashes


def kinds_of(row_hashes: Hashes) -> Codes:
    """Number the distinct rows. Unmixed, identical rows' hashes differ only by their occurrence number."""
    plain = unmix(row_hashes)
    order = np.argsort(plain)
    kinds = np.empty(len(plain), dtype=np.intp)
    kinds[order] = np.cumsum(np.append(False, np.diff(plain[order]) > _MOST_REPEATS))
    return kinds


def in_holdout(unit_hashes: Hashes, share: float) -> NDArray[np.bool_]:
    """A larger share only adds units to the holdout."""
    return np.asarray(holdout_position(unit_hashes) < np.uint64(share * 2.0**64))


def holdout_position(unit_hashes: Hashes) -> Hashes:
    """Units join the holdout from the lowest position up."""
    return mix(unit_hashes ^ _HOLDOUT_SALT)


def mix(values: Hashes) -> Hashes:
    """Scramble 64-bit values one to one (the SplitMix64 finaliser)."""
    mixed = np.array(values, dtype=np.uint64, order="C")
    _mix_in_place(mixed.reshape(-1))
    return mixed


def unmix(hashes: Hashes) -> Hashes:
    """The inverse of `mix`."""
    values = hashes.copy()
    for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        values ^= (values >> np.uint64(shift)) ^ (values >> np.uint64(2 * shift))
        values *= np.uint64(pow(factor, -1, 2**64))
    return values - np.uint64(0x9E3779B97F4A7C15)


def hash_values(column: pd.Series) -> Hashes:
    """Hash what each value means: 123, 123.0, "123" and "00123" agree, as do "North" and " north"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.append(hash_values(column.cat.categories.to_series()), MISSING).take(
            np.asarray(column.cat.codes, np.intp)
        )
    hashes = np.empty(len(column), dtype=np.uint64)
    for start in range(0, len(column), _BLOCK_ROWS):
        hashes[start : start + _BLOCK_ROWS] = _hash_block(column.iloc[start : start + _BLOCK_ROWS])
    return hashes


def _with_copies(
    contents: Hashes, profiles: Sequence[Hashes], arms: Codes, outcomes: NDArray[np.float64], randomized: bool
) -> Hashes:
    """The units of rows without an id. A copy takes the hash that its original has in a table without it."""
    kinds = pd.factorize(contents)[0]
    if (times := multiplicity(kinds)) > 1:
        units = mix(contents + _occurrences(contents) // np.uint64(times))
    else:
        source = originals(kinds, outcomes)
        first = source == np.arange(len(source))
        units = _numbered(contents[first])[(np.cumsum(first) - 1)[source]]
    for hashes in profiles:
        profile = pd.factorize(hashes)[0]
        rows = same_profile(profile, kinds, arms, randomized=randomized)
        units[rows] = pd.Series(mix(contents[rows])).groupby(profile[rows]).transform("min")
    return units


def _numbered(contents: Hashes) -> Hashes:
    return mix(contents + _occurrences(contents))


def _has_repeats(hashes: Hashes) -> bool:
    ordered = np.sort(hashes)
    return bool((ordered[1:] == ordered[:-1]).any())


def _id_texts(ids: pd.Series) -> pa.Array:
    """Ids as trimmed text, with a missing one as empty."""
    texts = pa.chunked_array(pa.array(ids.astype("str"), from_pandas=True)).combine_chunks()
    return pc.utf8_trim_whitespace(texts.fill_null(""))


def _hash_features(frame: pd.DataFrame, features: Sequence[Feature]) -> Hashes:
    hashes = np.zeros(len(frame), dtype=np.uint64)
    names = [feature.name for feature in features]
    given = select(frame, names, optional=names)
    for feature in features:
        if (column := given.get(feature.name)) is None:
            continue
        hashes *= _ODD
        if feature.type == "number":
            # Single precision, so that a fraction survives being printed and parsed again.
            with np.errstate(over="ignore"):
                hashes += as_numbers(column).astype(np.float32).view(np.uint32)
        else:
            hashes += hash_values(as_dates(column) if feature.type == "date" else column)
    return mix(hashes)


def _hash_block(column: pd.Series) -> Hashes:
    if column.dtype.kind == "M":
        whole = as_dates(column).to_numpy().astype("datetime64[s]").view(np.uint64)
    elif column.dtype.kind in "iu":
        whole = column.to_numpy(np.uint64 if column.dtype.kind == "u" else np.int64, na_value=0).view(
            np.uint64
        )
    elif column.dtype.kind in "bfm":
        return _hash_floats(as_numbers(column))
    else:
        return _hash_texts(as_texts(column).fill_null(""))
    return np.where(column.isna(), MISSING, mix(whole))


def _hash_floats(values: NDArray[np.float64]) -> Hashes:
    with np.errstate(invalid="ignore", over="ignore"):
        # Single precision, so that a fraction survives being printed and parsed again.
        fraction = values.astype(np.float32).astype(np.float64).view(np.int64)
        whole = values.astype(np.int64)
    hashes = np.where((whole == values) & (values < 2.0**63), whole, fraction).view(np.uint64)
    _mix_in_place(hashes)
    hashes[np.isnan(values)] = MISSING
    return hashes


def _hash_texts(texts: pa.Array) -> Hashes:
    """A numeral hashes as its number does, a whole one modulo 2**64. Other text hashes by its bytes."""
    if flags(pc.ascii_is_decimal(texts)).all() and pc.max(pc.binary_length(texts)).as_py() < 20:
        return mix(texts.cast(pa.uint64()).to_numpy())
    encoded = texts.dictionary_encode()
    # A file of scores puts an apostrophe before an id that a spreadsheet would run.
    texts = pc.utf8_trim(pc.utf8_lower(pc.utf8_normalize(encoded.dictionary, "NFKD")), " \t\r\n'")
    hashes = _hash_bytes(texts)
    hashes[flags(pc.equal(texts, ""))] = MISSING
    for word, truth in _TRUTH_WORDS.items():
        hashes[flags(pc.equal(texts, word))] = mix(np.array([truth], dtype=np.uint64))
    fraction = matches(texts, _FRACTION)
    hashes[fraction] = _hash_floats(texts.filter(fraction).cast(pa.float64()).to_numpy())
    if (whole := matches(texts, _WHOLE_NUMERAL)).any():
        digits = pc.replace_substring_regex(texts.filter(whole), ",00?$|,", "")
        halves = np.frombuffer(digits.cast(pa.decimal128(38, 0)).buffers()[1], "<u8")
        hashes[whole] = mix(halves[: 2 * whole.sum() : 2])
    return np.asarray(hashes[encoded.indices.to_numpy()])


def _hash_bytes(texts: pa.Array) -> Hashes:
    """Mix each text's length, and then its UTF-8 bytes, eight at a time."""
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    padded = content.to_pybytes() + bytes(8)
    words: Hashes = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one begins at every byte
    lengths = np.diff(edges)
    hashes, rows = mix(lengths.astype(np.uint64)), np.arange(len(texts))
    for start in range(0, lengths.max(), 8):
        rows = rows[lengths[rows] > start]
        surplus_bits = 8 * np.maximum(start + 8 - lengths[rows], 0).astype(np.uint64)
        hashes[rows] = mix(hashes[rows] ^ (words[edges[rows] + start] << surplus_bits))
    return hashes


def _occurrences(hashes: Hashes) -> Hashes:
    """How many equal hashes come before each."""
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    counts = np.zeros(len(hashes), dtype=np.uint64)
    if len(repeated):
        rows = pd.Series(hashes).isin(repeated).to_numpy()
        counts[rows] = pd.Series(hashes[rows]).groupby(hashes[rows], sort=False).cumcount()
    return counts


def _mix_in_place(values: Hashes) -> None:
    for start in range(0, len(values), _BLOCK_ROWS):
        block = values[start : start + _BLOCK_ROWS]
        block += np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            block ^= block >> np.uint64(shift)
            block *= np.uint64(factor)
        block ^= block >> np.uint64(31)
