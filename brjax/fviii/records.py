"""One patient's doses, samples and bleeds, as NumPy arrays on the host. Times are in hours.

Events at the same time happen in their `order`. Without one, samples and bleeds come before doses.
"""

from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

DAY = 24.0
WEEK = 168.0

AFTER_ROWS = 1e18
"""The order of a dose that no row of its own states."""

Events = TypeVar("Events", "Doses", "Samples", "Bleeds")


def _in_time_order(kind: type[Events], **fields: ArrayLike) -> Events:
    flags = ("reset", "below")
    columns = [np.atleast_1d(np.asarray(fields[k], bool if k in flags else float)) for k in kind._fields]
    events = kind(*np.broadcast_arrays(*columns))
    return take(events, np.lexsort((events.order, events.time)))


def take(events: Events, index: np.ndarray | slice) -> Events:
    return type(events)(*(column[index] for column in events))


def join(*parts: Events) -> Events:
    columns = map(np.concatenate, zip(*parts, strict=True))
    return _in_time_order(type(parts[0]), **dict(zip(parts[0]._fields, columns, strict=True)))


def repeats(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each position as often as `counts` says, and a count from 0 within each."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


class Infusions(NamedTuple):
    start: Float[np.ndarray, " infusion"]
    end: Float[np.ndarray, " infusion"]
    flow: Float[np.ndarray, " infusion"]
    """In IU/h."""


class Doses(NamedTuple):
    time: Float[np.ndarray, " dose"]
    amount: Float[np.ndarray, " dose"]
    """In IU."""
    duration: Float[np.ndarray, " dose"]
    """0 for a bolus."""
    interval: Float[np.ndarray, " dose"]
    """If positive, the dose has been repeated at this interval for ever: a steady state."""
    reset: Bool[np.ndarray, " dose"]
    """Whether what is left of earlier doses is discarded."""
    known: Float[np.ndarray, " dose"]
    """From when a forecast may count on the dose; minus infinity if it was always planned."""
    order: Float[np.ndarray, " dose"]

    @classmethod
    def of(
        cls,
        time: ArrayLike = (),
        amount: ArrayLike = 0,
        duration: ArrayLike = 0,
        *,
        interval: ArrayLike = 0,
        reset: ArrayLike = False,
        known: ArrayLike | None = None,
        order: ArrayLike = AFTER_ROWS,
    ) -> "Doses":
        rest = {"interval": interval, "reset": reset, "known": time if known is None else known}
        return _in_time_order(cls, time=time, amount=amount, duration=duration, order=order, **rest)

    def merged(self, within: float = 0.0) -> "Doses":
        """Vials that were entered as rows of their own, `within` so many hours of each other, as one dose."""
        first = np.diff(self.time, prepend=-np.inf) > within
        return take(self, first)._replace(amount=np.bincount(first.cumsum() - 1, self.amount))

    def infusions(self) -> Infusions:
        """With those that a steady state leaves running, and cut short by a reset."""
        slow = np.flatnonzero(self.duration > 0)
        if not len(slow):
            return Infusions(*np.zeros((3, 0)))
        interval = self.interval[slow]
        owner, earlier = repeats(
            1 + (self.duration[slow] // np.where(interval, interval, np.inf)).astype(int)
        )
        dose = slow[owner]
        resets = np.flatnonzero(self.reset)
        stop = np.append(self.time[resets], np.inf)[np.searchsorted(resets, dose, "right")]
        end = self.time[dose] + self.duration[dose] - earlier * self.interval[dose]
        return Infusions(self.time[dose], np.minimum(end, stop), self.amount[dose] / self.duration[dose])


class Samples(NamedTuple):
    time: Float[np.ndarray, " sample"]
    value: Float[np.ndarray, " sample"]
    """In IU/dL: the activity, or the limit of quantification for a sample that is `below` it."""
    below: Bool[np.ndarray, " sample"]
    order: Float[np.ndarray, " sample"]

    @classmethod
    def of(
        cls, time: ArrayLike = (), value: ArrayLike = 0, below: ArrayLike = False, *, order: ArrayLike = 0
    ) -> "Samples":
        return _in_time_order(cls, time=time, value=value, below=below, order=order)


class Bleeds(NamedTuple):
    time: Float[np.ndarray, " bleed"]
    order: Float[np.ndarray, " bleed"]

    @classmethod
    def of(cls, time: ArrayLike = (), *, order: ArrayLike = 0) -> "Bleeds":
        return _in_time_order(cls, time=time, order=order)


class Record(NamedTuple):
    """Bleeds were recorded from `begin` to `end`. Doses and samples may be earlier, and doses later."""

    doses: Doses
    samples: Samples = Samples.of()
    bleeds: Bleeds = Bleeds.of()
    end: float = 0.0
    begin: float = 0.0
    design: Float[np.ndarray, " effect"] = np.zeros(0)
    """The patient's value for each of the population's covariate effects."""

    def until(self, time: float) -> "Record":
        """The samples, bleeds and time at risk up to `time`."""
        return self._replace(
            samples=take(self.samples, self.samples.time <= time),
            bleeds=take(self.bleeds, self.bleeds.time <= time),
            end=max(self.begin, min(time, self.end)),
        )
