"""Single patients in depth: the utility difference's distribution, and the sweep over confidence."""

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array

from brjax.errors import InputError
from brjax.io.cohort import Cohort
from brjax.io.preferences import Preferences
from brjax.io.tables import Source
from brjax.latent.scorer import Patients, Scorer
from brjax.results.assessment import rank_table
from brjax.results.fit import LatentFit
from brjax.results.patients import SWEEP, Profile
from brjax.runtime import single_core_jit, to_float32
from brjax.workflows import ranking
from brjax.workflows.score import FitSource, prepare

MAX_PROFILES = 1000


def profile(fit: FitSource, patients: Source, *, condition_on_outcomes: bool = False) -> list[Profile]:
    """A `Profile` for each row of `patients`, which is a table as for `score`."""
    fit, cohort, _ = prepare(fit, patients, condition_on_outcomes)
    if len(cohort) > MAX_PROFILES:
        raise InputError(
            f"profile keeps every draw, and takes up to {MAX_PROFILES:,} patients; use score for more."
        )
    return profiles(fit, cohort)


def profiles(fit: LatentFit, cohort: Cohort) -> list[Profile]:
    return [_profile(fit, cohort.take(np.array([row]))) for row in range(len(cohort))]


def _profile(fit: LatentFit, one: Cohort) -> Profile:
    conditioned, arms = one.observations is not None, fit.spec.arms
    ready = ranking.engine(fit, conditioned=conditioned)
    # The sweep is a batch of copies of the patient, each with another confidence.
    mean, (confidence,) = one.preferences
    rows = np.zeros((1, ranking.batch_size(1)), int)
    batch = ranking.load_batch(ready, one, rows)
    swept = Preferences(mean.repeat(rows.size, 0).T, np.resize([confidence, *SWEEP], rows.size))
    ranks = np.asarray(
        ranking.rank_batch(ready.scorer, Patients(batch.covariates, *to_float32(swept), batch.traits))[0]
    )
    differences = np.asarray(_first_differences(ready.scorer, batch), float)
    return Profile(
        id=str(one.ids[0]),
        rank_acceptability=rank_table(arms, ranks[0]),
        utility_difference=pd.DataFrame(differences, columns=arms[1:]).rename_axis("draw"),
        sweep=pd.DataFrame(ranks[1 : len(SWEEP) + 1, :, 0], pd.Index(SWEEP, name="confidence"), arms, float),
        confidence=float(confidence),
        conditioned=conditioned,
    )


@single_core_jit
def _first_differences(scorer: Scorer, batch: Patients) -> Array:
    return scorer.differences(jax.tree.map(lambda x: x[..., :1], batch))[0]
