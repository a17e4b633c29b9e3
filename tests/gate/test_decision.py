"""The five conditions, one by one, on evidence that is written out by hand."""

import pytest
from gated import failed

from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import UntargetedValues
from liftgate.findings import Finding
from liftgate.gate.decision import Decision, decide
from liftgate.gate.evidence import (
    BaselineComparison,
    Evidence,
    GainTest,
    PairedComparison,
    Proof,
    Recent,
    Unusable,
)
from liftgate.gate.spending import AlphaSpending
from liftgate.params.gate import GateParams
from liftgate.policy.untargeted import AverageEffects

BLOCKING = Finding(name="sutva.units", status="fail", message="")


def z(value, se=0.01):
    return Interval.of(value * se, se, 1e6)


def standing(gain=4, nobody=4, everyone=1, **other_gains):
    gains = {"mail": z(gain), **{arm: z(value) for arm, value in other_gains.items()}}
    return BaselineComparison(rows=3_000, gains=gains, over_nobody=z(nobody), over_arms={"mail": z(everyone)})


def proof(gain=4, nobody=4, share=1.0, treated=0.5, capped=None, costs_vary=True, **other_gains):
    gains = {"mail": z(gain), **{arm: z(value) for arm, value in other_gains.items()}}
    test = GainTest(
        rows=8_000,
        by_folds=True,
        cap=None,
        share_of_level=share,
        gains=gains,
        order=z(gain),
        over_nobody=z(nobody),
        treated_share=treated,
        costs_vary=costs_vary,
    )
    return Proof(test=test, capped=capped)


def duel(auuc=0, value=0, new_share=0, limited=False, **more):
    differences = {"auuc": z(auuc), "area": None if limited else z(auuc), "policy_value": z(value), **more}
    return PairedComparison(
        rows=3_000, new_share=new_share, challenger_curve=(), champion_curve=(), **differences
    )


def untargeted(worth=4):
    effects = AverageEffects(uplift={"mail": worth / 100}, baseline=0.1, sends=("mail",) * (worth > 2))
    arm = "mail" if worth > 2 else None
    return UntargetedValues(arm=arm, values={"mail": z(worth)}, share={"mail": 1}, effects=effects)


def recent(champion=None, challenger=None, worth=4):
    return Recent(period="May", untargeted=untargeted(worth), challenger=challenger, champion=champion)


def judge(*, findings=(), reproduces=True, attempt=1, params=None, reviewing=False, **given):
    known = {"challenger": standing(), "champion": None, "recent": None, "untargeted": untargeted()}
    known |= {"proof": proof(), "uplifts": {"mail": z(4)}}
    evidence = Evidence(outcome="sales", priced=False, rows=10_000, clustered=False, **known | given)
    spending = AlphaSpending(attempt=attempt, spent=attempt, tried={}, sample=())
    decision = decide(
        evidence, findings, reproduces, spending, GateParams(**params or {}), reviewing=reviewing
    )
    assert Decision.model_validate_json(decision.model_dump_json()) == decision
    return decision


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, []),
        ({"findings": [BLOCKING]}, ["checks"]),
        ({"findings": [BLOCKING.model_copy(update={"status": "warn"})]}, []),
        ({"proof": proof(gain=1.97, nobody=1.97)}, []),
        ({"proof": proof(gain=1.95)}, ["gain"]),
        ({"proof": proof(nobody=1.95)}, ["gain"]),
        ({"proof": proof(nobody=1.65, costs_vary=False), "untargeted": untargeted(-2), "attempt": 5}, []),
        ({"proof": proof(nobody=1.64, costs_vary=False), "untargeted": untargeted(-2)}, ["gain"]),
        ({"proof": proof(nobody=0, costs_vary=False), "untargeted": untargeted(-1.9)}, []),
        ({"proof": proof(nobody=-2, costs_vary=False)}, ["gain"]),
        ({"proof": proof(gain=2.5, share=0.2)}, ["gain"]),
        ({"proof": proof(gain=-5)}, ["gain"]),
        ({"proof": proof(gain=5, call=-0.1)}, ["gain"]),
        ({"proof": proof(gain=5, call=0.1)}, []),
        ({"challenger": None, "shortfall": "Too few."}, ["gain", "value"]),
        ({"champion": duel(auuc=2.25)}, []),
        ({"champion": duel(auuc=2.23, value=2.23)}, ["champion"]),
        ({"champion": duel(auuc=0, value=2.25)}, []),
        ({"champion": duel(auuc=5, value=0, limited=True)}, ["champion"]),
        ({"champion": duel(value=1.97, limited=True)}, []),
        ({"champion": Unusable(reason="its files are gone")}, ["champion"]),
        ({"champion": duel(auuc=5, value=-1.95)}, []),
        ({"champion": duel(auuc=5, value=-1.97)}, ["value"]),
        ({"challenger": standing(nobody=-2)}, ["value"]),
        ({"challenger": standing(everyone=-2)}, ["value"]),
        ({"recent": recent(challenger=standing(nobody=-2))}, ["value"]),
        ({"reproduces": False}, ["artifact"]),
    ],
)
def test_each_condition_decides_alone(given, expected):
    decision = judge(**given)
    assert failed(decision) == expected
    assert decision.promote == (not expected)
    assert all(c.reason in decision.reasons for c in decision.conditions if not c.passed)


