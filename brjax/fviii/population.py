"""A population model: typical values, covariate effects, residual error, and how patients differ."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Float

from brjax.fviii.hazards import Hazard
from brjax.fviii.kinetics import PARAMETERS, Kinetics
from brjax.runtime import Held, namespace

ETAS = (*PARAMETERS, "res", "haz")
"""What may differ between patients, each by a factor exp(eta). A model lists its own in this order."""


class Residual(eqx.Module):
    """The proportional and additive errors' variances add, or with `summed` their SDs do."""

    sd_prop: Any
    sd_add: Any
    summed: bool = eqx.field(static=True, default=False)

    def __call__(self, activity: Any) -> Any:
        if self.summed:
            return self.sd_prop * activity + self.sd_add + 1e-9
        variance = (self.sd_prop * activity) ** 2 + self.sd_add**2 + 1e-18
        return namespace(variance).sqrt(variance)


class Individual(NamedTuple):
    kinetics: Kinetics
    error: Float[Held, " lane"]
    """Multiplies the residual SD."""
    frailty: Float[Held, " lane"]
    """The log of the hazard's multiplier."""


class Prior(NamedTuple):
    """Etas are `mean + root @ z` for standard normal z. `root` is lower triangular."""

    mean: Float[Held, "eta #lane"]
    root: Float[Held, "eta eta #lane"]

    def at(self, z: Float[Held, "eta lane"]) -> Float[Held, "eta lane"]:
        return self.mean + sum(self.root[:, k] * z[None, k] for k in range(len(z)))


class Population(eqx.Module):
    """Effect k multiplies the parameter `effects[k]` by exp(coefficients[k] * a patient's design[k])."""

    typical: Kinetics
    residual: Residual
    etas: tuple[str, ...] = eqx.field(static=True)
    covariance: Float[Held, "variable variable"]
    """Of the etas, and after them any standardised covariates that are jointly normal with them."""
    hazard: Hazard | None = None
    effects: tuple[str, ...] = eqx.field(static=True, default=())
    coefficients: Float[Held, " effect"] = eqx.field(default_factory=lambda: np.zeros(0))

    def __check_init__(self) -> None:
        if list(self.etas) != [name for name in ETAS if name in self.etas]:
            raise ValueError(f"The etas must be among {ETAS}, in that order; found {self.etas}.")

    @property
    def kinetic_etas(self) -> int:
        """How many of the etas, which come first, change the activity."""
        return sum(name in PARAMETERS for name in self.etas)

    def individual(self, design: Float[Held, "effect #lane"], eta: Float[Held, "eta #lane"]) -> Individual:
        """Works on the host too, if given NumPy arrays."""
        terms = [*eta, *(b * x for b, x in zip(self.coefficients, design, strict=True))]
        exp = namespace(*terms).exp

        def shift(name: str) -> Any:
            named = zip(self.etas + self.effects, terms, strict=True)
            return sum((term for target, term in named if target == name), 0 * eta[0])

        kinetics = Kinetics(*(getattr(self.typical, name) * exp(shift(name)) for name in PARAMETERS))
        power = self.hazard.trend.frailty_power if self.hazard else 0
        return Individual(kinetics, exp(shift("res")), power * shift("haz"))

    def typical_for(self, design: Float[np.ndarray, " effect"]) -> Individual:
        return self.individual(design, np.zeros(len(self.etas)))

    def prior(self, covariates: Float[np.ndarray, " covariate"] | None = None) -> Prior:
        """The etas' distribution, given those standardised covariates that are not NaN."""
        count, covariance = len(self.etas), np.asarray(self.covariance)
        values = np.zeros(0) if covariates is None else covariates
        seen = count + np.flatnonzero(~np.isnan(values))
        slopes = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, :count]).T
        root = np.linalg.cholesky(covariance[:count, :count] - slopes @ covariance[seen, :count])
        return Prior((slopes @ values[seen - count])[:, None], root[..., None])
