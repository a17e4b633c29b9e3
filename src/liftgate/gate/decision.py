"""The gate: a pure function of the evidence. A challenger is promoted when all its conditions hold."""

from collections.abc import Iterable

from liftgate.evaluation.intervals import TAIL, Interval, Result
from liftgate.findings import Finding
from liftgate.gate import wording
from liftgate.gate.evidence import Evidence, PairedComparison, Unusable
from liftgate.gate.fallback import choose_fallback
from liftgate.gate.health import HEALTH, champion_health, doubts_the_data
from liftgate.gate.spending import NEW_SHARE, AlphaSpending
from liftgate.params.gate import GateParams
from liftgate.policy.untargeted import AverageEffects

_LOOKS_WORSE = -1.0  # a paired z-score; an equal model falls below it once in six, and waits one campaign
_PROMISING = 1.0  # the z-score from which it is worth saying how many rows might settle a test


class Condition(Result):
    name: str
    passed: bool
    reason: str  # in plain words, with its numbers
    remedy: str = ""
    rows_needed: int | None = None  # the table that would settle a test, if the estimate is right


class Decision(Result):
    promote: bool
    awaiting_approval: bool  # every condition holds, and a person has the last word
    retire_champion: bool
    refresh: bool  # it passed by not looking worse than the champion on changed data, not by beating it
    attempt: int
    level: float  # of this attempt's one-sided tests
    conditions: tuple[Condition, ...]
    reasons: list[str]
    next_step: str
    rows_needed: int | None
    health: Finding
    fallback: AverageEffects  # what scoring uses while there is no champion
    fallback_reason: str
    doubted: bool = False  # the data contradicts the champion, and nothing changes until more data agrees
    spends: bool = True  # whether this run counts as a try


def decide(
    evidence: Evidence,
    findings: Iterable[Finding],
    reproduces: bool,
    spending: AlphaSpending,
    params: GateParams,
    *,
    reviewing: bool = False,
) -> Decision:
    """With `reviewing`, the challenger has been the champion before, so it is judged but never promoted."""
    findings = [finding for finding in findings if finding.name != HEALTH]
    # Once targeting is proven, keeping it fresh spends nothing: no refresh can promote a first model.
    refreshing = _may_refresh(evidence, params)
    if refreshing:
        spending = spending.model_copy(update={"attempt": 1, "changed_share": None})
    level, health = spending.level(params.alpha), champion_health(evidence, params)
    doubted = doubts_the_data(evidence, health)
    conditions = (
        _data_is_trusted(findings, evidence, doubted),
        _targeting_pays(evidence, spending, params.alpha, refreshing),
        _matches_the_champion(evidence, level, refreshing),
        _loses_no_value(evidence),
        _reproduces_its_predictions(reproduces),
        *([_keeps_the_limits(evidence)] if evidence.limits else []),
        *(
            [_matches_the_incumbent(evidence, evidence.incumbent, params.incumbent)]
            if evidence.incumbent
            else []
        ),
    )
    trusted, failed = conditions[0].passed, [condition for condition in conditions if not condition.passed]
    questions = [finding for finding in findings if finding.waits]
    passed = not failed and not reviewing
    promote = passed and not questions and params.approval == "automatic"
    waiting = passed and not promote
    # Data that is in doubt can neither condemn a champion nor start a send.
    retire = health.status == "fail" and trusted and not questions and not promote
    settled = trusted and evidence.randomized and not questions and not waiting
    fallback = choose_fallback(evidence, unproven=settled and params.fallback == "best", prefer_recent=retire)
    if doubted:
        health = health.model_copy(update={"status": "warn", "remedy": wording.CHECK_THE_EXPORT})

    # Nothing that was measured on doubted data is worth reading.
    telling = [condition for condition in conditions if condition.name not in ("checks", "artifact")]
    reasons = [condition.reason for condition in (failed[:1] if doubted else failed or telling)]
    reasons += [wording.question(finding) for finding in questions]
    if spending.attempt > 1 and spending.changed_share is None:
        reasons.append(wording.retries(spending.attempt, level))
    if retire or (health.status == "warn" and not doubted):
        reasons.append(health.message)
    if not promote and (retire or evidence.champion is None):
        reasons.append(fallback.reason)
    # Losing to the champion is the normal state of things, so any other remedy comes first.
    remedies = [condition.remedy for condition in sorted(failed, key=lambda c: c.name == "champion")]
    return Decision(
        promote=promote,
        awaiting_approval=waiting,
        retire_champion=retire,
        refresh=not failed and refreshing and not _superior(evidence, level),
        attempt=spending.attempt,
        level=level,
        conditions=conditions,
        reasons=reasons,
        next_step=wording.next_step(evidence, promote, retire, remedies, questions),
        rows_needed=conditions[1].rows_needed,
        health=health,
        fallback=fallback.effects,
        fallback_reason=fallback.reason,
        doubted=doubted,
        spends=not refreshing and not reviewing,
    )


