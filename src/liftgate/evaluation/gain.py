"""Gain in money: what ranking by net value adds to giving an arm out in no order.

Each row gets its best treatment, and u is the percentile of its net value within its campaign. The area is
mean(profit × u), and the gain over arm a is that less mean(profit of a) / 2. Without money and with one
campaign these are the AUUC and its gain.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.evaluation.aipw import Codes, Contrast, Floats, Mask
from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.scored import ScoredModel

_TOP_WEIGHT = 0.95  # the quantile at which weights stop rising, so that a few large accounts cannot decide


@dataclass(frozen=True)
class NetRanking:
    """A model's list with no limit on its length."""

    scored: ScoredModel
    group: Codes  # rows are ranked within these, such as campaigns
    weight: Floats  # by row, and the same throughout a group

    @classmethod
    def of(cls, scored: ScoredModel, group: Codes, weight: Floats | None = None) -> "NetRanking":
        sample = scored.sample
        if sample.params.limited:
            unlimited = sample.params.model_copy(update={"budget": None, "spend": None})
            scored = ScoredModel(replace(sample, params=unlimited), scored.estimates)
        return cls(scored, group, np.ones(len(group)) if weight is None else weight / weight.mean())

    def part(self, rows: Mask) -> "NetRanking | None":
        if rows.all():
            return self
        scored = self.scored.part(rows)
        return self.of(scored, self.group[rows], self.weight[rows]) if scored else None

    @cached_property
    def area(self) -> Contrast:
        scored, choice = self.scored, self.scored.choice
        net = np.where(scored.estimates.supported, choice.net_value, -np.inf)
        return self._area(scored.sample.profit(scored.codes[choice.arm]), net, self.group)

    def within_arms(self) -> Interval:
        """Each arm's gain over itself when ranked by its own net value, averaged as the list uses the arms.

        With one arm it is the gain. With several it is far less noisy than the gain over any one of them.
        """
        scored, sample, total = self.scored, self.scored.sample, Contrast({})
        net = sample.money.only(scored.codes - 1).offers(scored.estimates, sample.tie_breaks).net
        net[~scored.estimates.supported_by_arm] = -np.inf
        for place, share in enumerate(np.bincount(scored.choice.arm) / len(sample)):
            if share:
                ran = sample.robust.ran[scored.codes[place]]
                profit = sample.profit(int(scored.codes[place])) * ran.astype(float)
                area = self._area(profit, net[:, place], 2 * self.group + ran)
                total += (area - profit * (self.weight / 2)) * float(share)
        return sample.robust.measure(total)

    def _area(self, profit: Contrast, net: Floats, group: Codes) -> Contrast:
        """A row also counts by lifting the percentiles of those above it, which adds to the error alone."""
        share_above, profit_above = _above(net, group, self.scored.sample.robust.values(profit))
        profit_above -= (np.bincount(group, profit_above) / np.maximum(np.bincount(group), 1))[group]
        return replace(profit * ((1 - share_above) * self.weight), ranks=profit_above * self.weight)

    def gains(self) -> dict[str, Interval]:
        """Over each arm on offer, on the rows where it ran."""
        found = {}
        for arm in self.scored.sample.treatments:
            if part := self.part(self.scored.sample.robust.ran[arm]):
                sample = part.scored.sample
                gain = part.area - sample.profit(arm) * (part.weight / 2)
                found[sample.robust.arms[arm]] = sample.robust.measure(gain)
        return found

    def over_nobody(self) -> Interval:
        """The profit per row of treating those who are chosen, each weighted by its predicted net value.

        Rows near break-even add noise and no profit, so the weights make this a far stronger test.
        """
        scored = self.scored
        net = np.where(scored.choice.treat, scored.choice.net_value, 0.0)
        if scored.choice.treat.any():
            net = np.minimum(net, np.quantile(net[scored.choice.treat], _TOP_WEIGHT)) * self.weight
            net /= net[scored.choice.treat].mean()
        return scored.sample.robust.measure(scored.profit * net)


def _above(score: Floats, group: Codes, values: Floats) -> tuple[Floats, Floats]:
    """Of each row's group, the share that scores higher and the mean of `values` × that. Ties count half."""
    order = np.argsort(-score)
    if group.any():  # a stable sort of small codes takes one pass, and several times less than a lexsort
        order = order[np.argsort(group.astype(np.min_scalar_type(group.max()))[order], kind="stable")]
    score, group = score[order], group[order]
    new_group = np.append(True, group[1:] != group[:-1])
    step = np.cumsum(new_group | np.append(True, score[1:] != score[:-1])) - 1
    first_step = np.maximum.accumulate(np.where(new_group, step, 0))
    sizes = np.bincount(group)[group]

    def mean_above(weights: Floats | None) -> Floats:
        totals = np.bincount(step, weights)
        before = np.cumsum(totals) - totals
        result = np.empty(len(order))
        result[order] = ((before + totals / 2)[step] - before[first_step]) / sizes
        return result

    return mean_above(None), mean_above(values[order])
