"""Each scored unit's outcome, from an export that may list a unit once, many times or never."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from liftgate.errors import InputError
from liftgate.evaluation.aipw import Codes, Floats, Mask
from liftgate.experiment.identity import MISSING, doubtful_ids, hash_values, number_ids
from liftgate.io.values import without_null_words

_FEW_REPEATS = 5  # ids; so few may each have ordered the same thing twice


@dataclass(frozen=True)
class Join:
    """Units are numbered from 0 in the order of the scores. A blank or unknown id is −1."""

    units: Codes  # of each row of the scores
    listed: Codes  # of each row of the export

    @classmethod
    def of(cls, ids: pd.Series, listed: pd.Series) -> Self:
        """Ids match by what they mean, as 7 and 007 do, unless either table tells such ids apart."""
        ids = without_null_words(ids)
        hashes = np.concatenate([[MISSING], hash_values(ids), hash_values(listed)])
        loose = cls._numbered(pd.factorize(hashes, size_hint=len(ids))[0][1:] - 1, len(ids))
        if not (_tells_apart(ids, loose.units) or _tells_apart(listed, loose.listed)):
            return loose
        exact = cls._numbered(number_ids(pd.concat([ids.astype("str"), listed.astype("str")])), len(ids))
        near = (loose.listed >= 0) & (exact.listed < 0)
        alike = ids[np.isin(loose.units, loose.listed[near])]
        if near.any() and doubtful_ids(pd.concat([alike.astype("str"), listed[near].astype("str")])):
            raise InputError(
                f"{near.sum():,} rows of the outcomes have a scored {ids.name!r} but for its case or leading "
                "zeros, and other ids differ in just that. Export the ids as text, as they were scored."
            )
        return exact

    @classmethod
    def _numbered(cls, codes: Codes, scored: int) -> Self:
        units, listed = codes[:scored], codes[scored:]
        return cls(units, np.where(listed > units.max(), -1, listed))

    @cached_property
    def counts(self) -> Codes:
        """Each unit's rows in the export."""
        return np.bincount(self.listed + 1, minlength=self.units.max() + 2)[1:]

    def one_row_each(self, preferred: Mask) -> Mask:
        """One row of the scores for each unit, a `preferred` one if it has any."""
        if self.units.max() + 1 == len(self.units):
            return np.ones(len(self.units), dtype=bool)
        order = np.argsort(~preferred, kind="stable")
        first = np.zeros(len(order), dtype=bool)
        first[order] = ~pd.Index(self.units[order]).duplicated()
        return first & (self.units >= 0)

    def totals(
        self, columns: Mapping[str, Floats], binary: Mapping[str, bool | None], *, zero: bool
    ) -> dict[str, Floats]:
        """By row of the scores, with NaN where it is unknown. With `zero`, an absent unit had nothing."""
        totals = {}
        for name, values in columns.items():
            if zero and np.isnan(values).any() and not (values == 0).any():
                # As an outer join leaves them. Among buyers alone, an empty cell is a lost amount.
                explained = self.counts.all() | ~np.isnan(list(columns.values())).all(axis=0)
                values = np.where(np.isnan(values) & explained, 0, values)
            total = self._total(name, values, binary.get(name))
            if not zero:
                total[self.counts == 0] = np.nan
            totals[name] = np.append(total, np.nan)[self.units]
        return totals

    def _total(self, name: str, values: Floats, binary: bool | None) -> Floats:
        """Amounts add up. Yes or no is yes if any row says so."""
        if np.isinf(values).any():
            raise InputError(f"{name!r} is infinite in {np.isinf(values).sum():,} rows. Correct them.")
        others = ((values > 0) | (values < 0)) & (values != 1) & (self.listed >= 0)
        if binary and others.any():
            raise InputError(
                f"The model's {name!r} is yes or no, but {others.sum():,} rows of the outcomes hold other "
                "numbers. Export it as 1 and 0."
            )
        total = np.bincount(self.listed + 1, values, len(self.counts) + 1)[1:].astype(np.float64, copy=False)
        if binary is not False and not others.any():
            return np.minimum(total, 1)
        if self.counts.max() > 1:
            self._refuse_copies(name, values, total)
        return total

    def _refuse_copies(self, name: str, values: Floats, total: Floats) -> None:
        """A customer's total on each of their rows, or a file appended twice, would be counted many times."""
        counts, last = self.counts, np.zeros(len(total) + 1)
        last[self.listed] = values
        buyers = (total > 0) | (total < 0)
        several = buyers & (counts > 1)
        same = np.count_nonzero(np.isclose(total[several], (last[:-1] * counts)[several]))
        if same < _FEW_REPEATS or 2 * same <= several.sum():
            return
        prices = pd.Series(last[:-1][buyers]).value_counts(normalize=True).to_numpy()
        if prices @ prices < 1 / 4 or (several == buyers).all():  # with few prices, equal orders are usual
            raise InputError(
                f"{same:,} ids have the same {name!r} on each of their rows, so those may be copies and not "
                "orders to add up. Export one row for each id, with its total."
            )


def _tells_apart(ids: pd.Series, codes: Codes) -> bool:
    """Whether ids that share a number are not surely one customer."""
    counts = np.bincount(codes + 1)
    counts[0] = 0
    if counts.max() < 2:
        return False
    return bool(number_ids(ids[(counts > 1)[codes + 1]]).max() + 1 > np.count_nonzero(counts > 1))
