"""Periods within a campaign that had different splits, as when a treatment is ramped up.

Pooling them would take any change of the base rate for an effect.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.experiment.arms import count_arms
from liftgate.experiment.columns import SAMPLE_ROWS, judge
from liftgate.experiment.experiment import Experiment
from liftgate.io import dates, numbers
from liftgate.io.cells import distinct_texts, tidy
from liftgate.io.values import as_dates, as_numbers, as_texts
from liftgate.params.data import Reading

Codes = NDArray[np.intp]
Floats = NDArray[np.float64]

_READING = Reading()
_FIRST_LEVEL = 0.001  # as for the checks: at most this share of constant splits is cut at all
_LATER_LEVEL = 0.05  # once the split is known to move, a needless cut costs little and a missed one biases
_PLACES = 128  # tried at first, so that every stretch between two of them can be tried too
_EQUAL_PARTS = (2, 8, 32)  # of a campaign: few show a slow drift best, and many a short burst
_LEAST_ROWS = 30  # in a period: fewer could not give the arms' shares
_GLANCE = 100  # rows, which spare ids that are no numbers the parsers
_MOST_SLIPS = 0.1  # of the rows; a column with more unreadable cells holds something else
_SERIAL = re.compile(r"([^\W\d]+[-#]?)\d+")
_RUN = 8  # neighbouring rows, whose likeness shows that a table was sorted
# The share of variance between such runs, from which a column is taken to follow the arm or the outcome.
# A ramp from 5% to 95% treated gives 0.83, and a base rate that moves by two standard deviations 0.53.
_SORTED_BY_ARM, _SORTED_BY_OUTCOME = 0.9, 0.75


def find_periods(
    data: Experiment, campaign: Codes, strata: Codes, usable: NDArray[np.bool_]
) -> tuple[Codes, tuple[str, ...]]:
    """Each row's period within its campaign, and the columns that gave a cut. Only `usable` rows are cut.

    `strata` are the declared ones, which may each have a split of their own.
    """
    periods, cut_by = np.zeros(len(data), dtype=np.intp), {}
    orders = dict(_orders(data)) if usable.any() else {}
    if not orders:
        return periods, ()
    places = np.flatnonzero(usable)
    places = places[np.argsort(campaign[places], kind="stable")]
    parts = np.split(places, np.flatnonzero(np.diff(campaign[places])) + 1)
    level = _FIRST_LEVEL / len(parts) / len(orders)
    for rows in (part for part in parts if len(part) >= 2 * _LEAST_ROWS):
        for name, order in orders.items():
            times = order[rows]
            if data.roles.strata and not _moves_within(strata[rows], times, data.w[rows], level):
                continue
            if starts := _period_starts(data, rows, times, level):
                periods[rows] = np.where(np.isnan(times), 0, 1 + np.searchsorted(starts, times, "right"))
                cut_by[name] = True
                break
    return periods, tuple(cut_by)


def may_give_order(column: pd.Series, reading: Reading = _READING) -> bool:
    """Whether a column that is no feature holds dates, or numbers that measure nothing, such as a counter."""
    head = _without_prefix(column.iloc[:SAMPLE_ROWS])
    unnamed = head.rename("")  # by its name, order_id would be a category
    kind = "date" if head.dtype.kind == "M" else judge(unnamed, reading, dated=True, chosen=True).type
    return kind == "date" or (kind == "number" and judge(head, reading, dated=True).type is None)


def as_order(column: pd.Series, reading: Reading = _READING) -> pd.Series | None:
    """The column as numbers or as dates; None if it cannot be read as either."""
    column = _without_prefix(column)
    for mend in (False, True):
        for parse in (as_dates,) if column.dtype.kind == "M" else (as_numbers, as_dates):
            with suppress(InputError):
                cells = _without_slips(column, reading, parse is as_dates) if mend else column
                return pd.Series(parse(cells, reading), column.index, name=column.name)
    return None


def _without_slips(column: pd.Series, reading: Reading, of_dates: bool) -> pd.Series:
    """With a gap for each of a few cells such as "tbc", which must not hide the order of all the rest."""
    places, texts = distinct_texts(as_texts(column))
    if of_dates:
        found = dates.interpret(texts, reading)
        slips = (found.word | found.short_year)[places]
    else:
        slips = numbers.interpret(tidy(texts, reading.missing)).word[places]
    return column.mask(slips) if slips.sum() <= _MOST_SLIPS * len(slips) else column


def _without_prefix(column: pd.Series) -> pd.Series:
    """A serial such as S-000123 as its number. Any other column as it is."""
    head = [str(value) for value in column.iloc[:_GLANCE].dropna()]
    prefixes = {found and found[1] for found in map(_SERIAL.fullmatch, head)}
    if len(prefixes) != 1 or not (prefix := prefixes.pop()):
        return column
    return column.astype("str").str.removeprefix(prefix)


def _orders(data: Experiment) -> Iterator[tuple[str, Floats]]:
    """What may give the order of assignment: the date, and dates or counters that are no feature."""
    roles, frame = data.roles, data.frame
    unnamed = [name for name in sorted(data.left_out) if name in frame and may_give_order(frame[name])]
    if roles.id and as_order(frame[roles.id].iloc[:_GLANCE]) is not None:
        unnamed.append(roles.id)
    unnamed = [name for name in unnamed if name not in roles.exclude]
    for name in dict.fromkeys(filter(None, [roles.date, *unnamed])):
        if (order := as_order(frame[name])) is not None:
            times = order.to_numpy()
            if times.dtype.kind == "M":
                times = np.where(np.isnat(times), np.nan, times.astype("datetime64[s]").astype(np.int64))
            yield name, times


def _period_starts(data: Experiment, rows: Codes, times: Floats, level: float) -> list[float]:
    """The times at which the split changes among `rows`."""
    dated = ~np.isnan(times)
    rows, times = rows[dated], times[dated]
    if data.identity.grouped and len(rows):
        rows, times = _one_row_per_draw(data, rows, times)
    if len(rows) < 2 * _LEAST_ROWS:
        return []
    place, distinct = _ranks(times)
    counts = count_arms(place, data.w[rows], len(data.arms))
    before = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(axis=0)])[:, counts.any(axis=0)]
    cuts = _cuts(before, level) if before.shape[1] > 1 else []
    if not cuts:
        return []
    # A counter in a table that was sorted afterwards, or the date of a purchase, says nothing of assignment.
    runs, y = (before.sum(axis=1).astype(np.intp) // _RUN)[place], data.y[rows]
    if any(_share_between(runs, data.w[rows] == arm) > _SORTED_BY_ARM for arm in range(len(data.arms))):
        return []
    middle = np.nanmedian(y)
    if max(_share_between(runs, y > middle), _share_between(runs, y < middle)) > _SORTED_BY_OUTCOME:
        return []
    return sorted(distinct[cuts].tolist())


def _moves_within(strata: Codes, times: Floats, w: Codes, level: float) -> bool:
    """Whether the split moves with time by more than the mix of strata explains (Pearson's χ²)."""
    from scipy.special import chdtri

    arms = int(w.max()) + 1
    counts = count_arms(strata, w, arms)
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[strata]
    rank = np.searchsorted(np.sort(times), times)
    for parts in _EQUAL_PARTS:
        part = rank * parts // len(rank)
        seen = count_arms(part, w, arms)
        expected = np.column_stack([np.bincount(part, of_arm) for of_arm in shares.T])
        misfit = (np.square(seen - expected) / np.maximum(expected, 1e-12)).sum()
        freedom = (np.count_nonzero(seen.any(axis=1)) - 1) * (np.count_nonzero(seen.any(axis=0)) - 1)
        if freedom and misfit > chdtri(freedom, level / len(_EQUAL_PARTS)):
            return True
    return False


def _ranks(times: Floats) -> tuple[Codes, Floats]:
    """Each time's place among the distinct times, and those in order."""
    if (np.diff(times) > 0).all():
        return np.arange(len(times)), times
    place, distinct = pd.factorize(times, sort=True)
    return place, distinct


def _one_row_per_draw(data: Experiment, rows: Codes, times: Floats) -> tuple[Codes, Floats]:
    """Where whole clusters got one arm, each counts once, at its first time."""
    groups = data.groups[rows]
    order = np.lexsort((data.row_hashes[rows], times, groups))
    first = np.append(True, np.diff(groups[order]) != 0)
    mixed = (np.diff(data.w[rows[order]]) != 0)[~first[1:]]
    # Neighbours in a cluster differ in arm this often if their arms are drawn apart.
    independent = 1 - np.square(np.bincount(data.w[rows]) / len(rows)).sum()
    if not len(mixed) or mixed.mean() > independent / 2:
        return rows, times
    return rows[order[first]], times[order[first]]


def _cuts(before: Floats, level: float) -> list[int]:
    """Binary segmentation by the likelihood ratio. `before` counts each arm's rows before each place."""
    from scipy.special import chdtri

    rows = before.sum(axis=1)
    places = np.unique(np.searchsorted(rows, np.linspace(0, rows[-1], _PLACES + 1)))
    first, last = (places[index] for index in np.triu_indices(len(places), 1))
    # Half of the level goes to single changes, and half to stretches that differ from both sides.
    for starts, stops in ((np.zeros_like(places), places), (first, last)):
        deviance = _deviance(before[stops] - before[starts], before[-1])
        best = int(deviance.argmax())
        if deviance[best] > chdtri(before.shape[1] - 1, level / 2 / len(starts)):
            break
    else:
        return []
    start, stop = int(starts[best]), int(stops[best])
    near = np.arange(*places[np.clip(np.searchsorted(places, stop) + np.array([-1, 1]), 0, len(places) - 1)])
    cut = int(near[_deviance(before[near] - before[start], before[-1] - before[start]).argmax()])
    if min(rows[cut], rows[-1] - rows[cut]) < _LEAST_ROWS:
        return []
    later = _cuts(before[cut:] - before[cut], _LATER_LEVEL)
    return [*_cuts(before[: cut + 1], _LATER_LEVEL), cut, *(cut + place for place in later)]


def _deviance(inside: Floats, total: Floats) -> Floats:
    """The G statistic of each row of counts against the rest of `total`; 0 where either has too few."""

    def log_likelihood(counts: Floats) -> Floats:
        shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
        return np.asarray((counts * np.log(np.where(counts > 0, shares, 1))).sum(axis=-1))

    outside = total - inside
    enough = np.minimum(inside.sum(axis=1), outside.sum(axis=1)) >= _LEAST_ROWS
    return np.asarray(2 * (log_likelihood(inside) + log_likelihood(outside) - log_likelihood(total)) * enough)


def _share_between(runs: Codes, flags: NDArray[np.bool_]) -> float:
    """The share of the variance of `flags` that lies between the runs."""
    centred = flags - flags.mean()
    between = (np.square(np.bincount(runs, centred)) / np.maximum(np.bincount(runs), 1)).sum()
    return float(between / (centred @ centred or 1))
