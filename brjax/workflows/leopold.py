"""The simulated LEOPOLD-like cohort, and the replay of the forecasting study on it."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brjax.errors import InputError, ModelWarning
from brjax.examples import leopold
from brjax.io import output
from brjax.io.fviii.models import ModelFile, read_model, shipped_models
from brjax.results.fviii.forecast import Forecast
from brjax.results.plain import strict
from brjax.runtime import Progress, silent
from brjax.workflows.forecast import FILES, forecast, write

MODEL = "abrantes_2020"
MAX_PATIENTS = 20_000


class SimulatedCohort(NamedTuple):
    model: dict[str, Any]
    """Pass it to `forecast` with `events` and `clock="trial"`."""
    events: pd.DataFrame
    truth: dict[str, Any]


def draw_cohort(model: ModelFile, patients: int, seed: int, days: int | None = None) -> SimulatedCohort:
    """On the trial clock. `days` of follow-up replace the trials' own."""
    rng, population = np.random.default_rng(seed), model.population("trial")
    covariates = leopold.bodies(patients, rng)
    joint = np.linalg.cholesky(population.covariance) @ rng.normal(
        size=(len(population.covariance), patients)
    )
    etas, standardised = np.split(joint, [len(model.etas)])
    for (name, covariate), z in zip(model.random_covariates.items(), standardised, strict=True):
        covariates[name] = covariate.value(z).round(0 if name == "prior_bleeds" else 1)
    records = [
        leopold.record(population, body, design, eta, model.lloq, rng, days)
        for (_, body), design, eta in zip(
            covariates.iterrows(), model.design(covariates), etas.T, strict=True
        )
    ]
    own = {"id": np.arange(1, patients + 1)} | {
        f"eta_{name}": x for name, x in zip(model.etas, etas, strict=True)
    }
    truth = {"simulated": True, "seed": seed, "clock": "trial", "model": model.content(), "patients": own}
    return SimulatedCohort(model.content(), leopold.events(records, covariates, model.lloq), strict(truth))


def simulate(out: Path | None, patients: int, seed: int) -> SimulatedCohort:
    if not 1 <= patients <= MAX_PATIENTS or seed < 0:
        raise InputError(
            f"Give 1 to {MAX_PATIENTS:,} patients and a seed from 0; found {patients:,} and {seed}."
        )
    cohort = draw_cohort(read_model(MODEL), patients, seed)
    if out is not None:
        heading = "# The true model of the simulated cohort in events.csv, on the trial clock.\n"
        files = {"events.csv": output.csv(cohort.events), "truth.json": output.strict_json(cohort.truth)}
        output.publish_example(
            out, heading + shipped_models()[MODEL].read_text(encoding="utf-8"), files, "model.toml"
        )
    return cohort


def demo(folder: Path, progress: Progress = silent) -> Forecast:
    output.check_destination(folder, FILES)
    progress("Simulating", 0, 1)
    simulate(folder, leopold.PATIENTS, 0)
    progress("Simulating", 1, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)  # the approximation is this cohort's truth
        result = forecast(folder / "events.csv", folder / "model.toml", clock="trial", progress=progress)
    result.summary.update(warnings=[], simulated=True, published=strict(leopold.published()))
    write(result, folder, progress)
    return result
