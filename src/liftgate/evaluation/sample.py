"""The rows on which policies are judged, with AIPW scores in which no model under test has a say."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from liftgate.causal.nuisance import cross_fit_nuisance
from liftgate.errors import BlockedError
from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import (
    AipwScores,
    Codes,
    Contrast,
    Floats,
    Mask,
    PerRow,
    campaign_weights,
    clusters_of,
    effect_of,
)
from liftgate.evaluation.guardrails import GuardrailScores
from liftgate.evaluation.intervals import TAIL, Interval
from liftgate.evaluation.results import Rise, UntargetedValues
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import Hashes, mix
from liftgate.experiment.tails import Cap
from liftgate.io.headers import select
from liftgate.io.values import as_numbers
from liftgate.params.targeting import TargetingParams
from liftgate.policy.choice import Choice, arms_on_offer, choose
from liftgate.policy.money import GuardrailPrices, Money, redeemers
from liftgate.policy.units import eligibility
from liftgate.policy.untargeted import AverageEffects
from liftgate.seeds import derive_seed

UNTREATED = Contrast({0: 1.0})


@dataclass(frozen=True)
class EvaluationSample:
    """Rows on which policies are tried. A policy is one arm for all, or each row's arm with 0 for none."""

    robust: AipwScores
    rows: Codes  # their places in the experiment
    params: TargetingParams
    audience: int  # the number of units that the budget and the spend are for
    money: Money  # for every treatment of the experiment
    tie_breaks: Hashes
    offered: tuple[str, ...]  # the treatments that a policy may send
    eligible: Mask | None = None  # None where all are
    guardrails: Mapping[str, GuardrailScores] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, rows: Mask) -> "EvaluationSample | None":
        """Some of the rows; None if that leaves an arm too few units for anything to be measured."""
        part = self
        if not rows.all():
            part = replace(
                self,
                robust=self.robust.take(rows),
                rows=self.rows[rows],
                money=self.money.take(rows),
                tie_breaks=self.tie_breaks[rows],
                eligible=None if self.eligible is None else self.eligible[rows],
                guardrails={
                    name: GuardrailScores(each.settings, each.robust.take(rows))
                    for name, each in self.guardrails.items()
                },
            )
        ran = part.robust.treatments
        return part if ran and part.robust.has_two_units[[0, *ran]].all() else None

    def treatable(self, arms: Sequence[str] | None = None) -> "EvaluationSample | None":
        """The rows on which a list is judged: eligible ones, where one of `arms` ran and has known money."""
        codes = self.codes(self.offered if arms is None else arms)
        may = np.broadcast_to(self._prices.known[codes].any(axis=0), len(self))
        may = may if self.eligible is None else may & self.eligible
        part = self.part(may & self.robust.ran[codes].any(axis=0))
        if part is self and self.eligible is None:
            return self
        return part and replace(part, audience=max(round(self.audience * may.mean()), 1), eligible=None)

    @property
    def treatments(self) -> list[int]:
        """Those on offer that ran on some of these rows."""
        return [arm for arm in self.robust.treatments if self.robust.arms[arm] in self.offered]

    def codes(self, arms: Sequence[str]) -> Codes:
        """The experiment's number for each of these arms."""
        return np.array([self.robust.arms.index(arm) for arm in arms], dtype=np.intp)

    @property
    def limits(self) -> TargetingParams:
        """The params, with these rows' share of the budget and the spend."""
        return self.params.scaled(len(self) / self.audience)

    def choice(self, estimates: Estimates) -> Choice:
        """What `liftgate score` would do with these rows, if each could have only the arms that ran on it."""
        codes = self.codes(estimates.arms)
        ran, money = self.robust.ran[codes].T, self.money.only(codes - 1)
        return choose(
            estimates, money, self.limits, self.tie_breaks, self.eligible, None if ran.all() else ran
        )

    @cached_property
    def _prices(self) -> "_Prices":
        return _Prices.of(self.money)

    def outcomes(self, policy: int | Codes) -> Contrast:
        return effect_of(policy) * (self.robust.sign * _of_arm(self._prices.known, policy))

    def cost(self, policy: int | Codes) -> Contrast:
        return self._net(policy, 0.0) * -1.0

    def profit(self, policy: int | Codes) -> Contrast:
        net = self._net(policy, _of_arm(self._prices.value, policy))
        return replace(net, known=net.known - _of_arm(self._harms, policy)) if self.prices_guardrails else net

    @property
    def prices_guardrails(self) -> bool:
        return bool(self.money.guardrails.costs)

    @cached_property
    def _harms(self) -> Floats:
        """Arms × rows: the AIPW score of the guardrails' priced rise. Its noise joins a profit's error."""
        priced = np.sum([each.settings.cost * each.robust.potential for each in self.guardrails.values()], 0)
        return np.asarray((priced - priced[0]) * self._prices.known)

    def rises(self, policy: Codes) -> dict[str, Rise]:
        """By guardrail; empty for a policy that treats nobody."""
        return {name: each.under(policy) for name, each in self.guardrails.items() if policy.any()}

    def _net(self, policy: int | Codes, value: PerRow) -> Contrast:
        """The policy's extra outcomes at `value` each, less its sends and redemptions."""
        send, sign = _of_arm(self._prices.send, policy), self.robust.sign
        if not self.params.redemption_cost:
            extra = effect_of(policy) * (sign * value) if np.any(value) else Contrast({})
            return Contrast(extra.weights, -send)
        redemption, (offset, slope) = _of_arm(self._prices.redemption, policy), redeemers(sign)
        extra = effect_of(policy) * (sign * (value - redemption))
        return extra - Contrast({0: slope * redemption}, send + offset * redemption)

    def reach(self, arm: int) -> float:
        """The share of the audience to whom the budget and the spend can give `arm`."""
        share = 1.0 if self.params.budget is None else self.params.budget / self.audience
        if self.params.spend is not None and (each := self.robust.estimate(self.cost(arm))) > 0:
            share = min(share, self.params.spend / self.audience / each)
        return float(min(share, 1.0))

    def untargeted_profit(self, arm: int) -> Contrast:
        """Nothing where the limits reach less than one of these rows, as a model can then treat none."""
        reach = self.reach(arm)
        return self.profit(arm) * (reach if reach * len(self) >= 1 else 0.0)


