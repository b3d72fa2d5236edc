"""The forecasting paper's Figures 1 to 5, calibration and counts. Each takes a `Forecast` and `ax`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from brjax.fviii.records import DAY, WEEK
from brjax.report.figures import palette, percent, plot
from brjax.results.fviii.evaluation import spread
from brjax.results.fviii.forecast import Forecast
from brjax.results.fviii.study import KINDS

GROUPS = {"everyone": "Everyone", "under_12": "Under 12", "12_and_over": "12 and over"}
WEEKS_SHOWN = 12

panel = plot(lambda _: (3.4, 0.8, 0.3))


def colour(result: Forecast, scenario: str | None) -> str:
    return palette(result.scenarios)[scenario or result.scenarios[-1]]


@panel
def forecast_eta_paths(
    result: Forecast, ax: Axes, *, eta: str = "haz", scenario: str | None = None, most: int = 40
) -> None:
    """Figure 1: how up to `most` patients' estimates move from day to day."""
    lines = []
    for k in spread(len(result.patients), most):
        rows = result.of(result.patients.ids[k], scenario)
        days = (rows["start"].to_numpy() - result.patients.records[k].begin) / DAY
        lines.append(np.column_stack([days, rows[f"eta_{eta}"].to_numpy()])[spread(len(rows), 120)])
    ax.add_collection(LineCollection(lines, colors=colour(result, scenario), linewidths=0.7, alpha=0.7))
    ax.autoscale()
    ax.set(xlabel="Day", ylabel=f"eta_{eta}")


def _shown(result: Forecast, patient: object, ax: Axes, weeks: float, latest: bool) -> tuple[float, float]:
    """Marks the bleeds in the stretch of time that a timeline shows, and returns its edges."""
    record = result.patients.records[result.patients.position(patient)]
    last = result.of(patient)["start"].iloc[-1] + DAY
    first = max(record.begin, last - weeks * WEEK) if latest else record.begin
    last = min(last, first + weeks * WEEK)
    bleeds = record.bleeds.time[(first <= record.bleeds.time) & (record.bleeds.time <= last)] / DAY
    ax.plot(
        bleeds,
        np.ones(len(bleeds)),
        "v",
        color="black",
        transform=ax.get_xaxis_transform(),
        clip_on=False,
        ms=5,
    )
    ax.set(xlim=(first / DAY, last / DAY), xlabel="Day")
    return first, last


@panel
def forecast_activity(
    result: Forecast, ax: Axes, *, patient: object, weeks: float = WEEKS_SHOWN, latest: bool = False
) -> None:
    """Figure 2, above: a patient's activity at their last etas, their samples and their bleeds."""
    first, last = _shown(result, patient, ax, weeks, latest)
    doses, samples, *_ = result.patients.records[result.patients.position(patient)]
    corners = (doses.time[:, None] + np.array([0, 1e-3]) + doses.duration[:, None] * [0, 1]).ravel()
    times = np.union1d(np.linspace(first, last, 500), corners[(first <= corners) & (corners <= last)][:400])
    ax.plot(times / DAY, result.activity(patient, times), color=colour(result, None), linewidth=0.7)
    for below, face in ((False, "black"), (True, "white")):
        chosen = (samples.below == below) & (first <= samples.time) & (samples.time <= last)
        ax.plot(
            samples.time[chosen] / DAY, samples.value[chosen], "o", ms=4, mfc=face, mec="black", clip_on=False
        )
    ax.set(ylabel="Activity (IU/dL)", ylim=(0, None))


@panel
def forecast_daily_risk(
    result: Forecast,
    ax: Axes,
    *,
    patient: object,
    kind: str = "p_bleed",
    weeks: float = WEEKS_SHOWN,
    latest: bool = False,
) -> None:
    """Figure 2, below: a patient's forecasts in each scenario, and their bleeds."""
    first, last = _shown(result, patient, ax, weeks, latest)
    for scenario in result.scenarios:
        rows = result.of(patient, scenario)
        rows = rows[rows["start"].between(first, last - DAY)]
        edges = np.append(rows["start"], last) / DAY
        ax.stairs(
            rows[kind], edges, baseline=None, color=colour(result, scenario), linewidth=0.9, label=scenario
        )
    ax.set(ylabel="Chance of a bleed", ylim=(0, None))
    ax.yaxis.set_major_formatter(percent)


@panel
def forecast_separation(
    result: Forecast, ax: Axes, *, scenario: str | None = None, group: str = "everyone", kind: str = "p_bleed"
) -> None:
    """Figure 3: days in ascending order of their forecast, with a bar for each day with a bleed."""
    sketch, across = result.sketches[group, scenario or result.scenarios[-1], kind], ax.get_xaxis_transform()
    bars = np.repeat(sketch.bleed_places, 3), np.tile([0, 1, np.nan], len(sketch.bleed_places))
    ax.plot(*bars, color=colour(result, scenario), linewidth=0.4, alpha=0.8, transform=across)
    ax.vlines(
        np.quantile(sketch.bleed_places, [0.25, 0.5]),
        0,
        1,
        "black",
        "dashed",
        linewidth=0.9,
        transform=across,
    )
    ax.plot(np.linspace(0, 1, len(sketch.ascending)), sketch.ascending, color="black", linewidth=1.2)
    ax.set(
        xlim=(0, 1),
        ylim=(0, None),
        xticks=[],
        xlabel="Days, by ascending forecast",
        ylabel="Chance of a bleed",
    )
    ax.yaxis.set_major_formatter(percent)


