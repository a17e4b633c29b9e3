"""Leaving enough chance in a campaign that the next model can learn from it.

A unit follows the policy with probability 1 − share, and otherwise gets an arm at random. So every
eligible unit has a known, positive probability of every arm.

A holdback then withholds a share of the chosen at random, which is enough to measure what the list earned.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.experiment.identity import Hashes, mix
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import Arms, Floats, of_arm, rising
from liftgate.policy.choice import Choice
from liftgate.seeds import derive_seed

_MOST_DRAWS = 200  # over a third of draws land near enough, so this never runs out by chance


@dataclass(frozen=True)
class RandomAssignment:
    """Arms are numbered as in the experiment, with the control at 0."""

    arm: Arms
    kind: Arms  # the arm that the policy wanted, or −1 for a unit that may not be treated
    propensities: Floats  # kinds × arms, the last row for kind −1

    def probabilities(self, rows: slice = slice(None)) -> Floats:
        return self.propensities[self.kind[rows]]


def require_share(share: float) -> None:
    if not 0 < share <= 1:
        raise InputError(f"The share to explore is {share:g}. Give one above 0 and at most 1, such as 0.2.")


def require_holdback(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"The share to hold back is {share:g}. Give one above 0 and below 1, such as 0.1.")


def assign(
    choice: Choice,
    cost: Floats,
    eligible: NDArray[np.bool_],
    params: TargetingParams,
    share: float,
    draws: Hashes,
    holdback: float = 0.0,
) -> RandomAssignment:
    """Draw the arms within the budget and the spend. `draws` holds a hash per unit, new for each campaign."""
    kind = np.where(eligible, (choice.arm + 1) * choice.treat, -1).astype(np.int8)
    # With nothing explored, the sends are some of those chosen, which are within the limits already.
    budget, spend = (params.budget, params.spend) if share else (None, None)
    if spend is not None and cost.size and cost.min() == cost.max():
        affordable = int(spend / cost.max() * (1 + 1e-12)) if cost.max() else len(cost)
        budget, spend = affordable if budget is None else min(budget, affordable), None
    propensities = _propensities(kind, cost, share, budget, spend)
    if holdback:
        propensities[1:-1, 1:] *= 1 - holdback
        propensities[:, 0] = (1 - propensities[:, 1:].sum(axis=1)).round(15)  # 0.1, and not 0.0999…
    if spend is None:
        return RandomAssignment(_draw(kind, propensities, draws, 0), kind, propensities)
    # Costs differ, so a draw's total varies. Keeping only draws near the mean, on both sides alike, holds the
    # spend and leaves the probabilities as they are.
    mean, leeway = _outlay(kind, propensities, cost)
    if mean + leeway > spend:
        if leeway > spend / 2:
            raise InputError(f"A spend of {spend:g} buys too few sends to explore with. Raise it.")
        propensities[:, 1:] *= (spend - leeway) / mean
        propensities[:, 0] = 1 - propensities[:, 1:].sum(axis=1)
        mean = spend - leeway
    for attempt in range(_MOST_DRAWS):
        arm = _draw(kind, propensities, draws, attempt)
        if abs(of_arm(cost, arm - 1).sum() - mean) <= spend - mean:
            return RandomAssignment(arm, kind, propensities)
    raise InputError(f"No draw kept within a spend of {spend:g}. Raise it.")


def _propensities(kind: Arms, cost: Floats, share: float, budget: int | None, spend: float | None) -> Floats:
    arms, eligible = cost.shape[1] + 1, kind >= 0
    wanted = np.bincount(kind[eligible], minlength=arms)
    units = max(int(wanted.sum()), 1)
    limits = [] if budget is None else [(np.full(arms - 1, units), float(budget))]
    limits += [] if spend is None else [(cost.sum(axis=0, where=eligible[:, None]), spend)]
    at_random = exploring_shares(wanted[1:] / units, limits)
    treated = np.vstack([(1 - share) * np.eye(arms)[:, 1:] + share * at_random, np.zeros(arms - 1)])
    return np.column_stack([1 - treated.sum(axis=1), treated])


def exploring_shares(sent: Floats, limits: Iterable[tuple[NDArray[np.number], float]]) -> Floats:
    """An explored unit's probability of each treatment, where the policy gives them to the shares `sent`.

    Each limit is what giving each treatment to all would take, and the most that may be taken.
    """
    # Half as the policy uses the arms, which keeps weights moderate, and half evenly, so that none is lost.
    as_used, evenly = sent / 2, np.full(len(sent), 1 / (len(sent) + 1) / 2)
    for outlay, limit in limits:
        # The even half gives way first, down to half of the limit, so that no weight grows under a tight one.
        even_cost = float(outlay @ evenly)
        as_used *= _fitting(float(outlay @ as_used), limit - min(even_cost, limit / 2))
        evenly *= _fitting(even_cost, limit - float(outlay @ as_used))
    return np.asarray(as_used + evenly)


def _fitting(amount: float, room: float) -> float:
    """The factor, at most 1, that brings `amount` within `room`."""
    return min(room / amount, 1.0) if amount else 1.0


def _outlay(kind: Arms, propensities: Floats, cost: Floats) -> tuple[float, float]:
    """A draw's mean cost, and how far from it a draw may land: half a deviation, and one send."""
    arms = range(cost.shape[1])
    mean = sum(float(propensities[kind, arm + 1] @ cost[:, arm]) for arm in arms)
    typical = mean / ((1 - propensities[kind, 0]).sum() or 1)
    # The number of sends is fixed, so only their differences from a typical send vary the total.
    squares = sum(float(propensities[kind, arm + 1] @ (cost[:, arm] - typical) ** 2) for arm in arms)
    expected = sum(
        (propensities[kind, arm + 1] * (cost[:, arm] - typical) for arm in arms), np.zeros(len(kind))
    )
    return mean, float(np.sqrt(max(squares - expected @ expected, 0)) / 2 + typical)


def _draw(kind: Arms, propensities: Floats, draws: Hashes, attempt: int) -> Arms:
    """A simple random sample of each kind. The sizes are rounded together, so that their total is exact."""
    keys = mix(draws ^ np.uint64(derive_seed(attempt, "draw")))
    start = np.random.default_rng(int(keys.sum())).uniform(1e-6, 1 - 1e-6)
    order = rising(keys)
    kind_in_order = kind[order]
    kinds = [kind_in_order == place for place in range(len(propensities) - 1)]
    expected = [rows.sum() * (1 - propensities[place, 0]) for place, rows in enumerate(kinds)]
    sizes = np.diff(np.cumsum([start, *expected]).astype(np.int64))
    treated = np.concatenate([order[rows][:size] for rows, size in zip(kinds, sizes, strict=True)])
    edges = propensities[:, 1:].cumsum(axis=1)
    point = mix(keys[treated]) / 2.0**64 * edges[kind[treated], -1]
    arm = np.zeros(len(kind), dtype=np.int8)
    arm[treated] = 1 + sum(point >= edge[kind[treated]] for edge in edges.T[:-1])
    return arm
