"""One function for each stage of dvc.yaml. Each loads, calls the library, and saves."""

import hashlib
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate import storage
from liftgate.causal.meta import Learner, fit_learner
from liftgate.causal.model import UpliftModel
from liftgate.causal.outcomes import fit_outcomes
from liftgate.causal.propensity import fit_propensity
from liftgate.causal.stack import fit_stack
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.suite import check_assumptions, check_data
from liftgate.checks.survey import Survey
from liftgate.checks.sutva import repeats_to_quarantine, rows_to_quarantine
from liftgate.diagnostics import check_overlap
from liftgate.errors import BlockedError, InputError, listing
from liftgate.evaluation.run import evaluate_run
from liftgate.findings import Finding
from liftgate.gate.proof import gather_proof
from liftgate.io.files import replacing, write_json, write_text
from liftgate.io.read import read_header, read_table
from liftgate.io.writing import write_csv
from liftgate.params.model import LEARNERS
from liftgate.pipeline.inputs import EDGES, link_inputs, tables_in, take_snapshot
from liftgate.pipeline.workspace import FINDINGS, TableNotes, Workspace
from liftgate.report.summary import headline_figures

_DIGEST_ROWS = 20_000  # two fits that differ at all differ on some of these
_ANY_DAY = date(2026, 1, 1)  # for rows with no date, so that the digest never depends on when it is taken


def ingest(work: Workspace) -> None:
    ingested = work.read_snapshot()
    with replacing(work.path("table")) as folder:
        write_text(
            folder / "notes.json",
            TableNotes(
                notices=ingested.notices, counts=ingested.counts, incumbent=work.params.gate.incumbent
            ).model_dump_json(),
        )
        ingested.frame.to_parquet(folder / "table.parquet", index=False)


def validate(work: Workspace) -> None:
    from liftgate.checks.table import table_suite  # Great Expectations takes seconds to import

    write_json(work.path("validate") / "suite.json", table_suite(work.table, work.params.checks))
    _conclude(work, "validate", check_data(work.table, work.params.checks))


def assumptions(work: Workspace) -> None:
    conflicts = rows_to_quarantine(work.table, work.params.checks)
    kept = work.table.take(~conflicts) if conflicts.any() else work.table
    review = review_campaigns(Survey(kept), work.params.checks)
    with replacing(work.path("quarantine")) as folder:
        folder.mkdir()
        np.save(folder / "held.npy", np.flatnonzero(review.held))
        np.save(folder / "rows.npy", np.flatnonzero(conflicts))
        if conflicts.any():
            rows = pa.Table.from_pandas(work.table.frame[conflicts], preserve_index=False)
            write_csv([rows], folder / "quarantined.csv")
    repeats = int(repeats_to_quarantine(work.table, work.params.checks).sum())
    findings = check_assumptions(review.rest.data, work.params.checks, _edges(work), repeats, review.rest)
    _conclude(work, "assumptions", [review.finding, *findings])
    work.data = review.rest.data  # with its design, which the next stages would otherwise find again


def propensity(work: Workspace) -> None:
    _save(work, "propensity", fit_propensity(work.training, work.params.propensity))


def overlap(work: Workspace) -> None:
    fitted = work.propensity
    _conclude(work, "overlap", check_overlap(work.data, fitted, work.params.checks))


def outcomes(work: Workspace) -> None:
    _save(work, "outcomes", fit_outcomes(work.training, work.propensity, work.params.outcomes))


def train(name: str, work: Workspace) -> None:
    params = getattr(work.params.learners, name)
    _save(work, f"learners/{name}", fit_learner(name, work.training, work.propensity, work.outcomes, params))


def stack(work: Workspace) -> None:
    learners = {name: storage.load(Learner, work.path(f"learners/{name}")) for name in LEARNERS}
    parts = (work.training, work.propensity, work.outcomes, learners)
    model = UpliftModel.assemble(*parts, fit_stack(*parts, work.params.stack), work.params)
    with replacing(work.path("model")) as folder:
        model.save(folder)
    work.release_training()


def twin(work: Workspace) -> None:
    model = work.fit(work.data.take(~work.held_out))
    with replacing(work.path("twin")) as folder:
        model.save(folder)


def evaluate(work: Workspace) -> None:
    evaluated = evaluate_run(work.data, work.held_out, work.twin, work.params)
    with replacing(work.path("evaluation")) as folder:
        evaluated.save(folder)
        write_text(folder / "predictions.txt", _digest(work))
    write_json(work.path("metrics.json"), headline_figures(evaluated.evaluation))
    models = evaluated.evaluation.models
    curves = {name: {point.depth: point.uplift.estimate for point in models[name].curve} for name in models}
    write_text(work.path("curves.csv"), pd.DataFrame(curves).to_csv(index_label="share"))


def proof(work: Workspace) -> None:
    found = gather_proof(work.data, work.evaluated, work.fit, work.params)
    write_text(work.path("proof.json"), found.model_dump_json(indent=2))


STEPS: dict[str, Callable[[Workspace], None]] = {
    "inputs": lambda work: link_inputs(work.project),
    "snapshot": lambda work: take_snapshot(work.project),
    **{step.__name__: step for step in (ingest, validate, assumptions, propensity, overlap, outcomes)},
    **{f"train@{name}": partial(train, name) for name in LEARNERS},
    **{step.__name__: step for step in (stack, twin, evaluate, proof)},
}


def run_step(work: Workspace, name: str) -> None:
    if name not in STEPS:
        raise InputError(f"There is no stage {name!r}. The stages are {listing(STEPS)}.")
    STEPS[name](work)


def _save(work: Workspace, name: str, fitted: object) -> None:
    with replacing(work.path(name)) as folder:
        storage.save(fitted, folder)


def _conclude(work: Workspace, stage: str, findings: Sequence[Finding]) -> None:
    write_text(work.path(stage) / "findings.json", FINDINGS.dump_json(list(findings), indent=2).decode())
    if failed := [finding for finding in findings if finding.status == "fail"]:
        raise BlockedError("\n\n".join(f"Blocked: {finding}" for finding in failed))


def _digest(work: Workspace) -> str:
    """Equal for two runs exactly when they have the same rows, and their models predict the same for them."""
    order = np.argsort(work.data.row_hashes)
    frame = work.data.frame.iloc[order[:_DIGEST_ROWS]]
    digest = hashlib.sha256(work.data.row_hashes[order].tobytes())
    for model in (work.model, work.twin):
        estimates = model.estimate(frame, today=_ANY_DAY)
        digest.update(
            b"".join(part.tobytes() for part in (estimates.uplift, estimates.baseline, estimates.supported))
        )
        digest.update(b"" if estimates.rises is None else estimates.rises.tobytes())
    return digest.hexdigest()


def _edges(work: Workspace) -> pd.DataFrame | None:
    reading = work.params.data
    tables = [
        read_table(file, dict.fromkeys(read_header(file, reading)[:2], "text"), reading)
        for file in tables_in(work.path("snapshot") / EDGES)
    ]
    return pd.concat(tables, ignore_index=True) if tables else None
