"""The gate: a pure function of the evidence. A challenger is promoted when five conditions hold."""

from collections.abc import Iterable

from liftgate.evaluation.intervals import TAIL, Interval, Result
from liftgate.findings import Finding
from liftgate.gate import wording
from liftgate.gate.evidence import Evidence, PairedComparison, Unusable
from liftgate.gate.health import HEALTH, champion_health, supported_fallback
from liftgate.gate.spending import AlphaSpending
from liftgate.params.gate import GateParams
from liftgate.policy.untargeted import AverageEffects


class Condition(Result):
    name: str
    passed: bool
    reason: str  # in plain words, with its numbers
    remedy: str = ""
    rows_needed: int | None = None  # about how large a table would settle a test that fell short


class Decision(Result):
    promote: bool
    awaiting_approval: bool  # every condition holds, and a person has the last word
    retire_champion: bool
    refresh: bool  # it passed by matching the champion on newer data, not by beating it
    attempt: int
    level: float  # of this attempt's one-sided tests
    conditions: tuple[Condition, ...]
    reasons: list[str]
    next_step: str
    rows_needed: int | None
    health: Finding
    fallback: AverageEffects  # what scoring uses while there is no champion
    fallback_reason: str


def decide(
    evidence: Evidence,
    findings: Iterable[Finding],
    reproduces: bool,
    spending: AlphaSpending,
    params: GateParams,
) -> Decision:
    level = spending.level(params.alpha)
    checks = _no_check_failed(findings)
    conditions = (
        checks,
        _beats_no_targeting(evidence, level),
        _beats_the_champion(evidence, level, params),
        _loses_no_value(evidence),
        _reproduces_its_predictions(reproduces),
    )
    passed = all(condition.passed for condition in conditions)
    promote = passed and params.approval == "automatic"

    health = champion_health(evidence, params)
    # Data that failed a check cannot be trusted to condemn a champion either.
    retire = health.status == "fail" and checks.passed and not promote
    fallback, fallback_reason = supported_fallback(evidence, prefer_recent=retire)

    failed = [condition for condition in conditions if not condition.passed]
    reasons = [condition.reason for condition in failed or conditions[1:4]]
    # Losing to the champion is the normal state of things, so any other remedy comes first.
    remedies = [condition.remedy for condition in sorted(failed, key=lambda c: c.name == "champion")]
    if spending.attempt > 1:
        reasons.append(wording.retries(spending.attempt, level))
    if retire or health.status == "warn":
        reasons.append(health.message)
    if not promote and (retire or evidence.champion is None):
        reasons.append(fallback_reason)
    return Decision(
        promote=promote,
        awaiting_approval=passed and not promote,
        retire_champion=retire,
        refresh=passed
        and isinstance(evidence.champion, PairedComparison)
        and not _superior(evidence.champion, level),
        attempt=spending.attempt,
        level=level,
        conditions=conditions,
        reasons=reasons,
        next_step=wording.next_step(evidence, promote, retire, remedies[0] if failed else None),
        rows_needed=max((c.rows_needed for c in failed if c.rows_needed), default=None),
        health=health,
        fallback=fallback.effects,
        fallback_reason=fallback_reason,
    )


def _no_check_failed(findings: Iterable[Finding]) -> Condition:
    """1. The experiment can be trusted."""
    failed = [finding.name for finding in findings if finding.status == "fail" and finding.name != HEALTH]
    if not failed:
        return Condition(name="checks", passed=True, reason="No check failed.")
    reason = f"These checks failed, so no result on this data can be trusted: {', '.join(failed)}."
    remedy = "Follow each failed check's remedy, then run again."
    return Condition(name="checks", passed=False, reason=reason, remedy=remedy)


def _beats_no_targeting(evidence: Evidence, level: float) -> Condition:
    """2. Its AUUC is above that of giving any one arm to all, in no order."""
    if evidence.challenger is None:
        remedy = "Add data, or raise holdout.share, then run again."
        return Condition(name="gain", passed=False, reason=evidence.shortfall, remedy=remedy)
    arm, gain = max(evidence.challenger.gains.items(), key=lambda item: item[1].p_value)
    reason = wording.gain(evidence, evidence.challenger, arm, level)
    if gain.above(level):
        return Condition(name="gain", passed=True, reason=reason)
    return _unproven("gain", reason, evidence, gain, level)


