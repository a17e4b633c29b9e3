"""What an evaluation found. Everything here is an aggregate, and survives a trip through JSON.

An effect is always treated minus control. Uplift, AUUC, gain and value are improvements: where a lower
outcome is better, they count its fall. Figures are per unit of the population unless they say otherwise.
"""

from pydantic import Field

from liftgate.evaluation.intervals import Interval, Result
from liftgate.params.targeting import TargetingParams
from liftgate.policy.untargeted import AverageEffects

CHALLENGER = "stack"  # the model of a run that the gate judges


class Effect(Result):
    """One arm against the control."""

    ate: float
    ate_se: float
    att: float
    att_se: float
    ate_interval: Interval
    att_interval: Interval
    difference: Interval | None = None  # in plain means, adjusted for nothing: fair only in a simple trial
    # Only where the doses show partial reach. The figures above are then effects of assigning the arm.
    cace: float | None = None  # the effect on those reached, if assigning moves nobody else
    cace_se: float | None = None
    cace_interval: Interval | None = None
    reach: Interval | None = None  # the share that got a treatment, less the control's


class GroupEffect(Result):
    label: str
    rows: int
    effects: dict[str, Interval | None]  # by arm; None where the group has too few rows in it or in control


class CurvePoint(Result):
    depth: float  # the share treated, best first
    uplift: Interval  # the uplift curve G(depth); random targeting gives depth × G(1)


class Bucket(Result):
    """A slice of the ranking, best first. Tied scores share a bucket."""

    rows: int
    depth: float  # the share of rows in this bucket and those above it
    score: float  # the mean score, which for a model is its predicted uplift
    counts: dict[str, int]  # by arm, the control first
    means: dict[str, float | None]  # the mean outcome by arm
    difference: float | None  # treated minus control, in plain means: fair only in a simple randomised trial
    cumulative: float | None  # that difference down to this depth, times the rows down to it
    normalized: float | None  # `cumulative` over the size of its last value
    uplift: Interval | None  # doubly robust, so fair in any design; per unit of the bucket


class ScoreCalibration(Result):
    """Whether scores can be read as uplift. The buckets hold the same comparison slice by slice."""

    slope: Interval | None  # of measured on predicted uplift: 1 is right, less is overconfident
    bias: Interval  # predicted minus measured, on average


class ModelResult(Result):
    auuc: float
    gain: float  # auuc minus that of no targeting
    gain_se: float
    normalized_auuc: float | None  # 0.5 is random; None unless treating all is clearly useful
    p_value: float  # one-sided: that the gain is above zero, against every arm
    significant: bool  # at 2.5%
    auuc_interval: Interval
    gain_interval: Interval
    normalized_interval: Interval | None
    qini: Interval
    autoc: Interval
    uplift_at: dict[int, Interval]  # by percent: the mean uplift of that top share
    policy_value: Interval  # the net value of acting on the scores, against treating nobody
    treated_share: float  # under that policy
    calibration: ScoreCalibration
    curve: tuple[CurvePoint, ...]
    buckets: tuple[Bucket, ...]


class Comparison(Result):
    """`first` minus `second`, paired on the same rows."""

    first: str
    second: str
    auuc: Interval
    policy_value: Interval


class Rise(Result):
    """What a policy adds to one guardrail, against treating nobody."""

    per_customer: Interval
    per_treated: Interval
    limit: float | None  # on the rise per treated customer

    @property
    def over_limit(self) -> bool:
        """By the best estimate."""
        return self.limit is not None and self.per_treated.estimate > self.limit

    def proven_over_limit(self, level: float) -> bool:
        return self.limit is not None and self.per_treated.above(level, self.limit)


class GuardrailResult(Result):
    cost: float
    limit: float | None
    baseline: Interval  # its mean if nobody were treated
    effects: dict[str, Interval]  # by arm: its rise if everyone got that arm
    policies: dict[str, Rise | None]  # by model; None for one that treats nobody


