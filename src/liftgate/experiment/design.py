"""How arms were assigned: each row's propensity of each arm, and the arms for which it is supported.

It is worked out once, on the whole table. The checks, the model and the evaluation all ask it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.experiment.arms import count_arms, propensity_columns
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.periods import find_periods
from liftgate.experiment.segments import Segment, find_segments
from liftgate.io.values import label_codes
from liftgate.params.data import Feature

Codes = NDArray[np.intp]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Of an arm's share. Under it, one row would weigh as much as twenty, on the word of a fitted model.
OVERLAP_FLOOR = 1 / 20
# Rows. In a smaller stratum, such as a matched pair, one unit's arm says much about the others'.
SMALL_STRATUM = 20
# Rows. Fewer, at a sliver of their arm's usual share, are late or test sends, and no trial of that arm.
_STRAY_ROWS = 20

_FLAG_VALUES = 20  # at most, in a feature that says who may be treated


@dataclass(frozen=True, eq=False)
class Design:
    """Its arrays follow the experiment's rows, and its matrices are rows × arms, the control first."""

    periods: Codes  # campaigns, cut wherever the split changed within one
    strata: Codes  # periods × the declared strata, numbered from 0
    in_block: Mask  # the row's stratum is small
    declared: Mask  # the row's campaign gives its probabilities
    targeted: Mask  # the row's campaign was a policy's list with a holdback, and so explored nothing
    planned: Floats  # those probabilities, else the arms' shares of the row's stratum
    propensity: Floats  # as planned, but 0 in a segment that lacks the arm
    possible: Mask  # the propensity is above 0, and above the floor where it is estimated
    segments: tuple[Segment, ...]  # of the whole table
    cut_by: tuple[str, ...]  # the columns along which a campaign's split changed
    offered: tuple[str, ...]  # the treatment arms that ran in the newest campaign

    @classmethod
    def of(cls, data: Experiment) -> Self:
        campaign = campaigns(data)[0]
        blocks = _compact(campaign)
        for name in data.roles.strata:
            blocks = _crossed(blocks, label_codes(data.frame[name])[0] + 1)
        in_block = (np.bincount(blocks) < SMALL_STRATUM)[blocks] & bool(data.roles.strata)
        declared = _declared_rows(data, campaign)
        cuts, cut_by = find_periods(data, campaign, blocks, ~declared & ~in_block & (data.w >= 0))
        strata = _crossed(blocks, cuts)
        planned = propensity = _probabilities(data, strata, declared)
        segments, lacking = find_segments(data, planned)
        if segments:
            # The other arms took the missing one's place there, so the shares are counted again.
            cells = strata
            for arm_is_lacking in lacking.T:
                cells = _crossed(cells, arm_is_lacking.astype(np.intp))
            propensity = _without(_probabilities(data, cells, declared), lacking)
        targeted = _targeted_rows(data, campaign, declared)
        ran = planned[data.clock.current, 1:].sum(axis=0) > 0
        if targeted[data.clock.current].any():  # an arm that a policy chose for nobody is still on offer
            ran |= planned[_since_last_trial(data, targeted), 1:].sum(axis=0) > 0
        offered = tuple(arm for arm, on in zip(data.arms[1:], ran, strict=True) if on) or data.arms[1:]
        periods = _crossed(_compact(campaign), cuts)
        return cls(
            periods,
            strata,
            in_block,
            declared,
            targeted,
            planned,
            propensity,
            propensity > 0,
            segments,
            cut_by,
            offered,
        )

    def take(self, rows: Mask | Codes) -> Self:
        """Some of the rows, with the propensities that they have in the whole table."""
        places = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows
        planned = self.planned.take(places, axis=0)
        return replace(
            self,
            periods=_compact(self.periods[places]),
            strata=_compact(self.strata[places]),
            in_block=self.in_block[places],
            declared=self.declared[places],
            targeted=self.targeted[places],
            planned=planned,
            propensity=planned if self.propensity is self.planned else self.propensity.take(places, axis=0),
            possible=self.possible.take(places, axis=0),
        )

    def with_estimates(self, estimates: Floats, shares: Floats) -> Self:
        """For observational data: fitted propensities wherever none are declared.

        A model smooths over strata and segments that never got an arm, so their zeros are kept.
        """
        declared = self.declared[:, None]
        propensity = np.where(declared, self.propensity, _without(estimates, ~self.possible))
        possible = self.possible & (declared | above_floor(propensity, shares))
        return replace(self, propensity=propensity, possible=possible)

    def rests_on(self, features: Iterable[Feature]) -> bool:
        """Whether all of its segments are those of these features."""
        return {segment.column.source for segment in self.segments} <= {item.name for item in features}

    @cached_property
    def arm_support(self) -> Mask:
        """Rows × treatment arms: both that arm and the control were possible."""
        return comparable(self.possible)

    @cached_property
    def supported(self) -> Mask:
        """Some treatment is supported."""
        return np.asarray(self.arm_support.any(axis=1))

    @property
    def ran(self) -> Mask:
        """Rows × treatment arms: the plan allowed both that arm and the control."""
        return comparable(self.planned > 0)

    def error_groups(self, units: Codes) -> Codes:
        """The groups over which standard errors sum: `units`, joined where they share a small stratum.

        Arms within a matched pair are opposed, so what its units have in common cancels in their sum.
        """
        if not self.in_block.any():
            return units
        from scipy.sparse import coo_array, csgraph

        first_stratum, rows = int(units.max()) + 1, self.in_block
        nodes = first_stratum + int(self.strata.max()) + 1
        links = coo_array(
            (np.ones(rows.sum()), (units[rows], first_stratum + self.strata[rows])), (nodes,) * 2
        )
        joined = _compact(csgraph.connected_components(links, directed=False)[1][units])
        # Units that are paired anew in each campaign chain everyone together, and leave nothing to sum over.
        return joined if np.bincount(joined).max() * SMALL_STRATUM <= len(joined) else units


