"""Whether `plan`'s sizes have their power, its range holds the need, and the CACE's interval covers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks.publish import command_line, markdown_table, publish
from liftgate import plan
from liftgate.evaluation.aipw import AipwScores, effect_of
from liftgate.evaluation.effects import average_effects
from liftgate.evaluation.intervals import POWER, Interval
from liftgate.gate.proof import FOLDS
from liftgate.planning.next_campaign import rows_to_prove

ORDER_SIZE, ORDER_SPREAD = 50, 0.8  # the median order, and the standard deviation of its logarithm
MEAN_ORDER = ORDER_SIZE * np.exp(ORDER_SPREAD**2 / 2)
REVENUE_SD = float(MEAN_ORDER * np.sqrt(0.2 * np.exp(ORDER_SPREAD**2) - 0.2**2))  # where a fifth buy
TRIALS: dict[str, dict[str, Any]] = {
    "20% to 25%": {"baseline": 0.2, "effect": 0.05},
    "20% to 26%, four arms": {"baseline": 0.2, "effect": 0.06, "arms": 4},
    "20% to 27%, a tenth as control": {"baseline": 0.2, "effect": 0.07, "control_share": 0.1},
    "10% to 6%, a fifth as control": {"baseline": 0.1, "effect": -0.04, "control_share": 0.2},
    "0.5% to 1.2%": {"baseline": 0.005, "effect": 0.007},
    "1% to 2.5%, a tenth as control": {"baseline": 0.01, "effect": 0.015, "control_share": 0.1},
    "20% to 28%, clusters of 20, ICC 0.05": {
        "baseline": 0.2,
        "effect": 0.08,
        "cluster_size": 20,
        "icc": 0.05,
    },
    "an amount, clusters of 50, ICC 0.1": {"effect": 0.45, "sd": 1, "cluster_size": 50, "icc": 0.1},
    "revenue, a fifth buying, +4": {"effect": 4, "sd": REVENUE_SD},
}
LEVEL = 0.05 / 6  # the gate's at a second try
SLOPE = 0.07  # of the effect on the one feature that matters
RANKERS = {"fixed scores": 0, "a linear model, 3 features": 3, "a linear model, 12 features": 12}
PILOTS = (0.1, 0.25, 0.5, 2)  # as shares of the true need


def scores_of(w: np.ndarray, y: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> AipwScores:
    """A trial with no features, whose outcome model is each arm's mean."""
    means = np.bincount(w, y) / np.bincount(w)
    propensity, means = (np.repeat(each[:, None], len(w), axis=1) for each in (shares, means))
    return AipwScores(tuple(map(str, range(len(shares)))), 1, w, y, propensity, means, groups)


def outcomes(name: str, treated: np.ndarray, groups: np.ndarray | None, random: np.random.Generator) -> Any:
    trial, rows = TRIALS[name], len(treated)
    if name.startswith("revenue"):  # a fifth buy over both arms
        bought = random.random(rows) < 0.2 + trial["effect"] / MEAN_ORDER * (treated - 0.5)
        return bought * ORDER_SIZE * random.lognormal(0, ORDER_SPREAD, rows)
    mean, icc = trial.get("baseline", 0) + trial["effect"] * treated, trial.get("icc", 0)
    if groups is None:
        return 1.0 * (random.random(rows) < mean)
    if "sd" in trial:
        shared = random.normal(0, icc**0.5, groups[-1] + 1)[groups]
        return mean + trial["sd"] * (shared + random.normal(0, (1 - icc) ** 0.5, rows))
    rate = mean[:: trial["cluster_size"]]
    return 1.0 * (random.random(rows) < random.beta(rate * (1 / icc - 1), (1 - rate) * (1 / icc - 1))[groups])


def power(quick: bool) -> None:
    runs, table = 50 if quick else 3000, []
    for seed, (name, trial) in enumerate(TRIALS.items()):
        size, random, shown = plan(**trial), np.random.default_rng(seed), 0
        counts = np.array([size.control_rows, *[size.treatment_rows] * (size.arms - 1)])
        w = np.repeat(np.arange(size.arms), counts)
        groups = np.arange(size.rows) // trial["cluster_size"] if size.clusters else None
        for _ in range(runs):
            robust = scores_of(w, outcomes(name, w > 0, groups, random), counts / size.rows, groups)
            shown += robust.measure(effect_of(1)).times(np.sign(size.effect)).above()
        table.append([name, f"{size.rows:,}", f"{shown / runs:.1%}"])
    publish("planning.md", "power", markdown_table(["trial", "rows planned", "power"], table), quick=quick)


