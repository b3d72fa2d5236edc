"""A latent trait fit as an Equinox module, for use inside someone else's JAX program."""

import math
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from brjax.decision.aggregation import AGGREGATIONS
from brjax.decision.batches import RankRows, in_batches
from brjax.decision.dirichlet import DirichletSampler
from brjax.decision.kernel import Ranking
from brjax.decision.noise import Noise
from brjax.decision.pairing import pair
from brjax.decision.values import Shape, ValueFunctions
from brjax.errors import InputError
from brjax.latent.prediction import Predictor, random_terms
from brjax.latent.ranker import Patients, Ranker, batch_size
from brjax.latent.structure import Parameters
from brjax.results.fit import LatentFit
from brjax.runtime import Held
from brjax.spec import MAX_DRAWS


def ranker(fit: LatentFit, draws: int, *, conditioned: bool) -> tuple[Ranker, Parameters]:
    """The fit's draws and base noise, in NumPy's double precision; and the posterior draws among them."""
    spec, structure = fit.spec, fit.model.structure
    draws, repeats = pair(draws, fit.parameters.rho.size)
    parameters, residuals = fit.parameters.spread_over(draws), spec.model.prediction == "outcome"
    noise = Noise(rng := spec.rng("patients"), draws, repeats)
    sampler = DirichletSampler.of(noise, len(fit.criteria))
    chance = random_terms(structure, parameters, noise, traits=not conditioned, residuals=residuals)
    return Ranker(
        Predictor.of(structure, parameters, chance),
        spec.value_functions(fit.criteria, fit.model.on_standard_scale(fit.ranges)),
        AGGREGATIONS[spec.aggregation],
        sampler,
        None
        if fit.weights.confidence
        else fit.weights.sample(rng, draws * repeats).reshape(-1, draws, repeats),
    ), parameters


class ValueFunction(eqx.Module):
    """One criterion's range, in the data's units, and its shape."""

    worst: Float[Held, ""]
    best: Float[Held, ""]
    shape: Shape


