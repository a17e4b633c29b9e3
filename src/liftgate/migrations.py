"""Every change to what users have stored, as a step from one format to the next.

A step edits the parsed JSON or YAML in place, whenever an older file is read. A new field needs no step if
its default is right for old files. The fields themselves are listed in `storage/names.py`.
"""

from collections.abc import Callable
from typing import Any, Literal

from liftgate.errors import require_format

Kind = Literal["model", "params", "ledger", "entry", "receipt", "summary", "serving"]
Document = dict[str, Any]


def _model_from_1(stored: Document) -> None:
    trained = stored["content"]
    trained["params"] = None  # they were not recorded


def _params_from_1(params: Document) -> None:
    """Sets the keys whose default is wrong for an existing project. `run` writes them into its file."""
    gate = params.setdefault("gate", {})
    if isinstance(gate, dict):
        gate.setdefault("fallback", "proven")  # so that no upgrade starts to spend money
        gate.pop("margin", None)
        if gate.get("refresh_share") == 0.2:  # the old default, which `init` wrote out
            gate["refresh_share"] = 0.0
    notify = params.get("notify")
    everything = ["promoted", "awaiting_approval", "retired", "stuck", "blocked", "crashed", "silent"]
    if isinstance(notify, dict) and notify.get("events") == everything:
        notify["events"] = [*everything, "doubted", "held", "question", "restored"]


# A kind's first step leads from format 1 to format 2, and so on.
STEPS: dict[Kind, tuple[Callable[[Document], None], ...]] = {
    "model": (_model_from_1,),
    "params": (_params_from_1,),
    "ledger": (),
    "entry": (),
    "receipt": (),
    "summary": (),
    "serving": (),
}


def current_format(kind: Kind) -> int:
    """The format that this release writes."""
    return len(STEPS[kind]) + 1


def migrate(kind: Kind, stored: Document, what: str) -> Document:
    """Bring `stored` to the current format, in place. Unmarked, it has format 1. Errors call it `what`."""
    found = stored.get("format", 1)
    require_format(found, current_format(kind), what)
    for step in STEPS[kind][found - 1 :]:
        step(stored)
    stored["format"] = current_format(kind)
    return stored
