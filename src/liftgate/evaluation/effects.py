"""Average effects, overall and by group."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from liftgate.evaluation.aipw import AipwScores, Codes, Contrast, Floats, effect_of
from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import Effect, GroupEffect
from liftgate.io.values import label_codes, label_text

# A label is shown only when it stands for many people, so that grouping by an id names nobody.
MIN_GROUP_ROWS = 50
MIN_GROUP_UNITS = 10
MAX_GROUPS = 60  # about what a table can show
MAX_NUMBER_LABELS = 12  # so that months stay apart
_MOST_SLIPS = 10_000  # fewer values that occur once may be slips such as "north ", and are tidied
POOLED, MISSING = "(other)", "(missing)"


def average_effects(robust: AipwScores, reached: Floats | None = None) -> dict[str, Effect]:
    """`reached` is 1 for a row that really got a treatment, 0 for one that did not, and NaN if unknown."""
    effects = {}
    for arm in robust.treatments:
        ran = robust.where_ran(arm)
        ate, att = ran.measure(effect_of(arm)), _effect_on_treated(ran, arm)
        partial = None if reached is None else _effect_on_reached(ran, arm, reached[robust.ran[arm]])
        reach, cace = partial or (None, None)
        effects[robust.arms[arm]] = Effect(
            ate=ate.estimate,
            ate_se=ate.se,
            att=att.estimate,
            att_se=att.se,
            ate_interval=ate,
            att_interval=att,
            difference=_plain_difference(ran, arm),
            cace=cace.estimate if cace else None,
            cace_se=cace.se if cace else None,
            cace_interval=cace,
            reach=reach,
        )
    return effects


def _effect_on_reached(robust: AipwScores, arm: int, reached: Floats) -> tuple[Interval, Interval] | None:
    """The share that assigning reached, and the CACE: the ATE over that share (the Wald ratio).

    None where reach is full, unknown for some rows, or too small to be told from zero.
    """
    treated, control = robust.w == arm, robust.w == 0
    reached = np.where(treated | control, reached, 0.0)
    if np.isnan(reached).any() or (reached == treated).all() or not (treated.any() and control.any()):
        return None
    rates = np.zeros((len(robust.arms), 1))
    rates[0], rates[arm] = reached[control].mean(), reached[treated].mean()
    means, effect = rates * np.ones(len(robust)), effect_of(arm)
    reach = robust.with_outcome(reached, means).measure(effect)
    if not reach.above():
        return None
    cace = robust.estimate(effect) / reach.estimate
    # By the delta method, its error is that of the effect on what the treatment leaves unexplained.
    rest = robust.with_outcome(robust.y - cace * reached, robust.means - cace * means).measure(effect)
    return reach, Interval.of(cace, rest.se / reach.estimate, rest.df)


def _effect_on_treated(robust: AipwScores, arm: int) -> Interval:
    """Σψ/n_a with ψ = ([w = a] − [w = 0]·e_a/e_0)(y − m_0) = e_a·Γ + ([w = a] − e_a)(m_a − m_0)."""
    treated, propensity = 1.0 * (robust.w == arm), robust.propensity[arm]
    psi = effect_of(arm) * propensity + Contrast(
        {}, (treated - propensity) * (robust.means[arm] - robust.means[0])
    )
    return ratio(robust, psi, Contrast({}, treated))


def _plain_difference(robust: AipwScores, arm: int) -> Interval | None:
    """The arm's mean outcome less the control's, as a reader would work it out from the table."""
    values = np.zeros(len(robust))
    for rows, sign in ((robust.w == arm, 1), (robust.w == 0, -1)):
        if not rows.any():
            return None
        mean = robust.y @ rows / rows.sum()
        values += sign * (mean + rows * (robust.y - mean) / rows.mean())
    return replace(robust, weight=None).measure(Contrast({}, values))


def ratio(robust: AipwScores, above: Contrast, below: Contrast) -> Interval:
    """One mean over another, with its error by the delta method."""
    scale = robust.estimate(below)
    estimate = robust.estimate(above) / scale
    error = robust.measure(above - below * estimate)
    return Interval.of(estimate, error.se / abs(scale), error.df)


def measure_if_possible(robust: AipwScores, contrast: Contrast) -> Interval | None:
    return robust.measure(contrast) if robust.can_measure(contrast) else None


def _effect_if_possible(robust: AipwScores, arm: int) -> Interval | None:
    return measure_if_possible(robust.where_ran(arm), effect_of(arm)) if arm in robust.treatments else None


def effects_by(robust: AipwScores, column: pd.Series, *, ranges: bool = True) -> tuple[GroupEffect, ...]:
    """Effects by a column's values. With `ranges`, dates go by month and numbers of many values by fifths."""
    codes, labels = _groups_of(column, ranges)
    codes, labels = _pool_small(codes, labels, robust)
    groups = []
    for code, rows in rows_by_code(codes):
        part = robust.take(rows)
        if len(part) >= MIN_GROUP_ROWS:
            effects = {part.arms[arm]: _effect_if_possible(part, arm) for arm in robust.treatments}
            groups.append(GroupEffect(label=labels[code], rows=len(part), effects=effects))
    return tuple(groups)


