"""The PK-RTTE model, written once. Every estimate, posterior and population fit uses `observe`."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float

from brjax.fviii.cohort import Exposure, Measured
from brjax.fviii.population import Individual, Population, Prior
from brjax.inference.lanes import log_densities
from brjax.runtime import Held


class Evidence(Protocol):
    """Patients' data: a `Cohort`, which solves its kinetics, or tables of solutions."""

    @property
    def measured(self) -> Measured: ...

    @property
    def design(self) -> Float[Held, "effect #lane"]: ...

    def exposure(self, population: Population, eta: Array, individual: Individual) -> tuple[Array, Exposure]:
        """The activity at each sample, and the time at risk."""


class Given(NamedTuple):
    """Evidence whose kinetics are already solved, at the etas at which it will be asked."""

    measured: Measured
    design: Float[Held, "effect lane"]
    from_doses: Float[Held, "sample lane"]
    history: Exposure

    def exposure(self, population: Population, eta: Array, individual: Individual) -> tuple[Array, Exposure]:
        return self.from_doses + individual.kinetics.baseline[None], self.history


def bleed_log_likelihood(exposure: Exposure, frailty: Array) -> Array:
    """A Poisson process, censored at the end of follow-up."""
    return exposure.log_hazards + exposure.bleeds * frailty - exposure.cumulative_hazard * jnp.exp(frailty)


def observe(population: Population, evidence: Evidence, eta: Float[Array, "eta lane"]) -> None:
    """The likelihood's sites. A sample below the limit counts as the chance of lying there (Beal's M3)."""
    individual = population.individual(evidence.design, eta)
    activity, exposure = evidence.exposure(population, eta, individual)
    value, quantified, below = evidence.measured
    value = jnp.asarray(value, eta.dtype)
    # Padding is given its own value as prediction, which keeps its masked gradient finite.
    activity = jnp.where(quantified | below, activity, value)
    sd = individual.error[None] * population.residual(activity)
    numpyro.sample("activity", dist.Normal(activity, sd, validate_args=False).mask(quantified), obs=value)
    numpyro.factor("below_limit", jnp.where(below, log_ndtr((value - activity) / sd), 0))
    numpyro.factor("bleeds", bleed_log_likelihood(exposure, individual.frailty))  # type: ignore[arg-type]


def individual_model(population: Population, prior: Prior, evidence: Evidence) -> Float[Array, "eta lane"]:
    """Independent patients' etas, given the population."""
    shape = (len(population.etas), evidence.design.shape[-1])
    eta = prior.at(numpyro.sample("z", dist.Normal(0, 1, validate_args=False).expand(shape)))
    observe(population, evidence, eta)  # type: ignore[arg-type]
    return eta  # type: ignore[return-value]


def log_likelihood(
    population: Population, cohort: Evidence, eta: Float[Array, "eta patient"]
) -> Float[Array, " patient"]:
    """Each patient's log-likelihood of samples and bleeds, with hazards per hour.

    It follows the precision of its arguments and works inside `jit`, `vmap`, `grad` and `shard_map`.
    """
    return log_densities(observe, (population, cohort, jnp.asarray(eta)))
