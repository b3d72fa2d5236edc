"""The NUTS runner: parallel chains from a Laplace approximation, sampling until they converge."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from brjax.inference.density import Density, energy
from brjax.inference.diagnostics import Diagnostics, diagnose
from brjax.inference.mode import Gaussian
from brjax.runtime import Progress, brief_jit, in_threads, silent, single_core_jit, to_numpy

_STRIDE = 50
"""Iterations in one compiled call. Between calls the runner reports progress and can be interrupted."""

_CAUTIOUS_ACCEPTANCE = (0.97, 0.99)
_RESTARTS = 3


@dataclass(frozen=True)
class Settings:
    """Iterations are per chain. `samples` grows, up to `max_samples`, until the chains converge."""

    chains: int = 2
    warmup: int = 150
    samples: int = 1000
    max_samples: int = 8000
    acceptance: float = 0.9


class Posterior(NamedTuple):
    draws: PyTree
    """What the model returns, with the leading axes `chain draw`."""
    statistics: dict[str, np.ndarray]
    diagnostics: Diagnostics
    shape: Gaussian
    """Learnt from the draws: a start for a run on a nearly equal density."""


def _kernel(
    density: Density, shape: Gaussian, start: ParamInfo, key: Array, target: Array, warmup: int
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    """NumPyro's NUTS in coordinates where `shape` is a standard normal: a dense mass matrix."""

    @jax.custom_jvp
    def potential(z: Array) -> Array:
        return energy(density, shape.at(z))[0]  # type: ignore[arg-type]

    @potential.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value, gradient = energy(density, shape.at(primals[0]))  # type: ignore[arg-type]
        return value, shape.pull_back(gradient) @ tangents[0]

    initialise, step = hmc(potential, algo="NUTS")
    state = initialise(
        start, warmup, step_size=0.2, adapt_mass_matrix=False, target_accept_prob=target, rng_key=key
    )
    return state, step


@partial(single_core_jit, static_argnames="warmup")
def _advance(
    density: Density, shape: Gaussian, state: HMCState, target: Array, *, warmup: int
) -> tuple[HMCState, Float[Array, "draw parameter"], dict[str, Array]]:
    _, step = _kernel(
        density,
        shape,
        ParamInfo(state.z, state.potential_energy, state.z_grad),
        state.rng_key,
        target,
        warmup,
    )

    def iterate(state: HMCState, _: None) -> tuple[HMCState, tuple[Array, dict[str, Array]]]:
        state = step(state)
        statistics = {
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "n_steps": state.num_steps,
            "acceptance_rate": state.accept_prob,
        }
        return state, (state.z, statistics)

    state, (z, statistics) = lax.scan(iterate, state, length=_STRIDE)
    return state, z, statistics


@partial(brief_jit, static_argnames="warmup")
def _begin(density: Density, shape: Gaussian, start: ParamInfo, seed: Array, *, warmup: int) -> HMCState:
    state, _ = _kernel(density, shape, start, jax.random.wrap_key_data(seed), jnp.zeros(()), warmup)
    # The cast drops weak types, so that the first state has the same types as every later one.
    return jax.tree.map(
        lambda x: x if jnp.issubdtype(x.dtype, jax.dtypes.prng_key) else x.astype(x.dtype),
        jax.tree.map(jnp.asarray, state),
    )


@brief_jit
def _returned(density: Density, positions: Float[Array, "draw parameter"]) -> PyTree:
    return jax.vmap(density.returned)(positions)


