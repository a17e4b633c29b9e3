"""One contestant on one set of rows, and its figures."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import Codes, Contrast, Mask
from liftgate.evaluation.buckets import Cuts, bucket_table, score_calibration
from liftgate.evaluation.effects import ratio
from liftgate.evaluation.intervals import TAIL, Interval
from liftgate.evaluation.ranking import DEPTHS, Curve, Targeting
from liftgate.evaluation.results import CurvePoint, ModelResult, Rise
from liftgate.evaluation.sample import EvaluationSample
from liftgate.policy.choice import Choice

UPLIFT_AT = (10, 20, 30, 50)  # percent


@dataclass(frozen=True)
class ScoredModel:
    sample: EvaluationSample
    estimates: Estimates  # for the sample's rows

    def part(self, rows: Mask) -> "ScoredModel | None":
        """On some of the sample's rows; None if they are too few."""
        if rows.all():
            return self
        sample = self.sample.part(rows)
        return ScoredModel(sample, self.estimates.take(rows)) if sample else None

    def where_ran(self, arm: int) -> "ScoredModel | None":
        return self.part(self.sample.robust.ran[arm])

    @cached_property
    def codes(self) -> Codes:
        return self.sample.codes(self.estimates.arms)

    @cached_property
    def targeting(self) -> Targeting:
        """Each row's best arm, of those that ran on it, and its uplift. Money has no part in this ranking."""
        codes, robust = self.codes, self.sample.robust
        uplift = np.where(robust.ran[codes].T, self.estimates.uplift, -np.inf)
        arm = int(codes[0]) if len(codes) == 1 else codes[uplift.argmax(axis=1)]
        return Targeting(robust, arm, uplift.max(axis=1).astype(np.float64, copy=False))

    @cached_property
    def choice(self) -> Choice:
        estimates = self.estimates
        if np.isnan(estimates.baseline).any():  # plain scores have none, and redemptions need one
            estimates = replace(estimates, baseline=self.sample.robust.means[0])
        return self.sample.choice(estimates)

    @cached_property
    def policy(self) -> Codes:
        return np.asarray(self.codes[self.choice.arm] * self.choice.treat)

    @cached_property
    def profit(self) -> Contrast:
        return self.sample.profit(self.policy)

    @cached_property
    def rises(self) -> dict[str, Rise]:
        """By guardrail, under its policy."""
        return self.sample.rises(self.policy)

    def gains(self) -> dict[str, Interval]:
        """By arm: the AUUC less that of giving that arm to all, on the rows where it ran."""
        parts = {int(arm): self.where_ran(arm) for arm in self.codes}
        return {
            self.sample.robust.arms[arm]: part.sample.robust.measure(part.targeting.gain_over(arm))
            for arm, part in parts.items()
            if part
        }

    def curve(self) -> tuple[CurvePoint, ...]:
        points = Curve(self.sample.robust, self.targeting.ranking, self.targeting.uplift).points()
        return tuple(
            CurvePoint(depth=depth, uplift=point) for depth, point in zip(DEPTHS, points, strict=True)
        )

    def result(self, buckets: Cuts = 10) -> ModelResult:
        robust, targeting, curve, gains = self.sample.robust, self.targeting, self.curve(), self.gains()
        auuc, gain = robust.measure(targeting.auuc), min(gains.values(), key=lambda gain: gain.estimate)
        # Dividing by an overall uplift that may be zero or negative would give any number at all.
        normalized = ratio(robust, targeting.auuc, targeting.uplift) if curve[-1].uplift.above() else None
        p_value = max(gain.p_value for gain in gains.values())
        top = {round(100 * point.depth): point.uplift.times(1 / point.depth) for point in curve}
        return ModelResult(
            auuc=auuc.estimate,
            gain=gain.estimate,
            gain_se=gain.se,
            normalized_auuc=normalized.estimate if normalized else None,
            p_value=p_value,
            significant=p_value < TAIL,
            auuc_interval=auuc,
            gain_interval=gain,
            normalized_interval=normalized,
            qini=gain if len(gains) == 1 else robust.measure(targeting.qini),
            autoc=robust.measure(targeting.autoc),
            uplift_at={percent: top[percent] for percent in UPLIFT_AT},
            policy_value=robust.measure(self.profit),
            treated_share=robust.average(np.where(self.policy, 1.0, 0.0)),
            calibration=score_calibration(targeting),
            curve=curve,
            buckets=bucket_table(targeting, buckets),
        )

    def less(self, other: "ScoredModel") -> tuple[Interval, Interval]:
        """The differences in AUUC and in policy value. Pairing cancels the noise that the two share."""
        measure = self.sample.robust.measure
        return measure(self.targeting.auuc - other.targeting.auuc), measure(self.profit - other.profit)
