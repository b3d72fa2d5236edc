"""The SMAA kernel: ranks over patients x draws x weights, reduced tile by tile.

Every workflow ranks through `rank`. A tile has the axes `draw weight patient`, in that order, so that
the innermost loop runs over patients and everything that they share is a scalar in it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add, eq, lt
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from brjax.decision.aggregation import ADDITIVE, Aggregation
from brjax.runtime import Held, at_most, materialise, matmul, namespace, zeros_like

BLOCKS = 20
"""Consecutive stretches of draws whose spread gives the Monte Carlo error."""

Values = Sequence[Float[Array, "arm #draw #weight #patient"]]
Weights = Float[Array, "criterion #draw #weight #patient"]
Evaluate = Callable[[Int[Array, " draw"]], tuple[Values, Weights]]
"""From consecutive draw numbers to each criterion's partial values, and weights that need not sum to 1."""
Blocks = dict[str, Any]
"""Means of the statistics, each `[patient, block, ...]`."""


class Ranking(eqx.Module):
    """Means over draws and weights. Differences are from the first arm; errors are standard errors."""

    rank_acceptability: Float[Array, "*patient arm rank"]
    rank_acceptability_error: Float[Array, "*patient arm rank"]
    utility: Float[Array, "*patient arm"]
    utility_error: Float[Array, "*patient arm"]
    utility_difference: Float[Array, "*patient arm"]
    utility_difference_error: Float[Array, "*patient arm"]
    utility_difference_sd: Float[Array, "*patient arm"]
    pairwise: Float[Array, "*patient arm arm"]
    """The chance that the first arm is strictly better than the second."""
    central_weights: Float[Array, "*patient arm criterion"]
    """The mean weights with which an arm is best; NaN if it never is."""
    block_rank_acceptability: Float[Array, "*patient block arm rank"]
    """By stretch of draws. Patients who share draws have correlated errors, so take the error of an
    average over patients from the spread of its blocks."""
    block_utility_difference: Float[Array, "*patient block arm"]
    smooth_acceptability: Float[Array, "*patient arm"] | None = None
    """Given a temperature: the mean softmax of the utilities over it. It has gradients, and tends to the
    first-rank acceptability as the temperature falls."""


def _over_tile(function: Callable[..., Array], *values: list[Array], weights: Weights) -> Array:
    """A function of one arm's values and one weight vector, mapped over arms, draws, weights and patients."""
    terms = [term for one in values for term in one]
    tile = jnp.broadcast_shapes(weights.shape[1:], *(term.shape[1:] for term in terms))
    arms = max(map(len, terms))
    over_arms = jax.vmap(jax.vmap(jax.vmap(jax.vmap(function))), in_axes=(*[0] * len(values), None))
    return over_arms(
        *([jnp.broadcast_to(term, (arms, *tile)) for term in one] for one in values),
        [jnp.broadcast_to(weight, tile) for weight in weights],
    )


def utilities(
    values: Values, weights: Weights, aggregation: Aggregation = ADDITIVE
) -> tuple[Float[Array, "arm draw weight patient"], list[Array]]:
    """Each arm's utility; and for each arm, the leads of the later arms over it."""
    scaled = [aggregation.scale(one) for one in values]
    leads = [
        _over_tile(
            aggregation.lead, [v[a + 1 :] for v in scaled], [v[a : a + 1] for v in scaled], weights=weights
        )
        for a in range(len(scaled[0]) - 1)
    ]
    return _over_tile(aggregation.utility, scaled, weights=weights), leads


def _places(utility: Array, leads: list[Array]) -> tuple[list[list[Array]], list[Array]]:
    """Who beats whom, and how many arms beat each. An arm whose utility is NaN loses to all others."""
    undefined = jnp.isnan(utility)
    arms = range(len(utility))

    def beats(a: int, b: int) -> Array:
        if a == b:
            return jnp.zeros_like(utility[0])
        ahead = leads[b][a - b - 1] > 0 if a > b else leads[a][b - a - 1] < 0
        return (ahead | (undefined[b] & ~undefined[a])).astype(utility.dtype)

    wins = [[beats(a, b) for b in arms] for a in arms]
    return wins, [sum((wins[a][b] for a in arms[1:]), wins[0][b]) for b in arms]


