"""Fitted models: all that is needed to rank the population again, or to score new patients."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jaxtyping import Float

from brjax.decision.weights import Distribution
from brjax.errors import InputError
from brjax.inference.diagnostics import Diagnostics
from brjax.inference.quadrature import Grid
from brjax.latent.structure import Parameters
from brjax.results.model import Model
from brjax.spec import Spec

if TYPE_CHECKING:
    from brjax.results.scorer import Scorer

ByArm = Float[np.ndarray, "arm criterion"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(ABC):
    """The population's effects and their ranges, in the order `criteria`. It holds no patient's row."""

    effects: Float[np.ndarray, "chain draw arm criterion"]
    """In the data's units."""
    ranges: Float[np.ndarray, "2 criterion"]
    """Each criterion's worst and best value, in the data's units."""
    observed: ByArm
    """How many patients each outcome was observed in; NaN where that is not known."""
    diagnostics: Diagnostics | None
    """None if no sampler ran."""
    failures: list[str]
    """Why the fit does not count as converged; empty if it does."""
    provenance: dict[str, Any]
    cautions: list[str] = field(default_factory=list)
    """What was found in the data, which holds whatever the preferences."""

    @property
    @abstractmethod
    def spec(self) -> Spec: ...

    @property
    @abstractmethod
    def criteria(self) -> list[str]: ...

    @property
    @abstractmethod
    def missing(self) -> ByArm:
        """How many patients each outcome is missing for."""

    @property
    @abstractmethod
    def weights(self) -> Distribution: ...

    @abstractmethod
    def with_spec(self, spec: Spec) -> Self: ...

    @property
    def converged(self) -> bool:
        return not self.failures

    def for_patients(self) -> "LatentFit":
        if not isinstance(self, LatentFit):
            raise InputError(
                "This fit is of the per_arm model, which treats all patients alike. "
                'Assess with kind = "latent_trait" to rank the arms for each patient.'
            )
        return self

    def scorer(self, draws: int | None = None) -> "Scorer":
        """An Equinox module that ranks new patients from arrays, by default with the spec's draws."""
        from brjax.results.scorer import Scorer

        return Scorer.of(self.for_patients(), draws)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT CONVERGED"
        draws = self.effects[..., 0, 0].size
        return f"<Fit {self.spec.title!r}: {self.spec.model.kind}, {draws:,} draws, {state}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PerArmFit(Fit):
    """One draw of the effects for each draw of the decision."""

    settings: Spec
    unobserved: ByArm
    follow_up: ByArm
    """For a median, the time from which a draw only says "at least this"; otherwise infinite."""

    @property
    def spec(self) -> Spec:
        return self.settings

    @property
    def criteria(self) -> list[str]:
        return list(self.spec.criteria)

    @property
    def missing(self) -> ByArm:
        return self.unobserved

    @cached_property
    def weights(self) -> Distribution:
        return self.spec.weights.distribution(self.criteria)

    def with_spec(self, spec: Spec) -> Self:
        return replace(self, settings=spec)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LatentFit(Fit):
    """The latent trait model's posterior. Its effects are averaged over the trial's patients."""

    model: Model
    parameters: Parameters
    statistics: dict[str, Float[np.ndarray, "chain draw"]]
    grid: Grid
    quadrature_error: float
    pareto_k: float | None = None
    """Of the importance weights, if the posterior is the Laplace approximation."""

    @property
    def spec(self) -> Spec:
        return self.model.spec

    @property
    def criteria(self) -> list[str]:
        return self.model.criteria

    @property
    def missing(self) -> ByArm:
        return np.array(self.model.arm_sizes)[:, None] - self.observed

    @property
    def weights(self) -> Distribution:
        return self.model.weights

    def with_spec(self, spec: Spec) -> Self:
        return replace(self, model=replace(self.model, spec=spec))

    @property
    def treatment_effects(self) -> Float[np.ndarray, "chain draw arm criterion"]:
        """Against the first arm on the link scale, in the data's units, at the trial's mean covariates."""
        intercepts = self.model.structure.by_arm(self.parameters)[0].swapaxes(-1, -2)
        return (intercepts - intercepts[:, :, :1]) * self.model.link_scales

    @property
    def loadings(self) -> Float[np.ndarray, "chain draw criterion trait"]:
        """On unit-variance traits, on the link scale in the data's units."""
        return np.asarray(self.parameters.loadings) * self.model.link_scales[:, None]
