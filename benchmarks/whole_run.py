"""Whole commands, from start to exit, each beside what it cannot be expected to beat by much."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers import LARGE_TREES, fit_econml
from benchmarks.publish import markdown_table, publish
from benchmarks.scored_project import tool, trial
from benchmarks.suites import PUBLIC_DATA

EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
HILLSTROM = ("--treatment", "segment", "--control", "No E-Mail", "--outcome", "visit")
HILLSTROM += ("--exclude", "conversion", "--exclude", "spend")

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


def large(folder: Path, rows: int) -> list[Row]:
    table, root = trial(rows, seed=5), folder / "large"
    table.to_csv(folder / "large.csv", index=False)
    x, w, y = table.drop(columns=["id", "arm", "bought"]), table["arm"], table["bought"]
    fit_econml(LARGE_TREES, x[:1000].to_numpy(), w[:1000].to_numpy(), y[:1000].to_numpy())  # its imports
    started = time.perf_counter()
    fit_econml(LARGE_TREES, x.to_numpy(), w.to_numpy(), y.to_numpy())
    theirs = time.perf_counter() - started
    roles = ("--treatment", "arm", "--outcome", "bought", "--id", "id")
    seconds(tool("liftgate"), "init", root, "--data", "large.csv", *roles, folder=folder)
    name, peer = f"`run` on {rows:,} × 20 from CSV", "econml's five bare fits"
    return [
        (f"{name}, a project's first", seconds(tool("liftgate"), "run", folder=root), peer, theirs),
        (f"{name}, every stage again, with a champion", _retrain(root), peer, theirs),
    ]


def _retrain(root: Path) -> float:
    params = root / "params.yaml"
    params.write_text(params.read_text("utf-8").replace("\nseed: 0", "\nseed: 1"), "utf-8")
    (root / "dvc.lock").unlink()
    return seconds(tool("liftgate"), "run", folder=root)


def main(quick: bool = False) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = help_text(folder, repeats=5)
        rows += hillstrom(folder, repeats=1 if quick else 3) if PUBLIC_DATA.is_dir() else []
        rows += large(folder, 50_000 if quick else 1_000_000)
    table = markdown_table(
        ("command", "seconds", "beside", "seconds", "our time ÷ theirs"),
        [
            (name, f"{ours:.2f}", peer, f"{theirs:.2f}", f"{ours / theirs:.2f}")
            for name, ours, peer, theirs in rows
        ],
    )
    publish("benchmarks.md", "whole-run", table, quick=quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    main(parser.parse_args().quick)
