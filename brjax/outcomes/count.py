"""Counts of events over an exposure."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import gammaln
from jaxtyping import Array

from brjax.outcomes.base import Columns, Outcome, Prior, exp_sum
from brjax.outcomes.priors import LOCATION_SD, VAGUE_SD, SoftplusHalfNormal, moving_normal


class Count(Outcome):
    """Negative binomial with mean exposure * pooled rate * exp(eta). The criterion is the rate.

    The extra parameter is the dispersion: the variance is mean + dispersion * mean^2. Without it, all of
    a count's excess variation would be forced into the trait that it shares with other outcomes.
    """

    rate: np.ndarray
    link: ClassVar[str] = "log rate ratio"

    @classmethod
    def from_data(cls, columns: Columns, options: dict[str, Any]) -> Self:
        y = columns["column"]
        return cls(np.asarray((y.sum() + 0.5) / np.sort(columns.get("exposure", np.ones_like(y))).sum()))

    def encode(self, columns: Columns) -> np.ndarray:
        y = columns["column"]
        return np.stack([y, np.log(self.rate * columns.get("exposure", np.ones_like(y)))])

    def prior(self, name: str, spread: Array, *, vague: bool) -> Prior:
        one = jnp.ones_like(spread)
        total = numpyro.sample(f"{name}_total_sd", SoftplusHalfNormal(one))
        # As for a continuous outcome, the loading divides the total SD, here of the log rate.
        residual = total if vague else total / jnp.sqrt(1 + spread**2)
        scale = one if vague else residual
        offset = -((scale * spread) ** 2) / 2
        loc, sd = (0.0, VAGUE_SD) if vague else (offset, LOCATION_SD)
        intercept = moving_normal(f"{name}_intercept", loc, sd, offset=offset, stretch=one)
        return Prior(intercept, 1e-6 + jnp.expm1(residual**2)[:, None], scale, one, one)

    def log_prob(self, y: Array, eta: Array, extra: Array) -> Array:
        count, size = y[:1], 1 / extra[0]
        log_odds = eta + y[1:] - jnp.log(size)
        constant = gammaln(count + size) - gammaln(size) - gammaln(count + 1)
        return constant + count * log_odds - (count + size) * jnp.log1p(jnp.exp(log_odds))

    def mean(self, eta: Array, shift: Array, extra: Array) -> Array:
        return exp_sum(eta, shift)

    def units(self) -> tuple[float, float]:
        return 0.0, float(self.rate)

    def extra_names(self) -> list[str]:
        return ["dispersion"]
