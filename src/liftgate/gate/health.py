"""Whether the champion still earns its place, and whether the data that says otherwise can be believed."""

from liftgate.evaluation.intervals import TAIL
from liftgate.findings import Finding, Status
from liftgate.gate import wording
from liftgate.gate.evidence import Evidence, Unusable
from liftgate.params.gate import GateParams

HEALTH = "champion.health"
_BACKWARDS = 0.005  # the chance of doubting sound data, for a champion that has merely stopped working


def champion_health(evidence: Evidence, params: GateParams) -> Finding:
    """Fails when, on recent rows that it never saw, the champion is clearly worse than using no model.

    It also fails when its list clearly breaks a guardrail's limit.
    """
    recent = evidence.recent
    if recent is None or recent.champion is None:
        return Finding(name=HEALTH, status="not_testable", message=_why_not(evidence))
    measured = recent.champion
    rivals = wording.rivals(measured, recent.untargeted)
    # A rival that is the champion's own policy has no error, and must not hide one that beats it.
    name, closest = min(rivals.items(), key=lambda item: item[1].estimate / (item[1].se or 1))
    seen = (
        f"On {measured.rows:,} rows of {recent.period} that it never saw, its gain is {measured.gain} in "
        f"{evidence.outcome!r}, and against {name} it earns {closest} {wording.value_unit(evidence)}."
    )
    status: Status
    limited = {name: rise for name, rise in measured.guardrails.items() if rise.limit is not None}
    broken = {name: rise for name, rise in limited.items() if rise.proven_over_limit(TAIL / len(limited))}
    seen += "".join(f" It raises {wording.rise(name, rise)}." for name, rise in broken.items())
    # Each rival is one more chance of a false alarm, so they share the level.
    if params.retire_level and closest.below(params.retire_level / len(rivals)):
        status, verdict = "fail", "The champion has become clearly worse than using no model."
        remedy = wording.AFTER_RETIREMENT
    elif broken:
        level = params.retire_level
        clear = level and any(rise.proven_over_limit(level / len(limited)) for rise in broken.values())
        status, verdict = "fail" if clear else "warn", "The champion's list breaks a guardrail."
        remedy = wording.PRICE_IT
    elif closest.below(TAIL / len(rivals)) or measured.gain.below(TAIL / len(measured.gains)):
        status, verdict = "warn", "The champion may have stopped working."
        remedy = "Run again when the next campaign is in, and look at what changed in the offer or audience."
    else:
        status, verdict, remedy = "pass", "The champion shows no sign of doing harm.", ""
    return Finding(name=HEALTH, status=status, message=f"{verdict} {seen}", remedy=remedy)


def doubts_the_data(evidence: Evidence, health: Finding) -> bool:
    """Whether the recent rows contradict the champion, and might as well be a faulty export.

    A campaign is checked against the earlier ones before it is trained on, but only if the table holds them.
    Rows that reverse the champion's ranking, as swapped arms do, need a second campaign in any case.
    """
    recent = evidence.recent
    if recent is None or recent.champion is None or recent.confirmed:
        return False
    backwards = recent.champion.qini is not None and recent.champion.qini.below(_BACKWARDS)
    return backwards if recent.has_the_past else backwards or health.status == "fail"


def _why_not(evidence: Evidence) -> str:
    if evidence.champion is None:
        return "There is no champion whose health could be tested."
    if isinstance(evidence.champion, Unusable):
        return f"The champion's health cannot be tested: {evidence.champion.reason.rstrip('.')}."
    return "Too few recent rows are new to the champion, in some arm, to test its health."
