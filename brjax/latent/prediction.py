"""Patients' criteria under every arm, in the layout of the SMAA kernel's tiles."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from brjax.decision.kernel import window
from brjax.decision.noise import Noise
from brjax.latent.structure import Parameters, Structure
from brjax.runtime import Held, materialise, matmul

Traits = Float[Array, "draw trait patient"]


def criteria(
    structure: Structure,
    eta: Float[Array, "criterion ..."],
    shift: Float[Array, "criterion ..."],
    extras: tuple[Float[Array, "member extra ..."], ...],
) -> list[Float[Array, "member ..."]]:
    """Each group's criteria at the linear predictors `eta + shift`, on their standard scales."""
    return [
        jax.vmap(type(g.outcome).mean)(g.outcome, eta[g.rows], shift[g.rows], extra)
        for g, extra in zip(structure.groups, extras, strict=True)
    ]


def random_terms(
    structure: Structure,
    parameters: Parameters,
    noise: Noise,
    *,
    traits: bool,
    residuals: bool,
) -> Float[np.ndarray, "draw #repeat criterion #arm"]:
    """What chance adds to a linear predictor: traits from their prior, which the arms share, and
    residual noise, which they do not."""
    draws, count = parameters.intercept.shape
    terms = np.zeros(
        (draws, noise.weights if traits or residuals else 1, count, structure.arms if residuals else 1)
    )
    if traits:
        z, rho = noise.normal(2), parameters.rho[:, None]
        z[..., 1] = rho * z[..., 0] + np.sqrt(1 - rho**2) * z[..., 1]
        terms += (z @ parameters.loadings.swapaxes(1, 2))[..., None]
    for group, extra in zip(structure.groups, parameters.extras, strict=True):
        if residuals and (sd := group.outcome.residual_sd(extra.transpose(2, 0, 1))) is not None:
            terms[:, :, group.rows] += sd[:, None, :, None] * noise.normal(sd.shape[1], structure.arms)
    return terms


class Predictor(eqx.Module):
    """Posterior draws and base noise, arranged so that only the covariates' term differs by patient."""

    structure: Structure
    slopes: Float[Held, "draw criterion #arm covariate"]
    shift: Float[Held, "draw #weight criterion arm"]
    loadings: Float[Held, "draw criterion trait"]
    extras: tuple[Float[Held, "draw member extra"], ...]

    @classmethod
    def of(
        cls, structure: Structure, parameters: Parameters, chance: np.ndarray | float = 0.0
    ) -> "Predictor":
        """`chance` is from `random_terms`."""
        intercepts, slopes = structure.by_arm(parameters)
        return cls(structure, slopes, intercepts[:, None] + chance, parameters.loadings, parameters.extras)

    def __call__(
        self, index: Int[Array, " draw"], covariates: Float[Held, "covariate patient"], traits: Traits | None
    ) -> list[Float[Array, "member arm draw #weight patient"]]:
        """Each group's criteria in the draws `index`. `traits` replace those in the base noise."""

        def select() -> tuple[Array, Array, Array, tuple[Array, ...], Array | None]:
            return (
                window(self.slopes, index).transpose(1, 2, 0, 3),
                window(self.shift, index).transpose(2, 3, 0, 1)[..., None],
                window(self.loadings, index).transpose(2, 1, 0)[:, :, None, :, None],
                tuple(
                    window(extra, index).transpose(1, 2, 0)[:, :, None, :, None, None]
                    for extra in self.extras
                ),
                None if traits is None else window(traits, index).swapaxes(0, 1)[:, None, None],
            )

        slopes, shift, loadings, extras, own = materialise(select, index[0])
        eta = matmul(slopes, covariates)
        if own is not None:
            eta += loadings[0] * own[0] + loadings[1] * own[1]
        return criteria(self.structure, eta[:, :, :, None], shift, extras)

    def mean(
        self, covariates: Float[Held, "covariate patient"], traits: Traits
    ) -> Float[Array, "patient arm criterion"]:
        """Each patient's posterior mean criteria."""

        def add(total: Array, i: Array) -> tuple[Array, None]:
            return total + jnp.concatenate(self(i[None], covariates, traits))[:, :, 0, 0], None

        start = jnp.zeros((*self.shift.shape[2:], covariates.shape[1]), covariates.dtype)
        return lax.scan(add, start, jnp.arange(len(traits)))[0].T / len(traits)
