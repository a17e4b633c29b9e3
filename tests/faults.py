"""Kills `liftgate run`, or its MLflow server, at a chosen point, and checks what it leaves.

`python tests/faults.py` is the whole sweep. With `--small-disk FOLDER`, a folder on a file system of tens
of megabytes that may be filled, it also runs out of space at many points. `--sample N` tries only
N points of each kind.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import psutil
from projects import (
    actions,
    add_month,
    alias,
    copy_project,
    edit_params,
    history,
    mlflow_server,
    month,
    new_project,
    run,
    scores,
    shared_prefect,
    store,
    summary,
    wait_for,
)

from liftgate import UpliftModel
from liftgate.cli.main import main
from liftgate.cli.processes import free_port
from liftgate.errors import OutageError
from liftgate.io.files import PARTIAL_PREFIX
from liftgate.pipeline.overrides import promote_by_hand
from liftgate.project import Project
from liftgate.registry.record import TWIN

_TRACKING = "liftgate.registry.tracking:Tracking"
BEFORE_COMMIT, BEFORE_ALIAS = f"{_TRACKING}.claim", f"{_TRACKING}.set_alias"
LOCAL_CALLS = (
    "liftgate.pipeline.graph:Graph.commit",
    "liftgate.pipeline.workspace:Workspace.fit",  # of the twin
    "liftgate.pipeline:steps.gather_proof",
    "liftgate.pipeline:promotion.keep_snapshot",
)
MLFLOW_CALLS = (
    "mlflow:MlflowClient.log_artifacts",  # of the twin
    "mlflow:MlflowClient.create_model_version",
    f"{_TRACKING}.download",
    BEFORE_COMMIT,
    "mlflow:MlflowClient.log_param",
    BEFORE_ALIAS,
    f"{_TRACKING}.tag_version",
    f"{_TRACKING}.finish_run",
)

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["faults", "liftgate.flows.retrain", "liftgate.registry.tracking", "liftgate.checks.expectations"]
)


def prepare_promotion(root):
    """More data and a better model, so that the next run replaces version 1."""
    add_month(root, 2, month(2, 12_000))
    edit_params(root, outcomes={"model": "additive"})
    return root


def assert_races_are_consistent(root, other, races=20):
    """Two processes promote different versions at one moment, from these two folders."""
    for seed in (1, 2):
        edit_params(root, seed=seed)
        run(root)
    with PROCESSES.Manager() as manager, ProcessPoolExecutor(2, PROCESSES) as pool:
        promote = functools.partial(_promote, manager.Barrier(2), dict(os.environ))
        for _ in range(races):
            before = history(root)
            rivals = sorted({1, 2, 3} - {before[-1]["champion"]})
            list(pool.map(promote, (root, other), rivals))
            aliased, after = alias(root), history(root)
            assert (after[:-2], aliased, history(other)) == (before, after[-1]["champion"], after)
            assert sorted(entry["champion"] for entry in after[-2:]) == rivals


def _promote(barrier, variables, root, version):
    os.environ.update(variables)
    barrier.wait()
    try:
        promote_by_hand(Project.at(root), version, "A race.")
    except OutageError:  # another machine came first
        promote_by_hand(Project.at(root), version, "A second try.")


def start_run(root, point=0, number=0):
    """A run that gets the signal `number` at `point`: a call, or the count of a write."""
    process = PROCESSES.Process(target=_run_until, args=(root, point, number, dict(os.environ)))
    process.start()
    return process


def interrupted_run(root, point, number):
    process = start_run(root, point, number)
    process.join()
    return process.exitcode


def assert_whole(root, before):
    """The champion scores, as the old version or as the new one, and no file is cut short."""
    found = scores(root)
    champion = json.loads((root / ".liftgate/registry/ledger.json").read_bytes())["entries"][-1]["champion"]
    assert found.equals(before) == (champion == 1)
    assert alias(root) == champion
    assert summary(root)["run_id"]
    for folder in (root / ".liftgate/registry/models").iterdir():
        if not folder.name.startswith(PARTIAL_PREFIX):
            UpliftModel.load(folder)
            UpliftModel.load(folder / TWIN)


def assert_next_run_finishes(root):
    found = run(root, "--require-promotion")
    assert actions(root) == [("promoted", 1), ("promoted", found["version"])]
    assert alias(root) == found["version"]
    assert "summary.json" in [file.path for file in store(root).list_artifacts(found["run_id"])]
    assert list(root.rglob(f"{PARTIAL_PREFIX}*")) == []
    return scores(root)


def _run_until(root, point, number, variables):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    os.environ.update(variables)
    os.chdir(root)
    sys.stdout = sys.stderr = (root / "output.txt").open("w")
    writes = itertools.count(1)
    if isinstance(point, str):
        _signal_before(point, number)
    else:
        sys.addaudithook(lambda *event: _is_write(root, *event) and next(writes) == point and _send(number))
    sys.argv = ["liftgate", "run"]
    try:
        with temporary_settings({PREFECT_API_URL: variables["PREFECT_API_URL"]}):
            main()
    finally:
        (root / "writes.txt").write_text(str(next(writes)))


def _signal_before(call, number):
    owner_name, _, name = call.rpartition(".")
    owner = pkgutil.resolve_name(owner_name)
    original = getattr(owner, name)

    @functools.wraps(original)
    def dying(*args, **kwargs):
        _send(number)
        return original(*args, **kwargs)

    setattr(owner, name, dying)


def _send(number):
    signal.raise_signal(number)


def _is_write(root, event, args):
    if event == "open":
        return args[2] & (os.O_WRONLY | os.O_RDWR) and str(root) in str(args[0])
    return event in ("os.rename", "shutil.rmtree") and str(root) in str(args[0])


def some(points, sample):
    """`sample` of the points, spread evenly; with None, all."""
    points = list(points)
    count = min(sample or len(points), len(points))
    return [points[(2 * index + 1) * len(points) // (2 * count)] for index in range(count)]


def assert_recovers(root, expected):
    """A run that is cut off after registering its model uses up that version's number."""
    found = assert_next_run_finishes(root)
    pd.testing.assert_frame_equal(found.drop(columns="version"), expected.drop(columns="version"))


