"""A model with its money, its limits and the arms on offer. Every table of scores comes from a Policy."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.estimates import Estimates
from liftgate.experiment.clock import machine_day
from liftgate.experiment.identity import Hashes, mix, number_ids
from liftgate.params.data import ColumnType, Guardrail
from liftgate.params.targeting import TargetingParams
from liftgate.policy.allocation import best_arms, best_first, repeated
from liftgate.policy.choice import arms_on_offer, choose
from liftgate.policy.cutoff import Cutoff
from liftgate.policy.explore import assign, require_holdback, require_share
from liftgate.policy.money import AverageRises, GuardrailPrices, Money, require_costs
from liftgate.policy.table import Scores
from liftgate.policy.units import Estimator, Units
from liftgate.policy.untargeted import AverageEffects
from liftgate.seeds import derive_seed


class Policy:
    """`running` names the newest campaign's treatments, where that is later than the model's training.

    With `explore`, that share of units gets an arm at random, and with `holdback`, that share of the chosen
    is withheld, in draws that `campaign` seeds. `version` is the model's in the registry.
    `today` is the day of scoring. Without it each call asks the machine, as a server must.
    `guardrails` replace the model's own prices. For one that it never learned, `average_rises` stand in.
    """

    def __init__(
        self,
        model: Estimator,
        params: TargetingParams,
        *,
        running: Sequence[str] | None = None,
        explore: float | None = None,
        holdback: float | None = None,
        campaign: str | None = None,
        today: date | None = None,
        version: int | None = None,
        guardrails: Mapping[str, Guardrail] | None = None,
        average_rises: AverageRises | None = None,
    ) -> None:
        self.model, self.params, self.explore, self.campaign = model, params, explore, campaign
        self.holdback, self.version, self._today = holdback, version, today
        self.arms = arms_on_offer(model.arms[1:], params, running or model.offered)
        sends = model.sends if isinstance(model, AverageEffects) else None
        self.sendable = None if sends is None else np.array([arm in sends for arm in self.arms])
        priced = model.roles.guardrails if guardrails is None else guardrails
        self.guardrails = GuardrailPrices.of(priced, average_rises)
        self._refuse_the_unworkable()

    @property
    def today(self) -> date:
        return self._today or machine_day()

    @property
    def columns(self) -> tuple[dict[str, ColumnType], list[str]]:
        """The columns that scoring reads, with their types, and those of them that may be absent."""
        needed = self.params.columns | {feature.name: feature.type for feature in self.model.inputs}
        optional: dict[str, ColumnType] = {item.name: item.type for item in self.model.optional_inputs}
        if self.model.roles.id:
            optional[self.model.roles.id] = "text"
        return optional | needed, [name for name in optional if name not in needed]

    def units(self, frame: pd.DataFrame) -> Units:
        return Units.of(self.model, frame, self.params, self.today)

    def table(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row of scores per row of `frame`, on its index."""
        return self.decide(self.units(frame), index=frame.index).frame(frame.index)

    def cutoff(self) -> Cutoff | None:
        """What stands in for the limits when units arrive one at a time."""
        return Cutoff.of(self.model.calibration, self.params, self.arms, self.sendable, self.guardrails)

    def decide(self, units: Units, *, cutoff: Cutoff | None = None, index: pd.Index | None = None) -> Scores:
        """Rank the whole list once, and choose."""
        params, estimates = self.params, units.estimates.only(self.arms)
        amounts = pd.DataFrame(units.amounts, columns=params.money_columns)
        money = Money.of(params, self.arms, amounts, guardrails=self.guardrails)
        alike = repeated(units.hashes)
        if index is not None and len(alike) and index.dtype != object:
            alike = alike[index[alike].argsort()]  # only their labels tell identical rows apart
        tie_breaks = _tie_breaks(units.hashes, alike, self.model.seed)
        eligible, repeats = _once_each(units, estimates, money, alike, tie_breaks)
        sendable = cutoff.sendable(estimates, tie_breaks) if cutoff else self.sendable
        choice = choose(estimates, money, params, tie_breaks, eligible, sendable)
        assignment = None
        if self.explore or self.holdback:
            # Another list, or another choice from it, is another campaign even under the same name.
            salt = derive_seed(
                self.model.seed,
                self.campaign or self.today,
                tie_breaks.sum(),
                tie_breaks[choice.treat].sum(),
            )
            if self.explore:  # any arm may be drawn, and one of unknown cost could break the spend
                eligible = eligible & ~np.isnan(money.send + money.redemption).any(axis=1)
            draws = mix(tie_breaks ^ np.uint64(salt))
            assignment = assign(
                choice, money.costs(estimates), eligible, params, self.explore or 0, draws, self.holdback or 0
            )
        return Scores(self.model, params, units, estimates, money, choice, assignment, repeats, self.version)

    def _refuse_the_unworkable(self) -> None:
        """Before any row is scored."""
        params, model = self.params, self.model
        require_costs(params)
        Money.of(
            params, self.arms, pd.DataFrame(columns=params.money_columns, dtype=float)
        )  # all have a cost
        for name in self.guardrails.costs:  # and a rise
            self.guardrails.rises(name, model.calibration.stand_ins(1).only(self.arms))
        if self.explore is not None:
            require_share(self.explore)
        if self.holdback is not None:
            require_holdback(self.holdback)
        if self.campaign is not None and not (self.explore or self.holdback):
            raise InputError(
                "A campaign's name only seeds the lots. Give a share to explore or hold back too, or no name."
            )
        if params.redemption_cost and model.roles.lower_is_better and not model.calibration.binary:
            raise InputError(
                "A redemption has no meaning for a numeric outcome where less is better. Use targeting.cost."
            )


def _tie_breaks(hashes: Hashes, alike: NDArray[np.intp], seed: int) -> Hashes:
    keys = hashes ^ np.uint64(derive_seed(seed, "ties"))
    if len(alike):
        shared = hashes[alike]
        keys[alike] += pd.Series(shared).groupby(shared, sort=False).cumcount().to_numpy(dtype=np.uint64)
    return mix(keys)


def _once_each(
    units: Units, estimates: Estimates, money: Money, alike: NDArray[np.intp], tie_breaks: Hashes
) -> tuple[NDArray[np.bool_], int]:
    """Of the rows that share an id only the best stays eligible, and none does if any is not."""
    if units.ids is None or not len(alike):
        return units.eligible, 0
    estimates = estimates.take(alike)
    _, net = best_arms(money.take(alike).offers(estimates, tie_breaks[alike]).net)
    rows = alike[best_first(np.where(estimates.supported, net, -np.inf), tie_breaks[alike])]
    names = pd.Series(number_ids(units.ids.iloc[rows]))
    named = (names >= 0).to_numpy()
    repeat = names.duplicated().to_numpy() & named
    eligible = units.eligible.copy()
    eligible[rows[repeat | (names.isin(names[~eligible[rows]]).to_numpy() & named)]] = False
    return eligible, int(repeat.sum())
