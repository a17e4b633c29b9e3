"""sutva.carryover: whether a unit's last arm moves its next outcome, as when a coupon only hastens a sale."""

from dataclasses import asdict, dataclass

import numpy as np

from liftgate.checks.randomization import Codes, Floats, centre_within, pairs, sums_by, two_sided
from liftgate.checks.results import Row, first_few, p_text, passed, question, untestable
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import number_ids
from liftgate.findings import Finding

NAME = "sutva.carryover"
LEVEL = 0.01  # two-sided, over all arms; so at most one sound experiment in 200 waits
_MATERIAL = 0.2  # of the effect: a smaller loss seldom changes whether a send pays
_LEAST_ROWS = 30  # after each arm, for a difference of means to be about normal


@dataclass(frozen=True)
class _CarryOver:
    arm: str
    rows: int
    effect: float  # on the outcome of its own campaign
    later: float  # on that of the unit's next campaign
    se: float

    @property
    def p(self) -> float:
        return two_sided(self.later / self.se)

    def __str__(self) -> str:
        return (
            f"Arm {self.arm!r} moves the outcome by {self.effect:+.3g} in its own campaign, and by "
            f"{self.later:+.3g} ± {1.96 * self.se:.2g} in the same unit's next: "
            f"{self.effect + self.later:+.3g} in all."
        )


def check_carryover(data: Experiment) -> Finding:
    """The last arm was drawn at random too, so its effect on this outcome is measured like any other."""
    if data.roles.id is None or data.roles.campaign is None or not data.randomized:
        return untestable(NAME, "It takes a trial with ids and campaigns (data.id and data.campaign).")
    before, after = _successive_rows(data)
    found = [each for arm in range(1, len(data.arms)) if (each := _measure(data, before, after, arm))]
    if not found:
        return untestable(NAME, "Too few units return in a later campaign with their arm drawn afresh.")
    table: list[Row] = [asdict(each) for each in found]
    clear = sorted((each for each in found if each.p * len(found) < LEVEL), key=lambda each: each.p)
    if not clear:
        sizes = first_few(list(map(str, found)))
        return passed(NAME, f"No arm clearly moves the next campaign's outcome.\n{sizes}", table)
    seen = f"{first_few(list(map(str, clear)))}\nThat is beyond chance ({p_text(clear[0].p * len(found))})."
    if not any(-data.sign * each.later > _MATERIAL * abs(each.effect) for each in clear):
        message = f"{seen} Effects and profits count each campaign's own outcome only."
        remedy = "To count the later effect too, measure the outcome over a longer window."
        return Finding(name=NAME, status="warn", message=message, remedy=remedy, table=tuple(table))
    message = f"{seen} Profits count each campaign's own outcome only, so they overstate what sending earns."
    remedy = (
        "Measure the outcome over a window that includes the later loss. Or lower targeting.value to allow "
        f'for it, and set checks.waive in params.yaml:\n  waive: {{{NAME}: "The value allows for it."}}'
    )
    return question(NAME, message, remedy, table)


def _successive_rows(data: Experiment) -> tuple[Codes, Codes]:
    """The places of each unit's rows in one campaign, and in the next that it took part in."""
    ids, campaign = number_ids(data.frame[data.roles.id]), data.clock.campaign
    named = np.flatnonzero(ids >= 0)
    returning = named[np.bincount(ids[named])[ids[named]] > 1]
    order = returning[np.lexsort((campaign[returning], data.clock.time[returning], ids[returning]))]
    before, after = order[:-1], order[1:]
    linked = (ids[before] == ids[after]) & (campaign[before] != campaign[after])
    return before[linked], after[linked]


def _measure(data: Experiment, before: Codes, after: Codes, arm: int) -> _CarryOver | None:
    propensity = data.design.propensity
    drawn = np.isin(data.w[before], (0, arm)) & (propensity[before, 0] > 0) & (propensity[before, arm] > 0)
    before, after = before[drawn], after[drawn]
    got = data.w[before] == arm
    if min(got.sum(), (~got).sum()) < _LEAST_ROWS:
        return None
    dealt = got - propensity[before, arm] / (propensity[before, 0] + propensity[before, arm])
    # Within today's arm, so that a treatment which is often repeated is not taken for one that lasts.
    cells = pairs(data.design.periods[before], data.design.periods[after])[0]
    cells = pairs(cells, data.w[after])[0]
    dealt, y = centre_within(cells, dealt), centre_within(cells, data.y[after])
    spread = float(dealt @ dealt)
    if spread < _LEAST_ROWS / 4 or not y.any():
        return None
    # A small arm with few events understates its own variance, so the pooled one is a floor.
    variance = max(float(np.square(sums_by(data.groups[after], dealt * y)).sum()), spread * float(y.var()))
    return _CarryOver(
        data.arms[arm], len(after), _own_effect(data, arm), float(dealt @ y) / spread, variance**0.5 / spread
    )


def _own_effect(data: Experiment, arm: int) -> float:
    """On all rows, since who returns may depend on the outcome."""
    rows = np.flatnonzero(np.isin(data.w, (0, arm)))
    both: Floats = data.design.propensity[rows][:, [0, arm]]
    share = both[:, 1] / np.maximum(both.sum(axis=1), 1e-12)
    dealt = centre_within(data.design.periods[rows], ((data.w[rows] == arm) - share) * both.all(axis=1))
    return float(dealt @ data.y[rows] / max(float(dealt @ dealt), 1e-12))
