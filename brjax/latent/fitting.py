"""Fitting the latent trait model, on a grid that is refined until it no longer matters."""

from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
import numpyro
from jaxtyping import Array

from brjax.inference import nuts
from brjax.inference.approximation import approximate
from brjax.inference.density import Density
from brjax.inference.mode import laplace
from brjax.inference.quadrature import Grid
from brjax.latent import blocks
from brjax.latent.likelihood import log_likelihood
from brjax.latent.model import Integrated, latent_trait_model
from brjax.latent.structure import Observations, Parameters, Structure
from brjax.outcomes import Binary, Continuous, Ordinal
from brjax.runtime import Progress, brief_jit, in_threads, on_cpu, silent

MAX_QUADRATURE_ERROR = 0.1
"""The largest SD, over the posterior, of the log-likelihood's change on a finer and wider grid."""

_FINEST_SPACING = 1 / 16
_CHECKED_DRAWS = 40


class Fitted(NamedTuple):
    posterior: nuts.Posterior
    grid: Grid
    quadrature_error: float
    failures: list[str]
    pareto_k: float | None
    """Of the importance weights, if the posterior is the Laplace approximation."""


def first_grid(structure: Structure) -> Grid:
    """Single precision, unless a patient's likelihood could underflow it."""
    discrete = [g for g in structure.groups if not isinstance(g.outcome, Continuous)]
    bounded = all(isinstance(g.outcome, Binary | Ordinal) for g in discrete)
    return Grid(dtype="float32" if bounded and sum(g.stop - g.start for g in discrete) <= 12 else "float64")


def in_blocks(structure: Structure, patients: Observations, grid: Grid) -> Observations:
    merged = blocks.merge_identical(patients)
    nodes = grid.disc.shape[1] if structure.full else len(grid.nodes)
    largest = (2**15 if on_cpu() else 2**23) // nodes
    return blocks.gather(merged, blocks.plan(structure, merged, sizes=np.arange(16, largest + 17, 16)))


def fit(
    structure: Structure,
    patients: Observations,
    rng: np.random.Generator,
    settings: nuts.Settings,
    progress: Progress = silent,
    *,
    approximately: bool = False,
) -> Fitted:
    """Posterior draws of the `Parameters`, as NumPy arrays in double precision."""
    grid, posterior = first_grid(structure), None
    with jax.enable_x64(True), numpyro.validation_enabled(False):
        while True:
            progress("Compiling and finding the mode", 0, 1)
            density = Density.of(
                latent_trait_model, structure, Integrated(in_blocks(structure, patients, grid), grid)
            )
            compiled = None if approximately else nuts.compile_ahead(density, settings)
            shape = posterior.shape if posterior and compiled else laplace(density, rng)
            finest = grid.spacing <= _FINEST_SPACING
            # A grid that is plainly too coarse near the mode is refined before any time goes on sampling.
            near_mode = nuts.returned(density, shape.at(rng.normal(0, 0.5, (1, 8, density.size))))
            if finest or _quadrature_error(density, near_mode) <= MAX_QUADRATURE_ERROR:
                if compiled:
                    compiled()
                progress("Compiling and finding the mode", 1, 1)
                if compiled:
                    posterior = nuts.sample(density, shape, compiled, rng, settings, progress)
                    k, failures = None, posterior.diagnostics.failures
                else:
                    posterior, k, failures = approximate(density, shape, rng, settings, progress)
                error = _quadrature_error(density, posterior.draws)
                if finest or error <= MAX_QUADRATURE_ERROR or failures:
                    coarse = [f"the quadrature's error is {error:.2g}, above {MAX_QUADRATURE_ERROR}"]
                    return Fitted(
                        posterior, grid, error, failures + coarse * (error > MAX_QUADRATURE_ERROR), k
                    )
            grid = grid.finer()


@brief_jit
def _change_on_finer_grid(structure: Structure, patients: Integrated, parameters: Parameters) -> Array:
    on = partial(log_likelihood, structure=structure, parameters=parameters, blocks=patients.blocks)
    return on(patients.grid.finer()) - on(patients.grid)


def _quadrature_error(density: Density, draws: Parameters) -> float:
    chosen = draws.spread_over(min(_CHECKED_DRAWS, draws.rho.size))
    each = (jax.tree.map(itemgetter(i), chosen) for i in range(len(chosen.rho)))
    changes = np.array(list(in_threads(lambda one: float(_change_on_finer_grid(*density.args, one)), each)))
    return float(changes.std(ddof=1)) if np.isfinite(changes).all() else np.inf
