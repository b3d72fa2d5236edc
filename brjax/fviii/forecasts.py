"""One patient's etas, re-estimated every 24 hours, and the chance of a bleed in each next day."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from brjax.fviii import daily, interpolation, tables
from brjax.fviii.cohort import Exposure, Measured, bucket
from brjax.fviii.days import Branches, Days, branches
from brjax.fviii.estimates import STARTS, Estimates, estimate, starts
from brjax.fviii.guesses import Guesses, given_samples
from brjax.fviii.model import Given
from brjax.fviii.population import Population, Prior
from brjax.fviii.records import Record
from brjax.fviii.tables import Tables, Tabulated
from brjax.inference.lanes import Modes

_DAYS_AT_ONCE = 64
_COUNTS_AT_ONCE = 384
_FEWEST_SAMPLES = 8
_MOST_MOVES = 12
_WELL_INSIDE = 2.5
"""How many prior SDs from its table's centre a mode may lie."""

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


class Forecaster:
    """Called with a patient's record, it gives their days and each scenario's forecasts for them.

    It works in double precision. A population with no hazard gives etas alone, and NaN for the chances.
    """

    def __init__(self, population: Population) -> None:
        self.population, self.prior = population, population.prior()
        if population.hazard:
            self.basis = interpolation.basis(tables.degrees(population))
            self.sd = tables.prior_sd(population)[:, None]
            last = slice(len(population.etas) - 1, len(population.etas))
            alone = dataclasses.replace(
                population, etas=("haz",), covariance=population.covariance[last, last]
            )
            self.frailty_prior = alone.prior()
            with jax.enable_x64(True):
                self.shared, self.shared_basis, self.frailty_alone = jax.device_put(
                    (population, self.basis, alone)
                )

    def __call__(
        self,
        record: Record,
        scenarios: Sequence[Scenario],
        covariates: Float[np.ndarray, " covariate"] | None = None,
    ) -> tuple[Days, list[Forecasts]]:
        """`covariates` are the population's random ones, standardised, with NaN for any that is missing."""
        informed = covariates is not None and not np.isnan(covariates).all()
        scenarios = [one._replace(covariates=one.covariates and informed) for one in scenarios]
        patient = _Patient(self, record, covariates)
        with jax.enable_x64(True):
            found = {one: patient.forecast(one) for one in dict.fromkeys(scenarios)}
        return patient.days, [found[one] for one in scenarios]


def _in_tiles(
    run: Callable[[list[int], np.ndarray], Any], keys: Int[np.ndarray, "key lane"], size: int
) -> Any:
    """`run(key, lanes)` for `size` lanes at a time that share their key, joined along the last axis."""
    parts: list[Any] = []
    sequence, places = np.lexsort(keys), np.empty(keys.shape[1], int)
    for lanes in np.split(sequence, 1 + np.flatnonzero(np.diff(keys[:, sequence]).any(0))):
        places[lanes] = size * len(parts) + np.arange(len(lanes))
        tiles = np.append(lanes, np.full(-len(lanes) % size, lanes[-1])).reshape(-1, size)
        parts += [run(keys[:, lanes[0]].tolist(), tile) for tile in tiles]
    return jax.tree.map(lambda *x: np.concatenate(x, axis=-1)[..., places], *parts)


