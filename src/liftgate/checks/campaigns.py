"""data.campaigns: each campaign against the others, so that a bad export never passes for a change.

An odd campaign is held: its rows are set aside, and neither train nor judge anything.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from math import log, sqrt

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import Codes, Floats, cross_count, pairs, sums_by
from liftgate.checks.ratio import planned_split
from liftgate.checks.relations import Prediction, Relations
from liftgate.checks.results import Row, first_few, passed, quoted, untestable
from liftgate.checks.ripeness import shortfall, unripe_stretch
from liftgate.checks.survey import Survey
from liftgate.experiment.clock import MOST_CAMPAIGNS
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding
from liftgate.params.checks import ChecksParams

NAME = "data.campaigns"
Mask = NDArray[np.bool_]

_LEVEL = 0.005  # for all campaigns together, even if each came in a low season
_LOW_SEASON = 1 / 2  # of the usual rate of events, or of the usual strength of a relation
_FAR_TOO_FEW = 1 / 5  # of the lowest sound campaign's rate; squared if only one campaign says what is usual
_GONE = 1 / 4  # of a relation's usual strength; with less left, a campaign sides against the past
_CLEAR, _LIKELY = 4.0, 2.4  # standard errors: one-sided levels of 0.003% and 0.8%
_SECOND = 1 / 3  # of an odd campaign's information; less may be the tail of the same export
_SAME_SPLIT = 0.02  # teams round their splits, and lose a few rows
_VOUCHED = 2.5  # log-likelihood ratio, 12 to 1, at which the outcomes vouch for the arms' labels


@dataclass(frozen=True)
class Review:
    finding: Finding
    held: Mask  # by row
    rest: Survey  # of the other rows, for the other checks


@dataclass(frozen=True)
class _Doubt:
    cause: str
    seen: str  # follows the campaign's name


@dataclass
class _Campaigns:
    """In order of time, with the doubts found so far."""

    codes: Codes
    names: tuple[str, ...]
    rows_per_draw: Floats  # by campaign: a cluster's rows may all say the same, so they count as one
    doubts: dict[int, _Doubt] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def sound(self) -> Mask:
        return ~np.isin(np.arange(len(self)), list(self.doubts))

    @property
    def surprise(self) -> float:
        """The negative log of the level for one campaign."""
        return log(len(self) / _LEVEL)


def review_campaigns(survey: Survey, params: ChecksParams) -> Review:
    """Test ripeness, events, the split and the direction of the effect. It depends on the table alone."""
    data = survey.data
    nothing = np.zeros(len(data), dtype=bool)
    codes, names = data.clock.in_sequence()
    if np.count_nonzero(np.bincount(codes)) < 2:
        return Review(
            untestable(NAME, "There is one campaign, and none to compare it with."), nothing, survey
        )
    if len(names) > MOST_CAMPAIGNS:
        reason = f"There are over {MOST_CAMPAIGNS} campaigns, and no date by which to group them."
        return Review(untestable(NAME, reason), nothing, survey)
    campaigns = _Campaigns(codes, names, _rows_per_draw(data, codes, len(names)))
    campaigns.doubts.update(_without_events(data, campaigns))
    unripe, age = unripe_stretch(data, campaigns.sound[codes], float(campaigns.rows_per_draw.max()))
    campaigns.doubts.update(_short_of_events(data, campaigns, campaigns.sound[codes] & ~unripe))
    ripe = campaigns.sound[codes] & ~unripe
    relations = Relations.of(survey, codes, campaigns.rows_per_draw, ripe)
    campaigns.doubts.update(
        _unrelated(campaigns, relations, np.bincount(codes, data.design.targeted, len(names)) > 0)
    )
    if data.randomized:  # otherwise the split and the raw effect follow whoever chose the arms
        campaigns.doubts.update(_swapped(data, campaigns, relations))
        campaigns.doubts.update(_mirrored(campaigns, relations))
    held = unripe | ~campaigns.sound[codes]
    if not held.any() or held.all():  # if all are odd, the plan is wrong, which assignment.ratio reports
        return Review(
            passed(NAME, f"None of the {len(names):,} campaigns is at odds with the others."), nothing, survey
        )
    finding = _finding(data, campaigns, unripe, age, params.waive.get(NAME))
    if finding.waived:
        return Review(finding, nothing, survey)
    return Review(finding, held, Survey(data.without(held)))


def _finding(data: Experiment, campaigns: _Campaigns, unripe: Mask, age: int, waived: str | None) -> Finding:
    doubts = dict(campaigns.doubts)
    youth = _Doubt("ripeness", f"has outcomes that are not final: they fall off over the last {age} days.")
    doubts = dict.fromkeys(np.unique(campaigns.codes[unripe]).tolist(), youth) | doubts
    held = np.bincount(campaigns.codes[unripe | ~campaigns.sound[campaigns.codes]])
    table: list[Row] = []
    sentences = []
    for code, doubt in sorted(doubts.items(), reverse=True):
        name = quoted(campaigns.names[code], campaigns.codes == code)
        sentences.append(f"Campaign {name} {doubt.seen}")
        table.append({"campaign": name.strip("'"), "cause": doubt.cause, "rows": int(held[code])})
    fate = "are used, since the check is waived" if waived else "are held: they train and judge nothing"
    remedy = "Export these rows again" + (
        f", or set data.outcome_window_days to {age} or more" if unripe.any() else ""
    )
    if any(doubt.cause == "split" for doubt in doubts.values()):
        remedy += ". If the split was changed on purpose, give it by campaign in data.allocation"
    return Finding(
        name=NAME,
        status="warn",
        message=f"{first_few(sentences)}\nThese {held.sum():,.0f} of {len(data):,} rows {fate}.",
        remedy=f"{remedy}. If they are right as they are, waive {NAME} in checks.waive.",
        waived=waived,
        table=tuple(table),
    )


def _rows_per_draw(data: Experiment, codes: Codes, count: int) -> Floats:
    """The size of the average row's cluster, which is the largest design effect that it can have."""
    if not data.roles.cluster:
        return np.ones(count)
    cells = pairs(data.groups, codes)[0]
    sizes = np.bincount(codes, np.bincount(cells)[cells], count)
    return np.asarray(np.maximum(sizes / np.maximum(np.bincount(codes, minlength=count), 1), 1))


