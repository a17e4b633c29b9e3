"""Leaving out rows whose outcome is not final yet, and rows too old to describe today's customers."""

from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.data.values import as_days
from liftgate.errors import InputError
from liftgate.params.data import YEAR_DAYS, DataParams

STRAY_DATES = 20  # so few rows, perhaps with a mistyped year, do not say when the data ends


def apply_windows(
    frame: pd.DataFrame, params: DataParams, as_of: date
) -> tuple[pd.DataFrame, dict[str, int], list[str]]:
    """The rows within both windows, how many each window left out, and notices that say so."""
    wait, span = params.outcome_window_days, params.training_window_days
    if params.date is None or not (wait or span):
        return frame, {"immature": 0, "too_old": 0}, []
    days = as_days(frame[params.date])
    ages = (as_of - date(1970, 1, 1)).days - days
    immature = (ages < wait) & bool(wait)
    if immature.all():
        raise InputError(
            f"None of the {len(frame):,} rows was {wait} days old on {as_of}, so no outcome is final yet. "
            "Wait, or change data.outcome_window_days or data.as_of."
        )
    too_old = np.zeros(len(frame), dtype=bool)
    # Counting from the data, stale data never leaves an empty table. A date in the future is no guide.
    if span and (ages >= wait).any():
        too_old = days <= _last_day(days[ages >= wait]) - span
    sentences = (
        (
            immature,
            f"were left out: on {as_of} they were under {wait} days old, so their outcome was not final.",
        ),
        (too_old, f"were left out as older than the newest {span:,} days (data.training_window_days)."),
        (np.isnan(ages), f"have no {params.date!r}, so the windows could not be applied to them."),
    )
    notices = [
        f"{rows.sum():,} of {len(frame):,} rows {sentence}" for rows, sentence in sentences if rows.any()
    ]
    dropped = immature | too_old
    kept = frame[~dropped].reset_index(drop=True) if dropped.any() else frame
    return kept, {"immature": int(immature.sum()), "too_old": int(too_old.sum())}, notices


def window_for(dates: pd.Series) -> int:
    """The fewest whole years, in days, that hold all of these dates."""
    days = as_days(dates)
    days = days[~np.isnan(days)]
    return YEAR_DAYS * (1 + int(_last_day(days) - days.min()) // YEAR_DAYS) if len(days) else YEAR_DAYS


def _last_day(days: NDArray[np.float64]) -> float:
    place = -1 - min(STRAY_DATES, len(days) // 100)
    return float(np.partition(days, place)[place])
