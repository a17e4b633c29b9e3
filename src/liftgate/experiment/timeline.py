"""Time as the models see it: a step for each campaign, so that a change between two of them is a jump."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.experiment.clock import ARRIVAL, LONG_DAYS, PERIOD_DAYS, Clock, Days
from liftgate.experiment.experiment import Experiment
from liftgate.io.values import label_codes

# A step with fewer rows joins a neighbour, so that stray late rows or a test send never steer the scores.
_LEAST_ROWS = 100
_LEAST_OF_TYPICAL = 1 / 3  # of the rows of a typical step
_LEAST_OF_ALL = 1 / 50  # which joins daily sends, and leaves four years of monthly ones apart
_BULK = (0.1, 0.9)  # the quantiles of a campaign's times that stand for its start and its end
_FIRST_DAY = 3653  # 1980. A smaller time is a place in an order, and no date


@dataclass(frozen=True)
class Timeline:
    """Where one step ends and the next begins, on the clock of the rows that a model trained on."""

    kind: Literal["date", "arrival", "name"]
    cuts: Days  # ascending; a time's step is the number of cuts that it has reached
    # Names give an order only within one table, so for that kind the steps are kept by campaign.
    campaign: str | None = None
    named: dict[str, int] | None = None

    @classmethod
    def of(cls, data: Experiment) -> Self | None:
        """None unless the rows that can compare arms fill at least two steps."""
        if not data.clock.varies:
            return None
        clock = data.clock.take(data.design.supported)
        cuts = _well_supported(_cuts(clock), clock.time) if clock.varies else np.empty(0)
        if not len(cuts):
            return None
        if clock.dated or ARRIVAL in data.frame:
            return cls("date" if clock.dated else "arrival", cuts)
        codes, rows = np.unique(data.clock.campaign, return_index=True)
        steps = np.searchsorted(cuts, data.clock.time[rows], side="right").tolist()
        names = [clock.campaign_names[code] for code in codes]
        return cls("name", cuts, data.roles.campaign, dict(zip(names, steps, strict=True)))

    @property
    def newest(self) -> int:
        return len(self.cuts)

    def steps(self, time: Days) -> NDArray[np.intp]:
        """Of times on the clock that it was made from. A missing time is the newest."""
        return np.searchsorted(self.cuts, time, side="right")

    def place(self, frame: pd.DataFrame, time: Days | None) -> NDArray[np.intp]:
        """The steps of any rows: the newest, unless their `time` is given and can be read on this clock."""
        if time is not None:
            if self.kind == "date":
                return np.where(time < min(_FIRST_DAY, self.cuts[0] / 2), self.newest, self.steps(time))
            if self.kind == "arrival" and ARRIVAL in frame:
                return self.steps(time)
            if self.named and self.campaign in frame:
                codes, names = label_codes(frame[self.campaign])
                return np.array([*(self.named.get(name, self.newest) for name in names), self.newest])[codes]
        return np.full(len(frame), self.newest)


def _cuts(clock: Clock) -> Days:
    """Between campaigns that followed each other, and monthly within any that ran on or side by side."""
    if not clock.dated:
        return np.unique(clock.time)[1:]
    bulks = pd.Series(clock.time).groupby(clock.campaign).quantile(np.array(_BULK), interpolation="nearest")
    spans = bulks.to_numpy().reshape(-1, 2)
    starts, ends = spans[np.argsort(spans[:, 0], kind="stable")].T
    ends = np.maximum.accumulate(ends)
    apart = starts[1:] > ends[:-1]
    cuts = [(ends[:-1] + starts[1:])[apart] / 2]
    for start, end in zip(starts[np.append(True, apart)], ends[np.append(apart, True)], strict=True):
        if end - start > LONG_DAYS:
            margin = (end - start) * _BULK[0] / np.ptp(_BULK)  # what the bulk leaves out at each end
            cuts.append(np.arange(end + margin - PERIOD_DAYS, start - margin, -PERIOD_DAYS))
    return np.sort(np.concatenate(cuts))


def _well_supported(cuts: Days, time: Days) -> Days:
    """From the newest back, a cut is kept once enough rows lie on both sides of it."""
    sizes = np.bincount(np.searchsorted(cuts, time, side="right"), minlength=len(cuts) + 1)
    ordered = np.sort(sizes)
    # The median row's step, so that many tiny ones do not count; but one large step sets no standard.
    typical = min(ordered[np.searchsorted(ordered.cumsum(), len(time) / 2)], ordered[-min(2, len(sizes))])
    least = max(_LEAST_ROWS, _LEAST_OF_TYPICAL * typical, _LEAST_OF_ALL * len(time))
    kept, before, end = [], sizes.cumsum(), len(time)
    for place in reversed(range(len(cuts))):
        if min(end - before[place], before[place]) >= least:
            kept.append(cuts[place])
            end = before[place]
    return np.array(kept[::-1], dtype=np.float64)
