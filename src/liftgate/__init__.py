"""Uplift modelling with checks and a promotion gate."""

from importlib import import_module
from typing import TYPE_CHECKING

from liftgate.errors import BlockedError, InputError, LiftgateError, MissingColumnError, OutageError
from liftgate.offline import keep_offline

if TYPE_CHECKING:
    from liftgate.causal.model import UpliftModel
    from liftgate.diagnostics import check
    from liftgate.evaluation.contest import evaluate
    from liftgate.experiment.experiment import Experiment
    from liftgate.experiment.simulate import simulate
    from liftgate.measuring.estimate import measure
    from liftgate.planning.assignment import assign
    from liftgate.planning.planner import plan

    __version__: str

__all__ = [
    "BlockedError",
    "Experiment",
    "InputError",
    "LiftgateError",
    "MissingColumnError",
    "OutageError",
    "UpliftModel",
    "__version__",
    "assign",
    "check",
    "evaluate",
    "measure",
    "plan",
    "simulate",
]

# Loaded on first use, so that the command line starts without pandas or XGBoost.
_MODULES = {
    "Experiment": "experiment.experiment",
    "UpliftModel": "causal.model",
    "assign": "planning.assignment",
    "check": "diagnostics",
    "evaluate": "evaluation.contest",
    "measure": "measuring.estimate",
    "plan": "planning.planner",
    "simulate": "experiment.simulate",
}

keep_offline()


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("liftgate")
    if name not in _MODULES:
        raise AttributeError(f"module 'liftgate' has no attribute {name!r}")
    return getattr(import_module(f"liftgate.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
