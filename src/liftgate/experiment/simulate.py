"""Seeded experiments whose true effects are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from liftgate.experiment.experiment import Experiment

CONTROL = "control"
_REGIONS = ("north", "east", "south", "west")


@dataclass(frozen=True)
class Simulation:
    """A table as an experimenter would see it, and the truth that they never could."""

    frame: pd.DataFrame
    baseline: pd.Series  # the expected outcome untreated
    effects: pd.DataFrame  # the expected effect, a column per treatment arm
    propensity: pd.DataFrame  # the probability of each arm, the control first
    roles: dict[str, Any]

    def experiment(self, **roles: Any) -> Experiment:
        return Experiment(self.frame, **{**self.roles, **roles})


def simulate(
    rows: int,
    *,
    seed: int = 0,
    arms: Mapping[str, float] | None = None,
    outcome: Literal["binary", "continuous"] = "binary",
    effect: float = 1.0,
    confounding: float = 0.0,
    first_id: int = 1,
) -> Simulation:
    """A coupon campaign. Lapsed bargain hunters respond, loyal customers buy anyway, over-mailed ones leave.

    `arms` maps each arm to its share, the control first. `effect` scales every effect: 0 removes them and a
    negative value reverses them. `confounding` above 0 sends more coupons to likely buyers.
    """
    random = np.random.default_rng(seed)
    shares = dict(arms or {CONTROL: 0.5, "coupon": 0.5})
    frame = _customers(rows, random, first_id)
    appetite = _appetite(frame)
    responses = effect * np.column_stack([_response(frame, arm) for arm in range(len(shares) - 1)])
    scores = appetite[:, None] + np.column_stack([np.zeros(rows), responses])
    odds = np.array(list(shares.values())) * np.ones((rows, 1))
    odds[:, 1:] *= np.exp(confounding * (appetite - appetite.mean()))[:, None]
    propensity = odds / odds.sum(axis=1, keepdims=True)
    w = (random.random((rows, 1)) > propensity.cumsum(axis=1)[:, :-1]).sum(axis=1)
    frame["arm"] = np.array(list(shares))[w]
    if outcome == "binary":
        name, means = "purchased", 1 / (1 + np.exp(-scores))
        frame[name] = (random.random(rows) < means[np.arange(rows), w]).astype(int)
    else:
        name, means = "revenue", 50 + 10 * scores
        frame[name] = (means[np.arange(rows), w] + random.normal(0, 10, rows)).round(2)
    design = "observational" if confounding else "randomized"
    return Simulation(
        frame=frame,
        baseline=pd.Series(means[:, 0]),
        effects=pd.DataFrame(means[:, 1:] - means[:, :1], columns=list(shares)[1:]),
        propensity=pd.DataFrame(propensity, columns=list(shares)),
        roles={
            "treatment": "arm",
            "control": next(iter(shares)),
            "outcome": name,
            "id": "customer_id",
            "design": design,
        },
    )


def example_campaign() -> Simulation:
    """The campaign in data/campaign.csv."""
    return simulate(16_000, seed=2026)


def example_customers() -> Simulation:
    """Later customers to score; data/customers.csv holds their ids and features."""
    return simulate(5_000, seed=2027, first_id=100_001)


def _customers(rows: int, random: np.random.Generator, first_id: int) -> pd.DataFrame:
    age = random.integers(18, 80, rows).astype(float)
    age[random.random(rows) < 0.04] = np.nan
    return pd.DataFrame(
        {
            "customer_id": np.arange(first_id, first_id + rows),
            "days_since_order": random.integers(1, 366, rows),
            "orders": random.poisson(random.gamma(2, 2, rows)),
            "basket": random.lognormal(3.6, 0.5, rows).round(),
            "discount_share": random.beta(1.5, 2, rows).round(2),
            "emails": random.integers(0, 13, rows),
            "age": age,
            "region": random.choice(_REGIONS, rows),
        }
    )


def _appetite(frame: pd.DataFrame) -> NDArray[np.float64]:
    """The log-odds of buying without a coupon."""
    loyalty = 0.9 * np.log1p(frame["orders"]) - frame["days_since_order"] / 250
    return np.asarray(
        -2.1 + loyalty + 0.3 * (frame["region"] == "north") + 0.01 * (frame["age"].fillna(45) - 45)
    )


def _response(frame: pd.DataFrame, arm: int) -> NDArray[np.float64]:
    """What a treatment arm adds to the log-odds. Arms after the first each suit one region."""
    annoyed = 0.9 * (frame["emails"] >= 9)
    if arm == 0:
        lapsed = 1 / (1 + np.exp(-(frame["days_since_order"] - 120) / 30))
        return np.asarray(3.2 * frame["discount_share"] * lapsed - annoyed)
    return np.asarray(1.3 * (frame["region"] == _REGIONS[arm % len(_REGIONS)]) - annoyed)
