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

from brjax.decision.noise import Noise
from brjax.inference.quadrature import Grid, correlate, node_sum, pair_weights, weigh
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
        noise = Noise(rng, len(parameters.rho))
        return cls(structure, parameters, noise.normal(2)[:, 0], noise.uniform(2)[:, 0], grid)

    def __call__(self, block: Observations) -> Float[Array, "draw trait patient"]:
        def draw(i: Array) -> Array:
            inputs = (self.parameters, self.normal, self.uniform)
            return self._draw(block, *materialise(lambda: jax.tree.map(lambda x: x[i], inputs), i))

        return lax.map(draw, jnp.arange(len(self.normal)))

    def _draw(self, block: Observations, parameters: Parameters, normal: Array, uniform: Array) -> Array:
        grid = self.grid
        given = condition(self.structure, parameters, block)
        at = partial(on_nodes, self.structure, parameters, block, given)

        def through(point: Float[Array, "2 #patient"], nodes: Float[np.ndarray, "#2 node"]) -> Array:
            offset = point - grid.spacing * jnp.round(point / grid.spacing)
            return offset[:, None] + nodes[..., None].astype(point.dtype)

        if self.structure.full:
            independent = through(normal[:, None], grid.disc)
            on_disc = at(correlate(independent, given.rho), grid, None)[0]
            node = _choose(jnp.exp(-(independent**2).sum(0) / 2) * on_disc, uniform[0])
            chosen = correlate(independent[:, node, 0], given.rho)
        else:
            z = through(correlate(normal[:, None], given.rho), grid.nodes[None])
            first, second = at(z, grid, 0)[0], at(z, grid, 1)[0]
            # The density is symmetric in the traits, so swapping their nodes transposes it.
            pairs, transposed = (pair_weights(x.astype(grid.dtype), given.rho) for x in (z, z[::-1]))
            a = _choose(first * weigh(transposed, second), uniform[0])
            row = weigh(pairs, (np.arange(len(pairs))[:, None] == a[None]).astype(pairs.dtype))
            chosen = z[:, 0] + grid.spacing * jnp.stack([a, _choose(row * second, uniform[1])])
        return given.mean + given.sd * chosen


def _choose(weights: Float[Array, "node patient"], uniform: Float[Array, ""]) -> Array:
    """For each patient, a node in proportion to its weight."""
    target = uniform * node_sum(weights)
    if len(weights) <= 64:
        below = matmul(np.tri(len(weights), dtype=weights.dtype), weights)
    else:
        below = lax.scan(lambda total, row: (total + row, total + row), jnp.zeros_like(target), weights)[1]
    return node_sum((below[:-1] < target[None]).astype(weights.dtype)).astype(jnp.int32)
