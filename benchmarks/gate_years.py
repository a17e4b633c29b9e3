"""What the gate earns over two years of monthly retraining: python -m benchmarks.gate_years

Every policy meets the same campaigns and the same challengers. The gate runs without the data checks, so it
has only its own tests against a damaged export.
"""

import argparse
from collections import defaultdict

import numpy as np
import pandas as pd

from benchmarks.publish import markdown_table, publish
from benchmarks.years import FAULTS, HISTORY, MONTHS, SWAPPED, Export, Run, effect
from liftgate.gate.decision import decide
from liftgate.gate.spending import next_attempt
from liftgate.params.data import DataParams
from liftgate.params.gate import GateParams

WORLDS = ("stable", "drifting", "reversing", "corrupted")
MISLABELLED = "mislabelled"
ROWS = 5_000
WINDOW = DataParams.model_fields["training_window_days"].default
REFRESHES = ((None, 0), (0.33, 0.25), (0.2, 0.1), (0.2, 0.25), (0.2, 0.5), (0.1, 0.25))


class Rule:
    """Promotes the first model, and later ones when `better(run, champion)`."""

    def __init__(self, better):
        self.better, self.champion, self.promotions = better, None, 0

    def consider(self, run):
        if self.champion is None or self.better(run, self.champion):
            self.champion, self.promotions = run.model, self.promotions + 1

    def value(self, truth):
        return self.champion.reach @ truth


class Gate:
    def __init__(self, **settings):
        self.params, self.promotions = GateParams(**settings), 0
        self.champion = self.spending = self.fallback = None

    def consider(self, run):
        self.spending = next_attempt(self.spending, str(run.model.line), run.data.row_hashes[run.held_out])
        decision = decide(run.evidence(self.champion), [], True, self.spending, self.params)
        self.fallback = decision.fallback
        if decision.promote:
            self.champion, self.spending, self.promotions = run.model, None, self.promotions + 1
        elif decision.retire_champion:
            self.champion = None

    def value(self, truth):
        return self.champion.reach @ truth if self.champion else truth[0] * bool(self.fallback.sends)


def rivals():
    return {
        "the gate": Gate(),
        "always promote": Rule(lambda run, champion: True),
        "never again": Rule(lambda run, champion: False),
        "higher point estimate": Rule(
            lambda run, champion: run.evidence(champion).champion.auuc.estimate > 0
        ),
        **{(share, margin): Gate(refresh_share=share, margin=margin) for share, margin in REFRESHES},
    }


def faults(world, seed):
    """By run. The first is never damaged, which spares the policies that trust it."""
    random = np.random.default_rng([seed, 1_000])
    later = random.permutation(np.arange(1, MONTHS))
    if world == "corrupted":
        return {run: FAULTS[(seed + place) % len(FAULTS)] for place, run in enumerate(later[:4])}
    return {later[0]: SWAPPED} if world == MISLABELLED else {}


def live(seed, worlds, make_policies, rows=ROWS, window=WINDOW):
    """A record for each world, month and policy: what it earned in the month after the run, per 1,000."""
    policies, models = {world: make_policies() for world in worlds}, defaultdict(list)
    for number in range(MONTHS):
        now, runs = HISTORY + number, {}  # worlds that have not parted yet share a run
        months = range(now)[-round(window / 30.4) if window else 0 :]
        for world in worlds:
            campaigns = tuple((month, effect(world, month)) for month in months)
            export = Export(seed, rows, campaigns, faults(world, seed).get(number))
            run = runs[export] = runs.get(export) or Run(export)
            truth = 1000 * np.array(effect(world, now))
            models[world].append(run.model)
            best = max(model.reach @ truth for model in models[world])
            for name, policy in policies[world].items():
                before = policy.promotions
                policy.consider(run)
                value, promoted = policy.value(truth), MONTHS * (policy.promotions - before)
                yield seed, world, str(name), value, best - value, promoted


def simulate(repeats, *given, **settings):
    """Means over the months, by policy, world and repeat."""
    records = [record for seed in range(repeats) for record in live(seed, *given, **settings)]
    frame = pd.DataFrame(records, columns=["seed", "world", "policy", "value", "loss", "promotions"])
    return frame.groupby(["policy", "world", "seed"]).mean()


def cell(values, decimals=2):
    return f"{values.mean():.{decimals}f} ± {values.sem():.{decimals}f}"


def policy_row(found):
    losses = [found["loss"][world] for world in WORLDS]
    stable = found.loc["stable"].mean()
    return [
        *map(cell, losses),
        f"**{max(loss.mean() for loss in losses):.2f}**",
        f"{stable['value']:.2f}",
        f"{stable['promotions']:.1f}",
        cell(found["loss"][MISLABELLED]),
    ]


def compare_policies(repeats, quick):
    found = simulate(repeats, (*WORLDS, MISLABELLED), rivals)
    header = [*WORLDS, "worst of the four", "value, stable", "promotions, stable", MISLABELLED]
    named = [[name, *policy_row(found.loc[name])] for name in rivals() if isinstance(name, str)]
    publish("gate.md", "years", markdown_table(["policy", *header], named), quick=quick)
    rules = [
        [f"{share}, {margin}" if share else "no refresh", *policy_row(found.loc[str((share, margin))])[:-1]]
        for share, margin in REFRESHES
    ]
    publish("gate.md", "refresh", markdown_table(["share, margin", *header[:-1]], rules), quick=quick)


def compare_windows(repeats, quick):
    def policies():
        return {"gate": Gate(), "always": rivals()["always promote"]}

    table = []
    for rows in (500, 2_000):
        for window in (90, 180, 365, None):
            found = simulate(repeats, WORLDS[:3], policies, rows=rows, window=window)["value"]
            values = (cell(found[name][world], 1) for name in policies() for world in WORLDS[:3])
            table.append([f"{rows:,}", window or "all", *values])
    header = ["rows a month", "window, days", *WORLDS[:3], *(f"{w}, always promote" for w in WORLDS[:3])]
    publish("gate.md", "windows", markdown_table(header, table), quick=quick)


def main(quick: bool = False, only: str | None = None):
    if only != "windows":
        compare_policies(2 if quick else 20, quick)
    if only != "policies":
        compare_windows(2 if quick else 10, quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["policies", "windows"])
    main(**vars(parser.parse_args()))
