"""From a built model to an entry in the ledger: register, load back, lock, decide, commit."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from liftgate.causal.model import UpliftModel
from liftgate.checks.drift import check_drift
from liftgate.errors import InputError, listing
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.gate.decision import Decision, decide
from liftgate.gate.evidence import Evidence, LastRun, Recent, Unusable
from liftgate.gate.gather import Champion, gather_evidence
from liftgate.gate.spending import AlphaSpending, next_attempt, settings_under_test
from liftgate.gate.wording import question
from liftgate.io.files import remove
from liftgate.migrations import migrate
from liftgate.pipeline.candidate import RECEIPT_FILE, Candidate, Receipt
from liftgate.pipeline.snapshots import keep_snapshot, push_snapshot
from liftgate.pipeline.withdrawal import undo_withdrawn
from liftgate.pipeline.workspace import Workspace
from liftgate.registry.champion import UnloadableError, change_champion, estimand_of, load_twin, load_version
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import AbsentError, Record
from liftgate.report.summary import Summary

VERDICT_FILE = "verdict.json"
_LOAD_BACK_ROWS = 20_000
_MONEY = ("targeting.", "data.guardrails")  # the keys that change what a model's list is worth


@dataclass(frozen=True)
class Registered:
    run_id: str
    version: int | None  # None when the run was blocked, or its model has a version already
    reproduces: bool = False
    repeats: int | None = None  # that version

    def __str__(self) -> str:
        return f"Logged MLflow run {self.run_id}" + (f" as version {self.version}." if self.version else ".")


def register(candidate: Candidate, record: Record) -> Registered:
    """Log the run and its model. A crash after this leaves an unused version, and nothing worse."""
    work, tracking, receipt = candidate.work, record.tracking, candidate.receipt
    tags = {"liftgate.data_hash": receipt.data_hash, "liftgate.code": receipt.code}
    run_id = tracking.start_run(receipt.metrics, tags)
    tracking.log_text(run_id, RECEIPT_FILE, receipt.model_dump_json(indent=2))
    tracking.log_text(run_id, "params.yaml", receipt.params)
    push_snapshot(work.project, receipt.data_hash, run_id, receipt.model_dump_json(indent=2))
    if candidate.blocked:
        return Registered(run_id, None)
    tracking.log_file(run_id, work.project.root / "dvc.lock")
    undo_withdrawn(work.table, record)  # first, since it decides whose model this run may repeat
    if repeats := _served_before(candidate, record):
        return Registered(run_id, None, True, repeats)
    version = tracking.register(run_id, work.path("model"), work.path("twin"))
    return Registered(run_id, version, _loads_back(work, record, version))


def judge(candidate: Candidate, record: Record, registered: Registered) -> Summary:
    """Decide against whoever is the champion at this moment, and commit the decision."""
    with record.locked() as ledger:
        if any(entry.run_id == registered.run_id and entry.data_hash for entry in ledger.entries):
            return read_verdict(record, registered.run_id)  # this is a retry, and the commit had got through
        if settled := earlier_verdict(candidate, record, ledger):
            record.tracking.finish_run(
                registered.run_id, registered.version, "unchanged", "Another came first."
            )
            return repeat_verdict(candidate, record, ledger, settled)
        if candidate.blocked:
            summary, entries = _block(candidate, ledger, registered)
        else:
            summary, entries = _gate(candidate, record, ledger, registered)
        if summary.decision == "promoted":
            keep_snapshot(record.project, summary.data_hash)
        # Before the commit, so that whoever finds the entry can finish the run's reports.
        record.tracking.log_text(summary.run_id, VERDICT_FILE, summary.model_dump_json())
        for entry in entries:
            ledger = change_champion(record, ledger, entry)
        if summary.version not in (None, ledger.champion):
            remove(record.model_folder(summary.version))
    return summary


def earlier_verdict(candidate: Candidate, record: Record, ledger: Ledger) -> Entry | None:
    """The entry that already settles this run. One caused by a lost champion holds only while it is lost."""
    settled = ledger.verdict_on(candidate.fingerprint)
    if settled and settled.champion_lost and settled.champion == ledger.champion:
        return settled if isinstance(_load_champion(record, ledger), Unusable) else None
    return settled


def repeat_verdict(candidate: Candidate, record: Record, ledger: Ledger, settled: Entry) -> Summary:
    """The ledger has judged this before: nothing is tested or spent, and the champion stays."""
    assert settled.run_id is not None
    if candidate.blocked:
        return _block(candidate, ledger, Registered(settled.run_id, None))[0]
    reasons = [
        f"Nothing is new: this is version {settled.version}, {settled.action} on {settled.time:%Y-%m-%d}."
    ]
    by_hand = [entry.reasons for entry in ledger.after(settled) if entry.by_hand]
    details: dict[str, object] = {"next_step": "Run again when there is new data."}
    with suppress(AbsentError):  # that run was deleted from MLflow
        first = read_verdict(record, settled.run_id)
        kept = [
            "checks",
            "gate",
            "evidence",
            "tried",
            "previous_champion",
            *([] if by_hand else ["next_step"]),
        ]
        details |= {name: getattr(first, name) for name in kept}
    return candidate.summary(
        run_id=settled.run_id,
        decision="unchanged",
        reasons=(*reasons, *settled.reasons),
        version=settled.version,
        champion=ledger.champion,
        by_hand=by_hand[-1] if by_hand else (),
        **details,
    )


def read_verdict(record: Record, run_id: str) -> Summary:
    stored = json.loads(record.tracking.read(run_id, VERDICT_FILE))
    return Summary.model_validate(migrate("summary", stored, f"The verdict of run {run_id}"))


def _block(candidate: Candidate, ledger: Ledger, registered: Registered) -> tuple[Summary, list[Entry]]:
    failed = [finding for finding in candidate.findings if finding.status == "fail"]
    summary = candidate.summary(
        run_id=registered.run_id,
        decision="blocked",
        reasons=[f"{finding.name}: {finding.message}" for finding in failed],
        next_step="\n".join(dict.fromkeys(finding.remedy for finding in failed)),
        version=None,
        champion=ledger.champion,
    )
    return summary, [_entry(summary, fingerprint=candidate.fingerprint)]


def _gate(
    candidate: Candidate, record: Record, ledger: Ledger, registered: Registered
) -> tuple[Summary, list[Entry]]:
    work, version = candidate.work, registered.version or registered.repeats
    reviewing, champion = registered.repeats is not None, _load_champion(record, ledger)
    last = LastRun.model_validate(ledger.last_run or {})
    changes = _changed_settings(candidate, record, ledger)
    money = [f"{key} {change}" for key, change in changes.items() if key.startswith(_MONEY)]
    evidence, drift = _gather(work, champion, last)
    if money and reviewing and version == ledger.champion:
        evidence = _as_champion(evidence)
    rules, overruled = work.params.gate, _overruled(candidate, ledger, changes)
    if overruled:
        rules = rules.model_copy(update={"approval": "manual"})
    if overruled and not money:
        rules = rules.model_copy(update={"retire_level": None})
    spending = _spend(candidate, ledger)
    decision = decide(
        evidence, candidate.findings, registered.reproduces, spending, rules, reviewing=reviewing
    )
    tried = not decision.spends or spending.changed_share is None
    reasons, next_step = decision.reasons, decision.next_step.replace("promote V ", f"promote {version} ")
    if reviewing:
        reasons, next_step = _review(decision, version, ledger)
        reasons += [question(finding) for finding in candidate.findings if finding.waits]
    elif decision.awaiting_approval:
        why = ": a person has decided since this data was last judged" if overruled else ""
        if asked := [finding.name for finding in candidate.findings if finding.waits]:
            why = why or f", or for the answer to {' and '.join(asked)}"
        reasons = [f"It passed the gate, and waits for approval{why}.", *reasons]
    if decision.doubted:
        reasons = [*reasons, f"The newest data is in {listing(work.newest_exports)}."]
    since = ledger.after(ledger.last_verdict) if ledger.last_verdict else ()
    news = [entry.reasons[0] for entry in since if entry.action == "restored"]
    news += [f"The figures are under new settings: {'; '.join(money)}."] if money else []
    staying = None if decision.retire_champion else ledger.champion
    summary = candidate.summary(
        run_id=registered.run_id,
        decision="unchanged" if reviewing else "promoted" if decision.promote else "rejected",
        reasons=[*news, *reasons],
        next_step=next_step,
        version=version,
        champion=version if decision.promote else staying,
        previous_champion=ledger.champion,
        checks=[*candidate.findings, drift, decision.health],
        gate=decision,
        evidence=evidence,
        tried=tried,
        reviewed=reviewing,
    )
    recorded = summary.reasons
    if held := summary.held:
        # The history shows one reason, and a campaign may stay held for a year: what happened comes first.
        recorded = (*news, held.message, *reasons) if reviewing else (*recorded, held.message)
        lead = {
            "reasons": (held.message, *summary.reasons),
            "next_step": f"{held.remedy}\n{next_step}".strip(),
        }
        summary = summary.model_copy(update=lead)
    verdict = _entry(
        summary,
        reasons=recorded,
        # A rejection over damaged files is no verdict on the data, so the next run tries again.
        fingerprint=candidate.fingerprint if registered.reproduces else None,
        champion_lost=isinstance(champion, Unusable),
        provisional=not reviewing and (decision.doubted or not tried),
        challenger=candidate.receipt.predictions,
        spending=spending.model_dump(mode="json") if decision.spends else None,
        fallback=None if decision.doubted else decision.fallback,
        estimand=estimand_of(work.model),
        running=None if decision.doubted else work.model.offered,
        last_run=last.after(evidence, decision.doubted).model_dump(mode="json"),
    )
    if not decision.retire_champion:
        return summary, [verdict]
    retirement = Entry(
        action="retired",
        version=ledger.champion,
        champion=None,
        reasons=(decision.health.message,),
        run_id=summary.run_id,
        fallback=decision.fallback,
        estimand=verdict.estimand,
    )
    return summary, [retirement, verdict]


def _entry(summary: Summary, **more: object) -> Entry:
    shared = summary.model_dump(include={"version", "champion", "reasons", "run_id", "data_hash"})
    action = "reviewed" if summary.reviewed else summary.decision
    return Entry.model_validate({"action": action, **shared, **more})


def _served_before(candidate: Candidate, record: Record) -> int | None:
    """The version with this very model, if it is the champion or a person has put another in its place."""
    ledger = record.read()
    served = {entry.champion for entry in ledger.entries}
    for entry in reversed(ledger.entries):
        if entry.challenger != candidate.receipt.predictions or entry.version is None:
            continue
        if entry.version == ledger.champion or (entry.version in served and ledger.overruled_since(entry)):
            with suppress(UnloadableError):  # a lost one needs a new version to replace it
                load_version(record, entry.version)
                return entry.version
    return None


def _overruled(candidate: Candidate, ledger: Ledger, changes: Mapping[str, str]) -> bool:
    """Whether a person has decided since this model was judged, or its like under an earlier release."""
    alike = all(key.startswith((*_MONEY, "gate.", "report.")) for key in changes)
    return any(
        ledger.overruled_since(entry)
        for entry in ledger.entries
        if entry.judged
        and (
            entry.challenger == candidate.receipt.predictions
            or (alike and entry is ledger.last_verdict and entry.data_hash == candidate.data_hash)
        )
    )


def _changed_settings(candidate: Candidate, record: Record, ledger: Ledger) -> dict[str, str]:
    """How each key differs from the last judged run's, as in `targeting.cost`: `was 0.0 and is 2.0`."""
    last = ledger.last_verdict
    if last is None or last.run_id is None:
        return {}
    try:
        receipt = Receipt.read(record.tracking.read(last.run_id, RECEIPT_FILE), "The last receipt")
    except InputError:  # that run was deleted from MLflow
        return {}
    then, now = receipt.by_key(), candidate.receipt.by_key()
    return {key: f"was {then[key]} and is {now[key]}" for key in now if then.get(key, now[key]) != now[key]}


