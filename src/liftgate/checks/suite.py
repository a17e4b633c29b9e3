"""Every check: all at once from Python, or a stage at a time in the flow."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.assignment import Floats
from liftgate.checks.balance import check_randomized_balance, check_weighted_balance, inverse
from liftgate.checks.drift import Profile, check_drift
from liftgate.checks.imbalance import measure_imbalance
from liftgate.checks.interference import check_interference
from liftgate.checks.leakage import check_leakage
from liftgate.checks.overlap import check_propensities
from liftgate.checks.quarantine import rows_to_quarantine
from liftgate.checks.ratio import check_ratio
from liftgate.checks.results import Findings, untestable, with_waivers
from liftgate.checks.segments import check_segments
from liftgate.checks.simpson import check_simpson
from liftgate.checks.survey import Survey
from liftgate.checks.sutva import check_units, check_versions
from liftgate.data.experiment import Experiment
from liftgate.errors import InputError, listing
from liftgate.findings import Finding
from liftgate.params.checks import CHECK_NAMES, ChecksParams
from liftgate.params.load import parse
from liftgate.params.model import ModelParams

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
    """Run every check. Nothing is raised for a failure: see `.blocked` and `.failed`.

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
    if failed := [finding.name for finding in findings if finding.status == "fail"]:
        skipped = (untestable(name, f"Not run, because {listing(failed)} failed.") for name in _LATER)
        return Findings((*findings, *skipped))
    quarantined = rows_to_quarantine(data, params)
    survey = Survey(data.take(~quarantined) if quarantined.any() else data)
    findings += _assumptions(survey, params, edges, int(quarantined.sum()))
    findings += _overlap(survey, *_propensities(survey.data, seed), params)
    findings.append(check_drift(profile, survey.data.frame))
    return Findings(tuple(sorted(findings, key=lambda finding: CHECK_NAMES.index(finding.name))))


def check_data(data: Experiment, params: ChecksParams) -> list[Finding]:
    """Whether the table is fit to use. The later stages need this one to have passed."""
    from liftgate.checks.table import check_table  # Great Expectations takes seconds to import

    return with_waivers(check_table(data, params), params)


def check_assumptions(
    data: Experiment, params: ChecksParams, edges: pd.DataFrame | None = None, quarantined: int = 0
) -> list[Finding]:
    """The checks that need no propensity model. `quarantined` counts the rows already set aside."""
    return _assumptions(Survey(data), params, edges, quarantined)


def check_overlap(
    data: Experiment, probabilities: Floats, supported: NDArray[np.bool_], params: ChecksParams
) -> list[Finding]:
    """The checks that use the propensities: rows × arms, out of fold and unclipped."""
    return _overlap(Survey(data), probabilities, supported, params)


def _assumptions(
    survey: Survey, params: ChecksParams, edges: pd.DataFrame | None, quarantined: int
) -> list[Finding]:
    data, imbalances = survey.data, measure_imbalance(survey)
    findings = [
        check_units(data, params, quarantined),
        check_versions(data),
        check_leakage(survey),
        check_interference(survey, edges),
        check_ratio(data),
    ]
    if data.randomized:
        findings += [check_randomized_balance(survey, imbalances), check_segments(survey)]
    return with_waivers([*findings, check_simpson(survey, imbalances)], params)


def _overlap(
    survey: Survey, probabilities: Floats, supported: NDArray[np.bool_], params: ChecksParams
) -> list[Finding]:
    from liftgate.checks.sensitivity import check_sensitivity  # loads XGBoost

    data = survey.data
    weights = inverse(probabilities[np.arange(len(data)), data.w]) * supported
    findings = [check_propensities(data, probabilities, supported, weights)]
    if not data.randomized:
        # Segments wait until now, so that one feature's gap never hides a wider lack of overlap.
        findings += [check_segments(survey), check_weighted_balance(survey, weights)]
    return with_waivers([*findings, check_sensitivity(data)], params)


def _propensities(data: Experiment, seed: int) -> tuple[Floats, NDArray[np.bool_]]:
    from liftgate.learners.propensity import fit_propensity
    from liftgate.learners.training import TrainingSet

    propensity = fit_propensity(TrainingSet(data, seed), ModelParams().propensity)
    return propensity.probabilities, propensity.supported
