"""The latent trait model's own keys in summary.json."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from brjax.results.coding import Categorical, Covariate
from brjax.results.fit import LatentFit
from brjax.results.labels import by_arm, by_criterion, intervals
from brjax.results.model import ROLES
from brjax.results.patients import Scores
from brjax.results.plain import interval
from brjax.results.subgroups import leaders


def parameters(fit: LatentFit) -> dict[str, Any]:
    treatment = {
        name: dict(list(arms.items())[1:]) for name, arms in intervals(fit, fit.treatment_effects.T).items()
    }
    return {"treatment_effects": treatment, "latent_traits": _traits(fit)}


def _traits(fit: LatentFit) -> dict[str, Any]:
    """Unit-variance traits, and the paper's scale: each anchor's loading is 1 and the variances are free."""
    model, rho = fit.model, np.asarray(fit.parameters.rho)
    loadings = by_criterion(fit, np.moveaxis(fit.loadings, (2, 3), (0, 1)))
    anchor = {
        role: loadings[model.anchors[role]][ROLES.index(role)] for role in ROLES if role in model.anchors
    }

    def on_scale(unit: dict[str, Any]) -> dict[str, Any]:
        return {
            name: {r: interval(x / unit[r]) for r, x in zip(ROLES, own, strict=True) if x.any()}
            for name, own in loadings.items()
        }

    both = len(anchor) == 2
    return {
        "rho": interval(rho) if both else None,
        "loadings": on_scale(dict.fromkeys(ROLES, 1)),
        "paper_scale": {
            "anchors": model.anchors,
            "trait_sd": {role: interval(np.abs(x)) for role, x in anchor.items()},
            "rho": interval(rho * np.sign(anchor["benefit"] * anchor["risk"])) if both else None,
            "loadings": on_scale(anchor),
        },
    }


def patients(
    fit: LatentFit,
    scores: Scores,
    covariates: Float[np.ndarray, "patient covariate"],
    *,
    own_preferences: bool,
) -> dict[str, Any]:
    """How the patient-level results are distributed, and who the patients are for whom each arm wins."""
    first = scores.rank_acceptability[..., 0]
    leads = leaders(first, scores.columns["utility_difference"])
    tied = leads.sum(1) > 1
    wins = (leads & ~tied[:, None]).T

    def distribution(x: np.ndarray, error: float) -> dict[str, float]:
        return interval(x) | {"median": float(np.median(x)), "monte_carlo_error": error}

    errors, difference = scores.totals.errors[:, 0], scores.columns["utility_difference"]
    return {
        "n": len(first),
        "tied": int(tied.sum()),
        "own_preferences": own_preferences,
        "covariates": _describe(fit, covariates),
        "subgroups": [
            {
                "covariate": name,
                "level": level,
                "n": rows.sum(),
                "first_rank": by_arm(fit, first[rows].mean(0, float)),
            }
            for name, level, rows in _subgroups(fit, covariates)
            if rows.any()
        ],
        "arms": {
            arm: {
                "first_rank": distribution(first[:, k], errors[0, k]),
                "utility_difference": distribution(difference[:, k], errors[1, k]),
                "best_for": int(wins[k].sum()),
                "covariates": _describe(fit, covariates[wins[k]]) if wins[k].any() else None,
            }
            for k, arm in enumerate(scores.arms)
        },
    }


def _decoded(
    fit: LatentFit, covariates: Float[np.ndarray, "patient covariate"]
) -> Iterator[tuple[Covariate, np.ndarray]]:
    edges = np.cumsum([len(covariate.terms) for covariate in fit.model.covariates], dtype=int)
    for covariate, x in zip(fit.model.covariates, np.split(covariates, edges, axis=1), strict=False):
        yield covariate, covariate.decode(x)


def _subgroups(
    fit: LatentFit, covariates: Float[np.ndarray, "patient covariate"]
) -> Iterator[tuple[str, str, np.ndarray]]:
    for covariate, x in _decoded(fit, covariates):
        if isinstance(covariate, Categorical):
            yield from ((covariate.name, level, x == k) for k, level in enumerate(covariate.levels))
            continue
        third = np.searchsorted(np.nanquantile(x, [1 / 3, 2 / 3], method="inverted_cdf"), x)
        for k in range(3):
            if (rows := (third == k) & ~np.isnan(x)).any():
                ends = dict.fromkeys(f"{round(end, 9):z.4g}" for end in (x[rows].min(), x[rows].max()))
                yield covariate.name, " to ".join(ends), rows
        yield covariate.name, "", np.isnan(x)


def _describe(fit: LatentFit, covariates: Float[np.ndarray, "patient covariate"]) -> dict[str, Any]:
    """Mean and SD of the observed values of each numeric covariate; shares of each categorical's levels."""
    described: dict[str, Any] = {}
    for covariate, x in _decoded(fit, covariates):
        if isinstance(covariate, Categorical):
            shares = np.bincount(x, minlength=len(covariate.levels)) / len(x)
            described[covariate.name] = {"levels": dict(zip(covariate.levels, shares, strict=True))}
        else:
            seen = x[~np.isnan(x)]
            described[covariate.name] = {
                "mean": seen.mean() if len(seen) else None,
                "sd": seen.std(ddof=1) if len(seen) > 1 else None,
            }
    return described
