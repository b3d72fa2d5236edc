"""Prophylaxis regimens: cycles of boluses, laid out from vials and schedules or read from a record."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from brjax.fviii.hazards import YEAR
from brjax.fviii.records import DAY, WEEK, Record, take
from brjax.fviii.schedules import SLACK, project

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


class Regimen(NamedTuple):
    """Doses in IU at ascending hours from a Monday's midnight, repeated every `period` hours."""

    times: tuple[float, ...]
    amounts: tuple[float, ...]
    period: float = WEEK

    @property
    def gaps(self) -> Float[np.ndarray, " dose"]:
        return np.diff(self.times, append=self.times[0] + self.period)

    @property
    def iu_per_year(self) -> float:
        return sum(self.amounts) * YEAR / self.period

    @property
    def infusions_per_week(self) -> float:
        return sum(amount > 0 for amount in self.amounts) * WEEK / self.period

    @property
    def pattern(self) -> tuple[tuple[float, float], ...]:
        """Equal for regimens that differ only in when they begin, or how often their cycle is listed."""
        steps = list(zip(self.gaps.round(6).tolist(), self.amounts, strict=True))
        turns = [tuple(steps[k:] + steps[:k]) for k in range(len(steps))]
        return min(turns)[: len(set(turns))]

    @property
    def name(self) -> str:
        if not any(self.amounts):
            return "No prophylaxis"
        shown = self.amounts if len(set(self.amounts)) > 1 else self.amounts[:1]
        doses = "/".join(f"{amount:g}" for amount in shown)
        if self.period == WEEK and (len(self.times) == 1 or len(self.pattern) > 1):
            timed = len({time % DAY for time in self.times}) > 1
            days = (WEEKDAYS[int(time // DAY)] + f" {time % DAY:02.0f}:00" * timed for time in self.times)
            return f"{doses} IU {'/'.join(days)}"
        gap = self.period / len(self.times)
        if np.ptp(self.gaps) > 1e-6:
            return f"{doses} IU at gaps of {'/'.join(f'{hours:g}' for hours in self.gaps)} hours"
        if gap == DAY:
            return f"{doses} IU daily"
        return f"{doses} IU every " + (f"{gap:g} hours" if gap % DAY else f"{gap / DAY:g} days")


NO_PROPHYLAXIS = Regimen((0.0,), (0.0,))


def whole_vials(
    vials: Sequence[int], least: float, most: float, count: int | None = None
) -> Int[np.ndarray, " amount"]:
    """The amounts from `least` to `most` IU that whole vials make, `count` of them at most."""
    unit = np.gcd.reduce(vials)
    fewest = np.full(int(most / unit + 1e-9) + 1, np.inf)
    fewest[0] = 0
    for size in np.array(vials) // unit:
        by_vial = np.pad(fewest, (0, -len(fewest) % size), constant_values=np.inf).reshape(-1, size)
        used = np.arange(len(by_vial))[:, None]
        fewest = (np.minimum.accumulate(by_vial - used) + used).ravel()[: len(fewest)]
    amounts = unit * np.flatnonzero(fewest <= (count or len(fewest)))
    return amounts[amounts >= max(1, least - 1e-9)]


def on_schedule(schedule: Regimen, amounts: Sequence[float], *, unequal: bool) -> Iterator[Regimen]:
    """Each amount throughout; and if `unequal`, each with every larger one before the longest gaps."""
    longest = schedule.gaps == schedule.gaps.max()
    yield from (schedule._replace(amounts=(amount,) * len(longest)) for amount in amounts)
    for usual, larger in combinations(amounts, 2) if unequal and not longest.all() else ():
        yield schedule._replace(amounts=tuple(np.where(longest, larger, usual).tolist()))


def current(record: Record, weekday: int = 0) -> Regimen:
    """The schedule of the latest doses, planned ones included. Time 0 is on `weekday`, Monday being 0."""
    doses = record.doses.merged(within=1)
    if not len(doses.time):
        return NO_PROPHYLAXIS
    steady = doses.interval[-1] > 0
    if steady:
        # Steady states that add to each other at one interval are one cycle, as of three days a week.
        period, reset = doses.interval[-1], np.flatnonzero(doses.reset).max(initial=0)
        cycle = take(doses, reset + np.flatnonzero(doses.interval[reset:] == period))
    else:
        (period,) = project(doses, doses.time[-1:]).period
        cycle = project(doses, doses.time[-1:], min(period, 4 * WEEK) + 1e-6).doses
    times = cycle.time
    if not len(times) or record.end - doses.time[-1] > 3 * period + SLACK:
        return NO_PROPHYLAXIS
    # Times that wander by a few hours are one time of day.
    period = float(_to_days(period))
    if period == WEEK:
        times = ((times[0] + _to_days(times - times[0])).round() + DAY * weekday) % WEEK
    elif steady and len(times) > 1:
        times = (times[0] % DAY + times - times[0]).round() % period
    else:
        times = times[:1].round() % DAY
    times, first = np.unique(times, return_index=True)
    return Regimen(tuple(times.tolist()), tuple(cycle.amount[first].tolist()), period)


def _to_days(hours: np.ndarray) -> np.ndarray:
    whole = DAY * np.round(hours / DAY)
    return np.where((np.abs(hours - whole) < 1.5 * SLACK) & (whole > 0), whole, np.round(hours))
