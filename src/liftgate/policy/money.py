"""What a treatment earns and costs. Net value is value × uplift − send − redemption × redeemers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.estimates import Estimates
from liftgate.experiment.arms import find_arm
from liftgate.experiment.identity import Hashes
from liftgate.io.headers import select
from liftgate.io.values import as_numbers
from liftgate.params.targeting import Amount, Cost, TargetingParams
from liftgate.policy.allocation import Floats, Offers


@dataclass(frozen=True)
class Money:
    """Each array has a row for each unit, or a single row for all of them. NaN is an unknown amount."""

    value: Floats  # one column: the worth of one unit of improvement in the outcome
    send: Floats  # a column for each treatment
    redemption: Floats

    @classmethod
    def of(
        cls,
        params: TargetingParams,
        arms: Sequence[str],
        frame: pd.DataFrame,
        withdrawn: Collection[str] = (),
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
        return cls(side_by_side([params.value]), send, redemption)

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Self:
        parts = (self.value, self.send, self.redemption)
        return type(self)(*(part if len(part) == 1 else part[rows] for part in parts))

    def only(self, treatments: NDArray[np.intp]) -> Self:
        return type(self)(self.value, self.send[:, treatments], self.redemption[:, treatments])

    @property
    def varies(self) -> bool:
        """Whether units differ in their money."""
        return any(len(part) != 1 for part in (self.value, self.send, self.redemption))

    @property
    def costs_vary(self) -> bool:
        """Whether an arm costs more for some units than for others, as any redemption does."""
        return len(self.send) != 1 or bool(np.nan_to_num(self.redemption).any())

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
        cost: Floats = np.add((offset + slope * estimates.baseline)[:, None], estimates.uplift, dtype=float)
        np.maximum(cost, 0, out=cost)  # an estimate below zero must not turn redemptions into income
        cost *= redemption
        cost += send
        return cost

    def offers(self, estimates: Estimates, tie_breaks: Hashes) -> Offers:
        cost = self.costs(estimates)
        net = estimates.uplift * self.value
        net -= cost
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