def confidence(
    values: Sequence[Float[Array, "arm draw"]],
    central: Float[Array, "arm criterion"],
    aggregation: Aggregation,
) -> Float[Array, " arm"]:
    """Each arm's share of first ranks at its own weights, by the rules of `rank`; NaN weights give NaN."""
    scaled = [aggregation.scale(one) for one in values]

    def first_share(arm: Array) -> Array:
        weights, own = list(central[arm]), [one[arm] for one in scaled]
        undefined = jnp.isnan(aggregation.utility(own, weights))
        unbeaten, level = ~undefined, jnp.zeros_like(own[0])
        for other in zip(*scaled, strict=True):
            lead, lost = aggregation.lead(other, own, weights), jnp.isnan(aggregation.utility(other, weights))
            unbeaten &= ~(lead > 0)
            level += ~((lead < 0) | lost)
        shares = materialise(lambda: jnp.where(unbeaten, 1 / level, 0), arm)
        return matmul(shares, jnp.ones_like(shares)) / len(shares)

    return jnp.where(jnp.isnan(central).any(1), jnp.nan, lax.map(first_share, jnp.arange(len(central))))


def _rank_shares(beaten: list[Array], utility: Array, index: Array) -> Float[Array, "arm rank *tile"]:
    """Tied arms share their ranks equally. With no defined utility at all, the ranks are NaN."""

    def count(flags: Iterable[Array]) -> Array:
        return reduce(add, (flag.astype(utility.dtype) for flag in flags))

    def span() -> tuple[Array, Array, Array]:
        ahead, tied = (count(compare(other[None], own) for other in own) for compare in (lt, eq))
        return ahead, tied, jnp.where(count(~jnp.isnan(one) for one in utility)[None] > 0, 1 / tied, jnp.nan)

    own = materialise(lambda: jnp.stack(beaten), index)
    ahead, tied, share = (x[:, None] for x in materialise(span, index))
    offset = np.arange(len(own), dtype=own.dtype).reshape(1, -1, 1, 1, 1) - ahead
    return ((offset >= 0) & (offset < tied)) * share


def _tile_means(
    evaluate: Evaluate,
    aggregation: Aggregation,
    temperature: Array | None,
    index: Array,
    share: Float[Array, " draw"],
) -> dict[str, Array]:
    """One tile's statistics, each `[..., patient]`, as means in which draw i counts `share[i]`."""
    values, weights = evaluate(index)
    utility, leads, total = materialise(
        lambda: (*utilities(values, weights, aggregation), sum(weights[1:], weights[0])[None]), index[0]
    )
    wins, beaten = _places(utility, leads)
    ranks = _rank_shares(beaten, utility, index[0])
    repeats = utility.shape[-2]
    row = jnp.repeat(share.astype(utility.dtype) / repeats, repeats)

    def mean(x: Array) -> Array:
        flat = x.reshape(-1, row.size, x.shape[-1])
        if x.shape[-1] == 1:
            return matmul(flat[..., 0], row).reshape(*x.shape[:-3], 1)
        # A batch of matrix-vector products: `row @ flat` would transpose the tile first.
        return matmul(jnp.broadcast_to(row, (len(flat), 1, row.size)), flat).reshape(*x.shape[:-3], -1)

    difference, smooth = mean(leads[0]), {}
    if temperature is not None:
        logits = jnp.concatenate([jnp.zeros_like(leads[0][:1]), jnp.nan_to_num(leads[0]).clip(-1e6, 1e6)])
        smooth["smooth"] = mean(jax.nn.softmax(logits / temperature, axis=0))
    return smooth | {
        "ranks": mean(ranks),
        "utility": mean(utility),
        "difference": difference,
        "variance": mean((leads[0] - difference[:, None, None]) ** 2),
        "pairwise": mean(jnp.stack([jnp.stack(row) for row in wins])),
        "winning_weights": mean(ranks[:, :1] * (weights / total)[None]),
    }


def _pool(a: dict[str, Array], b: dict[str, Array], share: Array) -> dict[str, Array]:
    """Means of two sets of draws together, of which `b` is the given share (Chan's update)."""
    pooled = {name: a[name] + share * (b[name] - a[name]) for name in a}
    pooled["variance"] += share * (1 - share) * (b["difference"] - a["difference"]) ** 2
    return pooled


def block_edges(draws: int) -> Int[np.ndarray, " edge"]:
    blocks = min(BLOCKS, draws)
    return np.arange(blocks + 1) * draws // blocks


