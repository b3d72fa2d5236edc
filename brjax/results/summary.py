"""The content of summary.json."""

from typing import Any

import numpy as np
from jaxtyping import Float

from brjax.decision.kernel import Ranking
from brjax.results.coding import Categorical
from brjax.results.fit import Fit
from brjax.results.model import ROLES
from brjax.results.patients import Scores
from brjax.results.plain import interval

FORMAT = 1


def _by_criterion(fit: Fit, x: Any) -> dict[str, Any]:
    """From the model's order on the first axis to the spec's names and order."""
    return {name: x[fit.model.criteria.index(name)] for name in fit.spec.criteria}


def _intervals(fit: Fit, draws: Float[np.ndarray, "... arm criterion"]) -> dict[str, dict[str, Any]]:
    return _by_criterion(fit, [dict(zip(fit.spec.arms, map(interval, x), strict=True)) for x in draws.T])


def evidence(fit: Fit) -> dict[str, Any]:
    """The keys that describe the fit, whatever the preferences."""
    effects = _intervals(fit, fit.effects)
    for name, counts in _by_criterion(fit, fit.observed.T).items():
        for arm, n in zip(fit.spec.arms, counts, strict=True):
            effects[name][arm]["n"] = int(n)
    reference = fit.spec.arms[0]
    treatment = {
        name: {arm: one for arm, one in arms.items() if arm != reference}
        for name, arms in _intervals(fit, fit.treatment_effects).items()
    }
    return {"effects": effects, "treatment_effects": treatment, "latent_traits": _traits(fit)}


def _traits(fit: Fit) -> dict[str, Any]:
    """Unit-variance traits, and the paper's scale: each anchor's loading is 1 and the variances are free."""
    model, rho = fit.model, np.asarray(fit.parameters.rho)
    loadings = _by_criterion(fit, np.moveaxis(fit.loadings, (2, 3), (0, 1)))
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


def decision(
    fit: Fit,
    values: Float[np.ndarray, "draw arm criterion"],
    weights: Float[np.ndarray, "draw weight criterion"],
    ranking: Ranking,
    confidence_factors: Float[np.ndarray, " arm"],
    outside: Float[np.ndarray, "2 criterion"],
) -> dict[str, Any]:
    """The population's choice. `outside` is the share of its draws, and of patients', beyond the range."""
    arms, (mean, confidence) = fit.spec.arms, fit.spec.preferences

    def by_arm(x: Any) -> dict[str, Any]:
        return dict(zip(arms, x, strict=True))

    ranges = _by_criterion(fit, np.concatenate([fit.ranges, outside]).T)
    keys = ("worst", "best", "population_draws_outside", "patient_draws_outside")
    central = np.asarray(ranking.central_weights)
    return {
        "partial_values": _intervals(fit, values),
        "utility": by_arm(map(interval, np.einsum("dac,dwc->adw", values, weights))),
        "utility_difference": by_arm(
            map(interval, np.einsum("dac,dwc->adw", values - values[:, :1], weights))
        ),
        "rank_acceptability": by_arm(ranking.rank_acceptability),
        "pairwise": by_arm(map(by_arm, ranking.pairwise)),
        "central_weights": by_arm(None if np.isnan(w).any() else _by_criterion(fit, w) for w in central),
        "confidence_factors": by_arm(confidence_factors),
        "ranges": {
            name: dict(zip(keys, x, strict=True)) | {"stated": fit.spec.criteria[name].worst is not None}
            for name, x in ranges.items()
        },
        "weights": {"mean": mean, "confidence": confidence},
    }


def patients(
    fit: Fit, scores: Scores, covariates: Float[np.ndarray, "patient covariate"], *, own_preferences: bool
) -> dict[str, Any]:
    """How the patient-level results are distributed, and who the patients are for whom each arm wins."""
    first = scores.rank_acceptability[..., 0]
    winner = first.argmax(1)

    def distribution(x: np.ndarray, error: float) -> dict[str, float]:
        return interval(x) | {"median": float(np.median(x)), "monte_carlo_error": error}

    errors, difference = scores.population_errors, scores.columns["utility_difference"]
    return {
        "n": len(first),
        "own_preferences": own_preferences,
        "covariates": _describe(fit, covariates),
        "arms": {
            arm: {
                "first_rank": distribution(first[:, k], errors["rank_1"][k]),
                "utility_difference": distribution(difference[:, k], errors["utility_difference"][k]),
                "best_for": int((winner == k).sum()),
                "covariates": _describe(fit, covariates[winner == k]) if (winner == k).any() else None,
            }
            for k, arm in enumerate(scores.arms)
        },
    }


def _describe(fit: Fit, covariates: Float[np.ndarray, "patient covariate"]) -> dict[str, Any]:
    """Mean and SD of the observed values of each numeric covariate; shares of each categorical's levels."""
    edges = np.cumsum([len(covariate.terms) for covariate in fit.model.covariates], dtype=int)
    described: dict[str, Any] = {}
    for covariate, x in zip(fit.model.covariates, np.split(covariates, edges, axis=1), strict=False):
        if isinstance(covariate, Categorical):
            shares = (x + covariate.shares[1:]).round().mean(0)
            described[covariate.name] = {
                "levels": dict(zip(covariate.levels, [max(0, 1 - shares.sum()), *shares], strict=True))
            }
        else:
            seen = covariate.mean + covariate.sd * x[~(x[:, 1:] > 0).any(1), 0]
            described[covariate.name] = {
                "mean": seen.mean() if len(seen) else None,
                "sd": seen.std(ddof=1) if len(seen) > 1 else None,
            }
    return described
