"""The likelihood with the traits integrated out: Gaussian outcomes exactly, the rest by quadrature."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from brjax.inference.quadrature import Grid, correlate, double_sum, logistic_product, node_sum, normalised
from brjax.latent.structure import Group, Observations, Parameters, Structure
from brjax.outcomes import Continuous
from brjax.runtime import Held, materialise, matmul, on_cpu

T = TypeVar("T")


class Conditional(NamedTuple):
    """A block's traits given its Gaussian outcomes, and what the other outcomes need."""

    mean: Float[Array, "trait patient"]
    sd: Float[Array, "trait #patient"]
    rho: Float[Array, " #patient"]
    eta: Float[Array, "criterion patient"]
    """The linear predictors at the traits' mean."""
    log_likelihood: Float[Array, " patient"]
    """Of the Gaussian outcomes."""


def condition(structure: Structure, parameters: Parameters, block: Observations) -> Conditional:
    # Row by row, the gradient is a few matrix-vector products: far faster than one along the patients.
    eta = jnp.stack([matmul(row, block.design) for row in parameters.slopes]) + parameters.intercept[:, None]
    rho = jnp.asarray(parameters.rho)
    gaussian = [i for i, g in enumerate(structure.groups) if isinstance(g.outcome, Continuous)]
    if not gaussian:
        zero = jnp.zeros_like(eta[0])
        return Conditional(jnp.stack([zero, zero]), jnp.ones((2, 1), eta.dtype), rho[None], eta, zero)

    def rows(x: Held) -> Array:
        return jnp.concatenate([x[structure.groups[i].rows] for i in gaussian])

    sd = jnp.concatenate([parameters.extras[i][:, 0] for i in gaussian])
    observed = rows(block.observed) if block.mixed else rows(block.observed)[:, :1]
    residual = (jnp.concatenate([block.y[i][:, 0] for i in gaussian]) - rows(eta)) * (observed / sd[:, None])
    loadings = (rows(parameters.loadings) / sd[:, None]).T
    terms = loadings[0] ** 2, loadings[0] * loadings[1], loadings[1] ** 2, jnp.log(2 * np.pi * sd**2)
    a, b, c, constant = (matmul(term, observed.astype(sd.dtype)) for term in terms)
    # The covariance (R^-1 + L'L)^-1, written so that it stays finite as rho approaches 1.
    free = 1 - rho**2
    determinant = 1 + a + c + 2 * rho * b + free * (a * c - b**2)
    first, second, cross = 1 + free * c, 1 + free * a, rho - free * b
    evidence = matmul(loadings, residual)
    pulls = first * evidence[0] + cross * evidence[1], cross * evidence[0] + second * evidence[1]
    mean = jnp.stack([pull * (1 / determinant) for pull in pulls])
    constant += jnp.log(determinant)
    return Conditional(
        mean=mean,
        sd=jnp.sqrt(jnp.stack([first, second]) / determinant[None]),
        rho=cross / jnp.sqrt(first * second),
        eta=eta + matmul(parameters.loadings, mean),
        log_likelihood=(node_sum(mean * evidence) - node_sum(residual**2) - constant) / 2,
    )


