"""The latency and throughput of both servers, beside MLflow's with a bare XGBoost model."""

import http.client
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pandas as pd
import xgboost

from benchmarks.peers import LARGE_TREES
from benchmarks.publish import markdown_table, publish
from benchmarks.scored_project import TRAINING_ROWS, make_project, tool, trial
from liftgate.offline import keep_offline

BATCH = 10_000


@contextmanager
def serving(command: list[str], project: Path) -> Iterator[http.client.HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MLFLOW_TRACKING_URI": f"sqlite:///{project}/mlflow.db"}
    server = subprocess.Popen(
        [*command, "--port", str(port)],
        cwd=project,
        env=environment if command[0] == tool("mlflow") else None,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # MLflow's server has children
    )
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while connection.sock is None:
                if server.poll() is not None:
                    raise SystemExit(f"{command} did not start.")
                time.sleep(0.2)
                with suppress(ConnectionRefusedError):
                    connection.connect()
            yield connection
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def timed(connection: http.client.HTTPConnection, frame: pd.DataFrame, times: int) -> tuple[float, list]:
    """The median seconds of a request, and the predictions."""
    body, seconds = f'{{"dataframe_split": {frame.to_json(orient="split", index=False)}}}'.encode(), []
    for _ in range(times):
        start = time.perf_counter()
        connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        answer = connection.getresponse().read()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), json.loads(answer)["predictions"]


def save_bare_model(folder: Path) -> None:
    keep_offline()
    import mlflow.xgboost

    frame = trial(TRAINING_ROWS, seed=0)
    model = xgboost.XGBClassifier(**LARGE_TREES).fit(frame.filter(like="x"), frame["bought"])
    mlflow.xgboost.save_model(model.get_booster(), folder, pip_requirements=[])


def compare(project: Path, requests: int) -> list[tuple[str, ...]]:
    customers = trial(BATCH, seed=1).drop(columns=["arm", "bought"])
    customers.to_csv(project / "customers.csv", index=False)
    subprocess.run(
        [tool("liftgate"), "score", "customers.csv", "--out", "scores.csv"], cwd=project, check=True
    )
    save_bare_model(project / "bare")
    by_mlflow = [tool("mlflow"), "models", "serve", "--env-manager", "local", "--host", "127.0.0.1", "-m"]
    servers = {
        "`mlflow models serve`, one XGBoost model": ([*by_mlflow, "bare"], customers.drop(columns="id")),
        "`mlflow models serve`, the champion": ([*by_mlflow, "models:/trial@champion"], customers),
        "`liftgate serve`": ([tool("liftgate"), "serve"], customers),
    }
    seconds = {}
    for name, (command, frame) in servers.items():
        with serving(command, project) as connection:
            one, _ = timed(connection, frame[:1], requests)
            batch, predictions = timed(connection, frame, max(requests // 50, 3))
        seconds[name] = one, batch
        if frame is customers:
            written = pd.read_csv(project / "scores.csv", dtype={"arm": str})
            pd.testing.assert_frame_equal(pd.DataFrame(predictions), written, check_dtype=False)
    bare_one, bare_batch = next(iter(seconds.values()))
    return [
        (
            name,
            f"{1000 * one:.1f} ms",
            f"{one / bare_one:.1f}×",
            f"{BATCH / batch:,.0f}",
            f"{batch / bare_batch:.1f}×",
        )
        for name, (one, batch) in seconds.items()
    ]


def main(quick: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = compare(make_project(Path(folder)), 50 if quick else 500)
    header = ["server", "one row", "time ratio", f"rows a second, {BATCH:,} a request", "time ratio"]
    publish("serving.md", "serving-speed", markdown_table(header, rows), quick=quick)


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
