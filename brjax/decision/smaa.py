"""Stochastic multicriteria acceptability analysis on the caller's own arrays."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PyTree

from brjax.decision.aggregation import Aggregation, named
from brjax.decision.kernel import BLOCKS, Ranking, Values, Weights, confidence, rank
from brjax.errors import InputError
from brjax.runtime import materialise, on_cpu, tile_cells

PerPatient = Callable[[Any], ArrayLike]


def smaa(
    values: Float[ArrayLike, "*patient draw arm criterion"] | PerPatient,
    weights: Float[ArrayLike, "*patient draw weight criterion"] | PerPatient,
    *,
    patients: PyTree | None = None,
    aggregation: str = "additive",
    temperature: Float[ArrayLike, ""] | None = None,
) -> Ranking:
    """Rank arms by utility, over every draw and each of that draw's weight vectors.

    `values` are partial values, higher being better. `weights` are non-negative and relative: each
    vector is divided by its sum. Leading patient axes broadcast, and so does a draw axis of length 1.
    Tied arms share their ranks, and an arm with a NaN value comes last in that draw. `aggregation` is
    "additive", "product" or "scale_loss", whose utility is minus the loss. A `temperature`, in units of
    utility, adds `smooth_acceptability`.

    Either argument may be a function from one patient's slice of `patients` (a pytree of arrays with a
    leading patient axis) to that patient's array. Only a tile of patients is then in memory at a time.

    It follows the precision of its inputs, and works inside `jit`, `vmap` and `grad`.
    """
    if not callable(weights) and not isinstance(weights, jax.core.Tracer):
        known = np.asarray(weights)
        if known.ndim and known.size and not (known.min() >= 0 and 0 < known.sum(-1).min() < np.inf):
            raise InputError("Weights must be finite and non-negative, with a positive sum in each vector.")
    values, weights = (x if callable(x) else jnp.asarray(x) for x in (values, weights))
    patients, softness = jax.tree.map(jnp.asarray, (patients, temperature))
    return _smaa(values, weights, patients, softness, named(aggregation))


def confidence_factors(
    values: Float[ArrayLike, "*patient draw arm criterion"],
    central_weights: Float[ArrayLike, "*patient arm criterion"],
    *,
    aggregation: str = "additive",
) -> Float[Array, "*patient arm"]:
    """The chance that each arm is best with the weights fixed at its own central weights."""
    return _confidence_factors(jnp.asarray(values), jnp.asarray(central_weights), named(aggregation))


@jax.jit
def _confidence_factors(values: Array, central_weights: Array, aggregation: Aggregation) -> Array:
    def one(values: Array, central: Array) -> Array:
        dtype = jnp.result_type(values, central, 0.0)
        return confidence(list(values.T.astype(dtype)), central.astype(dtype), aggregation)

    return jnp.vectorize(one, signature="(d,a,c),(a,c)->(a)")(values, central_weights)


def _shape(source: Array | PerPatient, patients: PyTree, name: str, axes: str) -> tuple[int, ...]:
    if callable(source) and patients is None:
        raise InputError(f"{name} is a function, so `patients` must give its arguments.")
    shape = jax.eval_shape(jax.vmap(source), patients).shape if callable(source) else source.shape
    if len(shape) < 3 + callable(source) or 0 in shape or (callable(source) and len(shape) > 4):
        raise InputError(f"{name} must have the non-empty axes [..., {axes}]; found shape {shape}.")
    return shape


@eqx.filter_jit
def _smaa(
    values: Array | PerPatient,
    weights: Array | PerPatient,
    patients: PyTree,
    temperature: Array | None,
    aggregation: Aggregation,
) -> Ranking:
    v = _shape(values, patients, "values", "draw, arm, criterion")
    w = _shape(weights, patients, "weights", "draw, weight, criterion")
    clash = any(a != b and 1 not in (a, b) for a, b in zip(v[-3::-1], w[-3::-1], strict=False))
    if clash or v[-1] != w[-1] or v[-2] < 2:
        raise InputError(
            f"values {v} and weights {w} do not fit [..., draw, arm, criterion] and "
            "[..., draw, weight, criterion], with two or more arms."
        )
    *leading, draws = jnp.broadcast_shapes(v[:-2], w[:-2])
    count = math.prod(leading)
    cells, block = tile_cells(), -(-draws // BLOCKS) * w[-2]
    # The caller's layout keeps a patient's draws together, so those fill a tile first. On a CPU a few
    # patients would only make the innermost loop short.
    size = 1 if on_cpu() and block >= 200 else min(count, 4096, max(1, cells // block))

    def source(x: Array | PerPatient, shape: tuple[int, ...], rows: Array) -> Callable[[Array], Array]:
        """From draw numbers to `[criterion, arm or weight, draw, patient]`, for the patients in `rows`."""
        own = math.prod(shape[:-3])
        rows = jnp.broadcast_to(jnp.arange(own).reshape(shape[:-3]), leading).ravel()[rows]
        rows = rows if own > 1 else rows[:1]
        if callable(x):
            x, rows = (
                jnp.asarray(jax.vmap(x)(jax.tree.map(lambda a: a[rows], patients))),
                jnp.arange(len(rows)),
            )
        flat = x.reshape(-1, *shape[-3:]).astype(jnp.result_type(x, 0.0))

        def of_patient(row: Array, index: Array) -> Array:
            length = len(index) if shape[-3] > 1 else 1
            start = (row, index[0].astype(row.dtype) * (shape[-3] > 1), 0 * row, 0 * row)
            return lax.dynamic_slice(flat, start, (1, length, *shape[-2:]))

        if len(rows) == 1:
            return lambda index: of_patient(rows[0], index).T
        return lambda index: jax.vmap(of_patient, (0, None))(rows, index)[:, 0].T

    def rank_tile(rows: Array) -> Ranking:
        values_at, weights_at = source(values, v, rows), source(weights, w, rows)

        def evaluate(index: Array) -> tuple[Values, Weights]:
            tile = materialise(lambda: (values_at(index), weights_at(index).swapaxes(1, 2)), index[0])
            return list(tile[0][:, :, :, None]), tile[1]

        return rank(
            evaluate,
            draws,
            tile=max(1, cells // (size * w[-2])),
            aggregation=aggregation,
            temperature=temperature,
        )

    rows = jnp.minimum(jnp.arange(-(-count // size) * size), count - 1).reshape(-1, size)
    tiles = lax.map(rank_tile, rows)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count].reshape(*leading, *x.shape[2:]), tiles)