def on_nodes(
    structure: Structure,
    parameters: Parameters,
    block: Observations,
    given: Conditional,
    z: Float[Array, "trait node #patient"],
    grid: Grid,
    trait: int | None,
) -> tuple[Float[Array, "node patient"], Float[Array, " patient"]]:
    """The likelihood of one trait's other outcomes (of all, for None), `z` SDs from the traits' mean.

    The second result is a log factor that is the same at every node.
    """
    nodes, loadings = (x.astype(grid.dtype) for x in (z * given.sd[:, None], parameters.loadings))
    constant = jnp.zeros_like(given.log_likelihood)
    product = jnp.ones((z.shape[1], len(constant)), grid.dtype)
    logistic = []
    for group, y, extra in zip(structure.groups, block.y, parameters.extras, strict=True):
        if isinstance(group.outcome, Continuous) or trait not in (None, group.trait):
            continue
        eta, observed = given.eta[group.rows], block.observed[group.rows]
        if trait is None:
            shift = matmul(loadings[group.rows], nodes.reshape(2, -1)).reshape(-1, *nodes.shape[1:])
        else:
            shift = loadings[group.rows, trait, None, None] * nodes[None, trait]
        y, extra = jnp.asarray(y), jnp.asarray(extra)
        terms = jax.vmap(type(group.outcome).logistic_terms)(group.outcome, y, eta, extra)
        if terms is None:
            log_prob = _log_prob(group, y, eta[:, None] + shift, extra)
            product *= jnp.exp(
                sum(jnp.where(seen[None], one, 0) for seen, one in zip(observed, log_prob, strict=True))
            ).astype(grid.dtype)
        else:
            offset, sign, rest = terms
            logistic.append(
                (jnp.concatenate(offset), jnp.concatenate(sign), jnp.repeat(shift, sign.shape[1], 0))
            )
            constant += node_sum(rest)
    if logistic:
        offset, sign, shift = (jnp.concatenate(x).astype(grid.dtype) for x in zip(*logistic, strict=True))
        product *= logistic_product(offset, sign, shift)
    return product, constant


def _log_prob(group: Group, y: Array, eta: Array, extra: Array) -> Float[Array, "member node patient"]:
    return jax.vmap(type(group.outcome).log_prob)(group.outcome, y, eta, extra)


def block_log_likelihood(
    grid: Grid, structure: Structure, parameters: Parameters, block: Observations
) -> Float[Array, " patient"]:
    given = condition(structure, parameters, block)
    if all(isinstance(g.outcome, Continuous) for g in structure.groups):
        return given.log_likelihood
    at = partial(on_nodes, structure, parameters, block, given)
    if structure.full:
        z = jnp.asarray(grid.disc)
        product, constant = at(correlate(z[..., None], given.rho), grid, None)
        integral = matmul(normalised(-(z**2).sum(0) / 2).astype(grid.dtype), product)
    else:
        # Each outcome depends on one trait, so the double integral is F1' W F2.
        z = jnp.asarray(np.stack([grid.nodes, grid.nodes]))[..., None]
        (first, constant), (second, rest) = at(z, grid, 0), at(z, grid, 1)
        integral = double_sum(first, second, z.astype(grid.dtype), given.rho)
        constant += rest
    return given.log_likelihood + constant + jnp.log(integral.astype(constant.dtype))


def _block_total(grid: Grid, structure: Structure, parameters: Parameters, block: Observations) -> Array:
    return matmul(block_log_likelihood(grid, structure, parameters, block), block.count)


def _sum_blocks(function: Callable[[Observations], T], blocks: Observations) -> T:
    """On a CPU one block at a time, so that it stays in the cache; on a GPU all at once."""

    def step(i: Array) -> T:
        return function(materialise(lambda: jax.tree.map(itemgetter(i), blocks), i))

    if len(blocks.count) == 1:
        return function(jax.tree.map(itemgetter(0), blocks))
    each = lax.map(step, jnp.arange(len(blocks.count))) if on_cpu() else jax.vmap(function)(blocks)
    return jax.tree.map(node_sum, each)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def log_likelihood(
    grid: Grid, structure: Structure, parameters: Parameters, blocks: Observations
) -> Float[Array, ""]:
    """Of all patients, with continuous outcomes and times on their standard scales.

    Its gradient is taken block by block, while the block is still in the cache.
    """
    return _sum_blocks(partial(_block_total, grid, structure, parameters), blocks)


def _forward(
    grid: Grid, structure: Structure, parameters: Parameters, blocks: Observations
) -> tuple[Array, Parameters]:
    return _sum_blocks(
        partial(jax.value_and_grad(partial(_block_total, grid, structure)), parameters), blocks
    )


def _backward(grid: Grid, gradient: Parameters, cotangent: Array) -> tuple[None, Parameters, None]:
    return None, jax.tree.map(lambda x: cotangent * x, gradient), None


log_likelihood.defvjp(_forward, _backward)
