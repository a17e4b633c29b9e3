"""How long a CSV file takes to become a model's matrix, beside pandas' bare reader."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.publish import markdown_table, publish
from liftgate.experiment.encoding import Encoder
from liftgate.experiment.ingest import as_experiment, read_training
from liftgate.experiment.pinning import pin_columns
from liftgate.params.data import Reading, Roles

T = TypeVar("T")
ROLES = Roles(treatment="arm", outcome="bought", id="customer")
STEPS = ("pin (`init`)", "read", "hash", "encode")
_BLOCK_ROWS = 100_000


def write_table(path: Path, rows: int) -> None:
    """An id, an arm, an outcome and 20 features: 12 decimals, 5 counts, 2 categories and a date."""
    random = np.random.default_rng(0)
    with pa.output_stream(path) as stream:
        for start in range(0, rows, _BLOCK_ROWS):
            block = {
                "customer": np.arange(start, start + _BLOCK_ROWS),
                "arm": random.choice(["control", "coupon"], _BLOCK_ROWS),
                "bought": random.integers(0, 2, _BLOCK_ROWS),
                **{f"amount_{n}": random.normal(size=_BLOCK_ROWS).round(4) for n in range(12)},
                **{f"count_{n}": random.poisson(20, _BLOCK_ROWS) for n in range(5)},
                "region": random.choice(["north", "east", "south", "west"], _BLOCK_ROWS),
                "shop": random.choice([f"shop {n}" for n in range(500)], _BLOCK_ROWS),
                "joined": np.datetime64("2015-01-01") + random.integers(0, 4000, _BLOCK_ROWS),
            }
            options = pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(block), stream, options)


def measure_ours(path: Path) -> tuple[list[float], float]:
    seconds: list[float] = []

    def timed(step: Callable[[], T]) -> T:
        start = time.process_time()
        result = step()
        seconds.append(time.process_time() - start)
        return result

    pinned = timed(lambda: pin_columns([path], ROLES, Reading(), path.name))
    data = timed(
        lambda: as_experiment(read_training([path], pinned.data, as_of=date.today()).frame, pinned.data)
    )
    timed(lambda: (data.unit_hashes, data.row_hashes))
    timed(lambda: Encoder.fit(data).transform(data.frame))
    return seconds, _peak_gigabytes()


def measure_pandas(path: Path) -> tuple[list[float], float]:
    start = time.process_time()
    pd.read_csv(path, parse_dates=["joined"])
    return [time.process_time() - start], _peak_gigabytes()


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def _in_new_process(measure: Callable[[Path], T], path: Path) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, path).result()


def main(quick: bool = False) -> None:
    lines = []
    for rows in (100_000,) if quick else (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder) / "campaign.csv", rows)
            ours, our_peak = _in_new_process(measure_ours, path)
            theirs, their_peak = _in_new_process(measure_pandas, path)
        cells = [*(f"{seconds:.1f} s" for seconds in ours), f"{our_peak:.1f} GB"]
        lines.append([f"{rows:,}", *cells, f"{theirs[0]:.1f} s, {their_peak:.1f} GB"])
    table = markdown_table(("rows", *STEPS, "peak memory", "`pandas.read_csv` alone"), lines)
    publish("input.md", "reading_speed", table, quick=quick)


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
