"""The report's charts, as matplotlib figures. Bands and whiskers are 95% intervals."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from liftgate.errors import InputError, listing
from liftgate.evaluation.intervals import Interval
from liftgate.evaluation.results import Bucket, CurvePoint, Evaluation, ModelResult
from liftgate.findings import Finding
from liftgate.report.canvas import (
    BLUE,
    GREY,
    HEIGHT,
    INK,
    ORANGE,
    SERIES,
    add_legend,
    figure_of,
    new_chart,
    number_axis,
    type_style,
)
from liftgate.report.formats import improvement, quoted, shortened, uplift_format, width_of
from liftgate.report.layout import stops

OVERLAP, BALANCE = "positivity.overlap", "assignment.balance"
MOST_FEATURES = 12
_MOST_BANDS = 3
_LABEL = 20  # letters


def profit_curve(evaluation: Evaluation) -> Figure:
    """What a run's model earns as more of its list is treated, against as many customers chosen at random."""
    profit = evaluation.profit
    if profit is None:
        raise InputError("Only a run's evaluation has a profit curve. Read it from reports/summary.json.")
    axes = _depth_chart("Net profit" if profit.priced else improvement(evaluation, 30), keys=3)
    points, chosen = stops(profit), profit.chosen
    keys = {
        "The model's order": _band(axes, [p.depth for p in points], [p.profit for p in points], BLUE),
        f"{quoted(shortened(profit.arm, 16))} at random": _random(axes, profit.everyone.estimate),
        "Where it stops": axes.plot(chosen.depth, chosen.profit.estimate, "o", color=INK, clip_on=False)[0],
    }
    add_legend(axes, keys.items())
    return figure_of(axes)


def uplift_curves(evaluation: Evaluation, curves: Mapping[str, Sequence[CurvePoint]] | None = None) -> Figure:
    """The uplift of treating the top of a ranking: for every model, or for `curves`, by name."""
    curves = curves or {name: model.curve for name, model in _models(evaluation).items()}
    scale = uplift_format(evaluation)
    per = "per customer" if scale.factor == 1 else f"per {scale.factor:.0f} customers"
    axes = _depth_chart(f"{improvement(evaluation, 24)}, {per}", keys=len(curves) + 1)
    keys = []
    for (name, curve), colour in zip(curves.items(), cycle(SERIES)):
        depths, uplifts = [p.depth for p in curve], [p.uplift.times(scale.factor) for p in curve]
        line = _band(axes, depths, uplifts, colour, shaded=len(curves) <= _MOST_BANDS)
        keys.append((shortened(name, _LABEL), line))
    everyone = next(iter(curves.values()))[-1].uplift.estimate * scale.factor
    add_legend(axes, [*keys, ("Random order", _random(axes, everyone))])
    return figure_of(axes)


def buckets(evaluation: Evaluation, model: str | None = None) -> Figure:
    """The measured uplift in each slice of a model's ranking."""
    scale, slices = uplift_format(evaluation), _buckets(evaluation, model)
    measured = [(b.depth, b.rows / evaluation.judged_rows, b.uplift) for b in slices if b.uplift]
    ends, widths = np.array([(end, width) for end, width, _ in measured]).reshape(-1, 2).T
    estimate, low, high = _columns([uplift for *_, uplift in measured]) * scale.factor
    axes = _depth_chart(f"{improvement(evaluation, 24)}, {scale.unit}", "Place in the ranking, best first")
    axes.bar(ends - widths / 2, estimate, widths * 0.86, color=BLUE, alpha=0.45, linewidth=0)
    axes.vlines(ends - widths / 2, low, high, color=BLUE)
    axes.use_sticky_edges = False
    return figure_of(axes)


def calibration(evaluation: Evaluation, model: str | None = None) -> Figure:
    """Measured against predicted uplift, bucket by bucket."""
    scale, slices = uplift_format(evaluation), _buckets(evaluation, model)
    predicted = np.array([bucket.score for bucket in slices if bucket.uplift]) * scale.factor
    estimate, low, high = _columns([bucket.uplift for bucket in slices if bucket.uplift]) * scale.factor
    axes = new_chart(f"Measured uplift, {scale.unit}", "Predicted uplift", keys=2)
    axes.vlines(predicted, low, high, color=BLUE, alpha=0.6)
    keys: dict[str, Artist] = {
        "A bucket": axes.plot(predicted, estimate, "o", color=BLUE, markersize=5)[0],
        "Exactly as predicted": axes.plot(predicted, predicted, "--", color=GREY, linewidth=1.2)[0],
    }
    number_axis(axes.xaxis)
    number_axis(axes.yaxis)
    add_legend(axes, keys.items())
    return figure_of(axes)


