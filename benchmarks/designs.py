"""Valid experiments of many designs, as tables that a fault can then be planted in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

from liftgate import Experiment
from liftgate.params.data import Feature

_LEVELS = pd.Index([f"level {number}" for number in range(300)])
_ROLE_COLUMNS = {"w", "y", "id", "cluster", "campaign", "stratum", "propensity", "day"}


@dataclass(frozen=True)
class Draw:
    columns: dict[str, Any]
    roles: dict[str, Any] = field(default_factory=dict)
    edges: pd.DataFrame | None = None

    def experiment(self) -> Experiment:
        features = [
            Feature(name=name, type="category" if isinstance(values, pd.Categorical) else "number")
            for name, values in self.columns.items()
            if name not in _ROLE_COLUMNS
        ]
        frame = pd.DataFrame(self.columns, copy=False)
        return Experiment(frame, treatment="w", outcome="y", control="0", features=features, **self.roles)

    def changed(self, **columns: Any) -> "Draw":
        return replace(self, columns=self.columns | columns)

    def with_features(self, *names: str) -> "Draw":
        return replace(self, columns={k: v for k, v in self.columns.items() if k in {*names, *_ROLE_COLUMNS}})

    def take(self, rows: np.ndarray) -> "Draw":
        return replace(self, columns={name: values[rows] for name, values in self.columns.items()})


def customers(random: Generator, shared: np.ndarray, levels: int = 4) -> dict[str, Any]:
    """Six features of the usual awkward kinds. `shared` is what each row has in common with its like."""
    rows, popularity = len(shared), 1 / np.arange(1, levels + 1) ** 1.2
    region = random.choice(levels, rows, p=popularity / popularity.sum())
    return {
        "score": shared + random.normal(size=rows),
        "history": np.exp(shared + 1.5 * random.normal(size=rows)),
        "age": np.where(random.random(rows) < 0.02, np.nan, random.integers(18, 90, rows)),
        "orders": random.poisson(np.exp(shared / 2)) * 1.0,
        "vip": (random.random(rows) < 0.005) * 1.0,
        "region": pd.Categorical.from_codes(region, _LEVELS[:levels]),
    }


def purchases(random: Generator, score: np.ndarray, w: np.ndarray, odds: Any = -1.2) -> np.ndarray:
    return (random.random(len(w)) < expit(odds + 0.6 * score + 0.3 * (w > 0))) * 1.0


def trial(
    random: Generator, rows: int, shares: tuple[float, ...], odds: float = -1.2, levels: int = 4
) -> Draw:
    x, w = customers(random, np.zeros(rows), levels), random.choice(len(shares), rows, p=shares)
    allocation = {str(arm): share for arm, share in enumerate(shares)}
    return Draw(x | {"w": w, "y": purchases(random, x["score"], w, odds)}, {"allocation": allocation})


def spend(random: Generator) -> Draw:
    draw = trial(random, 4_000, (0.2, 0.4, 0.4), odds=-2.5)
    return draw.changed(y=draw.columns["y"] * random.lognormal(3, 1.5, 4_000))


def clustered(random: Generator, clusters: int, spread: float, dealt: str, share: float = 0.5) -> Draw:
    """About 20 rows a cluster. Features and outcomes are shared within one, and depend on its size."""
    sizes = np.maximum(random.lognormal(3 - spread**2 / 2, spread, clusters), 1).astype(int)
    cluster = np.repeat(np.arange(clusters), sizes)
    shared = (0.7 * random.normal(size=clusters) + 0.3 * np.log(sizes / 20))[cluster]
    roles: dict[str, Any] = {"cluster": "cluster", "allocation": {"0": 1 - share, "1": share}}
    x = customers(random, shared) | {
        "cluster_size": sizes[cluster] * 1.0,
        "wealth": shared,
        "cluster": cluster,
    }
    if dealt == "whole":
        w = (random.random(clusters) < share)[cluster]
    elif dealt == "half":
        w = (np.arange(len(cluster)) + random.integers(0, 2, clusters)[cluster]) % 2
    elif dealt == "two shares":
        x["stratum"] = random.integers(0, 2, clusters)[cluster]
        w, roles["strata"] = random.random(len(cluster)) < 0.25 + 0.5 * x["stratum"], "stratum"
        del roles["allocation"]
    else:
        w = random.random(len(cluster)) < share
    return Draw(x | {"w": w * 1, "y": purchases(random, x["score"], w)}, roles)


def friends(random: Generator, rows: int = 3_000) -> Draw:
    """Each unit has about six friends, who are like it."""
    x, w = customers(random, np.sin(np.arange(rows) / 15)), random.integers(0, 2, rows)
    first = np.repeat(np.arange(rows), 3)
    edges = pd.DataFrame({"a": first, "b": (first + random.integers(1, 12, len(first))) % rows})
    columns = x | {"id": np.arange(rows), "w": w, "y": purchases(random, x["score"], w)}
    return Draw(columns, {"id": "id", "allocation": {"0": 0.5, "1": 0.5}}, edges)


def returning(random: Generator, people: int = 2_000) -> Draw:
    """The same people twice, better customers the second time. Whoever was treated first is treated again."""
    person, campaign = np.tile(np.arange(people), 2), np.repeat([0, 1], people)
    x = {name: values[person] for name, values in customers(random, np.zeros(people)).items()}
    x["score"] = x["score"] + 0.5 * campaign
    w = (random.random(people)[person] < 0.5 + 0.4 * campaign) * 1
    allocation = {"0": {"0": 0.5, "1": 0.5}, "1": {"0": 0.1, "1": 0.9}}
    columns = x | {"id": person, "campaign": campaign, "w": w, "y": purchases(random, x["score"], w)}
    return Draw(columns, {"id": "id", "campaign": "campaign", "allocation": allocation})


def monthly(random: Generator, people: int = 1_500, months: int = 4) -> Draw:
    """Most people come back each month, and get an arm afresh. The season moves the base rate."""
    person, campaign = np.tile(np.arange(people), months), np.repeat(np.arange(months), people)
    x = {name: values[person] for name, values in customers(random, np.zeros(people)).items()}
    w, odds = random.integers(0, 2, len(person)), random.normal(-1.2, 0.2, months)[campaign]
    columns = x | {"id": person, "campaign": campaign, "w": w, "y": purchases(random, x["score"], w, odds)}
    return Draw(columns, {"id": "id", "campaign": "campaign"}).take(random.random(len(w)) < 0.85)


def undeclared(random: Generator, rows: int = 10_000) -> Draw:
    """A round split that params do not give."""
    control = random.choice([0.1, 0.2, 0.3, 1 / 3, 0.5, 0.5])
    return replace(trial(random, rows, (control, 1 - control)), roles={})


def retested(random: Generator, rows: int = 4_000) -> Draw:
    """An earlier measure explains 70% of the outcome, so an unlucky draw would move the effect."""
    draw = trial(random, rows, (0.5, 0.5))
    return draw.changed(y=1.5 * draw.columns["score"] + 0.1 * draw.columns["w"] + random.normal(size=rows))


def explored(random: Generator, rows: int = 4_000) -> Draw:
    """A model picks the top third, and a fifth of arms are then drawn by lot."""
    x = customers(random, np.zeros(rows))
    propensity = np.where(x["score"] > 0.43, 0.9, 0.1)
    w = (random.random(rows) < propensity) * 1
    return Draw(
        x | {"propensity": propensity, "w": w, "y": purchases(random, x["score"], w)},
        {"propensity": "propensity"},
    )


def matched(random: Generator, rows: int = 2_000) -> Draw:
    """Pairs of like units, one of each treated."""
    pair = np.arange(rows) // 2
    x = customers(random, random.normal(size=rows // 2)[pair])
    w = (np.arange(rows) + random.integers(0, 2, rows // 2)[pair]) % 2
    return Draw(x | {"stratum": pair, "w": w, "y": purchases(random, x["score"], w)}, {"strata": "stratum"})


def ramped(random: Generator, rows: int = 4_000) -> Draw:
    """A tenth is treated for two weeks and then a half, while the customers get better."""
    day = random.integers(0, 28, rows)
    x, w = customers(random, day / 56), (random.random(rows) < np.where(day < 14, 0.1, 0.5)) * 1
    dates = np.datetime64("2026-03-01") + day
    return Draw(x | {"day": dates, "w": w, "y": purchases(random, x["score"], w)}, {"date": "day"})


def replaced(random: Generator, rows: int = 4_000) -> Draw:
    """The second campaign has better customers, and another treatment than the first."""
    campaign = np.arange(rows) * 2 // rows
    x, w = customers(random, campaign / 2), random.integers(0, 2, rows) * (1 + campaign)
    roles = {"campaign": "campaign", "allocation": {"0": 0.5, "1": 0.5, "2": 0.5}}
    return Draw(x | {"campaign": campaign, "w": w, "y": purchases(random, x["score"], w)}, roles)


def observed(random: Generator, rows: int = 1_000) -> Draw:
    """Likely buyers were likelier to be treated, which flatters an effect that is positive anyway."""
    x = customers(random, np.zeros(rows))
    w = (random.random(rows) < expit(0.7 * x["score"] - 0.5)) * 1
    return Draw(
        x | {"w": w, "y": purchases(random, x["score"], w, 0.5 * w - 1.2)}, {"design": "observational"}
    )


DESIGNS: dict[str, Callable[[Generator], Draw]] = {
    "50/50": partial(trial, rows=4_000, shares=(0.5, 0.5)),
    "95/5": partial(trial, rows=4_000, shares=(0.05, 0.95)),
    "99/1": partial(trial, rows=10_000, shares=(0.01, 0.99)),
    "1% outcome": partial(trial, rows=10_000, shares=(0.5, 0.5), odds=-4.9),
    "300 levels, most rare, 95/5": partial(trial, rows=4_000, shares=(0.05, 0.95), levels=300),
    "three arms, heavy-tailed spend": spend,
    "200 equal clusters": partial(clustered, clusters=200, spread=0, dealt="rows"),
    "200 unequal clusters": partial(clustered, clusters=200, spread=1, dealt="rows"),
    "half of each unequal cluster": partial(clustered, clusters=200, spread=1, dealt="half"),
    "clusters 25% or 75% treated": partial(clustered, clusters=200, spread=0.5, dealt="two shares"),
    "whole clusters, 200 equal": partial(clustered, clusters=200, spread=0, dealt="whole"),
    "whole clusters, 40 unequal": partial(clustered, clusters=40, spread=1, dealt="whole"),
    "whole clusters, 200 unequal, 90/10": partial(
        clustered, clusters=200, spread=1, dealt="whole", share=0.9
    ),
    "edge list of like friends": friends,
    "two campaigns, returning customers": returning,
    "explored, declared propensities": explored,
    "observational": observed,
    "matched pairs": matched,
    "ramped from 10% to 50%": ramped,
    "one treatment replaces another": replaced,
    "four months, arms drawn afresh": monthly,
    "round splits, undeclared": undeclared,
    "a strong earlier measure": retested,
}
