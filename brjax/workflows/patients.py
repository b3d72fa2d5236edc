"""The patient-level part of an assessment under the latent trait model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from brjax.errors import InputError, listing
from brjax.io.cohort import Cohort, read_cohort, read_trial
from brjax.io.tables import Table
from brjax.results import latent
from brjax.results.decision import share_outside
from brjax.results.fit import Fit, LatentFit
from brjax.results.labels import by_criterion
from brjax.results.model import Model
from brjax.results.patients import Profile, Scores
from brjax.runtime import Progress
from brjax.spec import Spec
from brjax.workflows.profile import profiles
from brjax.workflows.ranking import rank_patients

_MOST_NEW_PATIENTS = 12


@dataclass(frozen=True)
class Cohorts:
    trial: Cohort
    named: np.ndarray
    """The rows of the trial that the spec wants profiled."""
    newcomers: Cohort | None = None
    sample: Float[np.ndarray, "sample criterion"] | None = None
    """Of single-patient predictions, in the data's units."""


class Individual(NamedTuple):
    patients: pd.DataFrame
    predictions: pd.DataFrame
    profiles: list[Profile]
    summary: dict[str, Any]
    outside: dict[str, float]


def read(table: Table, aside: Table | None, spec: Spec, notes: list[Warning]) -> tuple[Model, Cohorts]:
    model, trial = read_trial(table, spec, notes)
    if aside and len(aside) > _MOST_NEW_PATIENTS:
        raise InputError(
            f"{aside.name} has {len(aside):,} rows; the report profiles up to {_MOST_NEW_PATIENTS}. "
            "Use score for more."
        )
    newcomers = read_cohort(aside, model, notes, with_outcomes=False) if aside else None
    return model, Cohorts(trial, named_rows(spec, trial), newcomers)


def named_rows(spec: Spec, trial: Cohort) -> np.ndarray:
    rows = pd.Index(trial.ids.astype(str)).get_indexer_for(spec.report.patients)
    if (rows < 0).any():
        absent = [name for name, row in zip(spec.report.patients, rows, strict=True) if row < 0]
        raise InputError(f"report.patients has {listing(absent)}, which the column {spec.data.id!r} lacks.")
    return rows


def rank(fit: Fit, cohorts: Cohorts, progress: Progress) -> Individual:
    assert isinstance(fit, LatentFit)
    assert cohorts.sample is not None
    trial, newcomers = cohorts.trial, cohorts.newcomers
    scores = rank_patients(fit, trial, progress, predictions=True)
    rows = cohorts.named if len(cohorts.named) or newcomers else _contrasting(scores)
    shown = profiles(fit, trial.take(rows))
    predicted = by_criterion(fit, np.asarray(scores.predictions).reshape(-1, len(fit.criteria)).T)
    return Individual(
        scores.table(),
        pd.DataFrame(predicted, pd.MultiIndex.from_frame(pd.DataFrame(scores.keys()))),
        shown + (profiles(fit, newcomers) if newcomers else []),
        latent.patients(fit, scores, trial.covariates, own_preferences=len(trial.preferences.mean) > 1),
        by_criterion(fit, map(share_outside, cohorts.sample.T, fit.ranges.T)),
    )


def _contrasting(scores: Scores) -> np.ndarray:
    """The two patients for whom the arm that is best on average is most and least likely to be best."""
    first = scores.rank_acceptability[..., 0]
    leader = first[:, first.mean(0).argmax()]
    return pd.unique(np.array([leader.argmax(), leader.argmin()]))


def add_to(content: dict[str, Any], fit: Fit, individual: Individual | None) -> dict[str, Any]:
    """summary.json with the latent trait model's own keys, if that is the model."""
    if not isinstance(fit, LatentFit):
        return content
    ranges = {
        name: one | {"patient_draws_outside": individual and individual.outside[name]}
        for name, one in content["ranges"].items()
    }
    own = {"ranges": ranges, "prediction": fit.spec.model.prediction, **latent.parameters(fit)}
    return content | own | {"patients": individual and individual.summary}
