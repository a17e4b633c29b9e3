"""Positivity: an arm's effect can be learned only for units that could have got both it and the control.

Which rows those are is the design's answer. These checks put it in words, and judge whether enough are left.
"""

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.balance import effective_sizes, own_weights
from liftgate.checks.randomization import Floats, cross_count
from liftgate.checks.results import Row, first_few, passed, quoted, untestable
from liftgate.checks.survey import Survey
from liftgate.errors import listing
from liftgate.experiment.arms import count_arms
from liftgate.experiment.design import campaigns, comparable
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding

Mask = NDArray[np.bool_]

SEGMENTS, OVERLAP = "positivity.segments", "positivity.overlap"
MAX_UNSUPPORTED = 0.2  # of rows: past it, the effects no longer describe the audience that was asked about
MIN_EFFECTIVE_SHARE = 0.2  # of an arm's rows: under it, a few large and uncertain weights decide its mean
_UNEXPLORED = (
    6  # campaigns in a row: the models follow the newest, and half a year of months outweighs a pilot
)
_LISTED = 50  # segments in the finding's table, which the report prints whole
_HISTOGRAM_BINS = 20  # of five points each
_WHY = "No adjustment can compare arms among units that only one of them has (positivity)."


def check_segments(survey: Survey) -> Finding:
    """A level or range of one feature in which an arm never occurs."""
    data, design = survey.data, survey.data.design
    if not data.features:
        return untestable(SEGMENTS, "There are no features to divide the rows by.")
    if not design.segments:
        return passed(SEGMENTS, "Every arm occurs in every level and range where chance says that it should.")
    table: list[Row] = [
        {
            "feature": segment.column.name,
            "segment": survey.describe_segment(segment),
            "arm": data.arms[segment.span.arm],
            "rows": segment.rows,
            "expected": round(segment.expected, 1),
        }
        for segment in design.segments
    ]
    sentences = [
        f"Arm {row['arm']!r} has none of the {row['rows']:,} rows where {row['feature']!r} is "
        f"{row['segment']}; about {row['expected']:,.0f} were expected."
        for row in table
    ]
    share = ((design.planned > 0) & ~design.possible).any(axis=1).mean()
    return Finding(
        name=SEGMENTS,
        status="fail" if share > MAX_UNSUPPORTED else "warn",
        message=(
            f"{first_few(sentences)}\nThat is {share:.1%} of rows; the limit is {MAX_UNSUPPORTED:.0%}. "
            "An effect cannot be learned for units that never get the arm (positivity)."
        ),
        remedy=(
            "Leave such units out of the data, or give some of them that arm in the next campaign. "
            "If the feature was measured after the treatment, exclude it."
        ),
        table=tuple(table[:_LISTED]),
    )


def check_propensities(data: Experiment, propensity: Floats, possible: Mask) -> Finding:
    """Each campaign is judged on its own arms. Both matrices are rows × arms."""
    support, periods = comparable(possible), data.design.periods
    stray = (data.w > 0) & (data.design.planned[np.arange(len(data)), data.w] == 0)
    ran = (count_arms(periods, np.where(stray, -1, data.w), len(data.arms)) > 0)[:, 1:]
    left_out = ~support.any(axis=1)
    # A list with a holdback is meant to compare only the chosen, each on its own arm.
    lacking = np.asarray(left_out | (ran[periods] & ~support).any(axis=1)) & ~data.design.targeted
    # Declared to have had no chance of a treatment, as opt-outs have: they are no part of the audience.
    opted_out = data.design.declared & (data.design.planned[:, 0] > 1 - 1e-9) & (data.w == 0)
    audience = max(len(data) - int(opted_out.sum()), 1)
    weights = own_weights(data, propensity, support)
    kept = np.bincount(data.w[weights > 0], minlength=len(data.arms))
    shares = effective_sizes(data, weights) / np.maximum(kept, 1)
    thinnest, table = int(shares.argmin()), tuple(_histogram(data, propensity))
    worth = (
        f"After weighting, arm {data.arms[thinnest]!r} is worth {shares[thinnest]:.0%} of its "
        f"{kept[thinnest]:,} rows"
    )
    counted = (
        f"{lacking.sum():,} of {len(data):,} rows ({lacking.mean():.1%}) lack overlap: they "
        f"{_cause(data, possible, lacking, ran)}. The limit is {MAX_UNSUPPORTED:.0%}"
        + (f", not counting the {opted_out.sum():,} that were declared so." if opted_out.any() else ".")
        + _one_armed_campaigns(data, left_out & ~opted_out)
    )
    remedy = (
        "Keep only the rows, strata and campaigns in which the control and a treatment were both possible."
        if data.randomized
        else "Exclude features that were measured after the treatment, keep to the units that could have got "
        "any arm, or run a randomised experiment."
    )
    # A trial may keep one of several treatments from many units, and is sound for the others.
    if ((left_out if data.randomized else lacking) & ~opted_out).sum() > MAX_UNSUPPORTED * audience:
        return Finding(name=OVERLAP, status="fail", message=f"{counted}\n{_WHY}", remedy=remedy, table=table)
    if not kept.all():
        message = f"Arm {data.arms[kept.argmin()]!r} never ran beside the control.\n{_WHY}"
        return Finding(name=OVERLAP, status="fail", message=message, remedy=remedy, table=table)
    # Uneven probabilities that are known widen the intervals, as they should. Estimated ones also bias them.
    if shares[thinnest] < MIN_EFFECTIVE_SHARE and not data.randomized:
        message = f"The arms overlap too little. {worth}; the limit is {MIN_EFFECTIVE_SHARE:.0%}.\n{_WHY}"
        return Finding(name=OVERLAP, status="fail", message=message, remedy=remedy, table=table)
    if unexplored := _unexplored(data, support):
        remedy = "Add --explore 0.2 to the next `liftgate score`, or run a new experiment on everyone."
        message = unexplored + f"\n{counted}" * bool(lacking.any())
        return Finding(name=OVERLAP, status="warn", message=message, remedy=remedy, table=table)
    if lacking.any():
        message = f"{counted}\nThey are left out of that arm's effect, which is the one among the other rows."
        return Finding(name=OVERLAP, status="warn", message=message, remedy=remedy, table=table)
    if stray.any():
        worth += f". Rows that got an arm which was not running, and so are not judged: {stray.sum():,}"
    if (targeted := data.design.targeted).any():
        message = (
            f"Campaigns with a holdback add their {(targeted & ~left_out).sum():,} randomised rows, of "
            f"{targeted.sum():,}. Every other row had a chance of every arm of its campaign. {worth}."
        )
        return passed(OVERLAP, message, table)
    if ran.all():
        return passed(OVERLAP, f"Every row had a chance of every arm. {worth}.", table)
    partly = listing(data.arms[1 + place] for place in np.flatnonzero(~ran.all(axis=0)))
    message = (
        f"Every row had a chance of every arm of its campaign. {partly} ran in only some campaigns, and "
        f"each arm is learned and judged where it ran. {worth}."
    )
    return passed(OVERLAP, message, table)