@dataclass(frozen=True)
class _Prices:
    """Money as arms × rows, or × 1 if rows do not differ. It is 0 for the control and where it is unknown."""

    known: Floats
    value: Floats
    send: Floats
    redemption: Floats

    @classmethod
    def of(cls, money: Money) -> "_Prices":
        known = money.known
        known = known[:1] if known.all() else known
        tables = (np.where(known, part, 0.0).T for part in (1.0, money.value, money.send, money.redemption))
        return cls(*(np.ascontiguousarray(np.vstack([np.zeros(table.shape[1]), table])) for table in tables))


def _of_arm(amounts: Floats, policy: int | Codes) -> PerRow:
    """Each row's amount for its arm."""
    if isinstance(policy, np.ndarray):
        return np.asarray(amounts[policy, np.arange(amounts.shape[1])])
    return amounts[policy] if amounts.shape[1] > 1 else float(amounts[policy, 0])


def untargeted(sample: EvaluationSample) -> UntargetedValues:
    """What each arm earns without a model, and the best that is shown to pay. The arms share the level."""
    robust, values, shares, uplifts, rises = sample.robust, {}, {}, {}, {}
    averages: dict[str, dict[str, float]] = {guardrail: {} for guardrail in sample.guardrails}
    for name in sample.offered:
        if (part := sample.treatable([name])) is not None:
            arm = robust.arms.index(name)
            uplifts[name] = part.robust.estimate(effect_of(arm)) * robust.sign
            for guardrail, each in part.guardrails.items():
                averages[guardrail][name] = each.robust.estimate(effect_of(arm))
            own = {guardrail: {name: by_arm[name]} for guardrail, by_arm in averages.items()}
            values[name], shares[name], treated = _without_a_model(part, arm, uplifts[name], own)
            if part.guardrails:
                rises[name] = part.rises(np.where(treated, arm, 0))
    baseline = (sample.treatable() or sample).robust.estimate(UNTREATED)
    effects = AverageEffects(uplift=uplifts, baseline=baseline, sign=robust.sign, sends=(), rises=averages)
    found = UntargetedValues(arm=None, values=values, share=shares, effects=effects, guardrails=rises)
    proven = [name for name in values if values[name].above(TAIL / len(values)) and name not in found.barred]
    if (best := max(proven, key=lambda name: values[name].estimate, default=None)) is None:
        return found
    return found.model_copy(update={"arm": best, "effects": effects.model_copy(update={"sends": (best,)})})


def _without_a_model(
    sample: EvaluationSample, arm: int, uplift: float, rises: dict[str, dict[str, float]]
) -> tuple[Interval, float, Mask]:
    """The value, reach and candidates of the list that `score` writes from this arm's average effects.

    With the same money for all, that list is everyone, or a random share of them. Otherwise it is those
    whose own money makes the average effect pay; if there are none, the figures are again for everyone.
    """
    robust = sample.robust
    if sample.money.varies:
        average = AverageEffects(
            uplift={robust.arms[arm]: uplift},
            baseline=robust.estimate(UNTREATED),
            sign=robust.sign,
            rises=rises,
        )
        treated = sample.choice(average.estimate(pd.DataFrame(index=range(len(sample))))).treat
        if treated.any():
            return (
                robust.measure(sample.profit(arm) * (treated.astype(float))),
                float(treated.mean()),
                treated,
            )
    share = sample.reach(arm)
    return robust.measure(sample.profit(arm)).times(share), share, np.ones(len(sample), dtype=bool)


