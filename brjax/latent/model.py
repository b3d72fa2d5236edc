"""The multidimensional latent trait model in NumPyro."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from brjax.inference.quadrature import Grid
from brjax.latent.likelihood import log_likelihood
from brjax.latent.structure import Observations, Parameters, Structure
from brjax.outcomes.priors import VAGUE_SD, SoftplusHalfNormal, moving_normal, vague_sd

MODIFIER_SHRINKAGE = 0.2
"""The prior SD of a treatment-by-covariate term, as a share of a main effect's default."""


class Integrated(eqx.Module):
    """Blocks of patients, and the grid on which their traits are integrated out."""

    blocks: Observations
    grid: Grid = eqx.field(static=True)


def latent_trait_model(structure: Structure, patients: Integrated) -> Parameters:
    parameters = prior(structure)
    numpyro.factor("outcomes", log_likelihood(patients.grid, structure, parameters, patients.blocks))
    return parameters


def prior(structure: Structure) -> Parameters:
    concentration = 1.0 if structure.vague else 2.0
    rho = 2 * numpyro.sample("half_rho", dist.Beta(concentration, concentration)) - 1
    loadings = _loadings(structure)
    if structure.full:
        spread = jnp.sqrt((loadings**2).sum(1) + 2 * rho * loadings.prod(1) + 1e-12)
    else:
        spread = loadings.sum(1)
    own = [
        g.outcome.prior(f"group{i}", spread[g.rows], vague=structure.vague)
        for i, g in enumerate(structure.groups)
    ]

    def joined(field: str) -> Float[Array, "criterion 1"]:
        return jnp.concatenate([getattr(one, field) for one in own])[:, None]

    slope_sd = np.concatenate([np.full((g.stop - g.start, 1), g.outcome.slope_sd) for g in structure.groups])
    sd = slope_sd * joined("slope_scale")
    main = np.arange(structure.terms)[None] < structure.main_terms
    sd = jnp.where(main, VAGUE_SD if structure.vague else sd, MODIFIER_SHRINKAGE * sd)
    return Parameters(
        intercept=joined("intercept")[:, 0],
        slopes=moving_normal("slopes", 0.0, sd, offset=jnp.zeros(sd.shape), stretch=joined("slope_stretch")),
        loadings=loadings * structure.direction[:, None] * joined("loading_scale"),
        rho=rho,
        extras=tuple(one.extra for one in own),
    )


def _loadings(structure: Structure) -> Float[Array, "criterion trait"]:
    """Loadings on unit-variance traits, positive in the direction that is better for the patient."""
    own_trait = structure.traits[:, None] == np.arange(2)
    if not (structure.full or structure.vague):
        return numpyro.sample("loadings", SoftplusHalfNormal(jnp.ones(len(own_trait))))[:, None] * own_trait

    rows, traits = np.array([(row, t) for t, row in enumerate(structure.anchors) if row is not None]).T
    if structure.vague:
        # The paper fixes an anchor's loading at 1 and frees its trait's SD: here that SD is the loading.
        anchor = vague_sd("trait_variance", traits.shape)
        sd = VAGUE_SD * jnp.zeros(2).at[traits].set(anchor)
    else:
        anchor, sd = numpyro.sample("anchor_loadings", SoftplusHalfNormal(jnp.ones(2))), jnp.ones(2)
    free = own_trait | structure.full
    free[rows] = False
    loadings = jnp.zeros(free.shape).at[rows, traits].set(anchor)
    if not free.any():
        return loadings
    sd = sd[np.nonzero(free)[1]]
    others = numpyro.sample("loadings", dist.Normal(0.0, sd) if structure.full else SoftplusHalfNormal(sd))
    return loadings.at[np.nonzero(free)].set(others)
