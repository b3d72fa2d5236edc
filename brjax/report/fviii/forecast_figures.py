"""The forecast report's figures: its plots, laid out in grids."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from brjax.report.figures import Plot, grid, short
from brjax.report.fviii import forecast_plots as plots
from brjax.report.fviii.forecast_plots import GROUPS
from brjax.results.fviii.forecast import Forecast
from brjax.results.fviii.study import RISKS

Panel = tuple[Plot, str | None, dict[str, object]]
"""A plot, its title and its options."""


def _laid_out(
    result: Forecast, rows: Sequence[Sequence[Panel]], height: float, *, alike: bool = True
) -> Figure:
    """Panels that are `alike` are labelled at the grid's edges only."""
    figure, axes = grid(result.scenarios, len(rows), len(rows[0]), height)
    figure.subplots_adjust(left=0.08)
    for ax, (draw, title, options) in zip(axes, (panel for row in rows for panel in row), strict=True):
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(4))
        draw(result, ax, **options)
        ax.set_title(title or ax.get_title(), y=1.03)  # a stated height spares matplotlib a search for one
        place = ax.get_subplotspec()
        if alike and place:
            ax.set(
                xlabel=ax.get_xlabel() * place.is_last_row(), ylabel=ax.get_ylabel() * place.is_first_col()
            )
    return figure


def groups(result: Forecast) -> list[str]:
    """The age groups that can be plotted, or else everyone."""
    present = list(dict.fromkeys(key[0] for key in result.sketches))
    return present[1:] if len(present) == len(GROUPS) else present[:1]


def _paper_scenarios(result: Forecast) -> list[str]:
    return [name for name in result.scenarios if name != "pk_bleed" or "all" not in result.scenarios]


def eta_paths(result: Forecast) -> Figure:
    etas = [result.population.etas[0], *(["haz"] if result.population.hazard else [])]
    rows = [
        [
            (plots.forecast_eta_paths, name, {"eta": eta, "scenario": name})
            for name in _paper_scenarios(result)
        ]
        for eta in etas
    ]
    figure = _laid_out(result, rows, 1.9)  # type: ignore[arg-type]
    for first in range(0, len(figure.axes), len(rows[0])):
        row = figure.axes[first : first + len(rows[0])]
        reach = 1.05 * max(0.1, *(np.abs(ax.dataLim.intervaly).max() for ax in row))
        for ax in row:
            ax.set_ylim(-reach, reach)
    return figure


def timelines(result: Forecast) -> Figure:
    """A cohort's first weeks, as in the paper; a few patients' latest ones."""
    patients, latest = result.patients, len(result.patients) <= 3
    early = [np.sum(one.bleeds.time < one.begin + plots.WEEKS_SHOWN * 168) for one in patients.records]
    chosen = (
        range(len(patients))
        if latest
        else dict.fromkeys(np.abs(np.subtract(early, n)).argmin() for n in (0, 1, 5))
    )
    options = [{"patient": patients.ids[k], "latest": latest} for k in chosen]
    rows: list[list[Panel]] = [
        [(plots.forecast_activity, f"Patient {short(str(one['patient']), 30)}", one) for one in options]
    ]
    rows += [[(plots.forecast_daily_risk, None, one) for one in options]] if result.population.hazard else []
    return _laid_out(result, rows, 1.9)


def separation(result: Forecast) -> Figure:
    def panel(group: str, name: str) -> Panel:
        return plots.forecast_separation, f"{GROUPS[group]}, {name}", {"group": group, "scenario": name}

    return _laid_out(
        result, [[panel(group, name) for name in _paper_scenarios(result)] for group in groups(result)], 1.7
    )


def _by_group(result: Forecast, pair: tuple[Plot, Plot]) -> Figure:
    row: list[Panel] = [(draw, GROUPS[group], {"group": group}) for draw in pair for group in groups(result)]
    return _laid_out(result, [row], 2.4, alike=False)


curves = partial(_by_group, pair=(plots.forecast_roc, plots.forecast_precision_recall))


def agreement(result: Forecast) -> Figure:
    row: list[Panel] = [
        (plots.forecast_calibration, kind, {"kind": kind}) for kind in ("p_bleed", "p_bleed_map")
    ]
    return _laid_out(result, [[*row, (plots.forecast_counts, "p_bleed, by patient", {})]], 2.9, alike=False)


def prediction_errors(result: Forecast) -> Figure:
    rows = [
        [(plots.forecast_prediction_error, None, {"group": group, "risk": risk}) for risk in RISKS]
        for group in groups(result)
    ]
    return _laid_out(result, rows, 1.8)  # type: ignore[arg-type]
