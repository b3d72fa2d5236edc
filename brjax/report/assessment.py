"""The report of an assessment."""

from brjax.report import plots, tables
from brjax.report.page import render
from brjax.results.assessment import Assessment


def page(result: Assessment) -> str:
    spec = result.fit.spec
    context = {"result": result, "spec": spec, "tables": tables, "plots": plots}
    return render("assessment.html", title=spec.title, provenance=result.fit.provenance, **context)
