"""What a list of scores comes to, and what its user should know before acting on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from liftgate.causal.model import UpliftModel
from liftgate.checks.drift import check_drift
from liftgate.policy.allocation import of_arm
from liftgate.policy.table import Scores
from liftgate.policy.untargeted import AverageEffects
from liftgate.scoring.scan import ScannedFile

_THIN_EXPLORING = 0.1


class Totals(BaseModel):
    """Of the sends, which are those in `assigned_arm`."""

    model_config = ConfigDict(frozen=True)

    rows: int
    treated: int
    by_arm: dict[str, int]
    cost: float
    uplift: float  # summed; the model's own estimate, which is no evidence
    net_value: float

    @classmethod
    def of(cls, scores: Scores) -> "Totals":
        units, assigned = scores.units, scores.sent()
        rows = np.flatnonzero(assigned)
        arm = assigned[rows] - 1
        sent, money = scores.estimates.take(rows), scores.money.take(rows)
        uplift, cost = of_arm(sent.uplift, arm), of_arm(money.costs(sent), arm).sum()
        earned = uplift * money.value[:, 0]
        return cls(
            rows=len(units),
            treated=len(rows),
            by_arm=dict(zip(sent.arms, np.bincount(arm, minlength=len(sent.arms)).tolist(), strict=True)),
            cost=cost,
            uplift=uplift.sum(),
            net_value=earned[np.isfinite(earned)].sum() - cost - of_arm(money.harms(sent), arm).sum(),
        )


def notices(scores: Scores, scanned: ScannedFile, totals: Totals, explore: float | None) -> list[str]:
    return [
        *_about_rows(scores),
        *_about_features(scores, scanned),
        *(_about_limits(scores, totals) if explore is None else ()),
        *_about_lots(scores, explore),
    ]


def _about_rows(scores: Scores) -> Iterator[str]:
    units, params, unit = scores.units, scores.params, scores.model.roles.id
    if unit and units.ids is None:
        yield f"There is no column {unit!r}, so the scores match the file by row order alone."
    if scores.repeats:
        yield f"Rows that repeat a {unit!r}: {scores.repeats:,}. Only a unit's best row can be treated."
    if units.unreadable:
        yield f"Rows whose {params.eligible!r} is neither yes nor no: {units.unreadable:,}. None is treated."
    if missing := (~scores.money.known.any(axis=1)).sum():
        columns = " or ".join(map(repr, params.money_columns))
        yield f"Rows with no {columns}: {missing:,}. Their value is unknown, so they are not chosen."
    if unsupported := (~scores.estimates.supported).sum():
        yield f"Rows unlike those on which the arms were compared: {unsupported:,}. They are not chosen."


def _about_features(scores: Scores, scanned: ScannedFile) -> Iterator[str]:
    if scanned.unseen:
        counts = ", ".join(f"{name!r} {count:,}" for name, count in scanned.unseen.most_common(10))
        yield f"Rows with a category that was unseen or rare in training, and is pooled: {counts}."
    if isinstance(scores.model, UpliftModel):
        drift = check_drift(scores.model.profile, scanned.sample.reset_index(drop=True))
        if drift.status == "warn":
            yield f"{drift.name}: {drift}"


def _about_limits(scores: Scores, totals: Totals) -> Iterator[str]:
    budget, spend, choice = scores.params.budget, scores.params.spend, scores.choice
    if scores.assignment:  # the limits bear on the list before any of it is held back
        totals = Totals.of(replace(scores, assignment=None))
    if totals.treated < choice.worthwhile or choice.multiplier:
        return
    if not (scores.units.eligible & scores.estimates.supported).any():
        yield "No unit may be treated: none is both eligible and supported."
    elif isinstance(scores.model, AverageEffects) and scores.model.sends == ():
        yield "Nobody is treated: the latest run found no arm worth giving out untargeted."
    elif not totals.treated:
        value = scores.params.value
        yield f"No unit that may be treated has a positive net value, with targeting.value at {value!r}."
    elif budget is not None and totals.treated < budget:
        yield f"Only {totals.treated:,} units are worth treating, fewer than the budget of {budget:,}."
    elif spend is not None and totals.cost < 0.99 * spend:
        yield f"Everything worth sending costs {totals.cost:,.2f}, less than the spend of {spend:,.2f}."


def _about_lots(scores: Scores, explore: float | None) -> Iterator[str]:
    if scores.assignment is None:
        return
    chosen = scores.choice.treat
    withheld = np.count_nonzero(chosen & (scores.assignment.arm == 0))
    yield (
        f"Send by `assigned_arm`: it withholds {withheld:,} of the {chosen.sum():,} that `treat` chooses.\n"
        "Keep the input, the scores and their manifest as they are, for `liftgate measure`."
    )
    if explore and explore < _THIN_EXPLORING:
        yield f"Exploring {explore:.0%} leaves little to learn from. A share of 0.2 is a better start."
