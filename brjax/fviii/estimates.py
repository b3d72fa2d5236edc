"""Empirical Bayes estimates: each patient's posterior mode, with a Laplace covariance."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from brjax.fviii.cohort import Cohort, fill, in_blocks, lay_out_patient
from brjax.fviii.model import individual_model
from brjax.fviii.population import Population, Prior
from brjax.fviii.records import Record
from brjax.inference.lanes import Modes, find_modes
from brjax.runtime import in_threads, single_core_jit, to_numpy

STARTS = 3
_PATIENTS_AT_ONCE = 32


class Estimates(NamedTuple):
    eta: Float[np.ndarray, "patient eta"]
    covariance: Float[np.ndarray, "patient eta eta"]
    objective: Float[np.ndarray, " patient"]
    """-2 log-likelihood, plus the etas' squared Mahalanobis distance from their prior mean."""
    converged: Bool[np.ndarray, " patient"]

    @classmethod
    def of(cls, modes: Modes, prior: Prior) -> "Estimates":
        root = np.moveaxis(np.asarray(prior.root), -1, 0)
        return cls(
            np.asarray(prior.at(modes.position)).T,
            root @ modes.covariance() @ root.swapaxes(1, 2),
            2 * np.asarray(modes.energy) - len(modes.position) * np.log(2 * np.pi),
            np.asarray(modes.converged),
        )


def starts(population: Population, problems: int) -> Float[np.ndarray, "eta lane"]:
    """An odd sample may mean odd kinetics or a noisy patient, which makes two modes: look for both."""
    z = np.zeros((len(population.etas), STARTS))
    z[population.etas.index("res") if "res" in population.etas else 0] = (0, 3, -2)
    return np.tile(z, problems)


@single_core_jit
def _search(population: Population, prior: Prior, cohort: Cohort, start: Array) -> Modes:
    prior, cohort = jax.tree.map(lambda x: jnp.repeat(x, STARTS, axis=-1), (prior, cohort))
    return find_modes(individual_model, (population, prior, cohort), start)


def estimate(
    population: Population,
    records: Sequence[Record],
    *,
    priors: Sequence[Prior] | None = None,
    bleeds: bool = True,
) -> Estimates:
    """From all of each patient's samples and, unless `bleeds` is false, their bleeds. In double precision.

    `priors` come from `population.prior(covariates)`; by default no covariate is used.
    """
    patients = [lay_out_patient(population, record, bleeds=bleeds) for record in records]
    each = priors or [population.prior()] * len(records)
    prior = Prior(*(np.concatenate(part, axis=-1) for part in zip(*each, strict=True)))

    def search(block: tuple[list[int], Cohort]) -> tuple[list[int], Modes]:
        members, cohort = block
        lanes = cohort.design.shape[-1]
        own = fill(jax.tree.map(lambda x: x[..., members], prior), lanes)
        modes = to_numpy(_search(population, own, cohort, starts(population, lanes)))
        best = modes.best_of(STARTS)[: len(members)]
        return members, jax.tree.map(lambda x: x[..., best], modes)

    with jax.enable_x64(True):
        members, parts = zip(*in_threads(search, in_blocks(patients, _PATIENTS_AT_ONCE)), strict=True)
    order = np.argsort(np.concatenate(members))
    return Estimates.of(jax.tree.map(lambda *x: np.concatenate(x, axis=-1)[..., order], *parts), prior)