def _as_champion(evidence: Evidence) -> Evidence:
    """The challenger is the champion, so its twin's holdout shows how the champion fares under new money."""
    if evidence.recent and evidence.recent.champion:
        return evidence
    whole = Recent(
        period="this table",
        untargeted=evidence.untargeted,
        challenger=None,
        champion=evidence.challenger,
        confirmed=True,
    )
    return evidence.model_copy(update={"recent": whole})


def _review(decision: Decision, version: int | None, ledger: Ledger) -> tuple[list[str], str]:
    """The reasons and the next step for a model that has been the champion. It is never promoted again."""
    reasons = [f"The data gives the same model as version {version}, so there is no new version."]
    if decision.doubted:
        return [decision.conditions[0].reason, *reasons], decision.next_step.replace(" V ", f" {version} ")
    reasons += [decision.health.message] if decision.health.status != "not_testable" else []
    reasons += [each.reason for each in decision.conditions if each.name == "guardrails" and not each.passed]
    if decision.retire_champion or ledger.champion is None:
        reasons.append(decision.fallback_reason)
    if decision.retire_champion:
        return reasons, "The champion is retired. If params.yaml is wrong, correct it and run again."
    return reasons, "Run again when there is new data."


def _load_champion(record: Record, ledger: Ledger) -> Champion[UpliftModel] | Unusable | None:
    if ledger.champion is None:
        return None
    try:
        served = load_version(record, ledger.champion)
        return Champion(served, load_twin(record, ledger.champion, served))
    except UnloadableError as error:
        return Unusable(reason=str(error))


