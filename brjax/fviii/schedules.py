"""The doses that a patient's recent schedule foretells, from what was known at the time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from brjax.fviii.records import DAY, WEEK, Doses, repeats, take

SLACK = 6.0
"""Hours by which a dose may miss its usual time."""

_RECENT = 9
"""How many of the latest doses tell the schedule."""

_LONGEST_INTERVAL = 4 * WEEK


class Projection(NamedTuple):
    start: Int[np.ndarray, " dose"]
    """From which of the starts each dose is seen."""
    doses: Doses
    period: Float[np.ndarray, " start"]
    """Hours after which the schedule repeats."""


def project(doses: Doses, starts: Float[np.ndarray, " start"], horizon: float = DAY) -> Projection:
    """The doses to expect within `horizon` hours after each start; of a weekly schedule, a week's at most.

    The schedule is weekly or evenly spaced, whichever explains more of the latest doses. A weekly dose
    is expected if it was taken in two of the last three weeks, so one extra or missed dose changes
    nothing. An even schedule goes on from the last dose, until three in a row were missed.
    """
    doses = doses.merged()
    time = doses.time
    if len(time) < 2:
        return Projection(np.zeros(0, int), take(doses, slice(0)), np.full(len(starts), WEEK))
    last = np.searchsorted(time, starts, "right") - 1
    interval, weekly, usual = (x[np.maximum(last, 0)] for x in _schedules(doses))
    owner, expected, like = (
        np.concatenate(parts)
        for parts in zip(
            _weekly(time, starts, last, np.flatnonzero(weekly), horizon),
            _even(time, starts, last, np.where(weekly, np.inf, interval), usual, horizon),
            strict=True,
        )
    )
    sequence = np.lexsort((expected, owner))
    owner, expected, alike = owner[sequence], expected[sequence], take(doses, like[sequence])
    blank = np.zeros(len(owner))
    projected = alike._replace(
        time=expected, interval=blank, reset=blank > 0, known=starts[owner], order=blank
    )
    return Projection(owner, projected, np.where(weekly, WEEK, interval))


def _taken(time: np.ndarray, when: np.ndarray) -> np.ndarray:
    """Whether some dose lies within the slack of each `when`."""
    return np.searchsorted(time, when + SLACK, "right") > np.searchsorted(time, when - SLACK)


def _schedules(doses: Doses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As of each dose: the usual interval, whether a week explains more, and a dose of the usual size."""
    time, rows = doses.time, np.arange(len(doses.time))
    recent = rows[:, None] - np.arange(_RECENT)

    def middle(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """Which of the recent doses has the median value."""
        ranked = np.where(valid, values[np.maximum(recent, 0)], np.inf).argsort(1, kind="stable")
        return np.maximum(recent[rows, ranked[rows, np.maximum(valid.sum(1) - 1, 0) // 2]], 0)

    def explained(period: np.ndarray | float) -> np.ndarray:
        """The share of the recent doses that came one period after another."""
        before = time[np.maximum(recent, 0)] - period
        testable = (recent >= 0) & (before >= time[0] - SLACK)
        return (testable & _taken(time, before)).sum(1) / np.maximum(testable.sum(1), 1)

    gaps = np.diff(time, prepend=-np.inf)
    gaps = np.where(gaps > SLACK, gaps, np.inf)  # a top-up is no interval
    interval = gaps[middle(gaps, (recent >= 0) & np.isfinite(gaps[np.maximum(recent, 0)]))]
    by_week = explained(WEEK)
    weekly = (by_week >= explained(np.minimum(interval, 1e9)[:, None])) & (by_week >= 0.4)
    return interval, weekly, middle(doses.amount, recent >= 0)


def _weekly(
    time: np.ndarray, starts: np.ndarray, last: np.ndarray, chosen: np.ndarray, horizon: float
) -> tuple[np.ndarray, ...]:
    """For each dose expected after the `chosen` starts: its start, its time, and the dose that it repeats.

    It repeats last week's, or the week before's if last week's was missed.
    """
    found = []
    for weeks in (1, 2):
        since = starts[chosen] - weeks * WEEK
        first, stop = (np.searchsorted(time, since + edge, "right") for edge in (0, horizon))
        which, offset = repeats(stop - first)
        owner, dose = chosen[which], first[which] + offset
        expected = time[dose] + weeks * WEEK
        one, two, three = (_taken(time, expected - k * WEEK) for k in (1, 2, 3))
        usual = two | three | (expected - 2 * WEEK < time[0]) if weeks == 1 else three & ~one
        keep = usual & (expected > time[last[owner]] + SLACK)  # else it came early
        found.append((owner[keep], expected[keep], dose[keep]))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _even(
    time: np.ndarray,
    starts: np.ndarray,
    last: np.ndarray,
    interval: np.ndarray,
    usual: np.ndarray,
    horizon: float,
) -> tuple[np.ndarray, ...]:
    """As `_weekly`, for the starts that have a finite interval."""
    since = starts - time[last]
    chosen = np.flatnonzero((last > 0) & (interval <= _LONGEST_INTERVAL) & (since < 3 * interval + SLACK))
    since, interval = since[chosen], interval[chosen]
    first = np.maximum((since - SLACK) // interval, 0) + 1
    which, offset = repeats(np.maximum((since + horizon) // interval - first + 1, 0).astype(int))
    owner = chosen[which]
    expected = time[last[owner]] + (first[which] + offset) * interval[which]
    # A dose that is a little late is taken to come at once.
    return owner, np.maximum(expected, starts[owner] + 1e-3), usual[owner]
