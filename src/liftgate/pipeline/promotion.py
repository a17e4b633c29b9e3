"""From a built model to an entry in the ledger: register, load back, lock, decide, commit."""

import json
from dataclasses import dataclass

import numpy as np

from liftgate.causal.model import UpliftModel
from liftgate.checks.drift import check_drift
from liftgate.errors import InputError
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.gate.decision import decide
from liftgate.gate.evidence import Evidence, LastRun, Unusable
from liftgate.gate.gather import Champion, gather_evidence
from liftgate.gate.spending import AlphaSpending, next_attempt
from liftgate.io.files import remove
from liftgate.migrations import migrate
from liftgate.pipeline.candidate import RECEIPT_FILE, Candidate
from liftgate.pipeline.snapshots import keep_snapshot, push_snapshot
from liftgate.pipeline.workspace import Workspace
from liftgate.registry.champion import UnloadableError, load_twin, load_version
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import Record
from liftgate.report.summary import Summary

VERDICT_FILE = "verdict.json"
_LOAD_BACK_ROWS = 20_000


@dataclass(frozen=True)
class Registered:
    run_id: str
    version: int | None  # None when the run was blocked
    reproduces: bool = False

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
            ledger = record.commit(ledger, entry)
        if summary.version not in (None, ledger.champion):
            remove(record.model_folder(summary.version))
    return summary


def earlier_verdict(candidate: Candidate, record: Record, ledger: Ledger) -> Entry | None:
    """The entry that already settles this run. One caused by a lost champion holds only while it is lost."""
    settled = ledger.verdict_on(candidate.fingerprint, candidate.receipt.predictions)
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
    later = ledger.entries[ledger.entries.index(settled) + 1 :]
    reasons += [entry.reasons[0] for entry in later if entry.action in ("rollback", "override")][-1:]
    details = {"next_step": "Run again when there is new data."}
    if settled.fingerprint == candidate.fingerprint:
        first = read_verdict(record, settled.run_id)
        kept = ["checks", "gate", "evidence", "previous_champion"]
        kept += ["next_step"] if first.champion == ledger.champion else []
        details |= {name: getattr(first, name) for name in kept}
    return candidate.summary(
        run_id=settled.run_id,
        decision="unchanged",
        reasons=(*reasons, *settled.reasons),
        version=settled.version,
        champion=ledger.champion,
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
    work, version = candidate.work, registered.version
    champion = _load_champion(record, ledger)
    last = LastRun.model_validate(ledger.last_run or {})
    evidence, drift = _gather(work, champion, last)
    spending = _spend(candidate, ledger)
    decision = decide(evidence, candidate.findings, registered.reproduces, spending, work.params.gate)
    staying = None if decision.retire_champion else ledger.champion
    waiting = ["It passed the gate, and waits for approval."] if decision.awaiting_approval else []
    summary = candidate.summary(
        run_id=registered.run_id,
        decision="promoted" if decision.promote else "rejected",
        reasons=waiting + decision.reasons,
        next_step=decision.next_step.replace("promote V ", f"promote {version} "),
        version=version,
        champion=version if decision.promote else staying,
        previous_champion=ledger.champion,
        checks=[*candidate.findings, drift, decision.health],
        gate=decision,
        evidence=evidence,
    )
    verdict = _entry(
        summary,
        # A rejection over damaged files is no verdict on the data, so the next run tries again.
        fingerprint=candidate.fingerprint if registered.reproduces else None,
        champion_lost=isinstance(champion, Unusable),
        challenger=candidate.receipt.predictions,
        spending=spending.model_dump(mode="json") if decision.spends else None,
        fallback=None if decision.doubted else decision.fallback,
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
    )
    return summary, [retirement, verdict]


def _entry(summary: Summary, **more: object) -> Entry:
    shared = summary.model_dump(include={"version", "champion", "reasons", "run_id", "data_hash"})
    return Entry.model_validate({"action": summary.decision, **shared, **more})


def _load_champion(record: Record, ledger: Ledger) -> Champion[UpliftModel] | Unusable | None:
    if ledger.champion is None:
        return None
    try:
        served = load_version(record, ledger.champion)
        return Champion(served, load_twin(record, ledger.champion) or served)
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
    bearing = work.params.model_dump_json(
        exclude={"report": True, "notify": True, "dask": True, "gate": {"approval"}}
    )
    spent = AlphaSpending.model_validate(ledger.spending) if ledger.spending else None
    return next_attempt(spent, f"{bearing}{receipt.code}{receipt.libraries}", work.data.row_hashes)


def _loads_back(work: Workspace, record: Record, version: int) -> bool:
    """Whether the logged files, fetched again, predict exactly what the trained model does."""
    remove(record.model_folder(version))
    try:
        logged = load_version(record, version)
    except UnloadableError:
        return False
    frame = work.data.frame.iloc[:: max(len(work.data) // _LOAD_BACK_ROWS, 1)]
    trained, loaded = work.model.estimate(frame), logged.estimate(frame)
    return all(np.array_equal(value, vars(loaded)[name]) for name, value in vars(trained).items())