@pytest.mark.parametrize(("attempt", "critical"), [(1, 1.960), (2, 2.394), (5, 2.935), (20, 3.675)])
def test_each_retry_is_tested_more_strictly(attempt, critical):
    for beyond in (0.002, -0.002):
        decision = judge(proof=proof(gain=critical + beyond, nobody=5), attempt=attempt)
        assert decision.promote == (beyond > 0)
        assert any(f"try {attempt} " in reason for reason in decision.reasons) == (attempt > 1)


@pytest.mark.parametrize(
    ("champion", "params", "promoted"),
    [
        (duel(auuc=-0.99, new_share=0.01), {}, True),
        (duel(auuc=-1.01, new_share=0.5), {}, False),
        (duel(withdrawn=True), {}, True),
        (duel(new_share=0.5, shrunk=True), {}, False),
        (duel(auuc=3, value=-1.01, new_share=0.5, limited=True), {}, False),
        (duel(new_share=0.1), {"refresh_share": 0.2}, False),
        (duel(new_share=0.5), {"refresh_share": None}, False),
    ],
)
def test_a_refresh_needs_changed_rows_and_must_not_look_worse(champion, params, promoted):
    decision = judge(champion=champion, params=params)
    assert decision.promote == decision.refresh == promoted


def test_a_plain_win_is_no_refresh():
    decision = judge(champion=duel(auuc=5, new_share=0.5))
    assert (decision.promote, decision.refresh) == (True, False)


def test_manual_approval_waits_only_for_a_challenger_that_passed():
    passed = judge(params={"approval": "manual"})
    assert (passed.promote, passed.awaiting_approval, failed(passed)) == (False, True, [])
    assert "liftgate promote V --reason" in passed.next_step
    assert not judge(params={"approval": "manual"}, proof=proof(gain=0)).awaiting_approval


@pytest.mark.parametrize(
    ("champion", "given", "status", "retired"),
    [
        (standing(), {}, "pass", False),
        (None, {}, "not_testable", False),
        (standing(gain=-3), {}, "warn", False),
        (standing(nobody=-3), {}, "warn", False),
        (standing(nobody=-4), {}, "fail", True),
        (standing(everyone=-4), {}, "fail", True),
        (standing(nobody=-4).model_copy(update={"over_arms": {"mail": z(0, se=0)}}), {}, "fail", True),
        (standing(nobody=-4), {"params": {"retire_level": None}}, "warn", False),
        (standing(nobody=-4), {"findings": [BLOCKING]}, "fail", False),
        (standing(nobody=-4), {"champion": duel(auuc=5)}, "fail", False),  # replaced instead
    ],
)
def test_a_champion_is_retired_only_when_sound_data_shows_it_doing_harm(champion, given, status, retired):
    decision = judge(**{"champion": duel(), "recent": recent(champion), **given})
    assert (decision.health.status, decision.retire_champion) == (status, retired)


