"""Hashes that keep a unit on its side of the holdout, whatever happens to the file.

Models store these hashes, so their values are part of the model format: they must never change.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import require_columns

Hashes = NDArray[np.uint64]

_MISSING = np.uint64(0x9E3779B97F4A7C15)
_HOLDOUT_SALT = np.uint64(0x6C69667467617465)
_TEXT_KEY = "liftgate-holdout"


@dataclass(frozen=True)
class KeyRule:
    """How rows and units are told apart."""

    unit: str | None  # the cluster column, else the id column; without either, a row is a unit
    columns: tuple[str, ...]  # the columns that identify a row, sorted by name

    def row_hashes(self, frame: pd.DataFrame) -> Hashes:
        """One hash per row. Identical rows differ by their occurrence number, so pass the whole table."""
        require_columns(self.columns, list(frame.columns))
        hashes = np.zeros(len(frame), dtype=np.uint64)
        for name in self.columns:
            hashes = mix(hashes ^ hash_values(frame[name]))
        occurrence = pd.Series(hashes).groupby(hashes, sort=False).cumcount()
        return mix(hashes + occurrence.to_numpy(dtype=np.uint64))

    def unit_hashes(self, frame: pd.DataFrame) -> Hashes:
        if self.unit is None:
            return self.row_hashes(frame)
        require_columns([self.unit], list(frame.columns))
        hashes = hash_values(frame[self.unit])
        unnamed = hashes == _MISSING
        return np.where(unnamed, self.row_hashes(frame), hashes) if unnamed.any() else hashes


def in_holdout(unit_hashes: Hashes, share: float) -> NDArray[np.bool_]:
    """A larger share only adds units to the holdout."""
    return np.asarray(holdout_position(unit_hashes) < np.uint64(share * 2.0**64))


def holdout_position(unit_hashes: Hashes) -> Hashes:
    """Units join the holdout from the lowest position up."""
    return mix(unit_hashes ^ _HOLDOUT_SALT)


def mix(values: Hashes) -> Hashes:
    """Scramble 64-bit values one to one (the SplitMix64 finaliser)."""
    mixed: Hashes = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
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
    if pd.api.types.is_datetime64_any_dtype(column):
        return _hash_numbers(column.dt.as_unit("s").astype("int64").where(column.notna()))
    if pd.api.types.is_numeric_dtype(column):
        return _hash_numbers(column)
    codes, distinct = pd.factorize(column)
    return np.append(_hash_texts(pd.Series(distinct).astype("str")), _MISSING)[codes]


def _hash_numbers(column: pd.Series) -> Hashes:
    if pd.api.types.is_float_dtype(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore", over="ignore"):
            whole = values.astype(np.int64)
            # Single precision, so that a fraction survives being printed and parsed again.
            fraction = values.astype(np.float32).astype(np.float64).view(np.int64)
        bits = np.where(whole == values, whole, fraction)
    else:
        bits = column.to_numpy(dtype=np.int64, na_value=0)
    hashes = mix(bits.view(np.uint64))
    hashes[column.isna().to_numpy()] = _MISSING
    return hashes


def _hash_texts(texts: pd.Series) -> Hashes:
    texts = texts.str.strip().str.lower().replace({"true": "1", "yes": "1", "false": "0", "no": "0"})
    if not texts.str.fullmatch(r"[1-9][0-9]*").all():
        texts = texts.str.replace(r"^(?:\+|(-))?0*([0-9]+)(?:\.0*)?$", r"\1\2", regex=True)
    whole = texts.str.fullmatch(r"-?[0-9]{1,18}").to_numpy()
    if not whole.all():
        # Among numbers of 19 digits, text order is numeric order.
        whole = whole | (texts.str.fullmatch(r"[0-9]{19}") & (texts <= str(2**63 - 1))).to_numpy()
    hashes = np.full(len(texts), _MISSING)
    hashes[whole] = _hash_numbers(texts[whole].astype("int64[pyarrow]"))
    if not whole.all():
        fraction = texts.str.fullmatch(r"-?[0-9]{0,7}\.[0-9]+").to_numpy()
        hashes[fraction] = _hash_numbers(texts[fraction].astype("float64"))
        words = ~whole & ~fraction & (texts != "").to_numpy()
        hashes[words] = pd.util.hash_array(
            texts[words].to_numpy(object), hash_key=_TEXT_KEY, categorize=False
        )
    return hashes
