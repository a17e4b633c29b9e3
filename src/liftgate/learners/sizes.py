"""The defaults that follow the data's size."""

from liftgate.learners.boosting import Trees
from liftgate.params.model import Base

LARGE = 150_000  # rows above which two folds are enough, and `auto` leaves out the slower families


def fold_count(rows: int) -> int:
    return 2 if rows > LARGE else 4


def ramp_count(features: int, rows: int) -> int:
    """Pieces in the curve of one number."""
    return 5 if rows < 1500 or features > 40 else 8


def bin_count(rows: int) -> int:
    return 64 if rows > 20_000 else 128


def tree_settings(rows: int, base: Base) -> Trees:
    if rows > LARGE:
        trees = Trees(depth=4, rate=0.3, rounds=160, patience=1, least_rows=200)
    elif rows > 20_000:
        trees = Trees(depth=3, rate=0.15, rounds=240, patience=2, least_rows=50, column_share=0.7)
    else:
        trees = Trees(
            depth=3, rate=0.12, rounds=320, patience=2, least_rows=8, row_share=0.7, column_share=0.7
        )
    given = {"depth": base.depth, "rate": base.rate, "rounds": base.rounds}
    return Trees(**{**vars(trees), **{key: value for key, value in given.items() if value}})
