"""The time and memory of `liftgate score`, beside a script that only reads, estimates and writes."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from benchmarks.publish import markdown_table, publish
from benchmarks.scored_project import make_project, tool, trial

BLOCKS = 10
BARE = """
import sys
from pathlib import Path
import pyarrow as pa, pyarrow.csv, pyarrow.parquet
from liftgate.io.read import read_batches
from liftgate.project import Project
from liftgate.registry.champion import load_scorer

project, (source, target) = Project.here(), sys.argv[1:]
model, writer = load_scorer(project).model, None
types = {feature.name: feature.type for feature in model.inputs} | {"id": "text"}
for frame in read_batches(Path(source), types, project.params.data, 200_000):
    found = model.estimate(frame)
    table = pa.table({"id": frame["id"], "uplift": found.uplift[:, 0], "baseline": found.baseline})
    kind = pa.csv.CSVWriter if target.endswith(".csv") else pa.parquet.ParquetWriter
    writer = writer or kind(target, table.schema)
    writer.write_table(table)
writer.close()
"""


def write_customers(target: Path, rows: int) -> None:
    writer, each = None, rows // BLOCKS
    for block in range(BLOCKS):
        frame = trial(each, seed=block + 1).drop(columns=["arm", "bought"])
        table = pa.Table.from_pandas(frame.assign(id=np.arange(each) + block * each))
        if writer is None:
            csv = target.suffix == ".csv"
            writer = (
                CSVWriter(target, table.schema)
                if csv
                else ParquetWriter(target, table.schema, use_dictionary=False)
            )
        writer.write_table(table)
    writer.close()


def measure(command: list[str], project: Path) -> tuple[float, float]:
    """Seconds, and the peak of resident gigabytes."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=project, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{command[:2]} failed.")
    return time.perf_counter() - start, peak / 1e9


def compare(project: Path, rows: int, suffix: str) -> tuple[str, ...]:
    source, target = f"customers.{suffix}", f"scores.{suffix}"
    write_customers(project / source, rows)
    bare, _ = measure([sys.executable, "-c", BARE, source, target], project)
    ours, memory = measure([tool("liftgate"), "score", source, "--out", target, "--budget", "1000"], project)
    (project / source).unlink()
    return (
        f"{rows:,} × 20, {suffix}",
        f"{ours:.1f} s",
        f"{bare:.1f} s",
        f"{ours / bare:.2f}×",
        f"{memory:.2f} GB",
    )


def main(quick: bool = False) -> None:
    rows = 200_000 if quick else 10_000_000
    with tempfile.TemporaryDirectory() as folder:
        project = make_project(Path(folder))
        results = [
            compare(project, *case) for case in ((rows // 10, "csv"), (rows, "csv"), (rows, "parquet"))
        ]
    header = ["file", "`liftgate score`", "read, estimate and write alone", "ratio", "peak memory"]
    publish("targeting.md", "scoring-speed", markdown_table(header, results), quick=quick)


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
