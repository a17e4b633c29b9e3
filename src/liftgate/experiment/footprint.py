"""What a model has seen: the units and the rows that it trained on, and so must not be judged on.

With an id or a cluster, their hashes settle it. Without one, a row is known by its values, outcome included,
and a fresh table of few distinct rows matches the training rows by chance. Dropping those matches would
select on the outcome, and count the model's overfit against it. So the table is judged as a whole: either it
overlaps the training rows, or it is another sample and nothing is dropped.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.experiment.copies import Codes
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import Hashes, KeyRule, hash_values, holdout_position, kinds_of, mix
from liftgate.experiment.roles import role_columns
from liftgate.io.headers import select
from liftgate.io.values import as_dates, as_numbers

Mask = NDArray[np.bool_]

_OVERLAP_LEVEL = 0.002  # the chance of taking a fresh table for an overlapping one
_ALTERED_LEVEL = 1e-6  # of a false refusal, for each of the 36 ways in which rows are compared
_ALTERED_SHARE = 0.02  # of the rows that seem new: a few corrected rows do not stop a comparison
_SKETCH_ROWS = 1024  # if 2% of the training rows come back altered, 20 of these do
_COLUMN_SETS = 8  # left out in turn; with more features than this, several go together
_GRIDS = (0, 0.01, 0.1, 1)  # numbers are compared exactly, and rounded to these multiples of their scale
_DROPPED_BITS = np.uint64(24)  # so that subtracting two of a row's hashes gives no cell away
_SKETCH_ARRAYS = ("sketch_rows", "sketch_scales", "sketch_sets", "sketch_views")  # as stored


@dataclass(frozen=True, eq=False)
class Sketch:
    """Hashes of a sample of the training rows that survive rounding, or any change to one feature."""

    rows: Hashes  # their exact hashes
    scales: NDArray[np.float64]  # by key column: the power of ten below its standard deviation, or NaN
    sets: Codes  # by key column: the set that it is left out with; −1 for a role, which never is
    views: Hashes  # ways of comparing × rows


@dataclass(frozen=True, eq=False)
class Footprint:
    """A returning customer's new row is in `seen_units`, and not in `seen_rows`."""

    key: KeyRule
    rows: Hashes  # sorted
    units: Hashes | None  # sorted and distinct; None without an id or a cluster
    sketch: Sketch | None  # format 1 has none

    @classmethod
    def of(cls, data: Experiment) -> Self:
        key, identity = data.key, data.identity
        order = np.argsort(identity.rows)
        # Identical rows count once, here and in the table that they are sought in.
        twins = identity.twins
        distinct = order if twins is None else order[np.unique(twins[order], return_index=True)[1]]
        sample = distinct[:_SKETCH_ROWS]
        frame, roles = data.frame.iloc[sample], role_columns(data.roles)
        scales = np.array([_scale(frame[name]) if name in key.numbers else np.nan for name in key.columns])
        is_feature = np.array([name not in roles for name in key.columns])
        sets = np.where(is_feature, np.cumsum(is_feature) % _COLUMN_SETS, -1)
        sketch = Sketch(identity.rows[sample], scales, sets, np.array([*_views(frame, key, scales, sets)]))
        return cls(
            key, identity.rows[order], np.sort(pd.unique(identity.units)) if key.unit else None, sketch
        )

    @classmethod
    def from_arrays(cls, key: KeyRule, arrays: Mapping[str, NDArray[Any]]) -> Self:
        parts = [arrays[name] for name in _SKETCH_ARRAYS if name in arrays]
        return cls(key, arrays["rows"], arrays.get("units"), Sketch(*parts) if parts else None)

    def arrays(self) -> dict[str, Any]:
        """What a saved model keeps, by stored name."""
        stored: dict[str, Any] = {"rows": self.rows} | ({} if self.units is None else {"units": self.units})
        if sketch := self.sketch:
            parts = (sketch.rows, sketch.scales, sketch.sets, sketch.views)
            stored.update(zip(_SKETCH_ARRAYS, parts, strict=True))
        return stored

    def seen_units(self, data: Experiment, *, same_source: bool = True) -> Mask:
        """The rows of `data` whose unit was trained on.

        With `same_source`, a table that holds every training row is taken to be the one that they came from.
        Without it, that too is tested, since a large fresh table of natural twins also holds them all.
        Raises InputError if the table holds training rows that can no longer be told from the rest.
        """
        if self.units is not None:
            asked = data.identity.units if data.key == self.key else self.key.unit_hashes(data.frame)
            return _among(asked, self.units)
        hashes = self._row_hashes(data)
        seen = _among(hashes, self.rows)
        if data.key.unit is None and data.identity.grouped:
            # Copies upset the counts that could show a coincidence, so every match stands, with its copies.
            seen = _among(data.identity.units, data.identity.units[seen])
        elif seen.any() and not (same_source and seen.sum() == len(self.rows)):
            seen = _overlap(hashes, seen, self.rows)
        if self._altered(data.frame, hashes, ~seen):
            raise InputError(
                "Rows that it trained on are here with some values rounded or changed, and without an id "
                "they cannot be told from new rows.\nUse the export that it trained on, or name an id column."
            )
        return seen

    def seen_rows(self, data: Experiment) -> Mask:
        """The rows of `data` that were themselves trained on. If they were altered, all rows of its units."""
        units = self.seen_units(data)
        if self.units is None:
            return units
        hashes = self._row_hashes(data)
        seen = _among(hashes, self.rows)
        return units if self._altered(data.frame, hashes, units & ~seen) else seen

    def _row_hashes(self, data: Experiment) -> Hashes:
        return data.identity.rows if data.key == self.key else self.key.row_hashes(data.frame)

    def _altered(self, frame: pd.DataFrame, hashes: Hashes, unknown: Mask) -> bool:
        """Whether training rows that are gone resemble the `unknown` rows more than those do each other."""
        from scipy.special import bdtrc

        sketch = self.sketch
        if sketch is None or not unknown.any():
            return False
        gone = ~_among(sketch.rows, hashes[_among(hashes, sketch.rows)])
        if not gone.any():
            return False
        views = _views(frame[unknown], self.key, sketch.scales, sketch.sets)
        exact = next(views)
        gone &= ~_among(sketch.views[0], exact)  # a natural twin stands in for these
        distinct = ~pd.Index(exact).duplicated()
        material = _ALTERED_SHARE * unknown.sum() * len(sketch.rows) / len(self.rows)
        for stored, here in zip(sketch.views[1:], views, strict=True):
            sought = np.unique(stored[gone])
            found = len(np.unique(here[_among(here, sought)]))
            if found <= material:
                continue
            # Good-Turing: a fresh row finds a match here about as often as a row from here does.
            # The 3 is the rule of three, and the doubling allows for populations that differ.
            twins = pd.Index(here[distinct]).duplicated(keep=False).sum()
            by_chance = min(2 * (twins + 3) / distinct.sum(), 1)
            if bdtrc(found - 1, len(sought), by_chance) < _ALTERED_LEVEL:
                return True
        return False


