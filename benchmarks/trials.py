"""Simulated trials of any shape, and fits to them that cost no sampling."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import brjax
from brjax.inference.quadrature import Grid
from brjax.io.cohort import Cohort, read_trial
from brjax.io.tables import Table
from brjax.latent.structure import Parameters
from brjax.results.fit import LatentFit


def trial(
    patients: int, arms: int, criteria: int, *, continuous: float = 0.4, missing: float = 0
) -> tuple[dict[str, Any], pd.DataFrame]:
    """A spec and its table: six covariates, continuous and binary outcomes, and patients' own weights."""
    rng, names = np.random.default_rng(0), [f"Regimen {k + 1}" for k in range(arms)]
    arm, x = np.arange(patients) % arms, rng.normal(size=(6, patients))
    traits = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], patients).T
    columns: dict[str, Any] = {"id": np.arange(patients), "arm": np.take(names, arm)}
    columns |= {f"x{k}": row for k, row in enumerate(x)}
    described = {}
    for j in range(criteria):
        eta = rng.normal(0, 0.2, 6) @ x + rng.normal(0, 0.3, arms)[arm] + (-1) ** j * 0.8 * traits[j % 2]
        gaussian = j < round(continuous * criteria)
        columns[f"y{j}"] = rng.normal(eta) if gaussian else rng.binomial(1, expit(eta - 1))
        worst, best = ((-3, 3) if gaussian else (0, 1))[:: (-1) ** j]
        kind = {"role": ("benefit", "risk")[j % 2], "type": "continuous" if gaussian else "binary"}
        described[f"y{j}"] = kind | {"column": f"y{j}", "worst": worst, "best": best}
    columns |= {
        name: np.where(rng.random(patients) < missing, np.nan, columns[name]) for name in described if missing
    }
    columns |= {f"weight_y{j}": rng.gamma(4, size=patients) for j in range(criteria)}
    model = {"kind": "latent_trait", "covariates": [f"x{k}" for k in range(6)], "prediction": "outcome"}
    weights = {"mean": dict.fromkeys(described, 1), "confidence": 5}
    spec = {"arms": names, "out_of_range": "clip", "model": model, "criteria": described, "weights": weights}
    return spec, pd.DataFrame(columns)


def made_up_fit(spec: dict[str, Any], table: pd.DataFrame) -> tuple[LatentFit, Cohort]:
    """Random numbers in place of a posterior, which ranking takes just as long over."""
    model, cohort = read_trial(Table(table), brjax.Spec(**spec), [])
    rng, structure, draws = np.random.default_rng(0), model.structure, (2, 1000)
    count = len(model.criteria)
    extras = tuple(
        np.ones(
            (*draws, group.stop - group.start, len(model.outcomes[model.criteria[group.start]].extra_names()))
        )
        for group in structure.groups
    )
    parameters = Parameters(
        rng.normal(0, 0.1, (*draws, count)),
        rng.normal(0, 0.2, (*draws, count, structure.terms)),
        np.broadcast_to(0.8 * np.eye(2)[structure.traits], (*draws, count, 2)),
        np.full(draws, 0.4),
        extras,
    )
    ends = [[spec["criteria"][name][end] for name in model.criteria] for end in ("worst", "best")]
    unused: dict[str, Any] = dict.fromkeys(("effects", "observed", "diagnostics", "statistics", "provenance"))
    fit = LatentFit(
        model=model,
        parameters=parameters,
        ranges=np.array(ends, float),
        grid=Grid(),
        quadrature_error=0,
        failures=[],
        **unused,
    )
    return fit, cohort
