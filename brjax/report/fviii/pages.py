"""The factor VIII reports."""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

from brjax.errors import DataWarning, listing
from brjax.io.output import Writer, text
from brjax.report.fviii import dosing_plots, dosing_tables, forecast_figures, forecast_tables
from brjax.report.fviii import fit as fit_parts
from brjax.report.page import render
from brjax.report.text import TextTable
from brjax.results.fviii.dosing import Advice, Dosing
from brjax.results.fviii.fit import PopulationFit
from brjax.results.fviii.forecast import Forecast
from brjax.runtime import Progress

_MOST_PAGES = 6
_MOST_LISTED = 500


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


def dosing_pages(result: Dosing, progress: Progress) -> dict[str, Writer]:
    """report.html holds a few patients' pages itself. More get a file each, drawn as it is written."""
    summary, everyone = result.summary, list(result.advice.values())
    files = _file_names(result.advice)

    def page(shown: list[Advice], index: TextTable | None, title: str) -> str:
        context = {
            "summary": summary,
            "shown": shown,
            "index": index,
            "tables": dosing_tables,
            "overview": dosing_plots.overview,
        }
        links = {row[0]: files[row[0]] for row in index.rows} if index and files else {}
        return render(
            "dose.html",
            title=title,
            provenance=summary["provenance"],
            links=links,
            general=result.general_warnings,
            **context,
        )

    def alone(done: int, advice: Advice) -> Writer:
        def write(path: Path) -> None:
            text(page([advice], None, f"Prophylaxis for patient {advice.id}"))(path)
            progress("Reporting", done, len(everyone))

        return write

    if len(everyone) == 1:
        return {"report.html": alone(1, everyone[0])}
    index = page(
        [] if files else everyone, dosing_tables.overview(result, _MOST_LISTED), "Prophylaxis regimens"
    )
    own = {files[one.id]: alone(done, one) for done, one in enumerate(everyone if files else (), 1)}
    return own | {"report.html": text(index)}


def _file_names(ids: Collection[str]) -> dict[str, str]:
    def name(patient: str) -> str:
        plain = re.fullmatch(r"[A-Za-z0-9_-]{1,60}", patient)
        return f"patient-{patient if plain else hashlib.sha256(patient.encode()).hexdigest()[:16]}.html"

    return {} if len(ids) <= _MOST_PAGES else {patient: name(patient) for patient in ids}


def leftovers(folder: Path, ids: Collection[str]) -> list[Warning]:
    """A warning if the folder holds patients' pages that a run for `ids` does not replace."""
    old = sorted({path.name for path in folder.glob("patient-*.html")} - set(_file_names(ids).values()))
    return [DataWarning(f"Pages from an earlier run remain in the folder: {listing(old)}.")] if old else []
