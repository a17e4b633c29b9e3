"""Over a year of campaigns: how soon the models follow a change, and which campaigns are held as odd."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from benchmarks.monthly import SOUND, experiment, spoiled, year
from benchmarks.publish import command_line, markdown_table, publish
from liftgate import Experiment, UpliftModel
from liftgate.checks.campaigns import review_campaigns
from liftgate.checks.survey import Survey
from liftgate.params.checks import ChecksParams

MONTHS = np.arange(12)
# By month, how far the effect has moved from one feature to another.
CHANGES = {
    "a change one campaign ago": (5000, 1.0 * (MONTHS >= 11)),
    "a change two campaigns ago": (5000, 1.0 * (MONTHS >= 10)),
    "steady drift": (5000, MONTHS / 11),
    "no change": (5000, 0.0 * MONTHS),
    "no change, small campaigns": (500, 0.0 * MONTHS),
}
FAULTS: dict[str, Callable[[int, int], pd.DataFrame]] = {
    "every outcome 0": lambda rows, seed: spoiled(year(rows, seed), "empty"),
    "nine events in ten lost": lambda rows, seed: spoiled(year(rows, seed), "few", seed=seed),
    "outcomes shuffled": lambda rows, seed: spoiled(year(rows, seed), "wrong join", seed=seed),
    "daily sends, 60 days to ripen": lambda rows, seed: spoiled(
        year(rows, seed, days=30), "unripe", seed=seed
    ),
    "arms swapped, split 90:10": lambda rows, seed: spoiled(year(rows, seed, treated=0.9), "swapped"),
    "arms swapped, split 50:50": lambda rows, seed: spoiled(year(rows, seed), "swapped"),
}
SIZES = (500, 5000)


def shares_of_oracle(rows: int, moved: np.ndarray, seed: int) -> list[float]:
    """The gain from treating where the predicted effect is positive, with the date and without it."""
    random = np.random.default_rng([seed, rows])
    month = np.repeat(MONTHS, rows)
    x, future = (random.uniform(-(3**0.5), 3**0.5, (count, 10)) for count in (len(month), 10_000))

    def effect(x: np.ndarray, moved: np.ndarray) -> np.ndarray:
        return np.asarray(
            0.02 + 0.06 * (np.cos(moved * np.pi / 2) * x[:, 0] + np.sin(moved * np.pi / 2) * x[:, 1])
        )

    w = random.integers(0, 2, len(month))
    y = 1 * (random.random(len(month)) < 0.3 + 0.05 * x[:, 3] + w * effect(x, moved[month]))
    frame, truth = pd.DataFrame(x).add_prefix("x").assign(w=w, y=y), effect(future, moved[-1])
    dated = frame.assign(day=(np.datetime64("2025-01") + month).astype("M8[s]"))
    shares = []
    for table, date in ((dated, "day"), (frame, None)):
        model = UpliftModel().fit(Experiment(table, treatment="w", outcome="y", date=date))
        treat = model.estimate(pd.DataFrame(future).add_prefix("x")).uplift[:, 0] > 0
        shares.append(float(truth[treat].sum() / truth[truth > 0].sum()))
    return shares


def following(quick: bool) -> None:
    draws, table = 1 if quick else 10, []
    for name, (rows, moved) in CHANGES.items():
        shares = np.mean([shares_of_oracle(rows, moved, seed) for seed in range(draws)], axis=0)
        table.append([name, f"{rows:,}", *(f"{share:.1%}" for share in shares)])
    header = ["world", "rows a campaign", "with time", "without"]
    publish("learners.md", "time", markdown_table(header, table), quick=quick)


def holding(quick: bool) -> None:
    def held(make: Callable[[int, int], pd.DataFrame], draws: int) -> list[str]:
        draws = 2 if quick else draws
        counts = (
            sum(
                review_campaigns(Survey(experiment(make(rows, seed))), ChecksParams()).held.any()
                for seed in range(draws)
            )
            for rows in SIZES
        )
        return [f"{count} of {draws}" for count in counts]

    def sound(world: str) -> Callable[[int, int], pd.DataFrame]:
        return lambda rows, seed: year(rows, seed, world)

    table = [[f"sound: {world}", *held(sound(world), 25)] for world in SOUND]
    table += [[name, *held(make, 25)] for name, make in FAULTS.items()]
    header = ["tables with rows held", *(f"{rows:,} rows a month" for rows in SIZES)]
    publish("checks.md", "odd-campaigns", markdown_table(header, table), quick=quick)


PARTS = {"time": following, "odd": holding}


def main(quick: bool = False, parts: Sequence[str] = ()) -> None:
    for name in parts or PARTS:
        PARTS[name](quick)


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
