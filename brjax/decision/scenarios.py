"""The same problem under other assumptions."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float

from brjax.decision.pairing import evenly
from brjax.decision.population import Problem, runs
from brjax.decision.values import ValueFunctions
from brjax.decision.weights import Dirichlet


def thinned(problem: Problem) -> Problem:
    """One run's worth of the draws."""
    kept = evenly(runs(total := problem.weights.shape[1])[1], total)
    return replace(problem, effects=problem.effects.take(kept, -1), weights=problem.weights.take(kept, -1))


def with_weights(problem: Problem, weights: Dirichlet, rng: np.random.Generator) -> Problem:
    return replace(problem, weights=weights.sample(rng, problem.weights.shape[1]))


def with_range(problem: Problem, criterion: int, factor: float) -> Problem:
    """One range stretched away from its end that is nearer to zero, at the same weights."""
    ends = np.stack([problem.value.worst, problem.value.best])
    fixed = min(ends[:, criterion], key=abs)
    ends[:, criterion] = fixed + factor * (ends[:, criterion] - fixed)
    return replace(problem, value=ValueFunctions(ends[0], ends[1], problem.value.shapes))


def with_missing(
    problem: Problem,
    missing: Float[np.ndarray, "criterion arm"],
    extremes: Float[np.ndarray, "2 criterion"],
    best: Bool[np.ndarray, " arm"],
) -> Problem:
    """The share `missing` of each arm has the best of the `extremes`, or else the worst."""
    extreme = extremes[best.astype(int)].T[..., None]
    # An arm that is already beyond the extreme must not be pulled back to it.
    towards = np.sign(extremes[1] - extremes[0])[:, None, None] * np.where(best, 1, -1)[:, None]
    shift = towards * np.maximum(towards * (extreme - problem.effects), 0)
    return replace(problem, effects=problem.effects + missing[..., None] * shift)
