"""One patient's etas, re-estimated every 24 hours, and the chance of a bleed in each next day."""

import dataclasses
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from brjax.fviii import daily, interpolation, tables
from brjax.fviii.cohort import Exposure, Measured, bucket
from brjax.fviii.days import Days, branches
from brjax.fviii.estimates import STARTS, Estimates, estimate, starts
from brjax.fviii.population import Population, Prior
from brjax.fviii.records import Record
from brjax.fviii.tables import Tables, Tabulated
from brjax.inference.lanes import Modes
from brjax.runtime import to_numpy

_DAYS_AT_ONCE = 64
_COUNTS_AT_ONCE = 512
_MOST_MOVES = 12

Box = tuple[int, ...]
"""A table's centre, in prior SDs of the kinetic etas."""


class Scenario(NamedTuple):
    """What informs the etas. With a `window`, only that many days' bleeds and time at risk do."""

    samples: bool
    bleeds: bool
    covariates: bool = False
    window: int | None = None


SCENARIOS = {
    "pk": Scenario(samples=True, bleeds=False),
    "bleed": Scenario(samples=False, bleeds=True),
    "pk_bleed": Scenario(samples=True, bleeds=True),
    "all": Scenario(samples=True, bleeds=True, covariates=True),
}


class Forecasts(NamedTuple):
    eta: Float[np.ndarray, "eta day"]
    converged: Bool[np.ndarray, " day"]
    p_bleed: Float[np.ndarray, " day"]
    """From records up to the day's start and planned doses, averaged over the posterior."""
    p_bleed_map: Float[np.ndarray, " day"]
    """The paper's: at the mode, with the doses that were taken until the day's first bleed."""
    covariance: Float[np.ndarray, "eta eta"]
    """Laplace's, on the last day."""


def forecast(
    population: Population,
    record: Record,
    scenarios: Sequence[Scenario],
    covariates: Float[np.ndarray, " covariate"] | None = None,
) -> tuple[Days, list[Forecasts]]:
    """In double precision. A population with no hazard gives etas alone, and NaN for the chances."""
    informed = covariates is not None and not np.isnan(covariates).all()
    scenarios = [one._replace(covariates=one.covariates and informed) for one in scenarios]
    days = Days.of(record)
    with jax.enable_x64(True):
        forecaster = _Forecaster(population, record, days, covariates)
        found = {one: forecaster(one) for one in dict.fromkeys(scenarios)}
    return days, [found[one] for one in scenarios]


def _tiles(keys: Int[np.ndarray, "key lane"], size: int) -> Iterator[tuple[tuple[int, ...], np.ndarray, int]]:
    """Lanes that share their keys, `size` at a time with the last repeated; and how many are real."""
    sequence = np.lexsort(keys)
    for lanes in np.split(sequence, 1 + np.flatnonzero(np.diff(keys[:, sequence]).any(0))):
        for first in range(0, len(lanes), size):
            chosen = lanes[np.minimum(first + np.arange(size), len(lanes) - 1)]
            yield tuple(keys[:, lanes[0]].tolist()), chosen, min(size, len(lanes) - first)


