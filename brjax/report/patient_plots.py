"""MLT-SMAA's Figures 1 to 3, as single plots and as the report's panels."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from brjax.errors import InputError, suggest
from brjax.report.figures import grid, histograms, legend, palette, percent, plot, short, wrapped
from brjax.results.assessment import Assessment
from brjax.results.patients import Profile

_panel = plot(lambda subject: (3.2, 0.8, 0.5))


def _by_arm(result: Assessment, table: pd.DataFrame | None, column: str) -> pd.DataFrame:
    if table is None:
        raise InputError("This assessment has no patient-level results; they need a latent trait model.")
    if column not in table:
        raise InputError(f"There is no criterion {column!r}. {suggest(column, table)}")
    arms = result.fit.spec.arms
    return pd.DataFrame(table[column].to_numpy().reshape(-1, len(arms)), columns=arms)


def _differences(ax: Axes, columns: pd.DataFrame, arms: list[str]) -> None:
    histograms(ax, columns, palette(arms))
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_xlabel(f"Utility difference from {arms[0] if len(arms[0]) < 19 else 'the first arm'}")
    legend(ax, palette(arms))


def _without_legends(figure: Figure) -> Figure:
    """Panels share the figure's."""
    for ax in figure.axes:
        if own := ax.get_legend():
            own.remove()
    return figure


@_panel
def predicted_criterion(result: Assessment, ax: Axes, *, criterion: str) -> None:
    """Figure 1: patients' posterior means under each arm. Median, quartiles and central 95%."""
    spec, by_arm = result.fit.spec, _by_arm(result, result.predictions, criterion)
    low, q1, median, q3, high = np.quantile(by_arm, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
    x, colours = np.arange(len(spec.arms)), list(palette(spec.arms).values())
    ax.vlines(x, low, high, colours, zorder=1)
    ax.vlines(x, q1, q3, colours, linewidth=min(24, 60 / len(x)))
    ax.plot(x, median, "o", color="white", mec="black", markersize=4)
    ax.set(xticks=[], xlim=(-0.6, len(x) - 0.4), ylabel=short(spec.labels[criterion]))
    ax.yaxis.set_major_locator(MaxNLocator(4))
    if spec.criteria[criterion].is_probability:
        ax.yaxis.set_major_formatter(percent)
    legend(ax, palette(spec.arms))


def predicted_criteria(result: Assessment) -> Figure:
    spec = result.fit.spec
    count = len(spec.criteria)
    rows = -(-count // 5)
    columns = max(2, -(-count // rows))
    figure, panels = grid(spec.arms, rows, columns, 2.0)
    for ax, (name, label) in zip(panels, spec.labels.items(), strict=False):
        predicted_criterion.draw(result, ax, criterion=name)
        ax.set(ylabel="", title=wrapped(label, 115 // columns))
    for ax in panels[count:]:
        ax.remove()
    return _without_legends(figure)


@_panel
def profile_ranks(profile: Profile, ax: Axes) -> None:
    """Figure 2: one patient's rank acceptabilities."""
    colours = palette(list(profile.rank_acceptability.index))
    ranks, width = np.arange(1, len(colours) + 1), 0.8 / len(colours)
    for k, (arm, colour) in enumerate(colours.items()):
        ax.bar(ranks - 0.4 + (k + 0.5) * width, profile.rank_acceptability.loc[arm], width, color=colour)
    ax.set(xlabel="Rank", ylabel="Chance", xticks=ranks, ylim=(0, 1))
    ax.yaxis.set_major_formatter(percent)
    legend(ax, colours)


@_panel
def profile_differences(profile: Profile, ax: Axes) -> None:
    """Figure 2: one patient's utility differences."""
    _differences(ax, profile.utility_difference, list(profile.rank_acceptability.index))
    ax.set_ylabel("Share of draws")


@_panel
def profile_sweep(profile: Profile, ax: Axes) -> None:
    """Figure 2: one patient's chance of each arm being best, by the confidence in the weights."""
    colours = palette(list(profile.sweep))
    for arm, colour in colours.items():
        ax.plot(profile.sweep.index, profile.sweep[arm], color=colour, clip_on=False)
    ax.set(xlabel="Confidence in the weights", xlim=(1, 50), xticks=[1, 10, 20, 30, 40, 50])
    ax.set(ylabel="Chance of being best", ylim=(0, 1))
    ax.yaxis.set_major_formatter(percent)
    legend(ax, colours)


def patient_profile(profile: Profile) -> Figure:
    figure, panels = grid(list(profile.sweep), 1, 3, 2.4)
    for one, ax in zip((profile_ranks, profile_differences, profile_sweep), panels, strict=True):
        one.draw(profile, ax)
    return _without_legends(figure)


@_panel
def patient_differences(result: Assessment, ax: Axes) -> None:
    """Figure 3: how the patients' mean utility differences are distributed."""
    arms = result.fit.spec.arms
    _differences(ax, _by_arm(result, result.patients, "utility_difference")[arms[1:]], arms)
    ax.set_ylabel("Share of patients")


@_panel
def patient_chances(result: Assessment, ax: Axes) -> None:
    """Figure 3: how the patients' chances of each arm being best are distributed."""
    arms = result.fit.spec.arms
    # With two arms, one distribution is the other's mirror image.
    shown = arms[1:] if len(arms) == 2 else arms
    histograms(ax, _by_arm(result, result.patients, "rank_1")[shown], palette(arms), (0, 1))
    ax.set(xlabel="Chance of being best", ylabel="Share of patients", xlim=(0, 1))
    ax.xaxis.set_major_formatter(percent)
    legend(ax, palette(arms))


def population(result: Assessment) -> Figure:
    figure, (difference, first) = grid(result.fit.spec.arms, 1, 2, 2.7)
    patient_differences.draw(result, difference)
    patient_chances.draw(result, first)
    return _without_legends(figure)
