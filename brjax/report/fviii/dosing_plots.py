"""One patient's regimens. Each plot takes an `Advice` and `ax`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from brjax.fviii.regimens import WEEKDAYS
from brjax.report.figures import OKABE_ITO, grid
from brjax.report.fviii.forecast_plots import panel
from brjax.results.fviii.dosing import Advice

_GREY, _BLUE, *_ = OKABE_ITO
_HOURS = np.arange(168) + 0.5


def _weeks(advice: Advice, ax: Axes) -> Iterator[tuple[Any, dict[str, Any]]]:
    ax.set_xticks(range(12, 168, 24), WEEKDAYS)
    ax.tick_params("x", length=0)
    ax.vlines(
        range(24, 168, 24), 0, 1, "#e5e7eb", linewidth=0.6, transform=ax.get_xaxis_transform(), zorder=0
    )
    ax.set_xlim(0, 168)
    for name, rows in advice.week.groupby("regimen", sort=False):
        yield rows, {"color": _BLUE if name == advice.summary["recommended"] else _GREY, "label": name}


@panel
def dose_activity(advice: Advice, ax: Axes) -> None:
    """Through the week, with 95% intervals and the trough target."""
    target = advice.summary["target"]["trough"]
    for rows, style in _weeks(advice, ax):
        ax.fill_between(
            _HOURS,
            rows["activity_lower"],
            rows["activity_upper"],
            color=style["color"],
            alpha=0.18,
            linewidth=0,
        )
        ax.plot(_HOURS, rows["activity"], linewidth=1.2, **style)
    ax.axhline(target, color="black", linewidth=0.7, linestyle="--")
    top = 1.2 * max(target, advice.week["activity_upper"].max())
    ticks = [tick for tick in (0.3, 1, 3, 10, 30, 100, 300) if tick < top]
    ax.set(yscale="log", ylabel="Activity (IU/dL)", ylim=(min(0.3, target / 2), top))
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()


@panel
def dose_risk(advice: Advice, ax: Axes) -> None:
    """The bleeding hazard by hour of the week."""
    for rows, style in _weeks(advice, ax):
        ax.plot(_HOURS, rows["bleeds_per_year"], linewidth=1.2, **style)
    ax.set(ylabel="Risk (bleeds a year at that rate)", ylim=(0, None))


def _against_consumption(advice: Advice, ax: Axes, column: str, label: str) -> None:
    table = advice.regimens
    ax.plot(table["iu_per_kg_per_year"], table[column], "o", ms=2.5, mew=0, color="#c4c9d1", zorder=1)
    for mark, colour, marker in (("current", _GREY, "s"), ("recommended", _BLUE, "o")):
        own = table[table[mark]]
        ax.plot(
            own["iu_per_kg_per_year"],
            own[column],
            marker,
            ms=8,
            mec="white",
            color=colour,
            label=mark,
            zorder=3,
        )
    ax.locator_params(nbins=4)
    ax.set(xlabel="Factor (IU/kg a year)", ylabel=label)


@panel
def dose_frontier(advice: Advice, ax: Axes) -> None:
    """Every regimen's bleeds against its factor. Lines join the efficient ones of each frequency."""
    _against_consumption(advice, ax, "bleeds_per_year", "Expected bleeds a year")
    efficient = advice.regimens[advice.regimens["efficient"]].sort_values("iu_per_year")
    for frequency, rows in efficient.groupby("infusions_per_week"):
        x, y = rows["iu_per_kg_per_year"].to_numpy(), rows["bleeds_per_year"].to_numpy()
        ax.plot(x, y, color="black", linewidth=0.8, zorder=2)
        ax.annotate(f"{frequency:.2g}", (x[-1], y[-1]), (3, -3), textcoords="offset points", fontsize=7.5)
    ax.margins(0.1)


@panel
def dose_target(advice: Advice, ax: Axes) -> None:
    """Every regimen's chance of meeting the trough target against its factor."""
    _against_consumption(advice, ax, "p_target", "Chance of meeting the target")
    ax.axhline(advice.summary["target"]["probability"], color="black", linewidth=0.7, linestyle="--")


def overview(advice: Advice) -> Figure:
    plots = (
        (dose_activity, dose_risk, dose_frontier)
        if "efficient" in advice.regimens
        else (dose_activity, dose_target)
    )
    figure, axes = grid(["Current", "Recommended"], 1, len(plots), 2.3)
    figure.subplots_adjust(wspace=0.26, top=0.88)
    for draw, ax in zip(plots, axes, strict=True):
        draw(advice, ax)
    return figure
