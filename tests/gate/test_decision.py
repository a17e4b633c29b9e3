"""The five conditions, one by one, on evidence that is written out by hand."""

import pytest
from gated import failed

from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import UntargetedValues
from liftgate.findings import Finding
from liftgate.gate.decision import Decision, decide
from liftgate.gate.evidence import BaselineComparison, Evidence, PairedComparison, Recent, Unusable
from liftgate.gate.spending import AlphaSpending
from liftgate.params.gate import GateParams
from liftgate.policy.untargeted import AverageEffects

BLOCKING = Finding(name="sutva.units", status="fail", message="")


def z(value, se=0.01):
    return Interval.of(value * se, se, 1e6)


def standing(gain=4, nobody=4, everyone=1, **other_gains):
    gains = {"mail": z(gain), **{arm: z(value) for arm, value in other_gains.items()}}
    return BaselineComparison(rows=3_000, gains=gains, over_nobody=z(nobody), over_arms={"mail": z(everyone)})


def duel(auuc=0, value=0, new_share=0, se=0.01):
    differences = {"auuc": z(auuc, se), "policy_value": z(value)}
    return PairedComparison(
        rows=3_000, new_share=new_share, challenger_curve=(), champion_curve=(), **differences
    )


def untargeted(worth=4):
    effects = AverageEffects(uplift={"mail": worth / 100}, baseline=0.1)
    arm = "mail" if worth > 2 else None
    return UntargetedValues(arm=arm, values={"mail": z(worth)}, share={"mail": 1}, effects=effects)


def recent(champion=None, challenger=None, worth=4):
    return Recent(period="May", untargeted=untargeted(worth), challenger=challenger, champion=champion)


def judge(*, findings=(), reproduces=True, attempt=1, params=None, **given):
    known = {"challenger": standing(), "champion": None, "recent": None, "untargeted": untargeted()}
    evidence = Evidence(outcome="sales", priced=False, rows=10_000, clustered=False, **known | given)
    spending = AlphaSpending(attempt=attempt, spent=attempt, tried={}, sample=())
    decision = decide(evidence, findings, reproduces, spending, GateParams(**params or {}))
    assert Decision.model_validate_json(decision.model_dump_json()) == decision
    return decision


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, []),
        ({"findings": [BLOCKING]}, ["checks"]),
        ({"findings": [BLOCKING.model_copy(update={"status": "warn"})]}, []),
        ({"challenger": standing(gain=1.97)}, []),
        ({"challenger": standing(gain=1.95)}, ["gain"]),
        ({"challenger": standing(gain=-5)}, ["gain"]),
        ({"challenger": standing(gain=5, call=1)}, ["gain"]),
        ({"challenger": None, "shortfall": "Too few."}, ["gain", "value"]),
        ({"champion": duel(auuc=2.25)}, []),
        ({"champion": duel(auuc=2.23, value=2.23)}, ["champion"]),
        ({"champion": duel(auuc=0, value=2.25)}, []),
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
        decision = judge(challenger=standing(gain=critical + beyond), attempt=attempt)
        assert decision.promote == (beyond > 0)
        assert any(f"try {attempt} " in reason for reason in decision.reasons) == (attempt > 1)


@pytest.mark.parametrize(
    ("champion", "params", "promoted"),
    [
        (duel(auuc=0.1, new_share=0.5, se=0.002), {}, True),
        (duel(auuc=0.1, new_share=0.1, se=0.002), {}, False),
        (duel(auuc=-0.1, new_share=0.5, se=0.002), {}, False),
        (duel(auuc=0.1, new_share=0.5, se=0.02), {}, False),
        (duel(auuc=0.1, new_share=0.5, se=0.02), {"margin": 1}, True),
        (duel(auuc=0.1, new_share=0.5, se=0.002), {"refresh_share": None}, False),
    ],
)
def test_a_refresh_needs_new_rows_no_lower_an_estimate_and_the_margin(champion, params, promoted):
    decision = judge(champion=champion, params=params)
    assert decision.promote == decision.refresh == promoted


def test_a_plain_win_is_no_refresh():
    decision = judge(champion=duel(auuc=5, new_share=0.5))
    assert (decision.promote, decision.refresh) == (True, False)


def test_manual_approval_waits_only_for_a_challenger_that_passed():
    passed = judge(params={"approval": "manual"})
    assert (passed.promote, passed.awaiting_approval, failed(passed)) == (False, True, [])
    assert "liftgate promote V --reason" in passed.next_step
    assert not judge(params={"approval": "manual"}, challenger=standing(gain=0)).awaiting_approval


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


def test_a_rejection_gives_its_numbers_the_fallback_and_the_rows_that_would_settle_it():
    decision = judge(challenger=standing(gain=1.96 / 1.001))
    assert decision.rows_needed == 20_000  # (1.96 + 0.84)² / 1.96² times the 10,000
    assert "+0.0196" in decision.reasons[0]
    assert "giving 'mail' to everyone" in decision.reasons[-1]
    assert "20,000 rows" in decision.next_step
    hopeless = judge(challenger=standing(gain=-3), untargeted=untargeted(0))
    assert hopeless.rows_needed is None
    assert "treating nobody" in hopeless.reasons[-1]
