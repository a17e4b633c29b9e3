"""What every fit and evaluation checks, since a result that fails it looks fine and is wrong."""

import warnings

from liftgate.checks.balance import DOUBT_LEVEL, check_randomized_balance, measure_imbalance
from liftgate.checks.leakage import check_leakage
from liftgate.checks.survey import Survey
from liftgate.errors import BlockedError
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.experiment import Experiment
from liftgate.params.checks import ChecksParams

_IN_PYTHON = (
    "From Python, give Experiment exclude=[...], before_treatment=[...] or design=..., or give fit "
    "waive={check: reason}."
)


def refuse_unsafe(
    data: Experiment, params: ChecksParams | None = None, encoder: Encoder | None = None
) -> None:
    """Raise BlockedError for a leak or an imbalance between randomised arms, and warn of a question."""
    waived = params.waive if params else {}
    survey, findings = Survey(data, encoder), []
    if "data.leakage" not in waived:
        findings.append(check_leakage(survey))
    if data.randomized and "assignment.balance" not in waived:
        imbalances = measure_imbalance(survey)
        if imbalances and imbalances[0].p < DOUBT_LEVEL:
            findings.append(check_randomized_balance(survey, imbalances))
    if failed := [finding for finding in findings if finding.status == "fail"]:
        raise BlockedError("\n\n".join([*(f"Blocked by {f.name}: {f}" for f in failed), _IN_PYTHON]))
    for finding in (finding for finding in findings if finding.waits):
        warnings.warn(f"{finding.name} needs your answer: {finding}\n{_IN_PYTHON}", stacklevel=3)