def _layout(draws: int, tile: int) -> tuple[Int[np.ndarray, "block tile draw"], np.ndarray]:
    """Consecutive draw numbers by block and tile, and which of them count: tiles overlap at a block's end."""
    edges = block_edges(draws)
    longest = int(np.diff(edges).max())
    tiles = -(-longest // tile)
    size = -(-longest // tiles)
    first = edges[:-1, None, None] + size * np.arange(tiles)[:, None]
    index = np.minimum(first, draws - size) + np.arange(size)
    return index.astype(np.int32), (index >= first) & (index < edges[1:, None, None])


def window(x: Held, index: Int[Array, " draw"], axis: int = 0) -> Array:
    """The draws `index` of `x`, as one copy instead of a gather. An axis of length 1 broadcasts."""
    return jnp.asarray(x) if x.shape[axis] == 1 else lax.dynamic_slice_in_dim(x, index[0], len(index), axis)


def rank(
    evaluate: Evaluate,
    draws: int,
    *,
    tile: int,
    aggregation: Aggregation = ADDITIVE,
    temperature: Array | None = None,
) -> Ranking:
    """Rank the arms in `draws` draws, `tile` at a time. The result has one patient axis.

    Memory is that of one tile. Under `jit`, fields of the result that go unused cost nothing.
    """
    blocks = block_means(evaluate, draws, tile=tile, aggregation=aggregation, temperature=temperature)
    return summarise(blocks, np.diff(block_edges(draws)).astype(blocks["utility"].dtype))


def block_means(
    evaluate: Evaluate, draws: int, *, tile: int, aggregation: Aggregation, temperature: Array | None = None
) -> Blocks:
    index, real = _layout(draws, tile)
    counts = real.sum(-1)
    within_tile = real / np.maximum(counts, 1)[..., None]
    within_block = counts / counts.cumsum(-1)
    # A gradient then recomputes each tile, and does not store them all.
    tile_means = jax.jit(
        jax.checkpoint(partial(_tile_means, evaluate, aggregation, temperature), prevent_cse=False)
    )
    shapes = tile_means.eval_shape(index[0, 0], within_tile[0, 0])
    dtype = shapes["utility"].dtype

    def add_tile(means: dict[str, Array], step: tuple[Array, Array, Array]) -> tuple[dict[str, Array], None]:
        return _pool(means, tile_means(*step[:2]), step[2].astype(dtype)), None

    start = {name: zeros_like(one) for name, one in shapes.items()}
    blocks = lax.map(lambda block: lax.scan(add_tile, start, block)[0], (index, within_tile, within_block))
    return {name: jnp.moveaxis(x, -1, 0) for name, x in blocks.items()}


def join(parts: list[Blocks]) -> Blocks:
    """The blocks of consecutive, equal runs of draws, as the same number of longer blocks."""
    shape = (len(parts[0]["ranks"]), -1, len(parts))
    runs = {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}
    runs = {name: x.reshape(*shape, *x.shape[2:]) for name, x in runs.items()}
    joined = {name: x.mean(2) for name, x in runs.items()}
    return joined | {"variance": joined["variance"] + runs["difference"].var(2)}


def summarise(blocks: Blocks, counts: Float[np.ndarray, " block"]) -> Ranking:
    xp = namespace(blocks)

    def mean(x: Array) -> Array:
        return (x * counts.reshape(1, -1, *[1] * (x.ndim - 2))).sum(1) / counts.sum()

    def spread(x: Array) -> Array:
        return mean((x - mean(x)[:, None]) ** 2)

    def error(x: Array) -> Array:
        return xp.sqrt(spread(x) / (len(counts) - 1))

    def with_reference(x: Array) -> Array:
        return xp.concatenate([xp.zeros_like(x[..., :1]), x], axis=-1)

    ranks, difference = blocks["ranks"], with_reference(blocks["difference"])
    return Ranking(
        rank_acceptability=at_most(mean(ranks), 1),  # rounding must not pass certainty
        rank_acceptability_error=error(ranks),
        utility=mean(blocks["utility"]),
        utility_error=error(blocks["utility"]),
        utility_difference=mean(difference),
        utility_difference_error=error(difference),
        utility_difference_sd=with_reference(
            xp.sqrt(mean(blocks["variance"]) + spread(blocks["difference"]))
        ),
        pairwise=at_most(mean(blocks["pairwise"]), 1),
        central_weights=mean(blocks["winning_weights"]) / mean(ranks)[..., :1],
        block_rank_acceptability=ranks,
        block_utility_difference=difference,
        smooth_acceptability=mean(blocks["smooth"]) if "smooth" in blocks else None,
    )
