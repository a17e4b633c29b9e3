"""Ordering units exactly, at the speed of a plain integer sort."""

import numpy as np
from numpy.typing import NDArray

from liftgate.data.holdout import Hashes


def best_first(scores: NDArray[np.floating], tie_breaks: Hashes) -> NDArray[np.intp]:
    """The rows by falling score, and equal scores by rising tie-break. No score may be NaN."""
    bits = (0.0 - scores.astype(np.float64, copy=False)).view(np.int64)  # 0.0 − x never gives −0.0
    bits ^= (bits >> 63) | np.int64(-(2**63))  # as unsigned integers, these bits sort as the floats do
    order, tied = _rough_order(bits.view(np.uint64))
    if tied.any():
        rows = order[tied]
        rows = rows[rising(tie_breaks[rows])]
        order[tied] = rows[np.argsort(-scores[rows], kind="stable")]
    return order


def rising(hashes: Hashes) -> NDArray[np.intp]:
    """The rows by rising hash."""
    order, tied = _rough_order(hashes.copy())
    rows = order[tied]
    order[tied] = rows[np.argsort(hashes[rows], kind="stable")]
    return order


def repeated(hashes: Hashes) -> NDArray[np.intp]:
    """The rows, in their own order, whose hash another row has too."""
    order, tied = _rough_order(hashes.copy())
    rows = np.sort(order[tied])
    _, place, counts = np.unique(hashes[rows], return_inverse=True, return_counts=True)
    return rows[counts[place] > 1]


def _rough_order(keys: Hashes) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Sort by the keys' high bits, and mark the places that those do not settle. Overwrites `keys`.

    The low bits carry the row's number through the sort, which is several times faster than an argsort.
    """
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    keys &= ~low
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    same = (keys[1:] ^ keys[:-1]) <= low
    tied = np.zeros(len(keys), dtype=bool)
    tied[1:] = same
    tied[:-1] |= same
    keys &= low
    return keys.view(np.intp), tied
