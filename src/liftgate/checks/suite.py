"""Every check: all at once from Python, or a stage at a time in the flow."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.balance import check_randomized_balance, check_weighted_balance, measure_imbalance
from liftgate.checks.drift import Profile, check_drift
from liftgate.checks.interference import check_interference
from liftgate.checks.leakage import check_leakage
from liftgate.checks.overlap import check_propensities, own_weights
from liftgate.checks.randomization import Floats
from liftgate.checks.ratio import check_ratio
from liftgate.checks.results import Findings, untestable, with_waivers
from liftgate.checks.segments import Gaps, check_segments, find_gaps
from liftgate.checks.sensitivity import check_sensitivity
from liftgate.checks.simpson import check_simpson
from liftgate.checks.survey import Survey
from liftgate.checks.sutva import check_units, check_versions, rows_to_quarantine
from liftgate.errors import InputError, listing
from liftgate.experiment.experiment import Experiment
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
    quarantined = rows_to_quarantine(data, params)
    if failed := [finding.name for finding in findings if finding.status == "fail"]:
        findings += [untestable(name, f"Not run, because {listing(failed)} failed.") for name in _LATER]
    else:
        kept = data.take(~quarantined) if quarantined.any() else data
        findings += check_design(kept, params, edges, int(quarantined.sum()), seed)
        findings.append(check_drift(profile, kept.frame))
    return Findings(tuple(sorted(findings, key=lambda found: CHECK_NAMES.index(found.name))), quarantined)


def check_data(data: Experiment, params: ChecksParams) -> list[Finding]:
    """Whether the table is fit to use. The later stages need this one to have passed."""
    from liftgate.checks.table import check_table  # Great Expectations takes seconds to import

    return with_waivers(check_table(data, params), params)


def check_assumptions(
    data: Experiment, params: ChecksParams, edges: pd.DataFrame | None = None, quarantined: int = 0
) -> list[Finding]:
    """The checks that need no propensity model. `quarantined` counts the rows already set aside."""
    return _Suite(data, params).assumptions(edges, quarantined)


def check_overlap(
    data: Experiment, probabilities: Floats, supported: NDArray[np.bool_], params: ChecksParams
) -> list[Finding]:
    """The checks that use the propensities: rows × arms, out of fold and unclipped."""
    return _Suite(data, params).overlap(probabilities, supported)


def check_design(
    data: Experiment,
    params: ChecksParams,
    edges: pd.DataFrame | None = None,
    quarantined: int = 0,
    seed: int = 0,
) -> list[Finding]:
    """Both of those stages, on one survey of the features."""
    suite = _Suite(data, params)
    return suite.assumptions(edges, quarantined) + suite.overlap(*suite.propensities(seed))


class _Suite:
    """The two stages, and what they share."""

    def __init__(self, data: Experiment, params: ChecksParams) -> None:
        self.data, self.params, self.survey = data, params, Survey(data)

    @cached_property
    def gaps(self) -> Gaps:
        return find_gaps(self.survey)

    def assumptions(self, edges: pd.DataFrame | None, quarantined: int) -> list[Finding]:
        data, survey, imbalances = self.data, self.survey, measure_imbalance(self.survey)
        findings = [
            check_units(data, self.params, quarantined),
            check_versions(data),
            check_leakage(survey),
            check_interference(survey, edges),
            check_ratio(data),
        ]
        if data.randomized:
            findings += [check_randomized_balance(survey, imbalances), check_segments(survey, self.gaps)]
        return with_waivers([*findings, check_simpson(survey, imbalances)], self.params)

    def overlap(self, probabilities: Floats, supported: NDArray[np.bool_]) -> list[Finding]:
        data, survey = self.data, self.survey
        findings = [check_propensities(data, probabilities, supported)]
        if not data.randomized:
            weights = own_weights(data, probabilities, supported)
            # Segments wait until now, so that one feature's gap never hides a wider lack of overlap.
            findings += [check_segments(survey, self.gaps), check_weighted_balance(survey, weights)]
        return with_waivers([*findings, check_sensitivity(data)], self.params)

    def propensities(self, seed: int) -> tuple[Floats, NDArray[np.bool_]]:
        """A trial's are known, so checking one fits no model."""
        data = self.data
        if data.randomized:
            known = [self.survey.assignment.row_chance(arm) for arm in range(len(data.arms))]
            return np.column_stack(known), np.all(known, axis=0) & ~self.gaps.inside

        from liftgate.causal.propensity import fit_propensity  # loads XGBoost
        from liftgate.causal.training import TrainingSet

        propensity = fit_propensity(TrainingSet(data, seed), ModelParams().propensity)
        return propensity.probabilities, propensity.supported
