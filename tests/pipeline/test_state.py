"""What the ledger settles, what a withdrawn export undoes, what may score, and who is told."""

from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import pandas as pd
import pytest
from champions import make_project, trained
from gated import experiment, gate, quick_fit, trial, version
from projects import edit_params

from liftgate.errors import InputError
from liftgate.experiment.footprint import Footprint
from liftgate.findings import Finding
from liftgate.flows import publish
from liftgate.gate.decision import decide
from liftgate.gate.spending import next_attempt
from liftgate.migrations import migrate
from liftgate.params.gate import GateParams
from liftgate.params.project import NotifyParams
from liftgate.pipeline import withdrawal
from liftgate.pipeline.promotion import _as_champion
from liftgate.project import Project
from liftgate.registry.champion import estimand_of, load_scorer
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import Record
from liftgate.report.summary import Summary


def entry(action, number, champion, **more):
    run_id = None if action in ("override", "rollback") else f"run{more.pop('run', number)}"
    return Entry(action=action, version=number, champion=champion, reasons=(), run_id=run_id, **more)


def ledger(*entries):
    return Ledger(name="coupons", entries=entries)


@cache
def table(months):
    """A digit is a campaign, and `x` is campaign 2 with its arms swapped."""
    parts = {str(n): trial(400, n, first_id=n * 1000) for n in range(1, 5)}
    parts["x"] = parts["2"].assign(w=1 - parts["2"]["w"])
    return experiment(pd.concat([parts[month] for month in months], ignore_index=True))


FIRST, SECOND = entry("promoted", 1, 1), entry("promoted", 2, 2)
RETIRED = (entry("retired", 1, None, run=2), entry("rejected", 2, None))


@pytest.mark.parametrize(
    ("entries", "trained_on", "now", "champion"),
    [
        ((FIRST, SECOND), ("1", "1x"), "1", 1),  # deleted
        ((FIRST, SECOND), ("1", "1x"), "12", 1),  # corrected
        ((FIRST, SECOND), ("1", "x"), "1", 1),  # an overwritten file is put back
        ((FIRST, *RETIRED), ("1", "1x"), "12", 1),
        ((entry("rejected", 1, None), SECOND), ("1", "1x"), "1", None),
        ((FIRST, SECOND, entry("promoted", 3, 3)), ("1", "1x", "1x3"), "13", 1),
        ((FIRST, SECOND), ("1", "12"), "123", 2),  # growth
        ((FIRST, SECOND), ("12", "123"), "234", 2),  # a moving window
        ((FIRST, SECOND), ("1", "2"), "3", 2),  # one file, overwritten each month
        ((FIRST, entry("rejected", 2, 1), entry("override", 2, 2)), ("1", "1x"), "1", 2),
        ((FIRST, SECOND, entry("promoted", 3, 3), entry("rollback", 3, 2)), ("1", "1x", "1x3"), "1", 2),
    ],
)
def test_only_the_gates_decisions_on_withdrawn_rows_are_undone(
    monkeypatch, entries, trained_on, now, champion
):
    kept = [ledger(*entries)]

    @contextmanager
    def locked():
        yield kept[-1]

    def commit(_, before, added):
        kept.append(before.with_entries(added))
        return kept[-1]

    monkeypatch.setattr(withdrawal, "change_champion", commit)
    monkeypatch.setattr(withdrawal, "_footprint", lambda _, v: Footprint.of(table(trained_on[v - 1])))
    for _ in range(2):
        withdrawal.undo_withdrawn(table(now), SimpleNamespace(locked=locked))
        assert kept[-1].champion == champion


def test_a_withdrawn_promotion_does_not_restart_the_tries():
    tried = entry("rejected", 1, None, spending={"spent": 4})
    assert ledger(tried, SECOND).spending is None
    assert ledger(tried, SECOND, entry("restored", 2, None)).spending == {"spent": 4}


@pytest.mark.parametrize("backwards", [False, True])
def test_a_champion_that_loses_under_new_money_is_retired_without_new_rows(backwards):
    def fit(rows):
        return quick_fit(rows.with_outcome(1 - rows.y) if backwards else rows)

    data = experiment(trial(4000))
    evidence, before = gate(data, version(data, fit), fit=fit, targeting={"value": 10, "cost": 0.5})
    after = decide(_as_champion(evidence), (), True, next_attempt(None, "", data.row_hashes), GateParams())
    assert (before.retire_champion, after.retire_champion) == (False, backwards)


def test_a_verdict_holds_only_while_its_situation_does():
    firm, doubted = (entry("rejected", 3, 2, fingerprint="f", provisional=flag) for flag in (False, True))
    back, block = entry("rollback", 2, 1), entry("blocked", None, 2, fingerprint="g")
    assert ledger(firm, block, back).verdict_on("f") is firm
    assert ledger(firm, entry("rejected", 4, 2, fingerprint="g")).verdict_on("f") is None
    assert ledger(doubted, block).verdict_on("f") is doubted
    assert ledger(doubted, entry("override", 3, 3)).verdict_on("f") is doubted
    assert ledger(doubted, back).verdict_on("f") is None


@pytest.mark.parametrize("champion", [1, None])
@pytest.mark.parametrize(
    ("key", "value"), [("outcome", "revenue"), ("lower_is_better", True), ("control", "coupon")]
)
def test_nothing_scores_under_another_outcome_direction_or_control(tmp_path, champion, key, value):
    project = make_project(tmp_path, champion)
    file = Record(project).folder / "ledger.json"
    known = [
        one.model_copy(update={"estimand": estimand_of(trained())}) for one in Record(project).read().entries
    ]
    file.write_text(ledger(*known).model_dump_json())
    assert load_scorer(project).version == champion
    edit_params(tmp_path, data={key: value})
    with pytest.raises(InputError, match=f"but data.{key} is"):
        load_scorer(Project(tmp_path))


@pytest.mark.parametrize(
    ("event", "finding"),
    [
        ("held", {"name": "data.campaigns", "table": [{"campaign": "3", "cause": "split"}]}),
        ("question", {"name": "data.leakage", "waits": True}),
    ],
)
def test_a_person_is_called_once_and_again_if_the_matter_returns(tmp_path, monkeypatch, event, finding):
    sent = []
    monkeypatch.setattr(publish, "send", lambda _, event, __: sent.append(event))
    known = {"name": "n", "run_id": "r", "reasons": (), "next_step": "", "data_hash": "", "counts": {}}
    odd = Finding(status="warn", message="Campaign 3 is odd.", **finding)
    for checks in ([odd], [odd], [], [odd], [odd]):
        summary = Summary(decision="unchanged", version=1, champion=1, checks=checks, **known)
        publish._call_a_person(Project(tmp_path), summary)
    assert sent == [event, event]


def test_only_the_old_default_list_of_events_gains_the_new_ones():
    old = ["promoted", "awaiting_approval", "retired", "stuck", "blocked", "crashed", "silent"]
    for given, expected in ((old, list(NotifyParams().events)), (old[:2], old[:2])):
        assert migrate("params", {"notify": {"events": list(given)}}, "")["notify"]["events"] == expected
