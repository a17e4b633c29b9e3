"""The two checks that every fit makes, since a model that fails them looks fine and is wrong."""

from liftgate.checks.balance import check_randomized_balance, measure_imbalance, unbalanced
from liftgate.checks.leakage import check_leakage
from liftgate.checks.survey import Survey
from liftgate.errors import BlockedError
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.experiment import Experiment
from liftgate.params.checks import ChecksParams

_IN_PYTHON = "From Python, give Experiment exclude=[...] or design=..., or give fit waive={check: reason}."


def refuse_unsafe(
    data: Experiment, params: ChecksParams | None = None, encoder: Encoder | None = None
) -> None:
    """Raise BlockedError if a feature leaks the outcome, or differs between randomised arms."""
    waived = params.waive if params else {}
    survey, findings = Survey(data, encoder), []
    if "data.leakage" not in waived:
        findings.append(check_leakage(survey))
    if data.randomized and "assignment.balance" not in waived:
        imbalances = measure_imbalance(survey)
        if unbalanced(imbalances):
            findings.append(check_randomized_balance(survey, imbalances))
    if failed := [finding for finding in findings if finding.status == "fail"]:
        raise BlockedError("\n\n".join([*(f"Blocked by {f.name}: {f}" for f in failed), _IN_PYTHON]))
