"""A year of monthly campaigns, sound in several ways, and the faults that an export can have."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from liftgate import Experiment

FEATURES = ["taste", "other_taste", "habit", "noise"]
SOUND = (
    "stable",
    "no effect",
    "season",
    "ramp-up",
    "new responders",
    "effect ends",
    "explored",
    "daily season",
)


def year(
    rows: int, seed: int = 0, world: str = "stable", *, months: int = 12, treated: float = 0.5, days: int = 1
) -> pd.DataFrame:
    """The base rate is 0.3 + 0.08 × habit, and the effect 0.02 + 0.06 × taste, unless `world` differs."""
    random = np.random.default_rng([seed, rows])
    month = np.repeat(np.arange(months), rows)
    taste, other_taste, habit, noise = random.uniform(-(3**0.5), 3**0.5, (4, len(month)))
    day = 30 * month + random.integers(0, 30 if world == "daily season" else days, len(month))
    changed = month >= random.integers(months // 2, months)
    effect = 0.02 + 0.06 * np.where(changed & (world == "new responders"), other_taste, taste)
    effect *= (world != "no effect") & ~(changed & (world == "effect ends"))
    season = 1 + 0.5 * np.sin(2 * np.pi * (day / 360 + random.random())) * ("season" in world)
    chance = np.full(len(month), treated)
    if world == "ramp-up":
        chance = np.array([0.1, 0.5, 0.9])[np.digitize(month, [months - 3, months - 1])]
    if world == "explored":
        chance = np.where(changed, np.where(taste > 0, 0.95, 0.05), chance)
    w = 1 * (random.random(len(month)) < chance)
    y = 1 * (random.random(len(month)) < season * (0.3 + 0.08 * habit + w * effect))
    columns = dict(zip(FEATURES, (taste, other_taste, habit, noise), strict=True))
    frame = pd.DataFrame({**columns, "w": w, "y": y, "month": month, "id": np.arange(len(month))})
    frame["day"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D")
    return frame.assign(chance=chance) if world == "explored" else frame


def spoiled(frame: pd.DataFrame, fault: str, months: Sequence[int] = (11,), seed: int = 0) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), frame.month.isin(months)
    if fault == "swapped":
        return frame.assign(w=frame.w.mask(rows, 1 - frame.w))
    age = (frame.day.max() - frame.day).dt.days
    outcomes: dict[str, Callable[[], pd.Series]] = {
        "empty": lambda: frame.y.mask(rows, 0),
        "few": lambda: frame.y.mask(rows & (random.random(len(frame)) < 0.9), 0),
        "wrong join": lambda: frame.y.mask(rows, random.permutation(frame.y)),
        "unripe": lambda: frame.y * (random.uniform(0, 60, len(frame)) <= age),  # events take up to 60 days
    }
    return frame.assign(y=outcomes[fault]())


def experiment(frame: pd.DataFrame, **roles: Any) -> Experiment:
    usual: dict[str, Any] = {
        "id": "id",
        "date": "day",
        "features": FEATURES,
        "propensity": "chance" if "chance" in frame else None,
    }
    return Experiment(frame, treatment="w", outcome="y", **usual | roles)
