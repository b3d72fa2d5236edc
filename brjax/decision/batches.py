"""Running the kernel over any number of patients, in equal batches, for the array interfaces."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from brjax.decision.kernel import Ranking
from brjax.runtime import cores, in_threads, on_cpu, single_core_jit, to_numpy

RankRows = Callable[[Int[Array, " patient"]], Ranking]
"""From patients' numbers, counted along the flattened leading axes, to their ranking."""


def in_batches(
    prepare: Callable[..., RankRows], arguments: tuple[Any, ...], leading: tuple[int, ...], size: int
) -> Ranking:
    """`prepare(*arguments)` on batches of `size` patients. The result has the `leading` axes.

    Within a caller's transformation this is one loop. On plain arrays each CPU core takes a share.
    """
    count = math.prod(leading)
    plain = all(eqx.is_array(x) and not isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(arguments))
    if not (plain and count and on_cpu() and jax.device_count() == 1):
        return _in_one_loop(prepare, arguments, leading, size)
    shares = min(cores(), -(-count // size))
    rows = np.minimum(np.arange(count + -count % (shares * size)), count - 1).reshape(shares, -1, size)
    parts = in_threads(lambda own: to_numpy(_on_one_core(prepare, arguments, own)), rows)
    return jax.device_put(
        jax.tree.map(lambda *x: np.concatenate(x)[:count].reshape(*leading, *x[0].shape[1:]), *parts)
    )


def _loop(prepare: Callable[..., RankRows], arguments: tuple[Any, ...], rows: Array) -> Ranking:
    return jax.tree.map(lambda x: x.reshape(rows.size, *x.shape[2:]), lax.map(prepare(*arguments), rows))


_on_one_core = single_core_jit(_loop, static_argnums=0)


@eqx.filter_jit
def _in_one_loop(
    prepare: Callable[..., RankRows], arguments: tuple[Any, ...], leading: tuple[int, ...], size: int
) -> Ranking:
    count = math.prod(leading)  # symbolic in an export
    batches = (count + size - 1) // size
    rows = jnp.minimum(jnp.arange(batches * size), count - 1).reshape(batches, size)
    first = partial(lax.dynamic_slice_in_dim, start_index=0, slice_size=count)
    return jax.tree.map(lambda x: first(x).reshape(*leading, *x.shape[1:]), _loop(prepare, arguments, rows))
