"""From patient rows to the per-arm model's correlations and dispersions."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from brjax.errors import ModelWarning
from brjax.per_arm import dependence
from brjax.results.observed import Measured
from brjax.spec import Spec
from brjax.spec.criteria import Criterion, OrdinalCriterion, TimeToEventCriterion


class Correlated(NamedTuple):
    criteria: list[str]
    matrices: Float[np.ndarray, "arm criterion criterion"]


def correlations(
    spec: Spec, arm: Int[np.ndarray, " patient"], measured: dict[str, Measured], notes: list[Warning]
) -> Correlated | None:
    """Between the criteria that come from rows, if the rows show any and the spec allows them."""
    if len(names := list(measured)) < 2:
        return None
    influences = (
        np.stack([_influence(spec.criteria[name], one.of(arm == k)) for name, one in measured.items()])
        for k in range(len(spec.arms))
    )
    if (matrices := dependence.correlations(influences)) is None:
        return None
    pooled = np.triu(matrices.mean(0), 1)
    a, b = np.unravel_index(np.abs(pooled).argmax(), pooled.shape)
    found = (
        f"Outcomes are correlated within patients, most of all {names[a]!r} and {names[b]!r} "
        f"({pooled[a, b]:.2f})."
    )
    notes.append(_note(spec, found, "The criteria's draws are correlated alike", "independent criteria"))
    return None if spec.model.independent else Correlated(names, matrices)


def dispersions(
    spec: Spec, name: str, by_arm: list[Measured], notes: list[Warning]
) -> Float[np.ndarray, " arm"]:
    """How many times Poisson's variance the model gives each arm's counts."""
    none = np.ones(len(by_arm))
    if spec.criteria[name].type != "count":
        return none
    ratios = dependence.dispersions([_amounts(spec.criteria[name], one) for one in by_arm])
    if ratios.max() > 1:
        found = f"The counts of {name!r} vary up to {ratios.max():.1f} times as much as Poisson's."
        notes.append(_note(spec, found, "Their intervals are widened to match", "Poisson's"))
    return none if spec.model.independent else ratios


def _note(spec: Spec, found: str, done: str, assumed: str) -> Warning:
    if spec.model.independent:
        return ModelWarning(
            f"{found} independent = true leaves that out, so intervals and chances may be too confident."
        )
    return ModelWarning(f"{found} {done}; independent = true under [model] assumes {assumed} instead.")


def _amounts(criterion: Criterion, outcome: Measured) -> tuple[np.ndarray, np.ndarray]:
    """Each observed patient's part in the criterion's numerator and denominator."""
    y = outcome.columns["column"]
    y = np.take(criterion.scores, y.astype(int)) if isinstance(criterion, OrdinalCriterion) else y
    return y, outcome.columns.get("exposure", np.ones(len(y)))


def _influence(criterion: Criterion, outcome: Measured) -> Float[np.ndarray, " patient"]:
    influence, columns = np.zeros(len(outcome.observed)), outcome.columns
    if isinstance(criterion, TimeToEventCriterion):
        own = dependence.influence_on_survival(
            columns["time"], columns["event"] > 0, criterion.summary, criterion.horizon
        )
    else:
        own = dependence.influence_on_rate(*_amounts(criterion, outcome))
    influence[outcome.observed] = own / (np.abs(own).max() or 1)
    return influence
