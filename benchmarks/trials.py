"""Valid experiments of awkward designs, and faults to plant in them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from liftgate import Experiment


@dataclass(frozen=True)
class Design:
    name: str
    rows: int = 4_000
    shares: tuple[float, ...] = (0.5, 0.5)
    base_rate: float = 0.2
    levels: int = 4  # of the category, with Zipf's frequencies
    clusters: int = 0
    unequal: bool = False  # lognormal cluster sizes, which also move the outcome
    draw: str = "row"  # or cluster, two-stage, pairs, returning, explore or confounded


DESIGNS = (
    Design("50/50"),
    Design("95/5", shares=(0.95, 0.05)),
    Design("99/1", rows=10_000, shares=(0.99, 0.01)),
    Design("1% outcome", rows=10_000, base_rate=0.01),
    Design("95/5, 500 rare levels", shares=(0.95, 0.05), levels=500),
    Design("four arms", shares=(0.4, 0.3, 0.2, 0.1)),
    Design("200 equal clusters", clusters=200),
    Design("200 unequal clusters", clusters=200, unequal=True),
    Design("whole clusters, 200 equal", clusters=200, draw="cluster"),
    Design("whole clusters, 200 unequal, 80/20", shares=(0.8, 0.2), clusters=200, unequal=True, draw="cluster"),
    Design("two-stage, 200 unequal clusters", clusters=200, unequal=True, draw="two-stage"),
    Design("matched pairs", draw="pairs"),
    Design("four campaigns, arms kept by id", draw="returning"),
    Design("exploring, 0.01 to 0.91", rows=10_000, draw="explore"),
    Design("observational", rows=2_000, draw="confounded"),
)


@dataclass(frozen=True)
class Trial:
    design: Design
    frame: pd.DataFrame
    roles: dict
    edges: pd.DataFrame | None

    @cached_property
    def data(self) -> Experiment:
        return Experiment(self.frame, treatment="arm", outcome="bought", id="id", **self.roles)

    def with_columns(self, **columns) -> "Trial":
        return replace(self, frame=self.frame.assign(**columns))

    def without(self, rows) -> "Trial":
        return replace(self, frame=self.frame[~np.asarray(rows)])


def make_trial(design: Design, seed: int, spillover: float = 0.0) -> Trial:
    """`spillover` is added to the log-odds of a unit whose cluster-mates, or neighbours, are all treated."""
    random = np.random.default_rng(seed)
    frame, group = _units(design, random)
    arm, roles = _assign(design, frame, group, random)
    edges = None if design.clusters and design.draw != "cluster" else _alike_neighbours(frame, random)
    treated = (arm > 0) * 1.0
    exposure = _exposure(frame, treated, group, edges) if spillover else np.zeros(len(frame))
    odds = 0.5 * frame["score"] + 0.3 * treated + spillover * (exposure - exposure.mean())
    if design.clusters:
        odds += random.normal(0, 0.5, design.clusters)[group] + 0.3 * np.log(np.bincount(group)[group] / 20)
    odds += np.log(design.base_rate / (1 - design.base_rate))
    frame["arm"], frame["bought"] = arm, (random.random(len(frame)) < 1 / (1 + np.exp(-odds))).astype(int)
    return Trial(design, frame, roles, edges)


def _units(design: Design, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows of one group (a cluster, or a returning id) resemble each other."""
    rows = design.rows
    group = np.arange(rows) % (design.clusters or (rows // 4 if design.draw == "returning" else rows))
    if design.unequal:
        sizes = random.lognormal(0, 1, design.clusters)
        group = random.choice(design.clusters, rows, p=sizes / sizes.sum())
    groups, zipf = group.max() + 1, 1 / np.arange(1, design.levels + 1)
    frame = pd.DataFrame(
        {
            "id": group if design.draw == "returning" else np.arange(rows),
            "score": (random.normal(size=groups)[group] + random.normal(size=rows)) / np.sqrt(2),
            "age": np.where(random.random(rows) < 0.05, np.nan, random.integers(18, 80, rows)),
            "income": random.lognormal(0, 2, groups)[group],
            "refunds": random.exponential(50, rows) * (random.random(rows) < 0.01),
            "region": pd.Categorical(random.choice(design.levels, groups, p=zipf / zipf.sum())[group]),
        }
    )
    return frame, group


def _assign(design: Design, frame: pd.DataFrame, group: np.ndarray, random) -> tuple[np.ndarray, dict]:
    rows, groups = len(frame), group.max() + 1
    roles = {"allocation": dict(enumerate(design.shares))}
    if design.clusters:
        frame["school"], roles["cluster"] = group, "school"
    if design.draw in ("row", "cluster"):
        arms = random.choice(len(design.shares), rows, p=design.shares)
        return arms[group] if design.draw == "cluster" else arms, roles
    if design.draw == "pairs":
        place = frame["score"].rank().astype(int).to_numpy() - 1
        frame["pair"] = place // 2
        return (place + random.integers(0, 2, rows)[place // 2]) % 2, {**roles, "strata": "pair"}
    luck = random.random(rows)
    if design.draw == "two-stage":
        chance = random.choice([0.2, 0.8], groups)[group]
    elif design.draw == "returning":
        splits = np.array([0.5, 0.5, 0.9, 0.2])
        frame["month"] = np.arange(rows) // groups
        frame["score"] += 0.5 * frame["month"]
        chance, luck = splits[frame["month"]], luck[group]
        roles = {"campaign": "month", "allocation": {m: {0: 1 - s, 1: s} for m, s in enumerate(splits)}}
    elif design.draw == "explore":
        chance = frame["chance"] = np.where(frame["score"] > 1.28, 0.91, 0.01)
        roles = {"propensity": "chance"}
    else:
        chance, roles = 1 / (1 + np.exp(-0.7 * frame["score"])), {"design": "observational"}
    return np.asarray(luck < chance).astype(int), roles


def _alike_neighbours(frame: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Friends have like scores, and so like outcomes, with no interference at all."""
    units = frame.drop_duplicates("id")
    ids = units["id"].to_numpy()[np.argsort(units["score"].to_numpy())]
    near = np.minimum(np.arange(len(ids)) + random.integers(1, 20, len(ids)), len(ids) - 1)
    return pd.DataFrame({"from": ids, "to": ids[near]})


def _exposure(frame: pd.DataFrame, treated: np.ndarray, group: np.ndarray, edges) -> np.ndarray:
    if edges is None:
        return (np.bincount(group, treated)[group] - treated) / np.maximum(np.bincount(group)[group] - 1, 1)
    starts = np.arange(0, len(frame), len(edges))[:, None]  # each campaign has every id, in order
    ends = [(edges[end].to_numpy() + starts).ravel() for end in ("from", "to")]
    unit, other = np.concatenate(ends), np.concatenate(ends[::-1])
    return np.bincount(unit, treated[other]) / np.bincount(unit)
