"""data.tails: how much of the outcome, and of its variance, rests on a few rows."""

import numpy as np

from liftgate.checks.results import Row, passed
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.tails import Cap
from liftgate.findings import Finding

NAME = "data.tails"
_FEW = 10  # rows. Their shares are given together, and in whole percent, so that none gives away a value
_RULES = 0.5  # of the variance, in one row


def check_tails(data: Experiment) -> Finding:
    """An amount is an outcome's distance from the median, which for sparse revenue is the revenue itself."""
    if data.binary:
        return passed(NAME, "A yes-or-no outcome has no tail.")
    amounts, squares = np.abs(data.y - np.median(data.y)), (data.y - data.y.mean()) ** 2
    if not amounts.any():
        return passed(NAME, "The outcome never varies, so it has no tail.")

    def shares(count: int) -> Row:
        top = np.argpartition(amounts, -count)[-count:]
        outcome, variance = (round(float(part[top].sum() / part.sum()), 2) for part in (amounts, squares))
        return {"largest_rows": count, "share_of_outcome": outcome, "share_of_variance": variance}

    few = min(_FEW, len(data))
    table = [shares(count) for count in sorted({few, max(len(data) // 100, few)})]
    seen = (
        f"The {few} most extreme of {len(data):,} rows hold {table[0]['share_of_outcome']:.0%} of "
        f"{data.roles.outcome!r}, counted from its median, and {table[0]['share_of_variance']:.0%} "
        "of its variance."
    )
    cap, lone = Cap.of(data.y), squares.max() > _RULES * squares.sum()
    if not (cap or lone):
        return passed(NAME, seen, table)
    capped = f"The gate also tests the outcome capped near {cap.limit:,.10g}. " if cap else ""
    return Finding(
        name=NAME,
        status="warn",
        message=f"{seen}{' One row alone holds most of the variance.' * bool(lone)}\n"
        f"{capped}Reported effects and money count every amount in full, so a few rows can move them.",
        remedy="See that the largest amounts are real, and not test orders or slips of the unit.",
        table=tuple(table),
    )
