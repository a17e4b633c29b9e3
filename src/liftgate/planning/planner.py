"""`plan`: from numbers, or from what was measured."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from liftgate.errors import InputError
from liftgate.io.files import read_json
from liftgate.planning.sizes import EffectPlan, plan_effect

if TYPE_CHECKING:
    from liftgate.evaluation.results import Evaluation
    from liftgate.planning.next_campaign import TargetingPlan
    from liftgate.report.summary import Summary

Measured: TypeAlias = "Evaluation | Summary | Mapping[str, Any] | str | PathLike[str]"


@overload
def plan(measured: Measured, /) -> "TargetingPlan": ...
@overload
def plan(
    *,
    baseline: float | None = None,
    effect: float,
    sd: float | None = None,
    arms: int | None = None,
    control_share: float | None = None,
    cluster_size: float | None = None,
    icc: float | None = None,
) -> EffectPlan: ...
def plan(
    measured: "Measured | None" = None,
    /,
    *,
    baseline: float | None = None,
    effect: float | None = None,
    sd: float | None = None,
    arms: int | None = None,
    control_share: float | None = None,
    cluster_size: float | None = None,
    icc: float | None = None,
) -> "EffectPlan | TargetingPlan":
    """The rows that would show an average effect; or, from what was measured, that would prove targeting.

    Args:
        measured: An evaluation, or a run's summary: its contents, its file or its project's folder.
            Give either this or the numbers.
        baseline: The rate of an outcome of yes or no, untreated.
        effect: The absolute change to be shown with 80% power at 5%, two-sided: 0.01 is a point.
        sd: The standard deviation of an outcome that is an amount.
        arms: How many there are, counting the control. Two unless given.
        control_share: The control's share of the rows. Arms are equal unless it is given.
        cluster_size: The rows in a cluster, where whole clusters get one arm.
        icc: The intra-cluster correlation of the outcome.
    """
    if measured is None:
        return plan_effect(
            baseline, effect, sd, 2 if arms is None else arms, control_share, cluster_size, icc
        )
    from liftgate.evaluation.results import Evaluation
    from liftgate.planning.next_campaign import plan_after_evaluation, plan_after_run
    from liftgate.report.summary import Summary

    numbers = (baseline, effect, sd, arms, control_share, cluster_size, icc)
    known = isinstance(measured, Evaluation | Summary | Mapping | str | PathLike)
    if not known or any(number is not None for number in numbers):
        raise InputError("Give an evaluation or a summary alone, or name the numbers: baseline=, effect=.")
    if isinstance(measured, Evaluation):
        return plan_after_evaluation(measured)
    return plan_after_run(measured if isinstance(measured, Summary) else _read_summary(measured))


def _read_summary(source: "Mapping[str, Any] | str | PathLike[str]") -> "Summary":
    from liftgate.migrations import migrate
    from liftgate.project import Project
    from liftgate.report.summary import Summary

    if not isinstance(source, Mapping) and Path(source).is_dir():
        source = Project.at(Path(source)).reports / "summary.json"
    what = "The summary" if isinstance(source, Mapping) else str(source)
    try:
        stored = source if isinstance(source, Mapping) else read_json(Path(source))
        return Summary.model_validate(migrate("summary", dict(stored), what))
    except InputError:
        raise
    except (FileNotFoundError, TypeError, ValueError):
        raise InputError(
            f"{what} is missing, or is no run's summary. Make one with `liftgate run`, or plan for an "
            "average effect by giving a baseline and an effect."
        ) from None
