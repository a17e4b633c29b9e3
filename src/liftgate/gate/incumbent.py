"""The list of another tool, from a column of the table, as something that can be paired with a model."""

import numpy as np
import pandas as pd

from liftgate.estimates import Estimates
from liftgate.evaluation.aipw import Floats
from liftgate.evaluation.contestants import named_arms, prescribing
from liftgate.evaluation.results import UntargetedValues
from liftgate.experiment.experiment import Experiment
from liftgate.gate.proof import Unseen
from liftgate.io.headers import select
from liftgate.io.values import as_numbers


def incumbent_list(data: Experiment, column: str, ours: Unseen, untargeted: UntargetedValues) -> Unseen:
    """On those of the challenger's rows for which the column says something.

    Scores may be on any scale, so only their order counts. They are for the arm that earns most untargeted.
    """
    values, campaign = select(data.frame, [column])[column], data.clock.campaign.astype(np.intp)
    in_use = (np.bincount(campaign, values.notna()) > 0)[campaign]
    if (named := named_arms(column, values, data.arms)) is not None:
        rows = ours.rows & in_use & (named >= 0)
        return Unseen(rows, prescribing(named[rows], data))
    scores, arms = as_numbers(values), ours.estimates.arms
    rows = ours.rows & np.isfinite(scores)
    earnings = {arm: value.estimate for arm, value in untargeted.values.items()}
    arm = max(arms, key=lambda name: earnings.get(name, -np.inf))
    own = ours.estimates.take(rows[ours.rows]).only([arm])
    uplift = _on_the_scale_of(scores[rows], own.uplift[:, 0].astype(np.float64))
    return Unseen(rows, Estimates((arm,), uplift[:, None], own.baseline, own.supported, data.sign))


def _on_the_scale_of(scores: Floats, uplift: Floats) -> Floats:
    """The k-th highest score gets the k-th highest uplift, and tied scores share their mean."""
    matched = np.empty(len(scores))
    matched[np.argsort(scores)] = np.sort(uplift)
    ties = pd.factorize(scores)[0]
    return np.asarray((np.bincount(ties, matched) / np.bincount(ties))[ties])
