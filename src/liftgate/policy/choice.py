"""Whom to treat, and with which arm. Scores, the evaluation and the gate all get their list from `choose`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import InputError, listing, suggestion
from liftgate.estimates import Estimates
from liftgate.experiment.arms import find_arm
from liftgate.experiment.identity import Hashes
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import NOBODY, Arms, Floats, allocate, best_arms, best_first, of_arm
from liftgate.policy.money import Money, require_costs


@dataclass(frozen=True)
class Choice:
    """One entry per unit."""

    arm: Arms  # a place in `Estimates.arms`: the arm to send, or the best one if the unit is not treated
    net_value: Floats  # of that arm; −inf where the unit's money is unknown
    rank: NDArray[np.int64]  # from 1: the treated, then others who could be, then the rest; each by net value
    treat: NDArray[np.bool_]
    worthwhile: int  # how many would be treated with no limits
    multiplier: float = 0.0  # Lagrange's, on the spend: the net value that one more unit of money would earn


def choose(
    estimates: Estimates,
    money: Money,
    limits: TargetingParams,
    tie_breaks: Hashes,
    eligible: NDArray[np.bool_] | None = None,
    sendable: NDArray[np.bool_] | None = None,
) -> Choice:
    """Treat the eligible, supported units of positive net value, best first, within the budget and spend.

    `tie_breaks` holds a hash per unit. `sendable`, by arm or by unit and arm, narrows what may be sent.
    """
    require_costs(limits)
    offers = money.offers(estimates, tie_breaks)
    arm, net = best_arms(offers.net)
    allowed = estimates.supported if eligible is None else estimates.supported & eligible
    treat, multiplier = allowed & (net > 0), 0.0
    for narrower in (estimates.arm_support, sendable):
        if narrower is not None:
            np.copyto(offers.net, -np.inf, where=~narrower)
            best, worth = best_arms(offers.net)
            treat &= worth > 0
            np.copyto(arm, best, where=worth > -np.inf)
            np.copyto(net, worth, where=worth > -np.inf)
    worthwhile = int(treat.sum())
    if limits.spend is not None:
        offers.net[~allowed] = -np.inf
        sent, multiplier = allocate(offers, limits.spend, limits.budget)
        treat = sent != NOBODY
        np.copyto(arm, sent, where=treat)
        np.copyto(net, of_arm(offers.net, sent), where=treat)
    del offers
    order = best_first(net, tie_breaks)
    tier = (2 - allowed.view(np.int8) - treat.view(np.int8))[order]
    if (tier[1:] < tier[:-1]).any():
        order = order[np.argsort(tier, kind="stable")]
    rank = np.empty(len(order), dtype=np.int64)
    rank[order] = np.arange(1, len(order) + 1)
    if limits.budget is not None:
        treat &= rank <= limits.budget
    return Choice(arm, net, rank, treat, worthwhile, multiplier)


def arms_on_offer(
    treatments: Sequence[str], params: TargetingParams, running: Sequence[str], known: Sequence[str] = ()
) -> tuple[str, ...]:
    """Those of `treatments` that `targeting.arms` names, or without it those that are still `running`.

    A name that is neither among them nor otherwise `known` is refused, since it may be a slip.
    """
    names = [*treatments, *running, *known]
    if unknown := [arm for arm in params.arms or () if find_arm(arm, names) is None]:
        raise InputError(
            f"targeting.arms names {listing(unknown)}, which no experiment has tried."
            f"{suggestion(unknown[0], names)}\nThe treatments are {listing(treatments)}."
        )
    wanted = running if params.arms is None else params.arms
    offered = tuple(arm for arm in treatments if find_arm(arm, wanted) is not None)
    if not offered:
        raise InputError(
            f"None of the treatments {listing(treatments)} is on offer: {listing(wanted)} are.\n"
            "Run again to learn about those, or name the arms to send in targeting.arms."
        )
    return offered
