"""Value functions: from a criterion's own scale to partial values, where 0 is worst and 1 is best.

A shape acts on the linear partial value u. All but `Function` take NumPy arrays as well as JAX's.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from brjax.runtime import Held, at_least, at_most, namespace


def _clip(u: Any) -> Any:
    return at_most(at_least(u, 0), 1)


class Shape(eqx.Module):
    @abstractmethod
    def __call__(self, u: Any) -> Any: ...


class Linear(Shape):
    clip: bool = eqx.field(static=True)

    def __call__(self, u: Any) -> Any:
        return _clip(u) if self.clip else u


class Piecewise(Shape):
    """Straight lines through `(knots, values)`, from (0, 0) to (1, 1). The outer two may run on."""

    knots: Float[Held, " knot"]
    values: Float[Held, " knot"]
    clip: bool = eqx.field(static=True)

    def __call__(self, u: Any) -> Any:
        u, last = _clip(u) if self.clip else u, len(self.knots) - 2
        value: Any = 0
        for k in range(last + 1):
            along = (u - self.knots[k]) / (self.knots[k + 1] - self.knots[k])
            along = along if k == 0 else at_least(along, 0)
            value += (self.values[k + 1] - self.values[k]) * (along if k == last else at_most(along, 1))
        return value


class _Curve(Shape):
    """MCADA's curves reach neither 0 nor 1, which shrinks a weight in silence, unless they are rescaled."""

    u50: Float[Held, ""]
    u0: Float[Held, ""]
    rescale: bool = eqx.field(static=True)

    @abstractmethod
    def curve(self, u: Any) -> Any: ...

    def __call__(self, u: Any) -> Any:
        value = self.curve(_clip(u))
        if not self.rescale:
            return value
        # The ends are pinned: rounding must not turn a zero, which a product or a loss feels, into 1e-17.
        low = self.curve(0.0)
        return namespace(u, self).where(u <= 0, 0, _clip((value - low) / (self.curve(1.0) - low)))


class Emax(_Curve):
    """u0 + u / (u50 + u)."""

    def curve(self, u: Any) -> Any:
        return self.u0 + u / (self.u50 + u)


class Logistic(_Curve):
    """u0 + (1 - 2 u0) / (1 + exp((u50 - u) / delta))."""

    delta: Float[Held, ""]

    def curve(self, u: Any) -> Any:
        odds = namespace(u, self).exp(at_most((self.u50 - u) / self.delta, 80))
        return self.u0 + (1 - 2 * self.u0) / (1 + odds)


class Function(Shape):
    """The caller's own JAX function of u, which is held within 0 and 1. It need only take a scalar."""

    function: Callable[[Any], Any] = eqx.field(static=True)

    def __call__(self, u: Any) -> Any:
        with nullcontext() if (traced := namespace(u) is jnp) else jax.enable_x64(u.dtype == np.float64):
            value = jnp.vectorize(self.function)(jnp.asarray(_clip(u))).astype(u.dtype)
            return value if traced else np.asarray(value)


class ValueFunctions(eqx.Module):
    """Each criterion's shape at (x - worst) / (best - worst), which serves both directions."""

    worst: Float[Held, " criterion"]
    best: Float[Held, " criterion"]
    shapes: tuple[Shape, ...]

    def __call__(self, criteria: Iterable[Any]) -> list[Any]:
        slope = 1 / (self.best - self.worst)
        return [self.shapes[j]((x - self.worst[j]) * slope[j]) for j, x in enumerate(criteria)]
