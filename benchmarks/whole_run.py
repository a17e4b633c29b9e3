"""Whole commands, from start to exit, each beside what it cannot be expected to beat by much."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.fit_speed import peak_gigabytes
from benchmarks.peers import LARGE_TREES, fit_econml
from benchmarks.publish import (
    Headline,
    Mention,
    command_line,
    markdown_table,
    publish,
    publish_headlines,
    published_table,
)
from benchmarks.scored_project import tool, trial
from benchmarks.suites import PUBLIC_DATA
from liftgate import Experiment, UpliftModel

EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
HILLSTROM = ("--treatment", "segment", "--control", "No E-Mail", "--outcome", "visit")
HILLSTROM += ("--exclude", "conversion", "--exclude", "spend")
ROLES = ("--treatment", "arm", "--outcome", "bought", "--id", "id")
PAGE = "benchmarks.md"
FIRST = "a project's first"

Row = tuple[str, float, str, float]


def seconds(*command: object, folder: Path, **variables: str) -> float:
    started = time.perf_counter()
    environment = {**os.environ, **variables}
    subprocess.run(list(map(str, command)), cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def help_text(folder: Path, repeats: int) -> list[Row]:
    ours, theirs = (
        statistics.median(seconds(*command, folder=folder) for _ in range(repeats))
        for command in ((tool("liftgate"), "--help"), (sys.executable, "-c", "import mlflow"))
    )
    return [("`liftgate --help`", ours, "`import mlflow`", theirs)]


def hillstrom(folder: Path, repeats: int) -> list[Row]:
    """A first run, for either side, also creates its databases."""
    times = []
    for repeat in range(repeats):
        root, home = folder / f"mail-{repeat}", str(folder / f"prefect-{repeat}")
        prefect = {"PREFECT_HOME": home, "PREFECT_SERVER_EPHEMERAL_ENABLED": "true"}
        prefect["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "120"
        seconds(
            tool("liftgate"), "init", root, "--data", PUBLIC_DATA / "hillstrom.csv", *HILLSTROM, folder=folder
        )
        empty = [seconds(sys.executable, "-c", EMPTY_FLOW, folder=folder, **prefect) for _ in range(2)]
        runs = [seconds(tool("liftgate"), "run", folder=root), _retrain(root)]
        times.append([*runs, seconds(tool("liftgate"), "run", folder=root), *empty])
    first, later, unchanged, first_empty, empty = map(statistics.median, zip(*times, strict=True))
    return [
        ("`run` on Hillstrom, a project's first", first, "a first empty Prefect flow", first_empty),
        ("`run` on Hillstrom, every stage again", later, "an empty Prefect flow", empty),
        ("`run` on Hillstrom, `unchanged`", unchanged, "an empty Prefect flow", empty),
    ]


def small(folder: Path, quick: bool) -> str:
    rows = help_text(folder, repeats=5) + hillstrom(folder, repeats=1 if quick else 3)
    return markdown_table(
        ("command", "seconds", "beside", "seconds", "our time ÷ theirs"),
        [
            (name, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}")
            for name, ours, peer, theirs in rows
        ],
    )


def large(folder: Path, quick: bool) -> str:
    table, root = trial(50_000 if quick else 1_000_000, seed=5), folder / "large"
    table.to_csv(folder / "large.csv", index=False)
    x, w, y = table.drop(columns=["id", "arm", "bought"]), table["arm"], table["bought"]
    fit_econml(LARGE_TREES, x[:1000].to_numpy(), w[:1000].to_numpy(), y[:1000].to_numpy())  # its imports
    started = time.perf_counter()
    fit_econml(LARGE_TREES, x.to_numpy(), w.to_numpy(), y.to_numpy())
    theirs = time.perf_counter() - started
    seconds(tool("liftgate"), "init", root, "--data", "large.csv", *ROLES, folder=folder)
    times = {FIRST: seconds(tool("liftgate"), "run", folder=root)}
    times["every stage again, with a champion"] = _retrain(root)
    data = Experiment(table, treatment="arm", outcome="bought", id="id")
    trained = UpliftModel.load(root / "artifacts" / "model").seen(data).mean()
    return markdown_table(
        ("run", "trains on", "seconds", "econml's seconds, on all rows", "faster by"),
        [
            (name, f"{trained:.0%}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×")
            for name, ours in times.items()
        ],
    )


def memory(folder: Path, quick: bool) -> str:
    rows, root = 50_000 if quick else 10_000_000, folder / "memory"
    # A process's peak starts from its parent's, so the table is made in one child and the run in another.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(_write_parquet, rows, folder / "memory.parquet").result()
        seconds(tool("liftgate"), "init", root, "--data", "memory.parquet", *ROLES, folder=folder)
        peak = pool.submit(_peak_of_run, root).result()
    return markdown_table(("rows × features", "peak memory"), [(f"{rows:,} × 20", f"{peak:.1f} GB")])


def _write_parquet(rows: int, path: Path) -> None:
    trial(rows, seed=5).to_parquet(path)


def _peak_of_run(root: Path) -> float:
    """The resident memory of the run's largest process, in GB."""
    seconds(tool("liftgate"), "run", folder=root)
    return peak_gigabytes(resource.RUSAGE_CHILDREN)


def _retrain(root: Path) -> float:
    params = root / "params.yaml"
    params.write_text(params.read_text("utf-8").replace("\nseed: 0", "\nseed: 1"), "utf-8")
    (root / "dvc.lock").unlink()
    return seconds(tool("liftgate"), "run", folder=root)


PARTS = {"memory": memory, "small": small, "large": large}


def headlines() -> list[Headline | Mention]:
    first = published_table(PAGE, "whole-run-large")[FIRST]
    return [
        Headline(
            "a whole `liftgate run` on that table, from CSV",
            f"{first['faster by'].strip('×')} times as fast, training on {first['trains on']} of the rows",
            "econml's five fits alone, on all rows",
            "[Benchmarks](docs/benchmarks.md#the-whole-run)",
        ),
        Mention("peak-memory", published_table(PAGE, "whole-run-memory")["10,000,000 × 20"]["peak memory"]),
    ]


def main(quick: bool = False, parts: Sequence[str] = ()) -> None:
    for name in parts or PARTS:
        if name == "small" and not (PUBLIC_DATA / "hillstrom.csv").is_file():
            print(f"Skipped {name}: {PUBLIC_DATA} has no hillstrom.csv. Set LIFTGATE_PUBLIC_DATA.")
            continue
        with tempfile.TemporaryDirectory() as folder:
            publish(PAGE, f"whole-run-{name}", PARTS[name](Path(folder), quick), quick=quick)
    if not quick:
        publish_headlines(headlines())


if __name__ == "__main__":
    main(**command_line(__doc__, PARTS))
