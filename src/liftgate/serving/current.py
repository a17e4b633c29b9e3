"""The model in use, which follows promotions, rollbacks and params.yaml."""

import threading
from contextlib import suppress
from dataclasses import dataclass

from liftgate.errors import InputError, OutageError
from liftgate.policy.policy import Policy
from liftgate.policy.requests import Responder
from liftgate.progress import say
from liftgate.project import Project
from liftgate.registry.champion import load_scorer
from liftgate.registry.record import Record


@dataclass(frozen=True)
class Served:
    responder: Responder
    version: int | None


class Current:
    """Each request looks whether the ledger or the params changed, so none gets a withdrawn model."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._watched = (project.params_file, Record(project).folder / "ledger.json")
        self._lock = threading.Lock()
        self._trouble = ""  # why the last poll failed
        self._stamp = self._look()
        self._served: Served | str = self._load()  # or why nothing can be served

    def get(self) -> Served:
        with self._lock:
            if (stamp := self._look()) != self._stamp:
                self._stamp = stamp
                self._reload()
            if isinstance(self._served, str):
                raise OutageError(self._served)
            return self._served

    def poll(self) -> None:
        """Fetch decisions made on other machines, and try again after a failure."""
        try:
            Record(self._project).read()
            self._trouble = ""
        except Exception as error:  # whatever it is, the next poll must happen
            if str(error) != self._trouble:
                say(f"Cannot look for new decisions, and will keep trying: {error}")
            self._trouble = str(error)
        with self._lock:
            if isinstance(self._served, str):
                self._reload()

    def _look(self) -> list[tuple[int, int, int]]:
        stamps = []
        for path in self._watched:
            with suppress(OSError):
                status = path.stat()
                stamps.append((status.st_ino, status.st_mtime_ns, status.st_size))
        return stamps

    def _reload(self) -> None:
        try:
            project = Project.at(self._project.root)
            _ = project.params
            self._project = project
        except InputError as error:
            say(f"{error}\nKeeping the earlier params.")
        try:
            self._served = self._load()
        except Exception as error:  # the withdrawn model must not stay, whatever kept the new one out
            if str(error) != self._served:
                say(f"Not serving: {error}")
            self._served = str(error)

    def _load(self) -> Served:
        params, scorer = self._project.params, load_scorer(self._project)
        policy = Policy(
            scorer.model,
            params.targeting,
            running=scorer.running,
            guardrails=params.data.guardrails,
            average_rises=scorer.average_rises,
            version=scorer.version,
        )
        responder = Responder(policy, params.data)
        say(scorer.notice or f"Serving version {scorer.version}.")
        if responder.cutoff:
            audience = responder.cutoff.audience
            say(f"The cut-off for `treat` spreads the limits over {audience:,} units (targeting.audience).")
        return Served(responder, scorer.version)
