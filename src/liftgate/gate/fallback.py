"""What scoring does while there is no champion."""

from dataclasses import dataclass

from liftgate.evaluation.intervals import TAIL
from liftgate.evaluation.results import UntargetedValues
from liftgate.gate import wording
from liftgate.gate.evidence import Evidence
from liftgate.policy.untargeted import AverageEffects


@dataclass(frozen=True)
class Fallback:
    effects: AverageEffects
    reason: str


def choose_fallback(evidence: Evidence, *, unproven: bool, prefer_recent: bool) -> Fallback:
    """The untargeted policy that all rows support, unless the recent ones show that it now does harm.

    With `unproven` that is the one of highest estimated net value, nobody included. Otherwise an arm must be
    shown to pay.
    """
    values, basis = evidence.untargeted, ""
    if evidence.proof.capped and not values.arm:
        values, basis = evidence.proof.capped, wording.CAPPED
    arm = _choose(values, unproven)
    if recent := evidence.recent:
        lately = recent.untargeted.values.get(arm or "")
        if recent.untargeted.values and (prefer_recent or (lately and lately.below(TAIL))):
            values, basis = recent.untargeted, f" in {recent.period}"
            arm = _choose(values, unproven)
    effects = values.effects.model_copy(update={"sends": (arm,) if arm else ()})
    return Fallback(effects, wording.fallback(evidence, values, arm, basis))


def _choose(untargeted: UntargetedValues, unproven: bool) -> str | None:
    if not unproven:
        return untargeted.arm
    paying = {arm: value.estimate for arm, value in untargeted.values.items() if value.estimate > 0}
    return max(paying, key=paying.__getitem__, default=None)
