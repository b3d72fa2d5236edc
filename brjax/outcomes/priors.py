"""Prior distributions, in coordinates that keep the posterior close to Gaussian."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike
from numpyro.distributions import constraints

VAGUE_SD = 10.0
"""The paper's N(0, 100)."""

LOCATION_SD = 2.5
"""Of intercepts and cutpoints around their pooled values."""


class SoftplusHalfNormal(dist.HalfNormal):
    """A half-normal that is sampled through a softplus: a logarithm would stretch it into a funnel."""

    support = constraints.softplus_positive


class OrderedNormal(dist.Distribution):
    """Independent normals restricted to increasing order along the last axis, up to a constant."""

    support = constraints.ordered_vector
    pytree_data_fields = ("loc", "scale")

    def __init__(self, loc: Array, scale: ArrayLike) -> None:
        self.loc, self.scale = loc, scale
        super().__init__(batch_shape=loc.shape[:-1], event_shape=loc.shape[-1:])

    def log_prob(self, value: Array) -> Array:
        return dist.Normal(self.loc, self.scale).log_prob(value).sum(-1)


def moving_normal(name: str, loc: ArrayLike, sd: ArrayLike, *, offset: Array, stretch: Array) -> Array:
    """A N(loc, sd^2) variable, sampled as `offset + stretch * site`.

    The prior is the same for any `offset` and `stretch`. Ones that follow the likelihood's ridge as
    other parameters move spare the sampler a curved valley.
    """
    return offset + stretch * numpyro.sample(name, dist.Normal((loc - offset) / stretch, sd / stretch))


def vague_sd(name: str, shape: tuple[int, ...]) -> Array:
    """An SD whose variance has the paper's Inverse-Gamma(0.01, 0.01) prior."""
    return jnp.sqrt(numpyro.sample(name, dist.InverseGamma(0.01, 0.01).expand(shape)))


def logit_inflation(spread: Array) -> Array:
    """From a population-averaged logit to one given the traits (Zeger, Liang and Albert's factor)."""
    return jnp.sqrt(1 + 0.346 * spread**2)
