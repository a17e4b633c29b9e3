"""The bar that a unit must clear when it arrives alone, with no list to be ranked in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.estimates import Estimates
from liftgate.experiment.identity import Hashes, mix
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import Arms, Floats
from liftgate.policy.choice import choose
from liftgate.policy.distribution import ScoreDistribution
from liftgate.policy.money import GuardrailPrices, Money

_STAND_INS = 20_000  # they place the bar to within 0.005% of the audience
_BOUNDLESS = 1e9  # a value beside which no cost counts
_ALIKE = 1e-5  # the distribution is rounded, so surpluses this close, relative to their scale, are level


@dataclass(frozen=True)
class Cutoff:
    """Set so that, over an audience like the training units, the budget and the spend just run out."""

    money: Money
    arms: NDArray[np.bool_] | None  # those that may be sent, if not all
    audience: int
    multiplier: float = 0.0  # on the spend: see `Choice`
    bar: float = 0.0  # the least surplus, net value − multiplier × cost, that is treated
    tolerance: float = 0.0
    level_share: float = 1.0  # of the units that are level with the bar, the share that is treated

    @classmethod
    def of(
        cls,
        distribution: ScoreDistribution,
        params: TargetingParams,
        arms: Sequence[str],
        sendable: NDArray[np.bool_] | None,
        guardrails: GuardrailPrices,
    ) -> "Cutoff | None":
        """None if the limits do not bind, so that every unit of positive net value is treated."""
        if not params.limited:
            return None
        audience = params.audience or distribution.audience
        if not audience:
            raise InputError("To serve a budget or spend, set targeting.audience: how many units it is for.")
        if params.spend is not None and any(isinstance(cost, str) for cost in params.costs):
            raise InputError(
                "A spend cannot be kept one request at a time when costs come from a column.\n"
                "Serve with targeting.budget, or score a whole file."
            )
        # A model does not know how a column of money is spread, so the bar is then one of uplift alone.
        alone = params.model_copy(update={"value": _BOUNDLESS}) if params.money_columns else params
        money = Money.of(
            alone, arms, pd.DataFrame(0.0, index=[0], columns=params.money_columns), (), guardrails
        )
        units = distribution.stand_ins(_STAND_INS).only(arms)
        tie_breaks = mix(np.arange(_STAND_INS, dtype=np.uint64))
        share = _STAND_INS / max(audience * distribution.supported_share, 1)
        choice = choose(units, money, params.scaled(share), tie_breaks, sendable=sendable)
        if choice.treat.sum() == choice.worthwhile and not choice.multiplier:
            return None
        cutoff = cls(money, sendable, audience, choice.multiplier)
        _, surplus = cutoff._surplus(units, tie_breaks)
        tolerance = _ALIKE * float(np.abs(choice.net_value).max())
        bar = float(np.sort(surplus)[-max(choice.treat.sum(), 1)])
        level_share = float(choice.treat[np.abs(surplus - bar) <= tolerance].mean())
        return replace(cutoff, bar=bar, tolerance=tolerance, level_share=level_share)

    def sendable(self, estimates: Estimates, tie_breaks: Hashes) -> NDArray[np.bool_]:
        """Units × arms: the one arm, if any, with which each unit clears the bar."""
        arm, surplus = self._surplus(estimates, tie_breaks)
        level = np.abs(surplus - self.bar) <= self.tolerance
        clears = np.where(level, tie_breaks / 2.0**64 < self.level_share, surplus > self.bar)
        return np.asarray(clears[:, None] & (arm[:, None] == np.arange(len(estimates.arms))))

    def _surplus(self, units: Estimates, tie_breaks: Hashes) -> tuple[Arms, Floats]:
        offers = self.money.offers(units, tie_breaks)
        for narrower in (units.arm_support, self.arms):
            if narrower is not None:
                np.copyto(offers.net, -np.inf, where=~narrower)
        return offers.best_at(self.multiplier)
