"""Leaving out rows whose outcome is not final yet, and rows too old to describe today's customers."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import InputError
from liftgate.io.values import as_days
from liftgate.params.data import YEAR_DAYS, DataParams

STRAY_DATES = 20  # so few rows, perhaps with a mistyped year, do not say when the data ends


def apply_windows(
    frame: pd.DataFrame, params: DataParams, as_of: Sequence[date], sizes: Sequence[int]
) -> tuple[pd.DataFrame, dict[str, int], list[str]]:
    """The rows within both windows, how many each window left out, and notices that say so.

    Each file has its own day and number of rows: an outcome does not ripen in a file that lies untouched.
    """
    wait, span = params.outcome_window_days, params.training_window_days
    if params.date is None or not (wait or span):
        return frame, {"immature": 0, "too_old": 0}, []
    days = as_days(frame[params.date])
    ages = np.repeat([(day - date(1970, 1, 1)).days for day in as_of], sizes) - days
    when = f"on {as_of[0]}" if len(set(as_of)) == 1 else "when their file was written"
    immature = (ages < wait) & bool(wait)
    if immature.all():
        raise InputError(
            f"None of the {len(frame):,} rows was {wait} days old {when}, so no outcome is final yet. "
            "Export again later, or change data.outcome_window_days or data.as_of."
        )
    too_old = np.zeros(len(frame), dtype=bool)
    # Counting from the data, stale data never leaves an empty table. A date in the future is no guide.
    if span and (ages >= wait).any():
        too_old = days <= _last_day(days[ages >= wait]) - span
    sentences = (
        (
            immature,
            f"were left out: {when} they were under {wait} days old, so their outcome was not final.",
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
