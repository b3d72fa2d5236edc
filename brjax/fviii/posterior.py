"""One patient's whole posterior: by NUTS, or in milliseconds by importance sampling of the same density."""

import jax
import numpy as np
import numpyro
from jaxtyping import Array, Float

from brjax.fviii.cohort import Cohort, bucket, lay_out_patient, size, stack
from brjax.fviii.model import individual_model
from brjax.fviii.population import Population, Prior
from brjax.fviii.records import Record
from brjax.inference import nuts
from brjax.inference.density import Density
from brjax.inference.importance import importance_draws
from brjax.inference.lanes import log_densities
from brjax.inference.mode import laplace
from brjax.runtime import single_core_jit

COARSE = 3.0
"""A stride for the hazard's quadrature whose error, near 1e-4, is far below any sampler's."""


def _alone(population: Population, record: Record) -> Cohort:
    patient = lay_out_patient(population, record, bleeds=True, stride=COARSE)
    steps, samples = size(patient)
    return stack([patient], bucket(steps, 256, 2), bucket(samples, 16))


def sample_posterior(
    population: Population,
    record: Record,
    rng: np.random.Generator,
    *,
    prior: Prior | None = None,
    settings: nuts.Settings = nuts.Settings(),  # noqa: B008 (frozen)
) -> nuts.Posterior:
    """By NUTS. The draws are the etas, with the axes `chain draw eta`."""
    with jax.enable_x64(True), numpyro.validation_enabled(False):
        density = Density.of(
            individual_model, population, prior or population.prior(), _alone(population, record)
        )
        compiled = nuts.compile_ahead(density, settings)
        posterior = nuts.sample(density, laplace(density, rng), compiled, rng, settings)
    return posterior._replace(draws=posterior.draws[..., 0])


@single_core_jit
def _log_density(population: Population, prior: Prior, patient: Cohort, z: Array) -> Array:
    return log_densities(individual_model, (population, prior, patient), z)


def draw_posterior(
    population: Population,
    record: Record,
    mode: Float[np.ndarray, " eta"],
    covariance: Float[np.ndarray, "eta eta"],
    rng: np.random.Generator,
    *,
    draws: int = 2000,
    prior: Prior | None = None,
) -> tuple[Float[np.ndarray, "eta draw"], float]:
    """Draws of the etas, starting from an estimate, and the effective size of the sample behind them."""
    prior, patient = prior or population.prior(), _alone(population, record)
    lanes = max(16, 2**16 // len(patient.timeline.end))
    whiten = np.linalg.inv(prior.root[..., 0])
    with jax.enable_x64(True):
        shared = jax.device_put((population, prior, patient))

        def log_density(z: np.ndarray) -> np.ndarray:
            return np.concatenate([_log_density(*shared, part) for part in np.hsplit(z, z.shape[1] // lanes)])

        centre = whiten @ (mode - prior.mean[:, 0])
        z, effective = importance_draws(log_density, centre, whiten @ covariance @ whiten.T, rng, draws)
    return np.asarray(prior.at(z)), effective
