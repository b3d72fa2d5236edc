"""Right-censored times to an event."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from brjax.outcomes.base import Columns, Outcome, Prior, exp_sum
from brjax.outcomes.priors import LOCATION_SD, VAGUE_SD, ordered_normal
from brjax.outcomes.survival import summarise, totals
from brjax.runtime import matmul

_LOG_MEDIAN = -0.4
"""Averaging over the traits pulls a log cumulative hazard towards about this value."""


class TimeToEvent(Outcome):
    """Piecewise exponential: the hazard is baseline(t) * exp(eta), and the traits act as a frailty.

    Time is measured in units of the longest follow-up. The intervals hold equal numbers of events, and
    the extra parameters are their baseline hazards.
    """

    edges: np.ndarray
    pooled: np.ndarray
    """The log cumulative hazard of all patients together at the end of each interval."""
    follow_up: np.ndarray
    horizon: np.ndarray
    summary: str = eqx.field(static=True)
    link: ClassVar[str] = "log hazard ratio"

    @classmethod
    def from_data(cls, columns: Columns, options: dict[str, Any]) -> Self:
        follow_up = columns["time"].max()
        time, event = columns["time"] / follow_up, columns["event"] > 0
        intervals = options.get("intervals") or int(np.clip(np.ceil(np.cbrt(event.sum())), 1, 8))
        inner = np.quantile(time[event], np.arange(1, intervals) / intervals, method="inverted_cdf")
        edges = np.unique([0.0, *inner, 1.0])
        events, exposure = totals(edges, np.sort(time), event[np.argsort(time)])
        pooled = np.log(np.cumsum((events + 0.5) / exposure * np.diff(edges)))
        horizon = (options.get("horizon") or follow_up) / follow_up
        return cls(edges, pooled, np.asarray(follow_up), np.asarray(horizon), options["summary"])

    def encode(self, columns: Columns) -> np.ndarray:
        return _by_interval(self.edges, columns["time"] / self.follow_up, columns["event"] > 0)

    def prior(self, name: str, spread: Array, *, vague: bool) -> Prior:
        # The complementary log-log counterpart of the logit's inflation, weaker for rare events.
        k = (jnp.abs(self.pooled[:, -1] - _LOG_MEDIAN) ** 3 + 4.6) ** (-1 / 3)
        inflation = jnp.sqrt(1 + k * spread**2)
        sd = VAGUE_SD if vague else LOCATION_SD
        averaged = ordered_normal(f"{name}_log_cumulative_hazard", self.pooled, sd, pooled=self.pooled)
        cumulative = jnp.exp(_LOG_MEDIAN + (averaged - _LOG_MEDIAN) * inflation[:, None])
        hazards = jnp.diff(cumulative, prepend=0.0) / jnp.diff(self.edges)
        return Prior(jnp.zeros_like(spread), hazards, jnp.ones_like(spread), inflation, inflation)

    def log_prob(self, y: Array, eta: Array, extra: Array) -> Array:
        exposure, events = jnp.split(y, 2)
        at_event = matmul(jnp.log(extra), events)[None] + matmul(jnp.ones_like(extra), events)[None] * eta
        return at_event - matmul(extra, exposure)[None] * jnp.exp(eta)

    def mean(self, eta: Array, shift: Array, extra: Array) -> Array:
        spans = jnp.diff(jnp.minimum(self.edges, self.horizon))
        return summarise(extra, spans, self.summary, exp_sum(eta, shift))

    def of_population(
        self, eta: Array, shift: Array, extra: Array, average: Callable[[Array], Array]
    ) -> Array:
        """A median is that of the patients' mean survival curve: the mean of their own is far longer."""
        if self.summary != "median":
            return super().of_population(eta, shift, extra, average)
        frailty = exp_sum(eta, shift)

        def halve(step: Array, log_hazard: Array) -> Array:
            alive = average(jnp.exp(-jnp.exp(log_hazard)[:, None, None] * frailty))
            return log_hazard + jnp.where(alive > 0.5, 16.0, -16.0) * 0.5**step

        # Half are left when the baseline's cumulative hazard is h: the median at a frailty of log(2) / h.
        log_hazard = lax.fori_loop(0, 26, halve, jnp.zeros(len(frailty), frailty.dtype))
        return self.mean(-log_hazard, jnp.log(jnp.log(2.0)), extra[:, :, 0, 0])

    def units(self) -> tuple[float, float]:
        return 0.0, 1.0 if self.summary == "survival" else float(self.follow_up)

    def orientation(self) -> float:
        return -1.0

    def ceiling(self) -> float:
        return 1.0 if self.summary == "median" else np.inf

    def extra_names(self) -> list[str]:
        return [f"baseline hazard {k + 1}" for k in range(len(self.pooled))]


def _by_interval(edges: np.ndarray, time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Time at risk in each interval, then events in each. Intervals are closed on the right."""
    exposure = np.diff(np.minimum(edges[:, None], time), axis=0)
    interval = np.searchsorted(edges[1:-1], time)
    return np.concatenate([exposure, (np.arange(len(exposure))[:, None] == interval) & event])
