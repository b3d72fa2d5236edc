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
from brjax.decision.batches import RankRows, in_batches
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
    *leading, draws = _common_axes(values, weights, patients)
    block = -(-draws // BLOCKS) * _shape(weights, patients, "weight")[-2]
    # The caller's layout keeps a patient's draws together, so those fill a tile first. On a CPU a few
    # patients would only make the innermost loop short.
    size = 1 if on_cpu() and block >= 200 else min(math.prod(leading), 4096, max(1, tile_cells() // block))
    return in_batches(
        _prepare, (values, weights, patients, softness, named(aggregation)), tuple(leading), size
    )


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


def _shape(source: Array | PerPatient, patients: PyTree, axis: str) -> tuple[int, ...]:
    name = "values" if axis == "arm" else "weights"
    if callable(source) and patients is None:
        raise InputError(f"{name} is a function, so `patients` must give its arguments.")
    shape = eqx.filter_eval_shape(_for_each, source, patients).shape if callable(source) else source.shape
    if len(shape) < 3 + callable(source) or 0 in shape or (callable(source) and len(shape) > 4):
        raise InputError(
            f"{name} must have the non-empty axes [..., draw, {axis}, criterion]; found shape {shape}."
        )
    return shape


@eqx.filter_jit
def _for_each(function: PerPatient, patients: PyTree) -> Array:
    return jnp.asarray(jax.vmap(function)(patients))


def _common_axes(
    values: Array | PerPatient, weights: Array | PerPatient, patients: PyTree
) -> tuple[int, ...]:
    """The patient axes and the draws."""
    v, w = _shape(values, patients, "arm"), _shape(weights, patients, "weight")
    clash = any(a != b and 1 not in (a, b) for a, b in zip(v[-3::-1], w[-3::-1], strict=False))
    if clash or v[-1] != w[-1] or v[-2] < 2:
        raise InputError(
            f"values {v} and weights {w} do not fit [..., draw, arm, criterion] and "
            "[..., draw, weight, criterion], with two or more arms."
        )
    return jnp.broadcast_shapes(v[:-2], w[:-2])


def _prepare(
    values: Array | PerPatient,
    weights: Array | PerPatient,
    patients: PyTree,
    temperature: Array | None,
    aggregation: Aggregation,
) -> RankRows:
    v, w = _shape(values, patients, "arm"), _shape(weights, patients, "weight")
    *leading, draws = _common_axes(values, weights, patients)

    def source(x: Array | PerPatient, shape: tuple[int, ...], rows: Array) -> Callable[[Array], Array]:
        """From draw numbers to `[criterion, arm or weight, draw, patient]`, for the patients in `rows`."""
        own = math.prod(shape[:-3])
        rows = jnp.broadcast_to(jnp.arange(own).reshape(shape[:-3]), leading).ravel()[rows]
        rows = rows if own > 1 else rows[:1]
        if callable(x):
            x, rows = (
                _for_each(x, jax.tree.map(lambda a: a[rows], patients)),
                jnp.arange(len(rows)),
            )
        flat = x.reshape(-1, *shape[-3:])

        def of_patient(row: Array, index: Array) -> Array:
            length = len(index) if shape[-3] > 1 else 1
            start = (row, index[0].astype(row.dtype) * (shape[-3] > 1), 0 * row, 0 * row)
            return lax.dynamic_slice(flat, start, (1, length, *shape[-2:])).astype(jnp.result_type(flat, 0.0))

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
            tile=max(1, tile_cells() // (len(rows) * w[-2])),
            aggregation=aggregation,
            temperature=temperature,
        )

    return rank_tile
