"""Daily bleed forecasts for every patient of an event table, and their evaluation."""

import warnings
from collections.abc import Sequence
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brjax.errors import ConvergenceWarning, DataWarning, InputError, ModelWarning, listing, suggest
from brjax.fviii import SCENARIOS, Forecasts, Population, Scenario
from brjax.fviii.days import Days, misses_a_dose
from brjax.fviii.records import DAY
from brjax.io import output
from brjax.io.fviii.models import Clock, ModelSource
from brjax.io.tables import Source
from brjax.results.fviii.forecast import Forecast
from brjax.results.fviii.patients import Patients
from brjax.results.fviii.study import WINDOWS, Study
from brjax.results.plain import strict
from brjax.runtime import Progress, silent
from brjax.workflows.records import Inputs, read_inputs

FILES = ("forecasts.csv", "estimates.csv", "summary.json", "report.html")
FORMAT = 1
_USUAL_ETAS = ("cl", "v1", "res", "haz")


def forecast(
    events: Source,
    model: ModelSource,
    *,
    scenarios: Sequence[str] | str | None = None,
    window: int | None = None,
    clock: Clock = "held",
    alert: tuple[float, int] | None = None,
    evaluate: bool = True,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Forecast:
    """Re-estimate each patient's etas every 24 hours, and forecast a bleed in the next 24.

    `events` is a path or DataFrame, and `model` a shipped model's name, a file or a dictionary. All
    `scenarios` are run by default. With a `window`, only so many days of bleeds and time at risk count.
    `alert` is a threshold and a number of days. `seed` serves the bootstrap of the evaluation, which
    `evaluate=False` leaves out. With `out`, the results are also written into that folder.
    """
    if window is not None and not (window >= 1 and window % 1 == 0):
        raise InputError(f"The window must be a whole number of days from 1; found {window!r}.")
    if alert and not (np.shape(alert) == (2,) and 0 < alert[0] < 1 and alert[1] >= 1):
        raise InputError(f"An alert needs a threshold between 0 and 1 and at least 1 day; found {alert!r}.")
    inputs = read_inputs(events, model, clock, seed, out, FILES)
    population, patients, notes = inputs.population, inputs.patients, inputs.notes
    chosen = {
        name: SCENARIOS[name]._replace(window=window and int(window)) for name in _choose(scenarios, inputs)
    }
    evaluated = evaluate and population.hazard is not None
    windows = (
        {str(days or "all"): days for days in (*WINDOWS, None)} if evaluated and "bleed" in chosen else {}
    )
    everything = [*chosen.values(), *(SCENARIOS["bleed"]._replace(window=days) for days in windows.values())]
    days, found = _forecast_each(inputs, everything, progress)

    def chances(first: int, names: Any) -> dict[str, np.ndarray]:
        return {
            name: np.hstack([(own[k].p_bleed, own[k].p_bleed_map) for own in found])
            for k, name in enumerate(names, first)
        }

    progress("Evaluating", 0, 1)
    shown = [own[: len(chosen)] for own in found]
    table = _table(population, patients, list(chosen), days, shown)
    study = Study(days, patients.covariates["age"], seed)
    notes += _cautions(inputs, list(chosen), days, table)
    evaluation, sketches = study.evaluation(chances(0, chosen)) if evaluated else ({}, {})
    summary = {
        "format": FORMAT,
        "model": inputs.model.content(),
        "clock": clock,
        "window": window,
        "scenarios": list(chosen),
        "patients": len(patients),
        "patient_days": len(study.patient),
        "days_with_projected_doses": sum((~one.planned).sum() for one in days),
        "unconverged_days": (~table["converged"]).sum(),
        "evaluation": evaluation,
        "windows": study.windows(chances(len(chosen), windows)) if windows else {},
        "alert": None,
        "warnings": [str(note) for note in notes],
        "provenance": inputs.provenance,
    }
    result = Forecast(
        strict(summary),
        table,
        _estimates(population, patients, list(chosen), shown),
        patients,
        population,
        sketches,
    )
    if alert:
        alerted = result.alerts(*alert).to_dict("records")
        result.summary["alert"] = strict({"threshold": alert[0], "days": alert[1], "patients": alerted})
    progress("Evaluating", 1, 1)
    if out is not None:
        write(result, Path(out), progress)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result


def _forecast_each(
    inputs: Inputs, scenarios: list[Scenario], progress: Progress
) -> tuple[Sequence[Days], Sequence[list[Forecasts]]]:
    forecaster, patients = inputs.forecaster(), inputs.patients

    def one(k: int) -> tuple[Days, list[Forecasts]]:
        return forecaster(patients.records[k], scenarios, patients.standardised[k])

    days, found = zip(*inputs.each(one, "Forecasting", progress), strict=True)
    return days, found


def _choose(scenarios: Sequence[str] | str | None, inputs: Inputs) -> list[str]:
    possible = list(SCENARIOS) if inputs.model.hazard else ["pk", "all"]
    default = possible if inputs.model.hazard else ["pk"]
    asked = [scenarios] if isinstance(scenarios, str) else scenarios or default
    for name in asked:
        if name not in SCENARIOS:
            raise InputError(f"There is no scenario {name!r}. {suggest(name, SCENARIOS)}")
        if name not in possible:
            raise InputError(
                f"The model {inputs.model.name!r} has no hazard, so no scenario {name!r}. Use 'pk'."
            )
    return [name for name in SCENARIOS if name in asked]


def _etas(population: Population, eta: np.ndarray) -> dict[str, np.ndarray]:
    """An eta that the model lacks is 0."""
    own = dict(zip(population.etas, eta, strict=True))
    return {
        f"eta_{name}": own.get(name, np.zeros(eta.shape[1])) for name in dict.fromkeys((*_USUAL_ETAS, *own))
    }


def _table(
    population: Population,
    patients: Patients,
    scenarios: list[str],
    days: Sequence[Days],
    found: list[list[Forecasts]],
) -> pd.DataFrame:
    lengths = np.repeat([len(one.start) for one in days], len(scenarios))
    patient, scenario = np.divmod(np.repeat(np.arange(len(lengths)), lengths), len(scenarios))

    def by_day(values: Any) -> np.ndarray:
        return np.concatenate([np.tile(x, len(scenarios)) for x in values])

    def by_forecast(field: str) -> np.ndarray:
        return np.concatenate([getattr(one, field) for own in found for one in own], axis=-1)

    start, bleeds, complete, planned = (
        by_day(getattr(one, field) for one in days) for field in ("start", "bleeds", "complete", "planned")
    )
    columns = {
        "id": patients.labels.array.take(patient),
        "scenario": pd.array(scenarios, str).take(scenario),
        "start": start,
        "p_bleed": by_forecast("p_bleed"),
        "p_bleed_map": by_forecast("p_bleed_map"),
        "bled": pd.arrays.IntegerArray((bleeds > 0).astype(np.int8), ~complete & (bleeds == 0)),
        **_etas(population, by_forecast("eta")),
        "bleeds": bleeds,
        "complete": complete,
        "doses": pd.array(["projected", "planned"], str).take(planned.astype(int)),
        "assumed_iu": by_day(one.assumed_amount() for one in days),
        "assumed_time": by_day(one.assumed_time() for one in days),
        "converged": by_forecast("converged"),
    }
    if patients.origins is not None:
        codes, dates = pd.factorize(patients.origins[patient] + (start // DAY).astype("timedelta64[D]"))
        columns["date"] = pd.array(np.datetime_as_string(dates, "D"), str).take(codes)
    return pd.DataFrame(columns, copy=False)


def _estimates(
    population: Population, patients: Patients, scenarios: list[str], found: list[list[Forecasts]]
) -> pd.DataFrame:
    every = [one for own in found for one in own]
    eta = np.array([one.eta[:, -1] for one in every]).T
    covariance = np.array([one.covariance for one in every])
    design = np.repeat([record.design for record in patients.records], len(scenarios), axis=0)
    kinetics = population.individual(design.T, eta).kinetics
    return pd.DataFrame(
        {
            "id": patients.labels.repeat(len(scenarios)),
            "scenario": scenarios * len(patients),
            "p_bleed": [one.p_bleed[-1] for one in every],
            **_etas(population, eta),
            **{f"sd_{name}": covariance[:, k, k] ** 0.5 for k, name in enumerate(population.etas)},
            **{
                f"cov_{population.etas[i]}_{population.etas[j]}": covariance[:, i, j]
                for i, j in zip(*np.triu_indices(len(eta), 1), strict=True)
            },
            "cl": kinetics.cl,
            "v1": kinetics.v1,
            "half_life": np.log(2) / kinetics.spectrum()[1],
            "converged": [one.converged[-1] for one in every],
        }
    )


def _cautions(
    inputs: Inputs, scenarios: list[str], days: Sequence[Days], table: pd.DataFrame
) -> list[Warning]:
    notes: list[Warning] = []
    if not inputs.model.hazard:
        notes.append(
            ModelWarning(f"The model {inputs.model.name!r} has no hazard: it gives etas, but no forecasts.")
        )
    elif due := list(compress(inputs.patients.ids, map(misses_a_dose, inputs.patients.records, days))):
        notes.append(
            DataWarning(
                f"The records of {listing(due)} end before that day's usual dose, "
                "so the last forecast takes it as missed. If it will be taken, add it as a planned dose."
            )
        )
    if "all" in scenarios:
        if np.isnan(inputs.patients.standardised).all():
            names = inputs.model.random_covariates
            cause = f"No patient has {listing(names)}" if names else "The model has no random covariates"
            notes.append(DataWarning(f"{cause}, so the scenario all uses samples and bleeds alone."))
        else:
            notes += inputs.covariate_cautions()
    if len(failed := table["id"][~table["converged"]]):
        notes.append(
            ConvergenceWarning(
                f"The etas did not converge in {len(failed):,} rows, of {listing(failed.unique().tolist())}. "
                "The column converged marks them. Check those patients' records."
            )
        )
    return notes


def write(result: Forecast, folder: Path, progress: Progress) -> None:
    from brjax.report.fviii.pages import forecast_page  # matplotlib is slow to import

    progress("Reporting", 0, 1)
    writers = (
        output.csv(result.forecasts),
        output.csv(result.estimates),
        output.strict_json(result.summary),
        output.text(forecast_page(result)),
    )
    output.publish(folder, dict(zip(FILES, writers, strict=True)))
    progress("Reporting", 1, 1)
