"""Many small, independent posteriors at once: their densities, and their modes by optax.

The model has one latent site `z`, with the axes `parameter lane`, and every site has the lane last. That
keeps the long axis innermost, where `vmap` would put it first.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree
from numpyro import handlers

from brjax.runtime import Held

_TRACING = threading.RLock()  # NumPyro's handlers are not thread-safe
_MOST_STEPS = 100


def log_densities(
    model: Callable[..., Any], args: tuple[PyTree, ...], z: Float[Array, "parameter lane"] | None = None
) -> Float[Array, " lane"]:
    with _TRACING, numpyro.validation_enabled(False):
        sites = handlers.trace(handlers.substitute(model, {"z": z})).get_trace(*args)
        terms = [site["fn"].log_prob(site["value"]) for site in sites.values() if site["type"] == "sample"]
    return sum((term.sum(range(term.ndim - 1)) for term in terms[1:]), terms[0].sum(0))


class Modes(NamedTuple):
    position: Float[Held, "parameter lane"]
    energy: Float[Held, " lane"]
    """Minus the log density."""
    hessian: Float[Held, "parameter parameter lane"]
    converged: Bool[Held, " lane"]

    def best_of(self, starts: int) -> Int[np.ndarray, " problem"]:
        """The lowest among searches whose lanes are laid out as `problem start`, a converged one if any."""
        energy = np.nan_to_num(np.asarray(self.energy) + 1e-3 * ~np.asarray(self.converged), nan=np.inf)
        by_problem = energy.reshape(-1, starts)
        # Searches that found one mode differ by rounding. The first is taken, so that the choice is stable.
        best = (by_problem <= by_problem.min(1, keepdims=True) + 1e-6).argmax(1)
        return np.arange(len(best)) * starts + best

    def covariance(self) -> Float[np.ndarray, "lane parameter parameter"]:
        """Laplace's. Where a search failed, directions of no curvature get a variance of 1."""
        curvature, axes = np.linalg.eigh(
            np.nan_to_num(np.moveaxis(np.asarray(self.hessian), -1, 0), posinf=0, neginf=0)
        )
        return (axes / np.where(curvature > 1e-6, curvature, 1)[:, None]) @ axes.swapaxes(1, 2)


def _eliminate(hessian: Array, gradient: Array) -> tuple[Array, Array]:
    """Newton's step by Gauss-Jordan with pivots kept positive, so it descends; and whether they all were."""
    rows = [[*row, last] for row, last in zip(hessian, gradient, strict=True)]
    definite = jnp.asarray(True)
    for k in range(len(rows)):
        definite &= rows[k][k] > 0
        scale = 1 / jnp.where(rows[k][k] > 1e-3, rows[k][k], 0.5 - rows[k][k])
        pivot = [x * scale for x in rows[k]]
        rows = [
            pivot if j == k else [x - row[k] * p for x, p in zip(row, pivot, strict=True)]
            for j, row in enumerate(rows)
        ]
    return jnp.stack([row[-1] for row in rows]), definite


def _scale_by_curvature() -> optax.GradientTransformationExtraArgs:
    """Its state says whether the Hessian was positive definite."""
    return optax.GradientTransformationExtraArgs(
        lambda params: jnp.asarray(False),
        lambda updates, state, params=None, *, hessian: _eliminate(hessian, updates),
    )


_NEWTON = optax.chain(_scale_by_curvature(), optax.clip_by_global_norm(2.0), optax.scale(-1.0))


def _newton_step(gradient: Array, hessian: Array) -> tuple[Array, Array]:
    step, (definite, *_) = _NEWTON.update(gradient, _NEWTON.init(gradient), hessian=hessian)
    return step, definite


def find_modes(
    model: Callable[..., Any], args: tuple[PyTree, ...], start: Float[Array, "parameter lane"]
) -> Modes:
    """Each lane's mode by Newton's method, backtracking where a step does not lower the energy.

    A lane that has converged stands still, so its result does not depend on the others.
    """
    count, eps = len(start), float(jnp.finfo(start.dtype).eps)
    tolerance = max(2e-4, 5 * eps**0.5)  # the last step is still taken, which squares the error
    axes = jnp.broadcast_to(jnp.eye(count, dtype=start.dtype)[..., None], (count, *start.shape))

    def total(z: Array) -> tuple[Array, Array]:
        energy = -log_densities(model, args, z)
        return energy.sum(), energy

    def search(state: tuple[Modes, Array, Array]) -> tuple[Modes, Array, Array]:
        best, step, number = state
        trial = optax.apply_updates(best.position, step)
        gradient, curve, energy = jax.linearize(jax.grad(total, has_aux=True), trial, has_aux=True)
        hessian = jax.vmap(curve)(axes)
        onward, definite = jax.vmap(_newton_step, -1, -1)(gradient, hessian)
        length = jnp.abs(onward).max(0)
        better = (energy <= best.energy + 1e3 * eps * (1 + jnp.abs(energy))) & jnp.isfinite(length + energy)
        moves = better & ~best.converged
        found = Modes(trial, energy, hessian, definite & (length < tolerance))
        best, step = jax.tree.map(
            lambda new, old: jnp.where(jnp.broadcast_to(moves, new.shape), new, old),
            (found, onward),
            (best, jnp.where(best.converged[None], step, step / 3)),
        )
        return best, step, number + 1

    first = Modes(start, jnp.full_like(start[0], jnp.inf), axes, jnp.zeros(start.shape[1], bool))
    best, step, _ = lax.while_loop(
        lambda state: ~state[0].converged.all() & (state[2] < _MOST_STEPS),
        search,
        (first, jnp.zeros_like(start), jnp.zeros((), int)),
    )
    return best._replace(position=best.position + best.converged[None] * step)
