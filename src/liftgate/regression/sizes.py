"""The defaults that follow the data's size."""

from dataclasses import dataclass, replace
from math import inf

from liftgate.params.model import Base

# Training rows. Up to SMALL every family can be tried in seconds; past LARGE, passes over the rows dominate.
SMALL, LARGE = 20_000, 150_000
# In a fold, under `auto`: more rows ask for more rounds, so time would grow faster than the rows.
MOST_TREE_ROWS = 1_000_000


@dataclass(frozen=True)
class Effort:
    """What `auto` tries. Few rows repay every family; with many, splines leave little for the others."""

    folds: int
    thorough: bool  # whether the kernel and the additive model are candidates too
    searches: int  # for products of terms
    factors: int  # the most terms that a search tries; its cost grows as their square
    tree_rows: tuple[int, ...]  # the most that a fold's trees see; the next is tried only if they helped
    rounds_for_trees_alone: float  # boosted on the splines' residuals, from which trees alone are tried too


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
    """Accuracy is bought with time where rows are few, and time with accuracy where they are many.

    K folds train each model on (K − 1)/K of the rows and cost K − 1 passes. A search finds pairs, the next
    extends them to triples, and later ones refine both.
    """
    if rows <= SMALL:
        return Effort(4, thorough=True, searches=4, factors=160, tree_rows=(rows,), rounds_for_trees_alone=0)
    if rows <= LARGE:  # 16 rounds are two looks at the loss: the trees still gained after the first
        return Effort(
            3, thorough=False, searches=3, factors=96, tree_rows=(50_000,), rounds_for_trees_alone=16
        )
    # A cheap trial on few rows decides whether trees get five times as many.
    return Effort(
        2, thorough=False, searches=3, factors=64, tree_rows=(25_000, 125_000), rounds_for_trees_alone=inf
    )


def hinge_count(features: int, rows: int) -> int:
    """The linear pieces in a number's curve.

    More pieces follow sharper bends. Fewer keep enough rows in each piece of a small table, and the design
    of a wide one small: 40 features of 8 pieces already fill the 320 terms of an additive model.
    """
    return 5 if rows < 1500 or features > 40 else 8


def bin_count(rows: int) -> int:
    """Fewer than XGBoost's 256: histograms cost less, and a split is still within 1/64 of any quantile."""
    return 64 if rows > SMALL else 128


def tree_settings(rows: int, base: Base) -> Trees:
    """For a regression on this many rows, with whatever `base` sets taking precedence.

    The rate is high, so that early stopping comes soon, and `rounds` only bounds the time. With few rows,
    variance is the danger: trees are shallower, subsample rows and columns (stochastic gradient boosting),
    and get a second look at a loss that is noisy. With many, deeper trees with larger leaves are affordable.
    """
    if rows > SMALL:
        trees = Trees(depth=4, rate=0.2, rounds=200, least_rows=100)
    else:
        # Alone, trees must find the few strong features, which in a blend the splines have already fitted.
        columns = 1.0 if base.family == "xgboost" else 0.5
        trees = Trees(3, rate=0.2, rounds=200, least_rows=8, patience=2, row_share=0.7, column_share=columns)
    return replace(
        trees,
        depth=base.depth or trees.depth,
        rate=base.rate or trees.rate,
        rounds=base.rounds or trees.rounds,
    )
