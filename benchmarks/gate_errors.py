"""How often intervals cover the truth, and how often the gate errs: python -m benchmarks.gate_errors

Each run draws a holdout. The models are fixed functions of the features, as a trained model is to a holdout,
so that the truth is known. One cross-fit per run serves `evaluate`'s figures and every decision.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from benchmarks.publish import Headline, markdown_table, publish, publish_headlines, published_table
from liftgate import Experiment
from liftgate.estimates import Estimates
from liftgate.evaluation.effects import average_effects
from liftgate.evaluation.sample import cross_fit_sample, untargeted
from liftgate.evaluation.scored import ScoredModel
from liftgate.gate.decision import decide
from liftgate.gate.evidence import Evidence, PairedComparison, Recent
from liftgate.gate.gather import standing
from liftgate.gate.spending import next_attempt
from liftgate.params.data import Feature
from liftgate.params.gate import GateParams
from liftgate.params.targeting import TargetingParams
from liftgate.seeds import derive_seed

FEATURES = [Feature(name=f"x{place}", type="number") for place in range(4)]
GATE = GateParams()
RUNS, RETRIES = 1_000, 20
POPULATION = 1_000_000


@dataclass(frozen=True)
class Setting:
    """x0 moves only the outcome, x1 and x2 move the effect equally, and x3 does nothing."""

    name: str
    rows: int = 2_000
    rate: float = 0.25
    shares: tuple[float, ...] = (0.5, 0.5)  # the control first
    spend: bool = False
    clusters: int = 0
    whole_clusters: bool = False  # assigned together, and of unequal size
    targeted: str = ""  # "declared" or "estimated" propensities
    levels: int = 0  # distinct scores
    sign: int = 1
    money: dict[str, float] = field(default_factory=dict)


SETTINGS = (
    Setting("common outcome"),
    Setting("1% outcome", rows=8_000, rate=0.008),
    Setting("95/5 arms", rows=4_000, shares=(0.05, 0.95)),
    Setting("95/5 arms, 1% outcome", rows=8_000, rate=0.008, shares=(0.05, 0.95)),
    Setting("heavy-tailed spend", rows=4_000, rate=0.1, spend=True),
    Setting("three arms", rows=3_000, shares=(1 / 3, 1 / 3, 1 / 3)),
    Setting("10 clusters", clusters=10),
    Setting("10 clusters, assigned whole", clusters=10, whole_clusters=True),
    Setting("200 clusters, assigned whole", clusters=200, whole_clusters=True),
    Setting("past targeting, declared", targeted="declared"),
    Setting("past targeting, estimated", targeted="estimated"),
    Setting("ties: three scores", levels=3),
    Setting("churn, money, budget", sign=-1, money={"value": 20, "redemption_cost": 0.5, "budget": 500}),
)


def units(setting, rows, random, clusters):
    """Features, each arm's expected outcome, and the clusters, which differ in level and in effect."""
    x = random.uniform(-1, 1, (4, rows))
    cluster = np.arange(rows) % (clusters or rows)
    if setting.whole_clusters and clusters:
        sizes = random.uniform(0.5, 1.5, clusters)
        cluster = np.sort(random.choice(clusters, rows, p=sizes / sizes.sum()))
    level, response = random.uniform(-0.2, 0.2, (2, clusters or rows))[:, cluster] * bool(setting.clusters)
    base = 1.1 + 0.3 * x[0] + 0.3 * (x[0] ** 2 - 1 / 3) + level
    effect = 0.3 + 0.35 * (x[1] + x[2]) + response
    # A second treatment is as good as the first on average, and better where x1 + x2 is low.
    arms = [base, base + effect, base + 0.6 - effect][: len(setting.shares)]
    means = setting.rate * np.array(arms)
    return x, (means if setting.sign > 0 else 1 - means), cluster


def chances(setting, x):
    if not setting.targeted:
        return np.outer(setting.shares, np.ones(x.shape[1]))
    treated = 1 / (1 + np.exp(-1.5 * x[0] - 0.5 * x[1]))  # likely buyers got more
    return np.array([1 - treated, treated])


