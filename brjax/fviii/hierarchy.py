"""The population model's own posterior, by NUTS over its parameters and every patient's etas.

The etas are sampled in coordinates that follow the population's parameters: each patient's likelihood is
approximated once by a Gaussian, which with the current prior gives a mean and a root that whiten their
posterior. The change of variables is exact, so a poor approximation costs time and nothing else.
"""

from collections.abc import Sequence
from functools import partial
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
from brjax.inference.mode import Gaussian, around, minimise
from brjax.runtime import Held, Progress, in_threads, silent, single_core_jit, to_numpy

_ROUNDS = 5
_PAIRS = 6
"""Of opposite draws of z, over which each round averages."""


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

    def total(eta: Array) -> Array:
        return jnp.asarray(sum(log_likelihood(population, *x).sum() for x in _by_block(blocks, eta)))

    return jax.grad(total)(eta)


@single_core_jit
def _decode(
    family: Family, covariates: Covariates, guide: Guide, u: Array, z: Array
) -> tuple[Array, _Conditional]:
    values = family.values(u)
    population = family.population(values)
    prior = _given_covariates(population, values.means, covariates)
    return _etas(population, prior, guide, u, z)[0], prior


def _linearise(
    family: Family, blocks: Sequence[Cohort], u: np.ndarray, etas: Float[np.ndarray, "draw patient eta"]
) -> Guide:
    """By differences of the gradient, averaged over draws of the etas."""
    count = etas.shape[-1]
    steps = 1e-6 * np.eye(1 + count + len(u), count + len(u), -1)

    def scores(eta: np.ndarray) -> np.ndarray:
        return np.stack([_score(family, blocks, u + step[count:], eta + step[:count]) for step in steps], -1)

    found = np.nan_to_num(np.mean([scores(etas[0]), *in_threads(scores, etas[1:])], axis=0))
    hessian, drift = np.split((found[..., 1:] - found[..., :1]) / 1e-6, [count], axis=-1)
    sizes, axes = np.linalg.eigh(-(hessian + hessian.swapaxes(1, 2)) / 2)
    curvature = (axes * np.maximum(sizes, 0)[:, None]) @ axes.swapaxes(1, 2)
    return Guide(found[..., 0] + (curvature @ etas.mean(0)[..., None])[..., 0] - drift @ u, drift, curvature)


def _averaged(
    density: Density, z: Float[np.ndarray, "draw patient eta"], u: np.ndarray
) -> tuple[float, np.ndarray]:
    """The energy and its gradient by the population's parameters, averaged over draws of z."""
    values, gradients = zip(*in_threads(lambda one: density(np.append(u, one)), z), strict=True)
    return float(np.mean(values)), np.mean(gradients, axis=0)[: len(u)]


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
    """Draws of the `Values`, and the patients' approximate mean etas. A missing covariate is NaN."""
    progress("Compiling and finding the mode", 0, _ROUNDS)
    order, blocks = _in_blocks(family.centre, records)
    observed, pattern = np.unique(~np.isnan(covariates[order]), axis=0, return_inverse=True)
    known = Covariates(np.nan_to_num(covariates[order]), observed, pattern)
    u, eta = np.zeros(len(family.free)), estimate(family.centre, records, bleeds=False).eta[order]
    guide = Guide(0 * eta, np.zeros((*eta.shape, len(u))), np.zeros((*eta.shape, eta.shape[1])))
    z = np.concatenate([half := rng.normal(size=(_PAIRS, *eta.shape)), -half])
    with jax.enable_x64(True), numpyro.validation_enabled(False):
        blocks = jax.device_put(blocks)
        posterior = partial(Density.of, population_model, family, blocks, known, whitened=eta.size)
        compiled = nuts.compile_ahead(posterior(guide), settings)

        # First the joint mode. The start is taken for one, so that it lies at z = 0.
        _, prior = to_numpy(_decode(family, known, guide, u, 0 * eta))
        _, drift, curvature = _linearise(family, blocks, u, eta[None])
        slope = (prior.precision @ (eta - prior.mean)[..., None] + curvature @ eta[..., None])[..., 0]
        guide = Guide(slope, drift, curvature)
        u, centre = np.split(minimise(posterior(guide), np.append(u, 0 * eta), steps=200)[1], [len(u)])
        # That understates every spread. So the guide and the population are then fitted in turn to draws.
        for done in range(_ROUNDS):
            around_centre = centre.reshape(1, *eta.shape) if done == 0 else z
            etas = np.array([_decode(family, known, guide, u, one)[0] for one in around_centre])
            latest = _linearise(family, blocks, u, etas)
            guide = latest if done < 2 else jax.tree.map(lambda a, b: (a + b) / 2, guide, latest)
            density = posterior(guide)
            _, u = minimise(partial(_averaged, density, z), u, steps=15)
            progress("Compiling and finding the mode", done + 1, _ROUNDS)
        shape = Gaussian(np.append(u, 0 * eta), around(partial(_averaged, density, z), u).root)
        return nuts.sample(density, shape, compiled, rng, settings, progress), etas.mean(0)[np.argsort(order)]
