"""Ranking the arms from a latent trait fit for any number of patients in batches."""

from collections.abc import Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from brjax.decision.aggregation import AGGREGATIONS
from brjax.decision.dirichlet import DirichletSampler
from brjax.decision.pairing import pair
from brjax.io.cohort import Cohort
from brjax.latent import blocks
from brjax.latent.prediction import Predictor, random_terms
from brjax.latent.scorer import Patients, Scorer
from brjax.latent.structure import Observations
from brjax.latent.traits import TraitSampler
from brjax.results.fit import LatentFit
from brjax.results.patients import Scores
from brjax.runtime import Progress, in_threads, on_cpu, silent, single_core_jit, to_float32, to_numpy


class Engine(NamedTuple):
    """A fit's draws and base noise on the device. `traits` and `means` are for conditioned patients."""

    scorer: Scorer
    traits: TraitSampler | None
    means: Predictor | None


@lru_cache(maxsize=2)
def engine(fit: LatentFit, *, conditioned: bool) -> Engine:
    model, structure = fit.model, fit.model.structure
    draws, repeats = pair(fit.spec.draws, fit.parameters.rho.size)
    parameters = fit.parameters.spread_over(draws)
    residuals = fit.spec.model.prediction == "outcome"
    chance = random_terms(
        structure,
        parameters,
        fit.spec.rng("predictions"),
        repeats,
        traits=not conditioned,
        residuals=residuals,
    )
    rng, count = fit.spec.rng("weights"), len(fit.criteria)
    scorer = Scorer(
        Predictor.of(structure, parameters, chance),
        fit.spec.value_functions(fit.criteria, model.on_standard_scale(fit.ranges)),
        AGGREGATIONS[fit.spec.aggregation],
        DirichletSampler.draw(rng, draws=draws, weights=repeats, criteria=count),
        None
        if fit.weights.confidence
        else fit.weights.sample(rng, draws * repeats).reshape(-1, draws, repeats),
    )
    if not conditioned:
        return Engine(to_float32(scorer), None, None)
    with jax.enable_x64(True):
        traits = jax.device_put(TraitSampler.of(structure, parameters, fit.grid, fit.spec.rng("traits")))
    return Engine(to_float32(scorer), traits, to_float32(Predictor.of(structure, parameters)))


def batch_size(patients: int) -> int:
    """A few fixed sizes, so that a new number of patients seldom compiles anew."""
    # Whole vectors, but no power of two, whose rows would compete for the same lines of a CPU's cache.
    return 208 if on_cpu() or patients <= 208 else 2048 if patients <= 8192 else 16384


def batches(fit: LatentFit, cohort: Cohort) -> Iterator[Int[np.ndarray, "block patient"]]:
    """Row numbers of equal-sized batches, padded with -1, in blocks that `TraitSampler` can take."""
    size = batch_size(len(cohort))
    if cohort.observations is None:
        plan = np.pad(np.arange(len(cohort)), (0, -len(cohort) % size), constant_values=-1).reshape(-1, size)
    else:
        plan = blocks.plan(fit.model.structure, cohort.observations, sizes=size >> np.arange(4))
    each = size // plan.shape[1]
    return iter(
        np.pad(plan, ((0, -len(plan) % each), (0, 0)), constant_values=-1).reshape(-1, each, plan.shape[1])
    )


def load_batch(ready: Engine, cohort: Cohort, rows: Int[np.ndarray, "block patient"]) -> Patients:
    flat = rows.ravel().clip(0)
    mean, confidence = (x if len(x) == 1 else x[flat] for x in cohort.preferences)
    covariates, mean, confidence = to_float32((cohort.covariates[flat].T, mean.T, confidence))
    if cohort.observations is None:
        return Patients(covariates, mean, confidence)
    with jax.enable_x64(True):
        return Patients(
            covariates, mean, confidence, _draw_traits(ready.traits, blocks.gather(cohort.observations, rows))
        )


@single_core_jit
def _draw_traits(sampler: TraitSampler, patients: Observations) -> Float[Array, "draw trait patient"]:
    return jnp.concatenate(lax.map(sampler, patients), axis=-1).astype(jnp.float32)


@single_core_jit
def rank_batch(scorer: Scorer, patients: Patients) -> tuple[Array, dict[str, Array], dict[str, Array]]:
    """Rank acceptabilities, the other columns of patients.csv, and block means for population errors."""
    ranking = scorer(patients)
    columns = {
        "utility": ranking.utility,
        "utility_difference": ranking.utility_difference,
        "utility_difference_sd": ranking.utility_difference_sd,
        "monte_carlo_error": ranking.rank_acceptability_error[..., 0],
        "utility_difference_error": ranking.utility_difference_error,
    }
    by_block = {
        "rank_1": ranking.block_rank_acceptability[..., 0],
        "utility_difference": ranking.block_utility_difference,
    }
    return ranking.rank_acceptability, columns, by_block


_predict = single_core_jit(Predictor.mean)


def rank_patients(
    fit: LatentFit, cohort: Cohort, progress: Progress = silent, *, predictions: bool = False
) -> Scores:
    """Traits are conditioned on outcomes if the cohort has them. `predictions` needs them too."""
    ready = engine(fit, conditioned=cohort.observations is not None)

    def work(rows: np.ndarray) -> tuple[np.ndarray, Any, dict[str, np.ndarray]]:
        patients, real = load_batch(ready, cohort, rows), rows.ravel() >= 0
        means = _predict(ready.means, patients.covariates, patients.traits) if predictions else None
        ranks, columns, by_block, means = jax.tree.map(
            itemgetter(real), to_numpy((*rank_batch(ready.scorer, patients), means))
        )
        with np.errstate(invalid="ignore"):  # infinite losses have no mean
            sums = {name: x.sum(0, dtype=float) for name, x in by_block.items()}
        return rows.ravel()[real], (ranks, columns, means), sums

    done, results = 0, None
    totals: dict[str, np.ndarray] = {}
    progress("Ranking patients", 0, len(cohort))
    for rows, batch, sums in in_threads(work, batches(fit, cohort)):
        results = results or jax.tree.map(lambda x: np.empty((len(cohort), *x.shape[1:]), x.dtype), batch)
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(batch), strict=True):
            whole[rows] = part
        totals = {name: totals.get(name, 0) + x for name, x in sums.items()}
        progress("Ranking patients", done := done + len(rows), len(cohort))
    assert results is not None
    ranks, columns, means = results
    errors = {name: x.std(0, ddof=1) / np.sqrt(len(x)) / len(cohort) for name, x in totals.items()}
    means = None if means is None else fit.model.in_data_units(means)
    return Scores(cohort.ids, fit.spec.arms, ranks, columns, errors, means)