class _Forecaster:
    def __init__(self, population: Population, record: Record, days: Days, covariates: np.ndarray | None) -> None:
        self.population, self.record, self.days, self.covariates = population, record, days, covariates
        # An epoch is a run of days that know the same samples.
        seen = np.searchsorted(record.samples.time, days.start, "right")
        self.samples, self.first_day, self.epoch = np.unique(seen, return_index=True, return_inverse=True)
        if population.hazard:
            self.bleeds = np.searchsorted(record.bleeds.time, days.start, "right")
            self.branches = branches(population, record, days)
            self.basis, self.sd = interpolation.basis(tables.degrees(population)), tables.prior_sd(population)[:, None]
            self.on_device = jax.device_put((population, self.basis))
        self.tables: dict[Box, Tables] = {}
        self.by_epoch: dict[bool, tuple[Modes, np.ndarray]] = {}

    def __call__(self, scenario: Scenario) -> Forecasts:
        prior = self.population.prior(self.covariates if scenario.covariates else None)
        if not self.population.hazard:
            return self._without_hazard(prior)
        if not scenario.samples:
            return self._from_bleeds(scenario)
        if scenario.covariates not in self.by_epoch:
            self.by_epoch[scenario.covariates] = self._from_samples(prior)
        given_samples, _ = by_epoch = self.by_epoch[scenario.covariates]
        modes, box = jax.tree.map(lambda x: x[..., self.epoch], by_epoch)
        if scenario.bleeds:
            day = np.arange(len(self.epoch))
            modes, box = self._search(prior, scenario, day, self.samples[self.epoch], modes.position, box)
        eta, roots = prior.at(modes.position), np.linalg.cholesky(given_samples.covariance())
        chances = np.empty((2, len(self.epoch)))
        for (epoch, *centre), day, real in _tiles(np.vstack([self.epoch, box]), _DAYS_AT_ONCE):
            table = self._table(tuple(centre))
            chances[:, day[:real]] = np.asarray(
                daily.chances(
                    self.on_device[0],
                    prior,
                    self._evidence(scenario, tuple(centre), day, self.samples[[epoch]]),
                    np.stack([table.log_planned[day].T, table.log_retrospective[day].T]),
                    eta[:, day],
                    Prior(given_samples.position[:, [epoch]], roots[epoch, ..., None]),
                )
            )[:, :real]
        return Forecasts(np.asarray(eta), np.asarray(modes.converged), *chances, _last_covariance(modes, prior))

    def _table(self, box: Box) -> Tables:
        if box not in self.tables:
            eta = np.zeros((len(self.population.etas), self.basis.nodes.shape[1]))
            eta[: len(box)] = self.sd * (np.array(box)[:, None] + tables.REACH * self.basis.nodes)
            self.tables[box] = tables.tabulate(self.on_device[0], self.record.design, self.branches, eta)
        return self.tables[box]

    def _history(self, scenario: Scenario, table: Tables, day: np.ndarray) -> list[np.ndarray]:
        """The bleeds, their log hazards and the cumulative hazard that each day may use."""
        totals = (self.bleeds, table.log_hazards, table.cumulative_hazard)
        if not scenario.bleeds:
            return [np.zeros_like(total[day]).T for total in totals]
        if scenario.window is None:
            return [total[day].T for total in totals]
        before = day - min(scenario.window, len(self.epoch))
        return [total[day].T - total[np.maximum(before, 0)].T * (before >= 0) for total in totals]

    def _evidence(self, scenario: Scenario, box: Box, day: np.ndarray, samples: np.ndarray) -> Tabulated:
        """Each lane knows the first `samples` samples, and the bleeds before its day."""
        table, room = self._table(box), bucket(samples.max(), 16)

        def padded(x: np.ndarray) -> np.ndarray:
            out = np.zeros((*x.shape[:-1], room), x.dtype)
            out[..., : samples.max()] = x[..., : samples.max()]
            return out

        value, quantified, below = (padded(x)[:, None] for x in Measured.of(self.record.samples))
        known = np.arange(room)[:, None] < samples
        bleeds, log_hazards, cumulative = self._history(scenario, table, day)
        return Tabulated(
            self.on_device[1],
            self.sd * np.array(box)[:, None],
            self.sd * tables.REACH,
            padded(table.log_activity),
            Measured(value, quantified & known, below & known),
            np.repeat(self.record.design[:, None], len(day), axis=1),
            bleeds,
            np.stack([log_hazards, np.log(np.maximum(cumulative, 1e-30))]),
        )

    def _search(
        self, prior: Prior, scenario: Scenario, day: np.ndarray, samples: np.ndarray, start: np.ndarray, box: np.ndarray
    ) -> tuple[Modes, Int[np.ndarray, "axis lane"]]:
        """Each lane's mode, on a table that is moved until the mode lies well inside it."""
        etas, lanes = start.shape
        modes = Modes(start.copy(), np.empty(lanes), np.empty((etas, etas, lanes)), np.empty(lanes, bool))
        room = np.array([bucket(count, 16) for count in range(samples.max() + 1)])[samples]
        box, pending = box.copy(), np.arange(lanes)
        for move in range(_MOST_MOVES + 1):
            for (_, *centre), chosen, real in _tiles(np.vstack([room, box])[:, pending], _DAYS_AT_ONCE):
                lane = pending[chosen]
                evidence = self._evidence(scenario, tuple(centre), day[lane], samples[lane])
                found = to_numpy(daily.search(self.on_device[0], prior, evidence, modes.position[:, lane]))
                for whole, part in zip(modes, found, strict=True):
                    whole[..., lane[:real]] = part[..., :real]  # type: ignore[index]
            offset = prior.at(modes.position)[: len(box)] / self.sd - box
            pending = np.flatnonzero((np.abs(offset) > 2.5).any(0))
            if not len(pending) or move == _MOST_MOVES:
                break
            box[:, pending] += 2 * np.round(offset[:, pending].clip(-4, 4) / 2).astype(int)
        modes.converged[pending] = False  # type: ignore[index]
        return modes, box

    def _from_samples(self, prior: Prior) -> tuple[Modes, np.ndarray]:
        samples = np.repeat(self.samples, STARTS)
        start, box = starts(self.population, len(self.samples)), np.zeros((len(self.sd), len(samples)), int)
        modes, box = self._search(prior, SCENARIOS["pk"], 0 * samples, samples, start, box)
        return jax.tree.map(itemgetter((..., modes.best_of(STARTS))), (modes, box))

    def _from_bleeds(self, scenario: Scenario) -> Forecasts:
        """The kinetic etas stay at 0, which is the first node of the first table."""
        last = len(self.population.etas) - 1
        variance = self.population.covariance[last : last + 1, last : last + 1]
        population = dataclasses.replace(self.population, etas=("haz",), covariance=variance)
        table = jax.tree.map(lambda x: x[:, 0], self._table((0,) * len(self.sd))._replace(log_activity=None))  # type: ignore[arg-type]
        prior, parts = population.prior(), []
        for _, day, real in _tiles(0 * self.epoch[None], _COUNTS_AT_ONCE):
            design = np.repeat(self.record.design[:, None], len(day), axis=1)
            evidence = daily.Counted(Exposure(*self._history(scenario, table, day)), design)
            ahead = np.stack([table.log_planned[day], table.log_retrospective[day]])
            found = to_numpy(daily.from_bleeds(population, prior, evidence, ahead))
            parts.append(jax.tree.map(itemgetter((..., slice(real))), found))
        modes, chances = jax.tree.map(lambda *x: np.concatenate(x, axis=-1), *parts)
        eta = np.vstack([np.zeros((last, len(self.epoch))), prior.at(modes.position)])
        return Forecasts(eta, modes.converged, *chances, np.pad(_last_covariance(modes, prior), (last, 0)))

    def _without_hazard(self, prior: Prior) -> Forecasts:
        records = [self.record.until(time) for time in self.days.start[self.first_day]]
        found = estimate(self.population, records, priors=[prior] * len(records))
        unknown = np.full(len(self.epoch), np.nan)
        return Forecasts(found.eta[self.epoch].T, found.converged[self.epoch], unknown, unknown, found.covariance[-1])


def _last_covariance(modes: Modes, prior: Prior) -> np.ndarray:
    return Estimates.of(jax.tree.map(lambda x: x[..., -1:], modes), prior).covariance[0]
