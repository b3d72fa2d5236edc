"""A record cut into days, with the doses that each day's two forecasts assume, as one branching timeline."""

import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from brjax.fviii.population import Population
from brjax.fviii.records import DAY, Doses, Infusions, Record, join, repeats, take
from brjax.fviii.schedules import project
from brjax.fviii.timeline import Timeline, alike, instants, lay_out, stops

PLANNED, RETROSPECTIVE, RECORDED = range(3)


class Days(NamedTuple):
    """Day d runs from just after `start[d]` to 24 hours later. The record's first day has no forecast."""

    start: Float[np.ndarray, " day"]
    bleeds: Int[np.ndarray, " day"]
    complete: Bool[np.ndarray, " day"]
    """Whether follow-up lasted to the day's end."""
    planned: Bool[np.ndarray, " day"]
    """Whether the assumed doses were known in advance; otherwise they are projected."""
    assumed: Doses

    @classmethod
    def of(cls, record: Record) -> "Days":
        start = record.begin + DAY * np.arange(1, day_count(record) + 1)
        doses = record.doses
        # A plan holds for as long as some dose that is already known lies ahead.
        by_notice = np.argsort(doses.known, kind="stable")
        reach = np.append(-np.inf, np.maximum.accumulate(doses.time[by_notice]))
        planned = reach[np.searchsorted(doses.known[by_notice], start, "right")] > start
        day = day_of(start, doses.time)
        known = take(doses, (day >= 0) & (doses.known <= start[np.clip(day, 0, len(start) - 1)]))
        projected = project(doses, start[~planned]).doses
        bleeds = np.bincount(day_of(start, record.bleeds.time) + 1, minlength=len(start) + 1)[1:]
        return cls(start, bleeds, start + DAY <= record.end, planned, join(known, projected))

    def assumed_amount(self) -> Float[np.ndarray, " day"]:
        days = len(self.start)
        return np.bincount(day_of(self.start, self.assumed.time), self.assumed.amount, days + 1)[:days]

    def assumed_time(self) -> Float[np.ndarray, " day"]:
        """Of each day's first assumed dose; NaN if it has none."""
        time = np.append(self.assumed.time, np.inf)[np.searchsorted(self.assumed.time, self.start, "right")]
        return np.where(time <= self.start + DAY, time, np.nan)


def misses_a_dose(record: Record, days: Days) -> bool:
    """Whether a usual dose is due after follow-up has ended, but before the last forecast starts."""
    hours = days.start[-1] - record.end
    if hours <= 0 or (record.doses.time > record.end).any():
        return False
    return len(project(record.doses, np.array([record.end]), hours).doses.time) > 0


def day_count(record: Record) -> int:
    """Forecasts run up to the first day after follow-up."""
    return max(1, math.ceil((record.end - record.begin) / DAY))


def day_of(start: Float[np.ndarray, " day"], time: np.ndarray) -> np.ndarray:
    """-1 up to the first start, and the number of days after the last day."""
    return np.searchsorted(np.append(start, start[-1] + DAY), time) - 1


class Branches(NamedTuple):
    timeline: Timeline
    part: Int[np.ndarray, " step"]
    """3 * (day + 2) plus the step's kind; day -1 is the record's first, and -2 what came before it."""
    samples: Int[np.ndarray, " sample"]
    bleeds: Int[np.ndarray, " bleed"]
    rewritten: Bool[np.ndarray, " day"]
    """Days whose retrospective doses are not the recorded ones."""


def branches(population: Population, record: Record, days: Days) -> Branches:
    """Each day's forecasts branch from the record at the day's start, so nothing later can reach them."""
    assert population.hazard is not None
    edges = np.concatenate([[record.begin], days.start, days.start[-1:] + DAY])
    breaks = population.hazard.breaks()
    clock = [instants(edges), instants(breaks[breaks < edges[-1]])]
    after_dose = stops(population.typical_for(record.design).kinetics, longest=DAY)
    dropped = _after_a_bleed(record, days)
    rewritten = np.isin(np.arange(len(days.start)), day_of(days.start, record.doses.time[dropped]))

    recorded, (ends, _, samples, bleeds) = lay_out(
        record.doses, [*clock, record.samples, record.bleeds], after_dose
    )
    timelines = [recorded._replace(branch=np.zeros(len(recorded.end), np.int32))]
    parts = [3 * np.searchsorted(ends, np.arange(len(recorded.end))) + RECORDED]
    for kind, doses, wanted in (
        (PLANNED, days.assumed, np.ones_like(rewritten)),
        (RETROSPECTIVE, take(record.doses, ~dropped), rewritten),
    ):
        if wanted.any():
            infusions = _day_by_day(doses, record.doses, days.start)
            timeline, (ends, _) = lay_out(doses, clock, after_dose, infusions)
            slot = np.searchsorted(ends, np.arange(len(timeline.end)))
            timeline = timeline._replace(branch=2 - np.diff(slot, prepend=0).astype(np.int32))
            kept = np.flatnonzero(np.append([False, False], wanted)[slot])
            timelines.append(jax.tree.map(lambda x: x[kept], timeline))  # noqa: B023
            parts.append(3 * slot[kept] + kind)
    part = np.concatenate(parts)
    sequence = np.argsort(part, kind="stable")
    step = np.argsort(sequence)
    timeline = jax.tree.map(lambda *x: np.concatenate(x)[sequence], *alike(timelines))
    return Branches(timeline, part[sequence], step[samples], step[bleeds], rewritten)


def _after_a_bleed(record: Record, days: Days) -> Bool[np.ndarray, " dose"]:
    doses, bleeds = record.doses, record.bleeds
    if not len(bleeds.time):
        return np.zeros(len(doses.time), bool)
    day, bleed_day = day_of(days.start, doses.time), day_of(days.start, bleeds.time)
    first = np.minimum(np.searchsorted(bleed_day, day), len(bleed_day) - 1)
    tied = (doses.time == bleeds.time[first]) & (doses.order > bleeds.order[first])
    return (bleed_day[first] == day) & ((doses.time > bleeds.time[first]) | tied)


def _day_by_day(assumed: Doses, given: Doses, start: np.ndarray) -> Infusions:
    """Each day's own infusions, and the rest of the given ones running at its start, cut at its end.

    After the start only an assumed reset stops those: one that was merely given is not yet known.
    """
    own, recorded = assumed.infusions(), given.infusions()
    day, first = day_of(start, own.start), np.searchsorted(start, recorded.start)
    running, offset = repeats(np.searchsorted(start, recorded.end) - first)
    resumed = start[first[running] + offset]
    resets = np.append(assumed.time[assumed.reset], np.inf)
    unstopped = given._replace(reset=np.zeros_like(given.reset)).infusions().end[running]
    end = np.minimum(unstopped, resets[np.searchsorted(resets, resumed, "right")])
    return Infusions(
        np.append(own.start, resumed),
        np.minimum(np.append(own.end, end), np.append(start[0] + DAY * day, resumed) + DAY),
        np.append(own.flow, recorded.flow[running]),
    )
