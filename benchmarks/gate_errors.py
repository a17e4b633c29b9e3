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
from liftgate.evaluation.gain import NetRanking
from liftgate.evaluation.intervals import TAIL, critical_value
from liftgate.evaluation.ranking import Curve
from liftgate.evaluation.sample import capped_sample, cross_fit_sample, untargeted
from liftgate.evaluation.scored import ScoredModel
from liftgate.experiment.tails import Cap
from liftgate.gate.decision import decide
from liftgate.gate.evidence import Evidence, PairedComparison, Proof, Recent
from liftgate.gate.gather import against_baselines
from liftgate.gate.health import champion_health
from liftgate.gate.proof import Unseen, best_test
from liftgate.gate.spending import next_attempt
from liftgate.params.data import Feature
from liftgate.params.gate import GateParams
from liftgate.params.targeting import TargetingParams
from liftgate.policy.money import Money
from liftgate.seeds import derive_seed

FEATURES = [Feature(name=f"x{place}", type="number") for place in range(4)]
GATE = GateParams()
RUNS, RETRIES = 500, 20
POPULATION = 1_000_000
HOPELESS = 1.0  # a model whose rough z-score is this far short of a try's need not be put to the gate
TRIES = [next_attempt(None, "0", np.zeros(1, np.uint64))]
while len(TRIES) < RETRIES:
    TRIES.append(next_attempt(TRIES[-1], str(len(TRIES)), np.zeros(1, np.uint64)))
TABLES = (("evaluation.md", "coverage"), ("gate.md", "gate-errors"))


@dataclass(frozen=True)
class Setting:
    """x0 moves only the outcome, x1 and x2 move the effect equally, and x3 only sets an account's worth."""

    name: str
    rows: int = 2_000
    rate: float = 0.25
    shares: tuple[float, ...] = (0.5, 0.5)  # the control first
    sigma: float = 0.0  # of a buyer's log-normal spend, whose mean is 1
    huge: float = 0.0  # the size of an order that one row of each table places, whatever its arm
    effect: float = 1.0  # 0 for none at all
    clusters: int = 0
    whole_clusters: bool = False  # assigned together, and of unequal size
    targeted: str = ""  # "declared" or "estimated" propensities
    levels: int = 0  # distinct scores
    sign: int = 1
    money: dict[str, float | str] = field(default_factory=dict)

    @property
    def label(self):
        return f"{self.name} ({self.rows:,})"


