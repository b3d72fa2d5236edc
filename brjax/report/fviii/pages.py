"""The factor VIII reports."""

from brjax.report.fviii import fit as fit_parts
from brjax.report.fviii import forecast_figures, forecast_tables
from brjax.report.page import render
from brjax.results.fviii.fit import PopulationFit
from brjax.results.fviii.forecast import Forecast


def forecast_title(result: Forecast) -> str:
    title = "Daily bleed forecasts" if result.population.hazard else "Factor VIII estimates"
    return title + " for a simulated cohort" * ("simulated" in result.summary)


def forecast_page(result: Forecast) -> str:
    summary = result.summary
    context = {"result": result, "summary": summary, "tables": forecast_tables, "figures": forecast_figures}
    return render("forecast.html", title=forecast_title(result), provenance=summary["provenance"], **context)


def fit_page(fit: PopulationFit) -> str:
    return render(
        "fit_pk.html",
        title="Factor VIII population model",
        provenance=fit.summary["provenance"],
        fit=fit,
        parts=fit_parts,
    )
