"""How the models are fitted. Each top-level key belongs to one stage, so a change reruns the least."""

from liftgate.params.section import Section

LEARNERS = ("s", "t", "x", "r", "dr")


class ModelParams(Section):
    seed: int = 0
    """Fixes folds and base models. It does not move the holdout."""
