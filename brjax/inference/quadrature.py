"""Evenly spaced quadrature for Gaussian latent variables, and a fast product of logistic terms on it."""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brjax.runtime import matmul


class Grid(NamedTuple):
    """Nodes `spacing` SDs apart, out to `span` SDs each way, and the precision of the sums over them.

    For a smooth integrand the trapezoid rule converges exponentially in 1 / spacing.
    """

    spacing: float = 0.5
    span: float = 5.0
    dtype: str = "float32"

    @property
    def nodes(self) -> Float[np.ndarray, " node"]:
        return np.linspace(-self.span, self.span, round(2 * self.span / self.spacing) + 1)

    @property
    def disc(self) -> Float[np.ndarray, "2 node"]:
        """The nodes of the square grid that lie within `span` of its centre."""
        square = np.stack(np.meshgrid(self.nodes, self.nodes, indexing="ij")).reshape(2, -1)
        return square[:, np.hypot(*square) <= self.span + self.spacing / 2]

    def finer(self) -> "Grid":
        return Grid(self.spacing / 2, self.span + 1, "float64")


def normalised(log_weights: Array) -> Array:
    """Weights that sum to 1, so that a density narrower than the grid still integrates to 1."""
    weights = jnp.exp(log_weights)
    return weights / weights.sum()


def node_sum(x: Float[Array, "node ..."]) -> Array:
    """`x.sum(0)` as a matrix-vector product, which XLA's CPU compiler vectorises."""
    return matmul(jnp.ones(len(x), x.dtype), x.reshape(len(x), -1)).reshape(x.shape[1:])


def _inverse_sigmoids(offset: Array, sign: Array, shift: Array) -> list[Float[Array, "node patient"]]:
    """1 + exp(-sign (offset + shift)), with an exponential for each patient and each node, not each pair."""
    patient, down, up = jnp.where(sign == 0, 0, jnp.exp(-sign * offset)), jnp.exp(-shift), jnp.exp(shift)
    return [
        1 + patient[t, None] * jnp.where(sign[t, None] > 0, down[t, :, None], up[t, :, None])
        for t in range(len(offset))
    ]


@jax.custom_vjp
def logistic_product(
    offset: Float[Array, "term patient"], sign: Float[Array, "term patient"], shift: Float[Array, "term node"]
) -> Float[Array, "node patient"]:
    """The product over terms of sigmoid(sign * (offset + shift)). A term whose sign is 0 is left out."""
    return 1 / reduce(jnp.multiply, _inverse_sigmoids(offset, sign, shift))


def _forward(offset: Array, sign: Array, shift: Array) -> tuple[Array, tuple[Array, ...]]:
    product = logistic_product(offset, sign, shift)
    return product, (offset, sign, shift, product)


def _backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, None, Array]:
    """Each term's score, averaged over the posterior of the node."""
    offset, sign, shift, product = saved
    posterior = cotangent * product
    scores = [posterior - posterior / inverse for inverse in _inverse_sigmoids(offset, sign, shift)]
    by_node = [matmul(score, own) for score, own in zip(scores, sign, strict=True)]
    return sign * jnp.stack([node_sum(score) for score in scores]), None, jnp.stack(by_node)


logistic_product.defvjp(_forward, _backward)
