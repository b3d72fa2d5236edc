"""Plots of the population's choice. Each takes an `Assessment` and matplotlib axes, and returns the axes."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from brjax.errors import InputError, suggest
from brjax.report.figures import OKABE_ITO, label_rows, legend, palette, percent, plot, row_layout, short
from brjax.report.tables import shape_name
from brjax.results.assessment import Assessment
from brjax.results.labels import by_criterion

_MOST_DRAWS = 20_000


def _by_arm(result: Assessment) -> tuple[float, float, float]:
    arms = result.fit.spec.arms
    return row_layout(arms, 0.4, [f"Rank {len(arms)}"] * len(arms))


def _by_criterion(height: float, each_arm: float = 0) -> Any:
    def layout(result: Assessment) -> tuple[float, float, float]:
        spec = result.fit.spec
        return row_layout(
            [*spec.labels.values(), "Overall"], max(height, each_arm * len(spec.arms)), spec.arms
        )

    return layout


@plot(_by_arm)
def rank_acceptability(result: Assessment, ax: Axes) -> None:
    """The chance of each rank, for each arm."""
    shares = result.rank_acceptability.to_numpy()
    colours = mpl.colormaps["Blues_r"](np.linspace(0.05, 0.85, len(shares)))
    for own, start, colour in zip(shares.T, (shares.cumsum(1) - shares).T, colours, strict=True):
        bars = ax.barh(range(len(own)), own, 0.7, start, color=colour)
        ink = "white" if colour[:3].mean() < 0.58 else "black"
        ax.bar_label(
            bars,
            [">99%" if x > 0.99 else f"{x:.0%}" * bool(x > 0.045) for x in own],
            label_type="center",
            color=ink,
        )
    label_rows(ax, result.fit.spec.arms)
    legend(ax, {f"Rank {r + 1}": colour for r, colour in enumerate(colours)})
    ax.set(xlim=(0, 1), xlabel="Chance of each rank, best first")
    ax.xaxis.set_major_formatter(percent)


def _intervals(ax: Axes, arms: list[str], rows: list[tuple[str, dict[str, Any], float]]) -> None:
    """Rows of a label, each later arm's interval, and the unit that it is drawn in."""
    colours, later = palette(arms), arms[1:]
    for k, arm in enumerate(later):
        y = np.arange(len(rows)) + 0.75 * ((k + 0.5) / len(later) - 0.5)
        mean, lower, upper = (
            [np.float64(by_arm[arm][key]) / unit for _, by_arm, unit in rows]
            for key in ("mean", "lower", "upper")
        )
        ax.hlines(y, lower, upper, color=colours[arm], linewidth=1.6)
        ax.plot(mean, y, "osD^v<>"[k % 7], color=colours[arm], markersize=4.5)
    ax.axvline(0, color="black", linewidth=0.8)
    label_rows(ax, [label for label, *_ in rows], striped=True)
    legend(ax, {arm: colours[arm] for arm in later})


@plot(_by_criterion(0.36, 0.1))
def forest(result: Assessment, ax: Axes) -> None:
    """Each criterion's difference from the first arm, as a share of its range, so that right is better."""
    spec, ranges = result.fit.spec, result.summary["ranges"]
    rows = [
        (spec.labels[name], one, ranges[name]["best"] - ranges[name]["worst"])
        for name, one in result.summary["differences"].items()
    ]
    _intervals(ax, spec.arms, rows)
    ax.set_xlabel(f"Difference from {short(spec.arms[0])}, as a share of the range; right is better")
    ax.xaxis.set_major_formatter(percent)


@plot(_by_criterion(0.36, 0.1))
def contributions(result: Assessment, ax: Axes) -> None:
    """Each criterion's part in the difference in additive utility, and their sum."""
    spec, content = result.fit.spec, result.summary
    rows = [(spec.labels[name], one, 1.0) for name, one in (content["contributions"] or {}).items()]
    _intervals(ax, spec.arms, [*rows, ("Overall", content["utility_difference"], 1.0)])
    ax.get_yticklabels()[-1].set_fontweight("bold")
    ax.set_xlabel(f"Difference in utility from {short(spec.arms[0])}; right is better")


