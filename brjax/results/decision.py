"""The population's choice in summary.json."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import entr

from brjax.decision.information import partial_worth, worth
from brjax.decision.polytope import Polytope
from brjax.decision.population import Choice, Problem
from brjax.results.fit import Fit
from brjax.results.labels import by_arm, by_criterion, by_later_arm, intervals
from brjax.results.plain import interval


def ranks(fit: Fit, choice: Choice) -> dict[str, Any]:
    ranking, utility = choice.ranking, choice.utility
    central = np.asarray(ranking.central_weights)
    with np.errstate(invalid="ignore"):
        regret = choice.difference.max(0).mean() - choice.difference.mean(1)
    return {
        "utility": by_arm(fit, map(interval, utility)),
        "utility_difference": by_arm(fit, map(interval, choice.difference)),
        "loss": by_arm(fit, map(_loss, -utility)) if fit.spec.aggregation == "scale_loss" else None,
        "chance_above_margin": by_later_arm(fit, (choice.difference[1:] > fit.spec.margin).mean(1)),
        "expected_regret": by_arm(fit, regret),
        "rank_acceptability": by_arm(fit, ranking.rank_acceptability),
        "pairwise": by_arm(fit, (by_arm(fit, row) for row in ranking.pairwise)),
        "central_weights": by_arm(
            fit, (None if np.isnan(w).any() else by_criterion(fit, w) for w in central)
        ),
        "confidence_factors": by_arm(fit, choice.confidence_factors),
        "entropy": {"choice": _bits(ranking.rank_acceptability[:, 0]), "ranking": _bits(_orders(utility))},
    }


def _loss(loss: Float[np.ndarray, " draw"]) -> dict[str, float]:
    lower, median, upper = np.quantile(loss, [0.025, 0.5, 0.975], method="inverted_cdf")
    return {"median": median, "lower": lower, "upper": upper, "infinite_share": np.isinf(loss).mean()}


def _bits(shares: Any) -> float:
    return entr(shares).sum() / np.log(2)


def _orders(utility: Float[np.ndarray, "arm draw"]) -> Float[np.ndarray, " order"]:
    """The share of draws in each order of the arms that occurs."""
    # An order's code has each arm's rank as a digit. The odd base loses no digit where many arms overflow it.
    code = np.zeros(utility.shape[1], np.uint64)
    for own in utility:
        code = code * np.uint64(len(utility) | 1) + (utility > own).sum(0, np.uint8)
    return np.unique(code, return_counts=True)[1] / len(code)


def values(fit: Fit, problem: Problem, choice: Choice) -> dict[str, Any]:
    """Partial values, and under additive utility each criterion's part in the utility difference."""
    parts = (
        by_later_arm(fit, (interval(w * (one - value[0])) for one in value[1:]))
        for w, value in zip(problem.weights, choice.values, strict=True)
    )
    return {
        "partial_values": intervals(fit, choice.values),
        "contributions": by_criterion(fit, parts) if fit.spec.aggregation == "additive" else None,
    }


def preferences(fit: Fit, problem: Problem, mean: Float[np.ndarray, " criterion"]) -> dict[str, Any]:
    spec, confidence = fit.spec, fit.weights.confidence
    ranges = {
        name: {
            "worst": ends[0],
            "best": ends[1],
            "population_draws_outside": share_outside(x, ends),
            "stated": spec.criteria[name].worst is not None,
        }
        for name, (x, ends) in by_criterion(fit, zip(problem.effects, fit.ranges.T, strict=True)).items()
    }
    weights = {
        "kind": _kind_of_weights(fit),
        "mean": by_criterion(fit, mean),
        "confidence": confidence or None,
        "intervals": by_criterion(fit, map(interval, problem.weights)),
    }
    if spec.weights.ahp:
        weights["ahp"] = {k: x for k, x in spec.weights.ahp.priorities._asdict().items() if k != "weights"}
    return {"aggregation": spec.aggregation, "margin": spec.margin, "ranges": ranges, "weights": weights}


def _kind_of_weights(fit: Fit) -> str:
    if isinstance(fit.weights, Polytope):
        return "constrained"
    if not fit.spec.weights.stated:
        return "none"
    return "fixed" if fit.weights.confidence == np.inf else "dirichlet"


def share_outside(x: np.ndarray, ends: Float[np.ndarray, " 2"]) -> float:
    return (np.count_nonzero(x < ends.min()) + np.count_nonzero(x > ends.max())) / x.size


def information(fit: Fit, problem: Problem, choice: Choice) -> dict[str, Any]:
    def of(learnt: np.ndarray) -> dict[str, float]:
        return partial_worth(choice.difference, learnt, curved=fit.spec.aggregation != "additive")._asdict()

    return {
        "value_of_information": {
            "everything": worth(choice.difference)._asdict(),
            # The first weight follows from the others.
            "weights": of(problem.weights[1:] if len(problem.weights) > 1 else problem.weights),
            "criteria": by_criterion(fit, map(of, choice.values)),
        }
    }
