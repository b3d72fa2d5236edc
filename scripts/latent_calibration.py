"""Fits to trials drawn from the latent trait model's priors as the docs state them, in plain NumPy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import brjax
from brjax.inference.nuts import Settings
from brjax.io.cohort import read_trial
from brjax.io.tables import Table
from brjax.latent import fitting
from brjax.outcomes.base import Columns

TWO_TYPES = {"benefit": ("continuous", "binary"), "risk": ("continuous", "binary")}
ALL_TYPES = {"benefit": ("continuous", "ordinal", "time_to_event"), "risk": ("binary", "count")}

_PATIENTS = 100
_LARGEST_COUNT = 100
"""Trials with a larger one are drawn again. Choosing by the data alone keeps the ranks uniform."""


class Drawn(NamedTuple):
    columns: Columns
    intercept: float | None
    slopes: np.ndarray
    loading: float
    extras: np.ndarray


class Patients(NamedTuple):
    design: np.ndarray
    """The covariate, the arm and their product, by patient."""
    trait: np.ndarray
    """The mixture of the traits on which one outcome loads, with unit variance."""

    def predictor(self, rng: np.random.Generator, sd: float, loading: float) -> tuple[np.ndarray, np.ndarray]:
        slopes = rng.normal(0, sd * np.array([1, 1, 0.2]))
        return slopes, slopes @ self.design + loading * self.trait


def _increasing(rng: np.random.Generator, centres: np.ndarray) -> np.ndarray:
    while (np.diff(x := rng.normal(centres, 2.5)) <= 0).any():
        pass
    return x


def _continuous(outcome: Any, patients: Patients, loading: float, rng: np.random.Generator) -> Drawn:
    residual, intercept = rng.lognormal() / np.hypot(1, loading), rng.normal(0, 2.5)
    slopes, eta = patients.predictor(rng, 1, loading * residual)
    y = outcome.centre + outcome.scale * rng.normal(intercept + eta, residual)
    return Drawn({"column": y}, intercept, slopes, loading * residual, np.array([residual]))


def _binary(outcome: Any, patients: Patients, loading: float, rng: np.random.Generator) -> Drawn:
    scale = np.sqrt(1 + 0.346 * loading**2)
    intercept, (slopes, eta) = (
        scale * rng.normal(outcome.pooled, 2.5),
        patients.predictor(rng, 2.5 * scale, loading),
    )
    return Drawn(
        {"column": rng.binomial(1, special.expit(intercept + eta))}, intercept, slopes, loading, np.empty(0)
    )


def _ordinal(outcome: Any, patients: Patients, loading: float, rng: np.random.Generator) -> Drawn:
    scale = np.sqrt(1 + 0.346 * loading**2)
    cutpoints, (slopes, eta) = (
        scale * _increasing(rng, outcome.pooled),
        patients.predictor(rng, 2.5 * scale, loading),
    )
    return Drawn({"column": np.digitize(rng.logistic(eta), cutpoints)}, None, slopes, loading, cutpoints)


def _count(outcome: Any, patients: Patients, loading: float, rng: np.random.Generator) -> Drawn:
    residual = abs(rng.normal()) / np.hypot(1, loading)
    loading, dispersion = loading * residual, 1e-6 + np.expm1(residual**2)
    intercept, (slopes, eta) = rng.normal(-(loading**2) / 2, 2.5), patients.predictor(rng, 2.5, loading)
    exposure = rng.uniform(0.5, 2, len(eta))
    mean = exposure * outcome.rate * np.exp(intercept + eta) * rng.gamma(1 / dispersion, dispersion, len(eta))
    columns = {"column": rng.poisson(mean.clip(max=1e9)), "exposure": exposure}
    return Drawn(columns, intercept, slopes, loading, np.array([dispersion]))


def _time_to_event(outcome: Any, patients: Patients, loading: float, rng: np.random.Generator) -> Drawn:
    scale = np.sqrt(1 + (abs(outcome.pooled[-1] + 0.4) ** 3 + 4.6) ** (-1 / 3) * loading**2)
    cumulative = np.r_[0, np.exp(-0.4 + scale * (_increasing(rng, outcome.pooled) + 0.4))]
    slopes, eta = patients.predictor(rng, 2.5 * scale, -loading)  # a better trait lowers the hazard
    time = np.interp(rng.exponential(np.exp(-eta)), cumulative, outcome.edges, right=np.inf)
    censoring = np.minimum(rng.uniform(0.3, 2, len(eta)), 1)
    columns = {"time": outcome.follow_up * np.minimum(time, censoring), "event": time < censoring}
    return Drawn(columns, None, slopes, -loading, np.diff(cumulative) / np.diff(outcome.edges))


_DRAW = {
    "continuous": _continuous,
    "binary": _binary,
    "ordinal": _ordinal,
    "count": _count,
    "time_to_event": _time_to_event,
}


def _template(
    types: Mapping[str, tuple[str, ...]], patients: int, rng: np.random.Generator, *, full: bool
) -> tuple[Any, Any]:
    """A trial that fixes what the priors take from data, and which tenth of the outcomes is missing."""
    table = pd.DataFrame(
        {"id": range(patients), "arm": np.arange(patients) % 2, "x": rng.normal(size=patients)}
    )
    table["event"], criteria = 1, {}
    for role, kinds in types.items():
        for kind in kinds:
            name = f"{kind} {role}"
            levels = {"binary": 2, "ordinal": 4, "count": 3}.get(kind)
            y = rng.integers(levels, size=patients) if levels else rng.exponential(size=patients)
            table[name] = np.where(rng.random(patients) < 0.1, np.nan, y)
            keys: dict[str, Any] = {"column": name} | ({"levels": [0, 1, 2, 3]} if kind == "ordinal" else {})
            if kind == "time_to_event":
                keys = {"time": name, "event": "event", "summary": "survival", "horizon": 1, "intervals": 3}
            criteria[name] = {"role": role, "type": kind, "better": "higher"} | keys
    model = {"kind": "latent_trait", "covariates": ["x"], "effect_modifiers": ["x"]}
    if full:
        model |= {"loadings": "full", "anchors": [f"{kinds[0]} {role}" for role, kinds in types.items()]}
    return read_trial(
        Table(table), brjax.Spec.model_validate({"arms": [0, 1], "model": model, "criteria": criteria}), []
    )


def ranks(
    types: Mapping[str, tuple[str, ...]], replicates: int, rng: np.random.Generator, *, full: bool = False
) -> tuple[pd.DataFrame, int]:
    """The truth's rank from 0 to 1 for each quantity, and how many fits did not converge (they stay in)."""
    model, template = _template(types, _PATIENTS, rng, full=full)
    structure, seen, failed = model.structure, template.observations, 0
    outcomes, rows = [model.outcomes[name] for name in model.criteria], list[dict[str, float]]()
    while len(rows) < replicates:
        rho = 2 * rng.beta(2, 2) - 1
        correlation = np.array([[1, rho], [rho, 1]])
        traits, drawn, directions = rng.multivariate_normal([0, 0], correlation, _PATIENTS).T, [], []
        for j, (name, outcome) in enumerate(zip(model.criteria, outcomes, strict=True)):
            free = full and j not in structure.anchors
            loadings = rng.normal(size=2) if free else abs(rng.normal()) * np.eye(2)[structure.traits[j]]
            spread = np.sqrt(loadings @ correlation @ loadings)
            directions.append(loadings / spread)
            patients = Patients(seen.design, directions[j] @ traits)
            drawn.append(_DRAW[name.split()[0]](outcome, patients, spread, rng))
        counts = [
            one.columns["column"][kept]
            for one, kept in zip(drawn, seen.observed, strict=True)
            if "exposure" in one.columns
        ]
        if any(one.max() > _LARGEST_COUNT for one in counts):
            continue
        y = [
            x.encode(one.columns) * kept for x, one, kept in zip(outcomes, drawn, seen.observed, strict=True)
        ]
        observations = replace(
            seen, y=tuple(np.stack(y[group.rows]).astype(float) for group in structure.groups)
        )
        fitted = fitting.fit(structure, observations, rng, Settings(samples=600, max_samples=2400))
        draws, failed = (
            fitted.posterior.draws.spread_over(fitted.posterior.draws.rho.size),
            failed + bool(fitted.failures),
        )
        extras = [member for group in draws.extras for member in group.swapaxes(0, 1)]
        pairs = {"rho": (draws.rho, rho)}
        for j, (name, one) in enumerate(zip(model.criteria, drawn, strict=True)):
            labels = ["slope", "treatment effect", "effect modifier", *outcomes[j].extra_names()]
            own = [*draws.slopes[:, j].T, *extras[j].T]
            for label, x, truth in zip(labels, own, [*one.slopes, *one.extras], strict=True):
                pairs[f"{name}: {label}"] = x, truth
            for k in np.flatnonzero(directions[j]):
                pairs[f"{name}: loading {k + 1}"] = draws.loadings[:, j, k], one.loading * directions[j][k]
            if one.intercept is not None:
                pairs[f"{name}: intercept"] = draws.intercept[:, j], one.intercept
        rows.append({name: (x < truth).mean() for name, (x, truth) in pairs.items()})
    return pd.DataFrame(rows), failed