@panel
def forecast_roc(result: Forecast, ax: Axes, *, group: str = "everyone") -> None:
    """Figure 4. The true forecast is solid, and the retrospective one dotted."""
    ax.plot([0, 1], [0, 1], "--", color="black", linewidth=0.6)
    for scenario in result.scenarios:
        for kind, style in zip(KINDS, ("-", ":"), strict=True):
            sketch = result.sketches[group, scenario, kind]
            line = (1 - sketch.specificity, sketch.sensitivity)
            ax.plot(*line, style, color=colour(result, scenario), linewidth=1.1, label=f"{scenario}, {kind}")
    ax.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1))


@panel
def forecast_precision_recall(
    result: Forecast, ax: Axes, *, group: str = "everyone", kind: str = "p_bleed"
) -> None:
    """The dashed line is a random forecast's precision."""
    sketches = {scenario: result.sketches[group, scenario, kind] for scenario in result.scenarios}
    for scenario, sketch in sketches.items():
        ax.plot(
            sketch.sensitivity,
            sketch.precision,
            color=colour(result, scenario),
            linewidth=1.1,
            label=scenario,
        )
    ax.axhline(sketch.precision[-1], linestyle="--", color="black", linewidth=0.6)
    top = max(one.precision[one.sensitivity > 0.05].max() for one in sketches.values())
    ax.set(xlabel="Sensitivity", ylabel="Precision", xlim=(0, 1), ylim=(0, min(1, 1.3 * top)))
    ax.yaxis.set_major_formatter(percent)


@panel
def forecast_calibration(
    result: Forecast, ax: Axes, *, group: str = "everyone", kind: str = "p_bleed"
) -> None:
    """The share of days with a bleed in each decile of the forecast, with two standard errors by patient."""
    for scenario, kinds in result.summary["evaluation"][group]["scenarios"].items():
        keys = ("days", "forecast", "observed", "standard_error")
        days, *totals = np.array([[row[key] for key in keys] for row in kinds[kind]["calibration"]], float).T
        forecast, observed, error = (total / days for total in totals)
        ax.errorbar(
            forecast,
            observed,
            2 * error,
            fmt="o",
            ms=3,
            linewidth=0.7,
            color=colour(result, scenario),
            label=scenario,
        )
    _diagonal(ax, "Forecast", "Observed", 0.01)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(percent)


@panel
def forecast_counts(result: Forecast, ax: Axes, *, group: str = "everyone", kind: str = "p_bleed") -> None:
    """Each patient's forecast days with a bleed against their observed ones."""
    for scenario in result.scenarios:
        observed, forecast = result.sketches[group, scenario, kind].counts
        ax.plot(
            observed, forecast, "o", ms=2.5, mew=0, alpha=0.6, color=colour(result, scenario), label=scenario
        )
    _diagonal(ax, "Observed days with a bleed", "Forecast days with a bleed", 1)


def _diagonal(ax: Axes, xlabel: str, ylabel: str, unit: float) -> None:
    """On square-root scales, which spread out the many small values."""
    top = 1.05 * max(ax.dataLim.max)
    ticks = unit * np.array([0, 1, 5, 10, 20, 50, 100, 200, 500])
    ticks = ticks[(ticks <= top) & ((ticks == 0) | (ticks > top / 80))]
    roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: np.sign(x) * np.square(x))
    ax.plot([0, top], [0, top], "--", color="black", linewidth=0.6)
    ax.set_xscale("function", functions=roots)
    ax.set_yscale("function", functions=roots)
    ax.set(xlabel=xlabel, ylabel=ylabel, xticks=ticks, yticks=ticks, xlim=(-top / 2000, top), ylim=(0, top))


@panel
def forecast_prediction_error(
    result: Forecast, ax: Axes, *, risk: str = "high", group: str = "everyone", kind: str = "p_bleed_map"
) -> None:
    """Figure 5: the median, quartiles and central 95% of patients' forecast less observed bleeds."""
    windows = result.summary["windows"][group]
    errors = [kinds[kind]["prediction_error"].get(risk) for kinds in windows.values()]
    if all(errors):
        low, q1, median, q3, high = np.transpose([one["percentiles"] for one in errors])
        for lower, upper in ((low, high), (q1, q3)):
            ax.fill_between(
                list(windows), lower, upper, color=colour(result, "bleed"), alpha=0.2, linewidth=0
            )
        ax.plot(list(windows), median, "o-", ms=3, color=colour(result, "bleed"))
    ax.axhline(0, color="black", linewidth=0.6)
    title = f"{GROUPS[group]}, {risk} risk (n = {errors[0]['patients'] if errors[0] else 0:,})"
    ax.set(xlabel="Look-back window (days)", ylabel="Forecast less observed", title=title)
