"""Spreading the decision's draws over a smaller or larger number of posterior draws."""

import numpy as np
from jaxtyping import Int

from brjax.decision.kernel import BLOCKS


def pair(draws: int, posterior_draws: int) -> tuple[int, int]:
    """How many posterior draws to use, and how many times each, with fresh weights and noise.

    The product is `draws` where that divides evenly, and otherwise a little more.
    """
    fewest = -(-draws // posterior_draws)
    repeats = next((r for r in range(fewest, 2 * fewest) if draws % (r * BLOCKS) == 0), fewest)
    return -(-draws // repeats), repeats


def evenly(count: int, total: int) -> Int[np.ndarray, " count"]:
    """`count` of the numbers below `total`, evenly spaced and in order."""
    return np.arange(count) * total // count
