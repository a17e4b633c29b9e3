"""The stages of dvc.yaml as Prefect tasks. Only stale ones run, and each is committed to DVC as it ends."""

from collections.abc import Iterator, Sequence
from functools import partial

from liftgate.errors import BlockedError, InputError, OutageError
from liftgate.flows.candidate import Candidate
from liftgate.flows.cluster import train_on_dask
from liftgate.flows.tasks import run_task
from liftgate.pipeline.graph import Graph, open_graph
from liftgate.pipeline.inputs import link_inputs, source_files
from liftgate.pipeline.steps import run_step
from liftgate.pipeline.workspace import Workspace
from liftgate.project import Project


def build(project: Project, retry_seconds: Sequence[float]) -> Candidate:
    """Bring every stage up to date, or stop at the first whose checks fail."""
    work = Workspace(project)
    before = _modification_times(project)
    link_inputs(project)
    with open_graph(project) as graph:
        graph.forget(work.path("inputs/data") / name for name in before)
        for generation in graph.generations():
            stale = [name for name in generation if graph.is_stale(name)]
            for name in stale:
                graph.clear(name)
            try:
                for name in _run(work, stale, retry_seconds):
                    graph.commit(name)
                    _require_untouched(project, before, graph, name)
            except BlockedError:
                return Candidate(work, graph.output_hash("snapshot"), blocked_at=stale[0])
            if "inputs" in generation and graph.file_count("inputs") < len(before):
                raise InputError(".dvcignore hides some of the data from DVC. End it with: !/artifacts/**")
        return Candidate(work, graph.output_hash("snapshot"), blocked_at=None)


def _run(work: Workspace, names: list[str], retry_seconds: Sequence[float]) -> Iterator[str]:
    """Yield each stage's name when it is done."""
    if work.params.dask.wanted and names and all(name.startswith("train@") for name in names):
        run_task("train (Dask)", partial(train_on_dask, work.project, names), retry_seconds)
        yield from names
        return
    for name in names:
        run_task(name, partial(run_step, work, name))
        yield name


def _modification_times(project: Project) -> dict[str, tuple[int, int]]:
    files = source_files(project)
    return {name: (file.stat().st_mtime_ns, file.stat().st_size) for name, file in files.items()}


def _require_untouched(project: Project, before: dict[str, tuple[int, int]], graph: Graph, name: str) -> None:
    """DVC reads a stage's inputs when it commits: an edit since the start would pass for what was used."""
    watched = _modification_times(project) if name == "snapshot" else {}
    if any(before.get(file) != now for file, now in watched.items()) or project.params_changed():
        graph.clear(name)
        raise OutageError("The data or params.yaml changed while the run was reading it. Run again.")
