"""One choice for a whole population, with every draw kept. Double precision; draws are the last axis."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brjax.decision.aggregation import Aggregation
from brjax.decision.kernel import Ranking, Values, Weights, rank, utilities, window
from brjax.decision.values import ValueFunctions
from brjax.runtime import materialise, single_core_jit, tile_cells, to_numpy


@dataclass(frozen=True, eq=False)
class Problem:
    """Draws of the criteria on their own scales, each paired with a draw of the weights."""

    effects: Float[np.ndarray, "criterion arm draw"]
    weights: Float[np.ndarray, "criterion draw"]
    value: ValueFunctions
    aggregation: Aggregation


class Choice(NamedTuple):
    ranking: Ranking
    confidence_factors: Float[np.ndarray, " arm"]
    values: Float[np.ndarray, "criterion arm draw"]
    utility: Float[np.ndarray, "arm draw"]
    difference: Float[np.ndarray, "arm draw"]
    """In utility, from the first arm."""


def rank_only(problem: Problem) -> Ranking:
    with jax.enable_x64(True):
        return to_numpy(_rank(problem.value, problem.aggregation, problem.effects, problem.weights))


def choose(problem: Problem) -> Choice:
    with jax.enable_x64(True):
        shared = (problem.value, problem.aggregation, jax.device_put(problem.effects))
        ranking = to_numpy(_rank(*shared, problem.weights))

        def confidence(arm: int, central: np.ndarray) -> float:
            if np.isnan(central).any():
                return np.nan
            fixed = np.broadcast_to(central[:, None], problem.weights.shape)
            return np.asarray(_rank(*shared, fixed).rank_acceptability)[arm, 0]

        factors = np.array([confidence(*one) for one in enumerate(np.asarray(ranking.central_weights))])
        return Choice(ranking, factors, *to_numpy(_every_draw(*shared, problem.weights)))


def _tile(value: ValueFunctions, effects: Array, weights: Array) -> tuple[Values, Weights]:
    return value(effects[..., None, None]), weights[..., None, None]


@single_core_jit
def _rank(value: ValueFunctions, aggregation: Aggregation, effects: Array, weights: Array) -> Ranking:
    def evaluate(index: Array) -> tuple[Values, Weights]:
        return _tile(
            value, *materialise(lambda: [window(x, index, -1) for x in (effects, weights)], index[0])
        )

    ranking = rank(evaluate, effects.shape[-1], tile=tile_cells() // 2, aggregation=aggregation)
    return jax.tree.map(lambda x: x[0], ranking)


@single_core_jit
def _every_draw(value: ValueFunctions, aggregation: Aggregation, effects: Array, weights: Array) -> Any:
    values, weights = _tile(value, effects, weights)
    utility, (leads, *_) = utilities(values, weights, aggregation)
    # Two infinite losses tie.
    differences = jnp.concatenate([jnp.zeros_like(leads[:1]), jnp.where(jnp.isnan(leads), 0, leads)])
    return tuple(x[..., 0, 0] for x in (jnp.stack(values), utility, differences))
