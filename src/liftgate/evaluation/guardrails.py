"""What treating does to the guardrails: for everyone by arm, and under a policy."""

from collections.abc import Mapping

import numpy as np

from liftgate.evaluation.aipw import AipwScores, Codes, Contrast, effect_of
from liftgate.evaluation.effects import ratio
from liftgate.evaluation.results import GuardrailResult, Rise
from liftgate.params.data import Guardrail


class GuardrailScores:
    """One guardrail's AIPW scores on a sample's rows, with its price and limit."""

    def __init__(self, settings: Guardrail, robust: AipwScores) -> None:
        self.settings, self.robust = settings, robust

    def average_rises(self) -> dict[str, float]:
        """By treatment, with 0 for one that did not run here and so cannot be sent."""
        robust = self.robust
        ran = {robust.arms[arm]: robust.where_ran(arm).estimate(effect_of(arm)) for arm in robust.treatments}
        return dict.fromkeys(robust.arms[1:], 0.0) | ran

    def under(self, policy: Codes) -> Rise:
        """`policy` is each row's arm, with 0 for none. It must treat somebody."""
        rise, treated = effect_of(policy), Contrast({}, np.where(policy, 1.0, 0.0))
        return Rise(
            per_customer=self.robust.measure(rise),
            per_treated=ratio(self.robust, rise, treated),
            limit=self.settings.limit,
        )

    def result(self, policies: Mapping[str, Rise | None]) -> GuardrailResult:
        robust = self.robust
        return GuardrailResult(
            cost=self.settings.cost,
            limit=self.settings.limit,
            baseline=robust.measure(Contrast({0: 1.0})),
            effects={
                robust.arms[arm]: robust.where_ran(arm).measure(effect_of(arm)) for arm in robust.treatments
            },
            policies=dict(policies),
        )
