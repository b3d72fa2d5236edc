"""Yes-or-no outcomes."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import logit

from brjax.outcomes.base import Columns, Outcome, Prior, exp_sum
from brjax.outcomes.priors import LOCATION_SD, VAGUE_SD, logit_inflation, moving_normal


class Binary(Outcome):
    """logit P(y = 1) = eta. The criterion is that probability."""

    pooled: np.ndarray
    link: ClassVar[str] = "log odds ratio"

    @classmethod
    def from_data(cls, columns: Columns, options: dict[str, Any]) -> Self:
        y = columns["column"]
        return cls(np.asarray(logit((y.sum() + 0.5) / (len(y) + 1))))

    def encode(self, columns: Columns) -> np.ndarray:
        return 2 * columns["column"][None] - 1

    def prior(self, name: str, spread: Array, *, vague: bool) -> Prior:
        inflation = logit_inflation(spread)
        # The intercept that keeps the pooled probability is close to pooled * sqrt(1 + k spread^2),
        # where k falls to 1 / |pooled| for rare events. The stretch is its derivative in `pooled`.
        cube = jnp.abs(self.pooled) ** 3
        k = (cube + 10) ** (-1 / 3)
        growth = jnp.sqrt(1 + k * spread**2)
        stretch = growth - cube * k**4 * spread**2 / (2 * growth)
        loc, sd = (0.0, VAGUE_SD) if vague else (self.pooled * inflation, LOCATION_SD * inflation)
        intercept = moving_normal(f"{name}_intercept", loc, sd, offset=self.pooled * growth, stretch=stretch)
        return Prior(intercept, jnp.zeros((len(spread), 0)), jnp.ones_like(spread), inflation, stretch)

    def log_prob(self, y: Array, eta: Array, extra: Array) -> Array:
        return jax.nn.log_sigmoid(y * eta)

    def logistic_terms(self, y: Array, eta: Array, extra: Array) -> tuple[Array, Array, Array]:
        return eta[None], y, jnp.zeros_like(eta)

    def mean(self, eta: Array, shift: Array, extra: Array) -> Array:
        return 1 / (1 + exp_sum(-eta, -shift))
