"""Child processes that end with the command that owns them."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from liftgate.errors import InputError, OutageError

LOOPBACK = "127.0.0.1"
_START_SECONDS = 300  # a first start migrates a database, perhaps on a busy machine

Chore = Callable[[], object]


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: Path | None

    def require_alive(self) -> None:
        if self.process.poll() is not None:
            where = f" Its log is {self.log}." if self.log else ""
            raise OutageError(f"{self.name} stopped with status {self.process.returncode}.{where}")

    def wait_until_serving(self, port: int, path: str, meanwhile: Iterable[Chore] = ()) -> None:
        deadline, chores = time.monotonic() + _START_SECONDS, iter(meanwhile)
        while time.monotonic() < deadline:
            self.require_alive()
            with (
                suppress(OSError),
                closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as connection,
            ):
                connection.request("GET", path)
                if connection.getresponse().status == 200:
                    return
            next(chores, partial(time.sleep, 0.02))()
        raise OutageError(f"{self.name} did not answer within {_START_SECONDS} s. Its log is {self.log}.")


@contextmanager
def owned(
    name: str,
    *command: str,
    log: Path | None = None,
    env: Mapping[str, str | None] | None = None,
    grace: float = 5,
) -> Iterator[Child]:
    """Run a Python module with its arguments. On leaving, it gets `grace` seconds to stop by itself.

    In `env`, None withholds a variable.
    """
    variables = {**os.environ, **(env or {})}
    if log:
        log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") if log else nullcontext() as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "liftgate.cli.tether", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env={key: value for key, value in variables.items() if value is not None},
            start_new_session=True,
        )
    with process:
        try:
            yield Child(name, process, log)
        finally:
            _stop(process, grace)


def watch(*children: Child) -> None:
    """Return never; raise when one of the children stops."""
    while True:
        for child in children:
            child.require_alive()
        time.sleep(0.5)


def free_port(wanted: int = 0) -> int:
    """The port `wanted`, or with 0 any port that is free."""
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(f"Port {wanted} cannot be used ({error.strerror}). Choose another.") from None


def _stop(process: subprocess.Popen[bytes], grace: float) -> None:
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(grace)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        for descendant in descendants:  # some leave the process group
            with suppress(psutil.Error):
                descendant.kill()
