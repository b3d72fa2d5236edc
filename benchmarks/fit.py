"""The latent trait fit at the paper's size against CmdStan: smallest effective sample size per second.

Each has two parallel chains. brjax runs in a fresh process and pays for its compilation; Stan does not.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import brjax
from benchmarks import cmdstan
from brjax.inference.diagnostics import rhat_and_ess
from brjax.inference.nuts import Settings
from brjax.io.cohort import read_trial
from brjax.io.tables import Table
from brjax.latent import fitting
from brjax.latent.structure import Observations
from brjax.results.model import Model

SEEDS = (1, 2, 3)


def _trial(seed: int) -> tuple[Model, Observations]:
    study = brjax.simulate("creatine", seed=seed)
    model, trial = read_trial(Table(study.trial), brjax.Spec(**study.spec), [])
    assert trial.observations is not None
    return model, trial.observations


def _ours(seed: int) -> tuple[float, dict[str, np.ndarray]]:
    model, trial = _trial(seed)
    start = time.perf_counter()
    draws = fitting.fit(model.structure, trial, np.random.default_rng(seed), Settings()).posterior.draws
    seconds = time.perf_counter() - start
    residual_sd = np.concatenate([x[..., 0] for x in draws.extras if x.size], axis=-1)
    return seconds, {
        "intercept": draws.intercept,
        "slopes": draws.slopes,
        "loading": draws.loadings.sum(-1),
        "rho": draws.rho,
        "residual_sd": residual_sd,
    }


def _summarise(
    seconds: float, draws: dict[str, np.ndarray]
) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
    """The figures, and each parameter's posterior mean with its Monte Carlo variance."""
    x = np.concatenate([draws[name].reshape(*draws[name].shape[:2], -1) for name in sorted(draws)], axis=-1)
    rhat, ess = rhat_and_ess(x)
    figures = {
        "seconds": seconds,
        "samples": x.shape[1],
        "max_rhat": rhat.max(),
        "min_ess": ess.min(),
        "ess_per_second": ess.min() / seconds,
    }
    return figures, x.mean((0, 1)), x.var((0, 1)) / ess


def run() -> dict[str, Any]:
    program, results = cmdstan.build(), {}
    for seed in SEEDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            ours, mean, variance = _summarise(*fresh.submit(_ours, seed).result())
        result: dict[str, Any] = {"brjax": ours, "cmdstan": "not measured: micromamba is not installed"}
        if program:
            stan, stan_mean, stan_variance = _summarise(*cmdstan.sample(program, *_trial(seed), seed))
            gaps = np.abs(mean - stan_mean) / np.sqrt(variance + stan_variance)
            result |= {
                "cmdstan": stan,
                "times_cmdstan": ours["ess_per_second"] / stan["ess_per_second"],
                "largest_gap_in_standard_errors": gaps.max(),
            }
        results[f"simulated trial {seed}"] = result
    return results
