"""The latent trait model of one trial, with names on its arms, criteria and terms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from brjax.decision.weights import Distribution
from brjax.latent.structure import Structure, kind
from brjax.outcomes import Outcome
from brjax.results.coding import Covariate
from brjax.spec import Spec

ROLES = ("benefit", "risk")


@dataclass(frozen=True, eq=False)
class Model:
    """Arrays below this layer hold the criteria in the order `criteria`, which groups them by type and
    does not depend on their order in the spec."""

    spec: Spec
    covariates: list[Covariate]
    outcomes: dict[str, Outcome]
    arm_sizes: list[int]

    @cached_property
    def criteria(self) -> list[str]:
        return sorted(self.outcomes, key=lambda name: (kind(self.outcomes[name], self._trait(name)), name))

    def _trait(self, name: str) -> int:
        return ROLES.index(self.spec.criteria[name].role)

    @property
    def anchors(self) -> dict[str, str]:
        """By role: the spec's anchors, or else each role's first criterion."""
        names = self.spec.model.anchors or list(self.spec.criteria)
        return {self.spec.criteria[name].role: name for name in reversed(names)}

    @cached_property
    def structure(self) -> Structure:
        spec, outcomes = self.spec, [self.outcomes[name] for name in self.criteria]
        owners = [covariate.name for covariate in self.covariates for _ in covariate.terms]
        better = [1 if spec.criteria[name].higher_is_better else -1 for name in self.criteria]
        benefit, risk = (self.criteria.index(self.anchors[r]) if r in self.anchors else None for r in ROLES)
        direction = np.sign(self.criterion_units[1]) * better * [one.orientation() for one in outcomes]
        full, vague = spec.model.loadings == "full", spec.model.priors == "vague"
        return Structure(
            groups=Structure.group(outcomes, [self._trait(name) for name in self.criteria]),
            direction=direction,
            arm_share=np.array(self.arm_sizes) / sum(self.arm_sizes),
            covariates=len(owners),
            modifiers=tuple(i for i, name in enumerate(owners) if name in spec.model.effect_modifiers),
            anchors=(benefit, risk) if full or vague else (None, None),
            full=full,
            vague=vague,
        )

    @property
    def terms(self) -> list[str]:
        own = [term for covariate in self.covariates for term in covariate.terms]
        arms = [f"arm {arm}" for arm in self.spec.arms[1:]]
        return own + arms + [f"{arm} by {own[i]}" for arm in arms for i in self.structure.modifiers]

    @cached_property
    def criterion_units(self) -> Float[np.ndarray, "2 criterion"]:
        return np.array([self.outcomes[name].units() for name in self.criteria]).T

    @property
    def term_units(self) -> Float[np.ndarray, "2 term"]:
        """The centres and scales of the covariates' terms."""
        units = [one for covariate in self.covariates for one in covariate.units]
        return np.array(units).reshape(-1, 2).T

    def in_data_units(self, x: Float[np.ndarray, "... criterion"]) -> Float[np.ndarray, "... criterion"]:
        return self.criterion_units[0] + self.criterion_units[1] * x

    def on_standard_scale(self, x: Float[np.ndarray, "... criterion"]) -> Float[np.ndarray, "... criterion"]:
        return (x - self.criterion_units[0]) / self.criterion_units[1]

    @property
    def link_scales(self) -> Float[np.ndarray, " criterion"]:
        return np.array([self.outcomes[name].link_scale() for name in self.criteria])

    def follow_up(self, name: str) -> float:
        """For a median, the time from which a prediction only says "at least this"; otherwise infinite."""
        outcome = self.outcomes[name]
        return outcome.ceiling() * abs(outcome.units()[1])

    @cached_property
    def weights(self) -> Distribution:
        return self.spec.weights.distribution(self.criteria)
