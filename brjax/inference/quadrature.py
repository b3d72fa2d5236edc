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


def normalised(log_weights: Float[Array, "node ..."]) -> Array:
    """Weights that sum to 1, so that a density narrower than the grid still integrates to 1."""
    weights = jnp.exp(log_weights)
    return weights * (1 / node_sum(weights))[None]


def node_sum(x: Float[Array, "node ..."]) -> Array:
    """`x.sum(0)` as a matrix-vector product, which XLA's CPU compiler vectorises."""
    return matmul(jnp.ones(len(x), x.dtype), x.reshape(len(x), -1)).reshape(x.shape[1:])


def correlate(z: Float[Array, "2 ... #patient"], rho: Float[Array, " #patient"]) -> Float[Array, "2 ..."]:
    """From independent standard normal pairs to pairs with correlation `rho`."""
    rho = rho.reshape(*[1] * (z.ndim - 2), -1)
    second = rho * z[0] + jnp.sqrt(jnp.maximum(1 - rho**2, 1e-12)) * z[1]
    return jnp.stack([jnp.broadcast_to(z[0], second.shape), second])


def pair_weights(
    z: Float[Array, "2 node #patient"], rho: Float[Array, " #patient"]
) -> Float[Array, "node node #patient"]:
    """The standard bivariate normal density on every pair of nodes, in the precision of `z`."""
    first, second = z[0][:, None], z[1][None]
    slope, precision = (x.astype(z.dtype)[None, None] for x in (rho, 1 / jnp.maximum(1 - rho**2, 1e-12)))
    log_weights = -(first**2 + (second - slope * first) ** 2 * precision) / 2
    return normalised(log_weights.reshape(-1, log_weights.shape[-1])).reshape(log_weights.shape)


def weigh(weights: Float[Array, "a b #patient"], x: Float[Array, "a patient"]) -> Float[Array, "b patient"]:
    """The sum over `a`: one matrix product where the patients share their weights."""
    if weights.shape[-1] == 1:
        return matmul(weights[..., 0].T, x)
    return reduce(jnp.add, (own * row[None] for own, row in zip(weights, x, strict=True)))


def _as_shared(x: Float[Array, "... patient"], scale: Float[Array, " patient"], like: Array) -> Array:
    """The cotangent `x * scale`, summed over the patients if they share `like`."""
    return matmul(x, scale)[..., None] if like.shape[-1] == 1 else x * scale.reshape(*[1] * (x.ndim - 1), -1)


@jax.custom_vjp
def double_sum(
    first: Float[Array, "node patient"], second: Float[Array, "node patient"], z: Array, rho: Array
) -> Float[Array, " patient"]:
    """F1' W F2, where W is `pair_weights`. The nodes `z` are constants, the same for both traits."""
    return _sum_forward(first, second, z, rho)[0]


def _sum_forward(first: Array, second: Array, z: Array, rho: Array) -> tuple[Array, tuple[Array, ...]]:
    weights, slope = jax.jvp(partial(pair_weights, z), (rho,), (jnp.ones_like(rho),))
    inner = weigh(weights, second)
    return node_sum(first * inner), (first, second, weights, slope, rho, inner)


def _sum_backward(saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array, None, Array]:
    """Through rho, not through all of W: that would need products along the patient axis, which are slow."""
    first, second, weights, slope, rho, inner = saved
    by_rho = _as_shared(node_sum(second * weigh(slope, first)), cotangent, rho)
    return cotangent[None] * inner, cotangent[None] * weigh(weights, first), None, by_rho.astype(rho.dtype)


double_sum.defvjp(_sum_forward, _sum_backward)


def _inverse_sigmoids(offset: Array, sign: Array, shift: Array) -> list[Float[Array, "node patient"]]:
    """1 + exp(-sign (offset + shift)), with an exponential for each patient and each node, not each pair."""
    patient, up = jnp.where(sign == 0, 0, jnp.exp(-sign * offset)), jnp.exp(shift)
    down = 1 / up
    return [1 + patient[t, None] * jnp.where(sign[t, None] > 0, down[t], up[t]) for t in range(len(offset))]


@jax.custom_vjp
def logistic_product(
    offset: Float[Array, "term patient"],
    sign: Float[Array, "term patient"],
    shift: Float[Array, "term node #patient"],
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
    scores = [posterior / inverse for inverse in _inverse_sigmoids(offset, -sign, shift)]
    by_node = [_as_shared(score, own, shift) for score, own in zip(scores, sign, strict=True)]
    return sign * jnp.stack([node_sum(score) for score in scores]), None, jnp.stack(by_node)


logistic_product.defvjp(_product_forward, _product_backward)