def comparable(possible: Mask) -> Mask:
    """From the arms that were possible, the treatments that can be compared with the control."""
    return possible[:, 1:] & possible[:, :1]


def above_floor(estimates: Floats, shares: Floats) -> Mask:
    """Whether each estimated propensity can be relied on, given the arms' overall shares."""
    return estimates >= OVERLAP_FLOOR * shares


def campaigns(data: Experiment) -> tuple[Codes, list[str]]:
    """Each row's campaign as a number, and the labels. Rows that name none make up the last one."""
    if data.roles.campaign is None:
        return np.zeros(len(data), dtype=np.intp), [""]
    codes, labels = label_codes(data.frame[data.roles.campaign])
    return np.where(codes < 0, len(labels), codes), [*labels, *([""] if (codes < 0).any() else [])]


def _declared_rows(data: Experiment, campaign: Codes) -> Mask:
    if data.declared_propensity is None:
        return np.zeros(len(data), dtype=bool)
    declared = ~np.isnan(data.declared_propensity[:, 0])
    if gaps := int((~declared & (np.bincount(campaign, declared) > 0)[campaign]).sum()):
        raise InputError(
            f"{data.roles.propensity!r} is empty in {gaps:,} rows of a campaign whose other rows have it. "
            "Fill them in, or make those rows a campaign of their own (data.campaign)."
        )
    return declared


def _targeted_rows(data: Experiment, campaign: Codes, declared: Mask) -> Mask:
    """The campaigns whose probabilities are those that `score --holdback` writes.

    They have a column for the control. Each chosen unit has one treatment and the same chance of being
    withheld, and the policy passed over some unit or some arm. A trial with opt-outs may look the same, but
    no policy comes before the first campaign, so there the control must be the smaller side; and where no
    campaign is plainly a trial, a flag that marks those left out shows that they were barred.
    """
    targeted, given, name = np.zeros(len(data), dtype=bool), data.declared_propensity, data.roles.propensity
    if given is None or name is None:
        return targeted
    header = [column for column in data.frame.columns if column != name]
    written = np.array(
        [data.frame[propensity_columns(header, name, [arm])].notna().any(axis="columns") for arm in data.arms]
    )
    treatments = np.count_nonzero(given[:, 1:] > 0, axis=1)
    unlike = np.bincount(campaign, ~declared | ~written[0] | (treatments > 1))
    selective = np.bincount(campaign, (treatments == 0) | (written[1:].sum(axis=0) > 1))
    for code in np.flatnonzero((unlike == 0) & (selective > 0)):
        rows = campaign == code
        withheld = given[rows & (treatments == 1), 0]
        if not len(withheld) or np.ptp(withheld) > 1e-6 or not withheld[0]:
            continue
        later = data.clock.time[rows].min() > data.clock.time.min()
        targeted[rows] = later or withheld[0] < 0.5
    if targeted.all() and _follows_one_feature(data, treatments == 0):
        targeted[:] = False
    return targeted


def _follows_one_feature(data: Experiment, rows: Mask) -> bool:
    """Whether a few values of one feature mark exactly these rows, as an opt-out flag does."""
    if not rows.any():
        return False
    for feature in data.features:
        codes = pd.factorize(data.frame[feature.name])[0] + 1
        if codes.max() <= _FLAG_VALUES and not np.bincount(codes, rows)[codes[~rows]].any():
            return True
    return False


def _since_last_trial(data: Experiment, targeted: Mask) -> Mask:
    """The rows of the newest campaign that tried arms at random, and of all after it."""
    if targeted.all():
        return targeted
    trials = data.clock.campaign[~targeted]
    return np.asarray(data.clock.campaign >= trials.max())


def _probabilities(data: Experiment, strata: Codes, declared: Mask) -> Floats:
    given = data.declared_propensity
    if given is not None and declared.all():
        return given
    counts = _without_strays(count_arms(strata, data.w, len(data.arms)))
    shares: Floats = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).take(strata, axis=0)
    return shares if given is None else np.where(declared[:, None], given, shares)


def _without_strays(counts: Codes) -> Codes:
    """Strata × arms, with 0 for a few rows of a treatment that had given way to others.

    Counted, each of them would weigh as much as hundreds, and keep its arm on offer.
    """
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    usual = counts.sum(axis=0) / max(counts.sum(), 1)
    stray = (counts < _STRAY_ROWS) & ~above_floor(shares, usual)
    stray[:, 0] = False
    kept = np.where(stray, 0, counts)
    return np.where(kept[:, 1:].any(axis=1, keepdims=True), kept, counts)


def _without(probabilities: Floats, impossible: Mask) -> Floats:
    left = np.where(impossible, 0, probabilities)
    return np.asarray(left / np.maximum(left.sum(axis=1, keepdims=True), np.finfo(float).tiny))


def _crossed(first: Codes, second: Codes) -> Codes:
    """Number the combinations of two codes from 0."""
    if not second.any():
        return first
    return np.asarray(pd.factorize(first * (second.max() + 1) + second, sort=True)[0])


def _compact(codes: Codes) -> Codes:
    """Close the gaps in a numbering."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes] if codes.any() else codes
