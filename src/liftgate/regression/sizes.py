"""The defaults that follow the data's size."""

from dataclasses import dataclass, replace
from math import inf

from liftgate.params.model import Base

SMALL, LARGE = 20_000, 150_000  # training rows
MOST_TREE_ROWS = (
    1_000_000  # in a fold, under `auto`: more rows ask for more rounds, and time would outgrow them
)


@dataclass(frozen=True)
class Effort:
    """What `auto` tries. Few rows repay every family; with many, splines leave little for the others."""

    folds: int
    thorough: bool  # whether the kernel and the curves alone are candidates too
    searches: int  # for products of terms
    factors: int  # the most terms that a search tries
    tree_rows: tuple[int, ...]  # the most that a fold's trees see; the next is tried only if they helped
    mending_for_trees: float  # the rounds of trees on the splines from which trees alone are a candidate too


@dataclass(frozen=True)
class Trees:
    depth: int
    rate: float
    rounds: int
    least_rows: float  # in a leaf
    patience: int = 1  # looks at the out-of-fold loss without a gain, before stopping
    row_share: float = 1.0
    column_share: float = 1.0


def effort(rows: int) -> Effort:
    if rows <= SMALL:
        return Effort(folds=4, thorough=True, searches=4, factors=160, tree_rows=(rows,), mending_for_trees=0)
    if rows <= LARGE:
        return Effort(
            folds=3, thorough=False, searches=3, factors=96, tree_rows=(50_000,), mending_for_trees=16
        )
    return Effort(
        folds=2, thorough=False, searches=3, factors=64, tree_rows=(25_000, 125_000), mending_for_trees=inf
    )


def ramp_count(features: int, rows: int) -> int:
    """Pieces in the curve of one number."""
    return 5 if rows < 1500 or features > 40 else 8


def bin_count(rows: int) -> int:
    return 64 if rows > SMALL else 128


def tree_settings(rows: int, base: Base) -> Trees:
    """For a task of this many rows."""
    if rows > SMALL:
        trees = Trees(depth=4, rate=0.2, rounds=200, least_rows=100)
    else:
        trees = Trees(3, rate=0.2, rounds=200, least_rows=8, patience=2, row_share=0.7, column_share=0.5)
    return replace(
        trees,
        depth=base.depth or trees.depth,
        rate=base.rate or trees.rate,
        rounds=base.rounds or trees.rounds,
    )
