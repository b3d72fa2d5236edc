"""One arm's times to an event as a piecewise exponential model (Castillo and van der Pas, 2021)."""

import numpy as np
from jaxtyping import Bool, Float

from brjax.outcomes.survival import summarise

_MOST_INTERVALS = 30


def edges_by_events(
    time: Float[np.ndarray, " patient"], event: Bool[np.ndarray, " patient"], end: float
) -> Float[np.ndarray, " edge"]:
    """Intervals up to `end` with equal numbers of events, and one more after the last event.

    The cumulative hazard meets Nelson and Aalen's at each edge, so the curve follows Kaplan-Meier wherever
    it falls, in any unit of time.
    """
    times = time[event & (time <= end)]
    count = min(int(np.ceil(1.5 * np.sqrt(len(times)))), _MOST_INTERVALS)
    inner = np.quantile(times, np.arange(1, count + 1) / count, method="inverted_cdf") if count else times
    return np.unique([0.0, *inner, end])


def criterion(
    hazards: Float[np.ndarray, "interval draw"], edges: np.ndarray, summary: str, horizon: float | None
) -> Float[np.ndarray, " draw"]:
    """A median that is not reached comes out as the last edge, which may be infinite."""
    if summary == "mean":
        return 1 / hazards[0]
    end = horizon or edges[-1]
    unit = end if np.isfinite(end) else 1 / np.median(hazards)
    spans = np.diff(np.minimum(edges, end)) / unit
    with np.errstate(invalid="ignore"):
        value = summarise(hazards * unit, spans, summary)
    return value if summary == "survival" else value * unit
