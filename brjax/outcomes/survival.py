"""Piecewise exponential survival, for every model that uses it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from brjax.runtime import at_least, at_most, namespace


def summarise(hazards: Iterable[Any], spans: Any, summary: str, frailty: Any = 1.0) -> Any:
    """The "survival" after the `spans`, or the "restricted_mean" or "median" within them.

    `hazards` has an array for each span, which `frailty` multiplies.
    """
    xp = namespace(hazards, frailty)
    before: Any = 0.0  # the baseline's cumulative hazard
    total: Any = 0.0
    for span, hazard in zip(spans, hazards, strict=True):
        rate = at_least(hazard * frailty, 1e-20)
        if summary == "median":
            total += at_most(at_least((np.log(2).item() - before * frailty) / rate, 0), span)
        elif summary == "restricted_mean":
            total -= xp.exp(-before * frailty) * xp.expm1(-rate * span) / rate
        before += hazard * span
    return xp.exp(-before * frailty) if summary == "survival" else total


def cumulative_hazard(
    hazards: Float[np.ndarray, "interval draw"],
    edges: Float[np.ndarray, " edge"],
    at: Float[np.ndarray, " time"],
) -> Float[np.ndarray, "time draw"]:
    return np.diff(np.minimum(edges, at[:, None])) @ hazards


def totals(
    edges: Float[np.ndarray, " edge"],
    time: Float[np.ndarray, " patient"],
    event: Bool[np.ndarray, " patient"],
) -> tuple[Float[np.ndarray, " interval"], Float[np.ndarray, " interval"]]:
    """All patients' events and time at risk in each interval. Intervals are closed on the right."""
    within = event & (time <= edges[-1])
    events = np.bincount(np.searchsorted(edges[1:-1], time[within]), minlength=len(edges) - 1)
    return events.astype(float), np.diff([np.minimum(time, edge).sum() for edge in edges])


def kaplan_meier(
    time: Float[np.ndarray, " patient"], event: Bool[np.ndarray, " patient"], at: Float[np.ndarray, " point"]
) -> Float[np.ndarray, " point"]:
    times, events = np.unique(time[event], return_counts=True)
    at_risk = len(time) - np.searchsorted(np.sort(time), times)
    return np.r_[1, np.cumprod(1 - events / at_risk)][np.searchsorted(times, at, "right")]
