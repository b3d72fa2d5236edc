"""Patients' records side by side in padded arrays, one lane each, as the likelihood takes them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from brjax.fviii.hazards import Hazard
from brjax.fviii.kinetics import Modes
from brjax.fviii.population import Individual, Population
from brjax.fviii.records import Bleeds, Record, Samples
from brjax.fviii.solver import solve_modes
from brjax.fviii.sums import sum_over_steps
from brjax.fviii.timeline import Timeline, alike, instants, lay_out, side_by_side, stops
from brjax.runtime import Held


class Measured(NamedTuple):
    """A sample that is neither quantified nor below the limit is padding."""

    value: Float[Held, "sample #lane"]
    quantified: Bool[Held, "sample #lane"]
    below: Bool[Held, "sample #lane"]

    @classmethod
    def of(cls, samples: Samples) -> "Measured":
        return cls(samples.value, ~samples.below, samples.below)


class Exposure(NamedTuple):
    """All that the likelihood needs of the time at risk. Hazards are per hour, with eta_haz at 0."""

    bleeds: Any = 0.0
    log_hazards: Any = 0.0
    """Summed over the bleeds."""
    cumulative_hazard: Any = 0.0


class FollowUp(NamedTuple):
    at_risk: Bool[Held, "step lane"]
    bleeds: Bool[Held, "step lane"]


class Cohort(eqx.Module):
    """Every array has the patient on its last axis. A cohort of one serves any number of lanes."""

    timeline: Timeline
    sample_steps: Int[Held, "sample lane"]
    measured: Measured
    follow_up: FollowUp | None
    design: Float[Held, "effect lane"]

    @classmethod
    def of(cls, population: Population, records: Sequence[Record], *, bleeds: bool = True) -> "Cohort":
        """Without `bleeds`, or without a hazard model, only the samples count."""
        patients = [lay_out_patient(population, record, bleeds=bleeds) for record in records]
        return stack(patients, *np.max([size(one) for one in patients], axis=0))

    def exposure(self, population: Population, eta: Array, individual: Individual) -> tuple[Array, Exposure]:
        sampled, timeline = jnp.asarray(self.sample_steps), self.timeline
        if self.follow_up is None or population.hazard is None:
            modes, amounts = solve_modes(individual.kinetics, timeline, sampled)
            return modes.activity(amounts), Exposure()
        modes, amounts = solve_modes(individual.kinetics, timeline)
        activity, (at_risk, bled) = modes.activity(amounts[1:]), self.follow_up
        hazard = jax.tree.map(lambda x: jnp.reshape(x, (1, 1)), population.hazard)
        steps = (amounts[:-1], timeline.infusion, timeline.end, timeline.hours * at_risk)
        return jnp.take_along_axis(activity, sampled, axis=0), Exposure(
            jnp.sum(bled, 0, dtype=activity.dtype),
            sum_over_steps(_log_hazard, hazard, (timeline.end, activity, bled), activity[0]),
            sum_over_steps(_expected_bleeds, (hazard, modes), steps, activity[0]),
        )


def _log_hazard(hazard: Hazard, steps: tuple[Array, Array, Array]) -> Array:
    time, activity, bled = steps
    return jnp.log(jnp.where(bled > 0, hazard(time, activity), 1))


def _expected_bleeds(shared: tuple[Hazard, Modes], steps: tuple[Array, Array, Array, Array]) -> Array:
    return shared[0].integral(shared[1], *steps)


def lay_out_patient(population: Population, record: Record, *, bleeds: bool, stride: float = 1.0) -> Cohort:
    """One patient, with no lane axis yet. A larger `stride` makes the hazard's quadrature coarser."""
    follow_up = None
    if bleeds and population.hazard:
        breaks = population.hazard.breaks()
        marks: list[Samples | Bleeds] = [record.samples, record.bleeds, instants([record.begin, record.end])]
        timeline, (sampled, bled, (first, last), _) = lay_out(
            record.doses,
            [*marks, instants(breaks[breaks < record.end])],
            stops(population.typical_for(record.design).kinetics, stride=stride),
        )
        steps = np.arange(len(timeline.end))
        follow_up = FollowUp((first < steps) & (steps <= last), np.isin(steps, bled))
    else:
        timeline, (sampled,) = lay_out(record.doses, [record.samples])
    return Cohort(timeline, sampled.astype(np.int32), Measured.of(record.samples), follow_up, record.design)


def size(patient: Cohort) -> tuple[int, int]:
    """Steps and samples."""
    return max(1, len(patient.timeline.end)), max(1, len(patient.sample_steps))


def stack(patients: Sequence[Cohort], steps: int, samples: int) -> Cohort:
    sampled, measured = side_by_side([(one.sample_steps, one.measured) for one in patients], samples)
    timeline = side_by_side(alike([one.timeline for one in patients]), steps)
    follow_up = side_by_side([one.follow_up for one in patients], steps)
    return Cohort(timeline, sampled, measured, follow_up, np.stack([one.design for one in patients], axis=-1))


def bucket(count: int, smallest: int, growth: int = 4) -> int:
    """A padded length. There are few, since each is a compilation."""
    return smallest if count <= smallest else bucket(count, growth * smallest, growth)


def in_blocks(patients: Sequence[Cohort], most: int) -> Iterator[tuple[list[int], Cohort]]:
    """Blocks of patients of like length, and who is in each; the last patient fills the spare lanes.

    Longer records come in narrower blocks, so they slow no others and a block's memory is bounded.
    """
    classes = defaultdict(list)
    for k, one in enumerate(patients):
        steps, samples = size(one)
        classes[bucket(max(steps, 16 * samples), 256), one.timeline.steady is None].append(k)
    for (steps, _), members in classes.items():
        lanes = max(1, most * 256 // steps)
        for first in range(0, len(members), lanes):
            chosen = members[first : first + lanes]
            block = stack([patients[k] for k in chosen], steps, steps // 16)
            yield chosen, fill(block, lanes)


def fill(tree: Cohort, lanes: int) -> Cohort:
    """With its last lane repeated up to `lanes`."""
    return jax.tree.map(lambda x: x[..., np.minimum(np.arange(lanes), x.shape[-1] - 1)], tree)
