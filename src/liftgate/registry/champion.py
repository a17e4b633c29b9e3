"""Loading registered versions, and choosing what scores."""

from dataclasses import dataclass

from liftgate.causal.model import UpliftModel
from liftgate.errors import InputError, OutageError, listing
from liftgate.experiment.arms import find_arm
from liftgate.params.data import Roles
from liftgate.policy.money import AverageRises, GuardrailPrices
from liftgate.policy.untargeted import AverageEffects
from liftgate.project import Project
from liftgate.registry.ledger import Entry, Estimand, Ledger
from liftgate.registry.record import TWIN, Record

_LEFT_AS = {"rollback": "rolled_back", "retired": "retired", "restored": "withdrawn"}


class UnloadableError(InputError):
    """A version is in the ledger, but its files are gone or damaged."""


@dataclass(frozen=True)
class Scorer:
    model: UpliftModel | AverageEffects
    version: int | None
    running: tuple[str, ...] | None  # the treatments of the newest campaign
    notice: str | None = None
    average_rises: AverageRises | None = None  # the latest run's, for guardrails that the model never learned


def load_scorer(project: Project, version: int | None = None) -> Scorer:
    """The given version, else the champion, else the latest run's average effects."""
    record = Record(project)
    ledger = record.read()
    roles, notice = project.params.data, None
    entry = ledger.fallback_entry
    if version is None:
        version = ledger.champion
    elif require_version(ledger, version).version != ledger.champion:
        notice = f"Version {version} is not the champion."
    if version is not None:
        model = load_version(record, version)
        remedy = 'use `liftgate run` and then promote its model: liftgate promote V --reason "..."'
        _require_estimand(estimand_of(model), roles, f"Version {version}", remedy)
        if unlearned := GuardrailPrices.of(roles.guardrails).unlearned(model.calibration.guardrails):
            notice = (
                f"{notice or ''} Version {version} never learned {listing(unlearned)}, so everyone is "
                "charged its average rise in the latest run. A newer model can spare those it harms most."
            ).lstrip()
        averages = entry.fallback.rises if entry and entry.fallback else None
        return Scorer(model, version, ledger.running, notice, averages)
    if entry is None or entry.fallback is None:
        raise InputError("There is nothing to score with: no run has passed the checks. Use `liftgate run`.")
    effects = entry.fallback.in_project(project.params)
    # Release 0.1.0 kept only the direction and the treatments.
    known = entry.estimand or Estimand(
        outcome=roles.outcome, lower_is_better=effects.sign < 0, arms=effects.arms
    )
    _require_estimand(known, roles, "The untargeted policy", "use `liftgate run`.")
    notice = (
        "There is no champion, so this is the best untargeted policy. "
        "It may not be proven to pay: the latest report says."
    )
    return Scorer(effects, None, ledger.running, notice)


def estimand_of(model: UpliftModel) -> Estimand:
    return Estimand(
        arms=model.arms, **model.roles.model_dump(include={"outcome", "lower_is_better", "event"})
    )


def _require_estimand(learned: Estimand, roles: Roles, what: str, remedy: str) -> None:
    """The money in params is for the outcome in params, and would misprice any other."""
    if learned.outcome != roles.outcome:
        mismatch = f"is for the outcome {learned.outcome!r}, but data.outcome is {roles.outcome!r}"
    elif learned.lower_is_better != roles.lower_is_better:
        aim, setting = ("lower", "false") if learned.lower_is_better else ("raise", "true")
        mismatch = f"is meant to {aim} {learned.outcome!r}, but data.lower_is_better is {setting}"
    elif learned.event and roles.event and find_arm(learned.event, [roles.event]) is None:
        mismatch = f"counts the event {learned.event!r}, but data.event is {roles.event!r}"
    elif roles.control is not None and (
        find_arm(roles.control, learned.arms) != 0 or roles.control in learned.arms[1:]
    ):
        mismatch = f"has the control {learned.arms[0]!r}, but data.control is {roles.control!r}"
    else:
        return
    raise InputError(f"{what} {mismatch}.\nPut params.yaml back as it was, or {remedy}")


def change_champion(record: Record, ledger: Ledger, entry: Entry) -> Ledger:
    """Commit any entry. If it moves the champion, MLflow's tags on both versions follow."""
    leaving, ledger = ledger.champion, record.commit(ledger, entry)
    if leaving != entry.champion:
        for version, state in (
            (leaving, _LEFT_AS.get(entry.action, "replaced")),
            (entry.champion, "promoted"),
        ):
            if version is not None:
                record.tracking.tag_version(version, state, "\n".join(entry.reasons))
    return ledger


def describe(champion: int | None) -> str:
    return "no champion" if champion is None else f"version {champion}"


def require_version(ledger: Ledger, version: int) -> Entry:
    origin = ledger.origin_of(version)
    if origin is None:
        known = sorted({entry.version for entry in ledger.entries if entry.version}, reverse=True)
        there = f"The versions are {listing(known)}." if known else "There are none yet: use `liftgate run`."
        raise InputError(f"There is no version {version}. {there}")
    return origin


def load_twin(record: Record, version: int, served: UpliftModel) -> UpliftModel:
    """A model of format 1, which is known by its lack of params, is its own twin."""
    return served if served.params is None else load_version(record, version, TWIN)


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
