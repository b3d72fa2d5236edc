"""Population SMAA at the paper's size: 1,652 patients, 10 criteria, 10,000 draws, own Dirichlets."""

import multiprocessing
import os
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np

import brjax
from benchmarks import numpy_smaa
from benchmarks.timing import seconds
from brjax.io.cohort import read_cohort
from brjax.io.tables import Table
from brjax.runtime import cores, on_cpu
from brjax.workflows.fits import open_latent_fit


def run() -> dict[str, Any]:
    for category in (brjax.DataWarning, brjax.ModelWarning):
        warnings.simplefilter("ignore", category)
    study = brjax.simulate("creatine")
    fit, trial = open_latent_fit(brjax.assess(study.spec, study.trial)), study.trial
    cohort = read_cohort(Table(trial), fit.model, [], with_outcomes=False)
    concentrations = cohort.preferences.mean * cohort.preferences.confidence[:, None]

    baseline = partial(numpy_smaa.score, fit, cohort.covariates, concentrations, np.random.default_rng(0))
    shares = [np.array_split(x, cores()) for x in (cohort.covariates, concentrations)]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # in the workers, whose BLAS threads would fight for the cores
    with ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn")) as pool:
        on_share = partial(numpy_smaa.score, fit, rng=np.random.default_rng(0))
        on_all_cores = seconds(lambda: list(pool.map(on_share, *shares)), 3)
    shared = trial.drop(
        columns=[name for name in trial if name.startswith("weight_") and name not in fit.spec.criteria]
        + ["confidence"]
    )
    many = brjax.simulate("creatine", patients=100_000 if on_cpu() else 1_000_000, seed=1).trial
    timings = {
        "numpy": (len(trial), seconds(baseline, 3)),
        "numpy, one process for each core": (len(trial), on_all_cores),
        "new patients": (len(trial), seconds(lambda: brjax.score(fit, trial), 31)),
        "new patients, shared weights": (len(trial), seconds(lambda: brjax.score(fit, shared), 31)),
        "trial patients": (len(trial), seconds(lambda: brjax.score(fit, trial, condition_on_outcomes=True))),
        f"{len(many):,} new patients": (len(many), seconds(lambda: brjax.score(fit, many), 3)),
    }
    rates = {name: patients * fit.spec.draws / time for name, (patients, time) in timings.items()}
    results: dict[str, Any] = {
        name: {
            "seconds": timings[name][1],
            "million_patient_draws_per_second": rate / 1e6,
            "times_numpy": rate / rates["numpy"],
        }
        for name, rate in rates.items()
    }
    # Error falls with the root of the draws, so at equal error the ratio of squares multiplies the speed.
    # brjax's patients share their random numbers, so its error takes many more seeds to measure.
    few = np.arange(0, len(trial), 8)
    reseeded = (fit.with_spec(fit.spec.model_copy(update={"seed": seed})) for seed in range(300))
    ours = np.array([brjax.score(one, trial.iloc[few])["rank_1"] for one in reseeded])
    on_few = partial(numpy_smaa.score, fit, cohort.covariates[few], concentrations[few])
    theirs = np.array([on_few(np.random.default_rng(seed))["rank_1"] for seed in range(12)])
    plain = theirs.var(0, ddof=1).mean()
    square = ((ours - theirs.mean(0)) ** 2).mean() - plain / len(theirs)  # any bias counts against brjax
    errors = {
        "rmse": np.sqrt(square),
        "sd": np.sqrt(ours.var(0, ddof=1).mean()),
        "numpy_rmse": np.sqrt(plain),
    }
    errors["times_numpy_at_equal_rmse"] = results["new patients"]["times_numpy"] * plain / square
    return results | {"rank_1": errors, "array kernel": _array_kernel()}


def _array_kernel() -> dict[str, float]:
    """`brjax.smaa` on stored values, where reading them is most of the work."""
    rng = np.random.default_rng(0)
    values, weights = rng.random((500, 10_000, 2, 10), np.float32), rng.random((10_000, 1, 10), np.float32)

    def baseline() -> np.ndarray:
        lead = np.einsum("pdc,dc->pd", values[:, :, 1] - values[:, :, 0], weights[:, 0])
        return (lead > 0).mean(1)

    on_device = jax.device_put((values, weights))
    first_ranks = jax.jit(lambda values, weights: brjax.smaa(values, weights).rank_acceptability)
    return {
        "numpy_first_rank_only_seconds": seconds(baseline),
        "ranks_only_seconds": seconds(lambda: first_ranks(*on_device)),
        "all_results_seconds": seconds(lambda: brjax.smaa(*on_device)),
    }
