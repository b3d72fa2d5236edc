"""The paper's Figures 1 to 3, for any number of arms and criteria. Their size is free of the patients'."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from brjax.report.figures import grid, histograms, palette, percent
from brjax.report.tables import is_probability
from brjax.results.assessment import Assessment
from brjax.results.patients import Profile


def _differences(axes: Axes, columns: pd.DataFrame, arms: list[str]) -> None:
    histograms(axes, columns, palette(arms))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(textwrap.fill(f"Utility difference from {arms[0]}", 42, max_lines=1))


def predicted_criteria(result: Assessment) -> Figure:
    """Figure 1: patients' posterior mean criteria under each arm."""
    spec = result.fit.spec
    count = len(spec.criteria)
    rows = -(-count // (5 if len(spec.arms) <= 3 else 3))
    columns = max(2, -(-count // rows))
    figure, panels = grid(spec.arms, rows, columns, 2.2)
    for axes, (name, label) in zip(panels, spec.labels.items(), strict=False):
        by_arm = result.predictions[name].to_numpy().reshape(-1, len(spec.arms))
        for k, colour in enumerate(palette(spec.arms).values()):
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
            axes.yaxis.set_major_formatter(percent)
    for axes in panels[count:]:
        axes.remove()
    return figure


def patient_profile(profile: Profile) -> Figure:
    """Figure 2: one patient's acceptabilities, utility difference, and sweep over confidence."""
    arms = list(profile.rank_acceptability.index)
    figure, (bars, difference, sweep) = grid(arms, 1, 3, 2.4)
    ranks, width = np.arange(1, len(arms) + 1), 0.8 / len(arms)
    for k, (arm, colour) in enumerate(palette(arms).items()):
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
        axes.yaxis.set_major_formatter(percent)
    return figure


def population(result: Assessment) -> Figure:
    """Figure 3: how the patients' utility differences and first-rank acceptabilities are distributed."""
    arms = result.fit.spec.arms
    figure, (difference, first) = grid(arms, 1, 2, 2.7)

    def by_arm(column: str) -> pd.DataFrame:
        return pd.DataFrame(result.patients[column].to_numpy().reshape(-1, len(arms)), columns=arms)

    _differences(difference, by_arm("utility_difference")[arms[1:]], arms)
    difference.set(ylabel="Share of patients")
    # With two arms, one distribution is the other's mirror image.
    histograms(first, by_arm("rank_1")[arms[1:] if len(arms) == 2 else arms], palette(arms), (0, 1))
    first.set(xlabel="Chance of being best", ylabel="Share of patients", xlim=(0, 1))
    first.xaxis.set_major_formatter(percent)
    return figure