def _without_events(data: Experiment, campaigns: _Campaigns) -> dict[int, _Doubt]:
    """Campaigns with one outcome in every row, where the others' rows would have shown many more."""
    codes, rows = campaigns.codes, np.bincount(campaigns.codes, minlength=len(campaigns))
    some = np.zeros(len(campaigns))
    some[codes] = data.y
    varied = sums_by(codes, 1.0 * (data.y != some[codes]), len(campaigns)) > 0
    doubts = {}
    flat = ~varied & (rows * _LOW_SEASON > campaigns.surprise) & varied.any()
    for value in np.unique(some[flat]):
        usual = np.median(sums_by(codes, 1.0 * (data.y != value), len(rows))[varied] / rows[varied])
        for code in np.flatnonzero(
            flat & (some == value) & (rows * usual * _LOW_SEASON > campaigns.surprise)
        ):
            seen = f"has the same {data.roles.outcome!r} in all {rows[code]:,} rows, as if never filled in."
            doubts[int(code)] = _Doubt("events", seen)
    return doubts


def _short_of_events(data: Experiment, campaigns: _Campaigns, used: Mask) -> dict[int, _Doubt]:
    """Each campaign under the median is set against the lowest above it, so rates may range widely."""
    rows, events = (
        np.bincount(campaigns.codes[of], minlength=len(campaigns)) for of in (used, used & (data.y != 0))
    )
    rates = events / np.maximum(rows, 1)
    order = [int(code) for code in np.argsort(-rates, kind="stable") if rows[code]]
    sound = (len(order) + 1) // 2
    lowest, doubts = rates[order[sound - 1]], {}
    for code in order[sound:] if lowest else ():
        expected = lowest * rows[code]
        far = events[code] < expected * _FAR_TOO_FEW ** (1 if sound > 1 else 2)
        z = shortfall(events[code], expected * _LOW_SEASON) / sqrt(campaigns.rows_per_draw[code])
        if far and z > sqrt(2 * campaigns.surprise):
            seen = (
                f"has far too few events: {data.roles.outcome!r} is other than 0 in {rates[code]:.2%} of its "
                f"rows, against about {lowest:.2%} or more in the others."
            )
            doubts[code] = _Doubt("events", seen)
        else:  # with two events more, so that a small campaign's bad luck does not set the standard
            lowest, sound = min(lowest, (events[code] + 2) / rows[code]), sound + 1
    return doubts


def _unrelated(campaigns: _Campaigns, relations: Relations, targeted: Mask) -> dict[int, _Doubt]:
    """Outcomes that follow neither the earlier campaigns' pattern nor one of their own."""
    seen = "has outcomes that are no longer related to the features, as after a join on the wrong key."
    past, doubts = np.zeros(len(campaigns), dtype=bool), {}
    for code in np.flatnonzero(campaigns.sound).tolist():
        found = relations.outcome(past, code, bool(targeted[code]))
        gone = found.strength < _GONE and found.z_below(1) > _CLEAR and found.z_below(_LOW_SEASON) > _LIKELY
        if gone and relations.own_pattern(code) < _LIKELY:
            doubts[code] = _Doubt("events", seen)
        else:
            past[code] = True
    return doubts