def cross_fit_sample(
    data: Experiment, params: TargetingParams, seed: int, rows: Mask | None = None
) -> EvaluationSample | None:
    """Cross-fit on `rows` alone, and keep those that support some treatment. None if an arm has too few."""
    places = np.arange(len(data)) if rows is None else np.flatnonzero(rows)
    part = data if len(places) == len(data) else data.take(places)
    sizes = np.bincount(part.w, minlength=2)
    if min(sizes[0], sizes[1:].max()) < 2:
        return None
    try:
        nuisance, *others = (
            cross_fit_nuisance(each, derive_seed(seed, "evaluation"))
            for each in (part, *map(part.guardrail, part.roles.guardrails))
        )
    except BlockedError:  # no overlap
        if rows is None:
            raise
        return None
    propensity, means = (np.array(m.T, np.float64, order="C") for m in (nuisance.propensity, nuisance.means))
    guardrail_means = [np.array(other.means.T, np.float64, order="C") for other in others]
    if (twins := part.identity.twins) is not None:
        # Only their order decides which fold identical rows fall in. Averaging over them takes that out.
        kinds = pd.factorize(twins * (part.strata.max() + 1) + part.strata)[0]
        fitted = (row for table in (means, *guardrail_means) for row in table)
        for values in (*fitted, *(() if part.design.declared.all() or part.randomized else propensity)):
            values[:] = (np.bincount(kinds, values) / np.bincount(kinds))[kinds]
    propensity[1:] *= nuisance.arm_support.T
    sample = sample_of(data, params, places, propensity, means, guardrail_means)
    return sample.part(nuisance.supported & (propensity[0] > 0))


def capped_sample(data: Experiment, sample: EvaluationSample, cap: Cap) -> EvaluationSample:
    """The same rows with their outcome capped. A trial's means were fitted to that outcome already."""
    y, means = cap.rescaled(sample.robust.y), sample.robust.means
    if not (data.randomized or data.design.declared.all()):
        with suppress(BlockedError):  # these rows alone may overlap too little to be fitted again
            means = np.array(
                cross_fit_nuisance(data.take(sample.rows).with_outcome(y)).means.T, float, order="C"
            )
    return replace(sample, robust=sample.robust.with_outcome(y, means))


def sample_of(
    data: Experiment,
    params: TargetingParams,
    rows: Codes,
    propensity: Floats,
    means: Floats,
    guardrail_means: Iterable[Floats] = (),
) -> EvaluationSample:
    """`guardrail_means` holds a matrix like `means` for each of the data's guardrails."""
    grouped = data.identity.grouped or data.design.in_block.any()
    groups = clusters_of(data.design.error_groups(data.groups)[rows]) if grouped else None
    varied = np.ptp(propensity, axis=1).any()
    weight = campaign_weights(propensity, data.clock.campaign[rows].astype(np.intp)) if varied else None
    robust = AipwScores(data.arms, data.sign, data.w[rows], data.y[rows], propensity, means, groups, weight)
    # An experiment need not say who was eligible: often it holds nobody else.
    given = select(data.frame, params.columns, optional=params.columns.keys() - params.money_columns)
    frame = pd.DataFrame({name: column.array[rows] for name, column in given.items()})
    offered = arms_on_offer(data.arms[1:], params, data.design.offered)
    guardrails = {
        name: GuardrailScores(settings, robust.with_outcome(as_numbers(data.frame[name])[rows], own))
        for (name, settings), own in zip(data.roles.guardrails.items(), guardrail_means, strict=True)
    }
    averages = {name: each.average_rises() for name, each in guardrails.items() if each.settings.cost}
    prices = GuardrailPrices.of(data.roles.guardrails, averages)
    money = Money.of(params, data.arms[1:], frame, {*data.arms} - {*offered}, prices)
    eligible = eligibility(frame, params)[0] if params.eligible in given else None
    # Ties matter only under a limit, and hashing the rows is not free.
    tie_breaks = mix(data.row_hashes[rows] if params.limited else rows.astype(np.uint64))
    audience = params.audience or data.campaign_size
    return EvaluationSample(robust, rows, params, audience, money, tie_breaks, offered, eligible, guardrails)
