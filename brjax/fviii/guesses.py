"""The posterior of the kinetics given the samples, as a few weighted guesses that serve many days.

Such a posterior is often skewed, and may have two modes. So it is first weighed at many evenly spread
points, which are then merged into cells that keep its mean and covariance.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float
from scipy.special import gammaln, ndtri, stdtrit

from brjax.fviii.cohort import Exposure
from brjax.fviii.model import Given, individual_model
from brjax.fviii.population import Population, Prior
from brjax.fviii.tables import Tabulated
from brjax.inference.lanes import log_densities
from brjax.runtime import matmul, single_core_jit

_NEAR_MODE, _FROM_PRIOR, _CELLS = 512, 512, 32
_TAIL, _WIDENING = 4, 1.3


class Guesses(NamedTuple):
    eta: Float[Array, "eta guess"]
    """The hazard's is its mean given the others."""
    weight: Float[Array, " guess"]
    frailty_sd: Float[Array, ""]
    """Of the hazard's eta about that mean."""


@cache
def _lattice(axes: int, count: int) -> Float[np.ndarray, "axis point"]:
    """The Korobov lattice in the unit cube that integrates smooth periodic functions best."""

    def points(generator: int) -> np.ndarray:
        return (
            np.outer([pow(generator, axis, count) for axis in range(axes)], np.arange(count)) % count / count
        )

    def error(x: np.ndarray) -> float:
        return (1 + 2 * np.pi**2 * (x**2 - x + 1 / 6)).prod(0).mean()

    return min(map(points, range(1, count // 2, 2)), key=error) + 0.5 / count


def _proposals(near: Prior) -> tuple[Float[Array, "axis point"], Float[Array, " point"]]:
    """Student t points around the mode and normal ones from the prior, and their mixture's log density."""
    centre, root = near.mean[:-1], _WIDENING * near.root[:-1, :-1, 0]
    axes = len(centre)
    z = jnp.hstack(
        [
            centre + matmul(root, stdtrit(_TAIL, _lattice(axes, _NEAR_MODE))),
            ndtri(_lattice(axes, _FROM_PRIOR)),
        ]
    )
    t = matmul(jnp.linalg.inv(root), z - centre)
    per_axis = gammaln((_TAIL + 1) / 2) - gammaln(_TAIL / 2) - np.log(_TAIL / 2) / 2
    constant = axes * per_axis + np.log(_NEAR_MODE)
    student = (
        constant - jnp.log(root.diagonal().prod()) - (_TAIL + 1) / 2 * jnp.log((1 + t**2 / _TAIL).prod(0))
    )
    return z, jnp.logaddexp(student, np.log(_FROM_PRIOR) - (z**2).sum(0) / 2)


def _whitened(x: Float[Array, "axis point"], weight: Float[Array, " point"]) -> tuple[Array, Array]:
    """Centred points with an identity covariance, and the root that restores theirs."""
    root = jnp.linalg.cholesky(matmul(x * weight[None], x.T) + 1e-12 * jnp.eye(len(x)))
    return matmul(solve_triangular(root, jnp.eye(len(x)), lower=True), x), root


@single_core_jit
def given_samples(population: Population, prior: Prior, patient: Tabulated, near: Prior) -> Guesses:
    """`near` is Laplace's approximation to the posterior of z, whose last entry is the hazard's."""
    z, log_proposal = _proposals(near)
    z = jnp.pad(z, ((0, 1), (0, 0)))
    eta, patient = jnp.asarray(prior.at(z)), patient.fitted()
    design = jnp.broadcast_to(patient.design[:, :1], (len(patient.design), z.shape[1]))
    activity = jnp.exp(matmul(patient.log_activity.T, patient.monomials(eta)))
    evidence = Given(patient.measured, design, activity, Exposure())
    log_weight = log_densities(individual_model, (population, prior, evidence), z) - log_proposal
    weight = jax.nn.softmax(jnp.where(patient.covers(eta), log_weight, -1e300))

    mean, kinetic = matmul(eta, weight)[:, None], population.kinetic_etas
    white, root = _whitened((eta - mean)[:kinetic], weight)
    seeds = _WIDENING * ndtri(_lattice(kinetic, _CELLS))
    nearest = (matmul(seeds.T, white) - (seeds**2).sum(0)[:, None] / 2).argmax(0)
    members = (nearest[:, None] == jnp.arange(_CELLS)[None]) * weight[:, None]
    mass = members.sum(0)
    cells = matmul(eta - mean, members) / (mass[None] + 1e-300)
    lost = matmul((eta - mean)[-1] ** 2, weight) - matmul(cells[-1] ** 2, mass)
    cells = cells.at[:kinetic].set(matmul(root, _whitened(cells[:kinetic], mass)[0]))
    return Guesses(mean + cells, mass, jnp.sqrt(prior.root[-1, -1, 0] ** 2 + lost))
