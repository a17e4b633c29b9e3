"""Text as numbers: 1234.5, 1.234,5, $1,234.50, (12), 12% and yes or no."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.io.cells import (
    NO_TEXT,
    BadValueError,
    Conventions,
    cast_all,
    distinct_texts,
    flags,
    matches,
    may_contain,
    setting,
    tidy,
)
from liftgate.io.headers import header_key
from liftgate.params.data import Reading

YES = ("yes", "y", "true", "t", "是")
NO = ("no", "n", "false", "f", "否")
# A mark that cannot separate thousands: it is not between one to three digits and three more.
_PLAIN_FRACTION = r"-?(\d+[{0}](\d\d?|\d{{4,}})|(0|\d{{4,}})[{0}]\d+)"
_PROOF_ROWS = 500  # a column of fractions nearly always proves its mark this early
_WITH_UNIT = r"^-?[0-9][0-9.,]* ?(?P<unit>[\pL°][^0-9]{0,11}?)s?$"
_DECORATED = (
    r"^(?P<before>[(+-]?) ?(?:\p{Sc} ?)?(?P<sign>[(+-]?)(?P<digits>[0-9.,' ]*[0-9][.,]?)"
    r"(?P<exponent>e[+-]?[0-9]+)? ?(?P<unit>[%\p{Sc}]?)(?P<after>[)-]?)$"
)


class NumberReadings(NamedTuple):
    """What texts mean under each decimal mark: NaN where they are no number under it."""

    point: NDArray[np.float64]
    comma: NDArray[np.float64]
    truth: NDArray[np.bool_]  # a word for yes or no
    word: NDArray[np.bool_]  # neither a number, yes, no nor missing


class NumberReader:
    """Reads one table's numbers, batch by batch, and remembers the decimal marks that it has seen.

    1.234 and 1,234 follow the pinned mark. Where there is none it is inferred: from the rest of the column,
    else the setting, else the other columns. Failing those, 1.234 has a decimal point if the `separator`
    of cells is a comma, and anything else is refused.
    """

    def __init__(self, reading: Reading, separator: str = ",", *, strict: bool = False) -> None:
        self._reading, self._separator = reading, separator
        self._pins = {header_key(name): mark for name, mark in (reading.decimal_marks or {}).items()}
        self._marks = Conventions(self._pinned, strict=strict)
        self._with_commas: set[str] = set()

    def marks(self, names: Iterable[str], *, borrowed: bool) -> dict[str, str]:
        """The marks to pin, with "" for plain numbers, which need no entry.

        They are those that the columns showed, or if `borrowed`, the table's for every column.
        """
        semicolons = self._separator == ";"
        usual = self._reading.decimal or self._marks.shared() or ("," if semicolons else ".")
        shown = self._marks.by_column
        marks = {name: usual if borrowed else shown[name] for name in names if borrowed or name in shown}
        if semicolons or self._reading.decimal:
            return marks
        return {n: mark if mark == "," or n in self._with_commas else "" for n, mark in marks.items()}

    def _pinned(self, name: str) -> str | None:
        if self._reading.decimal_marks is None:
            return None
        # Semicolons come from a spreadsheet that may have rewritten plain numbers with decimal commas.
        plain = None if self._separator == ";" else "."
        return self._pins.get(header_key(name)) or self._reading.decimal or plain

    def read(self, name: str, texts: pa.Array, *, last_try: bool = True) -> NDArray[np.float64]:
        """Until the `last_try`, other columns may still be unread, so nothing is concluded from them."""
        return without_codes(self._read(name, texts, last_try), self._reading)

    def _read(self, name: str, texts: pa.Array, last_try: bool) -> NDArray[np.float64]:
        if not self._reading.missing and (plain := self._read_plain(name, texts)) is not None:
            return plain
        texts = without_unit(tidy(texts, self._reading.missing), name, self._reading)
        if (plain := self._read_plain(name, texts)) is not None:
            return plain
        places, distinct = distinct_texts(texts)
        found = NumberReadings._make(part[places] for part in interpret(distinct))
        _refuse_words(found)
        self._learn_mark(name, found)
        unclear = (found.point < found.comma) | (found.point > found.comma)
        if unclear.any():
            self._settle_mark(name, texts, unclear, last_try)
        if may_contain(texts, ","):
            self._with_commas.add(name)
        return found.comma if self._marks.by_column.get(name) == "," else found.point

    def _read_plain(self, name: str, texts: pa.Array) -> NDArray[np.float64] | None:
        """The quick way, for bare digits whose mark is not in doubt."""
        known = self._marks.by_column
        if name not in known and (may_contain(texts, ".") or may_contain(texts, ",")):
            for mark in ".,":
                if (proofs := matches(texts[:_PROOF_ROWS], _PLAIN_FRACTION.format(mark))).any():
                    self._marks.learn(name, {mark: proofs})
                    break
            else:
                return None
        if self._marks.conflicts(name):
            return None
        if known.get(name) == ",":
            if may_contain(texts, "."):
                return None
            texts = pc.replace_substring(texts, ",", ".")
        return cast_all(texts, pa.float64())

    def _learn_mark(self, name: str, found: NumberReadings) -> None:
        by_point, by_comma = ~np.isnan(found.point), ~np.isnan(found.comma)
        row = self._marks.learn(name, {".": by_point & ~by_comma, ",": by_comma & ~by_point})
        if row is not None:
            raise BadValueError(
                row, "has another decimal mark than the rest", "Write the whole column one way."
            )

    def _settle_mark(self, name: str, texts: pa.Array, unclear: NDArray[np.bool_], last_try: bool) -> None:
        if self._marks.conflicts(name):
            raise BadValueError(
                int(unclear.argmax()),
                "could mean two things, as other values have another decimal mark than the training data",
                "Write numbers as they were in training, or name this file's mark with --decimal MARK.",
            )
        if name in self._marks.by_column:
            return
        with_comma = unclear & flags(pc.match_substring(texts, ","))
        usual = "." if self._separator == "," and not with_comma.any() else None
        if not (last_try and self._marks.settle(name, self._reading.decimal, usual)):
            raise BadValueError(
                int((with_comma if with_comma.any() else unclear).argmax()),
                "could have a decimal mark or a thousands separator",
                f"Name the decimal mark, '.' or ',', with {setting('decimal', 'MARK')}.",
                ambiguous=True,
            )


def shared_unit(texts: pa.Array) -> str | None:
    """The unit that follows the number in every one of these tidied texts, as in 72 kg, 1 day and 2 days."""
    parts = pc.extract_regex(texts.drop_null(), _WITH_UNIT)
    units = [] if parts.null_count else parts.field("unit").unique().to_pylist()
    return str(units[0]) if len(units) == 1 else None


def without_unit(texts: pa.Array, name: str, reading: Reading) -> pa.Array:
    """Only the pinned unit goes, so that 160 lb is never taken for as many kilograms."""
    for column, unit in reading.units.items():
        if header_key(column) == header_key(name):
            spelled = re.escape(tidy(pa.array([unit]))[0].as_py() or "")
            return pc.replace_substring_regex(texts, rf"([0-9]) ?{spelled}s?$", r"\1")
    return texts


def without_codes(numbers: NDArray[np.float64], reading: Reading) -> NDArray[np.float64]:
    """NaN for a number that stands for a missing one, such as -999."""
    if not reading.missing:
        return numbers
    return np.where(np.isin(numbers, pd.to_numeric(list(reading.missing), errors="coerce")), np.nan, numbers)


def interpret(texts: pa.Array) -> NumberReadings:
    """Every way to read tidied texts."""
    parts = pc.extract_regex(
        pc.replace_substring(pc.replace_substring(texts, "−", "-"), "’", "'"), _DECORATED
    )
    before, sign, digits, exponent, unit, after = parts.flatten()
    signs = pc.binary_join_element_wise(before, sign, "|", after, "")
    negative = flags(pc.is_in(signs, pa.array(["-|", "|-", "(|)"])))
    positive = flags(pc.is_in(signs, pa.array(["|", "+|"])))
    scale = np.select([negative, positive], [-1.0, 1.0], np.nan)
    scale[flags(pc.equal(unit, "%"))] *= 100
    point, comma = (_under_mark(digits, exponent, *marks) / scale for marks in (".,", ",."))
    yes, no = (flags(pc.is_in(texts, pa.array(words))) for words in (YES, NO))
    infinite, below = matches(texts, r"\+?inf(inity)?"), matches(texts, "-inf(inity)?")
    for rows, value in ((yes, 1.0), (no, 0.0), (infinite, np.inf), (below, -np.inf)):
        point[rows] = comma[rows] = value
    return NumberReadings(point, comma, yes | no, flags(texts.is_valid()) & np.isnan(point) & np.isnan(comma))


def _under_mark(digits: pa.Array, exponent: pa.Array, mark: str, separator: str) -> NDArray[np.float64]:
    gap = f"[{separator}' ]"
    grouped = (
        f"[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+|[1-9][0-9]?({gap}[0-9]{{2}})+{gap}[0-9]{{3}}"  # or in lakhs
    )
    valid = matches(digits, f"({grouped}|[0-9]*)([{mark}][0-9]*)?")
    valid &= ~(flags(pc.not_equal(exponent, "")) & flags(pc.match_substring(digits, separator)))
    bare = pc.if_else(valid, digits, NO_TEXT)
    for old, new in ((separator, ""), ("'", ""), (" ", ""), (",", ".")):
        if may_contain(bare, old):
            bare = pc.replace_substring(bare, old, new)
    numbers = pc.binary_join_element_wise(bare, exponent, "").cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _refuse_words(found: NumberReadings) -> None:
    # Among amounts, a stray "y" is a slip and not a 1.
    other_numbers = (~np.isin(found.point, (0, 1)) & ~(np.isnan(found.point) & np.isnan(found.comma))).any()
    strays = found.word | found.truth if other_numbers and not found.word.any() else found.word
    if strays.any():
        raise BadValueError(
            int(strays.argmax()),
            "is not a number, nor yes or no" if found.word.any() else "is a word among numbers",
            f"Correct it, or if it stands for a missing value say so with {setting('missing', 'WORD')}.",
        )
