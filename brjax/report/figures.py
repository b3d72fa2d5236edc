"""What all plots share: style, colour-blind safe colours, panels and SVG output."""

import io
import textwrap
import warnings
from collections.abc import Callable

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
_OKABE_ITO = ("#6b7280", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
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
        _OKABE_ITO
        if len(arms) <= len(_OKABE_ITO)
        else [mpl.colors.to_hex(mpl.colormaps["tab20"](k)) for k in range(20)]
    )
    return dict(zip(arms, colours, strict=False))


def grid(arms: list[str], rows: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """A grid of axes under a legend of the arms. Margins are fixed: a layout engine would draw twice."""
    across = max(1, min(len(arms), 110 // (8 + min(50, max(map(len, arms))))))
    legend = 0.22 * -(-len(arms) // across) + 0.5
    total = rows * height + legend
    figure = Figure((_WIDTH, total))
    margins = {
        "left": 0.07,
        "right": 0.98,
        "top": 1 - legend / total,
        "bottom": 0.5 / total,
        "wspace": 0.36,
        "hspace": 0.5,
    }
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    handles = [Patch(color=colour) for colour in palette(arms).values()]
    figure.legend(
        handles,
        [textwrap.fill(arm, 50, max_lines=1) for arm in arms],
        loc="upper center",
        ncols=across,
        frameon=False,
    )
    return figure, list(axes.flat)


def histograms(
    axes: Axes, columns: pd.DataFrame, colours: dict[str, str], limits: tuple[float, float] | None = None
) -> None:
    edges = np.histogram_bin_edges([], 40, limits or tuple(np.quantile(columns.to_numpy(), [0.005, 0.995])))
    for arm, x in columns.items():
        shares = np.histogram(x, edges)[0] / len(x)
        axes.stairs(shares, edges, color=colours[arm], fill=True, alpha=0.22)
        axes.stairs(shares, edges, color=colours[arm], linewidth=1.3)
    axes.yaxis.set_major_formatter(percent)
    axes.xaxis.set_major_locator(MaxNLocator(5))
