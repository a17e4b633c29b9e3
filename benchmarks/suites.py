"""Experiments with known effects, for measuring error. Every fifth row is scored; the rest train."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from liftgate import Experiment

PUBLIC_DATA = Path(os.environ.get("LIFTGATE_PUBLIC_DATA") or Path(__file__).parents[2] / "shared" / "data")


@dataclass(frozen=True)
class Case:
    name: str
    features: pd.DataFrame
    w: np.ndarray
    y: np.ndarray
    effect: np.ndarray
    share: float | None = None  # treated, in a randomised trial

    @property
    def scored(self) -> np.ndarray:
        return np.arange(len(self.y)) % 5 == 0

    def experiment(self, rows: np.ndarray | slice) -> Experiment:
        frame = self.features.assign(w=self.w, y=self.y)[rows]
        return Experiment(
            frame, treatment="w", outcome="y", design="randomized" if self.share else "observational"
        )

    def error(self, estimate: np.ndarray) -> float:
        """The root mean squared error of the effect (PEHE) on the scored rows."""
        return float(np.sqrt(np.mean((np.ravel(estimate) - self.effect[self.scored]) ** 2)))


def expit(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def numbered(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x")


def ihdp(data: Path, replications: Iterable[int]) -> Iterator[Case]:
    """Hill (2011), as simulated by Louizos and others (2017)."""
    for number in replications:
        table = pd.read_csv(data / "ihdp" / f"{number}.csv.gz", header=None).to_numpy()
        w, y, _, mu0, mu1 = table[:, :5].T
        yield Case(f"ihdp-{number}", numbered(table[:, 5:]), w.astype(int), y, mu1 - mu0)


def acic(data: Path, instances: Iterable[int]) -> Iterator[Case]:
    """Dorie and others (2019)."""
    features = pd.read_csv(data / "acic2016" / "x.csv.gz")
    for number in instances:
        table = pd.read_csv(data / "acic2016" / f"{number}.csv.gz")
        y = np.where(table.z == 1, table.y1, table.y0)
        yield Case(f"acic-{number}", features, table.z.to_numpy(), y, (table.mu1 - table.mu0).to_numpy())


def nie_wager(seeds: Iterable[int], rows: int = 6250) -> Iterator[Case]:
    """Set-ups A to D of Nie and Wager (2021), with 12 features and a noise of 1."""
    for seed in seeds:
        for place, setup in enumerate("ABCD"):
            random = np.random.default_rng([seed, place])
            x = random.random((12, rows)) if setup == "A" else random.normal(size=(12, rows))
            base, e, effect = _nie_wager_truth(setup, x)
            w = (random.random(rows) < e).astype(int)
            y = base + (w - 0.5) * effect + random.normal(size=rows)
            yield Case(
                f"nie-wager-{setup}-{seed}", numbered(x.T), w, y, effect, 0.5 if setup == "B" else None
            )


def _nie_wager_truth(setup: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | float, np.ndarray]:
    if setup == "A":
        wave = np.sin(np.pi * x[0] * x[1])
        return wave + 2 * (x[2] - 0.5) ** 2 + x[3] + 0.5 * x[4], wave.clip(0.1, 0.9), (x[0] + x[1]) / 2
    first, second = np.maximum(x[:3].sum(axis=0), 0), np.maximum(x[3] + x[4], 0)
    if setup == "B":
        return np.maximum(x[0] + x[1], x[2]).clip(0) + second, 0.5, x[0] + np.logaddexp(0, x[1])
    if setup == "C":
        return 2 * np.logaddexp(0, x[:3].sum(axis=0)), expit(-x[1] - x[2]), np.ones(x.shape[1])
    return (first + second) / 2, 1 / (1 + np.exp(-x[0]) + np.exp(-x[1])), first - second


def planted_hillstrom(data: Path, seed: int, rows: int = 42_000) -> Iterator[Case]:
    """Hillstrom's (2008) customers with planted yes-or-no outcomes. The seed draws the surfaces too."""
    customers = pd.read_csv(data / "hillstrom.csv").iloc[:, :8]
    settings = [(0.1, 0.5, "steps"), (0.015, 0.5, "smooth"), (0.23, 0.85, "mixed"), (0.06, 0.85, "none")]
    for place, (rate, share, shape) in enumerate(settings):
        random = np.random.default_rng([seed, place])
        table = customers.sample(rows, random_state=random).reset_index(drop=True)
        spend, months = np.log(table.history), table.recency
        smooth = [(spend - spend.mean()) / spend.std(), (6 - months) / 3.5, np.exp(-months / 3) * 3 - 0.8]
        steps = [table.womens, table.newbie, months <= 4, table.history > 300, table.zip_code == "Rural"]
        steps += [table.channel == "Web", table.mens]
        smooth, steps = (random.permutation(np.array(parts, dtype=float)) for parts in (smooth, steps))
        base = random.normal(0, 0.3, 3) @ smooth + random.normal(0, 0.35, 7) @ random.permutation(steps)
        base += np.log(rate / (1 - rate)) - base.mean()
        lift = {
            "steps": 0.1 + 0.6 * steps[0] * (1 - steps[1]) - 0.4 * steps[2],
            "smooth": 0.4 + 0.3 * smooth[0] + 0.2 * smooth[0] * smooth[1],
            "mixed": 0.5 * steps[0] * np.tanh(1 + smooth[0]) - 0.25 * steps[1] + 0.1,
            "none": np.full(rows, 0.3),
        }[shape]
        w = (random.random(rows) < share).astype(int)
        y = (random.random(rows) < expit(base + w * lift)).astype(int)
        yield Case(f"hillstrom-{shape}-{seed}", table, w, y, expit(base + lift) - expit(base), share)


def large_trial(rows: int, features: int = 20, seed: int = 0) -> Case:
    """A 50/50 trial with a yes-or-no outcome, in which seven features matter."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((features, rows), dtype=np.float32)
    base = -1.5 + 0.6 * x[0] + 0.4 * np.sin(2 * x[1]) + 0.3 * x[2] * x[3] + 0.4 * (x[4] > 0.5)
    lift = 0.15 + 0.3 * np.tanh(x[5]) + 0.4 * (x[0] > 0) * (x[6] > 0) - 0.1 * x[2]
    w = random.integers(0, 2, rows)
    y = (random.random(rows) < expit(base + w * lift)).astype(int)
    return Case(f"trial-{rows}", numbered(x.T), w, y, expit(base + lift) - expit(base), 0.5)
