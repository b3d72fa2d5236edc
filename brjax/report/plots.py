"""The paper's Figures 1 to 3, for any number of arms and criteria. Their size is free of the patients'."""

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

from brjax.report.tables import is_probability
from brjax.results.assessment import Assessment
from brjax.results.patients import Profile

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


def _percent(share: float, position: float) -> str:
    return f"{100 * share:z.3g}%"


def _colours(arms: list[str]) -> dict[str, str]:
    palette = (
        _OKABE_ITO
        if len(arms) <= len(_OKABE_ITO)
        else [mpl.colors.to_hex(mpl.colormaps["tab20"](k)) for k in range(20)]
    )
    return dict(zip(arms, palette, strict=False))


def _panels(arms: list[str], rows: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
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
    handles = [Patch(color=colour) for colour in _colours(arms).values()]
    figure.legend(
        handles,
        [textwrap.fill(arm, 50, max_lines=1) for arm in arms],
        loc="upper center",
        ncols=across,
        frameon=False,
    )
    return figure, list(axes.flat)


def _histograms(
    axes: Axes, columns: pd.DataFrame, colours: dict[str, str], limits: tuple[float, float] | None = None
) -> None:
    edges = np.histogram_bin_edges([], 40, limits or tuple(np.quantile(columns.to_numpy(), [0.005, 0.995])))
    for arm, x in columns.items():
        shares = np.histogram(x, edges)[0] / len(x)
        axes.stairs(shares, edges, color=colours[arm], fill=True, alpha=0.22)
        axes.stairs(shares, edges, color=colours[arm], linewidth=1.3)
    axes.yaxis.set_major_formatter(_percent)
    axes.xaxis.set_major_locator(MaxNLocator(5))


def _differences(axes: Axes, columns: pd.DataFrame, arms: list[str]) -> None:
    _histograms(axes, columns, _colours(arms))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(textwrap.fill(f"Utility difference from {arms[0]}", 42, max_lines=1))


def predicted_criteria(result: Assessment) -> Figure:
    """Figure 1: patients' posterior mean criteria under each arm."""
    spec = result.fit.spec
    count = len(spec.criteria)
    rows = -(-count // (5 if len(spec.arms) <= 3 else 3))
    columns = max(2, -(-count // rows))
    figure, panels = _panels(spec.arms, rows, columns, 2.2)
    for axes, (name, label) in zip(panels, spec.labels.items(), strict=False):
        by_arm = result.predictions[name].to_numpy().reshape(-1, len(spec.arms))
        for k, colour in enumerate(_colours(spec.arms).values()):
            low, q1, median, q3, high = np.quantile(by_arm[:, k], [0.025, 0.25, 0.5, 0.75, 0.975])
            axes.plot([k, k], [low, high], color=colour, zorder=1)
            axes.bar(k, q3 - q1, 0.6, q1, color=colour)
            axes.plot([k - 0.3, k + 0.3], [median, median], color="black", linewidth=1.2)
        axes.set(
            title=textwrap.fill(label, 115 // columns, max_lines=2),
            xticks=[],
            xlim=(-0.6, len(spec.arms) - 0.4),
        )
        axes.yaxis.set_major_locator(MaxNLocator(4))
        if is_probability(spec.criteria[name]):
            axes.yaxis.set_major_formatter(_percent)
    for axes in panels[count:]:
        axes.remove()
    return figure


def patient_profile(profile: Profile) -> Figure:
    """Figure 2: one patient's acceptabilities, utility difference, and sweep over confidence."""
    arms = list(profile.rank_acceptability.index)
    figure, (bars, difference, sweep) = _panels(arms, 1, 3, 2.4)
    ranks, width = np.arange(1, len(arms) + 1), 0.8 / len(arms)
    for k, (arm, colour) in enumerate(_colours(arms).items()):
        bars.bar(ranks - 0.4 + (k + 0.5) * width, profile.rank_acceptability.loc[arm], width, color=colour)
        sweep.plot(profile.sweep.index, profile.sweep[arm], color=colour, clip_on=False)
    bars.set(title="Rank acceptability", xlabel="Rank", xticks=ranks, ylim=(0, 1))
    _differences(difference, profile.utility_difference, arms)
    difference.set(title="Share of draws")
    sweep.set(
        title="Chance of being best",
        xlabel="Confidence in the weights",
        xlim=(1, 50),
        xticks=[1, 10, 20, 30, 40, 50],
        ylim=(0, 1),
    )
    for axes in (bars, sweep):
        axes.yaxis.set_major_formatter(_percent)
    return figure


def population(result: Assessment) -> Figure:
    """Figure 3: how the patients' utility differences and first-rank acceptabilities are distributed."""
    arms = result.fit.spec.arms
    figure, (difference, first) = _panels(arms, 1, 2, 2.7)

    def by_arm(column: str) -> pd.DataFrame:
        return pd.DataFrame(result.patients[column].to_numpy().reshape(-1, len(arms)), columns=arms)

    _differences(difference, by_arm("utility_difference")[arms[1:]], arms)
    difference.set(ylabel="Share of patients")
    # With two arms, one distribution is the other's mirror image.
    _histograms(first, by_arm("rank_1")[arms[1:] if len(arms) == 2 else arms], _colours(arms), (0, 1))
    first.set(xlabel="Chance of being best", ylabel="Share of patients", xlim=(0, 1))
    first.xaxis.set_major_formatter(_percent)
    return figure