def _data_is_trusted(findings: Iterable[Finding], evidence: Evidence, doubted: bool) -> Condition:
    """1. No check failed, and the export does not stand alone against the champion."""
    if failed := [finding.name for finding in findings if finding.status == "fail"]:
        reason = f"These checks failed, so no result on this data can be trusted: {', '.join(failed)}."
        remedy = "Follow each failed check's remedy, then run again."
        return Condition(name="checks", passed=False, reason=reason, remedy=remedy)
    if doubted:
        return Condition(
            name="checks", passed=False, reason=wording.doubt(evidence), remedy=wording.CHECK_THE_EXPORT
        )
    return Condition(name="checks", passed=True, reason="No check failed.")


def _targeting_pays(evidence: Evidence, spending: AlphaSpending, alpha: float, refreshing: bool) -> Condition:
    """2. Its list earns more than treating nobody, and its order more than any one arm in no order."""
    test = evidence.proof.test
    if test is None or evidence.challenger is None:
        remedy = "Add data, or raise holdout.share, then run again."
        return Condition(name="gain", passed=False, reason=evidence.shortfall, remedy=remedy)
    if spending.changed_share is not None:
        reason = wording.no_try(spending.changed_share)
        return Condition(name="gain", passed=False, reason=reason, remedy="Run again when more rows are in.")
    level = spending.level(alpha) * test.share_of_level
    next_level = level if refreshing else spending.next_level(alpha) * test.share_of_level
    arm, least = min(test.gains.items(), key=lambda item: item[1].estimate)
    harms = all(effect.below() for effect in evidence.uplifts.values())
    if not test.over_nobody.above(level) and (harms or not test.treated_share):
        reason = wording.harms(evidence) if harms else wording.PAYS_FOR_NOBODY
        return Condition(name="gain", passed=False, reason=reason, remedy=wording.ANOTHER_OFFER)
    if not test.order.above(level):
        return _not_proven(wording.gain(evidence, test, level), evidence, test.order, next_level)
    if least.estimate <= 0:
        return _not_proven(wording.one_arm_will_do(evidence, test, arm), evidence, least, next_level)
    # Where all cost the same, only a real response can give a gain, so that test alone guards against noise.
    earns = level if test.costs_vary else alpha * test.share_of_level
    reason = wording.gain(evidence, test, level)
    if test.over_nobody.above(earns):
        return Condition(name="gain", passed=True, reason=reason)
    unproven = wording.over_nobody(evidence, test, earns)
    # If an arm may break even on everyone, the top of a proven order is the best estimate of what pays.
    all_lose = all(value.below() for value in evidence.untargeted.values.values())
    if test.costs_vary or all_lose or test.over_nobody.below():
        return _not_proven(unproven, evidence, test.over_nobody, next_level if test.costs_vary else earns)
    return Condition(name="gain", passed=True, reason=f"{reason} {unproven}")


def _matches_the_champion(evidence: Evidence, level: float, refreshing: bool) -> Condition:
    """3. On changed data it does not look worse than the champion; on the same data it is shown better."""
    pair = evidence.champion
    if pair is None:
        return Condition(name="champion", passed=True, reason="There was no champion to beat.")
    if isinstance(pair, Unusable):
        reason = f"The champion cannot be compared with the challenger: {pair.reason.rstrip('.')}."
        return Condition(name="champion", passed=False, reason=reason, remedy=wording.OVERRIDE)
    measured = wording.paired(evidence, pair)
    if _superior(evidence, level):
        return Condition(name="champion", passed=True, reason=f"It beats the champion. {measured}")
    if pair.rival_breaks:
        return Condition(name="champion", passed=True, reason=wording.no_rival("the champion", pair))
    if refreshing and not _looks_worse(pair):
        return Condition(name="champion", passed=True, reason=f"{wording.refresh(pair)} {measured}")
    reason = f"{wording.no_win(pair, refreshing)} {measured}"
    return Condition(name="champion", passed=False, reason=reason, remedy=wording.NEXT_CAMPAIGN)


def _loses_no_value(evidence: Evidence) -> Condition:
    """4. Within the limits, it is not clearly worse than the champion or no model, overall or lately."""
    if evidence.challenger is None:
        return Condition(name="value", passed=False, reason="Its policy value could not be measured.")
    rivals = wording.rivals(evidence.challenger, evidence.untargeted)
    if isinstance(evidence.champion, PairedComparison) and not evidence.champion.rival_breaks:
        rivals["the champion"] = evidence.champion.policy_value
    if evidence.recent and evidence.recent.challenger:
        lately = wording.rivals(evidence.recent.challenger, evidence.recent.untargeted)
        rivals |= {f"{name} in {evidence.recent.period}": difference for name, difference in lately.items()}
    worse = {name: difference for name, difference in rivals.items() if difference.below(TAIL)}
    if not worse:
        return Condition(name="value", passed=True, reason=wording.value(evidence, evidence.challenger))
    name, loss = min(worse.items(), key=lambda item: item[1].estimate)
    reason = f"The challenger would earn clearly less than {name}: {loss} {wording.value_unit(evidence)}."
    remedy = f"Check the value and costs in the targeting params. {wording.NEXT_CAMPAIGN}"
    return Condition(name="value", passed=False, reason=reason, remedy=remedy)


