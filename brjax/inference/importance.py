"""Draws from a posterior of few dimensions, by adaptive importance sampling."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.special import gammaln, softmax

_TAIL = 5
"""The degrees of freedom of the Student t proposals."""

_FROM_PRIOR = 0.1
"""This share of the proposals is standard normal, which bounds the weights and finds a second mode."""

_PILOT = 2048
_MOST_PILOTS = 6


def importance_draws(
    log_density: Callable[[Float[np.ndarray, "parameter draw"]], Float[np.ndarray, " draw"]],
    centre: Float[np.ndarray, " parameter"],
    covariance: Float[np.ndarray, "parameter parameter"],
    rng: np.random.Generator,
    draws: int,
) -> tuple[Float[np.ndarray, "parameter draw"], float]:
    """Equally weighted draws, and the effective size of the proposals from which they were resampled.

    The prior is standard normal. Proposals are Student t, first with the given centre and covariance and
    then with those of the weighted proposals before.
    """

    def weighted(count: int) -> tuple[np.ndarray, np.ndarray]:
        size, root, own = len(centre), np.linalg.cholesky(covariance), int((1 - _FROM_PRIOR) * count)
        z = rng.normal(size=(size, count))
        z[:, :own] = centre[:, None] + root @ z[:, :own] / np.sqrt(rng.chisquare(_TAIL, own) / _TAIL)
        distance = ((np.linalg.inv(root) @ (z - centre[:, None])) ** 2).sum(0)
        student = gammaln((_TAIL + size) / 2) - gammaln(_TAIL / 2) - size / 2 * np.log(_TAIL / 2)
        student -= np.log(root.diagonal()).sum() + (_TAIL + size) / 2 * np.log1p(distance / _TAIL)
        proposal = np.logaddexp(np.log(own) + student, np.log(count - own) - (z**2).sum(0) / 2)
        return z, softmax(np.nan_to_num(log_density(z) - proposal, nan=-np.inf))

    for _ in range(_MOST_PILOTS):
        z, weights = weighted(_PILOT)
        effective = 1 / (weights @ weights)
        trust, centre = effective / (effective + 10), z @ weights
        covariance = trust * np.cov(z, aweights=weights, ddof=0) + (1 - trust) * covariance
        if effective > _PILOT / 5:
            break
    z, weights = weighted(_PILOT * -(-3 * draws // _PILOT))
    chosen = np.searchsorted(weights.cumsum(), (np.arange(draws) + rng.random()) / draws)
    return z[:, rng.permutation(np.minimum(chosen, len(weights) - 1))], float(1 / (weights @ weights))