def _beats_the_champion(evidence: Evidence, level: float, params: GateParams) -> Condition:
    """3. It is better than the champion, or it is a refresh that is as good."""
    duel = evidence.champion
    if duel is None:
        return Condition(name="champion", passed=True, reason="There was no champion to beat.")
    if isinstance(duel, Unusable):
        reason = f"The champion cannot be compared with the challenger: {duel.reason.rstrip('.')}."
        return Condition(name="champion", passed=False, reason=reason, remedy=wording.OVERRIDE)
    measured = wording.duel(evidence, duel)
    if _superior(duel, level):
        return Condition(name="champion", passed=True, reason=f"It beats the champion. {measured}")
    reason = wording.no_win(duel, measured)
    if evidence.challenger and params.refresh_share and duel.new_share >= params.refresh_share:
        margin = params.margin * max(evidence.challenger.gain.estimate, 0)
        if duel.auuc.estimate >= 0 and duel.auuc.above(level, -margin):
            return Condition(name="champion", passed=True, reason=wording.refresh(duel, margin, measured))
        reason += wording.no_refresh(duel, margin)
    closest = min(duel.auuc, duel.policy_value, key=lambda difference: difference.p_value)
    unproven = _unproven("champion", reason, evidence, closest, level / 2)
    if params.refresh_share:  # the nearer way in: two good models differ by too little to prove
        return unproven.model_copy(update={"remedy": wording.wait_for_refresh(params.refresh_share)})
    return unproven


def _loses_no_value(evidence: Evidence) -> Condition:
    """4. Acting on it is not clearly worse than the champion or than using no model, overall or lately."""
    if evidence.challenger is None:
        return Condition(name="value", passed=False, reason="Its policy value could not be measured.")
    rivals = wording.rivals(evidence.challenger, evidence.untargeted)
    if isinstance(evidence.champion, PairedComparison):
        rivals["the champion"] = evidence.champion.policy_value
    if evidence.recent and evidence.recent.challenger:
        lately = wording.rivals(evidence.recent.challenger, evidence.recent.untargeted)
        rivals |= {f"{name} in {evidence.recent.period}": difference for name, difference in lately.items()}
    worse = {name: difference for name, difference in rivals.items() if difference.below(TAIL)}
    if not worse:
        return Condition(name="value", passed=True, reason=wording.value(evidence, evidence.challenger))
    name, loss = min(worse.items(), key=lambda item: item[1].estimate)
    reason = f"The challenger would earn clearly less than {name}: {loss} {wording.value_unit(evidence)}."
    remedy = f"Check the value and costs in the targeting params. {wording.NEWER_ROWS}"
    return Condition(name="value", passed=False, reason=reason, remedy=remedy)


def _reproduces_its_predictions(reproduces: bool) -> Condition:
    """5. What would be served is what was judged."""
    if reproduces:
        return Condition(
            name="artifact", passed=True, reason="The logged model, loaded back, predicts the same."
        )
    reason = "The logged model, loaded back, does not predict what the trained one does."
    remedy = "Check the artifact store's disk and permissions, then run again."
    return Condition(name="artifact", passed=False, reason=reason, remedy=remedy)


def _superior(duel: PairedComparison, level: float) -> bool:
    """AUUC alone would miss a champion that ranks well but treats the wrong number of units."""
    return duel.auuc.above(level / 2) or duel.policy_value.above(level / 2)


def _unproven(name: str, reason: str, evidence: Evidence, difference: Interval, level: float) -> Condition:
    rows = wording.rows_to_settle(difference, level, evidence.rows)
    remedy = wording.more_data(evidence, difference, rows)
    return Condition(name=name, passed=False, reason=reason, remedy=remedy, rows_needed=rows)