@plot(_by_criterion(0.55))
def utility_distributions(result: Assessment, ax: Axes) -> None:
    """MCADA's Figures 3 and 4: each arm's partial value on each criterion, and its utility overall."""
    spec, step = result.fit.spec, -(-result.summary["draws"] // _MOST_DRAWS)
    rows = [(spec.labels[name], x) for name, x in by_criterion(result.fit, result.choice.values).items()]
    rows += [("Overall", result.choice.utility)] * (spec.aggregation != "scale_loss")
    ends = np.array([np.quantile(x[:, :: 5 * step], [0.002, 0.998]) for _, x in rows])
    edges = np.linspace(min(ends.min(), 0) - 0.01, max(ends.max(), 1) + 0.01, 121)
    for y, (_, draws) in enumerate(rows):
        counts = [np.histogram(x[::step], len(edges) - 1, (edges[0], edges[-1]))[0] for x in draws]
        # A spike at a clipped end would flatten the rest, so it is cut off.
        tallest = max(np.sort(one)[-2] for one in counts) or np.max(counts)
        for one, colour in zip(counts, palette(spec.arms).values(), strict=True):
            top = y + 0.42 - 0.8 * np.minimum(one / tallest, 1.1)
            outline = np.column_stack([edges.repeat(2), np.r_[y + 0.42, top.repeat(2), y + 0.42]])
            level = np.diff(outline[:, 1]) == 0
            corners = outline[np.r_[True, ~(level[:-1] & level[1:]), True]]
            shape = mpl.patches.Polygon(corners, facecolor=(colour, 0.2), edgecolor=colour, linewidth=1)
            ax.add_artist(shape)
    label_rows(ax, [label for label, _ in rows])
    legend(ax, palette(spec.arms))
    ax.set(xlim=edges[[0, -1]], xlabel="Partial value or utility: 0 is the worst of the range, 1 the best")


@plot(lambda result: (3.4, 0.8, 0.15))
def value_functions(result: Assessment, ax: Axes) -> None:
    """MCADA's Figures 1 and 2: the shapes of the value functions."""
    spec, u = result.fit.spec, np.linspace(0, 1, 201)
    shapes = by_criterion(result.fit, spec.value_functions(result.fit.criteria, result.fit.ranges).shapes)
    curves: dict[bytes, list[str]] = {}
    for name, shape in shapes.items():
        curves.setdefault(np.asarray(shape(u), float).tobytes(), []).append(name)
    lines: list[Line2D] = []
    for k, curve in enumerate(curves):
        style = ("-", "--", ":", "-.")[k % 4]
        lines += ax.plot(u, np.frombuffer(curve), style, color=OKABE_ITO[k % len(OKABE_ITO)], linewidth=1.8)
    labels = [
        f"{short(', '.join(map(spec.labels.__getitem__, names)), 70)}\n"
        f"{shape_name(spec.criteria[names[0]].value)}"
        for names in curves.values()
    ]
    ax.legend(lines[:8], labels[:8], loc="center left", bbox_to_anchor=(1.05, 0.5), frameon=False)
    ax.set(xlim=(0, 1), xticks=[0, 0.5, 1], xticklabels=["worst", "midway", "best"], ylabel="Partial value")
    ax.set(box_aspect=0.8, anchor="W")


@plot(_by_criterion(0.36))
def weight_sensitivity(result: Assessment, ax: Axes) -> None:
    """Which arm is best at the mean partial values, as each weight runs from none to all."""
    spec, content = result.fit.spec, result.summary["sensitivity"]["one_weight"]
    colours, rows = palette(spec.arms), list(content.values())
    for y, one in enumerate(rows):
        spans = [(x["from"], x["to"] - x["from"]) for x in one["winners"]]
        ax.broken_barh(spans, (y - 0.3, 0.6), color=[colours[x["arm"]] for x in one["winners"]], ec="white")
    ax.plot([one["weight"] for one in rows], range(len(rows)), "o", color="white", mec="black", clip_on=False)
    label_rows(ax, list(spec.labels.values()))
    winners = {x["arm"] for one in rows for x in one["winners"]}
    legend(ax, {arm: colour for arm, colour in colours.items() if arm in winners})
    ax.set(xlim=(0, 1), xlabel="The criterion's weight; the circle is its weight now")
    ax.xaxis.set_major_formatter(percent)


@plot(lambda result: (3.2 + 0.1 * len(result.fit.spec.arms), 0.8, 0.3 + 0.11 * len(result.fit.spec.arms)))
def survival_check(result: Assessment, ax: Axes, *, criterion: str) -> None:
    """Kaplan-Meier's steps over the model's curve and its 95% band."""
    spec, curves = result.fit.spec, (result.summary["model_checks"] or {}).get("survival", {})
    if criterion not in curves:
        hint = suggest(criterion, curves) if curves else "They need patients' times, from the trial's table."
        raise InputError(f"This assessment has no survival curves of {criterion!r}. {hint}")
    for arm, one in curves[criterion].items():
        colour = palette(spec.arms)[arm]
        ax.fill_between(one["time"], one["lower"], one["upper"], color=colour, alpha=0.15, linewidth=0)
        ax.plot(one["time"], one["mean"], "--", color=colour, linewidth=1)
        ax.step(one["time"], one["kaplan_meier"], color=colour, linewidth=1.4, where="post")
    legend(ax, palette(spec.arms))
    ax.set(xlabel=short(f"Time: {spec.labels[criterion]}", 100), ylabel="Free of the event", xmargin=0)
    ax.yaxis.set_major_formatter(percent)
