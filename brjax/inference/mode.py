"""The posterior mode by optax's L-BFGS, and the Gaussian that matches its curvature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import optax
from jaxtyping import Float

from brjax.inference.density import Density
from brjax.runtime import brief_jit, in_threads, namespace

Energy = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A `Density`, or any other function from a position to a potential energy and its gradient."""

_LBFGS = optax.scale_by_lbfgs(memory_size=20)
_start, _direction = brief_jit(_LBFGS.init), brief_jit(_LBFGS.update)

_SMALLEST_CURVATURE = 0.3
"""A flatter direction is taken to be this curved: a wide tail, not a wide posterior."""


class Gaussian(NamedTuple):
    """The distribution of `centre + root @ z` for standard normal z. Past its end `root` is the identity."""

    centre: Float[np.ndarray, " parameter"]
    root: Float[np.ndarray, "leading leading"]

    def at(self, z: Float[np.ndarray, "... parameter"]) -> Float[np.ndarray, "... parameter"]:
        return self.centre + _leading_product(z, self.root.T)

    def pull_back(self, gradient: Float[np.ndarray, " parameter"]) -> Float[np.ndarray, " parameter"]:
        """A gradient by the parameters as one by z."""
        return _leading_product(gradient, self.root)


def _leading_product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    product = x[..., : len(matrix)] @ matrix
    return namespace(product).concat([product, x[..., len(matrix) :]], axis=-1)


def minimise(density: Energy, start: np.ndarray, *, steps: int = 1000) -> tuple[float, np.ndarray]:
    """A local minimum of the potential energy, and its position.

    The line search backtracks on the host: inside `jit` it would compile the model once more.
    """
    position, state = start, _start(start)
    value, gradient = density(position)
    history = [value]
    while np.isfinite(value) and len(history) <= steps:
        update, state = _direction(gradient, state, position)
        direction = np.asarray(update)
        if not direction @ gradient > 0:  # a non-convex stretch spoilt the memory
            direction, state = gradient / max(1, np.linalg.norm(gradient)), _start(start)
        for step in min(1, 2 / max(2, np.abs(direction).max())) * 0.5 ** np.arange(25):
            trial_value, trial_gradient = density(position - step * direction)
            if (
                trial_value <= value - 1e-4 * step * (direction @ gradient)
                and np.isfinite(trial_gradient).all()
            ):
                break
        else:
            break
        position, value, gradient = position - step * direction, trial_value, trial_gradient
        history.append(value)
        if len(history) > 20 and history[-20] - value < 1e-3:
            break
    return (value if np.isfinite(value) else np.inf), position


def laplace(density: Density, rng: np.random.Generator, *, searches: int = 4) -> Gaussian:
    """The best mode that several searches find, with the inverse Hessian there as covariance."""
    starts = rng.normal(0, 0.3, (searches, density.size))
    starts[0] = 0
    # NumPyro's handlers are not thread-safe, so the model is traced here, before the threads start.
    density(starts[0])
    _, mode = min(in_threads(lambda start: minimise(density, start), starts), key=lambda found: found[0])
    leading, whitened = np.split(mode, [density.size - density.whitened])

    def along_leading(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(np.append(position, whitened))
        return value, gradient[: len(leading)]

    return Gaussian(mode, around(along_leading, leading).root)


def around(density: Energy, mode: Float[np.ndarray, " parameter"]) -> Gaussian:
    """The Gaussian with the density's curvature at a mode."""

    def column(step: np.ndarray) -> np.ndarray:
        return (density(mode + step)[1] - density(mode - step)[1]) / (2 * step.sum())

    hessian = np.stack(list(in_threads(column, 2e-3 * np.eye(len(mode)))))
    curvature, axes = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
    return Gaussian(mode, (axes / np.sqrt(np.maximum(curvature, _SMALLEST_CURVATURE))) @ axes.T)
