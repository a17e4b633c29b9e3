"""Loading registered versions, and choosing what scores."""

from dataclasses import dataclass

from liftgate.causal.model import UpliftModel
from liftgate.errors import InputError, OutageError, listing
from liftgate.policy.untargeted import AverageEffects
from liftgate.project import Project
from liftgate.registry.ledger import Entry, Ledger
from liftgate.registry.record import TWIN, Record


class UnloadableError(InputError):
    """A version is in the ledger, but its files are gone or damaged."""


@dataclass(frozen=True)
class Scorer:
    model: UpliftModel | AverageEffects
    version: int | None
    running: tuple[str, ...] | None  # the treatments of the newest campaign
    notice: str | None = None


def load_scorer(project: Project, version: int | None = None) -> Scorer:
    """The given version, else the champion, else the latest run's average effects."""
    record = Record(project)
    ledger = record.read()
    if version is not None:
        require_version(ledger, version)
        notice = None if version == ledger.champion else f"Version {version} is not the champion."
        return Scorer(load_version(record, version), version, ledger.running, notice)
    if ledger.champion is not None:
        return Scorer(load_version(record, ledger.champion), ledger.champion, ledger.running)
    if ledger.fallback is None:
        raise InputError("There is nothing to score with: no run has passed the checks. Use `liftgate run`.")
    notice = "There is no champion, so this is the best untargeted policy."
    return Scorer(ledger.fallback.in_project(project.params), None, ledger.running, notice)


def require_version(ledger: Ledger, version: int) -> Entry:
    origin = ledger.origin_of(version)
    if origin is None:
        known = sorted({entry.version for entry in ledger.entries if entry.version}, reverse=True)
        there = f"The versions are {listing(known)}." if known else "There are none yet: use `liftgate run`."
        raise InputError(f"There is no version {version}. {there}")
    return origin


def load_twin(record: Record, version: int) -> UpliftModel | None:
    """The twin of a version that has been loaded, if it has one."""
    return load_version(record, version, TWIN) if (record.model_folder(version) / TWIN).exists() else None


def load_version(record: Record, version: int, part: str = "") -> UpliftModel:
    """From the project's own copy, so that scoring outlasts MLflow; fetched if it is absent or damaged."""
    folder = record.model_folder(version)
    try:
        return UpliftModel.load(folder / part)
    except (InputError, OSError):
        pass
    try:
        record.tracking.download(version, folder)
        return UpliftModel.load(folder / part)
    except OutageError:
        raise
    except InputError as error:
        raise UnloadableError(f"Version {version} cannot be loaded: {error}") from error
