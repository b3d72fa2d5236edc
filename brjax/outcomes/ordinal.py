"""Ordered categories."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import logit

from brjax.outcomes.base import Columns, Outcome, Prior, exp_sum
from brjax.outcomes.priors import LOCATION_SD, VAGUE_SD, logit_inflation, ordered_normal
from brjax.runtime import matmul


class Ordinal(Outcome):
    """logit P(y > level k) = eta - cutpoint k. The criterion is the expected score.

    Observations are level numbers from 0, and the extra parameters are the cutpoints.
    """

    pooled: np.ndarray
    scores: np.ndarray
    steps: np.ndarray
    """The rise in score from each level to the next, as a share of the whole rise."""
    link: ClassVar[str] = "log odds ratio of a later level"

    @classmethod
    def from_data(cls, columns: Columns, options: dict[str, Any]) -> Self:
        scores = np.asarray(options["scores"], float)
        counts = np.bincount(columns["column"].astype(int), minlength=len(scores)) + 0.5
        steps = np.diff(scores) / (scores[-1] - scores[0])
        return cls(logit(counts.cumsum()[:-1] / counts.sum()), scores, steps)

    def encode(self, columns: Columns) -> np.ndarray:
        return (np.arange(len(self.scores))[:, None] == columns["column"]).astype(float)

    def prior(self, name: str, spread: Array, *, vague: bool) -> Prior:
        inflation = logit_inflation(spread)
        loc, sd = (0.0, VAGUE_SD / inflation[:, None]) if vague else (self.pooled, LOCATION_SD)
        cutpoints = ordered_normal(f"{name}_cutpoints", loc, sd, pooled=self.pooled) * inflation[:, None]
        return Prior(jnp.zeros_like(spread), cutpoints, jnp.ones_like(spread), inflation, inflation)

    def log_prob(self, y: Array, eta: Array, extra: Array) -> Array:
        offset, sign, constant = self.logistic_terms(y, jnp.zeros_like(y[0]), extra)
        terms = jax.nn.log_sigmoid(sign[:, None] * (offset[:, None] + eta[None]))
        return constant[None] + (jnp.abs(sign)[:, None] * terms).sum(0)

    def logistic_terms(self, y: Array, eta: Array, extra: Array) -> tuple[Array, Array, Array]:
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), and b - a is free of eta.
        offset = jnp.stack([eta - matmul(extra, y[1:]), eta - matmul(extra, y[:-1])])
        seen = matmul(jnp.ones(len(y), y.dtype), y)
        sign = jnp.stack([seen - y[0], y[-1] - seen])
        return offset, sign, matmul(jnp.log(-jnp.expm1(-jnp.diff(extra))), y[1:-1])

    def mean(self, eta: Array, shift: Array, extra: Array) -> Array:
        first, *later = (
            s / (1 + exp_sum(-eta, cut - shift)) for s, cut in zip(self.steps, extra, strict=True)
        )
        return sum(later, first)

    def units(self) -> tuple[float, float]:
        return float(self.scores[0]), float(self.scores[-1] - self.scores[0])

    def extra_names(self) -> list[str]:
        return [f"cutpoint {k + 1}" for k in range(len(self.pooled))]
