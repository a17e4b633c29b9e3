"""What all charts share: their size, colours and type, and their way into a page."""

import io
import re
import warnings
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator

from liftgate.report.formats import tick

BLUE, ORANGE, GREY, INK, FAINT = "#1f5fa8", "#c4620a", "#7b8491", "#39414d", "#e6e9ed"
SERIES = (BLUE, ORANGE, "#1d7f63", "#8a4fa3", "#b23a55", "#6b6b1f")

# In inches. The chart is about as wide as a phone, where its type must still be legible.
HEIGHT = 2.2
_WIDTH, _RIGHT, _BOTTOM, _LINE = 4.8, 0.25, 0.54, 0.23
_TYPE_SIZE = 11
_CJK_FONTS = ("Noto Sans CJK SC", "PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "WenQuanYi Zen Hei")


def new_chart(title: str, across: str, *, keys: int = 0, height: float = HEIGHT, left: float = 0.65) -> Axes:
    """Axes with fixed margins, since a layout engine would cost as much as the drawing.

    `title` names the vertical scale, and `keys` is the number of entries that the legend will have.
    """
    below = _BOTTOM + _LINE * -(-keys // 2) + (0.08 if keys else 0)
    whole = below + height + 0.36
    figure = Figure(figsize=(_WIDTH, whole))
    axes = figure.add_axes((left / _WIDTH, below / whole, 1 - (left + _RIGHT) / _WIDTH, height / whole))
    figure.text(0.005, 1 - 0.04 / whole, title, va="top", **type_style())
    axes.set_xlabel(across, **type_style())
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, pad=5, labelsize=_TYPE_SIZE, labelcolor=INK, grid_color=FAINT)
    axes.set_axisbelow(True)
    return axes


def type_style() -> dict[str, Any]:
    """Users' labels may hold `$`, which must not start a formula."""
    return {"size": _TYPE_SIZE, "color": INK, "family": _families(), "parse_math": False}


def number_axis(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: tick(value))
    axis.grid(visible=True)


def add_legend(axes: Axes, keys: Collection[tuple[str, Artist]]) -> None:
    legend = axes.figure.legend(
        [artist for _, artist in keys],
        [name for name, _ in keys],
        loc="lower left",
        ncols=2,
        frameon=False,
        fontsize=_TYPE_SIZE,
        borderpad=0.1,
        borderaxespad=0.1,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1.2,
    )
    for text in legend.get_texts():
        text.set(**type_style())


def figure_of(axes: Axes) -> Figure:
    assert isinstance(axes.figure, Figure)
    return axes.figure


def inline_svg(draw: Callable[..., Figure], description: str, *arguments: object) -> Markup:
    """A chart as an element of a page. Its text stays text, so the browser supplies fonts for any script."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the report looks the same whatever matplotlibrc says
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": description})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, written = draw(*arguments), io.StringIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(written, format="svg", metadata=metadata)
    body = written.getvalue().partition("<svg ")[2].partition(">")[2]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # every chart numbers its groups alike
    width, height = figure.get_size_inches() * 72
    opening = Markup('<svg viewBox="0 0 {:.1f} {:.1f}" role="img" aria-label="{}">')
    return opening.format(width, height, description) + Markup(body)


@cache
def _families() -> list[str]:
    installed = set(fontManager.get_font_names())
    return ["DejaVu Sans", *[name for name in _CJK_FONTS if name in installed][:1]]
