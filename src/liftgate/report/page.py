"""report.html: one file, with no script and nothing to fetch."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from liftgate.causal.model import UpliftModel
from liftgate.evaluation.results import CHALLENGER
from liftgate.gate.evidence import PairedComparison
from liftgate.report import charts, formats, layout
from liftgate.report.canvas import inline_svg
from liftgate.report.summary import Summary

# A command stands in backticks, or runs from a colon to the end of its line.
_COMMAND = re.compile(r"`(liftgate [^`]+)`|(?<=: )(liftgate .+)")


def render(summary: Summary, history: Sequence[Mapping[str, Any]], model: UpliftModel | None) -> str:
    evaluation, evidence = summary.evaluation, summary.evidence
    page = _environment().get_template("page.html")
    return page.render(
        summary=summary,
        evaluation=evaluation,
        challenger=evaluation.models.get(CHALLENGER) if evaluation else None,
        duel=evidence.champion if evidence and isinstance(evidence.champion, PairedComparison) else None,
        model=model,
        history=history,
        uplift=formats.uplift_format(evaluation) if evaluation else None,
        level=formats.level_format(evaluation) if evaluation else None,
    )


def _prose(message: str) -> Markup:
    """A message, escaped, with its lines apart and liftgate's commands set as code."""
    lines = (
        Markup('<span class="line">{}</span>').format(_with_commands(line)) for line in message.splitlines()
    )
    return Markup("\n").join(lines)


def _with_commands(line: str) -> Markup:
    marked, done = Markup(), 0
    for found in _COMMAND.finditer(line):
        marked += Markup("{}<code>{}</code>").format(line[done : found.start()], found[1] or found[2])
        done = found.end()
    return marked + line[done:]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("liftgate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "whole": "{:,}".format,
        "as_typed": "{:,.15g}".format,
        "quoted": formats.quoted,
        "share": formats.share,
        "prose": _prose,
    }
    environment.globals |= {
        "chart": inline_svg,
        "charts": charts,
        "layout": layout,
        "fitting": formats.Format.fitting,
        "improvement": formats.improvement,
        "span_of": layout.Span.of,
    }
    return environment
