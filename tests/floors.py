"""A short real job, which `make floors` runs under the lowest versions that pyproject.toml allows."""

import json
import subprocess
import sys
import tempfile
from importlib.metadata import requires, version
from pathlib import Path

import httpx
from packaging.requirements import Requirement

from liftgate import simulate
from liftgate.cli.processes import LOOPBACK, Child, free_port

COMMAND = Path(sys.executable).with_name("liftgate")


def job(root):
    def liftgate(*arguments):
        subprocess.run([COMMAND, *arguments], cwd=root, check=True)

    frame = simulate(4000, seed=11).frame
    frame.to_csv(root / "campaign.csv", index=False)
    frame.to_parquet(root / "customers.parquet")
    liftgate("init", ".", "--data", "campaign.csv", "--treatment", "arm", "--outcome", "purchased")
    liftgate("run", "--require-promotion")
    liftgate("score", "customers.parquet", "--out", "scores.csv")
    liftgate("rerun", json.loads((root / "reports/summary.json").read_bytes())["run_id"])
    port = free_port()
    with subprocess.Popen([COMMAND, "serve", "--port", str(port)], cwd=root) as process:
        try:
            Child("The server", process, None).wait_until_serving(port, "/health")
            body, kind = frame.head(3).to_csv(index=False), {"Content-Type": "text/csv"}
            answer = httpx.post(f"http://{LOOPBACK}:{port}/invocations", content=body, headers=kind)
        finally:
            process.terminate()
    assert len(answer.json()["predictions"]) == 3


if __name__ == "__main__":
    for needed in map(Requirement, requires("liftgate")):
        if needed.marker is None:
            print(f"{needed}: {version(needed.name)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        job(Path(folder))
