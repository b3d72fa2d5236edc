"""What all plots share: style, colour-blind safe colours, panels and SVG output."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9.5,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "brjax",
    "text.parse_math": False,  # names are text, dollar signs included
}
OKABE_ITO = ("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_WIDTH = 9.6


def svg(plot: Callable[[], Figure]) -> bytes:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        buffer = io.BytesIO()
        plot().savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def percent(share: float, position: float) -> str:
    return f"{100 * share:z.3g}%"


def palette(arms: list[str]) -> dict[str, str]:
    colours = (
        OKABE_ITO
        if len(arms) <= len(OKABE_ITO)
        else [mpl.colors.to_hex(mpl.colormaps["tab20"](k)) for k in range(20)]
    )
    return dict(zip(arms, colours, strict=False))


def short(text: str, width: int = 50) -> str:
    """The middle goes, since long names often differ only at one end."""
    return text if len(text) <= width else f"{text[: width // 2].rstrip()}… {text[2 - width // 2 :].lstrip()}"


def wrapped(label: str, width: int = 36) -> str:
    """On two lines at most."""
    shorter = (textwrap.wrap(short(label, room), width) for room in range(2 * width, 0, -2))
    return "\n".join(next(lines for lines in shorter if len(lines) <= 2))


def _across(labels: Sequence[str], room: int) -> int:
    """How many entries of a legend fit side by side into so many characters."""
    return max(1, min(len(labels), room // (8 + min(50, max(map(len, labels))))))


Layout = tuple[float, float, float]
"""A figure's height, and its left and top margins, in inches."""


class Plot:
    """A function of a result and, optionally, matplotlib axes. It returns the axes."""

    def __init__(self, draw: Callable[..., None], layout: Callable[[Any], Layout]) -> None:
        self.draw, self.layout = draw, layout
        update_wrapper(self, draw)

    def __call__(self, subject: Any, ax: Axes | None = None, **options: Any) -> Axes:
        with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
            if ax is None:
                from matplotlib import pyplot

                ax = pyplot.subplots(figsize=(_WIDTH, self.layout(subject)[0]), layout="constrained")[1]
            self.draw(subject, ax, **options)
        return ax

    def figure(self, subject: Any, **options: Any) -> Figure:
        """For a report. Margins are fixed: a layout engine would draw twice."""
        height, left, top = self.layout(subject)
        figure = Figure((_WIDTH, height))
        figure.subplots_adjust(left / _WIDTH, 0.5 / height, 0.97, 1 - top / height)
        self.draw(subject, figure.subplots(), **options)
        return figure


def plot(layout: Callable[[Any], Layout]) -> Callable[[Callable[..., None]], Plot]:
    return lambda draw: Plot(draw, layout)


def row_layout(labels: list[str], height: float, keys: list[str]) -> Layout:
    """For labelled rows of the given height, under a legend of `keys`."""
    top = 0.22 * -(-len(keys) // _across(keys, 90)) + 0.2
    longest = max(len(line) for label in labels for line in wrapped(label).split("\n"))
    return len(labels) * height + top + 0.55, 0.3 + 0.074 * longest, top


def label_rows(ax: Axes, labels: list[str], *, striped: bool = False) -> None:
    ax.set_yticks(range(len(labels)), list(map(wrapped, labels)), parse_math=False)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    if striped:
        for y in range(0, len(labels), 2):
            ax.axhspan(y - 0.5, y + 0.5, color="#f3f4f6", linewidth=0, zorder=0)


def legend(ax: Axes, colours: dict[str, Any]) -> None:
    handles, across = [Patch(color=colour) for colour in colours.values()], _across(list(colours), 90)
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    ax.legend(handles, list(map(short, colours)), ncols=across, frameon=False, **place)


def grid(arms: list[str], rows: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """A grid of axes under a legend of the arms. Margins are fixed: a layout engine would draw twice."""
    across = _across(arms, 110)
    above = 0.22 * -(-len(arms) // across) + 0.5
    total = rows * height + above
    figure = Figure((_WIDTH, total))
    margins = {
        "left": 0.07,
        "right": 0.98,
        "top": 1 - above / total,
        "bottom": 0.5 / total,
        "wspace": 0.36,
        "hspace": 0.5,
    }
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    handles = [Patch(color=colour) for colour in palette(arms).values()]
    figure.legend(handles, list(map(short, arms)), loc="upper center", ncols=across, frameon=False)
    return figure, list(axes.flat)


def histograms(
    axes: Axes, columns: pd.DataFrame, colours: dict[str, str], limits: tuple[float, float] | None = None
) -> None:
    finite = (values := columns.to_numpy())[np.isfinite(values)]
    limits = limits or (tuple(np.quantile(finite, [0.005, 0.995])) if finite.size else (0, 1))
    edges = np.histogram_bin_edges([], 40, limits)
    for arm, x in columns.items():
        shares = np.histogram(x, edges)[0] / len(x)
        axes.stairs(shares, edges, color=colours[arm], fill=True, alpha=0.22)
        axes.stairs(shares, edges, color=colours[arm], linewidth=1.3)
    axes.yaxis.set_major_formatter(percent)
    axes.xaxis.set_major_locator(MaxNLocator(5))