def _reproduces_its_predictions(reproduces: bool) -> Condition:
    """5. What would be served is what was trained."""
    if reproduces:
        return Condition(
            name="artifact", passed=True, reason="The logged model, loaded back, predicts the same."
        )
    reason = "The logged model, loaded back, does not predict what the trained one does."
    remedy = "Check the artifact store's disk and permissions, then run again."
    return Condition(name="artifact", passed=False, reason=reason, remedy=remedy)


def _keeps_the_limits(evidence: Evidence) -> Condition:
    """6. By the best estimate no guardrail rises past its limit, and on recent rows none is proven to."""
    if evidence.challenger is None:
        return Condition(name="guardrails", passed=False, reason="Its guardrails could not be measured.")
    rises = {name: rise for name, rise in evidence.challenger.guardrails.items() if name in evidence.limits}
    broken = [wording.rise(name, rise) for name, rise in rises.items() if rise.over_limit]
    if not broken and (recent := evidence.recent) and recent.challenger:
        broken = [
            f"{wording.rise(name, rise)}, in {recent.period}"
            for name, rise in recent.challenger.guardrails.items()
            if rise.proven_over_limit(TAIL)
        ]
    if not broken:
        return Condition(name="guardrails", passed=True, reason=wording.within_limits(rises))
    reason = f"The challenger's list breaks a guardrail: it raises {' and '.join(broken)}."
    return Condition(name="guardrails", passed=False, reason=reason, remedy=wording.PRICE_IT)


def _matches_the_incumbent(
    evidence: Evidence, pair: PairedComparison | Unusable, column: str | None
) -> Condition:
    """7. A first champion does not look worse than the other tool's list that is in use."""
    name = f"the incumbent, {column!r}"
    if isinstance(pair, Unusable):
        reason = f"The challenger cannot be compared with {name}: {pair.reason.rstrip('.')}."
        remedy = "Correct that column, or set gate.incumbent to null, then run again."
        return Condition(name="incumbent", passed=False, reason=reason, remedy=remedy)
    if pair.rival_breaks:
        return Condition(name="incumbent", passed=True, reason=wording.no_rival(name, pair))
    measured = wording.paired(evidence, pair)
    if _looks_worse(pair) or pair.policy_value.below(TAIL):
        reason = f"The challenger looks worse than {name}. {measured}"
        remedy = f"Go on sending by {column!r} instead. {wording.NEXT_CAMPAIGN}"
        return Condition(name="incumbent", passed=False, reason=reason, remedy=remedy)
    verdict = "beats" if _differences(pair)[0].above(TAIL) else "does not look worse than"
    return Condition(name="incumbent", passed=True, reason=f"It {verdict} {name}. {measured}")


def _looks_worse(pair: PairedComparison) -> bool:
    difference = _differences(pair)[0]
    return difference.estimate < _LOOKS_WORSE * difference.se


def _may_refresh(evidence: Evidence, params: GateParams) -> bool:
    pair = evidence.champion
    if not isinstance(pair, PairedComparison) or params.refresh_share is None or pair.shrunk:
        return False
    return (
        pair.withdrawn
        or bool(pair.newly_learned)
        or (pair.new_share > 0 and pair.new_share >= params.refresh_share)
    )


def _differences(pair: PairedComparison) -> list[Interval]:
    """What decides between two models, the main measure first.

    Under a limit only the top of the list is sent. Without one, the area alone would miss a champion that
    ranks well but treats the wrong number of units.
    """
    return [pair.policy_value] if pair.area is None else [pair.area, pair.policy_value]


def _superior(evidence: Evidence, level: float) -> bool:
    differences = _differences(evidence.champion) if isinstance(evidence.champion, PairedComparison) else []
    return any(difference.above(level / len(differences)) for difference in differences)


def _not_proven(reason: str, evidence: Evidence, measured: Interval, level: float) -> Condition:
    """`level` is that at which a larger table would be tested."""
    if measured.estimate <= _PROMISING * measured.se:
        return Condition(name="gain", passed=False, reason=reason, remedy=wording.NO_SIGN)
    fewest, rows = (
        measured.rows_to_show(size, level, evidence.rows) for size in (measured.high, measured.estimate)
    )
    fewest = max(fewest, round(evidence.rows / (1 - NEW_SHARE)))  # no try is made before that
    remedy = wording.more_data(evidence, fewest, rows)
    return Condition(name="gain", passed=False, reason=reason, remedy=remedy, rows_needed=rows)
