"""Drawing patients' traits given their outcomes, one draw for each posterior draw.

The quadrature grid is shifted to pass through a draw from the traits' Gaussian part, and a node is chosen
in proportion to its posterior weight. The draws are therefore continuous, and exact as far as the
quadrature is.
"""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from brjax.decision import noise
from brjax.inference.quadrature import Grid, correlate, node_sum, pair_weights
from brjax.latent.likelihood import condition, on_nodes
from brjax.latent.structure import Observations, Parameters, Structure
from brjax.runtime import Held, materialise, matmul


class TraitSampler(eqx.Module):
    structure: Structure
    parameters: Parameters
    normal: Float[Held, "draw trait"]
    uniform: Float[Held, "draw trait"]
    grid: Grid = eqx.field(static=True)

    @classmethod
    def of(
        cls, structure: Structure, parameters: Parameters, grid: Grid, rng: np.random.Generator
    ) -> "TraitSampler":
        draws = len(parameters.rho)
        return cls(
            structure,
            parameters,
            noise.normal(rng, draws, 1, 2)[:, 0],
            noise.uniform(rng, draws, 1, 2)[:, 0],
            grid,
        )

    def __call__(self, block: Observations) -> Float[Array, "draw trait patient"]:
        def draw(i: Array) -> Array:
            inputs = (self.parameters, self.normal, self.uniform)
            return self._draw(block, *materialise(lambda: jax.tree.map(lambda x: x[i], inputs), i))

        return lax.map(draw, jnp.arange(len(self.normal)))

    def _draw(self, block: Observations, parameters: Parameters, normal: Array, uniform: Array) -> Array:
        grid = self.grid
        given = condition(self.structure, parameters, block)
        at = partial(on_nodes, self.structure, parameters, block, given)

        def through(point: Array, nodes: np.ndarray) -> Array:
            return (point - grid.spacing * jnp.round(point / grid.spacing))[:, None] + nodes.astype(
                point.dtype
            )

        if self.structure.full:
            independent = through(normal, grid.disc)
            z = correlate(independent, given.rho)
            weights = jnp.exp(-(independent**2).sum(0) / 2)[:, None] * at(z, grid, None)[0]
            chosen = z[:, _choose(weights, uniform[0])]
        else:
            z = through(correlate(normal, given.rho), grid.nodes[None])
            first, second, pairs = at(z, grid, 0)[0], at(z, grid, 1)[0], pair_weights(z, given.rho)
            a = _choose(first * matmul(pairs, second), uniform[0])
            row = matmul(pairs.T, (np.arange(len(pairs))[:, None] == a[None]).astype(pairs.dtype))
            chosen = z[:, :1] + grid.spacing * jnp.stack([a, _choose(row * second, uniform[1])])
        return given.mean + given.sd[:, None] * chosen


def _choose(weights: Float[Array, "node patient"], uniform: Float[Array, ""]) -> Array:
    """For each patient, a node in proportion to its weight."""
    target = uniform * node_sum(weights)
    if len(weights) <= 64:
        below = matmul(np.tri(len(weights), dtype=weights.dtype), weights)
    else:
        below = lax.scan(lambda total, row: (total + row, total + row), jnp.zeros_like(target), weights)[1]
    return node_sum((below[:-1] < target[None]).astype(weights.dtype)).astype(jnp.int32)
