"""An outcome written as two words, such as stayed and churned, of which the user names the event."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.errors import listing, suggestion
from liftgate.experiment.arms import find_arm
from liftgate.io.cells import MISSING_WORDS, CellError
from liftgate.io.values import label_codes, label_key

OUTCOME_ADVICE = "An outcome is a number, yes or no, or one of two words."


def as_events(column: pd.Series, event: str, missing: Iterable[str] = ()) -> NDArray[np.float64]:
    """1 for the event, 0 for the other word, and NaN for a missing outcome."""
    codes, labels = label_codes(column)
    words = _words(labels, missing)
    if len(words) > 2:
        raise CellError(
            f"With an event, the outcome is one of two words, but {column.name!r} holds {listing(words)}.\n"
            "Correct the others, or if one stands for a missing outcome, name it with --missing.",
            f"Column {column.name!r} holds {len(words):,} words, and with data.event it must hold two.",
        )
    if (place := find_arm(event, words)) is None:
        problem = f"The event {event!r} is not in column {column.name!r}."
        raise CellError(f"{problem}{suggestion(event, words)}\nIts values are {listing(words)}.", problem)
    values = [float(label == words[place]) if label in words else np.nan for label in labels]
    return np.array([*values, np.nan])[codes]


def ask_for_event(column: pd.Series, missing: Iterable[str] = ()) -> None:
    """Of an outcome that is no number: if it is two words, only the user knows which one counts."""
    words = _words(label_codes(column)[1], missing)
    if len(words) == 2:
        raise CellError(
            f"Which outcome is the event? Column {column.name!r} holds {listing(words)}.\n"
            "Name one with --event (data.event in params.yaml, event= in Python). "
            "If it is the one to prevent, add --lower-is-better.",
            f"Column {column.name!r} holds two words. Name the event in data.event.",
        ) from None


def _words(labels: list[str], missing: Iterable[str]) -> list[str]:
    """Without words such as NA. "None" is spared where it is the other outcome, as beside "purchase"."""
    gaps = {*MISSING_WORDS, *map(label_key, missing)}
    if sum(label_key(label) not in gaps for label in labels) < 2:
        gaps.discard("none")
    return [label for label in labels if label_key(label) not in gaps]