def draw(setting, random):
    x, means, cluster = units(setting, setting.rows, random, setting.clusters)
    propensity = chances(setting, x)
    w = (random.random(setting.rows) > propensity.cumsum(axis=0)[:-1]).sum(axis=0)
    if setting.whole_clusters:
        w = random.permutation(setting.clusters)[cluster] % 2
    y = 1.0 * (random.random(setting.rows) < means[w, np.arange(setting.rows)])
    if setting.spend:
        y *= random.lognormal(-(1.2**2) / 2, 1.2, setting.rows)  # a mean of 1
    frame = pd.DataFrame({**{f.name: x[i] for i, f in enumerate(FEATURES)}, "w": w, "y": y})
    frame["unit"], frame["p"] = cluster, propensity[1]
    roles = {"cluster" if setting.clusters else "id": "unit", "lower_is_better": setting.sign < 0}
    roles |= {"declared": {"propensity": "p"}, "estimated": {"design": "observational"}}.get(
        setting.targeted, {}
    )
    return Experiment(frame, treatment="w", outcome="y", features=FEATURES, **roles), x


def model(setting, signal, slope=0.35):
    """Estimates from one feature. With x1 or x2 and the default slope, they are right given that feature."""
    if setting.levels:
        signal = (np.floor((signal + 1) / 2 * setting.levels) + 0.5) / setting.levels * 2 - 1
    uplift = setting.rate * np.column_stack([0.3 + slope * signal, 0.3 - slope * signal])
    arms = tuple(str(arm) for arm in range(1, len(setting.shares)))
    baseline = np.full(len(signal), 1.1 * setting.rate if setting.sign > 0 else 1 - 1.1 * setting.rate)
    return Estimates(arms, uplift[:, : len(arms)], baseline, np.ones(len(signal), bool), setting.sign)


def truths(setting):
    """Each figure by its plain definition, on a large population whose effects are known."""
    x, means, _ = units(setting, POPULATION, np.random.default_rng(0), 0)
    effects, uplift = means[1:] - means[0], model(setting, x[1]).uplift
    arm, score = uplift.argmax(axis=1), uplift.max(axis=1)
    own = setting.sign * effects[arm, np.arange(POPULATION)]
    by_score = pd.Series(own).groupby(score).transform("mean").to_numpy()[np.argsort(-score)]
    curve = by_score.cumsum() / POPULATION
    depths = np.arange(1, POPULATION + 1) / POPULATION
    value = own * setting.money.get("value", 1)
    if setting.money:
        value -= setting.money["redemption_cost"] * (1 - means[1])
        score = score - np.quantile(score, 1 - setting.money["budget"] / setting.rows)
    return {
        "ATE": effects[0].mean(),
        "ATT": np.average(effects[0], weights=chances(setting, x)[1]),
        "AUUC": curve.mean(),
        "gain": curve.mean() - (setting.sign * effects).mean(axis=1).max() / 2,
        "AUTOC": (curve / depths).mean() - curve[-1],
        "top 30%": curve[int(0.3 * POPULATION)] / 0.3,
        "policy value": (value * (score > 0)).mean(),
        "paired AUUC": 0.0,
    }


def intervals(entry, rival):
    result, effect = entry.result(buckets=1), average_effects(entry.sample.robust)["1"]
    found = (
        effect.ate_interval,
        effect.att_interval,
        result.auuc_interval,
        result.gain_interval,
        result.autoc,
    )
    return (*found, result.uplift_at[30], result.policy_value, entry.less(rival)[0])


