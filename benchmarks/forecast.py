"""Daily forecasts and empirical Bayes estimates, beside a closed-form refit of each day in SciPy."""

import tempfile
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd

import brjax
from benchmarks import commands
from benchmarks.numpy_fviii import FREE, Day
from benchmarks.timing import seconds
from brjax.fviii import Doses, Record, draw_samples, estimate
from brjax.io.fviii.models import read_model
from brjax.workflows.leopold import draw_cohort

MODEL = "abrantes_2020"
_SAMPLED_DAYS = 150


def _replay(events: Any, *, evaluate: bool = False) -> Any:
    return brjax.forecast(events, MODEL, scenarios=list(FREE), clock="trial", evaluate=evaluate)


def _baseline(result: Any) -> dict[str, float]:
    """Random days, refitted from the prior mean and from the day before's estimate."""
    rng, patients = np.random.default_rng(0), result.patients
    rows = (
        result.forecasts[result.forecasts["start"] > 24]
        .groupby("scenario")
        .sample(_SAMPLED_DAYS, random_state=rng)
    )
    etas = result.forecasts[["eta_cl", "eta_v1", "eta_res", "eta_haz"]].to_numpy()
    found = {}
    for name, guesses in (("from_prior", 0 * etas), ("from_day_before", np.roll(etas, 1, axis=0))):
        start, gaps = time.perf_counter(), []
        for row in rows.itertuples():
            k = patients.position(row.id)
            day = Day(patients.records[k], patients.covariates["lbw"][k], row.start, row.scenario)
            day.chance(mode := day.mode(guesses[row.Index]))
            gaps.append(np.abs(mode - etas[row.Index]).max())
        found[f"seconds_{name}"] = (time.perf_counter() - start) / len(rows) * len(result.forecasts)
    return found | {"largest_eta_difference": max(gaps)}


def _sparse_estimates(patients: int = 172) -> float:
    rng, population = np.random.default_rng(0), read_model(MODEL).population()
    doses, times = (
        Doses.of(56.0 * np.arange(157), 2000),
        np.array([0.5, 4367, 4368.5, 4392, 8735, 8736.5, 8760]),
    )
    bodies = (
        population.individual(np.zeros(2), eta)
        for eta in population.prior().at(rng.normal(size=(4, patients))).T
    )
    records = [
        Record(doses, draw_samples(population, one, doses, times, 1.5, rng), design=np.zeros(2))
        for one in bodies
    ]
    return 1000 * seconds(lambda: estimate(population, records, bleeds=False), 5) / patients


def _scaling() -> dict[str, float]:
    model = read_model(MODEL)
    cohorts = {
        f"{patients} patients, {days} days": draw_cohort(model, patients, 1, days).events
        for patients, days in ((30, 182), (300, 182), (30, 1820), (1, 1820))
    }
    short, _, _, long = cohorts.values()
    cohorts["30 patients, 182 days, and 1 of 1820"] = pd.concat([short, long.assign(ID=0)])
    return {name: seconds(lambda: _replay(events), 3) for name, events in cohorts.items()}  # noqa: B023


def _commands() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        brjax.simulate("leopold", out=folder)
        draw_cohort(read_model(MODEL), 1, 1, 1820).events.to_csv(f"{folder}/diary.csv", index=False)
        options = ("--model", MODEL, "--clock", "trial", "--out", f"{folder}/out")
        return {
            "the cohort": commands.cold_and_cached(folder, "forecast", f"{folder}/events.csv", *options),
            "one five-year diary": commands.cold_and_cached(
                folder, "forecast", f"{folder}/diary.csv", *options
            ),
        }


def run() -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        events = brjax.simulate("leopold").events
        result, alone = _replay(events), seconds(lambda: _replay(events), 3)
        baseline = _baseline(result)
        return {
            "patient_days": result.summary["patient_days"],
            "replay_seconds": alone,
            "replay_with_evaluation_seconds": seconds(lambda: _replay(events, evaluate=True), 3),
            "scipy": baseline,
            "speedup": {key: baseline[f"seconds_{key}"] / alone for key in ("from_prior", "from_day_before")},
            "pk_estimate_ms_per_patient": _sparse_estimates(),
            "scaling_seconds": _scaling(),
            "commands": _commands(),
        }
