"""What scoring does while there is no champion."""

from collections.abc import Collection
from dataclasses import dataclass

from liftgate.evaluation.intervals import TAIL
from liftgate.evaluation.results import Rise, UntargetedValues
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
    shown to pay. An arm that would break a guardrail's limit is never sent.
    """
    values, basis, barred = evidence.untargeted, "", _barred(evidence)
    if evidence.proof.capped and not values.arm:
        values, basis = evidence.proof.capped, wording.CAPPED
    arm = _choose(values, unproven, barred)
    if recent := evidence.recent:
        lately = recent.untargeted.values.get(arm or "")
        if recent.untargeted.values and (prefer_recent or (lately and lately.below(TAIL))):
            values, basis = recent.untargeted, f" in {recent.period}"
            barred = _over_limit(values) | barred
            arm = _choose(values, unproven, barred)
    effects = values.effects.model_copy(update={"sends": (arm,) if arm else ()})
    return Fallback(effects, wording.fallback(evidence, values, arm, basis, barred))


def _barred(evidence: Evidence) -> dict[str, tuple[str, Rise]]:
    """By arm, a limit that it breaks: by the estimate on all rows, or provenly on the recent ones."""
    lately = _over_limit(evidence.recent.untargeted) if evidence.recent else {}
    proven = {arm: (name, rise) for arm, (name, rise) in lately.items() if rise.proven_over_limit(TAIL)}
    return proven | _over_limit(evidence.untargeted)


def _over_limit(untargeted: UntargetedValues) -> dict[str, tuple[str, Rise]]:
    """By arm, the guardrail whose limit it most clearly breaks."""
    return {
        arm: max(over, key=lambda item: item[1].proven_over_limit(TAIL))
        for arm, rises in untargeted.guardrails.items()
        if (over := [(name, rise) for name, rise in rises.items() if rise.over_limit])
    }


def _choose(untargeted: UntargetedValues, unproven: bool, barred: Collection[str]) -> str | None:
    level = TAIL / max(len(untargeted.values), 1)
    paying = {
        arm: value.estimate
        for arm, value in untargeted.values.items()
        if arm not in barred and (value.estimate > 0 if unproven else value.above(level))
    }
    return max(paying, key=paying.__getitem__, default=None)
