"""Held-out gain on three real experiments, over ten splits, against causalml. About six minutes."""

import sys

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.publish import markdown_table, publish
from benchmarks.suites import PUBLIC_DATA, Case
from liftgate import UpliftModel, evaluate

OURS = "liftgate"
RIVALS = [f"causalml {name}, small trees" for name in "STXR"]
# The file, the arm's column, the treatment, the control, the outcome, and the columns that are no features.
EXPERIMENTS = {
    "Hillstrom, women's e-mail": (
        "hillstrom.csv",
        "segment",
        "Womens E-Mail",
        "No E-Mail",
        "visit",
        ["conversion", "spend"],
    ),
    "Starbucks": ("starbucks.csv.gz", "Promotion", "Yes", "No", "purchase", ["ID"]),
    "Social pressure, neighbours": (
        "social_pressure.csv.gz",
        "messages",
        "Neighbors",
        "Control",
        "primary2006",
        [],
    ),
}


def load(name: str) -> Case:
    file, arm, treatment, control, outcome, others = EXPERIMENTS[name]
    table = pd.read_csv(PUBLIC_DATA / file)
    table = table[table[arm].isin([treatment, control])].reset_index(drop=True)
    w, unknown = (table[arm] == treatment).to_numpy(int), np.full(len(table), np.nan)
    return Case(
        name, table.drop(columns=[arm, outcome, *others]), w, table[outcome].to_numpy(), unknown, w.mean()
    )


def gains(case: Case, split: int) -> dict[str, float]:
    """Each method's gain × 1,000 on a random 30%, and the standard error of ours."""
    train = np.random.default_rng(split).random(len(case.y)) < 0.7
    scores = {OURS: UpliftModel().fit(case.experiment(train)).estimate(case.features[~train]).uplift[:, 0]}
    scores |= {peer: peers.estimate(peer, case, train) for peer in RIVALS}
    models = evaluate(case.experiment(~train), scores).models
    return {"error": 1000 * models[OURS].gain_se, **{name: 1000 * models[name].gain for name in scores}}


def row(name: str, splits: int) -> tuple[str, ...]:
    case = load(name)
    found = pd.DataFrame(gains(case, split) for split in range(splits))
    mean = found.mean()
    best = mean[RIVALS].idxmax()
    lead = found[OURS] - found[best]
    ours, difference = f"{mean[OURS]:.2f} ({mean['error']:.2f})", f"{lead.mean():+.2f} ({lead.std():.2f})"
    return name, f"{len(case.y):,}", ours, best, f"{mean[best]:.2f}", difference


def main(quick: bool = False) -> None:
    names = [name for name, (file, *_) in EXPERIMENTS.items() if (PUBLIC_DATA / file).is_file()]
    if not names:
        print(f"Skipped: no public experiment is in {PUBLIC_DATA}. Set LIFTGATE_PUBLIC_DATA.")
        return
    rows = [row(names[0], 2)] if quick else [row(name, 10) for name in names]
    header = [
        "experiment",
        "rows",
        "liftgate (one holdout's standard error)",
        "best peer",
        "its gain",
        "liftgate's lead (spread over splits)",
    ]
    publish("benchmarks.md", "real-data", markdown_table(header, rows), quick=quick)


if __name__ == "__main__":
    main("--quick" in sys.argv)
