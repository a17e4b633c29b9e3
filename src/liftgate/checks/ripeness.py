"""Outcomes that are not final yet: the younger a row, the fewer its events, down to nearly none."""

from math import copysign, log, sqrt

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.randomization import Floats, sums_by
from liftgate.experiment.clock import last_day
from liftgate.experiment.experiment import Experiment

Mask = NDArray[np.bool_]

_WAITS = (4, 7, 14, 21, 30, 45, 60, 90)  # days that an outcome may take; the first quarter of each is tested
_LEAST_DAYS = 4  # with sends within the wait; fewer cannot tell a fall from one poor campaign
_FALLEN = 0.4  # of the earlier rate. A season that swings by half either way falls less in three months
_LOW_SEASON = 0.7  # of the earlier rate, which the youngest rows must be clearly under
_CLEAR, _RISING = 3.5, 1.5  # standard errors: under a low season, and under the rows a little older
_EARLIER_DAYS = 56  # that give the earlier rate: eight of each weekday
_MOST_HELD = 2 / 3  # of the rows, so that enough are left to train on


def shortfall(events: float, expected: float) -> float:
    """By how many standard errors a Poisson count is under its mean: the signed root of its deviance."""
    if expected <= 0:
        return 0.0
    deviance = 2 * (expected - events + (events * log(events / expected) if events else 0))
    return copysign(sqrt(max(deviance, 0)), expected - events)


def unripe_stretch(data: Experiment, used: Mask, rows_per_draw: float) -> tuple[Mask, int]:
    """The `used` rows of the last days over which events fall off, if they do, and the number of days."""
    if data.clock.dated:
        age = np.maximum(np.floor(last_day(data.clock.time[used])) - np.floor(data.clock.time), 0).astype(
            np.intp
        )
        rows, events = (sums_by(age, of / rows_per_draw) for of in (used, used & (data.y != 0)))
        if waits := [wait for wait in _WAITS if _falls_off(rows, events, wait)]:
            days = _length(rows, events, 2 * max(waits))
            return used & (age < days), days
    return np.zeros(len(data), dtype=bool), 0


def _falls_off(rows: Floats, events: Floats, wait: int) -> bool:
    """`rows` and `events` are by age in days."""
    age = np.arange(len(rows))
    young, older = 4 * age < wait, age >= wait
    between, earlier = ~young & ~older, older & (age < wait + _EARLIER_DAYS)
    if np.count_nonzero(rows[:wait]) < _LEAST_DAYS or not (rows[between].any() and rows[earlier].any()):
        return False

    def expected(like: Mask) -> float:
        return float(rows[young].sum() * events[like].sum() / rows[like].sum())

    # The lowest of three standards, so that neither a peak just past nor a quiet weekend looks like a fall.
    weekdays = earlier & (4 * (age % 7) < wait)
    usual = min(expected(like) for like in (earlier, older, weekdays) if rows[like].any())
    seen = float(events[young].sum())
    return (
        seen < _FALLEN * usual
        and shortfall(seen, _LOW_SEASON * usual) > _CLEAR
        and shortfall(seen, expected(between)) > _RISING
    )


def _length(rows: Floats, events: Floats, most: int) -> int:
    """The age at which the rate stops rising: the knot of the hinge that fits it best, by least squares."""
    knots = np.arange(1, max(min(most, np.searchsorted(rows.cumsum(), _MOST_HELD * rows.sum())), 1) + 1)
    rows, events = rows[: most + _EARLIER_DAYS], events[: most + _EARLIER_DAYS]
    hinges = np.minimum(np.arange(len(rows)) / knots[:, None], 1)
    hinges -= (hinges @ rows / rows.sum())[:, None]
    return int(knots[np.argmax(hinges @ events / np.sqrt(np.maximum(hinges**2 @ rows, 1e-12)))])
