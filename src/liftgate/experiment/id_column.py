"""Finding the column that names the unit, where the user has named none."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from liftgate.errors import InputError
from liftgate.experiment.columns import SAMPLE_ROWS, name_words
from liftgate.io.values import label_codes

# In order of preference. An order, a session or a row is no unit: a customer has several.
_PEOPLE = (
    *("customer", "cust", "client", "member", "user", "subscriber", "patient", "person", "contact"),
    *("shopper", "donor", "student", "voter", "player", "lead", "account", "visitor", "household", "device"),
)
# Alone, each of these could name a feature, so it counts only as in loyalty_id or card_number.
_UNITS_IF_MARKED = (
    *("recipient", "consumer", "buyer", "guest", "profile", "party", "crm", "loyalty", "card"),
)
_UNITS = (*_PEOPLE, *_UNITS_IF_MARKED)
_ID_WORDS = {"id", "uid", "uuid", "guid", "编号"}
_SERIAL_WORDS = {"key", "no", "nr", "num", "number", "ref", "code", "hash"}
_SOMEONE_ELSE = {"referrer", "referring", "parent", "agent", "manager", "owner", "sales", "by", "has", "is"}
_ADDRESSES = {"email", "e mail", "email address", "e mail address", "email adresse", "e mail adresse"}
_PHONES = {"msisdn", "phone", "phone number", "mobile number", "mobile phone"}
_HASH_WORDS = {"hash", "hashed", "sha", "sha1", "sha256", "md5"}
_FEWEST_IDS = 20  # a column with no more values than this may as well be a category
_MOST_ROWS_EACH = 100  # on average: more is a branch or a plan, whatever its name
_RESEMBLANCE = 0.25  # more often than other rows, the rows of one customer agree in some column


def id_candidates(names: Iterable[str]) -> list[str]:
    """The names that could be the unit's id, the likeliest first."""
    ranked = [(rank, name) for name in names if (rank := _rank(_words(name))) is not None]
    return [name for _, name in sorted(ranked)]


def find_id(frame: pd.DataFrame, names: Iterable[str]) -> str | None:
    """Which of `names`, the columns without a role, is the unit's id."""
    sample = frame.iloc[:SAMPLE_ROWS][list(names)]
    return next((name for name in id_candidates(sample.columns) if _holds_ids(sample, name)), None)


def _words(name: str) -> list[str]:
    """Without a length or a version, as in Salesforce's "Contact ID (18)"."""
    return name_words(re.sub(r"\(\d+[^)]*\)", " ", name.lower() if name.isupper() else name))


def _rank(words: list[str]) -> tuple[int, int] | None:
    """customer_id comes before crm_customer_id, then user_id, a bare id, an e-mail and a phone."""
    stem = [word for word in words if word not in _ID_WORDS | _SERIAL_WORDS]
    plain = " ".join(word for word in words if word not in _HASH_WORDS)
    if plain in _ADDRESSES | _PHONES:
        return len(_UNITS) + 1, int(plain in _PHONES)
    if not stem:
        return (len(_UNITS), 0) if _ID_WORDS & {*words} else None
    marked = words[-1] != stem[-1] or words[0] in {*_ID_WORDS, "number"}
    bare = len(words) == 1 and stem[-1] in _PEOPLE
    if stem[-1] in _UNITS and (marked or bare) and not _SOMEONE_ELSE & {*stem}:
        return _UNITS.index(stem[-1]), len(stem) if marked else len(_UNITS)
    return None


def _holds_ids(sample: pd.DataFrame, name: str) -> bool:
    try:
        codes, labels = label_codes(sample[name])
    except InputError:  # lists or objects
        return False
    if len(labels) <= max(_FEWEST_IDS, (codes >= 0).sum() / _MOST_ROWS_EACH):
        return False
    words, numbers = _words(name), pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(float)
    if " ".join(words) in _ADDRESSES:
        return bool(np.mean(["@" in label for label in labels]) > 0.5)
    numeric = not np.isnan(numbers).any()
    if numeric and (numbers % 1 != 0).any():
        return False
    if not _ID_WORDS & {*words}:  # account_code may be a kind of account, and contact_no a count
        return 2 * len(labels) > len(codes) or _recur(sample, name)
    if not numeric or {*words} & {*_UNITS}:
        return True
    # A bare id that counts the rows from 0 or 1 starts again in the next export, and names nobody.
    counts_rows = numbers.min() in (0, 1) and np.mean(np.diff(numbers[codes[codes >= 0]]) == 1) > 0.9
    return not counts_rows or _recur(sample, name)


def _recur(sample: pd.DataFrame, name: str) -> bool:
    """Whether rows that share a value of `name` look like one customer coming back."""
    codes = pd.factorize(sample[name], use_na_sentinel=False)[0]
    earlier = np.unique(codes, return_index=True)[1][codes]
    later = np.flatnonzero(earlier != np.arange(len(codes)))
    if len(later) <= _FEWEST_IDS:
        return False
    own = earlier[later]
    others = np.random.default_rng(0).permutation(own)
    columns = (pd.factorize(sample[other].astype("str"))[0] for other in sample.columns.drop(name))
    return any(np.mean(v[later] == v[own]) - np.mean(v[later] == v[others]) > _RESEMBLANCE for v in columns)
