"""Rows with no outcome, which are set aside where that cannot bias an effect by much."""

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import FAIL_LEVEL
from liftgate.experiment.experiment import Experiment

_FAR = 4  # standard deviations: how far from the mean a missing amount is supposed to lie, at worst
_TOLERATED = 0.5  # standard errors of bias, which leave a 95% interval covering 92%
_OF_EVENTS, _OF_ROWS = 0.05, 0.02  # if every gap hid an event, the effect would be a twentieth too small


def harmless_gaps(data: Experiment) -> NDArray[np.bool_]:
    """All the rows with a missing outcome, or none if they are too many or too uneven to leave out."""
    return harmless_among(data.y, data.w, len(data.arms), data.binary)


def harmless_among(y: NDArray[np.float64], w: NDArray[np.intp], arms: int, binary: bool) -> NDArray[np.bool_]:
    """The same, of outcomes and arms that are no experiment yet."""
    gaps, none = np.isnan(y), np.zeros(len(y), dtype=bool)
    if not gaps.any() or gaps.mean() > _OF_ROWS or (w < 0).any() or np.isinf(y).any():
        return none
    rows, lost = (np.bincount(part, minlength=arms) for part in (w, w[gaps]))
    if (lost >= rows).any():
        return none
    y = y[~gaps]
    worst = (lost[0] / rows[0] + lost[1:] / rows[1:]) * (1 if binary else _FAR * y.std())
    if (worst <= _TOLERATED * y.std() * np.sqrt(1 / rows[0] + 1 / rows[1:])).all():
        return gaps
    from scipy.special import chdtrc

    expected = rows * gaps.mean()
    even = chdtrc(len(rows) - 1, (np.square(lost - expected) / expected).sum()) >= FAIL_LEVEL
    return gaps if even and gaps.sum() <= _OF_EVENTS * np.count_nonzero(y != np.median(y)) else none


def without_gaps(data: Experiment) -> tuple[Experiment, NDArray[np.bool_], list[str]]:
    """The rows that can be used, which they are, and a notice of any others. Many gaps are refused."""
    gaps = harmless_gaps(data)
    kept = data.take(~gaps) if gaps.any() else data
    kept.require_complete()
    notice = f"{gaps.sum():,} of {len(data):,} rows have no {data.roles.outcome!r}, and are left out."
    return kept, ~gaps, [notice] * bool(gaps.any())
