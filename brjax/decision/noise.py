"""Base noise, drawn once on the host and shared by all patients."""

import math

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from brjax.decision.kernel import block_edges


def uniform(
    rng: np.random.Generator, draws: int, weights: int, *shape: int
) -> Float[np.ndarray, "draw weight ..."]:
    """Uniforms in (0, 1), a Latin hypercube within each of the kernel's blocks.

    Stratifying lowers the Monte Carlo error; independent blocks keep its estimate honest.
    """
    width = math.prod(shape)
    blocks = []
    for size in np.diff(block_edges(draws)) * weights:
        strata = rng.permuted(np.broadcast_to(np.arange(size), (width, size)), axis=1)
        blocks.append((strata + rng.random((width, size))).T / size)
    return np.concatenate(blocks).clip(1e-12, 1 - 1e-12).reshape(draws, weights, *shape)


def normal(
    rng: np.random.Generator, draws: int, weights: int, *shape: int
) -> Float[np.ndarray, "draw weight ..."]:
    return ndtri(uniform(rng, draws, weights, *shape))
