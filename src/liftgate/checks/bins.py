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
    size: int
    levels: tuple[str, ...] = ()  # of a category; the last pools the rare ones

    @property
    def ordered(self) -> bool:
        return not self.levels


def sample_rows(rows: int, most: int) -> NDArray[np.int64] | slice:
    """The same random rows each time. Every k-th row could fall in step with the file's own pattern."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def edge_sample(rows: int) -> NDArray[np.int64] | slice:
    return sample_rows(rows, _SAMPLE)


def bin_numbers(values: NDArray[Any], sample: NDArray[np.int64] | slice) -> Bins:
    """About 32 bins of equal size, placed by `values[sample]`, with the commonest value alone in one."""
    edges = _choose_edges(values[sample])
    return Bins(codes_between(values, edges), len(edges) + 2)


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
        return Bins(codes, len(levels) + 1, levels)
    recode = np.full(len(levels) + 1, len(common), dtype=np.uint16)
    recode[common], recode[-1] = np.arange(len(common)), len(common) + 1
    return Bins(recode[codes], len(common) + 2, (*(levels[code] for code in common), POOLED))


def mid_ranks(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Each bin's rank between 0 and 1, from its rows. Missing values sit in the middle."""
    present = counts[:-1]
    return np.append((present.cumsum() - present / 2) / max(present.sum(), 1), 0.5)


def _choose_edges(sample: NDArray[Any]) -> NDArray[Any]:
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        return sample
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
        return np.unique(edges[edges > sample[0]])
    commonest = sample[starts[repeats.argmax()]]
    alone = np.array([commonest, np.nextafter(commonest, commonest.dtype.type(np.inf))])
    return np.union1d(edges[edges > sample[0]], alone)
