"""The population model's own posterior, by NUTS over its parameters and every patient's etas.

The etas are sampled in coordinates that follow the population's parameters: each patient's likelihood is
approximated once by a Gaussian, which with the current prior gives a mean and a root that whiten their
posterior. The change of variables is exact, so a poor approximation costs time and nothing else.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int
from numpyro import handlers

from brjax.fviii.cohort import Cohort, lay_out_patient, size, stack
from brjax.fviii.estimates import estimate
from brjax.fviii.family import Family, Values
from brjax.fviii.model import log_likelihood, observe
from brjax.fviii.population import Population
from brjax.fviii.posterior import COARSE
from brjax.fviii.records import Record
from brjax.inference import nuts
from brjax.inference.density import Density
from brjax.inference.mode import around, minimise
from brjax.runtime import Held, Progress, silent, single_core_jit, to_numpy

_ROUNDS = 3


class Covariates(NamedTuple):
    values: Float[Held, "patient covariate"]
    """Standardised, and 0 where missing."""
    observed: Bool[Held, "pattern covariate"]
    pattern: Int[Held, " patient"]


class Guide(NamedTuple):
    """A patient's log-likelihood has about the gradient `slope + drift @ u - curvature @ eta`."""

    slope: Float[Held, "patient eta"]
    drift: Float[Held, "patient eta parameter"]
    curvature: Float[Held, "patient eta eta"]


class _Conditional(NamedTuple):
    mean: Float[Array, "patient eta"]
    precision: Float[Array, "patient eta eta"]
    log_constant: Float[Array, ""]
    """The covariates' log density and the log normalisers of the etas', over all patients."""


def _apply(matrix: Held, vector: Held) -> Array:
    return jnp.sum(matrix * vector[..., None, :], -1)


def _given_covariates(population: Population, means: Held, covariates: Covariates) -> _Conditional:
    """Full random effects. A missing covariate is integrated out, by cutting it loose from the rest."""
    etas = len(population.etas)
    seen = jnp.pad(covariates.observed, ((0, 0), (etas, 0)), constant_values=True)
    joint = jnp.where(
        seen[:, None] & seen[..., None], population.covariance[None], jnp.eye(seen.shape[1])[None]
    )
    # With the covariates first, the root's last rows are the regression of the etas on them.
    root = jnp.linalg.cholesky(jnp.roll(joint, (-etas, -etas), (1, 2)))
    inverse = solve_triangular(root, jnp.broadcast_to(jnp.eye(seen.shape[1]), root.shape), lower=True)
    own = inverse[:, -etas:, -etas:]
    offsets = (covariates.values - means[None]) * jnp.asarray(covariates.observed)[covariates.pattern]
    scores = _apply(inverse[covariates.pattern, :-etas, :-etas], offsets)
    return _Conditional(
        _apply(root[covariates.pattern, -etas:, :-etas], scores),
        jnp.einsum("pki,pkj->pij", own, own, precision="highest")[covariates.pattern],
        -jnp.log(jnp.diagonal(root, 0, 1, 2)).sum(1)[covariates.pattern].sum() - (scores**2).sum() / 2,
    )


def _etas(
    population: Population, prior: _Conditional, guide: Guide, u: Array, z: Array
) -> tuple[Float[Array, "patient eta"], Array]:
    """The etas, and the log Jacobian of their change from z."""
    root = jnp.linalg.cholesky(prior.precision + guide.curvature)
    log_jacobian = -jnp.log(jnp.diagonal(root, 0, 1, 2)).sum()
    if "res" in population.etas:
        # A noisier patient's samples say less about the kinetics. Following that straightens a funnel.
        k = population.kinetic_etas
        before, gained = (jnp.diagonal(x, 0, 1, 2)[:, :k] for x in (prior.precision, guide.curvature))
        noise = jnp.exp(2 * z[:, k] / root[:, k, k])[:, None]
        widening = jnp.sqrt((before + gained) / (before + gained / noise))
        z = jnp.hstack([z[:, :k] * widening, z[:, k:]])
        log_jacobian += jnp.log(widening).sum()
    pull = _apply(prior.precision, prior.mean) + guide.slope + _apply(guide.drift, u[None])
    shifted = solve_triangular(root, pull[..., None], lower=True) + z[..., None]
    return solve_triangular(root, shifted, lower=True, trans=1)[..., 0], log_jacobian


def _by_block(blocks: Sequence[Cohort], eta: Float[Array, "patient eta"]) -> list[tuple[Cohort, Array]]:
    edges = np.cumsum([block.design.shape[-1] for block in blocks])[:-1]
    return list(zip(blocks, jnp.split(eta.T, edges, axis=1), strict=True))


