"""Boosted trees as plain arrays.

XGBoost grows the trees. Held like this, those of several folds and fits merge into one model, which
scores without importing XGBoost or scikit-learn, and follows eight rows through a split with each byte.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.regression.arrays import Floats, Indices, Matrix, blocks

# When a row goes right at a split.
AT_LEAST, AT_LEAST_OR_MISSING, EQUAL, EQUAL_OR_MISSING = _RULES = range(4)

Bits = NDArray[np.uint8]

# Blocks may outgrow the cache, since threads that make many small NumPy calls only wait for each other.
_LEAST_ROWS, _LEAST_TREES, _LEAST_TESTS = 4096, 16, 16
_SPLITS_PER_BYTE = 64  # a split takes a bit for each row, so a block of rows is eight caches' worth


@dataclass(frozen=True)
class Forest:
    """Full binary trees of one depth, each in level order. A leaf that came early fills all below it."""

    column: NDArray[np.int32]  # trees × splits
    rule: NDArray[np.int8]
    threshold: Matrix
    leaves: Matrix  # trees × (splits + 1)

    @property
    def depth(self) -> int:
        return int(self.leaves.shape[1]).bit_length() - 1

    def columns(self) -> set[int]:
        return set(self.column[np.isfinite(self.threshold)].tolist())

    def predict(self, values: Matrix) -> Floats:
        """The sum of the leaves that each row reaches."""
        total = np.zeros(values.shape[1])
        tests, test_of_split = self._tests
        for rows in blocks(len(total), test_of_split.size // _SPLITS_PER_BYTE, least=_LEAST_ROWS):
            right = _goes_right(tests, values[:, rows])
            width = rows.stop - rows.start
            for trees in blocks(len(self.leaves), 4 * width, least=_LEAST_TREES):
                reached = _leaves_reached(right[test_of_split[:, trees]], width)
                total[rows] += _sum_leaves(self.leaves[trees], reached)
        return total

    @cached_property
    def _tests(self) -> tuple[list[tuple[int, Indices, Matrix]], Indices]:
        """The distinct tests, by rule, and which of them each split (splits × trees) makes."""
        # One sortable key for each split: 8 bits of rule, 24 of column and the threshold's 32.
        keys = self.rule.astype(np.int64) << 56 | self.column.astype(np.int64) << 32
        distinct, which = np.unique(keys | self.threshold.view(np.uint32), return_inverse=True)
        columns = (distinct >> 32 & 0xFFFFFF).astype(np.intp)
        thresholds = distinct.astype(np.uint32).view(np.float32)[:, None]
        edges = pairwise(np.searchsorted(distinct >> 56, np.arange(len(_RULES) + 1)))
        tests = [(rule, columns[a:b], thresholds[a:b]) for rule, (a, b) in enumerate(edges) if b > a]
        return tests, np.ascontiguousarray(which.reshape(keys.shape).T)


def merge_forests(weighted: Sequence[tuple[float, Forest]]) -> tuple[Forest, ...]:
    """The weighted sum, as one forest for each depth."""
    merged = []
    for depth in sorted({forest.depth for _, forest in weighted}):
        alike = [(weight, forest) for weight, forest in weighted if forest.depth == depth]
        merged.append(
            Forest(
                np.concatenate([forest.column for _, forest in alike]),
                np.concatenate([forest.rule for _, forest in alike]),
                np.concatenate([forest.threshold for _, forest in alike]),
                np.concatenate([np.float32(weight) * forest.leaves for weight, forest in alike]),
            )
        )
    return tuple(merged)


def from_xgboost(trees: Sequence[dict[str, Any]], depth: int, columns: Indices) -> Forest:
    """Trees from XGBoost's JSON, grown on `columns`, with categories split one against the rest."""

    def joined(key: str, dtype: Any) -> NDArray[Any]:
        return np.array([value for tree in trees for value in tree[key]], dtype=dtype)

    sizes = [len(tree["left_children"]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_leaf = joined("left_children", np.intp) < 0
    left, right = (
        np.where(is_leaf, np.arange(len(is_leaf)), joined(key, np.intp) + np.repeat(roots, sizes))
        for key in ("left_children", "right_children")
    )
    value = joined("split_conditions", np.float32)
    by_level = (joined("split_type", np.int8) == 1) & ~is_leaf
    threshold = np.where(is_leaf, np.float32(np.inf), value)
    threshold[by_level] = joined("categories", np.float32)
    rule = np.where(is_leaf, AT_LEAST, 2 * by_level + 1 - joined("default_left", np.int8))
    column = columns[np.where(is_leaf, 0, joined("split_indices", np.intp))]
    levels = [roots[:, None]]
    for _ in range(depth):
        levels.append(np.stack([left[levels[-1]], right[levels[-1]]], axis=2).reshape(len(trees), -1))
    splits = np.hstack(levels[:-1])
    return Forest(
        column[splits].astype(np.int32), rule[splits].astype(np.int8), threshold[splits], value[levels[-1]]
    )


def _goes_right(tests: list[tuple[int, Indices, Matrix]], values: Matrix) -> Bits:
    """Tests × rows, a bit each: whether the row goes right."""

    def by_rule() -> Iterator[Bits]:
        for rule, columns, thresholds in tests:
            for some in blocks(len(columns), 2 * values.shape[1], least=_LEAST_TESTS):
                given, threshold = values[columns[some]], thresholds[some]
                if rule == AT_LEAST_OR_MISSING:
                    yield ~np.packbits(given < threshold, axis=1)
                    continue
                right = given >= threshold if rule == AT_LEAST else given == threshold
                yield np.packbits(right | np.isnan(given) if rule == EQUAL_OR_MISSING else right, axis=1)

    return np.concatenate(list(by_rule()))


def _leaves_reached(right: Bits, rows: int) -> Bits:
    """Trees × rows of leaf numbers, from the turn at every split (splits × trees × packed rows)."""
    turns: list[Bits] = []
    leaf = np.zeros((right.shape[1], rows), dtype=np.uint8)
    for level in range(len(right).bit_length()):
        splits = right[2**level - 1 : 2 ** (level + 1) - 1]
        for turn in turns:  # each earlier turn keeps one half of this level's splits
            left_half, right_half = splits[: len(splits) // 2], splits[len(splits) // 2 :]
            splits = left_half ^ ((left_half ^ right_half) & turn)
        turns.append(splits[0])
        leaf += leaf
        leaf += np.unpackbits(splits[0], axis=1, count=rows)
    return leaf


def _sum_leaves(leaves: Matrix, reached: Bits) -> Floats:
    places = reached + np.arange(0, leaves.size, leaves.shape[1])[:, None]
    return np.asarray(leaves.astype(np.float64).take(places, mode="wrap").sum(axis=0))
