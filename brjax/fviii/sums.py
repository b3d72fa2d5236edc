"""A sum over steps whose derivatives are found a few steps at a time, while those are in the cache.

Plain reverse mode stores dozens of arrays as large as the records, and takes several times as long.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

Term = Callable[[PyTree, PyTree], Float[Array, "step lane"]]

_CELLS = 2048


def sum_over_steps(
    term: Term, shared: PyTree, steps: PyTree, like: Float[Array, " lane"]
) -> Float[Array, " lane"]:
    """The sum of `term(shared, steps)` over its first axis. A step of zeros must give 0.

    Lanes are the last axis of every array, or broadcast along it. Neither lanes nor steps may mix.
    """

    def with_lanes(x: Any) -> Array:
        x = jnp.atleast_1d(jnp.asarray(x, like.dtype))
        return x + jnp.zeros_like(like).reshape(*[1] * (x.ndim - 1), -1)

    return _sum(term, *jax.tree.map(with_lanes, (shared, steps)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum(term: Term, shared: PyTree, steps: PyTree) -> Array:
    return term(shared, steps).sum(0)


@_sum.defjvp
def _(term: Term, primals: Any, tangents: Any) -> tuple[Array, Array]:
    shared, steps = primals
    count, *_, lanes = jax.tree.leaves(steps)[0].shape
    size = max(1, min(count, _CELLS // lanes))

    def in_chunks(x: Array) -> Array:
        return jnp.pad(x, [(0, -count % size)] + [(0, 0)] * (x.ndim - 1)).reshape(-1, size, *x.shape[1:])

    def differentiate(chunk: PyTree) -> PyTree:
        value, pull_back = jax.vjp(lambda *both: term(*both).sum(0), shared, chunk)
        return value, *pull_back(jnp.ones_like(value))

    value, by_shared, by_step = jax.lax.map(differentiate, jax.tree.map(in_chunks, steps))
    slopes = (
        jax.tree.map(lambda x: x.sum(0), by_shared),
        jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], by_step),
    )
    changes = jax.tree.map(lambda a, b: (a * b).sum(range(a.ndim - 1)), slopes, tangents)
    return value.sum(0), sum(jax.tree.leaves(changes), jnp.zeros_like(value[0]))