def sweep_signals(template, folder, before, expected, writes, points, sample):
    spread = [round(1 + index * (writes - 3) / (points - 1)) for index in range(points)]
    signals = (signal.SIGKILL, signal.SIGTERM)
    at_calls = itertools.product(LOCAL_CALLS + MLFLOW_CALLS, signals)
    for point, number in some(zip(spread, itertools.cycle(signals)), sample) + some(at_calls, sample):
        root = copy_project(template, folder / f"{number.name}-{point}".replace(":", "."))
        status = interrupted_run(root, point, number)
        assert status in (-number, 128 + number), (root / "output.txt").read_text()
        assert_whole(root, before)
        assert_recovers(root, expected)
        print(f"{number.name} at {point}: recovered", flush=True)
        shutil.rmtree(root)


def sweep_disk(template, disk, before, expected, sample, points=12):
    root, ballast = copy_project(template, disk / "full"), disk / "ballast"
    free = shutil.disk_usage(disk).free
    run(root)
    needed = free - shutil.disk_usage(disk).free
    for left in (needed * index // points for index in some(reversed(range(points)), sample)):
        shutil.rmtree(root)
        root = copy_project(template, disk / f"full-{left}")
        for name in ("output.txt", "writes.txt"):
            (root / name).symlink_to(template.parent / name)
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free - left))
        status, said = interrupted_run(root, 0, 0), (root / "output.txt").read_text()
        assert (status, "Traceback" in said, "disk" in said) == (1, False, True), said
        ballast.unlink()
        assert_whole(root, before)
        assert_recovers(root, expected)
        print(f"{left:,} bytes free: recovered from {said.splitlines()[-2][:100]!r}", flush=True)
    shutil.rmtree(root)


def sweep_outages(folder, expected, sample):
    """A shared MLflow server is killed while the run is paused at a call, and comes back after the run."""
    template, port = folder / "shared", free_port()
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{port}"):
        with mlflow_server(new_project(template / "coupons").parent, port=port):
            run(template / "coupons")
            before = scores(prepare_promotion(template / "coupons"))
        for index, call in enumerate(some(MLFLOW_CALLS, sample)):
            copy = copy_project(template, folder / f"outage-{index}")
            root = copy / "coupons"
            with mlflow_server(copy, port=port):
                process = start_run(root, call, signal.SIGSTOP)
                wait_for(lambda pid=process.pid: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
            while process.is_alive():  # a retry is paused again
                os.kill(process.pid, signal.SIGCONT)
                process.join(0.2)
            said = (root / "output.txt").read_text()
            assert (process.exitcode, "Traceback" in said, "MLflow is not" in said) == (1, False, True), said
            assert any(scores(root).equals(whole) for whole in (before, expected))
            with mlflow_server(copy, port=port):
                assert_recovers(root, expected)
            print(f"MLflow gone at {call}: recovered", flush=True)


def sweep(points, outages, disk, sample):
    with tempfile.TemporaryDirectory() as temporary, shared_prefect(Path(temporary)):
        folder = Path(temporary)
        template = new_project(folder / "template")
        run(template)
        before = scores(prepare_promotion(template))
        whole = copy_project(template, folder / "whole")
        assert interrupted_run(whole, 0, 0) == 0
        expected, writes = scores(whole), int((whole / "writes.txt").read_text())
        if points:
            sweep_signals(template, folder, before, expected, writes, points, sample)
        if outages:
            sweep_outages(folder, expected, sample)
        if disk:
            sweep_disk(template, disk, before, expected, sample)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=24, help="how many of the run's writes to stop at")
    parser.add_argument("--outages", action=argparse.BooleanOptionalAction, default=True, help="of MLflow")
    parser.add_argument("--small-disk", type=Path, metavar="FOLDER")
    parser.add_argument("--sample", type=int, metavar="N", help="try only this many points of each kind")
    options = parser.parse_args()
    sweep(options.points, options.outages, options.small_disk, options.sample)