def _gather(
    work: Workspace, champion: Champion[UpliftModel] | Unusable | None, last: LastRun
) -> tuple[Evidence, Finding]:
    if not isinstance(champion, Champion):
        data, drift = work.data, check_drift(None, work.data.frame)
    else:
        data = _with_columns_of(champion.served, work)
        try:
            new = data.frame[~champion.served.footprint.seen_rows(data)]
        except InputError:  # the gate says why
            new = data.frame
        drift = check_drift(champion.served.profile, new)
    return gather_evidence(data, work.evaluated, work.proof, champion, work.params, last), drift


def _with_columns_of(champion: UpliftModel, work: Workspace) -> Experiment:
    """The champion may read columns that params have dropped since, and the files still have."""
    needed = dict.fromkeys(champion.key.columns) | {feature.name: feature.type for feature in champion.inputs}
    needed |= dict.fromkeys(filter(None, [champion.roles.id, champion.key.unit]), "text")
    missing = {name: kind for name, kind in needed.items() if name not in work.data.frame}
    if not missing:
        return work.data
    return work.without_quarantined(work.experiment(work.read_snapshot(missing).frame))


def _spend(candidate: Candidate, ledger: Ledger) -> AlphaSpending:
    """Any change of params or code that bears on a test is a retry too."""
    work, receipt = candidate.work, candidate.receipt
    bearing = settings_under_test(work.params)
    spent = AlphaSpending.model_validate(ledger.spending) if ledger.spending else None
    return next_attempt(spent, f"{bearing}{receipt.code}{receipt.libraries}", work.data.row_hashes)


def _loads_back(work: Workspace, record: Record, version: int) -> bool:
    """Whether the logged files, fetched again, predict exactly what the trained model does."""
    remove(record.model_folder(version))
    try:
        logged = load_version(record, version)
        load_twin(record, version, logged)
    except UnloadableError:
        return False
    frame = work.data.frame.iloc[:: max(len(work.data) // _LOAD_BACK_ROWS, 1)]
    trained, loaded = work.model.estimate(frame), logged.estimate(frame)
    return all(np.array_equal(value, vars(loaded)[name]) for name, value in vars(trained).items())
