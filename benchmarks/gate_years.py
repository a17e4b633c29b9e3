"""What the gate earns, and how often it errs, over years of retraining with the real checks."""

import numpy as np
import pandas as pd

from benchmarks.publish import command_line, markdown_table, publish
from benchmarks.years import (
    FAULTS,
    HISTORY,
    MONTH_DAYS,
    MONTHS,
    POPULATION,
    WINDOW,
    Line,
    Project,
    Run,
    age,
    default_learner,
    earnings,
    effect,
    export,
    predictions,
    true_effect,
)
from liftgate.gate.spending import next_attempt

CORRUPTIONS, SINGLE_FAULTS = list(FAULTS)[:3], list(FAULTS)[3:]


def months_before(now):
    return range(max(now - WINDOW, 0), now)


def live(seed, world, rows, fit=Line, runs=range(MONTHS)):
    """By run, what the next month earns per 1,000: under the gate, and under what it is compared with."""
    project, models = Project(fit), []
    # The first run is never damaged, which spares the policy that trusts it.
    damaged = np.random.default_rng([seed, 1_000]).permutation(range(1, MONTHS))[: 4 * (world == "corrupted")]
    faults = {run: CORRUPTIONS[(seed + place) % 3] for place, run in enumerate(damaged)}
    for number in runs:
        frame, truth = (
            export(seed, rows, world, months_before(HISTORY + number)),
            effect(world, HISTORY + number),
        )
        run = project.run(frame, faults.get(number))
        whole = not run.findings.blocked and not run.findings.held.any()
        models.append(run.version.served if whole and "version" in vars(run) else fit(run.table))
        values = [earnings(predictions(model) > 0, truth) for model in models]
        yield {
            "gate": project.earns(truth),
            "always": values[-1],
            "best": max(values),
            "oracle": earnings(true_effect(POPULATION, truth) > 0, truth),
            "promotions": project.promotions,
        }


def histories(count, *given, **settings):
    frames = {seed: pd.DataFrame(live(seed, *given, **settings)) for seed in range(count)}
    return pd.concat(frames, names=["seed", "run"])


def cell(values, decimals=1, unit=""):
    return f"{values.mean():.{decimals}f}{unit} ± {pd.Series(values).sem():.{decimals}f}"


def earnings_row(name, found):
    means = found.groupby("seed").mean()
    promotions = found["promotions"].groupby("seed").max().mean()
    share = 100 * means["gate"].mean() / means["always"].mean()
    error = 100 * (means["gate"] - share / 100 * means["always"]).sem() / means["always"].mean()
    loss = cell(means["best"] - means["gate"], 2)
    return [
        name,
        len(means),
        cell(means["gate"]),
        cell(means["always"]),
        f"{share:.0f}% ± {error:.0f}",
        loss,
        f"{promotions:.1f}",
    ]


HEADER = ["world (rows a month)", "histories", "the gate", "always promote", "of that", "loss", "promotions"]


def years(quick):
    cases = [("stable", 500, 20), *((world, 5_000, 4) for world in ("stable", "drifting", "corrupted"))]
    rows = [
        earnings_row(f"{world} ({size:,})", histories(2 if quick else count, world, size))
        for world, size, count in cases
    ]
    publish("gate.md", "years", markdown_table(HEADER, rows), quick=quick)


def small(quick):
    found = histories(2 if quick else 4, "stable", 500, default_learner)
    publish("gate.md", "small", markdown_table(HEADER, [earnings_row("stable (500)", found)]), quick=quick)


def changes(quick):
    """From the last run before the change, with the default learner."""
    first, rows = MONTHS // 2 - 1, []
    for world, name in (("changing", "another feature decides"), ("reversing", "every effect changes sign")):
        found = histories(2 if quick else 4, world, 5_000, default_learner, range(first, first + 3))
        shares = (100 * found["gate"] / found["oracle"]).unstack()
        rows.append([name, len(shares), *(cell(shares[run], 0, "%") for run in shares)])
    header = ["change", "histories", "before it is seen", "after one campaign", "after two"]
    publish("gate.md", "changes", markdown_table(header, rows), quick=quick)


def ever_promoted(seed, step):
    """Whether a model is promoted in two years of runs `step` days apart, when all respond alike."""
    project, everything = Project(), export(seed, 500, "flat", range(HISTORY + MONTHS))
    days, hashes = age(everything), Run(everything, Line, project.params).table.row_hashes
    for left in range((MONTHS * MONTH_DAYS), 0, -step):
        rows = days.between(left, left + WINDOW * MONTH_DAYS - 1).to_numpy()
        # A run that is no try can promote nothing, so it need not be made.
        if next_attempt(project.spending, "", hashes[rows]).changed_share is None:
            project.run(everything[rows])
            if project.champion:
                return True
    return False


def lifetime(quick):
    count = 3 if quick else 200
    rows = [
        [name, count, f"{100 * np.mean([ever_promoted(first + seed, step) for seed in range(count)]):.1f}%"]
        for name, step, first in (("monthly", MONTH_DAYS, 0), ("daily", 1, count))
    ]
    publish("gate.md", "lifetime", markdown_table(["runs", "histories", "ever promoted"], rows), quick=quick)


def faults(quick):
    """A send costs what it earns on average, so an export that hides the effect condemns the champion."""
    count, truth = 3 if quick else 40, effect("stable", 0)
    lost = {fault: [] for fault in SINGLE_FAULTS}
    for seed in range(count):
        champion = Run(export(seed, 5_000, "stable", range(4)), Line, Project().params).version
        for fault, found in lost.items():
            project = Project(cost=0.02)
            project.champion = champion
            before = project.earns(truth)
            project.run(export(seed, 5_000, "stable", range(5)), fault)
            found.append(project.champion is None or project.earns(truth) < 0.9 * before)
    rows = [[fault, f"{sum(found)} of {count}"] for fault, found in lost.items()]
    publish("gate.md", "faults", markdown_table(["the export", "champions lost"], rows), quick=quick)


PARTS = {part.__name__: part for part in (years, small, changes, lifetime, faults)}


def main(quick: bool = False, parts=()):
    for name in parts or PARTS:
        PARTS[name](quick)


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
