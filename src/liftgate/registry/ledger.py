"""The record of decisions. It alone says which version is the champion."""

from datetime import UTC, datetime
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json

from liftgate.errors import InputError
from liftgate.migrations import Document, Kind, current_format, migrate
from liftgate.policy.untargeted import AverageEffects

# A run's verdicts, the gate's two other moves, the two ways in which a person overrules it, and
# what a campaign earned.
Action = Literal[
    "promoted", "rejected", "reviewed", "blocked", "retired", "restored", "override", "rollback", "measured"
]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: ClassVar[Kind]

    @classmethod
    def read(cls, content: bytes, what: str) -> Self:
        try:
            return cls.model_validate(cls._migrated(from_json(content), what))
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(
                f"{what} is damaged. Restore it from a backup, or move it away to rebuild it from MLflow."
            ) from None

    @classmethod
    def _migrated(cls, stored: Document, what: str) -> Document:
        return migrate(cls.kind, stored, what)


class Estimand(BaseModel):
    """What an uplift is of. Money and scores mean nothing under another."""

    model_config = ConfigDict(frozen=True)

    outcome: str
    lower_is_better: bool
    arms: tuple[str, ...]  # the control first
    event: str | None = None


class Entry(Stored):
    kind = "entry"

    format: int = current_format(kind)
    action: Action
    version: int | None  # the version that the entry is about
    champion: int | None  # the version in use afterwards
    reasons: tuple[str, ...]
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    by: str | None = None  # the account behind an override or a rollback
    run_id: str | None = None
    fingerprint: str | None = None  # of the run's data, params and code
    champion_lost: bool = False  # it was rejected since the champion could not be loaded
    data_hash: str | None = None
    challenger: str | None = None  # a digest of its predictions on the holdout
    spending: dict[str, Any] | None = None  # the gate's count of tries
    last_run: dict[str, Any] | None = None  # what else it remembers of this run
    fallback: AverageEffects | None = None
    running: tuple[str, ...] | None = None  # the treatments of the newest campaign
    estimand: Estimand | None = None  # the fallback's
    provisional: bool = False  # the data was doubted, or the challenger was not tried
    measurement: dict[str, Any] | None = None  # as `liftgate measure --json` prints it

    @property
    def by_hand(self) -> bool:
        return self.action in ("override", "rollback")

    @property
    def judged(self) -> bool:
        """Whether it is the gate's verdict on a table."""
        return self.action in ("promoted", "rejected", "reviewed")


class Ledger(Stored):
    kind = "ledger"

    format: int = current_format(kind)
    name: str
    store: str | None = None  # which MLflow store holds the versions
    entries: tuple[Entry, ...] = ()

    @classmethod
    def _migrated(cls, stored: Document, what: str) -> Document:
        for entry in stored["entries"]:
            Entry._migrated(entry, what)
        return super()._migrated(stored, what)

    def with_entries(self, *entries: Entry) -> Self:
        return self.model_copy(update={"entries": (*self.entries, *entries)})

    @property
    def champion(self) -> int | None:
        return self.entries[-1].champion if self.entries else None

    @property
    def fallback_entry(self) -> Entry | None:
        """The entry with the latest average effects, which score when there is no champion."""
        return next((entry for entry in reversed(self.entries) if entry.fallback), None)

    @property
    def last_verdict(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.judged), None)

    @property
    def running(self) -> tuple[str, ...] | None:
        """The treatments of the newest campaign that any run has judged."""
        return next((entry.running for entry in reversed(self.entries) if entry.running), None)

    @property
    def last_run(self) -> dict[str, Any] | None:
        return next((entry.last_run for entry in reversed(self.entries) if entry.last_run), None)

    @property
    def spending(self) -> dict[str, Any] | None:
        """The tries since the last promotion by the gate or by hand, as if withdrawn ones had never been."""
        withdrawn = {entry.version for entry in self.entries if entry.action == "restored"}
        for entry in reversed(self.entries):
            if entry.action == "promoted" and entry.version in withdrawn:
                continue
            if entry.action in ("promoted", "override"):
                break
            if entry.spending:
                return entry.spending
        return None

    @property
    def succession(self) -> list[Entry]:
        """The changes of champion that have not been undone, which rollbacks walk back through."""
        line: list[Entry] = []
        for entry in self.entries:
            if entry.action in ("rollback", "restored"):
                line.pop()
            elif entry.action in ("promoted", "override", "retired"):
                line.append(entry)
        return line

    @property
    def predecessor(self) -> int | None:
        """The champion to which undoing the last change returns."""
        line = self.succession
        return line[-2].champion if len(line) > 1 else None

    def after(self, entry: Entry) -> tuple[Entry, ...]:
        return self.entries[[id(each) for each in self.entries].index(id(entry)) + 1 :]

    def overruled_since(self, entry: Entry) -> bool:
        return any(later.by_hand for later in self.after(entry))

    def verdict_on(self, fingerprint: str) -> Entry | None:
        """The entry that already settles a run, if any.

        Only the last verdict can, since the champion and the fallback have followed any later table. One that
        was provisional holds only while the champion is the same, or is the very model that it turned down.
        """
        for entry in reversed(self.entries):
            if entry.fingerprint == fingerprint:
                stale = entry.provisional and self.champion not in (entry.champion, entry.version)
                return None if stale else entry
            if entry.judged or entry.action == "restored":
                break
        return None

    def origin_of(self, version: int) -> Entry | None:
        """The gate's entry for the run that trained `version`."""
        gated = (entry for entry in self.entries if entry.action in ("promoted", "rejected"))
        return next((entry for entry in gated if entry.version == version), None)

    def history(self) -> list[dict[str, Any]]:
        """The entries as people and their scripts read them, oldest first."""
        shown = {"time", "action", "version", "champion", "reasons", "by", "run_id"}
        return [
            entry.model_dump(mode="json", include=shown | {"measurement"} if entry.measurement else shown)
            for entry in self.entries
        ]
