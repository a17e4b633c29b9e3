"""All that the gate knows when it decides. Values are per unit, and more is always better."""

from liftgate.evaluation.intervals import Interval, Result
from liftgate.evaluation.results import CurvePoint, UntargetedValues


class Unusable(Result):
    """There is a champion, but the challenger cannot be compared with it."""

    reason: str  # completes "The champion cannot be compared with the challenger: ..."


class BaselineComparison(Result):
    """One model against doing without, on rows that it never trained on."""

    rows: int
    gains: dict[str, Interval]  # by arm: its AUUC less that of giving that arm to all
    over_nobody: Interval  # its policy value
    over_arms: dict[str, Interval]  # by arm: its policy value less that of giving that arm to all

    @property
    def gain(self) -> Interval:
        return min(self.gains.values(), key=lambda gain: gain.estimate)


class PairedComparison(Result):
    """The challenger less the champion, paired on rows that neither trained on."""

    rows: int
    auuc: Interval
    policy_value: Interval
    new_share: float  # of the challenger's training rows, those that the champion did not have
    challenger_curve: tuple[CurvePoint, ...]
    champion_curve: tuple[CurvePoint, ...]


class Recent(Result):
    """The latest rows, which show a change that the whole table would average away."""

    period: str  # such as "the last 30 days"
    untargeted: UntargetedValues
    challenger: BaselineComparison | None  # None where too few of the rows are new to that model
    champion: BaselineComparison | None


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
