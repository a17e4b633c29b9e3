"""The Prefect server that a command starts when Prefect's settings name none."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from liftgate.cli.processes import LOOPBACK, Child, Chore, free_port, owned
from liftgate.errors import InputError
from liftgate.io.files import remove, write_text
from liftgate.project import Project

_CLIENT_DEFAULTS = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # liftgate reports errors itself
    "PREFECT_LOGGING_TO_API_BATCH_INTERVAL": "0.1",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
}
_TEMPORARY = {
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
}
# Where a team's own server keeps its state. The project's server must not migrate or consume any of it.
_TEAM_STATE = re.compile(r"PREFECT_\w*(DATABASE|DOCKET|MESSAGING|REDIS|CAUSAL_ORDERING|LEASE_STORAGE)")
_ASK_PREFECT = "from prefect.settings import get_current_settings as found; print(found().api.url or '')"


@dataclass(frozen=True)
class PrefectServer:
    url: str
    children: tuple[Child, ...] = ()  # empty when the server is someone else's
    _wait: Callable[[Iterable[Chore]], None] | None = None

    def wait(self, meanwhile: Iterable[Chore] = ()) -> None:
        """Until it answers, doing as many of the chores as there is time for."""
        if self._wait:
            self._wait(meanwhile)


@contextmanager
def prefect_server(project: Project, *, lasting: bool = False, port: int = 0) -> Iterator[PrefectServer]:
    """Yields at once, so that imports overlap the server's start: call `wait` before using it.

    A lasting server also fires schedules and shows pages. Enter this before importing Prefect, which reads
    the environment once.
    """
    for name, value in _CLIENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if url := os.environ.get("PREFECT_API_URL") or _configured_url():
        yield PrefectServer(url)
        return
    home, port = project.state / "prefect", free_port(port)
    migrated = home / "migrated"
    url = f"http://{LOOPBACK}:{port}/api"
    direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK]))
    os.environ.update(PREFECT_HOME=str(home), PREFECT_API_URL=url, no_proxy=direct)
    os.environ.pop("PREFECT_PROFILE", None)  # it names no server, and this home does not have it
    database = f"sqlite+aiosqlite:///{quote(str(home / 'prefect.db'))}"
    with ExitStack() as starting:
        starting.enter_context(project.lock("prefect", "the start of another Prefect server"))
        if not migrated.exists():
            remove(home)  # a first start that was cut short leaves a database that no start can finish
        with owned(
            "The Prefect server",
            *("uvicorn", "--factory", "liftgate.cli.prefect_app:local_app"),
            *("--host", LOOPBACK, "--port", str(port), "--log-level", "warning"),
            log=home / ("server.log" if lasting else "temporary-server.log"),
            env={
                **dict.fromkeys(filter(_TEAM_STATE.match, os.environ)),
                # Under both names, to outrank either in a profile, .env or prefect.toml.
                "PREFECT_SERVER_DATABASE_CONNECTION_URL": database,
                "PREFECT_API_DATABASE_CONNECTION_URL": database,
                "PREFECT__SERVER_FINAL": "1",
                "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
                "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url.removesuffix("/api"),
                **({"PREFECT_UI_STATIC_DIRECTORY": str(home / "ui")} if lasting else _TEMPORARY),
            },
        ) as child:

            def wait(meanwhile: Iterable[Chore]) -> None:
                child.wait_until_serving(port, "/api/health", meanwhile)
                if not migrated.exists():
                    write_text(migrated, "")
                starting.close()

            yield PrefectServer(url, (child,), wait)


def _configured_url() -> str:
    """The server in Prefect's active profile or settings files, if any.

    Prefect reads its settings once, so it is asked in another process, and only if a file could name one.
    """
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml")
    files = [profiles, *map(Path, (".env", "prefect.toml", "pyproject.toml"))]
    if not any(file.is_file() and re.search(rb"(?i)url|profiles_path", file.read_bytes()) for file in files):
        return ""
    asked = subprocess.run([sys.executable, "-Pc", _ASK_PREFECT], capture_output=True, text=True, check=False)
    if asked.returncode:
        raise InputError("Prefect cannot read its settings. `prefect config view` shows why.")
    return asked.stdout.strip()