def rows_by_code(codes: Codes) -> Iterator[tuple[int, Codes]]:
    """The rows of each code that occurs."""
    counts = np.bincount(codes)
    order = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")  # small codes sort fast
    for code, rows in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        if len(rows):
            yield code, rows


def _groups_of(column: pd.Series, ranges: bool) -> tuple[Codes, list[str]]:
    if ranges and pd.api.types.is_datetime64_any_dtype(column):
        codes, months = pd.factorize(column.dt.year * 100 + column.dt.month, sort=True)
        labels = [f"{month // 100:.0f}-{month % 100:02.0f}" for month in months]
    elif ranges and pd.api.types.is_numeric_dtype(column):
        codes, labels = _ranges_of(column)
    else:
        codes, labels = _labels_of(column)
    return np.where(codes < 0, len(labels), codes), [*labels, MISSING]


def _labels_of(column: pd.Series) -> tuple[Codes, list[str]]:
    lone = ~column.duplicated(keep=False) & column.notna()  # tidying a million ids one by one would be slow
    lone &= lone.sum() > _MOST_SLIPS
    codes, labels = label_codes(column.mask(lone) if lone.any() else column)
    return np.where(lone, len(labels), codes), [*labels, POOLED]


def _ranges_of(column: pd.Series) -> tuple[Codes, list[str]]:
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if column.nunique() <= MAX_NUMBER_LABELS:
        codes, distinct = pd.factorize(column, sort=True)
        return codes, [label_text(value or abs(value)) for value in distinct]  # never −0
    known = values[np.isfinite(values)]
    # Round edges read better, and are nobody's own value.
    decimals = 1 - int(np.floor(np.log10(np.ptp(np.quantile(known, [0.1, 0.9])) or np.ptp(known))))
    edges = np.unique(np.quantile(known, [0.2, 0.4, 0.6, 0.8]).round(decimals)) + 0.0  # never −0
    shown = [f"{edge:,.{max(decimals, 0)}f}" for edge in edges]
    between = [f"over {low} to {high}" for low, high in pairwise(shown)]
    codes = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    return codes, [f"up to {shown[0]}", *between, f"over {shown[-1]}"]


def _pool_small(codes: Codes, labels: list[str], robust: AipwScores) -> tuple[Codes, list[str]]:
    rows = units = np.bincount(codes, minlength=len(labels))
    if robust.groups is not None:
        units = np.bincount(
            pd.unique(robust.groups * len(labels) + codes) % len(labels), minlength=len(labels)
        )
    large = np.flatnonzero(
        (rows >= MIN_GROUP_ROWS) & (units >= MIN_GROUP_UNITS) & (np.array(labels) != POOLED)
    )
    kept = np.sort(large[np.argsort(-rows[large], kind="stable")[:MAX_GROUPS]])
    recode = np.full(len(labels), len(kept))
    recode[kept] = np.arange(len(kept))
    return recode[codes], [*(labels[code] for code in kept), POOLED]
