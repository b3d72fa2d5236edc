"""A NumPyro model as a function of one unconstrained vector.

The model's data are arguments of the compiled programs, never constants in them, so that a compilation
is reused for other data of the same shape and a compilation cache never holds patient data.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer.util import potential_energy

from brjax.runtime import brief_jit, single_core_jit


class Density(eqx.Module):
    """The posterior of `model(*args)`."""

    args: tuple[PyTree, ...]
    model: Callable[..., Any] = eqx.field(static=True)
    sites: tuple[tuple[str, tuple[int, ...]], ...] = eqx.field(static=True)
    """In the order of their names."""
    whitened: int = eqx.field(static=True, default=0)
    """How many of the last parameters the model itself makes nearly standard normal, so that they need
    no rows in a mass matrix."""

    @classmethod
    def of(cls, model: Callable[..., Any], *args: PyTree, whitened: int = 0) -> "Density":
        args = jax.device_put(args)
        shapes = _at_origin.eval_shape(model, args)
        return cls(args, model, tuple((name, one.shape) for name, one in shapes.items()), whitened)

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.sites)

    def unravel(self, position: Float[Array, " parameter"]) -> dict[str, Array]:
        parts = jnp.split(position, np.cumsum([math.prod(shape) for _, shape in self.sites])[:-1])
        return {name: part.reshape(shape) for (name, shape), part in zip(self.sites, parts, strict=True)}

    def __call__(self, position: Float[np.ndarray, " parameter"]) -> tuple[float, np.ndarray]:
        """The potential energy (minus the log density) and its gradient, on the host."""
        value, gradient = _compiled_energy(self, position)
        return float(value), np.asarray(gradient)

    def potential(self, position: Float[np.ndarray, " parameter"]) -> float:
        """The potential energy alone."""
        return float(_compiled_potential(self, position))

    def returned(self, position: Float[Array, " parameter"]) -> Any:
        """What the model returns at a position."""
        free = self.unravel(position)
        return handlers.substitute(
            self.model, substitute_fn=lambda site: _constrain(site, free.get(site["name"]))
        )(*self.args)


def _constrain(site: dict[str, Any], free: Array | None) -> Array | None:
    return None if free is None else biject_to(site["fn"].support)(free)


@partial(jax.jit, static_argnums=0)
def _at_origin(model: Callable[..., Any], args: tuple[PyTree, ...]) -> dict[str, Array]:
    free = {}

    def origin(site: dict[str, Any]) -> Array | None:
        if site["type"] == "sample" and not site["is_observed"]:
            free[site["name"]] = jnp.zeros(biject_to(site["fn"].support).inverse_shape(site["fn"].shape()))
        return _constrain(site, free.get(site["name"]))

    handlers.substitute(model, substitute_fn=origin)(*args)
    return free


def _potential(density: Density, position: Float[Array, " parameter"]) -> Float[Array, ""]:
    return potential_energy(density.model, density.args, {}, density.unravel(position))


@jax.jit
def energy(
    density: Density, position: Float[Array, " parameter"]
) -> tuple[Float[Array, ""], Float[Array, " parameter"]]:
    """The potential energy and its gradient, traced once for all the programs that use them."""
    return jax.value_and_grad(partial(_potential, density))(position)


_compiled_energy, _compiled_potential = brief_jit(energy), single_core_jit(_potential)
