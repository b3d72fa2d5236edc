"""How often each method picks the truly best of three arms, by trial size, in simulated trials.

Each replicate draws new true effects on two continuous and four binary criteria. Outcomes share two traits
and two covariates, one of which modifies the first benefit's effect. A fifth of the binary outcomes are
missing at random, more often in treated patients whose first outcome is poor.

    python -m scripts.choice_study [REPLICATES]
"""

import sys
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import brjax
from brjax.io.adam import Study
from brjax.runtime import silent
from brjax.workflows.fitting import fit_trial
from brjax.workflows.inputs import read_inputs
from brjax.workflows.per_arm import fit_per_arm

ARMS, SIZES = 3, (60, 240, 960)
GAUSSIAN = np.array([True, False, False, True, False, False])
BETTER = np.array([1, 1, 1, -1, -1, -1])
WEIGHTS = np.array([0.3, 0.15, 0.1, 0.15, 0.15, 0.15])
RANGES = np.where(GAUSSIAN, 3.0, 0.6)
NAMES = [f"y{j}" for j in range(6)]


def _spec(**model: Any) -> brjax.Spec:
    criteria = {
        name: {
            "role": "benefit" if sign > 0 else "risk",
            "type": "continuous" if gaussian else "binary",
            "column": name,
        }
        | dict(zip(("worst", "best"), (0.0, float(width))[::sign], strict=True))
        for name, gaussian, sign, width in zip(NAMES, GAUSSIAN, BETTER, RANGES, strict=True)
    }
    weights = {"mean": dict(zip(NAMES, WEIGHTS.tolist(), strict=True))}
    given = {
        "arms": list(range(ARMS)),
        "draws": 1000,
        "model": model,
        "criteria": criteria,
        "weights": weights,
    }
    return brjax.Spec.model_validate(given)


def _predictor(effects: np.ndarray, modifiers: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`[patient, arm, criterion]`, without the traits."""
    eta = np.where(GAUSSIAN, 0, -0.7) + 0.5 * BETTER * x.sum(1)[:, None, None] + effects
    eta[..., 0] += modifiers * x[:, :1]
    return eta


def _utility(criteria: np.ndarray) -> np.ndarray:
    return criteria @ (WEIGHTS * BETTER / RANGES)


def _trial(
    patients: int, rng: np.random.Generator, *, dropout: bool = True
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The table; and many new patients' covariates, with their true utilities `[patient, arm]`."""
    effects, modifiers = rng.normal(0, 0.3, (ARMS, 6)), rng.normal(0, 0.3, ARMS)
    nodes, mass = np.polynomial.hermite_e.hermegauss(15)
    new = rng.normal(size=(5000, 2))
    eta = _predictor(effects, modifiers, new := np.r_[new, -new])
    personal = _utility(np.where(GAUSSIAN, eta, expit(eta[..., None] + nodes) @ mass / mass.sum()))

    x, arm = rng.normal(size=(patients, 2)), np.arange(patients) % ARMS
    traits = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], patients)
    eta = _predictor(effects, modifiers, x)[np.arange(patients), arm]
    eta += BETTER * traits[:, (BETTER < 0).astype(int)]
    y = np.where(GAUSSIAN, rng.normal(eta, 0.7), rng.binomial(1, expit(eta)))
    if dropout:
        y[(rng.random((patients, 6)) < expit(-1.8 - (arm > 0)[:, None] * y[:, :1])) & ~GAUSSIAN] = np.nan
    return (
        pd.DataFrame(y, columns=NAMES).assign(id=range(patients), arm=arm, x0=x[:, 0], x1=x[:, 1]),
        new,
        personal,
    )


def _per_arm(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Draws of the arms' utilities."""
    draws = {}
    for method, spec in {"per-arm": _spec(), "per-arm, independent": _spec(independent=True)}.items():
        read = read_inputs(spec, Study(spec, table, None), None, Path())
        draws[method] = _utility(
            fit_per_arm(spec, read.cells, {}, read.correlated, {}, [], silent)[0].effects[0]
        )
    return draws


def _covers(draws: np.ndarray, truth: np.ndarray) -> bool:
    return 0.025 < (draws[:, 1] - draws[:, 0] < truth[1] - truth[0]).mean() < 0.975


def per_arm_coverage(
    patients: int, replicates: int, rng: np.random.Generator, *, dropout: bool
) -> dict[str, float]:
    """Of a utility difference's 95% interval. With no latent trait fit, many more replicates are cheap."""
    rows = []
    for _ in range(replicates):
        table, _, personal = _trial(patients, rng, dropout=dropout)
        rows.append({method: _covers(draws, personal.mean(0)) for method, draws in _per_arm(table).items()})
    return pd.DataFrame(rows).mean().to_dict()


def replicate(patients: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    table, new, personal = _trial(patients, rng)
    truth = personal.mean(0)
    joint = _spec(kind="latent_trait", covariates=["x0", "x1"], effect_modifiers=["x0"], samples=500)
    latent = read_inputs(joint, Study(joint, table, None), None, Path()).latent
    assert latent is not None
    fit = fit_trial(latent[0], latent[1].trial, {}, [], silent)[0]
    draws = _per_arm(table) | {
        "latent trait": _utility(
            np.concatenate(fit.effects)[..., [fit.criteria.index(name) for name in NAMES]]
        ),
    }
    choices = {"primary outcome alone": table.groupby("arm")["y0"].mean().argmax()}
    choices |= {method: own.mean(0).argmax() for method, own in draws.items()}
    each = brjax.score(fit, pd.DataFrame(new[:1000], columns=["x0", "x1"]).assign(id=range(1000)))
    choices["latent trait, for each patient"] = each["utility"].to_numpy().reshape(-1, ARMS).argmax(1)
    rows = []
    for method, choice in choices.items():
        row = {"patients": patients, "method": method, "converged": fit.converged or "latent" not in method}
        row["patient regret"] = (personal[:1000].max(1) - personal[np.arange(1000), choice]).mean()
        if np.ndim(choice) == 0:
            row["best arm"] = choice == truth.argmax()
        if method in draws:
            lead, true = draws[method][:, 1] - draws[method][:, 0], truth[1] - truth[0]
            row |= {
                "squared error": (lead.mean() - true) ** 2,
                "coverage": _covers(draws[method], truth),
            }
        rows.append(row)
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count, generator = int(sys.argv[1]) if sys.argv[1:] else 150, np.random.default_rng(0)
    for size in SIZES:
        results = pd.DataFrame([row for _ in range(count) for row in replicate(size, generator)])
        grouped = (
            results.set_index(["patients", "method"])
            .astype(float)
            .groupby(["patients", "method"], sort=False)
        )
        means = grouped.mean().assign(regret_se=grouped["patient regret"].sem())
        print(means.assign(rmse=np.sqrt(means.pop("squared error"))).round(4).to_string(), flush=True)
    for size, dropout in product(SIZES, (False, True)):
        coverage = per_arm_coverage(size, 1000, np.random.default_rng([size, dropout]), dropout=dropout)
        print(f"{size} patients, {'with' if dropout else 'no'} dropout: {coverage}", flush=True)
