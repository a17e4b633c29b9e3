"""Which rows are the newest."""

import re

import numpy as np

from liftgate.evaluation.aipw import Mask
from liftgate.experiment.clock import STRAY_DATES
from liftgate.experiment.experiment import Experiment
from liftgate.io.values import label_codes


def latest_rows(data: Experiment, days: int) -> tuple[str, Mask]:
    """What to call the newest rows, and which they are. With no dates or campaigns, all are."""
    if data.roles.date and (dates := data.frame[data.roles.date]).notna().any():
        end = dates.nlargest(STRAY_DATES + 1).min()
        return f"the last {days} days", (end - dates).dt.days.lt(days).to_numpy()
    if data.roles.campaign:
        codes, labels = label_codes(data.frame[data.roles.campaign])
        if len(labels) > 1:
            last = _by_numbers(labels)
            last = codes[codes >= 0][-1] if last is None else last
            return f"the last campaign ({labels[last]!r})", codes == last
    return "the data", np.ones(len(data), dtype=bool)


def _by_numbers(labels: list[str]) -> int | None:
    """The latest of labels that differ only in their numbers, as "wave 9" and "wave 10" do. Years lead."""
    if len({re.sub("[0-9]+", "0", label.casefold()) for label in labels}) > 1:
        return None
    numbers = [sorted(re.findall("[0-9]+", label), key=lambda digits: len(digits) != 4) for label in labels]
    return max(range(len(labels)), key=lambda place: [int(digits) for digits in numbers[place]])
