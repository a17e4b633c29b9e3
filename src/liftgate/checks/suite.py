"""The checks by stage of the flow. None of them fits a model."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.checks.balance import check_randomized_balance, check_weighted_balance, measure_imbalance
from liftgate.checks.carryover import check_carryover
from liftgate.checks.interference import check_interference
from liftgate.checks.leakage import check_leakage
from liftgate.checks.positivity import check_propensities, check_segments
from liftgate.checks.randomization import Floats
from liftgate.checks.ratio import check_ratio
from liftgate.checks.results import with_waivers
from liftgate.checks.simpson import check_simpson
from liftgate.checks.survey import Survey
from liftgate.checks.sutva import check_units, check_versions
from liftgate.checks.tails import check_tails
from liftgate.experiment.design import comparable
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams


def check_data(data: Experiment, params: ChecksParams) -> list[Finding]:
    """Whether the table is fit to use. The later stages need this one to have passed."""
    from liftgate.checks.table import check_table  # Great Expectations takes seconds to import

    return with_waivers(check_table(data, params), params)


def check_assumptions(
    data: Experiment,
    params: ChecksParams,
    edges: pd.DataFrame | None = None,
    quarantined: int = 0,
    survey: Survey | None = None,
) -> list[Finding]:
    """The checks that need no propensity model. `quarantined` counts the rows already set aside."""
    survey = survey or Survey(data)
    imbalances = measure_imbalance(survey)
    findings = [
        check_units(data, params, quarantined),
        check_versions(data),
        check_leakage(survey),
        check_tails(data),
        check_interference(survey, edges),
        check_carryover(data),
        check_ratio(data),
    ]
    if data.randomized:
        findings += [check_randomized_balance(survey, imbalances), check_segments(survey)]
    return with_waivers([*findings, check_simpson(survey, imbalances)], params)


def check_weights(survey: Survey, propensity: Floats, possible: NDArray[np.bool_]) -> list[Finding]:
    """The checks of the propensities, which are rows × arms, out of fold and unclipped."""
    findings = [check_propensities(survey.data, propensity, possible)]
    if not survey.data.randomized:
        # Segments wait until now, so that one feature's gap never hides a wider lack of overlap.
        findings += [check_segments(survey), check_weighted_balance(survey, propensity, comparable(possible))]
    return findings
