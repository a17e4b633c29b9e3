"""The stages of dvc.yaml as Prefect tasks. Only stale ones run, and each is committed to DVC as it ends."""

from collections import Counter
from functools import partial

from liftgate.errors import BlockedError, InputError, OutageError
from liftgate.flows.cluster import train_on_dask
from liftgate.flows.tasks import Tasks
from liftgate.io.files import read_json
from liftgate.pipeline.candidate import Candidate
from liftgate.pipeline.graph import Graph, open_graph
from liftgate.pipeline.inputs import link_inputs, source_files
from liftgate.pipeline.steps import run_step
from liftgate.pipeline.workspace import CHECK_STAGES, Workspace
from liftgate.project import Project

_ON_DASK = "train (Dask)"


def build(project: Project, tasks: Tasks) -> Candidate:
    """Bring every stage up to date, or stop at the first whose checks fail."""
    work = Workspace(project)
    with open_graph(project) as graph:
        for name in graph.preparations():  # the user's stages, which may write the data
            if graph.is_stale(name):
                _run(work, graph, tasks, name)
                graph.commit(name)
        before = _modification_times(project)
        link_inputs(project)
        graph.forget(work.path("inputs/data") / name for name in before)
        for generation in graph.generations():
            stale = [name for name in generation if graph.is_stale(name)]
            on_dask = [name for name in stale if name.startswith("train@") and work.params.dask.wanted]
            if on_dask:
                _run_on_dask(work, graph, tasks, on_dask)
            for name in stale:
                try:
                    if name not in on_dask:
                        _run(work, graph, tasks, name)
                except BlockedError:
                    return Candidate(work, graph.output_hash("snapshot"), blocked_at=name)
                graph.commit(name)
                _require_untouched(project, before, graph, name)
            if "inputs" in generation and graph.file_count("inputs") < len(before):
                raise InputError(".dvcignore hides some of the data from DVC. End it with: !/artifacts/**")
        return Candidate(work, graph.output_hash("snapshot"), blocked_at=None)


def _run(work: Workspace, graph: Graph, tasks: Tasks, name: str) -> None:
    graph.clear(name)
    step = partial(graph.run_command, name) if name in graph.users_stages else partial(run_step, work, name)
    after = graph.ancestors(name)
    after += [_ON_DASK] if any(stage.startswith("train@") for stage in after) else []
    tasks.run(name, step, after=after, found=lambda _: _found(work, graph, name))


def _run_on_dask(work: Workspace, graph: Graph, tasks: Tasks, names: list[str]) -> None:
    for name in names:
        graph.clear(name)
    after = [ancestor for name in names for ancestor in graph.ancestors(name)]
    tasks.run(_ON_DASK, partial(train_on_dask, work.project, names), after=after)


def _found(work: Workspace, graph: Graph, name: str) -> str:
    """For Prefect's log: counts, figures and the names of checks, and never a cell."""
    if name == "ingest":
        return ", ".join(f"{what}: {count:,}" for what, count in work.notes.counts.items())
    if name in CHECK_STAGES:
        findings = work.findings_of(name)
        counts = Counter(finding.status for finding in findings)
        warnings = [f"{finding.name} warns." for finding in findings if finding.status == "warn"]
        return " ".join(
            [", ".join(f"{status}: {count}" for status, count in counts.items()) + ".", *warnings]
        )
    if name == "evaluate" and (models := read_json(work.path("metrics.json"))["models"]):
        gains = (
            f"{model} {found['gain']:.4g} (se {found['gain_se']:.2g})" for model, found in models.items()
        )
        return f"AUUC gain over random order: {', '.join(gains)}"
    return f"Wrote {', '.join(graph.outputs(name)) or 'nothing that DVC tracks'}."


def _modification_times(project: Project) -> dict[str, tuple[int, int]]:
    files = source_files(project)
    return {name: (file.stat().st_mtime_ns, file.stat().st_size) for name, file in files.items()}


def _require_untouched(project: Project, before: dict[str, tuple[int, int]], graph: Graph, name: str) -> None:
    """DVC reads a stage's inputs when it commits: an edit since the start would pass for what was used."""
    watched = _modification_times(project) if name == "snapshot" else {}
    if any(before.get(file) != now for file, now in watched.items()) or project.params_changed():
        graph.clear(name)
        raise OutageError("The data or params.yaml changed while the run was reading it. Run again.")
