"""One choice for a whole population, with every draw kept. Double precision; draws are the last axis."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brjax.decision.aggregation import Aggregation
from brjax.decision.kernel import (
    BLOCKS,
    Blocks,
    Ranking,
    Values,
    Weights,
    block_means,
    confidence,
    join,
    summarise,
    utilities,
    window,
)
from brjax.decision.values import ValueFunctions
from brjax.runtime import brief_jit, in_threads, materialise, tile_cells, to_numpy

_LONGEST_RUN = 10_000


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


def runs(draws: int) -> tuple[int, int]:
    """Into how many equal runs the draws go, and of what length. Their product may be a little more.

    One compiled program then serves every run and scenario, and its memory stays in the cache.
    """
    count = -(-draws // _LONGEST_RUN)
    return count, BLOCKS * -(-draws // (count * BLOCKS))


def first_ranks(problem: Problem) -> tuple[Float[np.ndarray, " arm"], Float[np.ndarray, " arm"]]:
    """For a single run: the chance of being best, and the mean utility difference from the first arm."""
    with jax.enable_x64(True), np.errstate(invalid="ignore"):
        blocks = _block_means(problem.value, problem.aggregation, problem.effects, problem.weights)
        ranks, difference = (np.asarray(blocks[name])[0].mean(0) for name in ("ranks", "difference"))
    return ranks[:, 0].clip(max=1), np.r_[0, difference]


def choose(problem: Problem) -> Choice:
    """The number of draws must divide into `runs`."""
    count, size = runs(problem.weights.shape[1])
    every = [np.empty(shape) for shape in (problem.effects.shape, *[problem.effects.shape[1:]] * 2)]

    def inputs(run: int) -> tuple[Any, ...]:
        own = (
            np.ascontiguousarray(x[..., run * size : (run + 1) * size])
            for x in (problem.effects, problem.weights)
        )
        return problem.value, problem.aggregation, *own

    def keep(run: int) -> np.ndarray:
        factors, *parts = to_numpy(_every_draw(*inputs(run), ranking.central_weights))
        for whole, part in zip(every, parts, strict=True):
            whole[..., run * size : (run + 1) * size] = part
        return factors

    def over_runs(work: Callable[[int], Any]) -> list[Any]:
        return [work(0), *in_threads(work, range(1, count))]  # the first compiles

    with jax.enable_x64(True), np.errstate(invalid="ignore"):  # arms that never win, and infinite losses
        blocks = join(over_runs(lambda run: to_numpy(_block_means(*inputs(run)))))
        ranking = jax.tree.map(itemgetter(0), summarise(blocks, np.ones(BLOCKS)))
        return Choice(ranking, np.mean(over_runs(keep), 0), *every)


@brief_jit
def _block_means(value: ValueFunctions, aggregation: Aggregation, effects: Array, weights: Array) -> Blocks:
    def evaluate(index: Array) -> tuple[Values, Weights]:
        x, w = materialise(
            lambda: [window(x, index, -1)[..., None, None] for x in (effects, weights)], index[0]
        )
        return value(x), w

    return block_means(evaluate, effects.shape[-1], tile=tile_cells(), aggregation=aggregation)


@brief_jit
def _every_draw(
    value: ValueFunctions, aggregation: Aggregation, effects: Array, weights: Array, central: Array
) -> tuple[Array, Array, Array, Array]:
    values = jnp.stack(value(effects))
    utility, (leads, *_) = utilities(list(values[..., None, None]), weights[..., None, None], aggregation)
    # Two infinite losses tie.
    differences = jnp.concatenate([jnp.zeros_like(leads[:1]), jnp.where(jnp.isnan(leads), 0, leads)])
    return confidence(list(values), central, aggregation), values, utility[..., 0, 0], differences[..., 0, 0]
