"""Bleeding hazards: a trend in time, times the protection that factor VIII gives, times a frailty.

A new trend or protection is one class here, and one line in `TRENDS` or `PROTECTIONS`.
"""

from abc import abstractmethod
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from brjax.fviii.kinetics import Modes, advance
from brjax.runtime import Held, at_least, at_most

YEAR = 8760.0
"""In hours."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


class Trend(eqx.Module):
    """The typical hazard per year with no factor VIII."""

    positive: ClassVar[tuple[str, ...]] = ("rate",)
    rate: Any

    @abstractmethod
    def __call__(self, years: Array) -> Array: ...

    @property
    def frailty_power(self) -> Any:
        """The hazard is proportional to exp(frailty_power * eta_haz)."""
        return 1.0


class Constant(Trend):
    def __call__(self, years: Array) -> Array:
        return self.rate * jnp.ones_like(years)


class Gompertz(Trend):
    """rate * exp(shape * (t - 1)), so `rate` is the hazard at one year."""

    shape: Any

    def __call__(self, years: Array) -> Array:
        return self.rate * jnp.exp(self.shape * (years - 1))


class Weibull(Trend):
    """L * shape * (L t) ** (shape - 1), with L = rate * exp(eta_haz)."""

    positive = ("rate", "shape")
    shape: Any

    def __call__(self, years: Array) -> Array:
        return self.rate * self.shape * (self.rate * at_least(years, 1e-12)) ** (self.shape - 1)

    @property
    def frailty_power(self) -> Any:
        return self.shape


class Protection(eqx.Module):
    """The share of the hazard that remains at an activity in IU/dL."""

    positive: ClassVar[tuple[str, ...]]

    @abstractmethod
    def __call__(self, activity: Array) -> Array: ...


class Inhibition(Protection):
    """if50 / (if50 + activity)."""

    positive = ("if50",)
    if50: Any

    def __call__(self, activity: Array) -> Array:
        return self.if50 / (self.if50 + activity)


class Power(Protection):
    """exp(-slope * activity ** power)."""

    positive = ("slope", "power")
    slope: Any
    power: Any

    def __call__(self, activity: Array) -> Array:
        return jnp.exp(-self.slope * at_least(activity, 1e-18) ** self.power)


TRENDS: dict[str, type[Trend]] = {"constant": Constant, "gompertz": Gompertz, "weibull": Weibull}
PROTECTIONS: dict[str, type[Protection]] = {"inhibition": Inhibition, "power": Power}


class Hazard(eqx.Module):
    """The trend's clock runs from `earliest` to `latest`, in hours. By default it stands at one year."""

    trend: Trend
    protection: Protection
    earliest: Any = YEAR
    latest: Any = YEAR

    def __call__(self, time: Held, activity: Array) -> Array:
        """Bleeds per hour, with eta_haz at 0."""
        clock = at_most(at_least(time, self.earliest), self.latest)
        return self.trend(clock / YEAR) / YEAR * self.protection(activity)

    def integral(
        self,
        modes: Modes,
        amounts: Float[Array, "step mode lane"],
        infusion: Float[Held, "step #lane"],
        end: Float[Held, "step #lane"],
        hours: Float[Held, "step #lane"],
    ) -> Float[Array, "step lane"]:
        """Expected bleeds in steps that begin with `amounts`, by Gauss-Legendre on the exact solution."""

        def add(total: Array, node: Array) -> tuple[Array, None]:
            share, weight = node
            fast, slow = (
                modes.weight[None, m] * advance(amounts[:, m], modes.rate[None, m], infusion, share * hours)
                for m in range(2)
            )
            return total + weight * self(end - (1 - share) * hours, fast + slow + modes.baseline[None]), None

        nodes = np.column_stack([_NODES + 1, _WEIGHTS]).astype(amounts.dtype) / 2
        return jax.lax.scan(add, 0 * amounts[:, 0], nodes)[0] * hours

    def breaks(self) -> Float[np.ndarray, " time"]:
        """Times at which a step must end: where the clock stops, and towards a Weibull's pole at 0."""
        if self.earliest == self.latest:
            return np.zeros(0)
        return np.append(8.0 ** np.arange(-5, 3) if isinstance(self.trend, Weibull) else [], self.latest)
