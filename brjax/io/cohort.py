"""From a patient table to the model's arrays: the trial that it is fitted to, or new patients."""

from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from brjax.errors import DataWarning
from brjax.io import cautions, covariates, outcomes, preferences
from brjax.io.preferences import Preferences
from brjax.io.tables import Table
from brjax.latent.structure import Observations
from brjax.outcomes import OUTCOMES
from brjax.results.model import Model
from brjax.results.observed import Measured
from brjax.spec import Spec

MAX_COEFFICIENTS = 5000


@dataclass(frozen=True)
class Cohort:
    """Patients in the table's order. `arm` and `observations` are there only if outcomes were read."""

    ids: pd.Series
    covariates: Float[np.ndarray, "patient covariate"]
    preferences: Preferences
    arm: Int[np.ndarray, " patient"] | None = None
    observations: Observations | None = None
    measured: dict[str, Measured] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Int[np.ndarray, " patient"]) -> "Cohort":
        own = rows if len(self.preferences.confidence) == len(self) else slice(None)
        return Cohort(
            self.ids.iloc[rows].reset_index(drop=True),
            self.covariates[rows],
            Preferences(*(x[own] for x in self.preferences)),
            None if self.arm is None else self.arm[rows],
            jax.tree.map(lambda x: x[..., rows], self.observations),
        )


def read_trial(table: Table, spec: Spec, notes: list[Warning]) -> tuple[Model, Cohort]:
    """The model's coding and units, learnt from the trial, and the trial in them."""
    table.require(spec.columns(with_outcomes=True))
    ids = table.ids(spec.data.id)
    arm, measured = outcomes.read_all(table, spec, notes)
    coding = covariates.learn(table, spec)
    table.check()
    sizes = outcomes.check_arms(table, spec, arm, measured)
    fitted = {
        name: OUTCOMES[c.type].from_data(measured[name].columns, dict(c)) for name, c in spec.criteria.items()
    }
    model = Model(spec, coding, fitted, sizes)
    if (size := len(fitted) * model.structure.terms) > MAX_COEFFICIENTS:
        table.faults.append(
            f"The model has {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. "
            "Use fewer covariates or levels."
        )
    if blank := int((~np.any([one.observed for one in measured.values()], axis=0)).sum()):
        notes.append(
            DataWarning(f"{blank:,} patient(s) have no outcome at all, and are ranked from their covariates.")
        )
    notes += cautions.of_trial(table, spec, arm, measured)
    return model, _cohort(table, model, notes, ids, arm, measured)


def read_cohort(table: Table, model: Model, notes: list[Warning], *, with_outcomes: bool) -> Cohort:
    spec = model.spec
    table.require(spec.columns(with_outcomes=with_outcomes))
    ids = table.ids(spec.data.id)
    arm, measured = outcomes.read_all(table, spec, notes) if with_outcomes else (None, {})
    return _cohort(table, model, notes, ids, arm, measured)


def _cohort(
    table: Table,
    model: Model,
    notes: list[Warning],
    ids: pd.Series,
    arm: np.ndarray | None,
    measured: dict[str, Measured],
) -> Cohort:
    x = covariates.encode(table, model.covariates, notes)
    wishes = preferences.read(table, model, notes)
    table.check()
    if arm is None:
        return Cohort(ids, x, wishes)
    return Cohort(ids, x, wishes, arm, _observations(model, x, arm, measured), measured)


def _observations(
    model: Model, x: np.ndarray, arm: np.ndarray, measured: dict[str, Measured]
) -> Observations:
    def encoded(name: str) -> np.ndarray:
        seen = model.outcomes[name].encode(measured[name].columns)
        if seen.shape[1] == len(arm):
            return seen
        y = np.zeros((len(seen), len(arm)))
        y[:, measured[name].observed] = seen
        return y

    return Observations(
        design=model.structure.design(x, arm).T,
        y=tuple(np.stack([encoded(name) for name in model.criteria[g.rows]]) for g in model.structure.groups),
        observed=np.stack([measured[name].observed for name in model.criteria]),
        count=np.ones(len(arm)),
    )
