"""The one column behind many unbalanced features, such as a source or a period that holds one arm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftgate.checks.randomization import Codes, Floats, centre_within, pairs, sums_by
from liftgate.checks.results import params_line
from liftgate.checks.survey import MIN_LEVEL_ROWS, Survey, Tally
from liftgate.experiment.periods import as_order, may_give_order
from liftgate.io.values import label_codes

_MANY = 3  # features; one or two are more likely each their own cause
_TRIED = 8  # features, as causes and as effects: each pair costs a pass over the rows
_LEFT = 0.25  # of the other features' gaps; a true cause leaves only chance and the coarseness of its bins
_MOST_LEVELS = 50  # within more, as in an id's, every gap vanishes
_STRETCHES = 32  # of an order, as many as a number has bins


@dataclass(frozen=True)
class _Candidate:
    column: str | None  # None for the order of the rows
    codes: Codes
    describe: Callable[[int], str]  # one of its groups, in words that follow "rows"
    can_stratify: bool


def common_cause(survey: Survey, failed: Sequence[tuple[Tally, Floats]], arm: int) -> tuple[str, str] | None:
    """A sentence and a remedy, if the arms are alike within one column's groups. Scores are by bin."""
    if len(failed) < _MANY:
        return None
    data, failed = survey.data, failed[:_TRIED]
    got = (data.w == arm) * 1.0

    def gaps(dealt: Floats, but: str | None) -> float:
        others = [(feature, scores) for feature, scores in failed if feature.source != but]
        sums = [scores @ sums_by(item.bins.codes, dealt, item.bins.size) for item, scores in others]
        return float(np.abs(sums).sum() / (dealt @ dealt))

    best, least = None, _LEFT
    for candidate in _candidates(survey, [feature for feature, _ in failed]):
        dealt = centre_within(pairs(candidate.codes, data.strata)[0], got)
        if dealt @ dealt < MIN_LEVEL_ROWS:  # it restates the arm, or the table is sorted by arm
            continue
        left = gaps(dealt, candidate.column) / gaps(centre_within(data.strata, got), candidate.column)
        if left < least:
            best, least = candidate, left
    return None if best is None else _in_words(survey, best, got, arm)


def _candidates(survey: Survey, features: list[Tally]) -> Iterator[_Candidate]:
    data = survey.data
    for feature in features:

        def where(code: int, feature: Tally = feature) -> str:
            return f"where {feature.name!r} is {survey.describe(feature, code, code)}"

        yield _Candidate(feature.source, feature.bins.codes.astype(np.intp), where, not feature.bins.ordered)
    for name in (
        name for name in (data.roles.date, *data.left_out, *data.roles.exclude) if name in data.frame
    ):
        column = data.frame[name]
        if may_give_order(column) and (order := as_order(column)) is not None:
            yield _stretches(name, order, f"in one stretch of {name!r}")
        elif column.iloc[: 100 * _MOST_LEVELS].astype(str).nunique() <= _MOST_LEVELS:
            words = f"that share one value of {name!r}"
            yield _Candidate(name, label_codes(column)[0] + 1, _always(words), True)
    yield _stretches(None, pd.Series(np.arange(len(data))), "in one stretch of the table")


def _stretches(name: str | None, order: pd.Series, words: str) -> _Candidate:
    ranks = order.rank(method="min", pct=True).fillna(0).to_numpy()
    return _Candidate(name, np.ceil(ranks * _STRETCHES).astype(np.intp), _always(words), False)


def _always(words: str) -> Callable[[int], str]:
    return lambda _: words


def _in_words(survey: Survey, cause: _Candidate, got: Floats, arm: int) -> tuple[str, str]:
    data, rows = survey.data, np.bincount(cause.codes)
    shares = sums_by(cause.codes, got) / np.maximum(rows, 1)
    code = int((np.abs(shares - got.mean()) * (rows >= MIN_LEVEL_ROWS)).argmax())
    name = "the order of the rows" if cause.column is None else repr(cause.column)
    sentence = (
        f"The arms differ because of {name}: arm {data.arms[arm]!r} has {shares[code]:.0%} of the "
        f"{rows[code]:,} rows {cause.describe(code)}, against {got.mean():.0%} of all rows. Among rows that "
        "are alike in that, the other differences mostly vanish."
    )
    remedy = "Remove any rows that were never part of the experiment. Otherwise, "
    if cause.column and cause.can_stratify:
        line = params_line(data, "strata", [cause.column])
        remedy += f"if each value had a split of its own, set data.strata in params.yaml:\n{line}"
    else:
        remedy += (
            "declare how arms were dealt: data.campaign, data.date, data.propensity, or data.design: "
            "observational (--observational)."
        )
    late = f"\nIf {name} was measured after the treatment, add it and what it moved to data.exclude."
    return sentence, remedy + late * (cause.column is not None)
