"""Evenly spaced quadrature for Gaussian latent variables, and a fast product of logistic terms on it."""

from functools import partial, reduce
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


def correlate(z: Float[Array, "2 ..."], rho: Float[Array, ""]) -> Float[Array, "2 ..."]:
    """From independent standard normal pairs to pairs with correlation `rho`."""
    return jnp.stack([z[0], rho * z[0] + jnp.sqrt(jnp.maximum(1 - rho**2, 1e-12)) * z[1]])


def pair_weights(z: Float[Array, "2 node"], rho: Float[Array, ""]) -> Float[Array, "node node"]:
    """The standard bivariate normal density on every pair of nodes."""
    first, second = z[0][:, None], z[1][None]
    return normalised(-(first**2 + (second - rho * first) ** 2 / jnp.maximum(1 - rho**2, 1e-12)) / 2)


@jax.custom_vjp
def double_sum(
    first: Float[Array, "node patient"], second: Float[Array, "node patient"], z: Array, rho: Array
) -> Float[Array, " patient"]:
    """F1' W F2, where W is `pair_weights`. The nodes `z` are constants."""
    return _sum_forward(first, second, z, rho)[0]


def _sum_forward(first: Array, second: Array, z: Array, rho: Array) -> tuple[Array, tuple[Array, ...]]:
    inner = matmul(pair_weights(z, rho).astype(first.dtype), second)
    return node_sum(first * inner), (first, second, z, rho, inner)


def _sum_backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array, None, Array]:
    """Through rho, not through all of W: that would need products along the patient axis, which are slow."""
    first, second, z, rho, inner = saved
    both = jax.jvp(partial(pair_weights, z[::-1]), (rho,), (jnp.ones_like(rho),))
    outer, slope = (matmul(w.astype(first.dtype), first) for w in both)
    by_rho = matmul(node_sum(second * slope), cotangent)
    return cotangent[None] * inner, cotangent[None] * outer, None, by_rho.astype(rho.dtype)


double_sum.defvjp(_sum_forward, _sum_backward)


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


def _product_forward(offset: Array, sign: Array, shift: Array) -> tuple[Array, tuple[Array, ...]]:
    product = logistic_product(offset, sign, shift)
    return product, (offset, sign, shift, product)


def _product_backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, None, Array]:
    """Each term's score, averaged over the posterior of the node."""
    offset, sign, shift, product = saved
    posterior = cotangent * product
    scores = [posterior - posterior / inverse for inverse in _inverse_sigmoids(offset, sign, shift)]
    by_node = [matmul(score, own) for score, own in zip(scores, sign, strict=True)]
    return sign * jnp.stack([node_sum(score) for score in scores]), None, jnp.stack(by_node)


logistic_product.defvjp(_product_forward, _product_backward)
