"""What to adjust for: nothing that was measured after the treatment, and whatever decided it."""

from collections.abc import Mapping

import numpy as np

from liftgate.checks.balance import (
    BEYOND_LUCK,
    Balance,
    Imbalance,
    check_randomized_balance,
    measure_imbalance,
)
from liftgate.checks.leakage import check_leakage
from liftgate.checks.survey import Survey
from liftgate.errors import BlockedError, listing
from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import Contrast, Floats
from liftgate.evaluation.sample import EvaluationSample
from liftgate.experiment.experiment import Experiment
from liftgate.params.data import Feature

LIKELY = 1e-3


def with_safe_features(data: Experiment) -> tuple[Experiment, list[str]]:
    """In a trial, features only narrow the intervals, so one that gives the outcome away can be dropped.

    Unbalanced arms are refused: the data cannot say whether the feature came later or drove the assignment.
    """
    notices = _periods_notice(data)
    if not data.features:
        blind = not (data.randomized or data.roles.propensity or data.strata.any())
        notices += ["There are no features to adjust for, so the arms may differ in unseen ways."] * blind
        return data, notices
    survey = Survey(data)
    if (leakage := check_leakage(survey)).status == "fail":
        if not data.randomized:
            raise BlockedError(f"Blocked by {leakage.name}: {leakage.message}\nExclude it (--exclude).")
        names = {row["feature"] for row in leakage.table if row["status"] == "fail"}
        leaks = sorted({feature.source for feature in survey.features if feature.name in names})
        notices.append(f"Not adjusted for {listing(leaks)}, which must have been measured with the outcome.")
        data = data.with_features(feature for feature in data.features if feature.name not in leaks)
        survey.features = [feature for feature in survey.features if feature.source not in leaks]
    elif leakage.waits:
        notices.append(f"Warning: {leakage}")
    imbalances = measure_imbalance(survey) if data.randomized else []
    balance = Balance.of(survey, imbalances)
    if balance.failed:
        finding = check_randomized_balance(survey, imbalances)
        if balance.failed[0].p < BEYOND_LUCK:  # chance alone must never stop an evaluation
            raise BlockedError(f"Blocked by {finding.name}: {finding}")
        notices.append(f"Warning: {finding}")
    data, doubts = _without(data, [*balance.failed, *balance.doubtful])
    return data, notices + doubts


def without_doubtful_features(data: Experiment) -> tuple[Experiment, list[str]]:
    """For a table that passed the checks: leave out the features that assignment.balance asks about."""
    if not (data.randomized and data.features):
        return data, []
    survey = Survey(data)
    return _without(data, Balance.of(survey, measure_imbalance(survey)).doubtful)


def _without(data: Experiment, doubtful: list[Imbalance]) -> tuple[Experiment, list[str]]:
    if not (names := sorted({item.feature.source for item in doubtful})):
        return data, []
    notice = (
        f"Not adjusted for {listing(names)}: the arms differ in it, so the treatment may have changed it. "
        "If it was measured before the treatment, name it in before_treatment."
    )
    return data.with_features(item for item in data.features if item.name not in names), [notice]


def _periods_notice(data: Experiment) -> list[str]:
    known = (data.roles.date, *data.roles.before_treatment)
    if not (unnamed := [name for name in data.design.cut_by if name not in known]):
        return []
    return [
        f"Who was treated goes with {listing(unnamed)}, which is no feature, so arms are compared within "
        "ranges of it. If it measures something, make it a feature; if it came after the treatment, "
        "exclude it."
    ]


def adjusted_for_scores(
    data: Experiment, sample: EvaluationSample, contestants: Mapping[str, Estimates]
) -> Experiment | None:
    """The experiment with those scores as features that foretell the arm; None if none does.

    A campaign that was targeted by a score, and judged as if it were not, shows that score a false gain.
    """
    known = data.randomized or data.roles.propensity is not None
    scores = {name: estimates.uplift.max(axis=1) for name, estimates in contestants.items()}
    level = BEYOND_LUCK if known else LIKELY
    steering = [name for name, score in scores.items() if _foretells_arm(sample, score[sample.rows], level)]
    if not steering:
        return None
    if known:
        raise BlockedError(
            f"Blocked by assignment.balance: the arms differ in {listing(steering)} far more than chance "
            "allows, so the campaign was targeted, or the scores were made after the treatment.\n"
            "Give the chances of treatment (--propensity), or say that they are unknown (--observational)."
        )
    added = {f"liftgate score {name}": scores[name] for name in steering}
    features = (*data.features, *(Feature(name=name, type="number") for name in added))
    return data.with_features(features, columns=added)


def _foretells_arm(sample: EvaluationSample, score: Floats, level: float) -> bool:
    """Whether any arm is commoner than its propensity says on one side of the median score."""
    robust, side = sample.robust, np.sign(score - np.median(score))
    side -= side.mean()
    surprises = (side * ((robust.w == arm) - robust.propensity[arm]) for arm in robust.treatments)
    measured = (robust.measure(Contrast({}, surprise)) for surprise in surprises)
    return any(each.above(level / 2) or each.below(level / 2) for each in measured)
