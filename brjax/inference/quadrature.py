"""Evenly spaced quadrature for Gaussian latent variables, and a fast product of logistic terms on it."""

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


def _odds_against(offset: Array, sign: Array, shift: Array) -> Float[Array, "node term patient"]:
    """exp(-sign (offset + shift)), with one exponential for each patient and each node, not each pair."""
    patient = jnp.where(sign == 0, 0, jnp.exp(-sign * offset))
    return patient[None] * jnp.where(sign[None] > 0, jnp.exp(-shift)[..., None], jnp.exp(shift)[..., None])


@jax.custom_vjp
def logistic_product(
    offset: Float[Array, "term patient"], sign: Float[Array, "term patient"], shift: Float[Array, "node term"]
) -> Float[Array, "node patient"]:
    """The product over terms of sigmoid(sign * (offset + shift)). A term whose sign is 0 is left out."""
    odds = _odds_against(offset, sign, shift)
    denominator = 1 + odds[:, 0]
    for term in range(1, len(offset)):
        denominator *= 1 + odds[:, term]
    return 1 / denominator


def _forward(offset: Array, sign: Array, shift: Array) -> tuple[Array, tuple[Array, ...]]:
    product = logistic_product(offset, sign, shift)
    return product, (offset, sign, shift, product)


def _backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, None, Array]:
    """Each term's score, averaged over the posterior of the node."""
    offset, sign, shift, product = saved
    score = (cotangent * product)[:, None] * sign[None] * (1 - 1 / (1 + _odds_against(offset, sign, shift)))
    by_node = matmul(score.reshape(shift.size, -1), jnp.ones(score.shape[-1], score.dtype))
    return node_sum(score), None, by_node.reshape(shift.shape)


logistic_product.defvjp(_forward, _backward)
