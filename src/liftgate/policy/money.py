"""What a treatment earns and costs.

Net value is value × uplift − send − redemption × redeemers − each guardrail's price × its rise.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.estimates import Estimates
from liftgate.experiment.arms import find_arm
from liftgate.experiment.identity import Hashes
from liftgate.io.headers import header_key, select
from liftgate.io.values import as_numbers
from liftgate.params.data import Guardrail
from liftgate.params.targeting import Amount, Cost, TargetingParams
from liftgate.policy.allocation import Floats, Offers

AverageRises = Mapping[str, Mapping[str, float]]  # by guardrail, then by treatment


@dataclass(frozen=True)
class GuardrailPrices:
    """Where estimates lack a priced guardrail, every unit is taken to have its average rise."""

    costs: Mapping[str, float]  # of those that have one
    averages: AverageRises

    @classmethod
    def of(cls, guardrails: Mapping[str, Guardrail], averages: AverageRises | None = None) -> Self:
        return cls({name: each.cost for name, each in guardrails.items() if each.cost}, averages or {})

    def unlearned(self, learned: Collection[str]) -> list[str]:
        """The priced guardrails that are not among these."""
        return [name for name in self.costs if header_key(name) not in map(header_key, learned)]

    def rises(self, name: str, estimates: Estimates) -> NDArray[np.floating]:
        """By unit and treatment, or by treatment alone."""
        key, learned = header_key(name), list(map(header_key, estimates.guardrails))
        if estimates.rises is not None and key in learned:
            return estimates.rises[:, :, learned.index(key)]
        by_arm = next((rises for other, rises in self.averages.items() if header_key(other) == key), {})
        places = [place for arm in estimates.arms if (place := find_arm(arm, list(by_arm))) is not None]
        if len(places) < len(estimates.arms):
            raise InputError(
                f"The guardrail {name!r} has a cost, but its rise under {listing(estimates.arms)} is "
                "unknown.\nUse `liftgate run` to learn it (in Python, fit with that guardrail), "
                "or remove its cost."
            )
        return np.array(list(by_arm.values()))[places]


UNPRICED = GuardrailPrices({}, {})


@dataclass(frozen=True)
class Money:
    """Each array has a row for each unit, or a single row for all of them. NaN is an unknown amount."""

    value: Floats  # one column: the worth of one unit of improvement in the outcome
    send: Floats  # a column for each treatment
    redemption: Floats
    guardrails: GuardrailPrices = UNPRICED

    @classmethod
    def of(
        cls,
        params: TargetingParams,
        arms: Sequence[str],
        frame: pd.DataFrame,
        withdrawn: Collection[str] = (),
        guardrails: GuardrailPrices = UNPRICED,
    ) -> Self:
        """For these treatments, of which the `withdrawn` need no cost. `frame` has the params' columns."""
        columns = {name: as_numbers(values) for name, values in select(frame, params.money_columns).items()}

        def side_by_side(amounts: Sequence[Amount]) -> Floats:
            parts = [columns[amount] if isinstance(amount, str) else [amount] for amount in amounts]
            table = np.column_stack(np.broadcast_arrays(*parts)).astype(np.float64, copy=False)
            return np.where(np.isfinite(table), table, np.nan)

        send, redemption = (
            side_by_side(_by_arm(getattr(params, key), arms, key, withdrawn))
            for key in ("cost", "redemption_cost")
        )
        for costs in (send, redemption):
            costs[costs < 0] = np.nan  # a code for "unknown", such as −1, must not turn a send into income
        return cls(side_by_side([params.value]), send, redemption, guardrails)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        parts = (self.value, self.send, self.redemption)
        value, send, redemption = (part if len(part) == 1 else part[rows] for part in parts)
        return type(self)(value, send, redemption, self.guardrails)

    def only(self, treatments: NDArray[np.intp]) -> Self:
        return replace(self, send=self.send[:, treatments], redemption=self.redemption[:, treatments])

    @property
    def varies(self) -> bool:
        """Whether units differ in their money."""
        return any(len(part) != 1 for part in (self.value, self.send, self.redemption))

    @property
    def costs_vary(self) -> bool:
        """Whether an arm costs more for some units than for others, as redemptions and guardrails do."""
        return len(self.send) != 1 or bool(np.nan_to_num(self.redemption).any() or self.guardrails.costs)

    @property
    def known(self) -> NDArray[np.bool_]:
        """By unit and treatment: whether a net value can be worked out."""
        return ~np.isnan(self.value + self.send + self.redemption)

    def costs(self, estimates: Estimates) -> Floats:
        """Units × treatments: the send and the expected redemption, with 0 for an unknown amount."""
        send, redemption = np.nan_to_num(self.send), np.nan_to_num(self.redemption)
        if not redemption.any():
            return np.broadcast_to(send, estimates.uplift.shape)
        offset, slope = redeemers(estimates.sign)
        uplift = np.zeros_like(estimates.uplift) if estimates.prescribed else estimates.uplift
        cost: Floats = np.add((offset + slope * estimates.baseline)[:, None], uplift, dtype=float)
        np.maximum(cost, 0, out=cost)  # an estimate below zero must not turn redemptions into income
        cost *= redemption
        cost += send
        return cost

    def harms(self, estimates: Estimates) -> Floats:
        """Units × treatments: the priced rise in the guardrails. It lowers net value, and uses no spend."""
        prices = self.guardrails
        total = sum(cost * prices.rises(name, estimates) for name, cost in prices.costs.items())
        return np.broadcast_to(np.asarray(total, dtype=np.float64), estimates.uplift.shape)

    def offers(self, estimates: Estimates, tie_breaks: Hashes) -> Offers:
        cost = self.costs(estimates)
        if estimates.prescribed:
            return Offers(np.where(self.known, estimates.uplift, -np.inf), cost, tie_breaks)
        net = estimates.uplift * self.value
        net -= cost
        if self.guardrails.costs:
            net -= self.harms(estimates)
        net[~(np.isfinite(net) & self.known)] = -np.inf
        return Offers(net, cost, tie_breaks)


def redeemers(sign: int) -> tuple[float, float]:
    """Those who redeem, as offset + slope × outcome. Where the outcome is churn, those who stay do."""
    return (0.0, 1.0) if sign > 0 else (1.0, -1.0)


def require_costs(params: TargetingParams) -> None:
    """Refuse a limit on money when nothing costs any: it would silently limit nothing."""
    if params.spend is not None and not any(params.costs):
        raise InputError(
            "A spend is given, but every arm is free, so it would limit nothing.\n"
            "Set targeting.cost or targeting.redemption_cost in params.yaml (cost= in Python)."
        )


def _by_arm(cost: Cost, arms: Sequence[str], key: str, withdrawn: Collection[str]) -> list[Amount]:
    if not isinstance(cost, dict):
        return [cost] * len(arms)
    # Other names are let be: params may already price an arm that the champion has not met.
    places = [find_arm(arm, list(cost)) for arm in arms]
    if missing := [
        arm for arm, place in zip(arms, places, strict=True) if place is None and arm not in withdrawn
    ]:
        raise InputError(
            f"targeting.{key} gives no cost for {listing(missing)}; it names {listing(cost) or 'no arm'}.\n"
            "Give every treatment arm a cost, 0 if it is free."
        )
    return [np.nan if place is None else list(cost.values())[place] for place in places]
