"""Keeps what was measured after the treatment out of the outcome models, where it would hide the effect."""

import copy

from liftgate.checks.balance import check_randomized_balance
from liftgate.checks.imbalance import measure_imbalance
from liftgate.checks.leakage import check_leakage
from liftgate.checks.survey import Survey
from liftgate.data.experiment import Experiment
from liftgate.errors import BlockedError, listing

BEYOND_DOUBT = 1e-6  # far below the checks' own level: chance alone must never stop an evaluation


def with_safe_features(data: Experiment) -> tuple[Experiment, list[str]]:
    """In a trial, features only narrow the intervals, so one that gives the outcome away can be dropped.

    Unbalanced arms are refused: the data cannot say whether the feature came later or drove the assignment.
    """
    if not data.features:
        return data, []
    survey, notices = Survey(data), []
    if (leakage := check_leakage(survey)).status == "fail":
        if not data.randomized:
            raise BlockedError(f"Blocked by {leakage.name}: {leakage.message}\nExclude it (--exclude).")
        names = {row["feature"] for row in leakage.table if row["status"] == "fail"}
        leaks = sorted({feature.source for feature in survey.features if feature.name in names})
        notices.append(f"Not adjusted for {listing(leaks)}, which must have been measured with the outcome.")
        data = copy.copy(data)
        data.features = tuple(feature for feature in data.features if feature.name not in leaks)
        survey.features = [feature for feature in survey.features if feature.source not in leaks]
    imbalances = measure_imbalance(survey) if data.randomized else []
    if any(item.p < BEYOND_DOUBT for item in imbalances):
        balance = check_randomized_balance(survey, imbalances)
        raise BlockedError(f"Blocked by {balance.name}: {balance}")
    return data, notices
