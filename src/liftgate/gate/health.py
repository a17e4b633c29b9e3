"""Whether the champion still earns its place, and what to do without one."""

from liftgate.evaluation.intervals import TAIL
from liftgate.evaluation.results import UntargetedValues
from liftgate.findings import Finding, Status
from liftgate.gate import wording
from liftgate.gate.evidence import Evidence, Unusable
from liftgate.params.gate import GateParams

HEALTH = "champion.health"


def champion_health(evidence: Evidence, params: GateParams) -> Finding:
    """Fails when, on recent rows that it never saw, the champion is clearly worse than using no model."""
    recent = evidence.recent
    if recent is None or recent.champion is None:
        return Finding(name=HEALTH, status="not_testable", message=_why_not(evidence))
    standing = recent.champion
    rivals = wording.rivals(standing, recent.untargeted)
    # A rival that is the champion's own policy has no error, and must not hide one that beats it.
    name, closest = min(rivals.items(), key=lambda item: item[1].estimate / (item[1].se or 1))
    seen = (
        f"On {standing.rows:,} rows of {recent.period} that it never saw, its gain is {standing.gain}, and "
        f"against {name} it earns {closest} {wording.value_unit(evidence)}."
    )
    status: Status
    # Each rival is one more chance of a false alarm, so they share the level.
    if params.retire_level and closest.below(params.retire_level / len(rivals)):
        status, verdict = "fail", "The champion has become clearly worse than using no model."
        remedy = wording.AFTER_RETIREMENT
    elif closest.below(TAIL / len(rivals)) or standing.gain.below(TAIL / len(standing.gains)):
        status, verdict = "warn", "The champion may have stopped working."
        remedy = "Run again when the next campaign is in, and look at what changed in the offer or audience."
    else:
        status, verdict, remedy = "pass", "The champion shows no sign of doing harm.", ""
    return Finding(name=HEALTH, status=status, message=f"{verdict} {seen}", remedy=remedy)


def supported_fallback(evidence: Evidence, *, prefer_recent: bool) -> tuple[UntargetedValues, str]:
    """The untargeted policy that all rows support, unless the recent ones show that it now does harm."""
    overall, recent = evidence.untargeted, evidence.recent
    if recent and (
        prefer_recent or ((now := recent.untargeted.values.get(overall.arm or "")) and now.below(TAIL))
    ):
        return recent.untargeted, wording.fallback(evidence, recent.untargeted, f" in {recent.period}")
    return overall, wording.fallback(evidence, overall, "")


def _why_not(evidence: Evidence) -> str:
    if evidence.champion is None:
        return "There is no champion whose health could be tested."
    if isinstance(evidence.champion, Unusable):
        return f"The champion's health cannot be tested: {evidence.champion.reason.rstrip('.')}."
    return "Too few recent rows are new to the champion, in some arm, to test its health."
