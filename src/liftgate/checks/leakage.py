"""data.leakage: a feature that gives the outcome away was measured with it, or after it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import fdtrc

from liftgate.checks.randomization import FAIL_LEVEL, Floats
from liftgate.checks.results import Row, first_few, passed, untestable
from liftgate.checks.survey import Survey, Tally
from liftgate.errors import listing
from liftgate.findings import Finding

NAME = "data.leakage"
# Of the outcome's rank variance. A binned copy of it explains over 99%, and last month's outcome seldom 80%.
FAIL_SHARE, WARN_SHARE = 0.98, 0.8
MIN_EXCEPTIONS = 30  # none where so many were due has a probability of exp(−30), whatever was searched
_ABRUPT = 0.75  # exceptions beside a pure range, as a share of their overall rate: a step, not a slope
_LEFT_TO_ARMS = 0.05  # of the variance that a feature leaves: less could be an artefact of its bins


@dataclass(frozen=True)
class _Sign:
    status: Literal["warn", "fail"]
    feature: Tally
    sentence: str


def check_leakage(survey: Survey) -> Finding:
    if not survey.features or np.count_nonzero(survey.outcome_rows) < 2:
        return untestable(NAME, "It takes a feature, and an outcome that varies.")
    shares = [_explained(survey, feature) for feature in survey.features]
    signs = []
    for feature, share in zip(survey.features, shares, strict=True):
        found = [*_explains_too_much(survey, feature, share), *_pure_ranges(survey, feature)]
        signs += sorted(found, key=lambda sign: sign.status != "fail")[:1]
    if not signs:
        message = (
            f"No feature gives the outcome away. The strongest explains {max(shares):.0%} of its rank "
            f"variance; the limit is {FAIL_SHARE:.0%}."
        )
        return passed(NAME, message)
    share_of = {feature.name: share for feature, share in zip(survey.features, shares, strict=True)}
    table: list[Row] = [
        {
            "feature": sign.feature.name,
            "status": sign.status,
            "explained": round(share_of[sign.feature.name], 4),
        }
        for sign in signs
    ]
    failures = [sign for sign in signs if sign.status == "fail"]
    shown = failures or signs
    return Finding(
        name=NAME,
        status="fail" if failures else "warn",
        message=(
            f"The outcome {survey.data.roles.outcome!r} {'is' if failures else 'may be'} given away by "
            f"{listing(sign.feature.source for sign in shown)}.\n"
            f"{first_few([sign.sentence for sign in shown], 3)}\n"
            "A feature measured with the outcome hides the effect, and is unknown when you choose whom "
            "to treat."
        ),
        remedy=(
            "Add such features to data.exclude. If one really was known before the treatment, "
            + (f"waive {NAME} in checks.waive." if failures else "there is nothing to do.")
        ),
        table=tuple(table),
    )


def _explained(survey: Survey, feature: Tally) -> float:
    """The share of the outcome's rank variance between the feature's bins, beyond what chance explains."""
    ranks, rows = survey.outcome_ranks, len(survey.data)
    between = _squares_between(feature.by_outcome @ ranks, feature.rows)
    left = 1 - between / (survey.outcome_rows @ np.square(ranks))
    spare = rows - np.count_nonzero(feature.rows)
    return float(np.clip(1 - left * (rows - 1) / spare, 0, 1)) if spare > 5 else 0.0


def _squares_between(sums: Floats, rows: Floats) -> float:
    return float((np.square(sums) / np.maximum(rows, 1)).sum())


def _explains_too_much(survey: Survey, feature: Tally, share: float) -> list[_Sign]:
    if share < WARN_SHARE:
        return []
    sentence = (
        f"{feature.name!r} alone explains {share:.1%} of its rank variance; the limit is {FAIL_SHARE:.0%}"
    )
    if share < FAIL_SHARE:
        return [_Sign("warn", feature, f"{sentence}, with a warning from {WARN_SHARE:.0%}.")]
    if _arms_still_matter(survey, feature):
        return [_Sign("warn", feature, f"{sentence}. But it misses the effect, as an earlier measure would.")]
    return [_Sign("fail", feature, f"{sentence}.")]


def _arms_still_matter(survey: Survey, feature: Tally) -> bool:
    """A copy of the outcome holds the treatment's effect too, and leaves none for the arms to explain."""
    ranks = survey.outcome_ranks.take(survey.outcome.codes)
    sums = survey.by_arm(feature.bins, ranks)
    total = float(ranks @ ranks)
    left = total - _squares_between(sums.sum(axis=1), feature.rows)
    noise = max(total - _squares_between(sums, feature.by_arm), 1e-12)
    cells = np.count_nonzero(feature.by_arm)
    used, spare = cells - np.count_nonzero(feature.rows), len(ranks) - cells
    if min(used, spare) < 1 or left - noise < max(_LEFT_TO_ARMS * left, 1e-6):
        return False
    return bool(fdtrc(used, spare, (left - noise) / used / (noise / spare)) < FAIL_LEVEL)


def _pure_ranges(survey: Survey, feature: Tally) -> list[_Sign]:
    """Levels and ranges in which every row has the same outcome, though many exceptions were expected."""
    overall = 1 - survey.outcome_rows / len(survey.data)
    signs = []
    for first, last, outcome in _pure_runs(feature):
        rows = feature.rows[first : last + 1].sum()
        if rows * overall[outcome] < MIN_EXCEPTIONS:
            continue
        # An honest predictor nears certainty by degrees. A leak gets there in one step.
        abrupt = _exceptions_beside(feature, first, last, outcome) >= _ABRUPT * overall[outcome]
        uncommon = overall[outcome] > overall.min()
        if (abrupt or uncommon) and np.ptp(survey.data.y[survey.outcome.codes == outcome]) == 0:
            sentence = (
                f"All {rows:,.0f} rows where {feature.name!r} is {survey.describe(feature, first, last)} "
                f"have the same outcome, where {rows * overall[outcome]:,.0f} exceptions were expected; "
                f"the limit is {MIN_EXCEPTIONS}."
            )
            signs.append(_Sign("fail" if abrupt and uncommon else "warn", feature, sentence))
            if abrupt and uncommon:
                break
    return signs


def _pure_runs(feature: Tally) -> list[tuple[int, int, int]]:
    """The first bin, the last bin and the outcome's bin of each run with one outcome; the largest first."""
    runs: list[tuple[int, int, int]] = []
    for place in np.flatnonzero(np.count_nonzero(feature.by_outcome, axis=1) == 1).tolist():
        outcome = int(feature.by_outcome[place].argmax())
        in_order = feature.bins.ordered and place < feature.bins.size - 1
        if in_order and runs and runs[-1][2] == outcome and not feature.rows[runs[-1][1] + 1 : place].any():
            runs[-1] = (runs[-1][0], place, outcome)
        else:
            runs.append((place, place, outcome))
    return sorted(runs, key=lambda run: -feature.rows[run[0] : run[1] + 1].sum())[:20]


def _exceptions_beside(feature: Tally, first: int, last: int, outcome: int) -> float:
    """The highest rate of other outcomes within two bins of a range. A level has no neighbours to tell by."""
    filled = np.flatnonzero(feature.rows[:-1])
    beside = np.concatenate([filled[filled < first][-2:], filled[filled > last][:2]])
    if not feature.bins.ordered or first == feature.bins.size - 1 or not len(beside):
        return 1.0
    return float((1 - feature.by_outcome[beside, outcome] / feature.rows[beside]).max())
