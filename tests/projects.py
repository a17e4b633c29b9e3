"""Small, quick projects, and liftgate's commands run on them."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import mlflow
import pandas as pd
import psutil
import pytest
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from ruamel.yaml import YAML

from liftgate import simulate
from liftgate.cli.main import execute
from liftgate.cli.processes import LOOPBACK, free_port, owned

ROLES = ("--treatment", "arm", "--outcome", "purchased", "--id", "customer_id")
QUICK = {
    "outcomes": {"model": "linear"},
    "learners": {name: {"model": "linear"} for name in ("x", "r", "dr")},
}
PROGRAMS = Path(sys.executable).parent


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    def expect(self, status=0):
        assert self.status == status, self.out + self.err
        assert "Traceback" not in self.err, self.err
        return self

    @property
    def stages(self):
        """The steps that its progress names."""
        return [line.split()[0] for line in self.err.splitlines() if line.startswith("  ")]


def liftgate(root, *arguments, status=0):
    """A command in this process, which saves its imports."""
    out, err = io.StringIO(), io.StringIO()
    _artifact_repos_cache.clear()  # MLflow remembers paths by run id, which copies of a project share
    with chdir(root), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        execute([str(argument) for argument in arguments])
    return Result(ended.value.code or 0, out.getvalue(), err.getvalue()).expect(status)


def environment(**changes):
    """For a process of its own. None unsets a variable."""
    merged = {**os.environ, "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}", **changes}
    return {name: str(value) for name, value in merged.items() if value is not None}


def start(root, program, *arguments, **variables):
    command = [shutil.which(program, path=environment()["PATH"]), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=root, env=environment(**variables), text=True, **pipes)


def finish(process, status=0):
    out, err = process.communicate(timeout=400)
    return Result(process.returncode, out, err).expect(status)


def shell(root, program, *arguments, status=0, **variables):
    return finish(start(root, program, *arguments, **variables), status)


@contextmanager
def running(root, *arguments, **variables):
    """A command that goes on until it is stopped."""
    with start(root, "liftgate", *arguments, **variables) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)


def git(root, *arguments):
    return shell(root, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments)


def processes_in(root):
    """Those whose working folder is the project's: all that a command there starts."""
    found = psutil.process_iter(["cwd", "status"])
    return [one for one in found if one.info["cwd"] == str(root) and one.info["status"] != "zombie"]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.2)
    return result


def month(number, rows=4000, **options):
    """A campaign on customers of its own."""
    return simulate(rows, seed=10 + number, first_id=number * 100_000, **options).frame


def add_month(root, number, frame=None):
    (root / "data").mkdir(parents=True, exist_ok=True)
    (month(number) if frame is None else frame).to_csv(root / f"data/month-{number:02}.csv", index=False)


def new_project(root, frame=None, roles=ROLES, **changes):
    add_month(root, 1, frame)
    liftgate(root, "init", ".", "--data", "data/month-*.csv", *roles)
    edit_params(root, name="coupons", **QUICK)
    edit_params(root, **changes)
    month(99, 300).drop(columns=["arm", "purchased"]).to_csv(root / "customers.csv", index=False)
    return root


def edit_params(root, **changes):
    def merge(section, changes):
        for key, value in changes.items():
            if isinstance(value, dict) and isinstance(section.get(key), dict):
                merge(section[key], value)
            else:
                section[key] = value

    params = YAML().load(root / "params.yaml")
    merge(params, changes)
    YAML().dump(params, root / "params.yaml")


def copy_project(source, target):
    return shutil.copytree(source, target, symlinks=True)


def summary(root):
    return json.loads((root / "reports/summary.json").read_bytes())


def run(root, *options, status=0):
    liftgate(root, "run", *options, status=status)
    return summary(root)


def history(root):
    return json.loads(liftgate(root, "history", "--json").out)


def actions(root):
    return [(entry["action"], entry["version"]) for entry in history(root)]


def scores(root, *options):
    liftgate(root, "score", "customers.csv", "--out", "scores.csv", *options)
    return pd.read_csv(root / "scores.csv")


def store(root):
    _artifact_repos_cache.clear()
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{root}/mlflow.db"
    return mlflow.MlflowClient(uri, uri)


def alias(root):
    version = store(root).get_registered_model("coupons").aliases.get("champion")
    return version and int(version)


@contextmanager
def mlflow_server(folder, backend=None, port=None):
    """A shared server on loopback, which keeps the artifacts too."""
    port = port or free_port()
    with owned(
        "MLflow's server",
        *("mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", backend or f"sqlite:///{folder}/shared.db"),
        *("--artifacts-destination", str(folder / "artifacts")),
        log=folder / "server.log",
        env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        grace=0,
    ) as child:
        child.wait_until_serving(port, "/health")
        yield f"http://{LOOPBACK}:{port}"


@contextmanager
def shared_prefect(folder):
    """One server for many commands, in this process and its children."""
    from unittest.mock import patch

    from prefect.settings import PREFECT_API_URL, temporary_settings

    from liftgate.cli.prefect_server import prefect_server
    from liftgate.project import Project

    with patch.dict(os.environ), prefect_server(Project(folder)) as server:
        server.wait()
        with temporary_settings({PREFECT_API_URL: server.url}):
            yield server.url
