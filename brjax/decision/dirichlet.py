"""Dirichlet weights for any mean and confidence from one set of base noise, with no rejection step.

Gamma(a) = Gamma(a + 1) U^(1/a), and with d = a + 2/3 and c = (9 d)^(-1/2) the Gamma(a + 1) quantile at
the normal score z is d (1 + c z + c^2 q(c, z))^3, where q is smooth (Wilson and Hilferty's
approximation is q = 0). A quadratic in c, with coefficients for each z, stands in for q.
"""

from functools import cache, reduce

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.special import gammainccinv, gammaincinv, ndtr

from brjax.decision.kernel import Weights, window
from brjax.decision.noise import Noise
from brjax.runtime import Held, at_least, materialise

_SCORES = np.linspace(-7.1, 7.1, 2841)

# The smallest positive weight is exp(-60) of the largest: times any float32 difference in partial
# values it is still above zero, so a criterion with a positive mean weight always breaks a tie.
LOG_FLOOR = -60.0


@cache
def _correction() -> Float[np.ndarray, "power score"]:
    """The coefficients of q, exact at three values of c that keep the CDF's error below 2e-4."""
    c = np.array([0.1325, 0.291, 0.394])[:, None]
    d = 1 / (9 * c**2)
    tail = ndtr(-np.abs(_SCORES))
    quantile = np.where(_SCORES < 0, gammaincinv(d + 1 / 3, tail), gammainccinv(d + 1 / 3, tail))
    q = (np.cbrt(quantile / d) - 1 - c * _SCORES) / c**2
    return np.linalg.solve(np.vander(c[:, 0], increasing=True), q)


class Concentration(eqx.Module):
    """What the sampler needs of Dirichlet(confidence * mean), worked out once for each patient."""

    c: Float[Array, "criterion *patient"]
    scale: Float[Array, "criterion *patient"]
    inverse: Float[Array, "criterion *patient"]

    @classmethod
    def of(
        cls, mean: Float[ArrayLike, "criterion *patient"], confidence: Float[ArrayLike, "*patient"]
    ) -> "Concentration":
        """`mean` is relative. An infinite `confidence` fixes the weights at it."""
        mean = jnp.asarray(mean)
        mean = mean / mean.sum(0, keepdims=True)
        # Below a confidence of 1e-6 all the weight is on one criterion anyway, and float32 would overflow.
        spread = jnp.minimum(1 / jnp.asarray(confidence, mean.dtype)[None], 1e6)
        positive = mean > 0
        scale = jnp.where(positive, mean + 2 / 3 * spread, 1)  # d / confidence
        return cls(
            c=jnp.sqrt(spread) / (3 * jnp.sqrt(scale)),
            scale=jnp.where(positive, scale, 0) / (1 + spread),
            inverse=jnp.where(positive, spread / jnp.maximum(mean, 1e-15), 1e35),
        )


class DirichletSampler(eqx.Module):
    """Base noise that turns any mean and confidence into Dirichlet weights.

    The map is deterministic, so patients who share a sampler get weights that depend only on their own
    preferences, and it is differentiable in them.
    """

    coefficients: Float[Held, "draw weight power criterion"]
    log_uniform: Float[Held, "draw weight criterion"]

    @classmethod
    def draw(
        cls, rng: np.random.Generator, *, draws: int, criteria: int, weights: int = 1
    ) -> "DirichletSampler":
        """Noise for `weights` weight vectors in each of `draws` draws."""
        return cls.of(Noise(rng, draws, weights), criteria)

    @classmethod
    def of(cls, noise: Noise, criteria: int) -> "DirichletSampler":
        z = noise.normal(criteria)
        position = (z - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
        below = position.astype(np.intp)
        q = [row[below] + (position - below) * np.diff(row)[below] for row in _correction()]
        log_uniform = np.log(noise.uniform(criteria))
        return cls(np.stack([z, *q], axis=2), log_uniform)

    def __call__(
        self, mean: Float[ArrayLike, " criterion"], confidence: Float[ArrayLike, ""]
    ) -> Float[Array, "draw weight criterion"]:
        """Draws of Dirichlet(confidence * mean / sum(mean)). A zero mean gives exactly zero."""
        return _sample(self, jnp.asarray(mean), jnp.asarray(confidence))

    def tile(self, concentration: Concentration, index: Int[Array, " draw"]) -> Weights:
        """The draws `index` for every patient, up to a common factor in each vector."""
        c, scale, inverse = (x[:, None, None] for x in jax.tree.leaves(concentration))

        def select() -> tuple[Array, Array]:
            coefficients, log_uniform = (window(x, index).astype(c.dtype) for x in jax.tree.leaves(self))
            return coefficients.transpose(2, 3, 0, 1)[..., None], log_uniform.transpose(2, 0, 1)[..., None]

        (z, q0, q1, q2), log_uniform = materialise(select, index[0])
        # Dividing by the largest U^(1/a) keeps small concentrations from underflowing together.
        peak = materialise(lambda: reduce(at_least, log_uniform * inverse), index[0])

        def gammas() -> Array:
            root = 1 + c * (z + c * (q0 + c * (q1 + c * q2)))
            return (
                scale
                * at_least(root * root * root, 1e-6)
                * jnp.exp(at_least(log_uniform * inverse - peak[None], LOG_FLOOR))
            )

        return materialise(gammas, index[0])


@jax.jit
def _sample(sampler: DirichletSampler, mean: Array, confidence: Array) -> Array:
    concentration = Concentration.of(mean[:, None], confidence[None])
    gammas = sampler.tile(concentration, jnp.arange(len(sampler.log_uniform)))[..., 0]
    return jnp.moveaxis(gammas / gammas.sum(0, keepdims=True), 0, -1)
