"""Bringing a project's own dvc.yaml and params.yaml up to this release.

The packaged dvc.yaml says what liftgate's stages read and write under artifacts/, and `migrations.py` says
what changes in params. Everything else in the two files is the user's, and stays.
"""

import os
import re
import shutil
from collections.abc import Iterator
from copy import deepcopy
from importlib.resources import files
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from liftgate.errors import InputError
from liftgate.io.files import replacing
from liftgate.migrations import Document, current_format, migrate
from liftgate.params.render import render_params
from liftgate.pipeline.yaml_edit import edit_yaml, parse_yaml
from liftgate.progress import say
from liftgate.project import Project

# A launcher may come first, as in `uv run liftgate stage ingest`, but no second command.
_COMMAND = re.compile(r"(?:[^;&|\n]*[\s/])?liftgate stage (\S+)\s*")
_OUTPUTS = ("outs", "metrics", "plots")


def stage_called(command: object) -> str | None:
    """The stage of liftgate's that a `cmd` in dvc.yaml runs, if it does that and nothing else."""
    match = _COMMAND.fullmatch(command) if isinstance(command, str) else None
    return match[1] if match else None


def packaged(name: str) -> str:
    """The text of a file that new projects start with."""
    return files("liftgate.pipeline").joinpath(name).read_text("utf-8")


def upgrade(project: Project) -> Project:
    """The project with both files up to date. Each is replaced whole, so a crash only leaves work to do."""
    graph, wanted = _graphs(project)
    params = parse_yaml(project.params_text.decode("utf-8-sig"))
    tracked = list(_tracked_keys(parse_yaml(packaged("dvc.yaml"))))
    lacking = not all(_has(params, key) for key in tracked)
    if wanted != graph or lacking or params.get("format") != current_format("params"):
        migrated = migrate("params", deepcopy(params), "params.yaml")
        template = render_params(project.params)
        for key in tracked:
            _fill(migrated, project.params.model_dump(mode="json"), key)
        if migrated != params:
            _rewrite(project.params_file, migrated, template)
    if wanted != graph:
        _rewrite(project.root / "dvc.yaml", wanted, packaged("dvc.yaml"))
    return Project(project.root)


def upgrade_for_stage(project: Project) -> Project:
    """For `liftgate stage`. If DVC called it, DVC has already read the old graph and must not go on."""
    graph, wanted = _graphs(project)
    if wanted == graph:
        return project
    project = upgrade(project)
    if "DVC_ROOT" in os.environ:
        raise InputError("dvc.yaml did not match this liftgate's stages, and now does. Run DVC again.")
    return project


def has_users_stages(project: Project) -> bool:
    return not all(stage_called(_body(stage).get("cmd")) for stage in _graphs(project)[1]["stages"].values())


def _graphs(project: Project) -> tuple[Document, Document]:
    """The content of dvc.yaml, as it is and as it should be."""
    try:
        graph = parse_yaml((project.root / "dvc.yaml").read_text("utf-8-sig"))
        known = project.params.model_dump(mode="json")
        return graph, graph | {"stages": _merged(graph["stages"], known)}
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"{project.root} lacks dvc.yaml. Restore it, or make a project with `liftgate init`."
        ) from None
    except (YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f":\n{error}" if isinstance(error, YAMLError) else "."
        raise InputError(
            f"dvc.yaml is not a valid list of stages{cause}\nCorrect it, or restore it."
        ) from None


def _merged(stages: Document, known_params: Document) -> Document:
    ours = parse_yaml(packaged("dvc.yaml"))["stages"]
    own = {name: stage for name, stage in stages.items() if not stage_called(_body(stage).get("cmd"))}
    for name, stage in own.items():
        if name in ours or "liftgate stage " in str(_body(stage).get("cmd")):
            raise InputError(
                f"The stage {name!r} in dvc.yaml mixes a command of yours with a stage of liftgate's.\n"
                "Give your command a stage of its own, under another name."
            )
    made = [_path(out) for stage in own.values() for kind in _OUTPUTS for out in _body(stage).get(kind, [])]
    merged: Document = deepcopy(ours)
    for name in stages.keys() & ours.keys():
        body = _merged_stage(_body(stages[name]), _body(ours[name]), tuple(made), known_params)
        merged[name] = ours[name] | {"do": body} if "do" in ours[name] else body
    return merged | own


def _merged_stage(
    theirs: Document, ours: Document, made: tuple[str, ...], known_params: Document
) -> Document:
    """`made` are the outputs of the user's own stages."""

    def still_valid(kind: str, item: Any) -> bool:
        if kind == "params":
            return not isinstance(item, str) or _has(known_params, item.split("."))
        return not _path(item).startswith("artifacts/") or (kind == "deps" and _path(item).startswith(made))

    stage = dict(theirs)
    if stage_called(theirs["cmd"]) != stage_called(ours["cmd"]):
        stage["cmd"] = ours["cmd"]
    for kind in ("deps", "params", *_OUTPUTS):
        given, needed = theirs.get(kind, []), {_path(item): item for item in ours.get(kind, [])}
        kept = [item for item in given if _path(item) in needed or still_valid(kind, item)]
        missing = [path for path in needed if path not in map(_path, given)]
        if missing or kept != given:
            items = needed | {_path(item): item for item in kept}
            stage[kind] = list(items.values())
            if not items:
                del stage[kind]
    return stage


def _body(stage: Document) -> Document:
    body: Document = stage.get("do", stage)
    return body


def _path(item: str | Document) -> str:
    """An item of a list in dvc.yaml is a path, or a path with options."""
    return item if isinstance(item, str) else next(iter(item))


def _tracked_keys(graph: Document) -> Iterator[list[str]]:
    for stage in graph["stages"].values():
        for key in _body(stage).get("params", []):
            yield from (key.replace("${item}", item).split(".") for item in stage.get("foreach", [""]))


def _has(params: Any, key: list[str]) -> bool:
    return not key or (isinstance(params, dict) and key[0] in params and _has(params[key[0]], key[1:]))


def _fill(params: Document, defaults: Document, key: list[str]) -> None:
    """DVC cannot track a key that is left to its default."""
    params.setdefault(key[0], defaults[key[0]])
    if key[1:]:
        _fill(params[key[0]], defaults[key[0]], key[1:])


def _rewrite(file: Path, wanted: Document, template: str) -> None:
    text = edit_yaml(file.read_bytes().decode("utf-8-sig"), wanted, template)
    try:
        faithful = parse_yaml(text) == wanted
    except YAMLError:
        faithful = False
    if not faithful:
        raise InputError(
            f"{file.name} needs an update for this liftgate, which its layout prevents. It is unchanged.\n"
            "Write out its YAML anchors and aliases in full, with each top-level key on a line of its own."
        )
    with replacing(file.resolve()) as partial:
        partial.write_bytes(text.encode())
        shutil.copymode(file, partial)
    say(f"Updated {file.name} for this version of liftgate.")
