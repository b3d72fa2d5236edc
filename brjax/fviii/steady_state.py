"""What regimens do at steady state, for each draw of a patient's parameters."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.sparse import csr_array

from brjax.fviii.hazards import YEAR, Hazard
from brjax.fviii.kinetics import Kinetics, Modes, advance
from brjax.fviii.population import Individual
from brjax.fviii.records import WEEK
from brjax.fviii.regimens import Regimen
from brjax.runtime import at_least, in_threads, single_core_jit, to_numpy

_CELLS = 2**15
_PIECES = (0.0, 0.15, 0.5, 1.0)
"""Of each interval between doses, for the hazard's quadrature."""


class Outlook(NamedTuple):
    """Activities are in IU/dL. With no hazard, `bleeds` is NaN."""

    bleeds: Float[np.ndarray, "regimen draw"]
    """Expected in a year."""
    trough: Float[np.ndarray, "regimen draw"]
    peak: Float[np.ndarray, "regimen draw"]
    hours_below: Float[np.ndarray, "threshold regimen draw"]
    """In a week."""


def _histories(
    kinetics: Kinetics, regimens: Sequence[Regimen], times: Sequence[Any]
) -> tuple[csr_array, Float[np.ndarray, "lag mode_and_draw"]]:
    """Two factors whose product is the modes' amounts at each regimen's times, after any dose then.

    One gives the IU taken at each lag, and the other what is left of 1 IU taken at it in every cycle.
    """
    lags: dict[tuple[float, float], int] = {}
    amounts, columns, edges = list[float](), list[int](), [0]
    for regimen, own in zip(regimens, times, strict=True):
        for time in own:
            amounts += regimen.amounts
            columns += [
                lags.setdefault(((time - dosed) % regimen.period, regimen.period), len(lags))
                for dosed in regimen.times
            ]
            edges.append(len(columns))
    (lag, period), rates = np.array([*lags]).T[..., None], np.concatenate(kinetics.spectrum()[:2])
    return csr_array((amounts, columns, edges)), np.exp(-rates * lag) / -np.expm1(-rates * period)


def hours_above(
    modes: Modes, amounts: Float[Array, "step mode lane"], hours: Array, threshold: Array
) -> Array:
    """For how many of `hours` without a dose the activity stays above the threshold."""
    level = at_least(threshold - modes.baseline[None], 1e-100)
    parts = [(modes.weight[None, m] * amounts[:, m] + 1e-200, modes.rate[None, m]) for m in range(2)]
    # The decline is convex, so Newton's method rises to the crossing from when the last mode alone crosses.
    alone = [(jnp.log(jnp.abs(part)) - jnp.log(level)) / rate for part, rate in parts]
    time = at_least(jnp.maximum(*alone), 0)
    for _ in range(4):
        (fast, fast_rate), (slow, slow_rate) = ((part * jnp.exp(-rate * time), rate) for part, rate in parts)
        time = at_least(time + (fast + slow - level) / (fast * fast_rate + slow * slow_rate), 0)
    return jnp.where(modes.baseline[None] >= threshold, hours, jnp.minimum(time, hours))


@single_core_jit
def _intervals(
    kinetics: Kinetics, hazard: Hazard | None, amounts: Array, hours: Array, thresholds: Array
) -> tuple[Array, ...]:
    """Expected bleeds, trough, peak and hours below each threshold, in the intervals after doses."""
    modes, none = kinetics.modes(), jnp.zeros_like(hours)

    def after(share: float) -> Array:
        return advance(amounts, modes.rate[None], none[..., None], share * hours[..., None])

    expected = jnp.full_like(amounts[:, 0], 0 if hazard else jnp.nan)
    for begin, end in pairwise(_PIECES) if hazard else ():
        expected += hazard.integral(modes, after(begin), none, none, (end - begin) * hours)  # type: ignore[union-attr]
    below = [hours - hours_above(modes, amounts, hours, threshold) for threshold in thresholds]
    return expected, modes.activity(after(1)), modes.activity(amounts), *below


def outlook(
    patient: Individual, hazard: Hazard | None, regimens: Sequence[Regimen], thresholds: Sequence[float]
) -> Outlook:
    """The patient's fields are draws. The hazard's clock must be held. In double precision."""
    taken, left = _histories(patient.kinetics, regimens, [one.times for one in regimens])
    hours, draws = np.concatenate([one.gaps for one in regimens]), len(patient.frailty)
    counts = np.array([len(one.times) for one in regimens])
    edges, rows = np.append(0, counts.cumsum()), max(_CELLS // draws, int(counts.max()))
    tiles = [0]
    while tiles[-1] < len(regimens):
        tiles.append(int(np.searchsorted(edges, edges[tiles[-1]] + rows, "right")) - 1)
    found = np.empty((3 + len(thresholds), len(regimens), draws))
    combiners = [np.add, np.minimum, np.maximum] + [np.add] * len(thresholds)  # over a regimen's intervals

    def fill(tile: slice) -> None:
        own = edges[tile.start : tile.stop + 1]
        index = np.minimum(own[0] + np.arange(rows), own[-1] - 1)
        amounts = (taken[index] @ left).reshape(rows, 2, draws)
        parts = to_numpy(_intervals(*shared, amounts, hours[index, None], np.array(thresholds, float)))
        for whole, part, combine in zip(found, parts, combiners, strict=True):
            for k, (first, stop) in enumerate(pairwise(own - own[0]), tile.start):
                combine.reduce(part[first:stop], out=whole[k])

    with jax.enable_x64(True):
        shared = jax.device_put((patient.kinetics, hazard))
        first, *rest = map(slice, tiles, tiles[1:])
        fill(first)  # alone, so that it is compiled once
        list(in_threads(fill, rest))
    periods = np.array([one.period for one in regimens])[:, None]
    return Outlook(
        found[0] * (YEAR / periods) * np.exp(patient.frailty),
        found[1],
        found[2],
        found[3:] * (WEEK / periods),
    )


@single_core_jit
def _instants(kinetics: Kinetics, hazard: Hazard | None, amounts: Array) -> tuple[Array, Array]:
    activity = kinetics.modes().activity(amounts)
    return activity, YEAR * hazard(jnp.zeros(()), activity) if hazard else jnp.nan * activity


def through_the_week(
    patient: Individual, hazard: Hazard | None, regimen: Regimen
) -> tuple[Float[np.ndarray, "hour draw"], Float[np.ndarray, "hour draw"]]:
    """The activity and the bleeds a year at that rate, in the middle of each hour of a week."""
    taken, left = _histories(patient.kinetics, [regimen], [np.arange(WEEK) + 0.5])
    with jax.enable_x64(True):
        activity, rate = to_numpy(
            _instants(patient.kinetics, hazard, (taken @ left).reshape(int(WEEK), 2, -1))
        )
    return activity, rate * np.exp(patient.frailty)
