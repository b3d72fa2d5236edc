"""Distributions that are taken as they stand, and relative effects on a baseline."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit, ndtri


class Link(NamedTuple):
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


LINKS = {
    "identity": Link(np.asarray, np.asarray),
    "log": Link(np.log, np.exp),
    "logit": Link(logit, expit),
    "cloglog": Link(lambda p: np.log(-np.log1p(-p)), lambda x: -np.expm1(-np.exp(x))),
}


def _from_interval(rng: np.random.Generator, draws: int, link: str, *given: float) -> np.ndarray:
    """Half a normal on each side of the estimate, so that it and both 95% limits come out as published."""
    estimate, lower, upper = LINKS[link].forward(np.array(given))
    z = rng.standard_normal(draws) / ndtri(0.975)
    return LINKS[link].inverse(estimate + z * np.where(z < 0, estimate - lower, upper - estimate))


FAMILIES: dict[str, Callable[..., np.ndarray]] = {
    "beta": lambda rng, draws, a, b: rng.beta(a, b, draws),
    "normal": lambda rng, draws, mean, sd: rng.normal(mean, sd, draws),
    "lognormal": lambda rng, draws, mean, sd: rng.lognormal(mean, sd, draws),
    "student_t": lambda rng, draws, centre, scale, freedom: centre + scale * rng.standard_t(freedom, draws),
    "gamma": lambda rng, draws, shape, rate: rng.standard_gamma(shape, draws) / rate,
    "uniform": lambda rng, draws, low, high: rng.uniform(low, high, draws),
    "exact": lambda rng, draws, value: np.full(draws, value, float),
    "estimate": _from_interval,
}


class Stated(NamedTuple):
    family: str
    parameters: tuple[Any, ...]

    def draw(self, rng: np.random.Generator, draws: int) -> Float[np.ndarray, "1 draw"]:
        return FAMILIES[self.family](rng, draws, *self.parameters)[None]


def relative_to(
    baseline: Float[np.ndarray, " draw"],
    mean: Float[np.ndarray, " arm"],
    covariance: Float[np.ndarray, "arm arm"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "arm draw"]:
    """Each arm on the link scale. The covariance may be singular, as the baseline arm's row is zero."""
    variances, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(variances.clip(0))) @ axes.T * (covariance.diagonal() > 0)[:, None]
    return baseline + mean[:, None] + root @ rng.standard_normal((len(mean), len(baseline)))