class Scorer(eqx.Module):
    """Ranks the arms for new patients, inside `jit`, `vmap`, `grad` and `shard_map`.

    It works in the precision of the covariates. `weights`, `confidence` and `values` are the spec's, and are
    leaves to replace or differentiate. Axes follow `arms`, `criteria` and `terms`.
    """

    values: dict[str, ValueFunction]
    weights: Float[Held, " criterion"]
    confidence: Float[Held, ""]
    """Infinite for fixed weights, and 0 for the spec's constrained ones."""
    _ranker: Ranker
    _term_units: Float[Held, "2 term"]
    _criterion_units: Float[Held, "2 criterion"]
    _order: tuple[str, ...] = eqx.field(static=True)
    arms: tuple[str, ...] = eqx.field(static=True)
    criteria: tuple[str, ...] = eqx.field(static=True)
    terms: tuple[str, ...] = eqx.field(static=True)

    @classmethod
    def of(cls, fit: LatentFit, draws: int | None = None) -> "Scorer":
        if draws is not None and not 1 <= draws <= MAX_DRAWS:
            raise InputError(f"draws must be from 1 to {MAX_DRAWS:,}; found {draws}.")
        core, model = ranker(fit, draws or fit.spec.draws, conditioned=False)[0], fit.model
        ends = zip(fit.criteria, fit.ranges.T, core.value.shapes, strict=True)
        return cls(
            {
                name: ValueFunction(np.asarray(worst), np.asarray(best), shape)
                for name, (worst, best), shape in ends
            },
            fit.weights.mean[[fit.criteria.index(name) for name in fit.spec.criteria]],
            np.asarray(fit.weights.confidence),
            core,
            model.term_units,
            model.criterion_units,
            tuple(fit.criteria),
            tuple(fit.spec.arms),
            tuple(fit.spec.criteria),
            tuple(term for covariate in model.covariates for term in covariate.terms),
        )

    def __call__(
        self,
        covariates: Float[ArrayLike, "*patient term"],
        weights: Float[ArrayLike, "*#patient criterion"] | None = None,
        confidence: Float[ArrayLike, "*#patient"] | None = None,
        *,
        temperature: Float[ArrayLike, ""] | None = None,
    ) -> Ranking:
        """`covariates` are as `brjax.covariates` gives them: numbers in their own units, and indicators.

        `weights` are relative. A `temperature`, in units of utility, adds `smooth_acceptability`.
        """
        x = jnp.asarray(covariates)
        x = x.astype(jnp.result_type(x, 0.0, jnp.float32))
        own = self.weights if weights is None else jnp.asarray(weights)
        if x.shape[-1:] != (len(self.terms),) or own.shape[-1:] != (len(self.criteria),):
            raise InputError(
                f"The last axes of covariates {x.shape} and weights {own.shape} must be the terms "
                f"{self.terms} "
                f"and the criteria {self.criteria}."
            )
        if confidence is None:  # own weights are fixed, unless the spec has a confidence
            confidence = jnp.where((weights is None) | (self.confidence > 0), self.confidence, jnp.inf)
        confidence, softness = (
            jnp.asarray(confidence),
            None if temperature is None else jnp.asarray(temperature),
        )
        leading = jnp.broadcast_shapes(x.shape[:-1], own.shape[:-1], confidence.shape)
        count = math.prod(leading)
        # A symbolic number of patients, as in an export, gets whole batches.
        size = (
            batch_size(2**20) if jax.export.is_symbolic_dim(count) else max(1, min(count, batch_size(count)))
        )
        return in_batches(_prepare, (self, x, own, confidence, softness), leading, size)

    def export(self, platforms: tuple[str, ...] | None = None) -> bytes:
        """A program for `jax.export.deserialize`, which runs without brjax.

        It takes float32 covariates `[patient, term]`, for any number of patients, and gives a dictionary.
        """

        def score(covariates: Array) -> dict[str, Array]:
            ranking = self(covariates)
            return {
                name: getattr(ranking, name)
                for name in ("rank_acceptability", "utility", "utility_difference")
            }

        patients = jax.ShapeDtypeStruct(
            (*jax.export.symbolic_shape("patients"), len(self.terms)), jnp.float32
        )
        return bytes(jax.export.export(jax.jit(score), platforms=platforms)(patients).serialize())


def _prepare(
    scorer: Scorer, x: Array, weights: Array, confidence: Array, temperature: Array | None
) -> RankRows:
    def cast(leaf: Any) -> Any:
        return leaf.astype(x.dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    scorer, temperature = jax.tree.map(cast, (scorer, temperature))
    leading = jnp.broadcast_shapes(x.shape[:-1], weights.shape[:-1], confidence.shape)
    count, order = math.prod(leading), [scorer.criteria.index(name) for name in scorer._order]
    own = [scorer.values[name] for name in scorer._order]
    centre, scale = scorer._criterion_units
    worst, best = (
        (jnp.stack([getattr(one, end) for one in own]) - centre) / scale for end in ("worst", "best")
    )
    core = replace(scorer._ranker, value=ValueFunctions(worst, best, tuple(one.shape for one in own)))

    def take(array: Array, rows: Array, *, shared: bool) -> Array:
        """`[..., k]` as `[k, patient]`."""
        if shared and all(isinstance(n, int) and n == 1 for n in array.shape[:-1]):
            return array.reshape(-1, 1).astype(x.dtype)
        return (
            jnp.broadcast_to(array, (*leading, array.shape[-1]))
            .reshape(count, array.shape[-1])[rows]
            .T.astype(x.dtype)
        )

    def batch(rows: Array) -> Ranking:
        centre, scale = scorer._term_units[..., None]
        mean, sure = (
            take(weights[..., order], rows, shared=True),
            take(confidence[..., None], rows, shared=True),
        )
        mean, sure = jnp.broadcast_arrays(mean, sure)
        ranking = core(Patients((take(x, rows, shared=False) - centre) / scale, mean, sure[0]), temperature)
        return replace(ranking, central_weights=ranking.central_weights[..., np.argsort(order)])

    return batch