def _swapped(data: Experiment, campaigns: _Campaigns, relations: Relations) -> dict[int, _Doubt]:
    """Two arms with each other's shares, against the plan or else a split that had been steady.

    A team may also turn its split round on purpose, so without a plan the outcomes can clear a campaign.
    """
    counts = cross_count(campaigns.codes, len(campaigns), data.w, len(data.arms))
    draws = counts / campaigns.rows_per_draw[:, None]
    planned = planned_split(data)
    plans = 0 * counts
    if planned is not None:
        plans = np.column_stack([sums_by(campaigns.codes, of_arm, len(campaigns)) for of_arm in planned.T])
    past: list[int] = []
    turned: list[int] = []
    doubts = {}
    for code in np.flatnonzero(campaigns.sound & counts.any(axis=1)).tolist():
        has_plan = plans[code].sum() > counts[code].sum() / 2
        steady = len(past) > 1 and _distance(draws[past[-1]], draws[past[-2]]) < _CLEAR
        usual = plans[code] if has_plan else draws[past[-2:]].sum(axis=0)
        swap = next(_swaps(draws[code], usual), None) if has_plan or steady else None
        if swap is None:
            past, turned = [*past, code], []
            continue
        first, second = (data.arms[arm] for arm in swap)
        share, due = (part[swap[0]] / part.sum() for part in (counts[code], usual))
        seen = (
            f"seems to have the arms {first!r} and {second!r} swapped: {first!r} has {share:.0%} of its "
            f"rows, against {due:.0%} {'in the plan' if has_plan else 'before'}."
        )
        doubts[code] = _Doubt("split", seen)
        if not has_plan:
            turned.append(code)
            if relations.effect(np.isin(np.arange(len(campaigns)), past), turned).against_mirror > _VOUCHED:
                doubts = {code: doubt for code, doubt in doubts.items() if code not in turned}
                past, turned = [*past, *turned], []
    return doubts


def _swaps(counts: Floats, usual: Floats) -> Iterator[tuple[int, int]]:
    """The pairs of arms, both used then and now, whose exchange would mend a clear mismatch."""
    if _distance(counts, usual) > _CLEAR:
        for first, second in combinations(np.flatnonzero(counts * usual).tolist(), 2):
            mended = counts.copy()
            mended[[first, second]] = counts[[second, first]]
            if _distance(mended, usual) < _LIKELY:
                yield first, second


def _distance(counts: Floats, other: Floats) -> float:
    """The largest gap between two splits' shares, beyond rounding, in standard errors."""
    pooled = (counts + other) / (counts.sum() + other.sum())
    gaps = np.abs(counts / counts.sum() - other / other.sum()) - _SAME_SPLIT
    variance = pooled * (1 - pooled) * (1 / counts.sum() + 1 / other.sum())
    return float((gaps / np.sqrt(np.maximum(variance, 1e-12))).max())


def _mirrored(campaigns: _Campaigns, relations: Relations) -> dict[int, _Doubt]:
    """Campaigns that the earlier ones' effects predict backwards, unless the next sides with them."""
    seen = (
        "is the mirror image of the earlier ones: those whom the treatment helped, it harms, as if the arms "
        "were swapped. If the next campaign agrees, both will count as a real change."
    )
    past, odd = np.zeros(len(campaigns), dtype=bool), []
    waiting: list[int] = []  # an odd campaign, and any after it that were too small to take a side
    for code in np.flatnonzero(campaigns.sound).tolist():
        found = relations.effect(past, [*waiting[1:], code])
        if not waiting and _backwards(found):
            odd.append(code)
            waiting = [code]
        elif not waiting:
            past[code] = True
        elif _agrees(found, relations.effect(past, waiting[:1])):
            odd.pop()
            past[:] = False  # a real change, after which the old campaigns predict nothing
            past[[*waiting, code]], waiting = True, []
        elif found.z_below(-1) < -_LIKELY:
            past[[*waiting[1:], code]], waiting = True, []
        else:
            waiting.append(code)
    return dict.fromkeys(odd, _Doubt("mirror", seen))


def _agrees(second: Prediction, first: Prediction) -> bool:
    weighty = second.expected > _SECOND * first.expected
    return weighty and second.strength < _GONE and second.z_below(1) > _LIKELY


def _backwards(found: Prediction) -> bool:
    return found.strength < -_GONE and found.z_below(0) > _LIKELY and found.z_below(1) > _CLEAR
