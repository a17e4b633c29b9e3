"""Fitting and scoring times against econml's five meta-learners. About seven minutes on two cores."""

import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

from benchmarks import peers
from benchmarks.publish import (
    Headline,
    command_line,
    markdown_table,
    publish,
    publish_headlines,
    published_table,
)
from benchmarks.suites import Case, expit, large_trial
from liftgate import UpliftModel
from liftgate.regression.arrays import cores

PEERS_TREES = {"family": "xgboost", "depth": 6, "rate": 0.1, "rounds": 100}


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def fit(case: Case, base: object = "auto") -> UpliftModel:
    """From the table, so that hashing, encoding and the checks for leaks and imbalance are timed too."""
    return UpliftModel(outcomes=base, effects=base).fit(case.experiment(slice(None)))


def warm_up() -> None:
    """Imports are no part of a fit."""
    fit(large_trial(500))


def million(quick: bool) -> str:
    rows = 20_000 if quick else 1_000_000
    case, fresh = large_trial(rows), large_trial(rows, seed=1)
    x, new = peers.one_hot(case.features), peers.one_hot(fresh.features)
    their_fit, theirs = timed(lambda: peers.fit_econml(peers.LARGE_TREES, x, case.w, case.y))
    their_error = min(fresh.error(model.effect(new[fresh.scored])) for model in theirs.values())
    their_scoring = timed(lambda: theirs["X"].effect(new))[0]
    table = [("econml", f"{their_fit:.1f} s", "", f"{their_error:.4f}", "", f"{their_scoring:.2f} s", "")]
    for name, base in (("liftgate", "auto"), ("liftgate, econml's trees", PEERS_TREES)):
        seconds, model = timed(lambda base=base: fit(case, base))
        scoring, scores = timed(lambda model=model: model.predict(fresh.features))
        error = fresh.error(scores["uplift"][fresh.scored])
        fitting = (
            f"{seconds:.1f} s",
            f"{their_fit / seconds:.1f}×",
            f"{error:.4f}",
            f"{error / their_error:.2f}",
        )
        table.append((name, *fitting, f"{scoring:.2f} s", f"{scoring / their_scoring:.2f}"))
    header = ["", "fit", "faster by", "error", "of econml's best", "score", "of its X-learner's time"]
    return f"{markdown_table(header, table)}\n\nOn {cores()} cores, with {peers.versions()}."


def shaped(shrink: int) -> Iterator[tuple[str, Case]]:
    random = np.random.default_rng(0)
    for rows, features in ((5_000, 20), (64_000, 20), (30_000, 300)):
        yield f"{rows:,} × {features}", large_trial(rows // shrink, features)
    case = large_trial(200_000 // shrink)
    rows = len(case.y)
    shops = np.char.add("shop ", random.integers(0, 5000, rows).astype(str))
    yield "200,000 × 21, a category of 5,000 levels", replace(case, features=case.features.assign(shop=shops))
    yield "200,000 × 20, five arms", replace(case, w=case.w * random.integers(1, 5, rows))
    # Dropping rows by arm and feature makes the arm depend on the feature.
    kept = random.random(rows) < expit((2 * case.w - 1) * case.features["x0"].to_numpy())
    yield (
        "100,000 × 20, observational",
        Case("", case.features[kept], case.w[kept], case.y[kept], case.effect[kept]),
    )


def fit_each_arm(case: Case) -> None:
    """econml's R-learner takes one treatment. Categories go in as codes, its cheapest form."""
    x = case.features.apply(lambda column: column if column.dtype.kind == "f" else column.factorize()[0])
    for arm in range(1, case.w.max() + 1):
        rows = np.isin(case.w, (0, arm))
        peers.fit_econml(peers.LARGE_TREES, x.to_numpy(np.float32)[rows], case.w[rows] // arm, case.y[rows])


def shapes(quick: bool) -> str:
    table = []
    for name, case in shaped(20 if quick else 1):
        ours, theirs = timed(lambda case=case: fit(case))[0], timed(lambda case=case: fit_each_arm(case))[0]
        table.append((name, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}×"))
        if quick and len(table) == 1:
            break
    return markdown_table(["rows × features", "liftgate", "econml", "faster by"], table)


def peak_gigabytes(who: int) -> float:
    """Peak resident memory, which macOS counts in bytes and Linux in units of 1,024."""
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def fit_alone(rows: int) -> tuple[float, float]:
    """Seconds, and the process's peak memory in GB."""
    warm_up()
    case = large_trial(rows)
    seconds = timed(lambda: fit(case))[0]
    return seconds, peak_gigabytes(resource.RUSAGE_SELF)


def growth(quick: bool) -> str:
    sizes = (3_000, 30_000) if quick else (1_000_000, 10_000_000)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        found = list(pool.map(fit_alone, sizes))
    table = [
        (f"{rows:,}", f"{seconds:.1f} s", f"{seconds / found[0][0]:.1f}×", f"{peak:.1f} GB")
        for rows, (seconds, peak) in zip(sizes, found, strict=True)
    ]
    return markdown_table(["rows", "fit", "of the first's time", "peak memory, with the table"], table)


# Growth goes first: a child's peak memory starts from its parent's.
PARTS = {"growth": growth, "million": million, "shapes": shapes}


def headlines() -> list[Headline]:
    large = published_table("benchmarks.md", "fit-million")["liftgate"]["faster by"].strip("×")
    small = published_table("benchmarks.md", "fit-shapes")["5,000 × 20"]["faster by"].strip("×")
    return [
        Headline(
            "fitting 1,000,000 rows by 20",
            f"{large} times as fast; {small} times at 5,000 rows",
            "econml's five meta-learners",
            "[Benchmarks](docs/benchmarks.md#speed)",
        )
    ]


def main(quick: bool = False, parts: Sequence[str] = ()) -> None:
    warm_up()
    for name, part in PARTS.items():
        if name in parts or not parts:
            if part is not growth:
                fit_each_arm(large_trial(200))  # econml's imports
            publish("benchmarks.md", f"fit-{name}", part(quick), quick=quick)
    if not quick:
        publish_headlines(headlines())


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
