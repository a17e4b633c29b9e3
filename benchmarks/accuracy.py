"""The error of the estimated effect on four suites, against eleven peers. About eight minutes."""

import sys

import numpy as np
import pandas as pd

from benchmarks import peers, suites
from benchmarks.publish import DOCS, markdown_table, publish
from benchmarks.suites import PUBLIC_DATA, Case
from liftgate import UpliftModel

OURS = "liftgate"
FRESH_SEEDS = (101, 102)  # the defaults were developed on seeds below 100


def load_suites(quick: bool) -> dict[str, list[Case]]:
    if quick:
        return {"Nie and Wager": list(suites.nie_wager(FRESH_SEEDS[:1], rows=1000))[:1]}
    found = {}
    if (PUBLIC_DATA / "ihdp").is_dir():
        found["IHDP"] = list(suites.ihdp(PUBLIC_DATA, range(1, 11)))
    if (PUBLIC_DATA / "acic2016").is_dir():
        found["ACIC 2016"] = list(suites.acic(PUBLIC_DATA, range(1, 6)))
    found["Nie and Wager"] = list(suites.nie_wager(FRESH_SEEDS))
    if (PUBLIC_DATA / "hillstrom.csv").is_file():
        found["Planted Hillstrom"] = list(suites.planted_hillstrom(PUBLIC_DATA, FRESH_SEEDS[0]))
    return found


def errors(case: Case) -> dict[str, float]:
    model = UpliftModel().fit(case.experiment(~case.scored))
    each = model.estimate_each(case.features[case.scored])
    return {
        OURS: case.error(each.pop("stack").uplift),
        **{f"{OURS} {name.upper()} alone": case.error(estimates.uplift) for name, estimates in each.items()},
        **{peer: case.error(peers.estimate(peer, case, ~case.scored)) for peer in peers.PEERS},
    }


def summary(means: pd.DataFrame) -> str:
    """`means` is methods × suites."""
    ours, theirs = means.loc[OURS], means.loc[peers.PEERS]
    single, best = theirs.loc[peers.BEST_SINGLE] / ours, theirs.min() / ours
    rows = [
        (suite, f"{ours[suite]:#.3g}", f"{single[suite]:.2f}×", theirs[suite].idxmin(), f"{best[suite]:.2f}×")
        for suite in means
    ]
    single_mean, best_mean = (f"**{np.exp(np.log(ratios).mean()):.2f}×**" for ratios in (single, best))
    header = [
        "suite",
        "liftgate's error",
        f"{peers.BEST_SINGLE}, over that",
        "best peer there",
        "its error, over that",
    ]
    return markdown_table(header, [*rows, ("geometric mean", "", single_mean, "", best_mean)])


def draw(means: pd.DataFrame) -> None:
    from matplotlib.figure import Figure

    ratios = means.loc[[OURS, *peers.PEERS]] / means.loc[OURS]
    ratios = ratios.loc[np.log(ratios).mean(axis=1).sort_values(ascending=False).index]
    figure = Figure(figsize=(11, 4), layout="constrained")
    colours = ["#1f6feb" if name == OURS else "#aab2bd" for name in ratios.index]
    for axes, suite in zip(
        figure.subplots(1, ratios.shape[1], sharey=True, squeeze=False)[0], ratios, strict=True
    ):
        axes.bar_label(
            axes.barh(ratios.index, ratios[suite], color=colours), fmt="%.1f×", padding=3, fontsize=9
        )
        axes.set(title=suite, xticks=[], xlim=(0, 1.25 * ratios[suite].max()))
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Error of the estimated effect, as a multiple of liftgate's (shorter is better)")
    figure.savefig(DOCS / "images" / "accuracy.png", dpi=110)


def main(quick: bool = False) -> None:
    means = pd.DataFrame(
        {suite: pd.DataFrame(map(errors, cases)).mean() for suite, cases in load_suites(quick).items()}
    )
    publish("benchmarks.md", "accuracy", f"{summary(means)}\n\nPeers: {peers.versions()}.", quick=quick)
    rows = [(name, *(f"{error:#.3g}" for error in row)) for name, row in means.iterrows()]
    publish("benchmarks.md", "accuracy-all", markdown_table(["method", *means], rows), quick=quick)
    if not quick:
        draw(means)


if __name__ == "__main__":
    main("--quick" in sys.argv)
