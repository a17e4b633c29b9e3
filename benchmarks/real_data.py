"""Held-out gain on three real experiments, over ten splits, against causalml. About six minutes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.publish import (
    Headline,
    command_line,
    markdown_table,
    publish,
    publish_headlines,
    published_table,
)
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
PARTS = dict(zip(("hillstrom", "starbucks", "social-pressure"), EXPERIMENTS, strict=True))
HEADER = (
    "experiment",
    "rows",
    "liftgate (one holdout's standard error)",
    "best peer",
    "its gain",
    "liftgate's lead (spread over splits)",
)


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


def headlines() -> list[Headline]:
    leads, distances = [], []
    for cells in published_table("benchmarks.md", "real-data").values():
        _, _, ours, _, theirs, difference = cells.values()
        lead, standard_error = float(difference.split()[0]), float(ours.split()[1].strip("()"))
        leads.append(lead / float(theirs))
        distances.append(abs(lead) / standard_error)
    return [
        Headline(
            "gain on three real experiments",
            f"{min(leads):+.0%} to {max(leads):+.0%}, at most {max(distances):.1f} standard errors apart",
            "causalml's best learner on each",
            "[Benchmarks](docs/benchmarks.md#real-experiments)",
        )
    ]


def main(quick: bool = False, parts: Sequence[str] = ()) -> None:
    """An experiment that this run leaves out keeps its published row."""
    names = [PARTS[part] for part in parts or PARTS]
    names = [name for name in names if (PUBLIC_DATA / EXPERIMENTS[name][0]).is_file()]
    if not names:
        print(f"Skipped: no such experiment is in {PUBLIC_DATA}. Set LIFTGATE_PUBLIC_DATA.")
        return
    if quick:
        print(markdown_table(HEADER, [row(names[0], 2)]))
        return
    rows = {name: [*cells.values()] for name, cells in published_table("benchmarks.md", "real-data").items()}
    rows |= {name: row(name, 10) for name in names}
    publish("benchmarks.md", "real-data", markdown_table(HEADER, rows.values()))
    publish_headlines(headlines())


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
