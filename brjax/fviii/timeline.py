"""Events laid out as the solver's steps: a stretch of constant infusion, then perhaps a dose."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from brjax.fviii.kinetics import Kinetics
from brjax.fviii.records import Bleeds, Doses, Infusions, Samples, repeats
from brjax.runtime import Held


class Steady(NamedTuple):
    """The endless series of doses before a steady-state dose. `amount` is 0 in every other step."""

    amount: Float[Held, "step *lane"]
    duration: Float[Held, "step *lane"]
    interval: Float[Held, "step *lane"]


class Timeline(NamedTuple):
    """A step of all zeros changes nothing, so zeros pad."""

    end: Float[Held, "step *lane"]
    hours: Float[Held, "step *lane"]
    infusion: Float[Held, "step *lane"]
    """In IU/h, throughout the step."""
    bolus: Float[Held, "step *lane"]
    """In IU, at its end."""
    reset: Float[Held, "step *lane"]
    """1 where the body is emptied before that bolus."""
    steady: Steady | None
    branch: Int[Held, "step *lane"] | None = None
    """Steps that might have been: 1 leaves the record's latest state, 2 carries on, 0 is the record."""


def instants(times: Any) -> Bleeds:
    """Marks that follow every event at their time."""
    return Bleeds(np.asarray(times, float), np.full(len(times), np.inf))


def stops(kinetics: Kinetics, *, stride: float = 1.0, longest: float = np.inf) -> Float[np.ndarray, " stop"]:
    """Hours after a dose at which steps end, so that each is short enough for the hazard's quadrature.

    Steps grow while the fast mode dies, stay level while the slow one does, and then double. Those of
    `longest` hours or more are left out, for a caller whose marks are that close anyway.
    """
    fast, slow, _ = kinetics.spectrum()
    level = stride * 2.5 / slow
    ends = [min(stride * 10 / fast, level)]
    while (step := min(2 * ends[-1], level) if ends[-1] < 20 / slow else ends[-1]) < longest and step < 1e6:
        ends.append(ends[-1] + step)
    return np.array(ends if ends[0] < longest else [])


def lay_out(
    doses: Doses,
    marks: Sequence[Samples | Bleeds],
    after_dose: np.ndarray | None = None,
    infusions: Infusions | None = None,
) -> tuple[Timeline, list[Int[np.ndarray, " mark"]]]:
    """The steps up to the last mark, and for each group of marks the steps that end at them.

    `after_dose` are further stops, in hours after each dose. `infusions` replace the doses' own.
    """
    start, end, flow = infusions or doses.infusions()
    extra = np.zeros(0)
    if after_dose is not None:
        changes = np.sort(np.concatenate([doses.time, end]))
        change, count = repeats(np.searchsorted(after_dose, np.diff(changes, append=np.inf)))
        extra = changes[change] + after_dose[count]
    groups = [*marks, doses, instants(end), instants(extra)]
    time, order = (np.concatenate([getattr(group, name) for group in groups]) for name in ("time", "order"))
    sequence = np.lexsort((order, time))
    step = np.empty_like(sequence)
    step[sequence] = np.arange(len(step))
    *marked, dosed, _, _ = np.split(step, np.cumsum([len(group.time) for group in groups[:-1]]))
    steps = np.concatenate(marked).max(initial=-1) + 1
    time = time[sequence[:steps]]

    def at_doses(values: np.ndarray) -> np.ndarray:
        column = np.zeros(len(step))
        column[dosed] = values
        return column[:steps]

    infusion = np.zeros(steps)
    if len(flow):
        first, last = (np.searchsorted(time, edge, "right") for edge in (start, end))
        which, offset = repeats(last - first)
        np.add.at(infusion, first[which] + offset, flow[which])
    steady = None
    if doses.interval.any():
        steady = Steady(*map(at_doses, (doses.amount * (doses.interval > 0), doses.duration, doses.interval)))
    bolus, reset = at_doses(doses.amount * (doses.duration == 0)), at_doses(doses.reset)
    return Timeline(time, np.diff(time, prepend=time[:1]), infusion, bolus, reset, steady), marked


def alike(timelines: Sequence[Timeline]) -> list[Timeline]:
    """With one structure, so that they can be joined."""
    if all(one.steady is None for one in timelines):
        return list(timelines)
    return [one._replace(steady=one.steady or Steady(*np.zeros((3, len(one.end))))) for one in timelines]


def side_by_side(trees: Sequence[Any], length: int) -> Any:
    """Pytrees of vectors as one of `[length, lane]` arrays, padded with zeros."""

    def stack(*columns: np.ndarray) -> np.ndarray:
        out = np.zeros((length, len(columns)), columns[0].dtype)
        for lane, column in enumerate(columns):
            out[: len(column), lane] = column
        return out

    return jax.tree.map(stack, *trees)