def measured_gains(features: int, rows: int, runs: int, random: np.random.Generator) -> np.ndarray:
    """Runs × (gain, standard error). A model scores each fold after training on those before it."""
    found = []
    for _ in range(runs // 50):
        shape = (50, FOLDS, rows // FOLDS)
        x = random.standard_normal((*shape, max(features, 1)), np.float32)
        w = random.random(shape, np.float32) < 0.5
        y = random.random(shape, np.float32) < 0.3 + w * (0.03 + SLOPE * x[..., 0])
        gamma = (4 * w.astype(np.float32) - 2) * (y - np.float32(0.315)) - np.float32(0.03)
        if features:
            slopes = (gamma[:, :, None, :] @ x).cumsum(axis=1)[:, :-1]
            score = (x[:, 1:] @ (slopes / np.linalg.norm(slopes, axis=-1, keepdims=True)).mT)[..., 0]
            values = gamma[:, 1:] * (ndtr(score) - 0.5) * np.sqrt(np.arange(1, FOLDS))[:, None]
        else:
            values = gamma * (ndtr(x[..., 0]) - 0.5)
        values = values.reshape(50, -1)
        found.append(np.column_stack([values.mean(axis=1), values.std(axis=1) / np.sqrt(values.shape[1])]))
    return np.concatenate(found)


def true_need(features: int, runs: int, random: np.random.Generator) -> int:
    """The rows at which the test passes four times in five, from a probit line through sizes around it."""

    def probit(rows: int, runs: int) -> float:
        gain, error = measured_gains(features, rows, runs, random).T
        return float(ndtri(np.clip(np.mean(gain > -ndtri(LEVEL) * error), 0.01, 0.99)))

    rough = next(
        rows for rows in (1000 * 1.3 ** np.arange(20)).astype(int) if probit(rows, 100) > ndtri(0.75)
    )
    sizes = (rough * np.array([0.75, 1, 1.33])).astype(int)
    slope, intercept = np.polyfit(np.log(sizes), [probit(rows, runs) for rows in sizes], 1)
    return round(np.exp((ndtri(POWER) - intercept) / slope))


def targeting(quick: bool) -> None:
    runs, table = 50 if quick else 1000, []
    for seed, (name, features) in enumerate(RANKERS.items()):
        random = np.random.default_rng(seed)
        need, cells = true_need(features, runs, random), []
        for rows in (round(share * need) for share in PILOTS):
            tests = (Interval.of(*each, rows) for each in measured_gains(features, rows, runs, random))
            low, _, high = np.array(
                [rows_to_prove([(t, LEVEL)], rows, learning=features > 0) for t in tests]
            ).T
            cells.append(f"{np.mean((low <= need) & (need <= high)):.0%} ({np.isinf(high).mean():.0%})")
        table.append([name, f"{round(need, -2):,}", *cells])
    header = ["ranked by", "true need", *(f"from {share:g} × the need" for share in PILOTS)]
    publish("planning.md", "range", markdown_table(header, table), quick=quick)


@dataclass(frozen=True)
class Reach:
    """Those who can be reached are half again as likely to buy anyway."""

    rows: int = 4000
    reach: float = 0.4
    crossing: float = 0.0  # the share of controls that get the treatment
    treated: float = 0.5
    baseline: float = 0.1
    effect: float = 0.1  # on the chance of buying
    revenue: bool = False
    cluster_size: int = 1

    def interval(self, random: np.random.Generator) -> Interval | None:
        groups = np.arange(self.rows) // self.cluster_size
        w = 1 * (random.random(groups[-1] + 1) < self.treated)[groups]
        local = random.uniform(0.5, 1.5, groups[-1] + 1)[groups]  # moves both reach and buying
        keenness = random.random(self.rows) / local
        got = 1.0 * (keenness < np.where(w, self.reach, self.crossing))
        chance = self.baseline * local * (1 + (keenness < self.reach) / 2) + self.effect * got
        y = 1.0 * (random.random(self.rows) < chance)
        if self.revenue:
            y *= ORDER_SIZE * random.lognormal(0, ORDER_SPREAD, self.rows)
        shares = np.array([1 - self.treated, self.treated])
        robust = scores_of(w, y, shares, groups if self.cluster_size > 1 else None)
        return average_effects(robust, got)["1"].cace_interval


REACHES = {
    "40% reached": Reach(),
    "no effect": Reach(effect=0),
    "10% reached": Reach(reach=0.1),
    "10% of controls treated": Reach(crossing=0.1),
    "a 2% outcome, a tenth as control": Reach(rows=10_000, baseline=0.02, effect=0.02, treated=0.9),
    "revenue": Reach(revenue=True),
    "revenue, a fifth as control": Reach(revenue=True, treated=0.8),
    "100 clusters": Reach(cluster_size=40),
}


def reach(quick: bool) -> None:
    runs, table = 20 if quick else 1000, []
    for seed, (name, world) in enumerate(REACHES.items()):
        random, truth = np.random.default_rng(seed), world.effect * (MEAN_ORDER if world.revenue else 1)
        found = [interval for _ in range(runs) if (interval := world.interval(random))]
        covered = sum(interval.low <= truth <= interval.high for interval in found) / runs
        mean = np.mean([interval.estimate for interval in found])
        table.append([name, f"{world.rows:,}", f"{truth:.3f}", f"{mean:.3f}", f"{covered:.1%}"])
    header = ["trial", "rows", "true CACE", "mean estimate", "covered by the 95% interval"]
    publish("evaluation.md", "reach", markdown_table(header, table), quick=quick)


PARTS = {"power": power, "range": targeting, "reach": reach}


def main(quick: bool = False, parts: Sequence[str] = ()) -> None:
    for name in parts or PARTS:
        PARTS[name](quick)


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