def overlap(findings: Iterable[Finding]) -> Figure:
    """For each arm, how likely its own rows and the controls were to get it. Each side has its own scale."""
    table = _table(findings, OVERLAP)
    arms = list(dict.fromkeys(row["arm"] for row in table))
    names = [quoted(shortened(arm, _LABEL - 2)) for arm in arms]
    axes = _listing_chart("Rows, by their chance of the arm", "Chance of the arm", names, 0.4, keys=2)
    keys: dict[str, Artist] = {}
    for place, arm in enumerate(arms):
        bins = [row for row in table if row["arm"] == arm]
        edges = [bins[0]["low"], *(row["high"] for row in bins)]
        counts = np.array([[row["treated"], row["controls"]] for row in bins]).T
        up, down = 0.45 * counts / np.maximum(counts.max(axis=1, keepdims=True), 1)
        keys["Got the arm"] = axes.stairs(place - up, edges, baseline=place, fill=True, color=BLUE)
        keys["Control"] = axes.stairs(place + down, edges, baseline=place, fill=True, color=ORANGE)
    axes.set_xlim(0, 1)
    axes.set_xticks([0, 0.5, 1], ["0%", "50%", "100%"])
    axes.grid(visible=True)
    add_legend(axes, keys.items())
    return figure_of(axes)


def balance(findings: Iterable[Finding]) -> Figure:
    """The features that differ most between an arm and the control, before and after any weighting."""
    table = _table(findings, BALANCE)[:MOST_FEATURES]
    names = [
        shortened(row["feature"] if row["level"] is None else f"{row['feature']}: {row['level']}", _LABEL)
        for row in table
    ]
    before, after = ([row[when] for row in table] for when in ("before", "after"))
    title = "Features that differ most from the control"
    axes = _listing_chart(title, "Standard deviations", names, 0.22, keys=2 if before == after else 3)
    places = range(len(table))
    keys: dict[str, Artist] = {"Within 0.1": axes.axvspan(-0.1, 0.1, color=GREY, alpha=0.15, linewidth=0)}
    if before != after:
        keys["Unweighted"] = axes.plot(before, places, "o", color=ORANGE, fillstyle="none", markersize=6)[0]
    keys["Difference" if before == after else "Weighted"] = axes.plot(after, places, "o", color=BLUE)[0]
    reach = 1.12 * max(0.15, *map(abs, before + after))
    axes.set_xlim(-reach, reach)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    number_axis(axes.xaxis)
    add_legend(axes, keys.items())
    return figure_of(axes)


def _depth_chart(title: str, across: str = "Share of customers treated, best first", keys: int = 0) -> Axes:
    axes = new_chart(title, across, keys=keys)
    axes.set_xlim(0, 1)
    axes.set_xticks(np.linspace(0, 1, 6))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    number_axis(axes.yaxis)
    axes.axhline(0, color=GREY, linewidth=0.8)
    return axes


def _listing_chart(title: str, across: str, names: Sequence[str], line: float, keys: int) -> Axes:
    """A line for each name, from the top down, each at least `line` inches high."""
    left = 0.25 + 0.092 * max(map(width_of, names))
    axes = new_chart(title, across, keys=keys, height=max(HEIGHT, line * len(names)), left=left)
    axes.set_yticks(range(len(names)), names, **type_style())
    axes.set_ylim(len(names) - 0.5, -0.5)
    return axes


def _band(
    axes: Axes, depths: Sequence[float], values: Sequence[Interval], colour: str, *, shaded: bool = True
) -> Artist:
    """A curve that starts from treating nobody."""
    estimate, low, high = np.column_stack([np.zeros(3), _columns(values)])
    if shaded:
        axes.fill_between([0, *depths], low, high, color=colour, alpha=0.15, linewidth=0)
    return axes.plot([0, *depths], estimate, color=colour, linewidth=2)[0]


def _random(axes: Axes, everyone: float) -> Artist:
    return axes.plot([0, 1], [0, everyone], "--", color=GREY, linewidth=1.2)[0]


def _columns(values: Sequence[Interval]) -> NDArray[np.float64]:
    return np.array([(value.estimate, value.low, value.high) for value in values]).reshape(-1, 3).T


def _models(evaluation: Evaluation) -> Mapping[str, ModelResult]:
    if not evaluation.models:
        raise InputError("This evaluation judged no model, so there is nothing to draw.")
    return evaluation.models


def _buckets(evaluation: Evaluation, name: str | None) -> Sequence[Bucket]:
    """Unnamed, those of the last model: in a run, that is the stack."""
    models = _models(evaluation)
    if name is not None and name not in models:
        raise InputError(f"This evaluation has no model {name!r}. It has {listing(models)}.")
    return models[list(models)[-1] if name is None else name].buckets


def _table(findings: Iterable[Finding], name: str) -> Sequence[Mapping[str, Any]]:
    for finding in findings:
        if finding.name == name and finding.table:
            return finding.table
    raise InputError(f"The check {name} measured nothing on this data, so there is nothing to draw.")
