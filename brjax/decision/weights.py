"""Distributions of weights, and weights from pairwise comparisons."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from brjax.decision.dirichlet import LOG_FLOOR
from brjax.decision.polytope import Polytope

_RANDOM_INDEX = (
    0.5247,
    0.8816,
    1.1086,
    1.2479,
    1.3417,
    1.4057,
    1.4499,
    1.4854,
    1.514,
    1.5365,
    1.5551,
    1.5713,
)
"""For 3 to 14 criteria."""


class Dirichlet(NamedTuple):
    """Dirichlet(confidence * mean). An infinite confidence fixes the weights."""

    mean: Float[np.ndarray, " criterion"]
    confidence: float

    def sample(self, rng: np.random.Generator, draws: int) -> Float[np.ndarray, "criterion draw"]:
        """In log space, so that a positive mean never gives a weight of zero."""
        if self.confidence > 1e30:
            return self.mean[:, None].repeat(draws, 1)
        logs = np.full((len(self.mean), draws), -np.inf)
        for row, a in zip(logs, np.maximum(self.confidence * self.mean, 1e-300), strict=True):
            if a >= 0.999:
                row[:] = np.log(rng.standard_gamma(a if abs(a - 1) > 1e-12 else 1, draws))
            elif a > 1e-300:
                row[:] = np.log(rng.standard_gamma(a + 1, draws)) - rng.standard_exponential(draws) / a
        weights = np.exp(np.maximum(logs - logs.max(0), LOG_FLOOR)) * (self.mean > 0)[:, None]
        return weights / weights.sum(0)


Distribution = Dirichlet | Polytope


class Priorities(NamedTuple):
    """The analytic hierarchy process's weights, and how far the comparisons are from consistent."""

    weights: Float[np.ndarray, " criterion"]
    lambda_max: float
    consistency_index: float
    consistency_ratio: float


def random_index(criteria: int) -> float:
    """The mean consistency index of random comparisons on Saaty's scale (Alonso and Lamata, 2006)."""
    if criteria - 3 < len(_RANDOM_INDEX):
        return _RANDOM_INDEX[criteria - 3]
    return (1.7699 * criteria - 4.3513) / (criteria - 1)


def priorities(matrix: Float[np.ndarray, "criterion criterion"], *, geometric: bool = False) -> Priorities:
    """`matrix[i, j]` is how many times more important i is than j."""
    roots, vectors = np.linalg.eig(matrix)
    largest, count = roots.real.argmax(), len(matrix)
    weights = np.exp(np.log(matrix).mean(1)) if geometric else np.abs(vectors[:, largest])
    index = max(0.0, (roots[largest].real - count) / (count - 1)) if count > 2 else 0.0
    ratio = index / random_index(count) if count > 2 else 0.0
    return Priorities(weights / weights.sum(), float(roots[largest].real), float(index), float(ratio))
