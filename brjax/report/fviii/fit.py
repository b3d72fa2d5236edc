"""A population fit's table and plots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from brjax.report.figures import OKABE_ITO, grid, label_rows, plot, row_layout
from brjax.report.fviii.forecast_plots import panel
from brjax.report.text import TextTable, decimals
from brjax.results.fviii.evaluation import spread
from brjax.results.fviii.fit import PopulationFit

_GREY, _BLUE, *_ = OKABE_ITO


def verdict(fit: PopulationFit) -> str:
    summary, found = fit.summary, fit.summary["diagnostics"]
    return (
        f"{summary['patients']:,} patients, {summary['samples']:,} samples "
        f"and {summary['bleeds']:,} bleeds in {summary['days']:,.0f} days. "
        f"The sampler {'converged' if fit.converged else 'did not converge'}: "
        f"{found['draws']:,} draws, R-hat at most {found['max_rhat'] or np.inf:.3f}, "
        f"effective sample size at least {found['min_ess']:,.0f}, {found['divergences']} divergences."
    )


def parameters(fit: PopulationFit) -> TextTable:
    rows = []
    for name, one in fit.summary["parameters"].items():
        places = decimals(one["sd"])
        prior, median, lower, upper = (
            f"{one[key]:z.{places}f}" for key in ("prior", "median", "lower", "upper")
        )
        rows.append(
            [
                name,
                prior,
                median,
                f"{lower} to {upper}",
                f"{one['rhat'] or np.inf:.3f}",
                f"{one['ess'] or 0:,.0f}",
            ]
        )
    header = ["Parameter", "Prior centre", "Median", "95% interval", "R-hat", "Effective size"]
    note = (
        "Clearances are in dL/h, volumes in dL, activities in IU/dL and hazards per year. "
        "omega2 is the variance of an eta, which acts on the log scale; res scales the residual error."
    )
    if fit.model.get("hazard", {}).get("trend") == "gompertz":
        note += " hazard_rate is the hazard at one year, with no factor VIII."
    return TextTable("Parameters", header, rows, note)


def _signed(fit: PopulationFit) -> list[str]:
    """The parameters whose every draw has the sign of the starting value."""
    return [
        name
        for name, x in fit.draws.items()
        if "correlation" not in name and (x * fit.summary["parameters"][name]["prior"] > 0).all()
    ]


@plot(lambda fit: row_layout(_signed(fit), 0.22, [""]))
def fit_pk_changes(fit: PopulationFit, ax: Axes) -> None:
    """Posterior medians and 95% intervals, as multiples of the starting model's values."""
    rows = fit.parameters.loc[_signed(fit)]
    median, lower, upper = (rows[key] / rows["prior"] for key in ("median", "lower", "upper"))
    ax.hlines(range(len(rows)), lower, upper, color=_BLUE)
    ax.plot(median, range(len(rows)), "o", ms=4, color=_BLUE)
    ax.axvline(1, color="black", linewidth=0.6)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel("Multiple of the starting model's value")
    label_rows(ax, list(rows.index), striped=True)


@panel
def fit_pk_goodness_of_fit(fit: PopulationFit, ax: Axes, *, prediction: str = "individual") -> None:
    """Up to 1,500 samples against their `typical` or `individual` prediction."""
    samples = fit.samples.iloc[spread(len(fit.samples), 1500)]
    for below, colour in ((False, _GREY), (True, _BLUE)):
        chosen = samples[samples["below"] == below]
        ax.plot(
            chosen[prediction].clip(lower=0.1),
            chosen["value"].clip(lower=0.1),
            "v" if below else "o",
            ms=5 if below else 3,
            mew=0,
            alpha=0.6,
            color=colour,
        )
    ends = [0.1, max(ax.dataLim.max)]
    ax.plot(ends, ends, "--", color="black", linewidth=0.6)
    ax.set(
        xscale="log",
        yscale="log",
        xlabel=f"{prediction.capitalize()} prediction (IU/dL)",
        ylabel="Sample (IU/dL)",
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
    ax.minorticks_off()


def both_predictions(fit: PopulationFit) -> Figure:
    figure, axes = grid(["Quantified", "Below the limit, shown at it"], 1, 2, 3.4)
    for ax, prediction in zip(axes, ("typical", "individual"), strict=True):
        fit_pk_goodness_of_fit(fit, ax, prediction=prediction)
    return figure
