"""Spreading the decision's draws over a smaller or larger number of posterior draws."""

from brjax.decision.kernel import BLOCKS


def pair(draws: int, posterior_draws: int) -> tuple[int, int]:
    """How many posterior draws to use, and how many times each, with fresh weights and noise.

    The product is `draws` where that divides evenly, and otherwise a little more.
    """
    fewest = -(-draws // posterior_draws)
    repeats = next((r for r in range(fewest, 2 * fewest) if draws % (r * BLOCKS) == 0), fewest)
    return -(-draws // repeats), repeats