COUPON = {"value": 20, "redemption_cost": 4}
ACCOUNTS = {"value": "worth", "cost": 1}
SETTINGS = (
    Setting("common outcome"),
    Setting("1% outcome", rows=8_000, rate=0.008),
    Setting("95/5 arms", rows=4_000, shares=(0.05, 0.95)),
    Setting("95/5 arms, 1% outcome", rows=8_000, rate=0.008, shares=(0.05, 0.95)),
    Setting("heavy-tailed spend", rows=4_000, rate=0.1, sigma=1.2),
    Setting("log-normal spend, σ = 2", rows=4_000, sigma=2),
    Setting("log-normal spend, σ = 2, 85/15 arms", rows=4_000, sigma=2, rate=0.2, shares=(0.15, 0.85)),
    Setting("one huge order", rows=4_000, sigma=0.5, huge=2_000),
    Setting("three arms", rows=3_000, shares=(1 / 3, 1 / 3, 1 / 3)),
    Setting("10 clusters", clusters=10),
    Setting("10 clusters, assigned whole", clusters=10, whole_clusters=True),
    Setting("200 clusters, assigned whole", clusters=200, whole_clusters=True),
    Setting("past targeting, declared", targeted="declared"),
    Setting("past targeting, estimated", targeted="estimated"),
    Setting("ties: three scores", levels=3),
    Setting("churn, money, budget", sign=-1, money={"value": 20, "redemption_cost": 0.5, "budget": 500}),
    Setting("redemption cost", money=COUPON),
    Setting("redemption cost, no effect", money=COUPON, effect=0),
    Setting("value column", money=ACCOUNTS),
    Setting("value column, no effect", money=ACCOUNTS, effect=0),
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
    arms = [base, base + setting.effect * effect, base + 0.6 - effect][: len(setting.shares)]
    means = setting.rate * np.array(arms)
    return x, (means if setting.sign > 0 else 1 - means), cluster


def worth(x):
    return 20 * np.exp(x[3])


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
    if setting.sigma:
        y *= random.lognormal(-(setting.sigma**2) / 2, setting.sigma, setting.rows)
    if setting.huge:
        y[random.integers(setting.rows)] += setting.huge
    frame = pd.DataFrame({**{f.name: x[i] for i, f in enumerate(FEATURES)}, "w": w, "y": y})
    frame["unit"], frame["p"], frame["worth"] = cluster, propensity[1], worth(x)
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
    value = setting.money.get("value", 1)
    value, send = worth(x) if value == "worth" else value, setting.money.get("cost", 0)
    redemption = setting.money.get("redemption_cost", 0)
    redeemers = means[1:] if setting.sign > 0 else 1 - means[1:]
    profits = setting.sign * effects * value - send - redemption * redeemers
    profit = profits[arm, np.arange(POPULATION)]
    net = score * value - send - redemption * (1.1 * setting.rate + score)
    cut = np.quantile(net, 1 - setting.money["budget"] / setting.rows) if "budget" in setting.money else 0
    return {
        "ATE": effects[0].mean(),
        "ATT": np.average(effects[0], weights=chances(setting, x)[1]),
        "AUUC": curve.mean(),
        "gain": curve.mean() - (setting.sign * effects[0]).mean() / 2,
        "AUTOC": (curve / depths).mean() - curve[-1],
        "top 30%": curve[int(0.3 * POPULATION)] / 0.3,
        "policy value": (profit * (net > cut)).mean(),
        "gain in money": (profit * pd.Series(net).rank(pct=True)).mean() - profits[0].mean() / 2,
        "paired AUUC": 0.0,
    }


def ranked(scored):
    return NetRanking.of(scored, np.zeros(len(scored.sample), dtype=np.intp))


def intervals(entry, rival):
    robust, targeting = entry.sample.robust, entry.targeting
    effect = average_effects(robust)["1"]
    (top,) = Curve(robust, targeting.ranking, targeting.uplift, depths=np.array([0.3])).points()
    return (
        effect.ate_interval,
        effect.att_interval,
        *map(robust.measure, (targeting.auuc, targeting.gain_over(1), targeting.autoc)),
        top.times(1 / 0.3),
        robust.measure(entry.profit),
        ranked(entry).gains()["1"],
        robust.measure(targeting.auuc - rival.targeting.auuc),
    )


def mistakes(setting, data, sample, x, random):
    """Whether each wrong decision was made in this run. Every case sits on the boundary of its test."""
    cap, everyone = Cap.of(data.y), np.ones(len(data), dtype=bool)
    capped = cap and capped_sample(data, sample, cap)
    blank = Evidence(
        outcome="y", priced=sample.params.priced, rows=len(sample), clustered=False, challenger=None,
        champion=None, recent=None, untargeted=untargeted(sample),
    )  # fmt: skip

    def scored(estimates, on=sample):
        return ScoredModel(on, estimates.take(on.rows))

    def promoted(estimates, spending, champion=None):
        level, pair = spending.level(GATE.alpha), None
        if champion:
            ours, theirs = scored(estimates), scored(champion)
            value = sample.robust.measure(ours.profit - theirs.profit)
            limited = sample.params.limited
            area = None if limited else sample.robust.measure(ranked(ours).area - ranked(theirs).area)
            if not any(each and each.above(level) for each in (area, value)):
                return False
            pair = PairedComparison(
                rows=len(sample), auuc=ours.less(theirs)[0], area=area, policy_value=value, new_share=0,
                challenger_curve=(), champion_curve=(),
            )  # fmt: skip
        test = best_test(data, Unseen(everyone, estimates), sample, cap)
        if test is None or test.p_value > level:  # the rest then need not be measured
            return False
        found = {"proof": Proof(test=test), "challenger": against_baselines(scored(estimates))}
        return decide(blank.model_copy(update={**found, "champion": pair}), [], True, spending, GATE).promote

    # Where accounts differ in worth and the treatment works, even noise earns, by ranking on their worth.
    if sample.money.varies and setting.effect:
        noisy = None
    else:
        noisy = [each.robust.values(each.profit(1)) for each in (sample, capped) if each]

    def noise_promoted(signal, spending):
        centred = signal[sample.rows] - signal[sample.rows].mean()
        terms = [centred * (profit - profit.mean()) for profit in noisy]
        needed = critical_value(TAIL if setting.clusters else spending.level(GATE.alpha), np.inf) - HOPELESS
        if not (sample.money.varies or len(setting.shares) > 2) and all(
            term.sum() < needed * np.sqrt(term @ term) for term in terms
        ):
            return False
        return promoted(model(setting, signal, slope=0.1), spending)

    first, good = TRIES[0], model(setting, x[1])
    twins = [model(setting, (x[1] + tilt * np.sin(9 * x[0])) / 1.1) for tilt in (0.1, -0.1)]
    # Sparing likely buyers a redemption is a true gain in order. Only with no effect is it wrong to promote.
    noise = x[0] if setting.money is not COUPON else x[3] if setting.effect else -x[0]
    retries = (np.sin(random.normal(0, 4, 2) @ [noise, x[3]] + attempt) for attempt in range(RETRIES))
    # When a send costs just what it earns on average, every policy that ignores x1 and x2 is worth the same.
    price = TargetingParams(cost=0.3 * setting.rate * setting.effect)
    even = replace(sample, params=price, money=Money.of(price, data.arms[1:], data.frame))
    idle = against_baselines(scored(model(setting, x[0]), even))
    recent = Recent(period="", untargeted=untargeted(even), challenger=None, champion=idle)
    health = champion_health(blank.model_copy(update={"recent": recent}), GATE)
    return {
        "noise promoted": noisy and noise_promoted(noise, first),
        "near-constant promoted": noisy and noise_promoted(1.0 * (noise > 0.98), first),
        "equal model promoted": promoted(good, first, model(setting, x[2])),
        "near twin promoted": promoted(twins[0], first, twins[1]),
        "any of 20 retries": noisy and any(map(noise_promoted, retries, TRIES)),
        "harmless champion retired": health.status == "fail",
        "worthless arm advised": recent.untargeted.arm is not None,
        "good model promoted": promoted(good, first) if setting.effect else None,
    }


def run_setting(setting, runs):
    truth, covered, decided = truths(setting), defaultdict(list), defaultdict(list)
    for run in range(runs):
        random = np.random.default_rng(derive_seed(run, setting.name))
        data, x = draw(setting, random)
        sample = cross_fit_sample(data, TargetingParams(**setting.money), seed=run)
        entry, rival = (ScoredModel(sample, model(setting, x[place, sample.rows])) for place in (1, 2))
        for (name, true), interval in zip(truth.items(), intervals(entry, rival), strict=True):
            covered[name].append(interval.low <= true <= interval.high)
        for name, happened in mistakes(setting, data, sample, x, random).items():
            decided[name].append(happened)
    return [
        {name: "n/a" if None in flags else f"{100 * np.mean(flags):.1f}" for name, flags in table.items()}
        for table in (covered, decided)
    ]


def headlines() -> list[Headline]:
    cells = [row["noise promoted"] for row in published_table(*TABLES[1]).values()]
    rates = [float(cell) for cell in cells if cell != "n/a"]
    return [
        Headline(
            "noise promoted at a first try",
            f"{min(rates)}% to {max(rates)}% of the time",
            f"an aim of {TRIES[0].level(GATE.alpha):.1%}",
            "[The gate](docs/gate.md#error-rates)",
        )
    ]


def main(quick: bool = False, runs: int = RUNS, only: str = ""):
    results = {}
    for setting in (setting for setting in SETTINGS if only in setting.name):
        found = results[setting.label] = run_setting(setting, 5 if quick else runs)
        print(setting.name, *(" ".join(table.values()) for table in found), sep=" | ", flush=True)
    quick = quick or runs != RUNS
    for place, (page, name) in enumerate(TABLES):
        columns = list(next(iter(results.values()))[place])
        cells = {} if quick else published_table(page, name)  # other settings keep their rows
        cells |= {label: tables[place] for label, tables in results.items()}
        labels = [setting.label for setting in SETTINGS if setting.label in cells]
        rows = [[label, *(cells[label].get(column, "") for column in columns)] for label in labels]
        publish(page, name, markdown_table(["setting (rows)", *columns], rows), quick=quick)
    if not quick:
        publish_headlines(headlines())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--only", default="", help="Run just the settings whose name holds this.")
    main(**vars(parser.parse_args()))
