"""What patient rows show and their summaries hide: outcomes that move together, and events that cluster.

A patient's *influence* on an arm's criterion is, up to a factor, how far they move its estimate. The
influences' correlation is that of the estimates, and so, in large samples, of their joint posterior.
"""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import chdtrc

from brjax.decision.kernel import block_edges

_SIGNIFICANCE = 0.05


def influence_on_rate(
    y: Float[np.ndarray, " patient"], exposure: Float[np.ndarray, " patient"]
) -> Float[np.ndarray, " patient"]:
    """On sum(y) / sum(exposure), which is a mean where every exposure is 1."""
    return y - exposure * y.sum() / exposure.sum() if np.ptp(y / exposure) else np.zeros(len(y))


def influence_on_survival(
    time: Float[np.ndarray, " patient"],
    event: Bool[np.ndarray, " patient"],
    summary: str,
    horizon: float | None,
) -> Float[np.ndarray, " patient"]:
    """On a summary of Kaplan-Meier's curve: a patient's expected less observed events, weighted by time."""
    end = horizon or time.max()
    counted = event & (time <= end)
    times, events = np.unique(time[counted], return_counts=True)
    at_risk = len(time) - np.searchsorted(np.sort(time), times)
    survival = np.cumprod(1 - events / at_risk)
    weight = 1 / at_risk
    if summary == "restricted_mean":  # an event costs the area that is left
        weight *= np.cumsum((survival * np.diff(times, append=end))[::-1])[::-1]
    elif summary == "median":
        weight *= np.r_[1, survival][:-1] > 0.5
    passed = np.searchsorted(times, time, "right")
    return np.r_[0, np.cumsum(weight * events / at_risk)][passed] - counted * np.r_[0, weight][passed]


def correlations(
    influences: Iterable[Float[np.ndarray, "criterion patient"]],
) -> Float[np.ndarray, "arm criterion criterion"] | None:
    """Within each arm; None if they could all be chance. A missing outcome has no influence."""
    matrices, scores, varying = [], [], []
    for own in influences:
        products, patients = np.einsum("ip,jp->ij", own, own), own.shape[1]
        norms = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        r = np.divide(products, norms, out=np.zeros_like(products), where=norms > 0)
        scores.append(r * np.sqrt(patients - 1))
        varying.append(norms > 0)
        # A few patients must not make two criteria one.
        matrices.append(np.where(np.eye(len(r)), 1, r * patients / (patients + 2)))
    arms = np.triu(np.sum(varying, 0), 1)
    squares = np.sum(scores, 0)[arms > 0] ** 2 / arms[arms > 0]
    if not squares.size:
        return None
    # Many weak correlations, or one strong one.
    chance = 2 * min(chdtrc(squares.size, squares.sum()), squares.size * chdtrc(1, squares.max()))
    return np.stack(matrices) if chance < _SIGNIFICANCE else None


def couple(
    draws: Float[np.ndarray, "criterion draw"],
    correlation: Float[np.ndarray, "criterion criterion"],
    normal: Float[np.ndarray, "criterion draw"],
) -> Float[np.ndarray, "criterion draw"]:
    """The same draws of each criterion, reordered into a Gaussian copula. `normal` is independent noise.

    Draws stay within their block, whose spread must still show a chain's own error.
    """
    roots, vectors = np.linalg.eigh(correlation)
    scores = np.einsum("ij,jd->id", vectors * np.sqrt(roots) @ vectors.T, normal)
    coupled, edges = np.empty_like(draws), block_edges(draws.shape[1])
    for block in map(slice, edges[:-1], edges[1:]):
        np.put_along_axis(coupled[:, block], scores[:, block].argsort(1), np.sort(draws[:, block]), 1)
    return coupled


def dispersions(
    counts: list[tuple[Float[np.ndarray, " patient"], Float[np.ndarray, " patient"]]],
) -> Float[np.ndarray, " arm"]:
    """How many times Poisson's variance each arm's total has, from its counts and their exposures.

    All are 1 unless Pearson's statistic shows more than chance.
    """
    ratios, statistic, freedom = np.ones(len(counts)), 0.0, 0
    for k, (y, exposure) in enumerate(counts):
        if y.any() and len(y) > 1:
            squares = influence_on_rate(y, exposure) ** 2
            statistic += (squares / exposure).sum() * exposure.sum() / y.sum()
            freedom += len(y) - 1
            ratios[k] = max(1, squares.sum() / y.sum() * len(y) / (len(y) - 1))
    return ratios if freedom and chdtrc(freedom, statistic) < _SIGNIFICANCE else np.ones(len(counts))
