"""Counts the challengers tried on one holdout, so that retrying cannot wear the gate down."""

import hashlib

import numpy as np

from liftgate.evaluation.intervals import Result
from liftgate.experiment.identity import Hashes

SAMPLE_SIZE = 256
REMEMBERED = 32
_SHORT = np.uint64(24)  # dropping these bits leaves 40: small in JSON, exact in any reader, and no row's name


class AlphaSpending(Result):
    attempt: int  # this challenger's k
    spent: int  # the highest k since the count began
    tried: dict[str, int]  # the latest challengers' k, so that judging one again costs nothing
    sample: tuple[int, ...]  # the lowest row hashes of the holdout on which the count began, cut short

    def level(self, alpha: float) -> float:
        """These add up to `alpha` over any number of attempts."""
        return alpha / (self.attempt * (self.attempt + 1))


def next_attempt(
    spending: AlphaSpending | None, challenger_digest: str, holdout_row_hashes: Hashes
) -> AlphaSpending:
    """The count with this challenger in it. It begins again when half of the holdout's rows are new.

    The digest should cover all that a test's result depends on: the model, and the money and budget.
    """
    hashes = np.sort(holdout_row_hashes)
    short = hashes >> _SHORT
    name = hashlib.sha256(challenger_digest.encode() + hashes.tobytes()).hexdigest()[:12]
    if spending is None or _new_share(spending, short) >= 0.5:
        return AlphaSpending(attempt=1, spent=1, tried={name: 1}, sample=tuple(short[:SAMPLE_SIZE].tolist()))
    attempt = spending.tried.get(name, spending.spent + 1)
    tried = dict(sorted({**spending.tried, name: attempt}.items(), key=lambda item: item[1])[-REMEMBERED:])
    return spending.model_copy(
        update={"attempt": attempt, "spent": max(attempt, spending.spent), "tried": tried}
    )


def _new_share(spending: AlphaSpending, short: Hashes) -> float:
    """Below the sample's last hash, every row of that holdout is known. Those rows are a fair draw."""
    if len(spending.sample) == SAMPLE_SIZE:
        short = short[short <= spending.sample[-1]]
    return 1 - float(np.isin(short, np.array(spending.sample, np.uint64)).mean()) if len(short) else 0.0
