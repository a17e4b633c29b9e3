"""The error of the estimated effect on four suites, against eleven peers. About eight minutes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from benchmarks import peers, suites
from benchmarks.publish import (
    DOCS,
    Headline,
    command_line,
    markdown_table,
    publish,
    publish_headlines,
    published,
    published_table,
)
from benchmarks.suites import PUBLIC_DATA, Case
from liftgate import UpliftModel

OURS = "liftgate"
PAGE = "benchmarks.md"
FRESH_SEEDS = (101, 102)  # the defaults were developed on seeds below 100
# By part: the suite's name, the public data that it needs, and its cases.
SUITES = {
    "ihdp": ("IHDP", "ihdp", lambda: suites.ihdp(PUBLIC_DATA, range(1, 11))),
    "acic": ("ACIC 2016", "acic2016", lambda: suites.acic(PUBLIC_DATA, range(1, 6))),
    "nie-wager": ("Nie and Wager", None, lambda: suites.nie_wager(FRESH_SEEDS)),
    "hillstrom": (
        "Planted Hillstrom",
        "hillstrom.csv",
        lambda: suites.planted_hillstrom(PUBLIC_DATA, FRESH_SEEDS[0]),
    ),
}
BEST_RATIO = "its error ÷ liftgate's"


def load_suites(parts: Sequence[str]) -> Iterator[tuple[str, Iterable[Case]]]:
    for name, needed, cases in (SUITES[part] for part in parts or SUITES):
        if needed and not (PUBLIC_DATA / needed).exists():
            print(f"Skipped {name}: {PUBLIC_DATA} has no {needed}. Set LIFTGATE_PUBLIC_DATA.")
        else:
            yield name, cases()


def errors(case: Case, rivals: Sequence[str]) -> dict[str, float]:
    model = UpliftModel().fit(case.experiment(~case.scored))
    each = model.estimate_each(case.features[case.scored])
    return {
        OURS: case.error(each.pop("stack").uplift),
        **{f"{OURS} {name.upper()} alone": case.error(estimates.uplift) for name, estimates in each.items()},
        **{peer: case.error(peers.estimate(peer, case, ~case.scored)) for peer in rivals},
    }


def summary(means: pd.DataFrame) -> str:
    """`means` is methods × suites."""
    ours, theirs = means.loc[OURS], means.loc[peers.PEERS]
    best, single = theirs.min() / ours, theirs.loc[peers.BEST_SINGLE] / ours
    rows = [
        (suite, f"{ours[suite]:#.3g}", theirs[suite].idxmin(), f"{best[suite]:.2f}×", f"{single[suite]:.2f}×")
        for suite in means
    ]
    best_mean, single_mean = (f"{np.exp(np.log(ratios).mean()):.2f}×" for ratios in (best, single))
    header = ["suite", "liftgate's error", "best peer there", BEST_RATIO, f"the same for {peers.BEST_SINGLE}"]
    return markdown_table(header, [*rows, ("geometric mean", "", "", f"**{best_mean}**", single_mean)])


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


def headlines() -> list[Headline]:
    ratio = published_table(PAGE, "accuracy")["geometric mean"][BEST_RATIO].strip("*×")
    return [
        Headline(
            "error of estimated effects, over four suites",
            f"{ratio} times lower",
            "each suite's best of eleven causalml and econml set-ups",
            "[Benchmarks](docs/benchmarks.md#accuracy)",
        )
    ]


def main(quick: bool = False, parts: Sequence[str] = (), alone: bool = False) -> None:
    """Errors that this run does not measure keep their published values."""
    rivals = [] if alone else peers.PEERS
    if quick:
        case = next(suites.nie_wager(FRESH_SEEDS, rows=1000))
        print(pd.Series(errors(case, rivals)).to_string())
        return
    means = pd.DataFrame(published_table(PAGE, "accuracy-all")).T.drop(columns="method").astype(float)
    measured = 0
    for suite, cases in load_suites(parts):
        found = pd.DataFrame(errors(case, rivals) for case in cases).mean()
        print(f"{suite}: {found[OURS]:#.3g}, and {means.loc[OURS, suite]:#.3g} before", flush=True)
        means = means.reindex(means.index.union(found.index, sort=False))
        means.loc[found.index, suite] = found
        measured += 1
    versions = published(PAGE, "accuracy").splitlines()[-1]
    if rivals and measured == len(SUITES):
        versions = f"Peers: {peers.versions()}."
    publish(PAGE, "accuracy", f"{summary(means)}\n\n{versions}")
    rows = [(name, *(f"{error:#.3g}" for error in row)) for name, row in means.iterrows()]
    publish(PAGE, "accuracy-all", markdown_table(["method", *means], rows))
    publish_headlines(headlines())
    draw(means)


if __name__ == "__main__":
    main(**command_line(__doc__, SUITES, alone="fit only liftgate, and keep the peers' published errors"))