def _among(hashes: Hashes, known: Hashes) -> Mask:
    return np.asarray(pd.Index(hashes).isin(known))


def _scale(column: pd.Series) -> float:
    values = as_numbers(column)
    values = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        spread = values.std() if len(values) else 0
    return float(10 ** np.floor(np.log10(spread))) if 0 < spread < np.inf else 1.0


def _views(frame: pd.DataFrame, key: KeyRule, scales: NDArray[np.float64], sets: Codes) -> Iterator[Hashes]:
    """The rows' hashes on each grid: of all key columns, and then without each set of features."""
    columns = select(frame, key.columns)
    for grid in _GRIDS:
        sums = np.zeros((sets.max() + 2, len(frame)), dtype=np.uint64)  # by set, with the roles last
        for place, name in enumerate(key.columns):
            if grid and name in key.dates:
                cells = hash_values(as_dates(columns[name]).dt.floor("D"))
            elif grid and name in key.numbers:
                cells = hash_values(pd.Series(np.rint(as_numbers(columns[name]) / (grid * scales[place]))))
            else:
                cells = key.cell_hashes(name, columns[name])
            sums[sets[place]] += mix(cells + np.uint64(place))
        total = sums.sum(axis=0)
        yield mix(total) >> _DROPPED_BITS
        for left_out in np.unique(sets[sets >= 0]):
            yield mix(total - sums[left_out]) >> _DROPPED_BITS


def _overlap(hashes: Hashes, matched: Mask, trained: Hashes) -> Mask:
    """The rows that were trained on, of which there are none if the matches are a coincidence."""
    kinds = kinds_of(np.concatenate([hashes, trained]))
    here, there = (np.bincount(part, minlength=kinds.max() + 1) for part in np.split(kinds, [len(hashes)]))
    if not (_begins_with_the_source(hashes, matched, trained) or _too_alike(here, there)):
        return np.zeros(len(hashes), dtype=bool)
    # Identical rows are numbered anew when some are removed, so a kind's count matters, not only its hashes.
    kind = kinds[: len(hashes)]
    order = np.lexsort((~matched, kind))
    place_in_kind = np.empty(len(kind), dtype=np.intp)
    place_in_kind[order] = np.arange(len(kind)) - (np.cumsum(here) - here)[kind[order]]
    return np.asarray(place_in_kind < there[kind])


def _begins_with_the_source(hashes: Hashes, seen: Mask, trained: Hashes) -> bool:
    """Every training row is here, and up to the last of them there is nothing else but their holdout."""
    if seen.sum() < len(trained):
        return False
    end = np.flatnonzero(seen)[-1]
    return bool((holdout_position(hashes[:end][~seen[:end]]) < holdout_position(trained).min()).all())


def _too_alike(here: Codes, there: Codes) -> bool:
    """Whether two tables' counts of each distinct row agree more closely than independent samples' would."""
    from scipy.special import chdtr

    p = there.sum() / (here.sum() + there.sum())
    repeated = here + there > 1
    here, there = here[repeated].astype(float), there[repeated].astype(float)
    # Pairs of identical rows within a table against pairs across the two: zero on average if independent.
    excess = there * (there - 1) * (1 - p) / p + here * (here - 1) * p / (1 - p) - 2 * here * there
    chi_square = len(excess) + (excess / np.sqrt((here + there) * (here + there - 1))).sum()
    return bool(chi_square <= 0 or chdtr(max(len(excess) - 1, 1), chi_square) < _OVERLAP_LEVEL)
