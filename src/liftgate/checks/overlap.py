"""positivity.overlap: every kind of unit must have had a real chance of every arm."""

import numpy as np
from numpy.typing import NDArray

from liftgate.checks.balance import effective_sizes, inverse
from liftgate.checks.randomization import Floats, cross_count
from liftgate.checks.results import Row, passed
from liftgate.checks.segments import MAX_UNSUPPORTED
from liftgate.experiment.experiment import Experiment
from liftgate.findings import Finding

NAME = "positivity.overlap"
MIN_EFFECTIVE_SHARE = 0.2
_HISTOGRAM_BINS = 20
_WHY = "No adjustment can compare arms among units that only one of them has (positivity)."


def check_propensities(data: Experiment, probabilities: Floats, supported: NDArray[np.bool_]) -> Finding:
    weights = own_weights(data, probabilities, supported)
    table = tuple(_histogram(data, probabilities))
    unsupported = int((~supported).sum())
    kept = np.bincount(data.w[supported], minlength=len(data.arms))
    shares = effective_sizes(data, weights) / np.maximum(kept, 1)
    thinnest = int(shares.argmin())
    worth = (
        f"After weighting, arm {data.arms[thinnest]!r} is worth {shares[thinnest]:.0%} of its "
        f"{kept[thinnest]:,} rows"
    )
    lacking = (
        f"{unsupported:,} of {len(data):,} rows ({unsupported / len(data):.1%}) lack overlap: they "
        f"{_cause(data, probabilities[~supported])}. The limit is {MAX_UNSUPPORTED:.0%}."
    )
    remedy = (
        "Keep only the rows, strata and campaigns in which every arm was possible."
        if data.randomized
        else "Exclude features that were measured after the treatment, keep to the units that could have got "
        "any arm, or run a randomised experiment."
    )
    if unsupported > MAX_UNSUPPORTED * len(data):
        return Finding(name=NAME, status="fail", message=f"{lacking}\n{_WHY}", remedy=remedy, table=table)
    # Uneven probabilities that are known widen the intervals, as they should. Estimated ones also bias them.
    if shares[thinnest] < MIN_EFFECTIVE_SHARE and not data.randomized:
        message = f"The arms overlap too little. {worth}; the limit is {MIN_EFFECTIVE_SHARE:.0%}.\n{_WHY}"
        return Finding(name=NAME, status="fail", message=message, remedy=remedy, table=table)
    if unsupported:
        message = f"{lacking}\nThey are left out, so the effects are those among the other rows."
        return Finding(name=NAME, status="warn", message=message, remedy=remedy, table=table)
    return passed(NAME, f"Every row had a chance of every arm. {worth}.", table)


def own_weights(data: Experiment, probabilities: Floats, supported: NDArray[np.bool_]) -> Floats:
    """1/propensity of each row's own arm, and zero where it is not `supported`."""
    return inverse(probabilities[np.arange(len(data)), data.w]) * supported


def _cause(data: Experiment, probabilities: Floats) -> str:
    """Why rows with these `probabilities` are unsupported, in words that follow "they"."""
    lacking, chance = probabilities == 0, "had no chance of arm {}"
    if not data.randomized:
        from liftgate.causal.propensity import OVERLAP_FLOOR  # a trial's checks never load the learners

        shares = np.bincount(data.w, minlength=len(data.arms)) / len(data)
        lacking = probabilities < OVERLAP_FLOOR * shares
        chance = "had almost no chance of arm {} (under a twentieth of its share)"
    arms = " or ".join(repr(data.arms[arm]) for arm in np.flatnonzero(lacking.any(axis=0)))
    causes = [chance.format(arms)] if arms else []
    if not lacking.any(axis=1).all():
        causes.append("lie in a level or range that never got one of the arms")
    return ", or ".join(causes)


def _histogram(data: Experiment, probabilities: Floats) -> list[Row]:
    """For each treatment arm, its probability among its own rows and among the controls."""
    table: list[Row] = []
    for arm in range(1, len(data.arms)):
        places = np.minimum(probabilities[:, arm] * _HISTOGRAM_BINS + 1e-6, _HISTOGRAM_BINS - 1).astype(
            np.intp
        )
        counts = cross_count(places, _HISTOGRAM_BINS, data.w, len(data.arms))
        table += [
            {
                "arm": data.arms[arm],
                "low": place / _HISTOGRAM_BINS,
                "high": (place + 1) / _HISTOGRAM_BINS,
                "treated": int(counts[place, arm]),
                "controls": int(counts[place, 0]),
            }
            for place in range(_HISTOGRAM_BINS)
        ]
    return table
