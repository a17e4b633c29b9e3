"""Parsing params, with errors that name the key and show the valid ones."""

import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError

from liftgate.errors import InputError, listing, suggestion
from liftgate.migrations import migrate
from liftgate.params.project import Params

SectionT = TypeVar("SectionT", bound=BaseModel)


def load_params(text: bytes) -> Params:
    try:
        content = YAML(typ="safe").load(text)
    except DuplicateKeyError as error:
        key, line = str(error.problem).partition(" with value")[0], error.problem_mark.line + 1
        raise InputError(
            f"params.yaml has a {key.removeprefix('found ')}, the second on line {line}. Keep one of the two."
        ) from None
    except (YAMLError, ValueError) as error:
        raise InputError(f"params.yaml is not valid YAML:\n{error}") from None
    if not isinstance(content, dict):
        raise InputError("params.yaml holds no settings. Restore it, or make one with `liftgate init`.")
    return parse(Params, migrate("params", content, "params.yaml"), "params.yaml")


def parse(section: type[SectionT], values: Mapping[str, Any], source: str) -> SectionT:
    """Validate `values`, which came from `source`, as one section."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(section, problem) for problem in error.errors())
        raise InputError("\n".join(f"{source}: {problem}" for problem in problems)) from None


def sections_in(annotation: object) -> list[type[BaseModel]]:
    """The section types inside a field's annotation, such as `tuple[Feature, ...]`."""
    if typing.get_origin(annotation) is None:
        return [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []
    return [found for part in typing.get_args(annotation) for found in sections_in(part)]


def _describe(section: type[BaseModel], problem: Mapping[str, Any]) -> str:
    # Pydantic adds the branch of a union, such as "dict[str,float]", to the location.
    path = [str(part) for part in problem["loc"] if "[" not in str(part)]
    key = ".".join(path)
    if problem["type"] == "extra_forbidden":
        known = _keys_at(section, path[:-1])
        return f"unknown key {key}.{suggestion(path[-1], known)}\nThe keys there are {listing(known)}."
    if problem["type"] == "missing":
        return f"the key {key} is missing."
    message = str(problem["msg"]).removeprefix("Value error, ").rstrip(".")
    if isinstance(problem["input"], dict) or not key:
        return f"{key}: {message}.".removeprefix(": ")
    return f"{key} is {problem['input']!r}. {message}."


def _keys_at(section: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        field = section.model_fields.get(part)
        if field and (inner := sections_in(field.annotation)):
            section = inner[0]
    return list(section.model_fields)
