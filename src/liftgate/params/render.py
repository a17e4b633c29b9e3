"""Writing params as a commented params.yaml."""

import json
import re
import textwrap
from collections.abc import Iterator

from pydantic import BaseModel

_PLAIN = re.compile(r"[A-Za-z_][\w./-]*")
_YAML_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_FIRST = ("name", "seed", "data", "path")  # the keys that people edit most


def render_params(params: BaseModel) -> str:
    return "\n".join(_lines(params, "", set())).strip() + "\n"


def ordered_keys(section: type[BaseModel]) -> list[str]:
    rank = {key: place for place, key in enumerate(_FIRST)}
    return sorted(section.model_fields, key=lambda key: rank.get(key, len(rank)))


def yaml_value(value: object) -> str:
    """One line of YAML. Text is quoted unless no parser could take it for anything else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_value(key)}: {yaml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(yaml_value, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _YAML_WORDS:
        return value
    return json.dumps(value, ensure_ascii=False)


def _lines(section: BaseModel, indent: str, explained: set[str]) -> Iterator[str]:
    plain = section.model_dump(mode="json")
    for key in ordered_keys(type(section)):
        value, comment = getattr(section, key), type(section).model_fields[key].description
        if not indent:
            yield ""
        if comment and comment not in explained:
            explained.add(comment)
            yield from (f"{indent}# {line}" for line in textwrap.wrap(comment, 108 - len(indent)))
        if isinstance(value, BaseModel) and isinstance(plain[key], dict):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ", explained)
        elif isinstance(plain[key], list) and len(yaml_value(plain[key])) > 90:
            yield f"{indent}{key}:"
            yield from (f"{indent}  - {yaml_value(item)}" for item in plain[key])
        else:
            yield f"{indent}{key}: {yaml_value(plain[key])}"
