"""A run's result as plain text, for the terminal, notifications and Prefect."""

import re
import textwrap

from liftgate.report.summary import Summary

_WIDTH = 100


def headline(summary: Summary) -> str:
    champion = (
        "There is no champion."
        if summary.champion is None
        else f"Version {summary.champion} is the champion."
    )
    if summary.decision == "rejected":
        return f"Decision: rejected (version {summary.version}). {champion}"
    return f"Decision: {summary.decision}. {champion}"


def as_text(summary: Summary) -> str:
    """The decision comes last, where a terminal leaves it in view."""
    notes = [f"Note: {notice}" for notice in summary.notices]
    warnings = [check for check in summary.checks if check.status == "warn"]
    if summary.held and summary.decision != "blocked" and summary.held.message in summary.reasons[:1]:
        warnings.remove(summary.held)  # it leads the reasons
    notes += [f"Warning ({check.name}): {check}" for check in warnings]
    parts = [_wrap(note) for note in notes]
    if summary.decision == "blocked":
        parts += [
            _wrap(f"Blocked: {check}\n({check.name})") for check in summary.checks if check.status == "fail"
        ]
        return "\n\n".join([*parts, headline(summary)])
    repeated = summary.decision == "unchanged" and not summary.reviewed
    if summary.evaluation and not repeated:
        parts.append(summary.evaluation.brief())
    open_matter = (summary.doubted or summary.held or summary.questions) and not summary.by_hand
    reasons = (*(summary.reasons[:1] if repeated and not open_matter else summary.reasons), *summary.by_hand)
    lines = [
        headline(summary),
        *(_wrap(reason, "- ") for reason in reasons),
        _wrap(f"Next: {summary.next_step}"),
    ]
    return "\n\n".join([*parts, "\n".join(lines)])


def as_markdown(summary: Summary) -> str:
    """One code block, so that users' labels stay text."""
    text = f"{as_text(summary)}\n\nMLflow run {summary.run_id}"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"## {headline(summary)}\n\n{fence}\n{text}\n{fence}\n"


def _wrap(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    lines = [
        part
        for line in text.splitlines()
        for part in textwrap.wrap(line, _WIDTH - len(bullet), break_long_words=False, break_on_hyphens=False)
    ]
    return bullet + f"\n{indent}".join(lines)
