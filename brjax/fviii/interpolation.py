"""Polynomials on the cube -1..1 through few nodes: total degree, on products of Leja points."""

from functools import cache
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from brjax.runtime import Held, matmul


class Basis(NamedTuple):
    """A function is held as its values at `nodes`, of which the first is the centre."""

    nodes: Float[Held, "axis node"]
    exponents: Int[Held, "axis node"]
    inverse: Float[Held, "node node"]
    """From values at the nodes to the monomials' coefficients."""
    lowered: Int[Held, "axis node"]
    """The monomial of which a derivative along each axis is a multiple."""

    def coefficients(
        self, values: Float[Array, "*function node lane"]
    ) -> Float[Array, "*function node lane"]:
        return matmul(self.inverse, values)

    def monomials(self, x: Float[Array, "axis lane"]) -> Float[Array, "node lane"]:
        powers = [jnp.ones_like(x)]
        for _ in range(_HIGHEST):
            powers.append(powers[-1] * x)
        table = jnp.stack(powers, axis=1)
        rows = [table[axis][exponents] for axis, exponents in enumerate(self.exponents)]
        for row in rows[1:]:
            rows[0] *= row
        return rows[0]

    def expansion(self, x: Float[Array, "axis lane"]) -> tuple[Float[Array, "term node lane"], list[Array]]:
        """The monomials with their first and second derivatives, and what multiplies each in a Taylor series.

        The series is about the point of the cube nearest to x. Inside, its value and two derivatives are
        the polynomial's, and only the few multipliers are differentiated; outside, it grows gently.
        """
        centre = jax.lax.stop_gradient(jnp.clip(x, -1, 1))
        offset = x - centre
        rows, scales = [jnp.arange(self.nodes.shape[1])], [jnp.ones_like(self.exponents[0])]
        multipliers = [jnp.ones_like(offset[0])]
        for a, (lowered, exponent) in enumerate(zip(self.lowered, self.exponents, strict=True)):
            rows += [lowered, *(self.lowered[b][lowered] for b in range(a + 1))]
            scales += [exponent, *(exponent * self.exponents[b][lowered] for b in range(a + 1))]
            multipliers += [offset[a], *(offset[a] * offset[b] / (1 + (a == b)) for b in range(a + 1))]
        return self.monomials(centre)[jnp.stack(rows)] * jnp.stack(scales)[..., None], multipliers


_HIGHEST = 20


def degrees_for(widths: Float[np.ndarray, " axis"]) -> tuple[int, ...]:
    """Enough for errors near 1e-5 in a function of exp(width * x) that bends as a hazard does."""
    return tuple(min(_HIGHEST, int(5.5 + 7 * width)) for width in widths)


@cache
def _exponents(degrees: tuple[int, ...]) -> Int[np.ndarray, "axis node"]:
    """Those whose shares of their own axis's degree add up to 1 at most."""
    found = np.zeros((0, 1), int)
    for count, degree in enumerate(degrees, 1):
        found = np.vstack([found.repeat(degree + 1, axis=1), np.tile(np.arange(degree + 1), found.shape[1])])
        found = found[:, (found.T / degrees[:count]).sum(1) <= 1 + 1e-9]
    return found


def size(degrees: tuple[int, ...]) -> int:
    return _exponents(degrees).shape[1]


@cache
def basis(degrees: tuple[int, ...]) -> Basis:
    candidates, leja = np.linspace(-1, 1, 2001), [0.0]
    weight = np.exp(-5.5 * candidates**2)  # most accurate near the centre, where the posterior lies
    for _ in range(max(degrees)):
        leja.append(candidates[(weight * np.abs(candidates[:, None] - leja).prod(1)).argmax()])
    powers = _exponents(degrees)
    nodes = np.array(leja)[powers]
    vandermonde = np.ones((powers.shape[1],) * 2)
    for along, power in zip(nodes, powers, strict=True):
        vandermonde *= along[:, None] ** power
    position = {tuple(column): k for k, column in enumerate(powers.T)}
    lowered = [
        position.get(tuple(column - unit), 0)
        for unit, column in product(np.eye(len(degrees), dtype=int), powers.T)
    ]
    return Basis(nodes, powers, np.linalg.inv(vandermonde), np.reshape(lowered, powers.shape))
