"""Ranking the arms from a latent trait fit for any number of patients, in batches, on every local device."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Split
from jaxtyping import Array, Float

from brjax.io.cohort import Cohort
from brjax.latent import blocks
from brjax.latent.prediction import Predictor
from brjax.latent.ranker import Patients, Ranker, batch_size
from brjax.latent.structure import Observations
from brjax.latent.traits import TraitSampler
from brjax.results.fit import LatentFit
from brjax.results.patients import Scores
from brjax.results.scorer import ranker
from brjax.results.subgroups import Groups
from brjax.runtime import Progress, brief_jit, in_threads, silent, single_core_jit, to_float32, to_numpy

_AXIS = "patient"


@cache
def mesh() -> Mesh | None:
    """Patients are split over the local devices, if there are several; all else is on each."""
    return Mesh(np.array(jax.local_devices()), (_AXIS,)) if jax.local_device_count() > 1 else None


def _on_every_device(tree: Any) -> Any:
    return jax.device_put(tree, (devices := mesh()) and NamedSharding(devices, Split()))


def _split(function: Callable[..., Any], inputs: tuple[Any, ...], outputs: Split) -> Callable[..., Any]:
    if (devices := mesh()) is None:
        return function
    return jax.shard_map(function, mesh=devices, in_specs=inputs, out_specs=outputs, check_vma=False)


def _last_axis(patients: Patients) -> Patients:
    """What all patients share has a patient axis of length 1."""
    return jax.tree.map(lambda x: Split(*[None] * (x.ndim - 1), _AXIS if x.shape[-1] > 1 else None), patients)


class Engine(NamedTuple):
    """A fit's draws and base noise on the devices. `traits` and `means` are for conditioned patients."""

    ranker: Ranker
    traits: TraitSampler | None
    means: Predictor | None


@lru_cache(maxsize=2)
def engine(fit: LatentFit, *, conditioned: bool) -> Engine:
    core, parameters = ranker(fit, fit.spec.draws, conditioned=conditioned)
    if not conditioned:
        return _on_every_device(Engine(to_float32(core), None, None))
    structure = fit.model.structure
    traits = TraitSampler.of(structure, parameters, fit.grid, fit.spec.rng("traits"))
    with jax.enable_x64(True):
        return _on_every_device(
            Engine(to_float32(core), traits, to_float32(Predictor.of(structure, parameters)))
        )


def batch_shape(patients: int) -> tuple[int, int]:
    """The devices, and the patients on each."""
    devices = jax.local_device_count()
    return devices, batch_size(-(-patients // devices))


def batches(fit: LatentFit, cohort: Cohort) -> Iterator[blocks.Plan]:
    """Equal-sized batches, in blocks that `TraitSampler` can take."""
    devices, size = batch_shape(len(cohort))
    if cohort.observations is None:
        padded = np.pad(np.arange(len(cohort)), (0, -len(cohort) % size), constant_values=-1)
        rows, mixed = padded.reshape(-1, size), False
    else:
        rows, mixed = blocks.plan(fit.model.structure, cohort.observations, sizes=size >> np.arange(4))
    each = devices * size // rows.shape[1]
    rows = np.pad(rows, ((0, -len(rows) % each), (0, 0)), constant_values=-1)
    return (blocks.Plan(batch, mixed) for batch in rows.reshape(-1, each, rows.shape[1]))


def load_batch(ready: Engine, cohort: Cohort, batch: blocks.Plan) -> Patients:
    flat = batch.rows.ravel().clip(0)
    mean, confidence = (x if len(x) == 1 else x[flat] for x in cohort.preferences)
    covariates, mean, confidence = (
        x.T.astype(np.float32, "C") for x in (cohort.covariates[flat], mean, confidence)
    )
    if cohort.observations is None:
        return Patients(covariates, mean, confidence)
    with jax.enable_x64(True):
        return Patients(
            covariates,
            mean,
            confidence,
            _draw_traits(ready.traits, blocks.gather(cohort.observations, batch)),
        )


@single_core_jit
def _draw_traits(sampler: TraitSampler, patients: Observations) -> Float[Array, "draw trait patient"]:
    def draw(sampler: TraitSampler, patients: Observations) -> Array:
        return jnp.concatenate(lax.map(sampler, patients), axis=-1).astype(jnp.float32)

    return _split(draw, (Split(), Split(_AXIS)), Split(None, None, _AXIS))(sampler, patients)


@single_core_jit
def rank_batch(ranker: Ranker, patients: Patients) -> tuple[Array, dict[str, Array], Array]:
    """Rank acceptabilities, the other columns of patients.csv, and block means for errors over patients."""

    def rank(ranker: Ranker, patients: Patients) -> tuple[Array, dict[str, Array], Array]:
        ranking = ranker(patients)
        columns = {
            "utility": ranking.utility,
            "utility_difference": ranking.utility_difference,
            "utility_difference_sd": ranking.utility_difference_sd,
            "monte_carlo_error": ranking.rank_acceptability_error[..., 0],
            "utility_difference_error": ranking.utility_difference_error,
        }
        by_block = jnp.stack([ranking.block_rank_acceptability[..., 0], ranking.block_utility_difference], 1)
        return ranking.rank_acceptability, columns, by_block

    return _split(rank, (Split(), _last_axis(patients)), Split(_AXIS))(ranker, patients)


@brief_jit
def _predict(predictor: Predictor, patients: Patients) -> Array:
    def mean(predictor: Predictor, patients: Any) -> Array:
        return predictor.mean(patients.covariates, patients.traits)

    return _split(mean, (Split(), _last_axis(patients)), Split(_AXIS))(predictor, patients)


def rank_patients(
    fit: LatentFit,
    cohort: Cohort,
    progress: Progress = silent,
    *,
    groups: Groups | None = None,
    predictions: bool = False,
) -> Scores:
    """Traits are conditioned on outcomes if the cohort has them. `predictions` needs them too."""
    ready, groups = (
        engine(fit, conditioned=cohort.observations is not None),
        groups or Groups.of({}, len(cohort)),
    )

    def work(batch: blocks.Plan) -> tuple[np.ndarray, Any, np.ndarray]:
        patients, real = load_batch(ready, cohort, batch), batch.rows.ravel() >= 0
        rows = batch.rows.ravel()[real]
        means = _predict(ready.means, patients) if predictions else None
        ranks, columns, by_block, means = jax.tree.map(
            itemgetter(real), to_numpy((*rank_batch(ready.ranker, patients), means))
        )
        return rows, (ranks, columns, means), groups.sums(by_block, rows)

    done, results = 0, None
    totals: Any = 0
    progress("Ranking patients", 0, len(cohort))
    for rows, batch, sums in in_threads(work, batches(fit, cohort)):
        results = results or jax.tree.map(lambda x: np.empty((len(cohort), *x.shape[1:]), x.dtype), batch)
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(batch), strict=True):
            whole[rows] = part
        with np.errstate(invalid="ignore"):  # infinite losses have no mean
            totals += sums
        progress("Ranking patients", done := done + len(rows), len(cohort))
    assert results is not None
    ranks, columns, means = results
    means = None if means is None else fit.model.in_data_units(means)
    return Scores(cohort.ids, fit.spec.arms, ranks, columns, groups.totals(ranks, columns, totals), means)
