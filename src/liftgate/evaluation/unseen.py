"""Which rows a model trained on, and so must not be judged on.

With an id or a cluster, the model's hashes settle it. Without one, a row is known by its values, outcome
included, and a fresh table of few distinct rows matches the training rows by chance. Dropping those matches
would select on the outcome, and count the model's overfit against it. So the table is judged as a whole:
either it overlaps the training rows, or it is another sample and nothing is dropped.
"""

import numpy as np
from scipy.special import chdtr

from liftgate.evaluation.aipw import Codes, Mask
from liftgate.evaluation.contestants import Model
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.identity import Hashes, holdout_position, unmix

OVERLAP_LEVEL = 0.002  # the chance of taking a fresh table for an overlapping one
_MOST_REPEATS = np.uint64(2**27)  # more than a table has rows


def row_hashes_for(model: Model, data: Experiment) -> Hashes:
    return data.row_hashes if model.key == data.key else model.key.row_hashes(data.frame)


def trained_on(model: Model, data: Experiment) -> Mask:
    seen = model.seen(data)
    if model.key.unit is not None or not seen.any():
        return seen
    hashes, trained = row_hashes_for(model, data), model.trained_rows
    kinds = kinds_of(np.concatenate([hashes, trained]))
    here, there = (np.bincount(part, minlength=kinds.max() + 1) for part in np.split(kinds, [len(hashes)]))
    if not (_begins_with_the_source(hashes, seen, trained) or _too_alike(here, there)):
        return np.zeros(len(data), dtype=bool)
    # Identical rows are numbered anew when some are removed, so a kind's count matters, not only its hashes.
    kind = kinds[: len(hashes)]
    order = np.lexsort((~seen, kind))
    place_in_kind = np.empty(len(kind), dtype=np.intp)
    place_in_kind[order] = np.arange(len(kind)) - (np.cumsum(here) - here)[kind[order]]
    return np.asarray(place_in_kind < there[kind])


def has_identical_rows(row_hashes: Hashes) -> bool:
    return bool((np.diff(np.sort(unmix(row_hashes))) <= _MOST_REPEATS).any())


def kinds_of(row_hashes: Hashes) -> Codes:
    """Number the distinct rows. Unmixed, identical rows' hashes differ only by their occurrence number."""
    plain = unmix(row_hashes)
    order = np.argsort(plain)
    kinds = np.empty(len(plain), dtype=np.intp)
    kinds[order] = np.cumsum(np.append(False, np.diff(plain[order]) > _MOST_REPEATS))
    return kinds


def _begins_with_the_source(hashes: Hashes, seen: Mask, trained: Hashes) -> bool:
    """Every training row is here, and up to the last of them there is nothing else but their holdout."""
    if seen.sum() < len(trained):
        return False
    end = np.flatnonzero(seen)[-1]
    return bool((holdout_position(hashes[:end][~seen[:end]]) < holdout_position(trained).min()).all())


def _too_alike(here: Codes, there: Codes) -> bool:
    """Whether two tables' counts of each distinct row agree more closely than independent samples' would."""
    p = there.sum() / (here.sum() + there.sum())
    repeated = here + there > 1
    here, there = here[repeated].astype(float), there[repeated].astype(float)
    # Pairs of identical rows within a table against pairs across the two: zero on average if independent.
    excess = there * (there - 1) * (1 - p) / p + here * (here - 1) * p / (1 - p) - 2 * here * there
    chi_square = len(excess) + (excess / np.sqrt((here + there) * (here + there - 1))).sum()
    return bool(chi_square <= 0 or chdtr(max(len(excess) - 1, 1), chi_square) < OVERLAP_LEVEL)
