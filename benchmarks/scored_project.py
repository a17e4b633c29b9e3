"""A real project with a champion, for the benchmarks of scoring and serving."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.suites import large_trial

TRAINING_ROWS = 100_000


def tool(name: str) -> str:
    """A command of the environment that runs the benchmark."""
    return str(Path(sys.executable).with_name(name))


def trial(rows: int, seed: int) -> pd.DataFrame:
    """An id, twenty features, the arm and the outcome."""
    case = large_trial(rows, seed=seed)
    return case.features.astype(float).round(4).assign(id=range(rows), arm=case.w, bought=case.y)


def make_project(folder: Path) -> Path:
    trial(TRAINING_ROWS, seed=0).to_parquet(folder / "trial.parquet")
    roles = ["--treatment", "arm", "--outcome", "bought", "--id", "id"]
    quietly = {"check": True, "stdout": subprocess.DEVNULL}
    subprocess.run(
        [tool("liftgate"), "init", "trial", "--data", "trial.parquet", *roles], cwd=folder, **quietly
    )
    subprocess.run([tool("liftgate"), "run", "--require-promotion"], cwd=folder / "trial", **quietly)
    return folder / "trial"
