"""Columns cut into a few dozen bins, so that every check works on small tables of counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.data.encoding import POOLED

BINS = 32
MIN_LEVEL_ROWS = 20  # a rarer level is pooled, and so never named in a finding
_SAMPLE = 16_384
_TAILS = np.array([1 / 64, 1 / 128, 1 / 256])  # finer at the ends, where a rare outcome's leak lies
_BLOCK = 16_384


@dataclass(frozen=True)
class Bins:
    """Each row's bin. The last bin holds the missing values."""

    codes: NDArray[np.uint8] | NDArray[np.uint16]
    edges: NDArray[Any] | None = None  # of a number: bin k starts at edges[k − 1]
    commonest: float | None = None  # of a number: the value that has a bin to itself
    levels: tuple[str, ...] = ()  # of a category; the last pools the rare ones
    dated: bool = False  # the numbers are days since 1970

    @property
    def ordered(self) -> bool:
        return self.edges is not None

    @property
    def size(self) -> int:
        return (len(self.levels) if self.edges is None else len(self.edges) + 1) + 1

    def describe(self, first: int, last: int) -> str:
        """Bins `first` to `last` in words that follow "is", such as "65 or more"."""
        if first == self.size - 1:
            return "missing"
        if self.edges is None:
            return "a rare level" if self.levels[first] == POOLED else repr(self.levels[first])
        ends = []
        if first > 0:
            just_above = first > 1 and self.edges[first - 2] == self.commonest
            ends.append(("above", first - 2) if just_above else ("at least", first - 1))
        if last < len(self.edges):
            just_above = last > 0 and self.edges[last - 1] == self.commonest
            ends.append(("at most", last - 1) if just_above else ("below", last))
        if len(ends) == 2 and ends[0][1] == ends[1][1]:
            return self._rounded(self.edges[ends[0][1]])
        words = (f"{word} {self._rounded(self.edges[edge])}" for word, edge in ends)
        return " and ".join(words) or "present"

    def _rounded(self, edge: float) -> str:
        if self.dated:
            return str(np.datetime64(int(edge), "D"))
        return np.format_float_positional(edge, precision=4, fractional=False, trim="-")


def sample_rows(rows: int, most: int) -> NDArray[np.int64] | slice:
    """The same random rows each time. Every k-th row could fall in step with the file's own pattern."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def edge_sample(rows: int) -> NDArray[np.int64] | slice:
    return sample_rows(rows, _SAMPLE)


def bin_numbers(values: NDArray[Any], sample: NDArray[np.int64] | slice, dated: bool = False) -> Bins:
    """About 32 bins of equal size, placed by `values[sample]`, with the commonest value alone in one."""
    edges, commonest = _choose_edges(values[sample])
    return Bins(codes_between(values, edges), edges, commonest, dated=dated)


def codes_between(values: NDArray[Any], edges: NDArray[Any]) -> NDArray[np.uint8]:
    """How many edges each value has reached, and one more than all of them for a missing value."""
    codes = np.empty(len(values), dtype=np.uint8)
    # With so few edges, comparing with each is several times faster than a binary search.
    for start in range(0, len(values), _BLOCK):
        reached = values[start : start + _BLOCK] >= edges[:, None]
        reached.view(np.uint8).sum(axis=0, dtype=np.uint8, out=codes[start : start + _BLOCK])
    codes += np.isnan(values).view(np.uint8) * np.uint8(len(edges) + 1)
    return codes


def bin_category(values: NDArray[np.float32], levels: tuple[str, ...]) -> Bins:
    """A bin for each common level of an encoded category."""
    codes = np.fmin(values, len(levels)).astype(np.uint16)  # fmin turns NaN into the last code
    common = np.flatnonzero(np.bincount(codes, minlength=len(levels))[: len(levels) - 1] >= MIN_LEVEL_ROWS)
    if len(common) == len(levels) - 1:
        return Bins(codes, levels=levels)
    recode = np.full(len(levels) + 1, len(common), dtype=np.uint16)
    recode[common], recode[-1] = np.arange(len(common)), len(common) + 1
    return Bins(recode[codes], levels=(*(levels[code] for code in common), POOLED))


def mid_ranks(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Each bin's rank between 0 and 1, from its rows. Missing values sit in the middle."""
    present = counts[:-1]
    return np.append((present.cumsum() - present / 2) / max(present.sum(), 1), 0.5)


def _choose_edges(sample: NDArray[Any]) -> tuple[NDArray[Any], float | None]:
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        return sample, None
    starts = np.flatnonzero(np.append(True, sample[1:] != sample[:-1]))
    repeats = np.diff(starts, append=len(sample))
    bins = min(BINS, max(len(sample) // 4, 2))
    if len(starts) <= bins:
        edges = sample[starts]
    else:
        tails = _TAILS[_TAILS * len(sample) >= MIN_LEVEL_ROWS]
        shares = np.concatenate([np.arange(1, bins) / bins, tails, 1 - tails])
        edges = sample[(shares * len(sample)).astype(int)]
    if repeats.max() < max(len(sample) * _TAILS[-1], 2):
        return np.unique(edges[edges > sample[0]]), None
    commonest = sample[starts[repeats.argmax()]]
    alone = np.array([commonest, np.nextafter(commonest, commonest.dtype.type(np.inf))])
    return np.union1d(edges[edges > sample[0]], alone), float(commonest)
