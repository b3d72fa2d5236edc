"""The report of an assessment."""

import base64
from typing import Any

import numpy as np

from brjax.decision.pairing import evenly
from brjax.report import patient_plots, patient_tables, plots, sensitivity_tables, tables, words
from brjax.report.page import render
from brjax.results.assessment import Assessment
from brjax.results.labels import by_criterion

_SLIDER_DRAWS = 4000
_SLIDER_CELLS = 300_000


def slider_values(result: Assessment) -> np.ndarray:
    """`[draw, arm, criterion]` in the spec's order, less the first arm's so that ties survive rounding."""
    values = np.stack(list(by_criterion(result.fit, result.choice.values).values())).T
    kept = values[evenly(min(len(values), _SLIDER_DRAWS, _SLIDER_CELLS // values[0].size), len(values))]
    return (kept - kept[:, :1]).astype("<f4")


def _sliders(result: Assessment) -> dict[str, Any] | None:
    if result.fit.spec.aggregation != "additive" or len(result.fit.criteria) < 2:
        return None
    values = slider_values(result)
    return {"draws": len(values), "values": base64.b64encode(values.tobytes()).decode()}


def page(result: Assessment) -> str:
    spec = result.fit.spec
    modules = (patient_plots, patient_tables, plots, sensitivity_tables, tables, words)
    return render(
        "assessment.html",
        title=spec.title,
        provenance=result.fit.provenance,
        result=result,
        spec=spec,
        sliders=_sliders(result),
        **{module.__name__.rpartition(".")[2]: module for module in modules},
    )
