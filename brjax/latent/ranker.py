"""Ranking the arms for each patient: predictions and weights, made tile by tile inside the kernel."""

from functools import partial

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from brjax.decision.aggregation import Aggregation
from brjax.decision.dirichlet import Concentration, DirichletSampler
from brjax.decision.kernel import Ranking, Values, Weights, rank, utilities, window
from brjax.decision.values import ValueFunctions
from brjax.latent.prediction import Predictor, Traits
from brjax.runtime import Held, materialise, on_cpu, tile_cells


def batch_size(patients: int) -> int:
    """A few fixed sizes, so that a new number of patients seldom compiles anew."""
    # Whole vectors, but no power of two, whose rows would compete for the same lines of a CPU's cache.
    return 208 if on_cpu() or patients <= 208 else 2048 if patients <= 8192 else 16384


class Patients(eqx.Module):
    """A batch of patients. Preferences that all share have a patient axis of length 1."""

    covariates: Float[Held, "covariate patient"]
    mean_weights: Float[Held, "criterion #patient"]
    confidence: Float[Held, " #patient"]
    traits: Traits | None = None


class Ranker(eqx.Module):
    """All that a patient's result depends on, apart from the patient."""

    predictor: Predictor
    value: ValueFunctions
    aggregation: Aggregation
    sampler: DirichletSampler
    constrained: Float[Held, "criterion draw weight"] | None = None
    """Weights that no Dirichlet describes, for patients whose confidence is 0."""

    def __call__(self, patients: Patients, temperature: Array | None = None) -> Ranking:
        draws, repeats = self.sampler.log_uniform.shape[:2]
        concentration = Concentration.of(patients.mean_weights, patients.confidence)
        tile = max(1, tile_cells() // (repeats * patients.covariates.shape[1]))
        return rank(
            partial(self._evaluate, patients, concentration),
            draws,
            tile=tile,
            aggregation=self.aggregation,
            temperature=temperature,
        )

    def differences(self, patients: Patients) -> Float[Array, "patient draw arm"]:
        """Every draw of the later arms' utility differences from the first. For a few patients only."""
        concentration = Concentration.of(patients.mean_weights, patients.confidence)
        index = jnp.arange(len(self.sampler.log_uniform))
        lead = utilities(*self._evaluate(patients, concentration, index), self.aggregation)[1][0]
        return lead.reshape(len(lead), -1, lead.shape[-1]).T

    def _evaluate(
        self, patients: Patients, concentration: Concentration, index: Int[Array, " draw"]
    ) -> tuple[Values, Weights]:
        groups = self.predictor(index, patients.covariates, patients.traits)
        values = self.value(criterion for group in groups for criterion in group)
        weights = self.sampler.tile(concentration, index)
        if (constrained := self.constrained) is None:
            return values, weights
        shared = materialise(lambda: window(constrained, index, 1), index[0])
        return values, jnp.where(patients.confidence[None, None, None] > 0, weights, shared[..., None])