def test_the_fallback_follows_recent_rows_once_they_contradict_the_rest():
    assert judge(recent=recent(worth=-1)).fallback == untargeted().effects
    assert judge(recent=recent(worth=-3)).fallback == untargeted(-3).effects


QUESTION = Finding(name="data.leakage", status="warn", message="Was it known?", remedy="Say so.", waits=True)


@pytest.mark.parametrize(
    ("given", "sends"),
    [
        ({}, True),
        ({"untargeted": untargeted(-0.5)}, False),
        ({"params": {"fallback": "proven"}}, False),
        ({"randomized": False}, False),
        ({"findings": [BLOCKING]}, False),
        ({"findings": [QUESTION]}, False),
        ({"params": {"approval": "manual"}, "proof": proof()}, False),
        ({"untargeted": untargeted(-0.5), "proof": proof(gain=0, capped=untargeted(1))}, True),
    ],
)
def test_an_unproven_send_starts_only_from_a_sound_trial_and_is_called_unproven(given, sends):
    decision = judge(**{"proof": proof(gain=0), "untargeted": untargeted(0.5), **given})
    assert decision.fallback.sends == ("mail",) * sends
    assert "not proven" in decision.fallback_reason


def test_a_question_for_a_person_makes_promotion_wait():
    decision = judge(findings=[QUESTION])
    assert (decision.promote, decision.awaiting_approval) == (False, True)
    assert decision.next_step.splitlines()[1:3] == ["Was it known?", "Say so."]


def test_an_arm_is_shown_with_the_interval_that_decided_and_keeps_its_measured_uplift():
    effects = AverageEffects(uplift={"mail": 0.021, "call": 0.02}, baseline=0.1)
    both = UntargetedValues(arm=None, values={"mail": z(2.1), "call": z(2)}, share={}, effects=effects)
    decision = judge(proof=proof(gain=0), untargeted=both, params={"fallback": "proven"})
    assert "not proven" in decision.fallback_reason
    assert "(97.5% interval -0.00141 to" in decision.fallback_reason
    assert (decision.fallback.uplift, decision.fallback.sends) == (effects.uplift, ())


def test_a_rejection_gives_a_range_of_rows_with_its_assumption_or_no_figure():
    decision = judge(proof=proof(gain=1.96 / 1.001))
    assert decision.rows_needed == 27_000  # for a second try, (2.39 + 0.84)² / 1.96² times the 10,000
    assert "not proven" in decision.reasons[0]
    assert "+0.0196" in decision.reasons[0]
    assert "giving 'mail' to everyone" in decision.reasons[-1]
    assert "If the true gain" in decision.next_step
    assert "12,500 to 27,000 rows" in decision.next_step  # the next try waits for a fifth of new rows
    assert "12,500 to 20,000 rows" in judge(proof=proof(gain=1.958), champion=duel(new_share=0.5)).next_step
    assert "14,000 to 81,000 rows" in judge(proof=proof(gain=1.39), attempt=6).next_step  # 3.12 + 0.84
    assert judge(proof=proof(gain=0.9)).rows_needed is None


@pytest.mark.parametrize("approval", ["automatic", "manual"])
def test_a_former_champion_waits_for_nobody_and_leaves_the_fallback_at_the_best_estimate(approval):
    decision = judge(reviewing=True, untargeted=untargeted(1), params={"approval": approval})
    assert (decision.promote, decision.awaiting_approval, decision.spends) == (False, False, False)
    assert decision.fallback.sends == ("mail",)


def test_a_run_that_is_no_try_promotes_nothing():
    evidence = Evidence(
        outcome="sales", priced=False, rows=10_000, clustered=False, challenger=standing(), champion=None,
        recent=None, untargeted=untargeted(), proof=proof(), uplifts={"mail": z(4)},
    )  # fmt: skip
    waiting = AlphaSpending(attempt=2, spent=1, tried={}, sample=(), changed_share=0.05)
    decision = decide(evidence, [], True, waiting, GateParams())
    assert failed(decision) == ["gain"]
    assert "5% of the rows are new" in decision.reasons[0]