def mistakes(setting, sample, x, entry, rival, random):
    """Whether each wrong decision was made in this run. Every case sits on the boundary of its test."""
    hashes, plain = sample.tie_breaks, untargeted(sample)
    blank = Evidence(
        outcome="y", priced=False, rows=len(sample), clustered=False, challenger=None, champion=None,
        recent=None, untargeted=plain,
    )  # fmt: skip

    def promoted(challenger, spending, champion=None):
        # No challenger passes without a significant gain, so the rest need not be measured for most.
        if not all(gain.above(spending.level(GATE.alpha)) for gain in challenger.gains().values()):
            return False
        duel = None
        if champion:
            auuc, value = challenger.less(champion)
            curves = {"challenger_curve": (), "champion_curve": ()}
            duel = PairedComparison(rows=len(sample), auuc=auuc, policy_value=value, new_share=0, **curves)
        evidence = blank.model_copy(update={"challenger": standing(challenger), "champion": duel})
        return decide(evidence, [], True, spending, GATE).promote

    def noise(signal):
        return ScoredModel(sample, model(setting, signal, slope=0.1))

    first = next_attempt(None, "0", hashes)
    twins = [ScoredModel(sample, model(setting, (x[1] + tilt * x[3]) / 1.1)) for tilt in (0.1, -0.1)]
    spending, retried = None, False
    for attempt in range(RETRIES):
        spending = next_attempt(spending, str(attempt), hashes)
        retried = retried or promoted(noise(np.sin(random.normal(0, 4, 2) @ x[[0, 3]] + attempt)), spending)
    # When a send costs just what it earns on average, every policy that ignores x1 and x2 is worth the same.
    even = replace(sample, params=TargetingParams(cost=0.3 * setting.rate))
    idle = ScoredModel(even, model(setting, x[0]))
    recent = Recent(period="", untargeted=untargeted(even), challenger=None, champion=standing(idle))
    health = decide(blank.model_copy(update={"recent": recent}), [], True, first, GATE)
    return {
        "noise promoted": promoted(noise(x[0]), first),
        "near-constant promoted": promoted(noise(1.0 * (x[0] > 0.98)), first),
        "equal model promoted": promoted(entry, first, rival),
        "near twin promoted": promoted(twins[0], first, twins[1]),
        "any of 20 retries": retried,
        "harmless champion retired": health.retire_champion,
        "worthless arm advised": recent.untargeted.arm is not None,
        "good model promoted": promoted(entry, first),
    }


def run_setting(setting, runs):
    truth, covered, decided = truths(setting), defaultdict(list), defaultdict(list)
    for run in range(runs):
        random = np.random.default_rng(derive_seed(run, setting.name))
        data, x = draw(setting, random)
        sample = cross_fit_sample(data, TargetingParams(**setting.money), seed=run)
        x = x[:, sample.rows]
        entry, rival = (ScoredModel(sample, model(setting, x[place])) for place in (1, 2))
        for (name, true), interval in zip(truth.items(), intervals(entry, rival), strict=True):
            covered[name].append(interval.low <= true <= interval.high)
        for name, happened in mistakes(setting, sample, x, entry, rival, random).items():
            decided[name].append(happened)
    return [
        {name: f"{100 * np.mean(flags):.1f}" for name, flags in table.items()} for table in (covered, decided)
    ]


def headlines() -> list[Headline]:
    first = next_attempt(None, "0", np.zeros(1, dtype=np.uint64))
    rates = [float(row["noise promoted"]) for row in published_table("gate.md", "gate-errors").values()]
    return [
        Headline(
            "noise promoted at a first try",
            f"{min(rates)}% to {max(rates)}% of the time",
            f"an aim of {first.level(GATE.alpha):.1%}",
            "[The gate](docs/gate.md#error-rates)",
        )
    ]


def main(quick: bool = False, runs: int = RUNS, only: str = ""):
    results = {}
    for setting in (setting for setting in SETTINGS if only in setting.name):
        found = results[f"{setting.name} ({setting.rows:,})"] = run_setting(setting, 5 if quick else runs)
        print(setting.name, *(" ".join(table.values()) for table in found), sep=" | ", flush=True)
    for place, (page, name) in enumerate((("evaluation.md", "coverage"), ("gate.md", "gate-errors"))):
        header = ["setting (rows)", *next(iter(results.values()))[place]]
        rows = [[setting, *tables[place].values()] for setting, tables in results.items()]
        publish(page, name, markdown_table(header, rows), quick=quick or bool(only) or runs != RUNS)
    if not quick:
        publish_headlines(headlines())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--only", default="", help="Print just the settings whose name holds this.")
    main(**vars(parser.parse_args()))
