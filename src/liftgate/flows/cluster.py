"""Running tasks on Dask, through prefect-dask."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from liftgate.errors import InputError, OutageError
from liftgate.params.project import DaskParams
from liftgate.pipeline.stamp import Stamp
from liftgate.pipeline.steps import run_step
from liftgate.pipeline.workspace import Workspace
from liftgate.project import Project

Item = TypeVar("Item")
Result = TypeVar("Result")


def train_on_dask(project: Project, stages: Sequence[str]) -> None:
    map_on_dask(project, partial(_run_stage, project.root), stages, names=stages)


def map_on_dask(
    project: Project, work: Callable[[Item], Result], items: Sequence[Item], names: Sequence[str] = ()
) -> list[Result]:
    """`work` on each item, as Prefect tasks. Dask repeats elsewhere a task whose worker is lost."""
    results: list[Result] = []
    stamp = Stamp.current()

    @flow(name="liftgate-dask", task_runner=_runner(project.params.dask), persist_result=False)
    def spread() -> None:
        tasks = [_on_worker.with_options(name=name) for name in names] or [_on_worker] * len(items)
        futures = [one.submit(partial(work, item), stamp) for one, item in zip(tasks, items, strict=True)]
        results.extend(future.result() for future in futures)

    try:
        spread()
    except OSError as error:
        raise OutageError(f"Dask cannot do the work: {error}\nCheck dask.address in params.yaml.") from error
    return results


@task(name="part", cache_policy=NO_CACHE, persist_result=False)
def _on_worker(work: Callable[[], Result], stamp: Stamp) -> Result:
    if stamp != Stamp.current():
        raise InputError(
            "A Dask worker has other versions of liftgate or its libraries. Install the same ones."
        )
    return work()


def _run_stage(root: Path, name: str) -> None:
    run_step(Workspace(Project.at(root)), name)


def _runner(params: DaskParams) -> Any:
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise InputError("params.yaml asks for Dask. Install liftgate with its extra, [dask].") from None
    if params.address:
        return DaskTaskRunner(address=params.address)
    local = {
        "n_workers": params.workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    return DaskTaskRunner(cluster_kwargs=local)