def returned(density: Density, positions: Float[np.ndarray, "*draw parameter"]) -> PyTree:
    """What the model returns at each position, by one compiled program whatever their number."""
    flat = positions.reshape(-1, density.size)
    padded = np.resize(flat, (-(-len(flat) // _STRIDE), _STRIDE, density.size))
    parts = [to_numpy(_returned(density, part)) for part in padded]
    return jax.tree.map(
        lambda *x: np.concatenate(x)[: len(flat)].reshape(*positions.shape[:-1], *x[0].shape[1:]), *parts
    )


def compile_ahead(density: Density, settings: Settings) -> Callable[[], Any]:
    """Start compiling the sampler on another core; the returned function waits for it."""
    zero = np.zeros(density.size)
    shape = Gaussian(zero, np.eye(density.size - density.whitened))
    state = _begin.eval_shape(
        density, shape, ParamInfo(zero, zero[0], zero), np.zeros(2, np.uint32), warmup=settings.warmup
    )
    lowered = _advance.lower(density, shape, state, zero[0], warmup=settings.warmup)
    pool = ThreadPoolExecutor(1)
    compiled = pool.submit(lowered.compile)
    pool.shutdown(wait=False)
    return compiled.result


def sample(
    density: Density,
    shape: Gaussian,
    compiled: Callable[[], Any],
    rng: np.random.Generator,
    settings: Settings,
    progress: Progress = silent,
) -> Posterior:
    """Sample until converged, or up to `settings.max_samples`; the diagnostics say which.

    Each round lengthens the chains. Very slow mixing also starts them afresh with a mass matrix learnt
    from the draws so far, and so do divergences, with smaller steps.
    """
    samples, caution, restarts = settings.samples, 0, 0
    targets = (settings.acceptance, *_CAUTIOUS_ACCEPTANCE)
    chains = _Chains(density, shape, compiled, rng, settings, targets[caution])
    while True:
        positions, statistics = chains.extend(samples, progress)
        draws = returned(density, positions)
        flat = [leaf.reshape(*positions.shape[:2], -1) for leaf in jax.tree.leaves(draws)]
        diagnostics = diagnose(np.concatenate(flat, axis=-1), statistics["diverging"])
        shape = _learn_shape(chains.shape, positions.reshape(-1, density.size))
        if not diagnostics.failures or samples >= settings.max_samples:
            return Posterior(draws, statistics, diagnostics, shape)
        growth = min(max(1.15 * diagnostics.shortfall, 1.2), 2)
        samples = min(_STRIDE * math.ceil(growth * samples / _STRIDE), settings.max_samples)
        if restarts < _RESTARTS and (diagnostics.divergent or diagnostics.min_ess < diagnostics.draws / 15):
            caution, restarts = min(caution + diagnostics.divergent, 2), restarts + 1
            chains = _Chains(density, shape, compiled, rng, settings, targets[caution])


def _learn_shape(shape: Gaussian, positions: Float[np.ndarray, "draw parameter"]) -> Gaussian:
    """The draws' mean and covariance, shrunk towards the last shape where they are too few to tell."""
    trust = len(positions) / (len(positions) + 10 * len(shape.root))
    covariance = trust * np.cov(positions[:, : len(shape.root)].T) + (1 - trust) * shape.root @ shape.root.T
    return Gaussian(positions.mean(0), np.linalg.cholesky(covariance))


class _Chains:
    """Chains that run side by side, one thread each, and can be continued."""

    def __init__(
        self,
        density: Density,
        shape: Gaussian,
        compiled: Callable[[], Any],
        rng: np.random.Generator,
        settings: Settings,
        target: float,
    ) -> None:
        self.shape, self.warmup = shape, settings.warmup
        self.states = [self._disperse(density, rng) for _ in range(settings.chains)]
        self.strides: list[list[Any]] = [[] for _ in self.states]
        self.advance = partial(compiled(), density, jax.device_put(shape))
        self.target = np.float64(target)

    def _disperse(self, density: Density, rng: np.random.Generator) -> HMCState:
        """A start twice as widely spread as the posterior, drawn in only if the density vanishes there."""
        for spread in 2 * 0.8 ** np.arange(50):
            z = rng.normal(0, spread, density.size)
            value, gradient = density(self.shape.at(z))
            if np.isfinite(value) and np.isfinite(gradient).all():
                break
        start = ParamInfo(z, np.float64(value), self.shape.pull_back(gradient))
        return _begin(
            density, self.shape, start, rng.integers(2**32, size=2, dtype=np.uint32), warmup=self.warmup
        )

    def extend(
        self, samples: int, progress: Progress
    ) -> tuple[Float[np.ndarray, "chain draw parameter"], dict[str, np.ndarray]]:
        """Run on until each chain has `samples` draws after its warm-up."""
        strides, stop = -(-(self.warmup + samples) // _STRIDE), threading.Event()

        def run(chain: int) -> None:
            while len(self.strides[chain]) < strides and not stop.is_set():
                self.states[chain], *kept = self.advance(self.states[chain], self.target)
                self.strides[chain].append(to_numpy(kept))
                progress(
                    "Sampling", _STRIDE * sum(map(len, self.strides)), _STRIDE * strides * len(self.states)
                )

        list(in_threads(run, range(len(self.states)), stop=stop))
        kept = slice(self.warmup, self.warmup + samples)
        chains = [jax.tree.map(lambda *x: np.concatenate(x)[kept], *chain) for chain in self.strides]
        z, statistics = jax.tree.map(lambda *x: np.stack(x), *chains)
        return self.shape.at(z), statistics
