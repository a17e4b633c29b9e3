"""What a run hands to the report, made by the real checks, model and gate but without the flow."""

from dataclasses import dataclass, replace

from liftgate import UpliftModel
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.training import TrainingSet
from liftgate.checks.suite import check_assumptions
from liftgate.diagnostics import check_overlap
from liftgate.evaluation.run import evaluate_run
from liftgate.experiment.identity import in_holdout
from liftgate.gate.decision import decide
from liftgate.gate.gather import Champion, gather_evidence
from liftgate.gate.proof import gather_proof
from liftgate.gate.spending import next_attempt
from liftgate.params.project import Params
from liftgate.registry.ledger import Entry, Ledger
from liftgate.report.page import render
from liftgate.report.summary import Summary

AWKWARD = {
    "control": "不发券",
    "arm": "<img src=x>$5_$",
    "outcome": "购买 </svg><script>$^$",
    "column": '地区 "><i>',
    "level": "{{ 7*7 }} &amp;",
    "long": "_a_label_that_goes_on_and_on_with_no_space_at_which_a_line_could_break" * 2,
}


@dataclass(frozen=True)
class Run:
    summary: Summary
    model: UpliftModel | None

    def changed(self, **fields):
        return replace(self, summary=self.summary.model_copy(update=fields))

    def entry(self):
        shared = self.summary.model_dump(include={"version", "champion", "reasons"})
        return Entry(
            action="promoted" if self.summary.decision == "unchanged" else self.summary.decision, **shared
        )

    def page(self, earlier=()):
        ledger = Ledger(name=self.summary.name, entries=(*earlier, self.entry()))
        return render(self.summary, ledger.history(), self.model)


def run_on(data, *, champion=None, learners=("s", "t"), outcomes="additive", **sections):
    """`champion` is version 1, if there is one. `sections` are those of params.yaml."""
    described = {"path": "campaign.csv", **data.roles.model_dump(), "features": data.features}
    params = Params.model_validate({"name": "coupons", "data": described, **sections})
    findings, in_use = _findings(data, params), 1 if champion else None
    known = {"name": params.name, "run_id": "a" * 32, "data_hash": "b" * 32, "counts": {"rows": len(data)}}
    if failed := [finding for finding in findings if finding.status == "fail"]:
        verdict = {"reasons": [finding.message for finding in failed], "next_step": failed[0].remedy}
        blocked = Summary(
            decision="blocked", version=None, champion=in_use, checks=findings, **verdict, **known
        )
        return Run(blocked, None)

    held_out, version = in_holdout(data.unit_hashes, params.holdout.share), 2 if champion else 1

    def fit(rows):
        return UpliftModel(learners=learners, outcomes=outcomes).fit(rows, waive=params.checks.waive)

    model = fit(data.take(~held_out))
    evaluated = evaluate_run(data, held_out, model, params)
    proof, in_place = gather_proof(data, evaluated, fit, params), champion and Champion(champion, champion)
    evidence = gather_evidence(data, evaluated, proof, in_place, params)
    gate = decide(evidence, findings, True, next_attempt(None, "", data.row_hashes), params.gate)
    summary = Summary(
        decision="promoted" if gate.promote else "rejected",
        reasons=gate.reasons,
        next_step=gate.next_step,
        version=version,
        champion=version if gate.promote else in_use,
        previous_champion=in_use,
        checks=[*findings, gate.health],
        gate=gate,
        evidence=evidence,
        evaluation=evaluated.evaluation,
        **known,
    )
    return Run(summary, model)


def _findings(data, params):
    findings = check_assumptions(data, params.checks)
    if any(finding.status == "fail" for finding in findings):
        return findings
    propensity = fit_propensity(TrainingSet(data, params.seed), params.propensity)
    return findings + check_overlap(data, propensity, params.checks)
