"""All the checks at once, with the models that those of observational data need."""

from typing import Any

import numpy as np
import pandas as pd

from liftgate.causal.nuisance import cross_fit_nuisance
from liftgate.causal.propensity import Propensity, estimate_propensity
from liftgate.causal.training import TrainingSet
from liftgate.checks import sensitivity
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.drift import Profile, check_drift
from liftgate.checks.results import Findings, untestable, with_waivers
from liftgate.checks.suite import check_assumptions, check_data, check_weights
from liftgate.checks.survey import Survey
from liftgate.checks.sutva import repeats_to_quarantine, rows_to_quarantine
from liftgate.errors import BlockedError, InputError, listing
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.params.checks import CHECK_NAMES, ChecksParams
from liftgate.params.load import parse
from liftgate.params.model import Base

_LATER = CHECK_NAMES[CHECK_NAMES.index("data.leakage") :]


def check(
    data: Experiment,
    params: ChecksParams | None = None,
    *,
    edges: pd.DataFrame | None = None,
    profile: Profile | None = None,
    seed: int = 0,
    **options: Any,
) -> Findings:
    """Run every check. Nothing is raised for a failure: see `.blocked`, `.failed` and `.questions`.

    `options` are the keys under `checks` in params.yaml, such as `waive={name: reason}`. `edges` has the ids
    of linked units in its first two columns, and `profile` is a model's `.profile`, for drift.
    """
    if not isinstance(data, Experiment):
        raise InputError(
            "check needs the columns' roles: pass Experiment(frame, treatment=..., outcome=...)."
        )
    params = parse(ChecksParams, {**(params.model_dump() if params else {}), **options}, "check")
    if not isinstance(edges, pd.DataFrame) and (edges is not None or params.edges):
        raise InputError("Pass the edge list as a DataFrame: check(data, edges=frame).")
    findings = check_data(data, params)
    quarantined = rows_to_quarantine(data, params)
    held = np.zeros(len(data), dtype=bool)
    if failed := [finding.name for finding in findings if finding.status == "fail"]:
        findings += [untestable(name, f"Not run, because {listing(failed)} failed.") for name in _LATER]
    else:
        kept = data.take(~quarantined) if quarantined.any() else data
        review = review_campaigns(Survey(kept), params)
        held[~quarantined], kept = review.held, review.rest.data
        repeats = int(repeats_to_quarantine(data, params).sum())
        findings += check_design(kept, params, edges, repeats, seed, review.rest)
        findings += [review.finding, check_drift(profile, kept.frame)]
    return Findings(
        tuple(sorted(findings, key=lambda found: CHECK_NAMES.index(found.name))), quarantined, held
    )


def check_design(
    data: Experiment,
    params: ChecksParams,
    edges: pd.DataFrame | None = None,
    quarantined: int = 0,
    seed: int = 0,
    survey: Survey | None = None,
) -> list[Finding]:
    """The assumptions and the overlap, on one survey of the features. Checking a trial fits no model."""
    survey = survey or Survey(data)
    findings = check_assumptions(data, params, edges, quarantined, survey)
    known = data.randomized
    return findings + check_overlap(
        data, None if known else estimate_propensity(TrainingSet(data, seed), Base()), params, survey
    )


def check_overlap(
    data: Experiment, fitted: Propensity | None, params: ChecksParams, survey: Survey | None = None
) -> list[Finding]:
    """The checks that use the propensities: those `fitted` to these rows, or else the design's own."""
    propensity, possible = (
        (fitted.probabilities, fitted.possible) if fitted else (data.design.propensity, data.design.possible)
    )
    findings = check_weights(survey or Survey(data), propensity, possible)
    return with_waivers([*findings, _check_sensitivity(data)], params)


def _check_sensitivity(data: Experiment) -> Finding:
    if data.randomized:
        return sensitivity.RANDOMIZED
    data = sensitivity.sensitivity_sample(data)
    try:
        nuisance = cross_fit_nuisance(data)
    except BlockedError:
        return sensitivity.NO_OVERLAP
    return sensitivity.check_sensitivity(data, nuisance.propensity, nuisance.means, nuisance.arm_support)
