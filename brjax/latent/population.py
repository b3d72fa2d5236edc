"""Predictions for the trial's population as a whole."""

from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from brjax.decision.noise import Noise
from brjax.decision.pairing import evenly
from brjax.inference.quadrature import Grid
from brjax.latent.prediction import Predictor, criteria, random_terms
from brjax.latent.structure import Parameters, Structure
from brjax.outcomes import Outcome
from brjax.runtime import brief_jit, in_threads, matmul, to_float32

_DEGREE = 32
_ANGLES = (np.arange(_DEGREE) + 0.5) * np.pi / _DEGREE
_NODES = np.cos(_ANGLES)
_MOMENTS_TO_WEIGHTS = (
    np.cos(np.arange(_DEGREE)[:, None] * _ANGLES) * np.r_[1, [2] * (_DEGREE - 1)][:, None] / _DEGREE
)
_CHUNK = 100


def effects(
    structure: Structure, parameters: Parameters, covariates: Float[np.ndarray, "patient covariate"]
) -> Float[np.ndarray, "chain draw arm criterion"]:
    """The criteria under each arm, averaged over the patients' covariates and the traits' distribution."""
    draws = parameters.spread_over(parameters.rho.size)
    spread = draws.trait_sd
    distinct, counts = np.unique(covariates, axis=0, return_counts=True)
    shared = to_float32((structure, distinct.T, counts / counts.sum()))
    per_draw = (*structure.by_arm(draws), spread, draws.extras)

    def chunk(start: int) -> np.ndarray:
        index = np.minimum(np.arange(start, start + _CHUNK), len(spread) - 1)
        return np.asarray(_average(*shared, to_float32(jax.tree.map(itemgetter(index), per_draw))))

    averages = np.concatenate(list(in_threads(chunk, range(0, len(spread), _CHUNK))))[: len(spread)]
    return averages.astype(float).reshape(*parameters.rho.shape, *averages.shape[1:])


@brief_jit
def _average(structure: Structure, covariates: Array, share: Array, per_draw: tuple) -> Array:
    z = Grid().finer().nodes.astype(np.float32)
    normal = np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()

    def of_outcome(outcome: Outcome, eta: Array, weights: Array, shift: Array, extra: Array) -> Array:
        def average(x: Float[Array, "arm node trait"]) -> Float[Array, " arm"]:
            return (matmul(x, normal) * weights).sum(-1)

        return outcome.of_population(eta[..., None], shift[:, None], extra[:, None, None, None], average)

    def one(draw: tuple) -> Array:
        intercepts, slopes, spread, extras = draw
        eta, weights = _compress(matmul(slopes, covariates), share)
        shift = intercepts[:, :, None] + spread[:, None, None] * z[None, None]
        groups = [
            jax.vmap(of_outcome)(g.outcome, eta[g.rows], weights[g.rows], shift[g.rows], extra)
            for g, extra in zip(structure.groups, extras, strict=True)
        ]
        return jnp.concatenate(groups).T

    return lax.map(one, per_draw)


def _compress(
    eta: Float[Array, "... patient"], share: Float[Array, " patient"]
) -> tuple[Float[Array, "... node"], Float[Array, "... node"]]:
    """Chebyshev nodes and weights that average any smooth function of `eta` as the patients do.

    The integral over the traits is then needed at a few nodes, not for every patient.
    """
    low, high = eta.min(-1, keepdims=True), eta.max(-1, keepdims=True)
    centre, radius = (high + low) / 2, (high - low) / 2 + 1e-3
    x = (eta - centre) / radius

    def step(pair: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        previous, current = pair
        return (current, 2 * x * current - previous), matmul(previous, share)

    _, moments = lax.scan(step, (jnp.ones_like(x), x), length=_DEGREE, unroll=2)
    nodes = centre + radius * _NODES.astype(x.dtype).reshape((1,) * (x.ndim - 1) + (-1,))
    return nodes, matmul(jnp.moveaxis(moments, 0, -1), _MOMENTS_TO_WEIGHTS.astype(x.dtype))


def prediction_sample(
    structure: Structure,
    parameters: Parameters,
    covariates: Float[np.ndarray, "patient covariate"],
    rng: np.random.Generator,
    *,
    residuals: bool,
) -> Float[np.ndarray, "sample criterion"]:
    """About 200,000 single-patient predictions, pooled over patients, posterior draws and arms."""
    draws, each = parameters.spread_over(500), 400 // structure.arms
    predictor = Predictor.of(
        structure,
        draws,
        random_terms(structure, draws, Noise(rng, 500, each), traits=True, residuals=residuals),
    )
    ordered = covariates[np.lexsort(covariates.T)] if covariates.size else covariates
    rows = rng.permutation(evenly(500 * each, len(ordered))).reshape(500, each)
    eta = np.stack(
        [slopes @ ordered[own].T for slopes, own in zip(predictor.slopes, rows, strict=True)], axis=2
    )
    extras = tuple(extra.transpose(1, 2, 0)[:, :, None, :, None] for extra in draws.extras)
    values = _criteria(*to_float32((structure, eta, predictor.shift.transpose(2, 3, 0, 1), extras)))
    return np.concatenate([np.asarray(group).reshape(len(group), -1) for group in values]).T.astype(float)


_criteria = brief_jit(criteria)
