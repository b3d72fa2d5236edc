"""The compiled steps of daily forecasting. Each takes a fixed number of days, on its last axis."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from brjax.fviii.cohort import Exposure
from brjax.fviii.frailty import chance_of_bleed
from brjax.fviii.guesses import Guesses
from brjax.fviii.model import Given, individual_model
from brjax.fviii.population import Population, Prior
from brjax.fviii.tables import Tabulated
from brjax.inference.lanes import Modes, find_modes
from brjax.runtime import Held, matmul, single_core_jit


@single_core_jit
def search(population: Population, prior: Prior, days: Tabulated, start: Float[Array, "eta day"]) -> Modes:
    return find_modes(individual_model, (population, prior, days.fitted()), start)


def _plug_in(population: Population, design: Held, eta: Held, ahead: Array) -> Array:
    return -jnp.expm1(-ahead * jnp.exp(population.individual(design, eta).frailty))


@single_core_jit
def chances(
    population: Population,
    days: Tabulated,
    log_ahead: Float[Array, "2 node day"],
    eta: Float[Array, "eta day"],
    guesses: Guesses,
) -> Float[Array, "2 day"]:
    """The chance of a bleed over the posterior under the planned doses, and at `eta` in retrospect.

    The days share their samples, and so their guesses, which each day's bleeds weigh anew.
    """
    assert population.hazard is not None
    # Interpolation is linear in the values at the nodes: these are its weights.
    at_guesses, at_modes = (matmul(days.basis.inverse.T, days.monomials(x)) for x in (guesses.eta, eta))
    log_hazards, log_cumulative, log_planned = (
        matmul(at_guesses.T, x) for x in (*days.history, log_ahead[0])
    )
    chance, log_evidence = chance_of_bleed(
        Exposure(days.bleeds[None], log_hazards, jnp.exp(log_cumulative)),
        jnp.exp(log_planned),
        population.individual(days.design[:, :1], guesses.eta).frailty[:, None],
        population.hazard.trend.frailty_power * guesses.frailty_sd,
        nodes=12,
    )
    log_weight = jnp.log(guesses.weight)[:, None] + log_evidence
    weight = jnp.exp(log_weight - log_weight.max(0, keepdims=True))
    retrospective = _plug_in(population, days.design, eta, jnp.exp((at_modes * log_ahead[1]).sum(0)))
    return jnp.stack([(weight * chance).sum(0) / weight.sum(0), retrospective])


@single_core_jit
def from_bleeds(
    population: Population, prior: Prior, days: Given, log_ahead: Float[Array, "2 day"]
) -> tuple[Modes, Float[Array, "2 day"]]:
    """As `search` and `chances`, for a population whose only eta is the hazard's."""
    assert population.hazard is not None
    planned, retrospective = jnp.exp(log_ahead)
    zero = jnp.zeros_like(log_ahead[:1])
    modes = find_modes(individual_model, (population, prior, days), zero)
    mean = population.individual(days.design, zero).frailty
    sd = population.hazard.trend.frailty_power * prior.root[0, 0]
    chance, _ = chance_of_bleed(days.history, planned, mean, sd, nodes=24)
    at_mode = _plug_in(population, days.design, prior.at(modes.position), retrospective)
    return modes, jnp.stack([chance, at_mode])
