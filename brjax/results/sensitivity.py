"""The sensitivity analyses in summary.json."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from brjax.decision import scenarios
from brjax.decision.population import Problem, first_ranks
from brjax.decision.tipping import Point
from brjax.decision.weights import Dirichlet
from brjax.results.fit import Fit
from brjax.results.labels import by_arm, by_criterion

CONFIDENCES = (1, 3, 10, 30, 100)
RANGE_FACTORS = {"halved": 0.5, "doubled": 2.0}


def tipping_points(fit: Fit, problem: Problem, point: Point) -> dict[str, Any]:
    arms, criteria = fit.spec.arms, range(len(fit.criteria))

    def along_weight(j: int) -> dict[str, Any]:
        stretches = point.along_weight(j)
        below, above = point.tipping_weights(j, stretches)
        return {
            "weight": point.weights[j],
            "below": {"weight": below.stop, "winner": arms[below.winner]} if below else None,
            "above": {"weight": above.start, "winner": arms[above.winner]} if above else None,
            "winners": [{"from": one.start, "to": one.stop, "arm": arms[one.winner]} for one in stretches],
        }

    def along_effect(j: int) -> dict[str, Any] | None:
        (worst, best), stretches = fit.ranges[:, j], point.along_effect(j, problem.value.shapes[j])
        lost = [one for one in stretches if one.winner != point.winner]
        if not lost:
            return None
        return {"effect": worst + lost[-1].stop * (best - worst), "winner": arms[lost[-1].winner]}

    def smallest_change() -> dict[str, Any] | None:
        if (change := point.nearest_change()) is None:
            return None
        rival, weights = change
        distance = np.linalg.norm(weights - point.weights)
        return {"winner": arms[rival], "weights": by_criterion(fit, weights), "distance": distance}

    return {
        "winner": arms[point.winner],
        "one_weight": by_criterion(fit, map(along_weight, criteria)),
        "smallest_change": smallest_change(),
        "one_effect": by_criterion(fit, map(along_effect, criteria)),
    }


def other_assumptions(fit: Fit, whole: Problem, point: Point) -> dict[str, Any]:
    """A tree whose leaves are functions, so that the caller can run them side by side."""
    problem, count = scenarios.thinned(whole), len(fit.criteria)

    def case(change: Callable[..., Problem], *arguments: Any) -> Callable[[], dict[str, Any]]:
        return lambda: _outcome(fit, change(problem, *arguments))

    def weighted(mean: np.ndarray, confidence: float) -> Callable[[], dict[str, Any]]:
        return case(scenarios.with_weights, Dirichlet(mean, confidence), fit.spec.rng("sensitivity"))

    leader = np.arange(len(fit.spec.arms)) == point.winner
    share = np.nan_to_num(fit.missing / (fit.missing + fit.observed)).T
    missing = partial(case, scenarios.with_missing, share, _extremes(fit))
    return {
        "as_specified": case(lambda same: same),
        "equal_weights": weighted(np.full(count, 1 / count), np.inf),
        "confidence": {str(c): weighted(point.weights, c) for c in CONFIDENCES}
        | {"fixed": weighted(point.weights, np.inf)},
        "ranges": by_criterion(
            fit,
            (
                {name: case(scenarios.with_range, j, x) for name, x in RANGE_FACTORS.items()}
                for j in range(count)
            ),
        ),
        "missing": {
            "best": missing(np.ones_like(leader)),
            "worst": missing(np.zeros_like(leader)),
            "against_winner": missing(~leader),
        }
        if share.any()
        else None,
    }


def _extremes(fit: Fit) -> np.ndarray:
    """The worst and best that an outcome can be; on an unbounded scale, the end of the range."""
    criteria = [fit.spec.criteria[name] for name in fit.criteria]
    limits = np.array([one.limits[:: 1 if one.higher_is_better else -1] for one in criteria], float).T
    return np.where(np.isfinite(limits), limits, fit.ranges)


def _outcome(fit: Fit, problem: Problem) -> dict[str, Any]:
    first, difference = first_ranks(problem)
    return {"first_rank": by_arm(fit, first), "utility_difference": by_arm(fit, difference)}
