"""A population model fitted to a cohort's own records."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from brjax.errors import DataWarning, InputError, ModelWarning, listing
from brjax.fviii import Population, Record, profile
from brjax.fviii.hierarchy import fit_population
from brjax.fviii.records import DAY
from brjax.inference.diagnostics import rhat_and_ess
from brjax.inference.nuts import Settings
from brjax.io import output
from brjax.io.fviii import fitted
from brjax.io.fviii.models import Clock, ModelFile, ModelSource
from brjax.io.tables import Source
from brjax.results import checks
from brjax.results.fviii.fit import PopulationFit
from brjax.results.fviii.patients import Patients
from brjax.results.plain import interval, strict
from brjax.runtime import Progress, silent, to_numpy
from brjax.workflows.records import Inputs, read_inputs

FILES = ("model.toml", "fit.nc", "summary.json", "report.html")
FORMAT = 1
MOST_DOSES = 1_000_000
MOST_SAMPLES = 100_000
_NEARLY_A_YEAR = 300
"""In days."""


def fit_pk(
    events: Source,
    model: ModelSource,
    *,
    clock: Clock = "trial",
    samples: int = 1000,
    max_samples: int | None = None,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> PopulationFit:
    """Fit the population model by NUTS. `model` gives its structure and the priors' centres.

    On the `trial` clock the hazard's trend since time 0 is estimated; on the `held` one the hazard has
    none. Each of two chains draws `samples`, and up to `max_samples` (8 times as many) until they
    converge. If they do not, the result says so, in `converged` and with a `ConvergenceWarning`.
    """
    most = max_samples or min(8 * samples, MOST_SAMPLES)
    if not 50 <= samples <= most <= MOST_SAMPLES:
        raise InputError(
            f"Give 50 <= samples <= max_samples <= {MOST_SAMPLES:,}; found {samples} and {most}."
        )
    # In hundreds of dimensions the usual acceptance of 0.9 doubles every trajectory's length.
    settings = Settings(samples=samples, max_samples=most, acceptance=0.8)
    inputs = read_inputs(events, model, clock, seed, out, FILES)
    patients, notes = inputs.patients, inputs.notes
    records = patients.records
    counts = {
        "patients": len(patients),
        **{
            key: sum(len(getattr(one, key).time) for one in records) for key in ("doses", "samples", "bleeds")
        },
        "days": sum(one.end - one.begin for one in records) / DAY,
    }
    if len(patients) < 2 or not counts["samples"] or counts["doses"] > MOST_DOSES:
        raise InputError(
            f"A fit needs at least 2 patients, some samples and at most {MOST_DOSES:,} doses; found "
            f"{len(patients):,}, {counts['samples']:,} and {counts['doses']:,}. "
            "For one patient, use forecast or dose."
        )
    start = _structure(inputs, clock, bled=counts["bleeds"] > 0)
    design = start.design(patients.covariates)
    records = [record._replace(design=own) for record, own in zip(records, design, strict=True)]
    family = fitted.family(start, start.population(clock), design)
    fitted_covariates = [name in start.random_covariates for name in inputs.model.random_covariates]
    covariates = patients.standardised[:, fitted_covariates]
    posterior, eta = fit_population(
        family, records, covariates, np.random.default_rng(seed), settings, progress
    )

    progress("Reporting", 0, 1)
    with jax.enable_x64(True):
        centres = fitted.named(
            start, to_numpy(jax.jit(type(family).values)(family, np.zeros(len(family.free))))
        )
    every = fitted.named(start, posterior.draws)
    # What is fixed keeps its value from the start, but the correlations are all written anew.
    moved = {place: x for place, x in every.items() if np.ptp(x) > 1e-12}
    kept = {place: x for place, x in every.items() if place[0] == "correlation" and np.abs(x).max() > 1e-12}
    model = fitted.updated(start, kept | moved, **_description(start, patients, counts))
    diagnostics = posterior.diagnostics
    notes[:0] = checks.sampling(diagnostics, diagnostics.failures)
    rhat, ess = rhat_and_ess(np.stack(list(moved.values()), -1))
    summary = {
        "format": FORMAT,
        "converged": not diagnostics.failures,
        "started_from": inputs.model.name,
        "clock": clock,
        **counts,
        "parameters": {
            fitted.label(start, place): {
                "prior": centres[place],
                "median": np.median(x),
                **interval(x.ravel()),
                "rhat": rhat[k],
                "ess": ess[k],
            }
            for k, (place, x) in enumerate(moved.items())
        },
        "diagnostics": vars(diagnostics),
        "warnings": [str(note) for note in notes],
        "provenance": inputs.provenance,
    }
    result = PopulationFit(
        model.content(),
        strict(summary),
        {fitted.label(start, place): x for place, x in moved.items()},
        posterior.statistics,
        _predictions(model.population(clock), patients.labels, records, eta),
        pd.DataFrame(eta, patients.labels.rename("id"), [f"eta_{name}" for name in model.etas]),
    )
    if out is not None:
        from brjax.report.fviii.pages import fit_page  # matplotlib is slow to import

        writers = (
            fitted.toml(result.model),
            fitted.netcdf(result),
            output.strict_json(result.summary),
            output.text(fit_page(result)),
        )
        output.publish(Path(out), dict(zip(FILES, writers, strict=True)))
    progress("Reporting", 1, 1)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result


def _structure(inputs: Inputs, clock: Clock, *, bled: bool) -> ModelFile:
    """The model less what these records say nothing about, with its clock running as long as they do."""
    model, patients = inputs.model, inputs.patients
    dropped = {name for name in model.random_covariates if patients.covariates[name].nunique() < 2}
    if dropped:
        inputs.notes.append(
            DataWarning(f"{listing(sorted(dropped))} is absent or constant, and is left out of the model.")
        )
    if model.hazard and not bled:
        dropped.add("haz")
        inputs.notes.append(DataWarning("No bleed is recorded, so the hazard is left out of the model."))
    model = fitted.without(model, dropped)
    if clock == "held":
        return model
    span = max(1.0, float(np.ceil(max(record.end for record in patients.records) / DAY)))
    if model.hazard and model.hazard.trend != "constant" and span < _NEARLY_A_YEAR:
        inputs.notes.append(
            ModelWarning(
                f"The hazard's trend is fitted to {span:g} days, but dose, and forecast by default, use its "
                "value at one year, which is extrapolated. "
                "For a model to use with those, fit on the held clock."
            )
        )
    return model.model_copy(
        update={"observed_span": span, "assumed": [x for x in model.assumed if x != "observed_span"]}
    )


def _description(start: ModelFile, patients: Patients, counts: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": start.name.removesuffix("_refitted") + "_refitted",
        "citation": "",
        "source": f"Fitted by brjax fit-pk to {len(patients):,} patients "
        f"with {counts['samples']:,} samples and {counts['bleeds']:,} bleeds, "
        f"with priors centred on {start.name}.",
        "notes": [f"dose_range and lloq are those of {start.name}. Set them to this cohort's."],
        "approximate_covariates": False,
    }


def _predictions(
    population: Population, ids: pd.Index, records: list[Record], eta: np.ndarray
) -> pd.DataFrame:
    rows = []
    for name, record, own in zip(ids, records, eta, strict=True):
        predicted = (
            profile(population.individual(record.design, x).kinetics, record.doses, record.samples)[0]
            for x in (0 * own, own)
        )
        rows += [(name, *row) for row in zip(*record.samples[:3], *predicted, strict=True)]
    return pd.DataFrame(rows, columns=["id", "time", "value", "below", "typical", "individual"])
