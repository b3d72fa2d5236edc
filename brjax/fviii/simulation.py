"""Samples and bleeds drawn from the model, for a patient whose etas and doses are given."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from brjax.fviii.cohort import bucket
from brjax.fviii.hazards import Hazard
from brjax.fviii.kinetics import Kinetics
from brjax.fviii.population import Individual, Population
from brjax.fviii.records import DAY, Bleeds, Doses, Samples
from brjax.fviii.solver import solve
from brjax.fviii.timeline import Timeline, lay_out, side_by_side


@jax.jit
def _solve(
    kinetics: Kinetics, timeline: Timeline, hazard: Hazard | None
) -> tuple[jax.Array, jax.Array | None]:
    activity, _ = solve(kinetics, timeline)
    return activity, hazard(timeline.end, activity) if hazard else None


def profile(
    kinetics: Kinetics, doses: Doses, at: Float[np.ndarray, " time"] | Samples, hazard: Hazard | None = None
) -> tuple[np.ndarray, Any]:
    """The activity at samples, or at ascending times before any dose then; and the hazard per hour."""
    timeline, (steps,) = lay_out(doses, [at if isinstance(at, Samples) else Samples.of(at)])
    with jax.enable_x64(True):
        found = _solve(kinetics, side_by_side([timeline], bucket(len(timeline.end), 1024)), hazard)
        return jax.tree.map(lambda x: np.asarray(x)[steps, 0], found)


def draw_samples(
    population: Population,
    patient: Individual,
    doses: Doses,
    times: np.ndarray,
    lloq: float,
    rng: np.random.Generator,
) -> Samples:
    activity, _ = profile(patient.kinetics, doses, times)
    value = rng.normal(activity, patient.error * population.residual(activity))
    return Samples.of(times, np.maximum(value, lloq), value < lloq)


def draw_bleeds(
    hazard: Hazard, patient: Individual, doses: Doses, end: float, rng: np.random.Generator
) -> Bleeds:
    """By thinning the bleeds of an untreated patient, so no quadrature is involved."""
    # The trend is monotone, so within a stretch it is highest at an edge. They crowd towards a pole at 0.
    edges = np.unique(
        np.minimum(np.concatenate([[0, end], 2.0 ** np.arange(-20, 10), np.arange(0, end, 30 * DAY)]), end)
    )
    _, untreated = profile(Kinetics(1.0, 1.0), Doses.of(), edges, hazard)
    ceiling = np.maximum(untreated[:-1], untreated[1:])
    counts = rng.poisson(ceiling * np.diff(edges) * np.exp(patient.frailty))
    times = np.sort(rng.uniform(np.repeat(edges[:-1], counts), np.repeat(edges[1:], counts)))
    _, treated = profile(patient.kinetics, doses, times, hazard)
    return Bleeds.of(times[rng.uniform(0, np.repeat(ceiling, counts)) < treated])
