"""data.leakage: a feature that gives the outcome away was measured with it, or after it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from liftgate.checks.balance import arms_differ
from liftgate.checks.randomization import FAIL_LEVEL, Floats, sums_by
from liftgate.checks.results import Row, first_few, passed, untestable, when_measured
from liftgate.checks.survey import Survey, Tally
from liftgate.errors import listing
from liftgate.findings import Finding

NAME = "data.leakage"
# Of the outcome's rank variance. Nothing known beforehand foretells who buys so well, but last month's amount
# may explain 99% of this month's, so there only a copy, which explains all, is beyond doubt.
FAIL_SHARE, FAIL_SHARE_OF_AMOUNT, WARN_SHARE = 0.98, 0.995, 0.8
MIN_EXCEPTIONS = 30  # none where so many were due has a probability of exp(−30), whatever was searched
_ABRUPT = 0.75  # exceptions beside a pure range, as a share of their overall rate: a step, not a slope
_STEP_EXCEPTIONS = 15  # due in a pure range's outer bin at its neighbour's rate; a smooth slope gives a few
_NEARLY_ALL = 0.8  # of the rows with an outcome: a range that holds so many of them is that outcome

Verdict = Literal["fail", "question", "warn"]
_WORST_FIRST: tuple[Verdict, ...] = ("fail", "question", "warn")


@dataclass(frozen=True)
class _Sign:
    verdict: Verdict
    feature: Tally
    sentence: str


def check_leakage(survey: Survey) -> Finding:
    """A plain leak fails. What an honest feature could do too is a question, if the data cannot tell."""
    data = survey.data
    if not survey.features or np.count_nonzero(survey.outcome_rows) < 2:
        return untestable(NAME, "It takes a feature, and an outcome that varies.")
    shares = {feature.name: _explained(survey, feature) for feature in survey.features}
    signs, confirmed = [], []
    for feature in survey.features:
        found = [*_explains_too_much(survey, feature, shares[feature.name]), *_pure_ranges(survey, feature)]
        if found and feature.source in data.roles.before_treatment:
            confirmed.append(feature.source)
        elif found:
            signs.append(min(found, key=_severity))
    if not signs:
        known = f" {listing(confirmed)} came before the treatment, as you confirmed." * bool(confirmed)
        strongest = f"The strongest explains {max(shares.values()):.0%} of its rank variance."
        return passed(NAME, f"No feature gives the outcome away. {strongest}{known}")
    signs.sort(key=_severity)
    table: list[Row] = [
        {
            "feature": sign.feature.name,
            "status": sign.verdict,
            "explained": round(shares[sign.feature.name], 4),
        }
        for sign in signs
    ]
    worst = signs[0].verdict
    shown = [sign for sign in signs if sign.verdict != "warn"] or signs
    names = [sign.feature.source for sign in shown]
    together = " So many at once suggest features that were exported after the campaign." * (len(names) > 2)
    why = (
        "That is how a strong but honest predictor looks."
        if worst == "warn"
        else "A feature measured with the outcome hides the effect, and is unknown when you choose whom to "
        f"treat.{together}"
    )
    return Finding(
        name=NAME,
        status="fail" if worst == "fail" else "warn",
        waits=worst == "question",
        message=(
            f"The outcome {data.roles.outcome!r} {'is' if worst == 'fail' else 'may be'} given away by "
            f"{listing(names)}.\n{first_few([sign.sentence for sign in shown], 3)}\n{why}"
        ),
        remedy=when_measured(data, names),
        table=tuple(table),
    )


def _severity(sign: _Sign) -> int:
    return _WORST_FIRST.index(sign.verdict)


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
    sentence = f"{feature.name!r} alone explains {share:.1%} of its rank variance"
    if _misses_the_effect(survey, feature):
        return [_Sign("warn", feature, f"{sentence}. But it misses the effect, as an earlier measure would.")]
    limit = FAIL_SHARE if 2 * survey.outcome_rows.max() >= len(survey.data) else FAIL_SHARE_OF_AMOUNT
    if share < limit:
        return [_Sign("question", feature, f"{sentence}; the limit is {WARN_SHARE:.0%}.")]
    return [_Sign("fail", feature, f"{sentence}; the limit is {limit:.1%}.")]


def _misses_the_effect(survey: Survey, feature: Tally) -> bool:
    """A noisy copy of the outcome holds the treatment's effect too: given the outcome, its arms are alike."""
    w, rows = survey.data.w, np.maximum(feature.by_arm.sum(axis=0), 1)
    ranks = survey.outcome_ranks.take(survey.outcome.codes)
    foretold = (feature.by_outcome @ survey.outcome_ranks / np.maximum(feature.rows, 1)).take(
        feature.bins.codes
    )
    noise = foretold - ranks * (foretold @ ranks / (ranks @ ranks))
    whole, left, unlike = (
        _squares_between(sums_by(w, v, len(rows)), rows) for v in (ranks, ranks - foretold, noise)
    )
    # Half of the effect must be left, since a smaller part could be an artefact of the bins.
    return bool(4 * left > whole and chdtrc(len(rows) - 1, unlike / max(noise.var(), 1e-9)) < FAIL_LEVEL)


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
        step = abrupt or _due_at_the_edge(feature, first, last, outcome) >= _STEP_EXCEPTIONS
        uncommon = overall[outcome] > overall.min()
        if (step or uncommon) and np.ptp(survey.data.y[survey.outcome.codes == outcome]) == 0:
            sentence = (
                f"All {rows:,.0f} rows where {feature.name!r} is {survey.describe(feature, first, last)} "
                f"have the same outcome, where {rows * overall[outcome]:,.0f} exceptions were expected; "
                f"the limit is {MIN_EXCEPTIONS}."
            )
            if abrupt and uncommon and (proof := _proof_of_leak(survey, feature, first, last, outcome)):
                return [_Sign("fail", feature, f"{sentence} {proof}")]
            signs.append(_Sign("question" if step else "warn", feature, sentence))
    return signs


