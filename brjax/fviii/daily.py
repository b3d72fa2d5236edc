"""The compiled steps of daily forecasting. Each takes a fixed number of days, on its last axis."""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import stdtrit

from brjax.fviii.cohort import Exposure, Measured
from brjax.fviii.frailty import chance_of_bleed
from brjax.fviii.model import individual_model
from brjax.fviii.population import Individual, Population, Prior
from brjax.fviii.tables import Tabulated
from brjax.inference.lanes import Modes, find_modes, log_densities
from brjax.runtime import Held, matmul, single_core_jit

_GUESSES = 64
_TAIL = 8
_WIDENING = 1.2


@single_core_jit
def search(population: Population, prior: Prior, days: Tabulated, start: Float[Array, "eta day"]) -> Modes:
    return find_modes(individual_model, (population, prior, days.fitted()), start)


@cache
def _guesses(axes: int) -> tuple[Float[np.ndarray, "axis guess"], Float[np.ndarray, " guess"]]:
    """Evenly spread points of a Student t distribution, in mirrored pairs, and its log density at them."""
    from scipy.stats import qmc  # slow to import

    half = qmc.Sobol(axes, scramble=False).random(_GUESSES // 2).T + 1 / _GUESSES
    t = stdtrit(_TAIL, np.hstack([half, 1 - half]))
    return _WIDENING * t, -(_TAIL + 1) / 2 * np.log1p(t**2 / _TAIL).sum(0)


def _plug_in(population: Population, design: Array, eta: Array, ahead: Array) -> Array:
    return -jnp.expm1(-ahead * jnp.exp(population.individual(design, eta).frailty))


def _frailty_sd(population: Population, prior: Prior) -> Array:
    assert population.hazard is not None
    return population.hazard.trend.frailty_power * prior.root[-1, -1, 0]


@single_core_jit
def chances(
    population: Population,
    prior: Prior,
    days: Tabulated,
    log_ahead: Float[Array, "2 node day"],
    eta: Float[Array, "eta day"],
    given_samples: Prior,
) -> Float[Array, "2 day"]:
    """The chance of a bleed over the posterior under the planned doses, and at `eta` in retrospect.

    The days share their samples, and `given_samples` approximates the posterior of z given those alone.
    Guesses around it are weighted by the model's own density, and for each the hazard's eta, which is
    last, is integrated out.
    """
    days = days.fitted()
    planned, retrospective = days.basis.coefficients(log_ahead)
    t, log_proposal = _guesses(len(eta) - 1)
    z = given_samples.at(jnp.vstack([t, np.zeros(_GUESSES)]))
    design = jnp.broadcast_to(days.design[:, :1], (len(days.design), _GUESSES))
    samples_only = days._replace(design=design, history=None)
    log_weight = log_densities(individual_model, (population, prior, samples_only), z) - log_proposal  # type: ignore[arg-type]

    guesses = prior.at(z)
    monomials = days.monomials(guesses).T
    log_hazards, log_cumulative, log_planned = (matmul(monomials, x) for x in (*days.history, planned))  # type: ignore[misc]
    history = Exposure(days.bleeds[None], log_hazards, jnp.exp(log_cumulative))
    mean = population.individual(design, guesses).frailty[:, None]
    chance, log_evidence = chance_of_bleed(history, jnp.exp(log_planned), mean, _frailty_sd(population, prior))
    log_weight = log_weight[:, None] + log_evidence
    weight = jnp.exp(log_weight - log_weight.max(0, keepdims=True))

    ahead = jnp.exp((days.monomials(eta) * retrospective).sum(0))
    return jnp.stack([(weight * chance).sum(0) / weight.sum(0), _plug_in(population, days.design, eta, ahead)])  # type: ignore[arg-type]


class Counted(NamedTuple):
    """Evidence of bleeds alone, under fixed kinetics."""

    history: Exposure
    design: Float[Held, "effect day"]

    @property
    def measured(self) -> Measured:
        return Measured(np.zeros((0, 1)), np.zeros((0, 1), bool), np.zeros((0, 1), bool))

    def exposure(self, population: Population, eta: Array, individual: Individual) -> tuple[Array, Exposure]:
        return jnp.zeros_like(eta[:0]), self.history


@single_core_jit
def from_bleeds(
    population: Population, prior: Prior, days: Counted, log_ahead: Float[Array, "2 day"]
) -> tuple[Modes, Float[Array, "2 day"]]:
    """As `search` and `chances`, for a population whose only eta is the hazard's."""
    planned, retrospective = jnp.exp(log_ahead)
    zero = jnp.zeros_like(log_ahead[:1])
    modes = find_modes(individual_model, (population, prior, days), zero)
    mean = population.individual(days.design, zero).frailty
    chance, _ = chance_of_bleed(days.history, planned, mean, _frailty_sd(population, prior))  # type: ignore[arg-type]
    return modes, jnp.stack([chance, _plug_in(population, days.design, prior.at(modes.position), retrospective)])  # type: ignore[arg-type]
