"""Changing values in a YAML file that people also edit, and leaving every other line as it is."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode

from liftgate.params.render import yaml_value


def parse_yaml(text: str) -> Any:
    return YAML(typ="safe").load(text)


def edit_yaml(text: str, wanted: dict[str, Any], template: str) -> str:
    """`text` with the content `wanted`. New keys are copied from `template`, with their comments.

    Only the smallest entries that differ are written again, and no comment is dropped. Anchors and
    the like can defeat this, so parse the result before trusting it.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    block, model = (_Block.whole(source.replace("\r\n", "\n")) for source in (text, template))
    return newline.join(_edited(block, wanted, model)) + newline


@dataclass(frozen=True)
class _Block:
    """A key and its value, which fill `lines[start:stop]`."""

    lines: list[str]
    start: int
    stop: int
    indent: int
    node: Any
    value: Any

    @classmethod
    def whole(cls, text: str) -> "_Block":
        lines = text.removesuffix("\n").split("\n")
        return cls(lines, 0, len(lines), 0, YAML(typ="safe", pure=True).compose(text), parse_yaml(text))

    def children(self) -> dict[str, "_Block"]:
        """Its entries, if each begins a line of its own."""
        if not isinstance(self.node, MappingNode) or self.node.flow_style:
            return {}
        starts = [key.start_mark.line for key, _ in self.node.value]
        found = {}
        for (key, node), start, stop in zip(self.node.value, starts, [*starts[1:], self.stop], strict=True):
            while _is_aside(self.lines[stop - 1]):
                stop -= 1
            if key.value in self.value:
                indent = key.start_mark.column
                found[key.value] = _Block(self.lines, start, stop, indent, node, self.value[key.value])
        return found

    def comments(self) -> list[str]:
        """Those among its lines, each as a line."""
        lines = {number: self.lines[number] for number in range(self.start, self.stop)}
        for scalar in _scalars(self.node):  # a # within a quoted value begins no comment
            first, last = scalar.start_mark, scalar.end_mark
            if first.line == last.line and first.line in lines:
                line = lines[first.line]
                lines[first.line] = line[: first.column].ljust(last.column) + line[last.column :]
        return [" " * self.indent + said for line in lines.values() for said in re.findall("#.*", line)]

    def copied(self, indent: int, *, introduced: bool) -> list[str]:
        """Its lines at another depth, `introduced` by the comments and blank lines above them or not."""
        start = self.start
        while introduced and start and _is_aside(self.lines[start - 1]):
            start -= 1
        return [line and " " * indent + line[self.indent :] for line in self.lines[start : self.stop]]


def _edited(block: _Block, wanted: dict[str, Any], model: _Block | None) -> list[str]:
    children, models = block.children(), model.children() if model else {}
    # A new key goes after the one that precedes it in `wanted`, or else last.
    new, previous = defaultdict(list), next(reversed(children), "")
    for key in wanted:
        if key in children:
            previous = key
        elif key not in block.value:
            new[previous].append(key)
    lines, done = [], block.start
    for key, child in children.items():
        lines += block.lines[done : child.start]
        done, indent = child.stop, child.indent
        if key not in wanted:
            lines += child.comments()
        elif wanted[key] == child.value:
            lines += block.lines[child.start : child.stop]
        elif isinstance(wanted[key], dict) and wanted[key] and child.children():
            lines += _edited(child, wanted[key], models.get(key))
        else:
            lines += child.comments() + _written(key, wanted[key], indent, models.get(key), introduced=False)
        for added in new[key]:
            lines += _written(added, wanted[added], indent, models.get(added), introduced=True)
    return lines + block.lines[done : block.stop]


def _written(key: str, value: Any, indent: int, model: _Block | None, *, introduced: bool) -> list[str]:
    if model and model.value == value:
        return model.copied(indent, introduced=introduced)
    return [f"{' ' * indent}{yaml_value(key)}: {yaml_value(value)}"]


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, ScalarNode):
        yield node
    else:
        for part in node if isinstance(node, tuple) else node.value:
            yield from _scalars(part)


def _is_aside(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")