class _Patient:
    """One record's forecasts, with the tables and the fits to its samples that the scenarios share."""

    def __init__(self, model: Forecaster, record: Record, covariates: np.ndarray | None) -> None:
        self.model, self.record, self.covariates, self.days = model, record, covariates, Days.of(record)
        # An epoch is a run of days that know the same samples.
        seen = np.searchsorted(record.samples.time, self.days.start, "right")
        self.samples, self.first_day, self.epoch = np.unique(seen, return_index=True, return_inverse=True)
        self.bleeds = np.searchsorted(record.bleeds.time, self.days.start, "right")
        self.tables: dict[Box, Tables] = {}
        self.by_epoch: dict[bool, tuple[Modes, np.ndarray, list[Guesses]]] = {}

    def forecast(self, scenario: Scenario) -> Forecasts:
        model = self.model
        prior = model.population.prior(self.covariates) if scenario.covariates else model.prior
        if not model.population.hazard:
            return self._without_hazard(prior)
        if not scenario.samples:
            return self._from_bleeds(scenario)
        if scenario.covariates not in self.by_epoch:
            self.by_epoch[scenario.covariates] = self._from_samples(prior)
        *by_epoch, guesses = self.by_epoch[scenario.covariates]
        modes, box = jax.tree.map(itemgetter((..., self.epoch)), by_epoch)
        if scenario.bleeds:
            start = np.vstack([modes.position[:-1], self._rough_frailty(scenario, prior)])
            modes, box = self._search(
                prior, scenario, np.arange(len(self.epoch)), self.samples[self.epoch], start, box
            )
        eta = np.asarray(prior.at(modes.position))

        def chances(key: list[int], day: np.ndarray) -> Any:
            epoch, centre = key[0], tuple(key[1:])
            table, evidence = self._table(centre), self._evidence(scenario, centre, day, np.zeros(1, int))
            ahead = np.stack([table.log_planned[day], table.log_retrospective[day]]).swapaxes(1, 2)
            return daily.chances(model.shared, evidence, ahead, eta[:, day], guesses[epoch])

        found = _in_tiles(chances, np.vstack([self.epoch, box]), _DAYS_AT_ONCE)
        return Forecasts(eta, np.asarray(modes.converged), found[0], found[1], _last_covariance(modes, prior))

    @cached_property
    def _branches(self) -> Branches:
        return branches(self.model.population, self.record, self.days)

    def _table(self, box: Box) -> Tables:
        if box not in self.tables:
            model = self.model
            eta = np.zeros((len(model.population.etas), model.basis.nodes.shape[1]))
            eta[: len(box)] = model.sd * (np.array(box)[:, None] + tables.REACH * model.basis.nodes)
            self.tables[box] = tables.tabulate(model.shared, self.record.design, self._branches, eta)
        return self.tables[box]

    @cached_property
    def _typical(self) -> Tables:
        """With the kinetic etas at 0, which is the first node of the first table."""
        table = self._table((0,) * len(self.model.sd))
        return Tables(table.log_activity[0], *(x[:, 0] for x in table[1:]))

    def _history(self, scenario: Scenario, table: Tables, day: np.ndarray) -> Exposure:
        """What each day may use."""
        totals = (self.bleeds, table.log_hazards, table.cumulative_hazard)
        if not scenario.bleeds:
            return Exposure(*(np.zeros((*total.shape[1:], len(day)), total.dtype) for total in totals))
        if scenario.window is None:
            return Exposure(*(total[day].T for total in totals))
        before = day - min(scenario.window, len(self.epoch))
        return Exposure(*(total[day].T - total[np.maximum(before, 0)].T * (before >= 0) for total in totals))

    def _rough_frailty(self, scenario: Scenario, prior: Prior) -> Float[np.ndarray, " day"]:
        """A start for the search, as if the frailty had a gamma prior."""
        bleeds, _, expected = self._history(scenario, self._typical, np.arange(len(self.epoch)))
        mean, sd = prior.mean[-1, 0], prior.root[-1, -1, 0]
        return np.log((bleeds + 1.5 / sd**2) / (expected * np.exp(mean) + 1.5 / sd**2)) / sd

    def _evidence(self, scenario: Scenario, box: Box, day: np.ndarray, samples: np.ndarray) -> Tabulated:
        """Each lane knows the first `samples` samples, and the bleeds before its day."""
        table, most = self._table(box), samples.max()
        room = bucket(most, _FEWEST_SAMPLES)

        def padded(x: np.ndarray) -> np.ndarray:
            out = np.zeros((*x.shape[:-1], room), x.dtype)
            out[..., :most] = x[..., :most]
            return out

        value, below = (padded(x)[:, None] for x in (self.record.samples.value, self.record.samples.below))
        known = np.arange(room)[:, None] < samples
        bleeds, log_hazards, cumulative = self._history(scenario, table, day)
        return Tabulated(
            self.model.shared_basis,
            self.model.sd * np.array(box)[:, None],
            self.model.sd * tables.REACH,
            padded(table.log_activity),
            Measured(value, known & ~below, known & below),
            np.repeat(self.record.design[:, None], len(day), axis=1),
            bleeds,
            np.stack([log_hazards, np.log(cumulative + 1e-30)]),
        )

    def _search(
        self,
        prior: Prior,
        scenario: Scenario,
        day: np.ndarray,
        samples: np.ndarray,
        start: np.ndarray,
        box: np.ndarray,
        moves: int = _MOST_MOVES,
    ) -> tuple[Modes, Int[np.ndarray, "axis lane"]]:
        """Each lane's mode, on a table that is moved until the mode lies well inside it."""

        def search(key: list[int], lane: np.ndarray) -> Modes:
            evidence = self._evidence(scenario, tuple(key[1:]), day[lane], samples[lane])
            return daily.search(self.model.shared, prior, evidence, start[:, lane])

        room = np.array([bucket(count, _FEWEST_SAMPLES) for count in range(samples.max() + 1)])[samples]
        modes, box = _in_tiles(search, np.vstack([room, box]), _DAYS_AT_ONCE), box.copy()
        offset = prior.at(modes.position)[: len(box)] / self.model.sd - box
        outside = (np.abs(offset) > _WELL_INSIDE).any(0)
        modes.converged[outside] = False
        if outside.any() and moves:
            moved = (box + 2 * np.round(offset.clip(-4, 4) / 2).astype(int))[:, outside]
            again, box[:, outside] = self._search(
                prior, scenario, day[outside], samples[outside], modes.position[:, outside], moved, moves - 1
            )
            for whole, part in zip(modes, again, strict=True):
                whole[..., outside] = part
        return modes, box

    def _from_samples(self, prior: Prior) -> tuple[Modes, np.ndarray, list[Guesses]]:
        """Each epoch's mode, its table and its guesses."""
        samples = np.repeat(self.samples, STARTS)
        start = starts(self.model.population, len(self.samples))
        central = np.zeros_like(start[: len(self.model.sd)], int)
        found = self._search(prior, SCENARIOS["pk"], np.zeros_like(samples), samples, start, central)
        modes, box = jax.tree.map(itemgetter((..., found[0].best_of(STARTS))), found)
        guesses = []
        for k, root in enumerate(np.linalg.cholesky(modes.covariance())):
            evidence = self._evidence(
                SCENARIOS["pk"], tuple(box[:, k].tolist()), np.zeros(1, int), self.samples[[k]]
            )
            near = Prior(modes.position[:, [k]], root[..., None])
            guesses.append(given_samples(self.model.shared, prior, evidence, near))
        return modes, box, guesses

    def _from_bleeds(self, scenario: Scenario) -> Forecasts:
        prior, table, none = self.model.frailty_prior, self._typical, np.zeros((0, 1))

        def run(_: list[int], day: np.ndarray) -> Any:
            design = np.repeat(self.record.design[:, None], len(day), axis=1)
            evidence = Given(
                Measured(none, none > 0, none > 0), design, none, self._history(scenario, table, day)
            )
            ahead = np.stack([table.log_planned[day], table.log_retrospective[day]])
            return daily.from_bleeds(self.model.frailty_alone, prior, evidence, ahead)

        modes, chances = _in_tiles(run, 0 * self.epoch[None], _COUNTS_AT_ONCE)
        etas = len(self.model.prior.mean)
        eta, covariance = np.zeros((etas, len(self.epoch))), np.zeros((etas, etas))
        eta[-1:] = prior.at(modes.position)
        covariance[-1, -1] = prior.root.item() ** 2 / modes.hessian[0, 0, -1]
        return Forecasts(eta, modes.converged, chances[0], chances[1], covariance)

    def _without_hazard(self, prior: Prior) -> Forecasts:
        records = [self.record.until(time) for time in self.days.start[self.first_day]]
        found = estimate(self.model.population, records, priors=[prior] * len(records))
        unknown = np.full(len(self.epoch), np.nan)
        return Forecasts(
            found.eta[self.epoch].T, found.converged[self.epoch], unknown, unknown, found.covariance[-1]
        )


def _last_covariance(modes: Modes, prior: Prior) -> np.ndarray:
    return Estimates.of(jax.tree.map(lambda x: x[..., -1:], modes), prior).covariance[0]
