"""A fitted model: all that is needed to rank the population again or to score new patients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from brjax.inference.diagnostics import Diagnostics
from brjax.inference.quadrature import Grid
from brjax.latent.structure import Parameters
from brjax.results.model import Model
from brjax.spec import Spec


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior, the ranges and the population's effects. It holds no patient's row.

    Criteria are in the order `model.criteria`.
    """

    model: Model
    parameters: Parameters
    statistics: dict[str, Float[np.ndarray, "chain draw"]]
    effects: Float[np.ndarray, "chain draw arm criterion"]
    """In the data's units, averaged over the trial's patients."""
    ranges: Float[np.ndarray, "2 criterion"]
    """Each criterion's worst and best value, in the data's units."""
    observed: Float[np.ndarray, "arm criterion"]
    """How many patients each outcome was observed in."""
    grid: Grid
    diagnostics: Diagnostics
    quadrature_error: float
    failures: list[str]
    """Why the fit does not count as converged; empty if it does."""
    provenance: dict[str, Any]

    @property
    def spec(self) -> Spec:
        return self.model.spec

    @property
    def converged(self) -> bool:
        return not self.failures

    @property
    def treatment_effects(self) -> Float[np.ndarray, "chain draw arm criterion"]:
        """Against the first arm on the link scale, in the data's units, at the trial's mean covariates."""
        intercepts = self.model.structure.by_arm(self.parameters)[0].swapaxes(-1, -2)
        return (intercepts - intercepts[:, :, :1]) * self.model.link_scales

    @property
    def loadings(self) -> Float[np.ndarray, "chain draw criterion trait"]:
        """On unit-variance traits, on the link scale in the data's units."""
        return np.asarray(self.parameters.loadings) * self.model.link_scales[:, None]

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT CONVERGED"
        return (
            f"<Fit {self.spec.title!r}: {sum(self.model.arm_sizes):,} patients, "
            f"{self.diagnostics.draws:,} draws, {state}>"
        )
