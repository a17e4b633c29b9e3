"""Reading a CSV file and running every check, against fitting the model on it."""

import argparse
import os
import platform
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.publish import markdown_table, publish
from benchmarks.suites import large_trial
from liftgate import check
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.params.data import DataParams, DesignKind, Feature

T = TypeVar("T")
_BLOCK_ROWS = 50_000


class Shape(NamedTuple):
    rows: int
    numbers: int = 20
    levels: int = 0  # of one more feature, a category
    design: DesignKind = "randomized"

    def __str__(self) -> str:
        category = f" and a {self.levels:,}-level category" if self.levels else ""
        return f"{self.rows:,} × {self.numbers}{category}, {self.design}"


SHAPES = (
    Shape(1_000_000),
    Shape(10_000_000),
    Shape(1_000_000, design="observational"),
    Shape(1_000_000, levels=5_000),
    Shape(100_000, numbers=300),
)


def write_table(path: Path, shape: Shape) -> None:
    with pa.output_stream(path) as stream:
        for start in range(0, shape.rows, _BLOCK_ROWS):
            case = large_trial(_BLOCK_ROWS, shape.numbers, seed=start)
            block = case.features.round(4).assign(id=np.arange(_BLOCK_ROWS) + start, w=case.w, y=case.y)
            if shape.levels:
                shops = np.random.default_rng([start, 1]).integers(0, shape.levels, _BLOCK_ROWS)
                block["shop"] = np.char.add("shop ", shops.astype(str))
            options = pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.Table.from_pandas(block), stream, options)


def measure(path: Path, shape: Shape) -> dict[str, float]:
    seconds: dict[str, float] = {}

    def timed(name: str, step: Callable[[], T]) -> T:
        start = time.perf_counter()
        result = step()
        seconds[name] = time.perf_counter() - start
        return result

    features = [Feature(name=f"x{number}", type="number") for number in range(shape.numbers)]
    features += [Feature(name="shop", type="category")] if shape.levels else []
    roles = {"treatment": "w", "outcome": "y", "id": "id", "allocation": {"0": 0.5, "1": 0.5}}
    params = DataParams(path=str(path), features=features, design=shape.design, **roles)
    model = timed("model", lambda: import_module("liftgate.causal.model").UpliftModel())
    timed("expectations", lambda: import_module("great_expectations"))
    data = timed(
        "read", lambda: as_experiment(read_training([path], params, as_of=date.today()).frame, params)
    )
    findings = timed("checks", lambda: check(data))
    if findings.blocked:
        raise SystemExit(f"A valid trial was blocked:\n{findings}")
    timed("fit", lambda: model.fit(data))
    return seconds


def main(quick: bool = False) -> None:
    lines = []
    for shape in (Shape(_BLOCK_ROWS),) if quick else SHAPES:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
            write_table(path := Path(folder) / "campaign.csv", shape)
            seconds = pool.submit(measure, path, shape).result()
        read, checks, fit = (seconds[step] for step in ("read", "checks", "fit"))
        lines.append(
            [shape, *(f"{value:.1f} s" for value in (read, checks, fit)), f"{(read + checks) / fit:.2f}"]
        )
    table = markdown_table(("table", "read", "all checks", "fit", "(read + checks) / fit"), lines)
    note = (
        f"Wall time on {os.cpu_count()} {platform.machine()} cores. Importing the model took "
        f"{seconds['model']:.1f} s, and then Great Expectations {seconds['expectations']:.1f} s."
    )
    publish("checks.md", "checks_speed", f"{table}\n\n{note}", quick=quick)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    main(parser.parse_args().quick)
