"""Finding columns by name, whatever the case and spacing of a header."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from liftgate.errors import InputError, listing, require_columns

_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[ _.-](?=[^\W\d_])")  # not between digits: q1_2 is not q12


def header_text(name: object) -> str:
    """A column's name as shown: without a byte-order mark, line breaks or stray spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").split())


def header_key(name: object) -> str:
    """A column's name as compared."""
    return header_text(name).casefold()


def header_order(name: str) -> tuple[str, str]:
    """Sorts columns alike whatever their case, so that neither it nor a file's order changes a result."""
    return header_key(name), name


def locate(
    wanted: Iterable[str], present: Sequence[object], where: str = "the data", optional: Iterable[str] = ()
) -> dict[str, int]:
    """The place of each wanted column. An exact match wins over one that differs in case or spacing.

    Nobody is stopped when an `optional` column is overlooked, so it may also join its words in another way.
    """
    exact, alike = defaultdict(list), defaultdict(list)
    for place, name in enumerate(present):
        exact[str(name)].append(place)
        alike[header_key(name)].append(place)
    found = {name: exact.get(name) or alike.get(header_key(name), []) for name in wanted}
    may_lack = set(optional)
    if lacking := [name for name in found if not found[name] and name in may_lack]:
        spare = defaultdict(list)
        for place in sorted({*range(len(present))}.difference(*found.values())):
            spare[_joined(present[place])].append(place)
        found |= {name: spare[_joined(name)] for name in lacking}
    require_columns((name for name in found if not found[name] and name not in may_lack), present, where)
    if repeated := [name for name in found if len(found[name]) > 1]:
        raise InputError(
            f"More than one column of {where} is called {listing(repeated)}. Rename or remove the repeats."
        )
    return {name: places[0] for name, places in found.items() if places}


def select(frame: pd.DataFrame, wanted: Iterable[str], optional: Iterable[str] = ()) -> dict[str, pd.Series]:
    """The wanted columns of a frame, under the wanted names."""
    headers = _headers(frame)
    places = locate(wanted, headers, optional=optional)
    return {name: frame[headers[place]] for name, place in places.items()}


def with_text_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """Features are matched by name, so names must be text and distinct."""
    names = pd.Index([header_text(name) for name in _headers(frame)])
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"More than one column is called {listing(repeated)}. Rename or remove the repeats.")
    return frame.set_axis(names, axis="columns")


def _joined(name: object) -> str:
    return _BETWEEN_WORDS.sub("", header_key(name))


def _headers(frame: pd.DataFrame) -> list[object]:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame with named columns, not {type(frame).__name__}.")
    return list(frame.columns.tolist())