def _proof_of_leak(survey: Survey, feature: Tally, first: int, last: int, outcome: int) -> str | None:
    """What sets a pure range apart from an honest certainty, such as customers who had given notice."""
    inside = (feature.bins.codes >= first) & (feature.bins.codes <= last)
    if inside.sum() >= _NEARLY_ALL * survey.outcome_rows[outcome]:
        return "They are all, or nearly all, of the rows with that outcome."
    if survey.data.randomized and arms_differ(survey.assignment, inside.astype(np.float64)):
        return "The treatment changes how many they are."
    if feature.bins.ordered:
        values = survey.values(feature.column)
        if len(np.unique(values[inside])) > 2 and len(np.unique(values[~inside])) == 1:
            return "It is an amount that only rows with that outcome have."
    return None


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


def _due_at_the_edge(feature: Tally, first: int, last: int, outcome: int) -> float:
    """Exceptions due in a range's outer bin at the next bin's rate: many, if a count holds the outcome."""
    filled = np.flatnonzero(feature.rows[:-1])
    edges = ((first, filled[filled < first][-1:]), (last, filled[filled > last][:1]))
    rates = 1 - feature.by_outcome[:, outcome] / np.maximum(feature.rows, 1)
    return max(float(feature.rows[edge] * rates[beside].sum()) for edge, beside in edges)


def _exceptions_beside(feature: Tally, first: int, last: int, outcome: int) -> float:
    """The highest rate of other outcomes within two bins of a range. A level has no neighbours to tell by."""
    filled = np.flatnonzero(feature.rows[:-1])
    beside = np.concatenate([filled[filled < first][-2:], filled[filled > last][:2]])
    if not feature.bins.ordered or first == feature.bins.size - 1 or not len(beside):
        return 1.0
    return float((1 - feature.by_outcome[beside, outcome] / feature.rows[beside]).max())
