"""What the readers of numbers and dates share: tidy text, missing-value words and errors."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from liftgate.errors import InputError

# For numbers and dates only: None and NA are real labels.
MISSING_WORDS = (
    *("", "-", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>"),
    *("nan", "-nan", "nat", "null", "(null)", "[null]", "none", r"\n"),
)
# What read_csv takes for empty cells.
PANDAS_GAPS = ("na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none")
# What databases, R, pandas and people write for a missing id. The case counts, as Na and Nan are surnames.
NULL_WORDS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "Null", "null", "None", r"\N"),
    *("(null)", "(NULL)", "[NULL]", "-", "–", "—", ".", "?"),
)
NO_TEXT = pa.scalar(None, pa.string())


class CellError(InputError):
    """Input that cannot be read. The message quotes the file, so only `public` may be stored or sent."""

    def __init__(
        self, message: str, public: str = "The data cannot be read.", column: str | None = None
    ) -> None:
        super().__init__(message)
        self.public, self.column = public, column


class BadValueError(Exception):
    """A value that cannot be read, before it is known which line and column it came from."""

    def __init__(self, row: int, problem: str, remedy: str, *, ambiguous: bool = False) -> None:
        super().__init__(row, problem, remedy)
        self.row, self.problem, self.remedy = row, problem, remedy
        self.ambiguous = ambiguous  # another column of the file may yet settle it


class Conventions:
    """Which of two ways of writing each column of one table follows, and which way is pinned for it."""

    def __init__(self, pinned: Callable[[str], str | None], *, strict: bool) -> None:
        self.by_column: dict[str, str] = {}
        self._pinned, self._strict = pinned, strict
        self._disproved: set[str] = set()  # pinned ways that some column of this table does not follow

    def learn(self, name: str, proofs: dict[str, NDArray[np.bool_]]) -> int | None:
        """Note which rows can be read only one way. Returns the first that contradicts the column."""
        firsts = {way: int(rows.argmax()) for way, rows in proofs.items() if rows.any()}
        for way in sorted(firsts, key=firsts.__getitem__):
            if self.by_column.setdefault(name, way) != way:
                return firsts[way]
            if (pinned := self._pinned(name)) and pinned != way:
                self._disproved.add(pinned)
        return None

    def settle(self, name: str, declared: str | None = None, usual: str | None = None) -> str | None:
        """The way of a column that proved none.

        It is the pinned way unless the table disproves that, else the `declared` one, else that of the
        other columns if they agree, or the `usual` one if they show none.
        """
        pinned = self._pinned(name)
        way = pinned if pinned and pinned not in self._disproved else declared or self.shared(usual)
        return way and self.by_column.setdefault(name, way)

    def shared(self, usual: str | None = None) -> str | None:
        ways: set[str | None] = {*self.by_column.values()} or {usual}
        return ways.pop() if len(ways) == 1 else None

    def conflicts(self, name: str) -> bool:
        """Whether the column's ambiguous cells must be refused, as alone they would mean something else."""
        pinned = self._pinned(name)
        return self._strict and pinned in self._disproved and self.by_column.get(name) != pinned


def setting(name: str, example: str) -> str:
    """How to give a reading setting, both on the command line and in a project."""
    return f"--{name.replace('_', '-')} {example} (data.{name} in params.yaml)"


def tidy(texts: pa.Array, missing: Iterable[str] = ()) -> pa.Array:
    """Trimmed, in lower case, with ordinary digits and spaces, and null for a missing-value word."""
    texts = _plain(texts)
    words = _plain(pa.array([*MISSING_WORDS, *missing], pa.string()))
    return pc.if_else(pc.is_in(texts, words), NO_TEXT, texts)


def distinct_texts(texts: pa.Array) -> tuple[NDArray[np.intp], pa.Array]:
    """Each row's place among the distinct texts, of which null may be one, and those texts."""
    encoded = pc.dictionary_encode(texts, null_encoding="encode")
    return encoded.indices.to_numpy(), encoded.dictionary


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Which texts are `pattern` from end to end."""
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def flags(truths: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))


def may_contain(texts: pa.Array, character: str) -> bool:
    """False only if no text has the character. Far quicker than looking at each text."""
    data = texts.buffers()[2]
    return data is not None and character.encode() in data.to_pybytes()


def cast_all(texts: pa.Array, to: pa.DataType) -> NDArray[Any] | None:
    """The texts as Arrow's strict parser reads them, or None if it cannot read every one."""
    try:
        texts[:200].cast(to)  # a failing cast is slow, and still goes through every value
        return np.asarray(texts.cast(to).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _plain(texts: pa.Array) -> pa.Array:
    if may_contain(texts, "'"):  # files that are written for spreadsheets have one before a cell such as -1,5
        texts = pc.replace_substring_regex(texts, "^'([-+])", r"\1")
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        return pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC")))
    return pc.ascii_lower(pc.ascii_trim_whitespace(texts))
