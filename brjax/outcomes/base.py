"""What every outcome type provides."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brjax.runtime import Held, at_least, at_most

Columns = dict[str, Float[np.ndarray, " patient"]]
"""An outcome's columns by their key in the spec, for the patients in whom it was observed."""


class Prior(NamedTuple):
    """A group of outcomes' own parameters, and how their loadings and slopes are scaled.

    Priors are stated on the population-averaged scale, where they mean the same whatever the loading.
    """

    intercept: Float[Array, " criterion"]
    extra: Float[Array, "criterion extra"]
    loading_scale: Float[Array, " criterion"]
    """From the sampled loading to the loading on the link scale."""
    slope_scale: Float[Array, " criterion"]
    """From a population-averaged slope to a slope given the traits."""
    slope_stretch: Float[Array, " criterion"]
    """How the data scale a slope with the loading. It affects the sampler's speed, never the posterior."""


class Outcome(eqx.Module):
    """One criterion's outcome model, on a standard scale that is free of the data's units.

    Outcomes of one type and shape are stacked along a leading `criterion` axis. `prior` takes the stack;
    the other methods take one outcome and are mapped over it.
    """

    slope_sd: ClassVar[float] = 2.5
    link: ClassVar[str]
    """What a treatment effect is measured in."""

    @classmethod
    @abstractmethod
    def from_data(cls, columns: Columns, options: dict[str, Any]) -> Self:
        """Take units and prior centres from the observations. `options` are the spec's."""

    @abstractmethod
    def encode(self, columns: Columns) -> Float[np.ndarray, "column patient"]:
        """The observations as `log_prob` takes them. Zeros must be harmless: they stand for missing."""

    @abstractmethod
    def prior(self, name: str, spread: Float[Array, " criterion"], *, vague: bool) -> Prior:
        """Declare NumPyro sites. `spread` is the SD of the traits' term, as the loadings were sampled."""

    @abstractmethod
    def log_prob(
        self, y: Float[Array, "column patient"], eta: Float[Array, "node patient"], extra: Array
    ) -> Float[Array, "node patient"]:
        """Log density of the observations at the linear predictor `eta`."""

    @abstractmethod
    def mean(self, eta: Array, shift: Array, extra: Float[Array, "extra ..."]) -> Array:
        """The criterion at the linear predictor `eta + shift`, on the standard scale.

        The two parts vary along different axes and come apart, so that `exp_sum` can factor them.
        """

    def of_population(
        self, eta: Array, shift: Array, extra: Array, average: Callable[[Array], Array]
    ) -> Array:
        """The criterion of many patients together. `average` reduces an array like `mean`'s over them."""
        return average(self.mean(eta, shift, extra))

    def residual_sd(self, extra: Float[Held, "extra ..."]) -> Held | None:
        """The SD of the Gaussian noise around the linear predictor, for outcomes that have it."""
        return None

    def logistic_terms(
        self, y: Array, eta: Float[Array, " patient"], extra: Array
    ) -> tuple[Array, Array, Array] | None:
        """Optional fast path: `(offset, sign, constant)`, the first two `[term, patient]`, such that
        `log_prob(eta + s) = constant + sum(log_sigmoid(sign * (offset + s)))` over terms with a sign."""
        return None

    def units(self) -> tuple[float, float]:
        """`(centre, scale)`: the criterion in the data's units is `centre + scale * mean`."""
        return 0.0, 1.0

    def link_scale(self) -> float:
        """From the linear predictor to the units in which treatment effects are reported."""
        return 1.0

    def orientation(self) -> float:
        """+1 if the criterion rises with the linear predictor, -1 if it falls."""
        return 1.0

    def ceiling(self) -> float:
        """The value on the standard scale from which `mean` only says "at least this"."""
        return np.inf

    def extra_names(self) -> list[str]:
        return []


def exp_sum(a: Array, b: Array) -> Array:
    """exp(a + b) at the cost of the two smaller arrays' exponentials, and never 0 times infinity."""
    return jnp.exp(at_most(at_least(a, -43), 43)) * jnp.exp(at_most(at_least(b, -43), 43))
