"""The bar that a unit must clear when it arrives alone, with no list to be ranked in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.estimates import Estimates
from liftgate.experiment.identity import Hashes, mix
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import Arms, Floats
from liftgate.policy.choice import choose, make_offers
from liftgate.policy.distribution import ScoreDistribution

_STAND_INS = 20_000
_ALIKE = 1e-5  # the calibration is rounded, so surpluses this close, relative to their scale, are level


@dataclass(frozen=True)
class Cutoff:
    """Set so that, over an audience like the training units, the budget and the spend just run out."""

    params: TargetingParams
    audience: int
    price: float  # of money, in net value
    bar: float  # the least net value, less the price of the cost, that is treated
    tolerance: float
    level_share: float  # of the units that are level with the bar, the share that is treated

    @classmethod
    def of(cls, calibration: ScoreDistribution, params: TargetingParams) -> "Cutoff | None":
        """None if the limits do not bind, so that every unit of positive net value is treated."""
        if not params.limited:
            return None
        audience = params.audience or calibration.audience
        if not audience:
            raise InputError("To serve a budget or spend, set targeting.audience: how many units it is for.")
        if isinstance(params.value, str):
            # A model does not know how a value column is spread, so the bar is one of uplift alone.
            params = params.model_copy(update={"value": 1e9})
        units, tie_breaks = calibration.stand_ins(_STAND_INS), mix(np.arange(_STAND_INS, dtype=np.uint64))
        share = _STAND_INS / max(audience * calibration.supported_share, 1)
        choice = choose(units, params.scaled(share), tie_breaks)
        if choice.treat.sum() == choice.worthwhile and not choice.price:
            return None
        _, surplus = _surplus(units, params, choice.price, tie_breaks)
        tolerance = _ALIKE * float(np.abs(choice.net_value).max())
        bar = float(np.sort(surplus)[-max(choice.treat.sum(), 1)])
        level_share = float(choice.treat[np.abs(surplus - bar) <= tolerance].mean())
        return cls(params, audience, choice.price, bar, tolerance, level_share)

    def offered(self, estimates: Estimates, tie_breaks: Hashes) -> NDArray[np.bool_]:
        """Units × arms: the one arm, if any, with which each unit clears the bar."""
        arm, surplus = _surplus(estimates, self.params, self.price, tie_breaks)
        level = np.abs(surplus - self.bar) <= self.tolerance
        clears = np.where(level, tie_breaks / 2.0**64 < self.level_share, surplus > self.bar)
        return np.asarray(clears[:, None] & (arm[:, None] == np.arange(len(estimates.arms))))


def _surplus(units: Estimates, params: TargetingParams, price: float, ties: Hashes) -> tuple[Arms, Floats]:
    return make_offers(units, params, ties, None).best_at(price)
