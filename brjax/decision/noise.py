"""Base noise, drawn once on the host and shared by all patients."""

import math

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from brjax.decision.kernel import block_edges


class Noise:
    """Hands out the dimensions of one Sobol sequence, randomised anew in each of the kernel's blocks.

    Every point is uniform, so estimates are unbiased. Together the points are evenly spread over pairs
    of quantities too, such as a weight and its criterion's residual, which lowers the Monte Carlo error.
    Independent blocks keep its estimate honest.
    """

    def __init__(self, rng: np.random.Generator, draws: int, weights: int = 1) -> None:
        self.rng, self.draws, self.weights, self.used = rng, draws, weights, 0
        # An order of its own keeps these points from lining up with another sequence's.
        self.orders = [rng.permutation(size) for size in np.diff(block_edges(draws)) * weights]

    def uniform(self, *shape: int) -> Float[np.ndarray, "draw weight ..."]:
        """Within (0, 1)."""
        from scipy.stats.qmc import Sobol  # slow to import

        width, rng = math.prod(shape), self.rng
        self.used += width
        bits = (max(map(len, self.orders)) - 1).bit_length()
        cells = (Sobol(self.used, scramble=False).random_base2(bits)[:, -width:] * 2**bits).astype(int)
        # Some pairs of dimensions are poorly spread, so no two quantities keep the same pair in every block.
        blocks = [
            cells[rows][:, rng.permutation(width)] ^ rng.integers(2**bits, size=width) for rows in self.orders
        ]
        uniforms = (np.concatenate(blocks) + rng.random((self.draws * self.weights, width))) / 2**bits
        return uniforms.clip(1e-12, 1 - 1e-12).reshape(self.draws, self.weights, *shape)

    def normal(self, *shape: int) -> Float[np.ndarray, "draw weight ..."]:
        return ndtri(self.uniform(*shape))
