"""One arm's evidence on one criterion: a NumPyro model, and its exact posterior where that is conjugate.

Fields have a leading `row` axis, so that many arms and criteria of a kind join into one model. The
sampled coordinates are centred and scaled by the data, which changes no prior and frees NUTS of units.
"""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from brjax.runtime import Held

Rows = Float[Held, " row"]
Draws = Float[np.ndarray, "row draw"]


def _free(name: str, like: Any) -> Array:
    return numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, (), jnp.shape(like)))


class Posterior(eqx.Module):
    @abstractmethod
    def model(self, name: str) -> Float[Array, " row"]:
        """Declare the sites, and return the quantity of interest."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, draws: int) -> Draws:
        """Exact draws of that quantity."""

    def conjugate(self) -> bool:
        return True


class Categorical(Posterior):
    """Dirichlet-multinomial: the expected score. A binary outcome has the scores 0 and 1."""

    counts: Float[Held, "row level"]
    prior: Float[Held, "row level"]
    scores: Float[Held, "row level"]

    def model(self, name: str) -> Array:
        # Independent gammas, normalised, are Dirichlet; their logarithms are close to normal.
        likely = self.counts + self.prior
        logs = jnp.log(likely / likely.sum(1, keepdims=True) * self.prior.sum(1, keepdims=True))
        logs += _free(name, self.counts)
        numpyro.factor(f"{name}_prior", dist.Gamma(self.prior).log_prob(jnp.exp(logs)) + logs)
        shares = dist.CategoricalLogits(logs)
        numpyro.factor(f"{name}_counts", self.counts * jnp.log(shares.probs))
        return (shares.probs * self.scores).sum(1)

    def draw(self, rng: np.random.Generator, draws: int) -> Draws:
        rows = []
        for shapes, scores in zip(self.counts + self.prior, np.asarray(self.scores), strict=True):
            gammas = np.empty((len(shapes), draws))
            for level, shape in zip(gammas, shapes, strict=True):
                rng.standard_gamma(shape, out=level)
            rows.append(np.einsum("l,ld->d", scores, gammas) / gammas.sum(0))
        return np.stack(rows)


class Gaussian(Posterior):
    """The mean of a normal sample under a flat prior on it and on the log SD: Student's t with n - 1."""

    mean: Rows
    sd: Rows
    n: Rows

    def model(self, name: str) -> Array:
        error, log_sd = _free(f"{name}_mean", self.n), _free(f"{name}_sd", self.n) / jnp.sqrt(2 * self.n)
        shift = error * jnp.exp(log_sd) / jnp.sqrt(self.n)  # in observed SDs
        squares = self.n - 1 + self.n * shift**2
        numpyro.factor(f"{name}_sample", log_sd - self.n * log_sd - squares * jnp.exp(-2 * log_sd) / 2)
        return shift * self.sd + self.mean

    def draw(self, rng: np.random.Generator, draws: int) -> Draws:
        mean, sd, n = (np.asarray(x)[:, None] for x in (self.mean, self.sd, self.n))
        return mean + sd / np.sqrt(n) * rng.standard_t(n - 1, (len(n), draws))


class Rates(Posterior):
    """Gamma-Poisson rates: of a count, or the hazards of consecutive intervals.

    A row has the prior Gamma(shape, rate), in which a rate of 0 is free of the time unit. A `dependent`
    row has Gamma(shape, shape / the row before).
    """

    events: Rows
    exposure: Rows
    shape: Rows
    rate: Rows
    dependent: Rows

    def model(self, name: str) -> Array:
        time = self.exposure + self.rate
        likely = self.events + self.shape
        logs = jnp.log(likely / jnp.where(time > 0, time, 1)) + _free(name, likely) / jnp.sqrt(likely)
        step = jnp.where(self.dependent, logs - jnp.roll(logs, 1), 0)
        prior = jnp.where(
            self.dependent, self.shape * (step - jnp.exp(step)), self.shape * logs - self.rate * jnp.exp(logs)
        )
        numpyro.factor(f"{name}_prior", prior)
        numpyro.factor(f"{name}_events", self.events * logs - self.exposure * jnp.exp(logs))
        return jnp.exp(logs)

    def draw(self, rng: np.random.Generator, draws: int) -> Draws:
        shape, rate = (np.asarray(x)[:, None] for x in (self.shape + self.events, self.rate + self.exposure))
        return rng.standard_gamma(shape, (len(shape), draws)) / rate

    def conjugate(self) -> bool:
        return not self.dependent.any()
