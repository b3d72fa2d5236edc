"""The choice for the population, from any fit: ranks, contributions, sensitivity and what to learn next."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from brjax.decision.aggregation import AGGREGATIONS
from brjax.decision.pairing import evenly, pair
from brjax.decision.population import Choice, Problem, choose, runs
from brjax.decision.tipping import Point
from brjax.results import decision, effects, sensitivity
from brjax.results.fit import Fit, LatentFit
from brjax.runtime import in_threads

FORMAT = 1


def problem_of(fit: Fit) -> Problem:
    """Posterior draws are reused in runs, so that a block of draws is a stretch of one chain."""
    spec, draws = fit.spec, fit.effects.reshape(-1, *fit.effects.shape[2:]).T
    total, wanted = draws.shape[-1], math.prod(runs(spec.draws))
    if total != wanted:
        used = pair(spec.draws, total)[0]
        draws = draws.take(evenly(used, total)[evenly(wanted, used)], -1)
    return Problem(
        np.ascontiguousarray(draws),
        fit.weights.sample(spec.rng("population weights"), draws.shape[-1]),
        spec.value_functions(fit.criteria, fit.ranges),
        AGGREGATIONS[spec.aggregation],
    )


def decide(fit: Fit) -> tuple[dict[str, Any], Choice]:
    """The keys of summary.json that need only the fit, and the draws behind them."""
    spec, problem = fit.spec, problem_of(fit)
    choice = choose(problem)
    mean = fit.weights.mean if fit.weights.confidence else problem.weights.mean(1)
    point = Point(choice.values.mean(-1), mean, problem.aggregation)
    scenarios, *parts, tipping = _side_by_side(
        [
            sensitivity.other_assumptions(fit, problem, point),
            partial(effects.summarise, fit),
            partial(decision.preferences, fit, problem, mean),
            partial(decision.values, fit, problem, choice),
            partial(decision.ranks, fit, choice),
            partial(decision.information, fit, problem, choice),
            partial(sensitivity.tipping_points, fit, problem, point),
        ]
    )
    content = {
        "format": FORMAT,
        "title": spec.title,
        "model": spec.model.kind,
        "arms": spec.arms,
        "converged": fit.converged,
        "draws": problem.weights.shape[1],
        **{key: value for part in parts for key, value in part.items()},
        "sensitivity": tipping | scenarios,
        "diagnostics": _diagnostics(fit, choice),
    }
    return content, choice


def _side_by_side(tree: Any) -> Any:
    """The tree with each function replaced by its result. Dictionaries keep their order."""
    functions: list[Callable[[], Any]] = jax.tree.leaves(tree)
    results = dict(zip(functions, in_threads(lambda function: function(), functions), strict=True))

    def fill(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: fill(value) for key, value in node.items()}
        return [fill(value) for value in node] if isinstance(node, list) else node and results[node]

    return fill(tree)


def _diagnostics(fit: Fit, choice: Choice) -> dict[str, Any]:
    sampler = fit.diagnostics
    content = {
        "converged": fit.converged,
        "max_rhat": sampler and sampler.max_rhat,
        "min_ess": sampler and sampler.min_ess,
        "divergences": sampler.divergences if sampler else 0,
        "monte_carlo_error": choice.ranking.rank_acceptability_error.max(),
    }
    if sampler:
        content |= {"chains": fit.spec.model.chains, "samples": sampler.draws // fit.spec.model.chains}
    if isinstance(fit, LatentFit):
        content |= {"quadrature_nodes": len(fit.grid.nodes), "quadrature_error": fit.quadrature_error}
        content |= {} if fit.pareto_k is None else {"pareto_k": fit.pareto_k}
    return content
