"""The population models that a fit chooses among, as a function of standard normal variables."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpyro.distributions.transforms import CorrCholeskyTransform

from brjax.fviii.population import Population
from brjax.runtime import Held, matmul

_WIDE = ("cl", "v1", "rate")
"""These have a prior SD of 1 on the log scale. All else has 0.5, on the scale on which it is unbounded."""


def _parts(population: Population) -> list[Any]:
    hazard = population.hazard
    return [population.typical, population.residual, *((hazard.trend, hazard.protection) if hazard else ())]


def scalar_names(population: Population) -> list[str]:
    fields = [field for part in _parts(population) for field in dataclasses.fields(part)]
    return [field.name for field in fields if not field.metadata.get("static")]


class Values(NamedTuple):
    """A member of the family. A covariate's mean and SD are on the scale that the centre standardises to."""

    scalars: Float[Held, "*draw scalar"]
    coefficients: Float[Held, "*draw effect"]
    sd: Float[Held, "*draw variable"]
    correlation: Float[Held, "*draw variable variable"]
    means: Float[Held, "*draw covariate"]


class Family(eqx.Module):
    centre: Population
    origin: Float[Held, " value"]
    """The centre's `Values`, flat and unbounded: logs, and partial correlations' inverse tanh."""
    spread: Float[Held, " parameter"]
    free: Int[Held, " parameter"]
    logged: Bool[Held, " value"]

    @classmethod
    def around(
        cls,
        centre: Population,
        coefficient_sd: Float[np.ndarray, " effect"],
        correlated: Bool[np.ndarray, "eta eta"],
    ) -> "Family":
        """A coefficient with no SD is fixed, and so are `f`, a value of 0 and the trend of a held clock.

        Covariates may correlate with everything, and etas with each other where `correlated` says so.
        """
        names, scalars = scalar_names(centre), np.array(jax.tree.leaves(_parts(centre)), float)
        hazard, etas, variables = centre.hazard, len(centre.etas), len(centre.covariance)
        positive = hazard.trend.positive if hazard else ()
        logged = np.array([name != "shape" or name in positive for name in names])
        unfitted = ["f"] if centre.typical.q else ["f", "v2"]
        if hazard and hazard.earliest == hazard.latest:
            unfitted.append("shape")
        fixed = np.isin(names, unfitted) | (logged & (scalars == 0))
        scalar_sd = np.where(np.isin(names, _WIDE) | ~logged, 1, 0.5) * ~fixed
        logged &= scalar_sd > 0
        sd = np.sqrt(np.diag(centre.covariance))
        root = np.linalg.cholesky(centre.covariance) / sd[:, None]
        below = np.tril_indices(variables, -1)
        partial = root[below] / np.sqrt(1 - (np.cumsum(root**2, 1) - root**2))[below]
        pairs = np.pad(correlated, (0, variables - etas), constant_values=True)[below]
        # In the order of `Values`: each part's origin, its prior SD, and whether it is a logarithm.
        groups: list[tuple[Any, Any, Any]] = [
            (np.where(logged, np.log(np.where(logged, scalars, 1)), scalars), scalar_sd, logged),
            (centre.coefficients, coefficient_sd, False),
            (np.log(sd), 0.5, True),
            (np.arctanh(partial), 0.5 * pairs, False),
            (np.zeros(variables - etas), 1.0, False),
        ]
        origin, spread, logs = (
            np.concatenate(x) for x in zip(*(np.broadcast_arrays(*g) for g in groups), strict=True)
        )
        return cls(centre, origin, spread[spread > 0], np.flatnonzero(spread), logs)

    def values(self, u: Float[Array, " parameter"]) -> Values:
        x = jnp.asarray(self.origin).at[self.free].add(self.spread * u)
        x = jnp.where(self.logged, jnp.exp(jnp.where(self.logged, x, 0)), x)
        count = len(self.centre.covariance)
        sizes = len(scalar_names(self.centre)), len(self.centre.effects), count, count * (count - 1) // 2
        scalars, coefficients, sd, partial, means = jnp.split(x, np.cumsum(sizes))
        root = CorrCholeskyTransform()(partial) if count > 1 else jnp.ones((1, 1))
        return Values(scalars, coefficients, sd, matmul(root, root.T), means)

    def population(self, values: Values) -> Population:
        parts = jax.tree.unflatten(jax.tree.structure(_parts(self.centre)), list(values.scalars))
        covariance = values.sd[:, None] * values.correlation * values.sd[None]
        return eqx.tree_at(
            lambda x: (*_parts(x), x.coefficients, x.covariance),
            self.centre,
            (*parts, values.coefficients, covariance),
        )
