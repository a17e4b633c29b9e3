"""What targeting earns where the truth is known, and whether the intervals that report it hold."""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xgboost

from benchmarks.publish import markdown_table, publish
from liftgate import Experiment, UpliftModel, check, simulate
from liftgate.evaluation.results import Evaluation
from liftgate.evaluation.run import evaluate_run
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.simulate import Simulation, example_campaign, example_customers
from liftgate.params.project import Params

MONEY = {"value": 30, "cost": 0.5, "redemption_cost": 5}
COUPONS, AUDIENCE = 1000, 5000
EXPLORE, ROUNDS, ROUND_ROWS, ROUND_COUPONS = 0.2, 3, 10_000, 2000


def true_profit(world: Simulation) -> np.ndarray:
    """What a coupon adds for each customer, in expectation."""
    effect = world.effects["coupon"]
    cost = MONEY["cost"] + MONEY["redemption_cost"] * (world.baseline + effect)
    return (MONEY["value"] * effect - cost).to_numpy()


def likeliest_buyers(train: Experiment, customers: pd.DataFrame) -> np.ndarray:
    """The usual alternative to uplift: a model of who buys."""
    encoder = Encoder.fit(train)
    rows = xgboost.DMatrix(encoder.transform(train.frame), train.y)
    trees = xgboost.train({"objective": "binary:logistic", "max_depth": 3, "eta": 0.05}, rows, 200)
    return np.argsort(-trees.inplace_predict(encoder.transform(customers)))[:COUPONS]


def earnings(train: Experiment, model: UpliftModel, customers: Simulation) -> dict[str, float]:
    profit = true_profit(customers)
    return {
        "an oracle": np.sort(profit)[-COUPONS:].clip(min=0).sum(),
        "liftgate": profit[model.predict(customers.frame, budget=COUPONS, **MONEY)["treat"]].sum(),
        "chance": COUPONS * profit.mean(),
        "purchase probability": profit[likeliest_buyers(train, customers.frame)].sum(),
    }


def evaluated(data: Experiment, held_out: np.ndarray, model: UpliftModel, **limits: int) -> Evaluation:
    roles = {**data.roles.model_dump(), "path": "-", "features": data.features}
    params = Params(name="benchmark", data=roles, targeting={**MONEY, **limits})
    return evaluate_run(data, held_out, model, params).evaluation


def profit_covered(model: UpliftModel, rows: int, seeds: range) -> Iterator[bool]:
    """Whether the report's interval, from each of many holdouts, holds what the model really earns."""
    everyone = simulate(40 * AUDIENCE, seed=seeds.stop)
    treat = model.predict(everyone.frame, budget=40 * COUPONS, **MONEY)["treat"]
    truth = true_profit(everyone)[treat].sum() / 40
    for seed in seeds:
        holdout = simulate(rows, seed=seed, first_id=10**7).experiment()
        report = evaluated(holdout, np.ones(rows, dtype=bool), model, budget=COUPONS, audience=AUDIENCE)
        yield report.profit.chosen.profit.low <= truth <= report.profit.chosen.profit.high


def coupons(campaigns: int, holdouts: int) -> str:
    example = example_campaign()
    others = [
        (simulate(len(example.frame), seed=n), simulate(AUDIENCE, seed=500 + n)) for n in range(campaigns)
    ]
    results, covered = [], []
    for number, (campaign, customers) in enumerate([(example, example_customers()), *others], 1):
        train, holdout = campaign.experiment().split()
        model = UpliftModel().fit(train)
        results.append(earnings(train, model, customers))
        covered += profit_covered(model, len(holdout), range(1000 * number, 1000 * number + holdouts))
    earned = pd.DataFrame(results)
    shares = earned.div(earned["an oracle"], axis=0)
    rows = [
        (
            name,
            f"{earned[name][0]:,.0f}",
            f"{share[0]:.0%}",
            f"{share[1:].mean():.0%}",
            f"{share[1:].min():.0%}",
        )
        for name, share in shares.items()
    ]
    header = [
        "chosen by",
        "extra profit",
        "of the oracle's",
        f"mean of {campaigns} other draws",
        "their worst",
    ]
    return (
        f"{markdown_table(header, rows)}\n\nThe report's 95% interval for that profit held the truth for "
        f"{np.mean(covered):.1%} of {len(covered):,} holdouts."
    )


def run_campaign(
    model: UpliftModel, world: Simulation, name: str, random: np.random.Generator
) -> pd.DataFrame:
    """Score, send by `assigned_arm`, and join the scores to what then happened."""
    customers = world.frame.drop(columns=["arm", "purchased"])
    scores = model.predict(customers, budget=ROUND_COUPONS, explore=EXPLORE, campaign=name, **MONEY)
    chance = world.baseline + world.effects["coupon"] * (scores["assigned_arm"] == "coupon")
    return customers.merge(scores).assign(purchased=(random.random(len(chance)) < chance) * 1, campaign=name)


def loop(seed: int) -> Iterator[dict[str, float]]:
    """After a randomised pilot, each model learns only from the campaigns that its forerunners assigned."""
    random, tables, effects = np.random.default_rng(seed), [], []
    quick = {"learners": ["t", "dr"], "outcomes": "additive", "effects": "additive"}
    model = UpliftModel(**quick).fit(simulate(ROUND_ROWS, seed=seed).experiment())
    for number in range(1, ROUNDS + 1):
        world = simulate(ROUND_ROWS, seed=seed + number, first_id=number * ROUND_ROWS + 1)
        tables.append(run_campaign(model, world, f"round {number}", random))
        effects.append(world.effects["coupon"].mean())
        roles = world.roles | {
            "treatment": "assigned_arm",
            "propensity": "propensity",
            "campaign": "campaign",
        }
        data = Experiment(pd.concat(tables, ignore_index=True), **roles)
        train, holdout = data.split()
        blocked = check(data).blocked
        model = model if blocked else UpliftModel(**quick).fit(train)
        report = evaluated(data, np.isin(data.row_hashes, holdout.row_hashes), model)
        ate, deployed = report.effects["coupon"].ate_interval, report.deployed[-1].profit
        truth = np.mean(effects)
        earned = true_profit(world) @ tables[-1]["propensity_coupon"]
        yield {
            "round": number,
            "passed": not blocked,
            "truth": truth,
            "error": ate.estimate - truth,
            "se": ate.se,
            "naive": data.y[data.w == 1].mean() - data.y[data.w == 0].mean() - truth,
            "covered": ate.low <= truth <= ate.high,
            "earnings z": (deployed.estimate - earned) / deployed.se,
            "earnings covered": deployed.low <= earned <= deployed.high,
        }


def loops(count: int) -> str:
    results = pd.DataFrame([row for seed in range(count) for row in loop(10**5 + 10 * seed)])
    rows = [
        (
            number,
            f"{runs['passed'].sum()} of {count}",
            f"{runs['truth'].mean():+.4f}",
            f"{runs['error'].mean():+.4f} ± {runs['error'].sem():.4f}",
            f"{runs['naive'].mean():+.4f}",
            f"{runs['covered'].mean():.0%}",
            f"{runs['earnings covered'].mean():.0%}",
        )
        for number, runs in results.groupby("round")
    ]
    header = ["round", "pass the checks", "true ATE", "bias of the ATE ± s.e.", "bias of plain means"]
    return markdown_table([*header, "ATE covered", "campaign's profit covered"], rows)


def main(quick: bool = False) -> None:
    publish("targeting.md", "profit", coupons(*((1, 5) if quick else (9, 50))), quick=quick)
    publish("targeting.md", "loop", loops(2 if quick else 40), quick=quick)


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
