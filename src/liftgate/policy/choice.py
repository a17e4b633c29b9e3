"""Whom to treat, and with which arm. Net value is value × uplift − cost."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.estimates import Estimates
from liftgate.experiment.arms import find_arm
from liftgate.experiment.identity import Hashes
from liftgate.params.targeting import Cost, TargetingParams
from liftgate.policy.allocation import NOBODY, Arms, Floats, Offers, allocate, best_arms, best_first, of_arm

Value = float | NDArray[np.floating] | None  # by unit where params name a column; None takes the params'


@dataclass(frozen=True)
class Choice:
    """One entry per unit."""

    arm: Arms  # a place in `Estimates.arms`: the arm to send, or the best one if the unit is not treated
    net_value: Floats  # of that arm; −inf where the unit's value is missing
    rank: NDArray[np.int64]  # from 1: the treated, then others who could be, then the rest; each by net value
    treat: NDArray[np.bool_]
    worthwhile: int  # how many would be treated with no limits
    price: float = 0.0  # the net value that one more unit of money would earn


def costs(estimates: Estimates, params: TargetingParams) -> Floats:
    """Units × arms: the send, and the expected redemption. Linear in the estimates."""
    send = _by_arm(params.cost, estimates.arms, "cost")
    redemption = _by_arm(params.redemption_cost, estimates.arms, "redemption_cost")
    if not redemption.any():
        return np.broadcast_to(send, estimates.uplift.shape)
    # Where the outcome is a loss such as churn, those who stay are the ones who redeem.
    untreated = estimates.baseline if estimates.sign > 0 else 1 - estimates.baseline
    cost: Floats = np.add(untreated[:, None], estimates.uplift, dtype=np.float64)
    cost *= redemption
    cost += send
    return cost


def expected_costs(estimates: Estimates, params: TargetingParams) -> Floats:
    """`costs` for planning, where an estimate below zero must not turn redemptions into income."""
    cost = costs(estimates, params)
    if cost.flags.writeable:  # else it is the send alone
        np.maximum(cost, _by_arm(params.cost, estimates.arms, "cost"), out=cost)
    return cost


def make_offers(estimates: Estimates, params: TargetingParams, tie_breaks: Hashes, value: Value) -> Offers:
    cost = expected_costs(estimates, params)
    net = _earnings(estimates, params, value)
    net -= cost
    net[~np.isfinite(net)] = -np.inf
    return Offers(net, cost, tie_breaks)


def choose(
    estimates: Estimates,
    params: TargetingParams,
    tie_breaks: Hashes,
    value: Value = None,
    eligible: NDArray[np.bool_] | None = None,
    offered: NDArray[np.bool_] | None = None,
) -> Choice:
    """Treat the eligible, supported units of positive net value, best first, within the budget and spend.

    `tie_breaks` holds a hash per unit. `offered`, units × arms, narrows the arms that may be sent.
    """
    require_costs(params)
    offers = make_offers(estimates, params, tie_breaks, value)
    arm, net = best_arms(offers.net)
    allowed = estimates.supported if eligible is None else estimates.supported & eligible
    treat, price = allowed & (net > 0), 0.0
    worthwhile = int(treat.sum())
    if params.spend is not None or offered is not None:
        offers.net[~allowed] = -np.inf
        if offered is not None:
            offers.net[~offered] = -np.inf
        sent, price = allocate(offers, np.inf if params.spend is None else params.spend, params.budget)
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
    if params.budget is not None:
        treat &= rank <= params.budget
    return Choice(arm, net, rank, treat, worthwhile, price)


def require_costs(params: TargetingParams) -> None:
    """Refuse a limit on money when nothing costs any: it would silently limit nothing."""
    amounts = (params.cost, params.redemption_cost)
    if params.spend is not None and not any(any(a.values()) if isinstance(a, dict) else a for a in amounts):
        raise InputError(
            "A spend is given, but every arm is free, so it would limit nothing.\n"
            "Set targeting.cost or targeting.redemption_cost in params.yaml (cost= in Python)."
        )


def _earnings(estimates: Estimates, params: TargetingParams, value: Value) -> Floats:
    if value is None:
        if isinstance(params.value, str):
            raise InputError(f"targeting.value names the column {params.value!r}, which was not given.")
        value = params.value
    return np.asarray(estimates.uplift * np.asarray(value, dtype=np.float64).reshape(-1, 1))


def _by_arm(cost: Cost, arms: tuple[str, ...], key: str) -> Floats:
    if not isinstance(cost, dict):
        return np.full(len(arms), cost)
    # Other names are let be: params may already price an arm that the champion has not met.
    places = [find_arm(arm, list(cost)) for arm in arms]
    if missing := [arm for arm, place in zip(arms, places, strict=True) if place is None]:
        raise InputError(
            f"targeting.{key} gives no cost for {listing(missing)}; it names {listing(cost) or 'no arm'}.\n"
            "Give every treatment arm a cost, 0 if it is free."
        )
    return np.array(list(cost.values()), dtype=np.float64).take(np.array(places))
