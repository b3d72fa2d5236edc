"""Single patients in depth: the utility difference's distribution, and the sweep over confidence."""

import warnings
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array

from brjax.errors import InputError
from brjax.io.cohort import Cohort
from brjax.io.new_patients import NewPatients
from brjax.io.tables import Source
from brjax.latent.blocks import Plan
from brjax.latent.ranker import Patients, Ranker
from brjax.results import checks
from brjax.results.fit import LatentFit
from brjax.results.frames import rank_table
from brjax.results.patients import SWEEP, Profile
from brjax.runtime import brief_jit
from brjax.workflows import ranking
from brjax.workflows.fits import FitSource, open_latent_fit

MAX_PROFILES = 1000


def profile(fit: FitSource, patients: Source, *, condition_on_outcomes: bool = False) -> list[Profile]:
    """A `Profile` for each row of `patients`, which is a table as for `score`."""
    fit = open_latent_fit(fit)
    table = NewPatients(patients, fit.model, with_outcomes=condition_on_outcomes)
    cohort, _ = next(table.parts(MAX_PROFILES + 1))
    if len(cohort) > MAX_PROFILES:
        raise InputError(
            f"profile keeps every draw, and takes up to {MAX_PROFILES:,} patients; use score for more."
        )
    for note in ([] if fit.converged else checks.convergence(fit)) + table.notes:
        warnings.warn(note, stacklevel=2)
    return profiles(fit, cohort)


def profiles(fit: LatentFit, cohort: Cohort) -> list[Profile]:
    return [_profile(fit, cohort.take(np.array([row]))) for row in range(len(cohort))]


def _profile(fit: LatentFit, one: Cohort) -> Profile:
    conditioned, arms = one.observations is not None, fit.spec.arms
    ready = ranking.engine(fit, conditioned=conditioned)
    # The sweep is a batch of copies of the patient, each with another confidence.
    mean, (confidence,) = one.preferences
    rows = np.zeros(ranking.batch_shape(1), int)
    batch = ranking.load_batch(ready, one, Plan(rows, mixed=False))
    swept = replace(
        batch,
        mean_weights=mean.repeat(rows.size, 0).T.astype(np.float32),
        confidence=np.resize([confidence, *SWEEP], rows.size).astype(np.float32),
    )
    ranks = np.asarray(ranking.rank_batch(ready.ranker, swept)[0])
    differences = np.asarray(
        _differences(ready.ranker, jax.tree.map(lambda x: np.asarray(x)[..., :1], batch)), float
    )
    return Profile(
        id=str(one.ids[0]),
        rank_acceptability=rank_table(arms, ranks[0]),
        utility_difference=pd.DataFrame(differences, columns=arms[1:]).rename_axis("draw"),
        sweep=pd.DataFrame(ranks[1 : len(SWEEP) + 1, :, 0], pd.Index(SWEEP, name="confidence"), arms, float),
        confidence=float(confidence),
        conditioned=conditioned,
    )


@brief_jit
def _differences(ranker: Ranker, one: Patients) -> Array:
    return ranker.differences(one)[0]
