"""`python docs/generate.py` writes params.md and commands.md from the code."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path

import click
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from liftgate.cli.main import liftgate
from liftgate.params.load import sections_in
from liftgate.params.project import Params
from liftgate.params.render import ordered_keys, yaml_value

_NOTE = "<!-- Generated from the code by docs/generate.py. -->"

_PARAMS = """# Params

`params.yaml` holds every choice that changes a result. `liftgate init` writes all of it, with comments.
An unknown key is an error. A key that is left out takes its default, but keep the top-level sections and
those that `dvc.yaml` names: DVC tracks them by name.
"""

_COMMANDS = """# Commands

`assign`, `init`, `evaluate` and `plan` with numbers need no project.
The rest work on the one in the current folder.

| exit status | meaning |
| --- | --- |
| 0 | done, whether promoted or not |
| 1 | an outage or a bug |
| 2 | bad usage, bad params or input that cannot be read |
| 3 | blocked by a check |
| 4 | under `--require-promotion`, this run's model is not the champion; or a rerun differs |
"""


def pages() -> dict[str, str]:
    return {
        "params.md": "\n".join([_NOTE, _PARAMS, *_sections(Params, "", {})]),
        "commands.md": "\n".join([_NOTE, _COMMANDS, *_commands()]),
    }


def _sections(section: type[BaseModel], path: str, shown: dict[type, str]) -> Iterator[str]:
    """A table of a section's keys, then the sections within it. A kind of section is spelled out once."""
    rows, inner = [], []
    for key in ordered_keys(section):
        field, name = section.model_fields[key], f"{path}.{key}".lstrip(".")
        meaning = (field.description or "").replace("|", "\\|")
        default = (
            "required" if field.is_required() else _default(field.get_default(call_default_factory=True))
        )
        for kind in sections_in(field.annotation)[:1]:
            if kind not in shown:
                shown[kind] = name
                inner.append((kind, name))
            meaning += f" See [`{shown[kind]}`](#{shown[kind].replace('.', '')})."
        rows.append(f"| `{key}` | {default} | {meaning.strip()} |")
    yield f"## `{path}`\n" if path else "## Top level\n"
    yield "\n".join(["| key | default | meaning |", "| --- | --- | --- |", *rows, ""])
    for kind, name in inner:
        yield from _sections(kind, name, shown)


def _default(value: object) -> str:
    plain = to_jsonable_python(value)
    return "" if isinstance(value, BaseModel) and isinstance(plain, dict) else f"`{yaml_value(plain)}`"


def _commands() -> Iterator[str]:
    top = click.Context(liftgate, info_name="liftgate", terminal_width=108)
    for name in liftgate.list_commands(top):
        command = copy(liftgate.get_command(top, name))
        command.add_help_option = False
        if not command.hidden:
            yield f"## `{name}`\n\n```text\n{command.get_help(click.Context(command, top, name))}\n```\n"


if __name__ == "__main__":
    for file, text in pages().items():
        Path(__file__).with_name(file).write_text(text, "utf-8")
