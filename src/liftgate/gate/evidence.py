"""All that the gate knows when it decides. Values are per unit, and more is always better."""

from pydantic import Field

from liftgate.evaluation.intervals import Interval, Result
from liftgate.evaluation.results import CurvePoint, Rise, UntargetedValues


class Unusable(Result):
    """There is a champion, but the challenger cannot be compared with it."""

    reason: str  # completes "The champion cannot be compared with the challenger: ..."


class GainTest(Result):
    """A list against no targeting, in money, with no limit on its length: see `evaluation.gain`."""

    rows: int
    by_folds: bool  # each fold was scored by a model of the folds before it; otherwise the rows are held out
    cap: float | None  # on the outcome, if its tail is heavy
    share_of_level: float  # a capped and a raw test share one level
    gains: dict[str, Interval]  # over each arm
    order: Interval  # the gain within arms; with one arm, the gain over it
    over_nobody: Interval  # weighted by predicted net value
    treated_share: float
    costs_vary: bool = True  # between units, so that an order can gain with no effect at all

    @property
    def p_value(self) -> float:
        """The lowest level at which every one of its tests passes."""
        if min(gain.estimate for gain in self.gains.values()) <= 0:
            return 1.0
        return max(self.order.p_value, self.over_nobody.p_value) / self.share_of_level


class Proof(Result):
    test: GainTest | None = None  # None when the rows cannot support one
    capped: UntargetedValues | None = None  # the untargeted policies on a capped outcome


class BaselineComparison(Result):
    """One model against doing without, on rows that it never trained on."""

    rows: int
    gains: dict[str, Interval]  # by arm: its AUUC less that of giving that arm to all
    over_nobody: Interval  # its policy value
    over_arms: dict[str, Interval]  # by arm: its policy value less that of giving that arm to all
    qini: Interval | None = None  # below zero, it ranks its own arms backwards
    guardrails: dict[str, Rise] = Field(default_factory=dict)  # under its policy; empty if it treats nobody

    @property
    def gain(self) -> Interval:
        return min(self.gains.values(), key=lambda gain: gain.estimate)


class PairedComparison(Result):
    """The challenger less the champion, their twins paired on held-out rows: the newer ones, if any."""

    rows: int
    auuc: Interval
    policy_value: Interval
    new_share: float  # of the challenger's training rows, those that the champion did not have
    challenger_curve: tuple[CurvePoint, ...]
    champion_curve: tuple[CurvePoint, ...]
    area: Interval | None = None  # the AUUC in money; None under a limit, where only policy value counts
    withdrawn: bool = False  # over `gate.refresh_share` of the champion's rows have left the table
    shrunk: bool = False  # the table has under half the rows that the last run's had
    rival_breaks: tuple[str, ...] = ()  # the guardrails whose limits the other list is proven to break
    newly_learned: tuple[str, ...] = ()  # the priced guardrails that the champion never learned


class Recent(Result):
    """The latest rows, which show a change that the whole table would average away."""

    period: str  # such as "the last 30 days"
    untargeted: UntargetedValues
    challenger: BaselineComparison | None  # None where too few of the rows are new to that model
    champion: BaselineComparison | None
    has_the_past: bool = True  # the table also holds earlier rows, as the champion knew them
    confirmed: bool = False  # they follow another campaign or export that was new to the champion too


class Evidence(Result):
    outcome: str
    priced: bool  # whether policy values are money; otherwise they are outcomes
    rows: int  # in the whole table
    clustered: bool
    challenger: BaselineComparison | None  # None when the holdout cannot support a test; `shortfall` says why
    shortfall: str = ""
    champion: PairedComparison | Unusable | None  # None only when there is no champion
    recent: Recent | None
    untargeted: UntargetedValues  # on all rows
    proof: Proof = Proof()
    uplifts: dict[str, Interval] = Field(default_factory=dict)  # each arm's average, as an improvement
    randomized: bool = True
    time: float = 0.0  # of the newest row, by the table's clock
    limits: dict[str, float] = Field(default_factory=dict)  # by guardrail
    incumbent: PairedComparison | Unusable | None = None  # with `gate.incumbent`, while there is no champion


class LastRun(Result):
    """What the gate remembers of the table that it last judged."""

    rows: int = 0
    doubted_at: float | None = None  # the table's time when it first contradicted the champion, if it did

    def after(self, evidence: Evidence, doubted: bool) -> "LastRun":
        since = evidence.time if self.doubted_at is None else self.doubted_at
        return LastRun(rows=evidence.rows, doubted_at=since if doubted else None)