def _unexplored(data: Experiment, support: Mask) -> str:
    """Says so if lists with a holdback are all that is recent, or all that the training window has left."""
    targeted, campaign = data.design.targeted, data.clock.campaign
    recent = campaign > campaign[~targeted].max(initial=-1)
    count = np.count_nonzero(np.bincount(campaign[recent]))
    if count < _UNEXPLORED and not targeted.all():
        return ""
    which = "No campaign here explored" if targeted.all() else f"The last {count} campaigns did not explore"
    unchosen = (~support[recent].any(axis=1)).mean()
    whom = f"the {unchosen:.0%} of units that it passes over" if unchosen else "the arms that it passes over"
    return f"{which}: only the policy's own choices were randomised. It can no longer learn about {whom}."


def _one_armed_campaigns(data: Experiment, left_out: Mask) -> str:
    """A sentence, with a leading space, that names the campaigns in which no row has a comparison."""
    if data.roles.campaign is None or not left_out.any():
        return ""
    campaign, labels = campaigns(data)
    whole = np.flatnonzero(np.bincount(campaign, left_out) == np.maximum(np.bincount(campaign), 1))
    names = ", ".join(quoted(labels[code], campaign == code) for code in whole[:5])
    return f" No row of campaign {names} has both the control and a treatment beside it." * bool(names)


def _cause(data: Experiment, possible: Mask, lacking: Mask, ran: Mask) -> str:
    """Why the `lacking` rows are unsupported, in words that follow "they"."""
    design = data.design
    ran = ran[design.periods[lacking]]
    due = np.column_stack([np.ones(len(ran), dtype=bool), ran | ~ran.any(axis=1, keepdims=True)])
    planned, found = design.planned[lacking] > 0, design.possible[lacking]
    reasons = {
        "had no chance of arm {}": ~planned,
        "lie in a level or range that never got arm {}": planned & ~found,
        "had almost no chance of arm {} (under a twentieth of its share)": found & ~possible[lacking],
    }
    return ", or ".join(
        words.format(" or ".join(repr(data.arms[arm]) for arm in arms))
        for words, cells in reasons.items()
        if len(arms := np.flatnonzero((cells & due).any(axis=0)))
    )


def _histogram(data: Experiment, propensity: Floats) -> list[Row]:
    """For each treatment arm, its propensity among its own rows and among the controls."""
    table: list[Row] = []
    for arm in range(1, len(data.arms)):
        places = np.minimum(propensity[:, arm] * _HISTOGRAM_BINS + 1e-6, _HISTOGRAM_BINS - 1).astype(np.intp)
        counts = cross_count(places, _HISTOGRAM_BINS, data.w, len(data.arms))
        table += [
            {
                "arm": data.arms[arm],
                "low": place / _HISTOGRAM_BINS,
                "high": (place + 1) / _HISTOGRAM_BINS,
                "treated": int(counts[place, arm]),
                "controls": int(counts[place, 0]),
            }
            for place in range(_HISTOGRAM_BINS)
        ]
    return table