def population_model(
    family: Family, blocks: Sequence[Cohort], covariates: Covariates, guide: Guide
) -> Values:
    u = numpyro.sample("population", dist.Normal(0, 1).expand(family.free.shape))
    z = numpyro.sample("z", dist.Normal(0, 1).expand(guide.slope.shape).mask(False))
    values = family.values(u)
    population = family.population(values)
    prior = _given_covariates(population, values.means, covariates)
    eta, log_jacobian = _etas(population, prior, guide, u, z)
    distance = ((eta - prior.mean) * _apply(prior.precision, eta - prior.mean)).sum()
    numpyro.factor("etas", prior.log_constant - distance / 2 + log_jacobian)
    for k, (block, own) in enumerate(_by_block(blocks, eta)):
        with handlers.scope(prefix=str(k)):
            observe(population, block, own)
    return values


@single_core_jit
def _score(family: Family, blocks: Sequence[Cohort], u: Array, eta: Array) -> Float[Array, "patient eta"]:
    population = family.population(family.values(u))
    return jax.grad(lambda eta: sum(log_likelihood(population, *x).sum() for x in _by_block(blocks, eta)))(
        eta
    )


@single_core_jit
def _decode(
    family: Family, covariates: Covariates, guide: Guide, u: Array, z: Array
) -> tuple[Array, _Conditional]:
    values = family.values(u)
    population = family.population(values)
    prior = _given_covariates(population, values.means, covariates)
    return _etas(population, prior, guide, u, z)[0], prior


def _linearise(
    family: Family, blocks: Sequence[Cohort], u: np.ndarray, eta: np.ndarray, prior: _Conditional
) -> Guide:
    """By differences of the gradient. `eta` is taken to be the mode, so that it lies at z = 0."""

    def derivative(du: np.ndarray | float, deta: np.ndarray | float) -> np.ndarray:
        ahead, behind = (
            np.asarray(_score(family, blocks, u + h * du, eta + h * deta)) for h in (1e-4, -1e-4)
        )
        return np.nan_to_num(ahead - behind) / 2e-4

    hessian = np.stack([derivative(0, axis) for axis in np.eye(eta.shape[1])], -1)
    drift = np.stack([derivative(axis, 0) for axis in np.eye(len(u))], -1)
    sizes, axes = np.linalg.eigh(-(hessian + hessian.swapaxes(1, 2)) / 2)
    curvature = (axes * np.maximum(sizes, 0)[:, None]) @ axes.swapaxes(1, 2)
    slope = (prior.precision @ (eta - prior.mean)[..., None] + curvature @ eta[..., None])[..., 0] - drift @ u
    return Guide(slope, drift, curvature)


def _in_blocks(population: Population, records: Sequence[Record]) -> tuple[np.ndarray, list[Cohort]]:
    """The patients from longest to shortest, in blocks of which little is padding."""
    patients = [lay_out_patient(population, record, bleeds=True, stride=COARSE) for record in records]
    sizes = np.array([size(one) for one in patients])
    order = np.argsort(-sizes[:, 0], kind="stable")
    return order, [
        stack([patients[k] for k in part], *sizes[part].max(0)) for part in _split(order, sizes[:, 0])
    ]


def _split(order: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """A block's own loop costs about as much as 40 more patients in it, and it must be compiled."""
    lengths = steps[order]
    saving = (lengths[0] - lengths) * np.arange(len(order), 0, -1) - 40 * lengths
    if saving.max() < 4000:
        return [order]
    return [part for half in np.split(order, [saving.argmax()]) for part in _split(half, steps)]


def fit_population(
    family: Family,
    records: Sequence[Record],
    covariates: Float[np.ndarray, "patient covariate"],
    rng: np.random.Generator,
    settings: nuts.Settings,
    progress: Progress = silent,
) -> tuple[nuts.Posterior, Float[np.ndarray, "patient eta"]]:
    """Draws of the `Values`, and the patients' etas at the mode. A missing covariate is NaN."""
    progress("Compiling and finding the mode", 0, _ROUNDS)
    order, blocks = _in_blocks(family.centre, records)
    observed, pattern = np.unique(~np.isnan(covariates[order]), axis=0, return_inverse=True)
    known = Covariates(np.nan_to_num(covariates[order]), observed, pattern)
    u, eta = np.zeros(len(family.free)), estimate(family.centre, records, bleeds=False).eta[order]
    guide = Guide(0 * eta, np.zeros((*eta.shape, len(u))), np.zeros((*eta.shape, eta.shape[1])))
    with jax.enable_x64(True), numpyro.validation_enabled(False):
        _, prior = to_numpy(_decode(family, known, guide, u, 0 * eta))
        compiled = nuts.compile_ahead(
            Density.of(population_model, family, blocks, known, guide, whitened=eta.size), settings
        )
        for done in range(1, _ROUNDS + 1):
            guide = _linearise(family, blocks, u, eta, prior)
            density = Density.of(population_model, family, blocks, known, guide, whitened=eta.size)
            _, mode = minimise(density, np.append(u, 0 * eta), steps=150)
            u = mode[: len(u)]
            eta, prior = to_numpy(_decode(family, known, guide, u, mode[len(u) :].reshape(eta.shape)))
            progress("Compiling and finding the mode", done, _ROUNDS)
        return nuts.sample(density, around(density, mode), compiled, rng, settings, progress), eta[
            np.argsort(order)
        ]
