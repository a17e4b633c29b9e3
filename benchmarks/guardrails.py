"""Guardrails: whether their intervals cover the truth, and what pricing one earns."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from benchmarks.publish import command_line, markdown_table, publish
from liftgate import Experiment, UpliftModel
from liftgate.evaluation.aipw import effect_of
from liftgate.evaluation.sample import cross_fit_sample
from liftgate.params.targeting import TargetingParams

VALUE, COST = 20.0, 0.4
PRICES = {"unsubscribed": 40.0, "refunds": 1.0}
KINDS = {"unsubscribed": "yes or no", "refunds": "skewed amount"}
MEAN_REFUND = 40.0


def customers(rows: int, random: np.random.Generator) -> pd.DataFrame:
    """Taste moves the uplift. Fatigue, which goes with it in part, moves the rise in the guardrails."""
    taste, own, habit, *noise = random.normal(size=(6, rows))
    features = {"taste": taste, "fatigue": 0.5 * taste + np.sqrt(0.75) * own, "habit": habit}
    return pd.DataFrame(features | {f"noise_{place}": values for place, values in enumerate(noise)})


def truth(frame: pd.DataFrame) -> pd.DataFrame:
    """Each customer's true effect on the outcome and on each guardrail."""
    rise = 0.1 / (1 + np.exp(1.5 - 2.5 * frame["fatigue"]))
    uplift = 0.06 + 0.08 * np.tanh(frame["taste"])
    return pd.DataFrame({"bought": uplift, "unsubscribed": rise, "refunds": MEAN_REFUND * rise})


def trial(rows: int, random: np.random.Generator, guardrail: str) -> Experiment:
    frame = customers(rows, random)
    effects, sent = truth(frame), random.integers(2, size=rows)
    bought = random.random(rows) < 0.2 + 0.1 * np.tanh(frame["habit"]) + sent * effects["bought"]
    event = random.random(rows) < 0.02 + sent * effects["unsubscribed"]
    size = MEAN_REFUND * random.lognormal(-0.5, 1.0, rows) if guardrail == "refunds" else 1.0
    frame = frame.assign(sent=sent, bought=bought, **{guardrail: event * size})
    priced = {guardrail: {"cost": PRICES[guardrail]}}
    return Experiment(frame, treatment="sent", outcome="bought", guardrails=priced)


def net_values(frame: pd.DataFrame, guardrail: str) -> pd.Series:
    effects = truth(frame)
    return VALUE * effects["bought"] - COST - PRICES[guardrail] * effects[guardrail]


def coverage(quick: bool) -> None:
    runs, rows, lines = 20 if quick else 1000, 4000, []
    for seed, (name, kind) in enumerate(KINDS.items()):
        random = np.random.default_rng(seed)
        everyone = customers(2_000_000, random)
        rise, listed = truth(everyone)[name], everyone["taste"] > 0
        net = net_values(everyone, name)
        truths = (rise.mean(), rise[listed].mean(), (rise * listed).mean(), (net * listed).mean())
        covered = np.zeros(len(truths))
        for _ in range(runs):
            data = trial(rows, random, name)
            sample = cross_fit_sample(data, TargetingParams(value=VALUE, cost=COST), seed=0)
            policy = (data.frame["taste"].to_numpy()[sample.rows] > 0).astype(np.intp)
            own = sample.rises(policy)[name]
            found = (
                sample.guardrails[name].robust.measure(effect_of(1)),
                own.per_treated,
                own.per_customer,
                sample.robust.measure(sample.profit(policy)),
            )
            covered += [each.low <= true <= each.high for each, true in zip(found, truths, strict=True)]
        lines.append([f"{kind} ({rows:,})", *(f"{100 * count / runs:.1f}" for count in covered)])
    header = ["guardrail (rows)", "for everyone", "per treated", "per customer", "priced policy value"]
    publish("guardrails.md", "guardrail-coverage", markdown_table(header, lines), quick=quick)


def profit(quick: bool) -> None:
    draws, rows, lines = (1, 5000, []) if quick else (3, 40_000, [])
    for seed, (name, kind) in enumerate(KINDS.items()):
        shares = []
        for draw in range(draws):
            random = np.random.default_rng([seed, draw])
            model, fresh = UpliftModel().fit(trial(rows, random, name)), customers(50_000, random)
            net = net_values(fresh, name)
            lists = [
                model.predict(fresh, value=VALUE, cost=COST, guardrails=prices)["treat"]
                for prices in (None, {})
            ]
            shares.append([100 * net[treat].sum() / net[net > 0].sum() for treat in lists])
        cells = (f"{each.mean():.0f} ({each.min():.0f} to {each.max():.0f})" for each in np.array(shares).T)
        lines.append([f"{kind} ({rows:,})", *cells])
    header = ["guardrail (rows)", "priced", "ignored"]
    publish("guardrails.md", "guardrail-profit", markdown_table(header, lines), quick=quick)


PARTS: dict[str, Callable[[bool], None]] = {"coverage": coverage, "profit": profit}


def main(quick: bool = False, parts: Sequence[str] = ()) -> None:
    for part in parts or PARTS:
        PARTS[part](quick)


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
