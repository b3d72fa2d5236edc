"""Gaussian outcomes."""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from brjax.outcomes.base import Columns, Outcome, Prior
from brjax.outcomes.priors import LOCATION_SD, VAGUE_SD, vague_sd
from brjax.runtime import Held


class Continuous(Outcome):
    """y = eta + noise, standardised. The extra parameter is the residual SD."""

    centre: np.ndarray
    scale: np.ndarray
    slope_sd: ClassVar[float] = 1.0
    link: ClassVar[str] = "mean difference"

    @classmethod
    def from_data(cls, columns: Columns, options: dict[str, Any]) -> Self:
        y = np.sort(columns["column"])
        return cls(np.asarray(y.mean()), np.asarray(y.std(ddof=1)))

    def encode(self, columns: Columns) -> np.ndarray:
        return ((columns["column"] - self.centre) / self.scale)[None]

    def prior(self, name: str, spread: Array, *, vague: bool) -> Prior:
        one = jnp.ones_like(spread)
        intercept = numpyro.sample(
            f"{name}_intercept", dist.Normal(0 * one, VAGUE_SD if vague else LOCATION_SD)
        )
        if vague:
            return Prior(intercept, vague_sd(f"{name}_variance", spread.shape)[:, None], one, one, one)
        # The data fix the total SD; the loading only divides it between trait and residual.
        total = numpyro.sample(f"{name}_total_sd", dist.LogNormal(0.0, 1.0).expand(spread.shape))
        residual = total / jnp.sqrt(1 + spread**2)
        return Prior(intercept, residual[:, None], residual, one, one)

    def log_prob(self, y: Array, eta: Array, extra: Array) -> Array:
        return dist.Normal(eta, extra[0]).log_prob(y)

    def mean(self, eta: Array, shift: Array, extra: Array) -> Array:
        return eta + shift

    def residual_sd(self, extra: Held) -> Held:
        return extra[0]

    def units(self) -> tuple[float, float]:
        return float(self.centre), float(self.scale)

    def link_scale(self) -> float:
        return float(self.scale)

    def extra_names(self) -> list[str]:
        return ["residual SD"]