class UntargetedValues(Result):
    """What can be earned without a model, per unit that may be treated."""

    arm: str | None  # the best one that is shown to be worth its cost; None means treat nobody
    values: dict[str, Interval]  # by arm: the net value of giving it to all, or at random within the budget
    share: dict[str, float]  # by arm: how many the budget reaches
    effects: AverageEffects  # what scoring uses with no champion
    guardrails: dict[str, dict[str, Rise]] = Field(default_factory=dict)  # by arm, then by guardrail

    @property
    def barred(self) -> list[str]:
        """The arms that would break a guardrail's limit."""
        return [arm for arm, rises in self.guardrails.items() if any(r.over_limit for r in rises.values())]


class ProfitPoint(Result):
    """Treating the best `depth` of the audience, in totals for that audience."""

    depth: float
    customers: int
    extra_outcomes: Interval
    cost: Interval
    profit: Interval  # net, against treating nobody
    over_everyone: Interval  # against `Profit.arm` for all
    over_random: Interval  # against `Profit.arm` for as many customers, chosen at random


class Profit(Result):
    audience: int  # the customers in one campaign, to whom the totals are scaled
    priced: bool  # False when params give no value or cost: profit is then counted in outcomes
    targeting: TargetingParams  # the money and budget behind the totals
    arm: str  # the best single arm
    everyone: Interval  # the net profit of giving it to all
    chosen: ProfitPoint  # where the policy stops, under the params' budget
    by_arm: dict[str, int]  # how many of its customers get each treatment
    points: tuple[ProfitPoint, ...]


class Segment(Result):
    name: str
    rows: int
    share: float
    predicted: float | None  # the model's mean uplift
    uplift: Interval | None  # measured, per unit of the segment; None if it has too few rows
    baseline: Interval | None  # the measured outcome untreated


class Deployed(Result):
    """What the policy that assigned a campaign really earned, measured through its explored units."""

    campaign: str | None
    rows: int
    treated_share: float
    extra_outcomes: Interval  # this and the rest are totals over the campaign's rows
    profit: Interval
    over_everyone: Interval  # against the best single arm for all
    over_random: Interval  # against the same sends, at random


class Capped(Result):
    """The main figures again, with a heavy-tailed outcome capped and scaled back as the gate does it."""

    limit: float  # to two digits, so that it is no row's own value
    effects: dict[str, Interval]  # by arm: the ATE
    untargeted: UntargetedValues
    policy_values: dict[str, Interval]  # by model


class Evaluation(Result):
    outcome: str
    binary: bool
    lower_is_better: bool
    arms: tuple[str, ...]  # the control first
    rows: int  # behind the effects
    judged_rows: int  # behind the models' figures
    baseline: Interval  # the mean outcome if nobody were treated
    effects: dict[str, Effect]
    groups: dict[str, tuple[GroupEffect, ...]]  # by column
    campaigns: tuple[GroupEffect, ...]
    untargeted: UntargetedValues
    models: dict[str, ModelResult]
    comparisons: tuple[Comparison, ...]
    notices: tuple[str, ...] = ()
    capped: Capped | None = None  # None unless the outcome has a heavy tail
    guardrails: dict[str, GuardrailResult] = Field(default_factory=dict)  # by column
    # The rest is filled in by a run, for its challenger.
    profit: Profit | None = None
    segments: tuple[Segment, ...] = ()
    segment_thresholds: tuple[float, float] | None = None  # of the uplift, and of the baseline
    deployed: tuple[Deployed, ...] = ()

    @property
    def fallback(self) -> AverageEffects:
        return self.untargeted.effects

    def brief(self) -> str:
        """The effects by arm, and one line for each model."""
        from liftgate.evaluation.text import brief  # which imports these types

        return brief(self)

    def __str__(self) -> str:
        from liftgate.evaluation.text import describe

        return describe(self)
