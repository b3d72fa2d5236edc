"""What the likelihood needs of every day, tabulated over the kinetic etas by one solve of the record.

Bleeds enter the likelihood only through their count, their hazards and the cumulative hazard. Those and
the samples' activities are smooth in the kinetic etas, so their values at a few nodes serve every day's
optimisation, and daily re-estimation costs O(days).
"""

from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree
from scipy.sparse import csr_array

from brjax.fviii import interpolation
from brjax.fviii.cohort import Exposure, Measured
from brjax.fviii.days import PLANNED, RECORDED, RETROSPECTIVE, Branches
from brjax.fviii.interpolation import Basis
from brjax.fviii.population import Individual, Population
from brjax.fviii.solver import ExactStep, integrate
from brjax.fviii.timeline import Timeline
from brjax.runtime import Held, matmul, single_core_jit

REACH = 4.0
"""A table covers this many prior SDs each way from its centre."""

MOST_NODES = 1500

_STEPS = 256


def prior_sd(population: Population) -> Float[np.ndarray, " axis"]:
    return np.sqrt(np.diag(population.covariance)[: population.kinetic_etas])


def degrees(population: Population) -> tuple[int, ...]:
    # Scaling the activity bends the hazard far less than changing its rate of decay does.
    gentle = np.isin(population.etas[: population.kinetic_etas], ("f", "baseline"))
    return interpolation.degrees_for(REACH * prior_sd(population) / np.where(gentle, 4, 1))


def nodes(population: Population) -> int:
    """At how many etas a record is solved."""
    return interpolation.size(degrees(population)) if population.hazard else 0


class Tables(NamedTuple):
    """Values at the nodes. A day's history runs up to its start."""

    log_activity: Float[np.ndarray, "node sample"]
    """Without the baseline."""
    log_hazards: Float[np.ndarray, "day node"]
    cumulative_hazard: Float[np.ndarray, "day node"]
    log_planned: Float[np.ndarray, "day node"]
    """The log of the day's own expected bleeds, under the planned doses."""
    log_retrospective: Float[np.ndarray, "day node"]


class _Branching(ExactStep):
    """The state is the latest step's amounts, and the record's."""

    def propagate(self, y: PyTree, rate: Array, step: Timeline) -> PyTree:
        new = super().propagate(_origin(y, step.branch), rate, step)
        return new, jnp.where(step.branch == 0, new, y[1])


def _origin(y: PyTree, branch: PyTree) -> Array:
    return jnp.where(branch == 2, y[0], y[1])


@single_core_jit
def _solve(
    population: Population, design: Array, eta: Array, timeline: Timeline, y: PyTree
) -> tuple[PyTree, tuple[Float[Array, "step node"], ...]]:
    assert population.hazard is not None
    modes = population.individual(design, eta).kinetics.modes()
    timeline = jax.tree.map(lambda x: x[:, None], timeline)
    ys = integrate(_Branching(), modes.rate, timeline, y)
    before = _origin([x[:-1] for x in ys], jnp.expand_dims(timeline.branch, -1))
    expected = population.hazard.integral(modes, before, timeline.infusion, timeline.end, timeline.hours)
    hazard = population.hazard(timeline.end, modes.activity(ys[0][1:]))
    return (ys[0][-1], ys[1][-1]), (modes.from_doses(ys[0][1:]), hazard, expected)


def tabulate(
    population: Population, design: np.ndarray, laid: Branches, eta: Float[np.ndarray, "eta node"]
) -> Tables:
    """The record goes through the solver in stretches of one length, so no length compiles anew."""
    steps, nodes = len(laid.part), eta.shape[1]
    padded = jax.tree.map(lambda x: np.append(x, np.zeros(-steps % _STEPS, x.dtype)), laid.timeline)
    y, stretches = (np.zeros((2, nodes)),) * 2, []
    for first in range(0, steps, _STEPS):
        stretch = jax.tree.map(itemgetter(slice(first, first + _STEPS)), padded)
        y, found = _solve(population, design[:, None], eta, stretch, y)
        stretches.append(found)
    activity, hazard, expected = (np.concatenate(x)[:steps] for x in zip(*stretches, strict=True))
    slots = len(laid.rewritten) + 2
    by_day = _sums(expected, laid.part, 3 * slots).reshape(slots, 3, nodes)
    log_hazards = _sums(np.log(hazard[laid.bleeds]), laid.part[laid.bleeds] // 3, slots)
    retrospective = np.where(laid.rewritten[:, None], by_day[2:, RETROSPECTIVE], by_day[2:, RECORDED])
    return Tables(
        np.log(np.maximum(activity[laid.samples].T, 1e-250)),
        log_hazards.cumsum(0)[1:-1],
        by_day[1:-1, RECORDED].cumsum(0),
        np.log(by_day[2:, PLANNED]),
        np.log(retrospective),
    )


def _sums(rows: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """The rows added up by group, in their order. `group` is sorted."""
    edges = np.searchsorted(group, np.arange(groups + 1))
    return csr_array((np.ones(len(group)), np.arange(len(group)), edges), (groups, len(group))) @ rows


class Tabulated(NamedTuple):
    """Evidence read from tables: one patient's, with a lane for each day or each guess at the etas."""

    basis: Basis
    centre: Float[Held, "axis 1"]
    reach: Float[Held, "axis 1"]
    log_activity: Float[Held, "node sample"]
    measured: Measured
    design: Float[Held, "effect lane"]
    bleeds: Int[Held, " lane"]
    history: Float[Held, "2 node lane"]
    """The log hazards summed over the bleeds, and the log of the cumulative hazard."""

    def fitted(self) -> "Tabulated":
        """With the polynomials' coefficients in place of their values at the nodes."""
        log_activity, history = jax.tree.map(self.basis.coefficients, (self.log_activity, self.history))
        return self._replace(log_activity=log_activity, history=history)

    def _position(self, eta: Held) -> Float[Array, "axis lane"]:
        return jnp.asarray((eta[: len(self.centre)] - self.centre) / self.reach)

    def covers(self, eta: Float[Held, "eta lane"]) -> Bool[Array, " lane"]:
        return (jnp.abs(self._position(eta)) <= 1).all(0)

    def monomials(self, eta: Float[Held, "eta lane"]) -> Float[Array, "node lane"]:
        return self.basis.monomials(jnp.clip(self._position(eta), -1, 1))

    def exposure(self, population: Population, eta: Array, individual: Individual) -> tuple[Array, Exposure]:
        series = list(zip(*self.basis.expansion(self._position(eta)), strict=True))
        log_activity = sum(
            matmul(self.log_activity.T, term) * multiplier[None] for term, multiplier in series
        )
        activity = jnp.exp(log_activity) + individual.kinetics.baseline[None]
        log_hazards, log_cumulative = (
            sum((table * term).sum(0) * multiplier for term, multiplier in series) for table in self.history
        )
        return activity, Exposure(self.bleeds, log_hazards, jnp.exp(log_cumulative))
