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


def ordered_normal(name: str, loc: ArrayLike, sd: ArrayLike, *, pooled: ArrayLike) -> Array:
    """Independent normals restricted to increasing order along the last axis.

    They are sampled outwards from the one whose `pooled` value is nearest zero, which the data fix best.
    Counting up from the first would tie all of them to an end category that may be empty.
    """
    members, count = jnp.shape(pooled)
    middle = numpyro.sample(f"{name}_middle", dist.ImproperUniform(constraints.real, (), (members, 1)))
    gaps = numpyro.sample(
        f"{name}_gaps", dist.ImproperUniform(constraints.softplus_positive, (), (members, count - 1))
    )
    rising = jnp.pad(gaps.cumsum(1), ((0, 0), (1, 0)))
    values = middle + rising - jnp.take_along_axis(rising, jnp.abs(pooled).argmin(1, keepdims=True), 1)
    numpyro.factor(name, dist.Normal(loc, sd).log_prob(values).sum())
    return values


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
