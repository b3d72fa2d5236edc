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

    def uniform(self, *shape: int) -> Float[np.ndarray, "draw weight ..."]:
        """Within (0, 1)."""
        from scipy.stats.qmc import Sobol  # slow to import

        width, sizes, rng = math.prod(shape), np.diff(block_edges(self.draws)) * self.weights, self.rng
        self.used += width
        bits = int(sizes.max() - 1).bit_length()
        points = Sobol(self.used, scramble=False).random_base2(bits)[:, -width:]
        cells = (points * 2**bits).astype(int)
        # Some pairs of dimensions are poorly spread, so no two quantities keep the same pair in every block.
        blocks = [cells[:size, rng.permutation(width)] ^ rng.integers(2**bits, size=width) for size in sizes]
        uniforms = (np.concatenate(blocks) + rng.random((sizes.sum(), width))) / 2**bits
        return uniforms.clip(1e-12, 1 - 1e-12).reshape(self.draws, self.weights, *shape)

    def normal(self, *shape: int) -> Float[np.ndarray, "draw weight ..."]:
        return ndtri(self.uniform(*shape))
