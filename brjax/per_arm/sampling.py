"""Drawing from every arm's posterior: exactly, or by one run of NUTS on all that need it."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
import numpyro
from jaxtyping import Array

from brjax.decision.pairing import evenly
from brjax.inference.diagnostics import Diagnostics
from brjax.inference.nuts import Settings
from brjax.per_arm.posteriors import Draws, Posterior, Rates
from brjax.per_arm.stated import Stated
from brjax.runtime import Progress, in_threads

Evidence = Posterior | Stated

_DENSE_RATES = 50


def sample(
    evidence: Sequence[Evidence],
    rngs: Callable[[int | None], np.random.Generator],
    draws: int,
    settings: Settings,
    progress: Progress,
    *,
    always_nuts: bool,
) -> tuple[list[Draws], Diagnostics | None]:
    """`draws` draws of each, and the sampler's diagnostics if it ran. A chain's draws stay in order.

    `rngs` gives each position in `evidence` its own stream, and the sampler one for None.
    """
    hard = {
        k: one
        for k, one in enumerate(evidence)
        if isinstance(one, Posterior) and (always_nuts or not one.conjugate())
    }
    chains, diagnostics = _by_nuts(hard, rngs(None), settings, progress) if hard else ({}, None)

    def draw(k: int) -> Draws:
        if k in chains:
            return chains[k].take(evenly(draws, chains[k].shape[1]), 1)
        return evidence[k].draw(rngs(k), draws)

    return list(in_threads(draw, range(len(evidence)))), diagnostics


def per_arm_model(kinds: tuple[Posterior, ...]) -> list[Array]:
    return [kind.model(f"{type(kind).__name__}_{k}") for k, kind in enumerate(kinds)]


def _by_nuts(
    posteriors: dict[int, Posterior], rng: np.random.Generator, settings: Settings, progress: Progress
) -> tuple[dict[int, Draws], Diagnostics]:
    from brjax.inference import nuts
    from brjax.inference.density import Density
    from brjax.inference.mode import laplace

    kinds: dict[object, list[int]] = {}
    for k, one in posteriors.items():
        kinds.setdefault((type(one), jax.tree.leaves(one)[0].shape[1:]), []).append(k)
    joined = tuple(
        jax.tree.map(lambda *x: np.concatenate(x), *(posteriors[k] for k in members))
        for members in kinds.values()
    )
    progress("Compiling and finding the mode", 0, 1)
    with jax.enable_x64(True), numpyro.validation_enabled(False):
        # Rates, whose sites sort last, are nearly standard normal as they are. With many intervals a dense
        # mass matrix would cost far more than the model.
        rates = sum(len(one.events) for one in joined if isinstance(one, Rates))
        density = Density.of(per_arm_model, joined, whitened=max(0, rates - _DENSE_RATES))
        compiled = nuts.compile_ahead(density, settings)
        shape = laplace(density, rng, searches=1)
        progress("Compiling and finding the mode", 1, 1)
        result = nuts.sample(density, shape, compiled, rng, settings, progress)
    chains: dict[int, Draws] = {}
    for members, rows in zip(kinds.values(), result.draws, strict=True):
        ends = np.cumsum([len(jax.tree.leaves(posteriors[k])[0]) for k in members])
        chains |= zip(members, np.split(np.concatenate(rows).T, ends[:-1]), strict=True)
    return chains, result.diagnostics
