"""The latent trait model's fixed structure, its parameters, and the arrays that hold patients."""

from collections.abc import Sequence
from itertools import groupby

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from brjax.decision.pairing import evenly
from brjax.outcomes import Outcome
from brjax.runtime import Held


class Group(eqx.Module):
    """Consecutive criteria of one type, shape and role, stacked so that they are computed together."""

    outcome: Outcome
    trait: int = eqx.field(static=True)
    start: int = eqx.field(static=True)
    stop: int = eqx.field(static=True)

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


def kind(outcome: Outcome, trait: int) -> tuple[int, str, list[tuple[int, ...]]]:
    """Equal for criteria that can share a group. Sorting by it gives the fewest groups."""
    leaves, tree = jax.tree.flatten(outcome)
    return trait, str(tree), [leaf.shape for leaf in leaves]


class Structure(eqx.Module):
    """Everything about the model but its parameters and its patients.

    The linear predictor's terms are the centred covariates, then the centred indicators of the arms
    after the first, then each such arm's products with the effect modifiers.
    """

    groups: tuple[Group, ...]
    direction: Float[Held, " criterion"]
    """+1 where a larger linear predictor is better for the patient, else -1."""
    arm_share: Float[Held, " arm"]
    covariates: int = eqx.field(static=True)
    modifiers: tuple[int, ...] = eqx.field(static=True)
    anchors: tuple[int | None, int | None] = eqx.field(static=True)
    """The criterion that sets each trait's scale and sign; None for a role with no criteria."""
    full: bool = eqx.field(static=True)
    vague: bool = eqx.field(static=True)

    @staticmethod
    def group(outcomes: Sequence[Outcome], traits: Sequence[int]) -> tuple[Group, ...]:
        groups = []
        for (trait, *_), run in groupby(range(len(outcomes)), lambda j: kind(outcomes[j], traits[j])):
            rows = list(run)
            stack = jax.tree.map(lambda *x: np.stack(x), *(outcomes[j] for j in rows))
            groups.append(Group(stack, trait, rows[0], rows[-1] + 1))
        return tuple(groups)

    @property
    def arms(self) -> int:
        return len(self.arm_share)

    @property
    def traits(self) -> Int[np.ndarray, " criterion"]:
        return np.concatenate([np.full(g.stop - g.start, g.trait) for g in self.groups])

    @property
    def main_terms(self) -> int:
        return self.covariates + self.arms - 1

    @property
    def terms(self) -> int:
        return self.main_terms + (self.arms - 1) * len(self.modifiers)

    def _contrasts(self) -> Float[np.ndarray, "arm contrast"]:
        return (np.eye(self.arms) - np.asarray(self.arm_share))[:, 1:]

    def design(
        self, covariates: Float[np.ndarray, "patient covariate"], arm: Int[np.ndarray, " patient"]
    ) -> Float[np.ndarray, "patient term"]:
        contrasts = self._contrasts()[arm]
        products = contrasts[:, :, None] * covariates[:, None, list(self.modifiers)]
        return np.concatenate([covariates, contrasts, products.reshape(len(arm), -1)], axis=1)

    def by_arm(
        self, parameters: "Parameters"
    ) -> tuple[Float[np.ndarray, "draw criterion arm"], Float[np.ndarray, "draw criterion #arm covariate"]]:
        """Each arm's intercept and slopes. Without effect modifiers the arms share one row of slopes."""
        common, effects, products = np.split(
            np.asarray(parameters.slopes), [self.covariates, self.main_terms], axis=-1
        )
        intercepts = np.asarray(parameters.intercept)[..., None] + effects @ self._contrasts().T
        if not self.modifiers:
            return intercepts, common[..., None, :]
        slopes = np.repeat(common[..., None, :], self.arms, axis=-2)
        slopes[..., list(self.modifiers)] += self._contrasts() @ products.reshape(*effects.shape, -1)
        return intercepts, slopes


class Parameters(eqx.Module):
    """One draw, or many along leading axes, on the outcomes' standard scales with unit-variance traits."""

    intercept: Float[Held, "*draw criterion"]
    slopes: Float[Held, "*draw criterion term"]
    loadings: Float[Held, "*draw criterion trait"]
    rho: Float[Held, "*draw"]
    extras: tuple[Float[Held, "*draw member extra"], ...]
    """Each group's own parameters."""

    @property
    def trait_sd(self) -> Float[np.ndarray, "*draw criterion"]:
        """Of the traits' term in each linear predictor."""
        first, second = np.moveaxis(np.asarray(self.loadings), -1, 0)
        return np.sqrt(first**2 + second**2 + 2 * self.rho[..., None] * first * second)

    def spread_over(self, draws: int) -> "Parameters":
        """`draws` of them on one axis, evenly spaced through the chains and in order."""
        total = self.rho.size
        index = evenly(draws, total)
        return jax.tree.map(lambda x: x.reshape(total, *x.shape[self.rho.ndim :])[index], self)


class Observations(eqx.Module):
    """Patients with their outcomes. A missing outcome has zeros in `y`."""

    design: Float[Held, "*block term patient"]
    y: tuple[Float[Held, "*block member column patient"], ...]
    observed: Bool[Held, "*block criterion patient"]
    count: Float[Held, "*block patient"]
    """How many patients a row stands for; 0 for padding."""
    mixed: bool = eqx.field(static=True, default=True)
    """False if the patients of each block share one pattern of missing Gaussian outcomes."""
