"""Simulation-based calibration of the latent trait and survival posteriors, and coverage of their intervals.

Parameters are drawn from the priors as the docs state them, and data from those, in plain NumPy. If
the posterior is right, the truth's rank among its draws is uniform.

    python -m scripts.calibration [REPLICATES]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import brjax
from brjax.inference.nuts import Settings
from brjax.io.adam import Study
from brjax.outcomes.survival import totals
from brjax.per_arm import sampling
from brjax.per_arm.posteriors import Rates
from brjax.runtime import silent
from brjax.workflows.inputs import read_inputs
from brjax.workflows.per_arm import fit_per_arm
from scripts import latent_calibration


def survival_ranks(replicates: int, rng: np.random.Generator, patients: int = 60) -> tuple[pd.DataFrame, int]:
    """Five equal intervals under the dependent gamma prior. Forty replicates share one run of NUTS."""
    edges, later, rows, failed = np.linspace(0, 1, 6), np.arange(5) > 0, [], 0
    for _ in range(-(-replicates // 40)):
        hazards = np.cumprod(np.column_stack([rng.gamma(1.5, size=40), rng.exponential(size=(40, 4))]), 1)
        evidence = []
        for own in hazards:
            cumulative = np.r_[0, np.cumsum(own * np.diff(edges))]
            time = np.interp(rng.exponential(size=patients), cumulative, edges, right=np.inf)
            censoring = np.minimum(rng.uniform(0.3, 2, patients), 1)
            counted = totals(edges, np.minimum(time, censoring), time < censoring)
            evidence.append(Rates(*counted, np.where(later, 1, 1.5), 1.0 - later, 1.0 * later))
        draws, diagnostics = sampling.sample(
            evidence, lambda _: rng, 2000, Settings(), silent, always_nuts=True
        )
        failed += 40 * bool(diagnostics and diagnostics.failures)
        for truth, x in zip(hazards, draws, strict=True):
            ranks = {f"hazard {k + 1}": (x[k] < truth[k]).mean() for k in (0, 2, 4)}
            rows.append(ranks | {"survival at the end": (x.sum(0) > truth.sum()).mean()})
    return pd.DataFrame(rows), failed


def default_survival_coverage(replicates: int, rng: np.random.Generator, patients: int) -> dict[str, float]:
    """The default intervals and prior on Weibull times, which are no piecewise exponential."""
    law, arms, covered = stats.weibull_min(0.7, scale=10), [str(k) for k in range(20)], []
    truth = {
        "median": law.median(),
        "survival": law.sf(12),
        "restricted_mean": law.sf(np.arange(0.005, 12, 0.01)).mean() * 12,
    }
    shared = {
        "role": "benefit",
        "type": "time_to_event",
        "time": "time",
        "event": "event",
        "worst": 0,
        "best": 1,
    }
    criteria = {
        name: shared | {"summary": name, "horizon": None if name == "median" else 12} for name in truth
    }
    given = {
        "arms": arms,
        "criteria": criteria,
        "out_of_range": "clip",
        "draws": 2000,
        "model": {"samples": 1000},
    }
    spec = brjax.Spec.model_validate(given)
    for _ in range(-(-replicates // 20)):
        time, censoring = law.rvs(20 * patients, rng), rng.uniform(5, 60, 20 * patients)
        table = pd.DataFrame(
            {"arm": arms * patients, "time": np.minimum(time, censoring), "event": time < censoring}
        )
        cells = read_inputs(spec, Study(spec, table, None), None, Path()).cells
        effects = fit_per_arm(spec, cells, {}, None, {}, [], silent)[0].effects[0]
        lower, upper = np.quantile(effects, [0.025, 0.975], axis=0)
        covered.append((lower < list(truth.values())) & (upper > list(truth.values())))
    return dict(zip(truth, np.concatenate(covered).mean(0).round(3).tolist(), strict=True))


def summarised(ranks: pd.DataFrame) -> pd.DataFrame:
    """For each quantity, the 95% interval's coverage and the p-value of uniform ranks."""
    tests = {name: stats.kstest(x, "uniform").pvalue for name, x in ranks.items()}
    return pd.DataFrame({"coverage": ((ranks > 0.025) & (ranks < 0.975)).mean(), "p_uniform": tests})


if __name__ == "__main__":
    count, generator = int(sys.argv[1]) if sys.argv[1:] else 200, np.random.default_rng(0)
    for title, study in (
        (
            "Latent trait model, two types",
            partial(latent_calibration.ranks, latent_calibration.TWO_TYPES, count),
        ),
        (
            "Latent trait model, all types",
            partial(latent_calibration.ranks, latent_calibration.ALL_TYPES, count),
        ),
        (
            "Latent trait model, full loadings",
            partial(latent_calibration.ranks, latent_calibration.TWO_TYPES, count, full=True),
        ),
        ("Survival", partial(survival_ranks, 5 * count)),
    ):
        ranks, failed = study(generator)
        print(
            f"{title}: {len(ranks)} replicates, {failed} not converged\n{summarised(ranks).round(3)}\n",
            flush=True,
        )
    for size in (40, 200):
        print(f"Default survival model, {size} patients: {default_survival_coverage(count, generator, size)}")
