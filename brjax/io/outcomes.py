"""Outcome columns, checked and turned into numbers."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from brjax.io.tables import Table
from brjax.outcomes.base import Columns
from brjax.spec import Spec
from brjax.spec.criteria import (
    BinaryCriterion,
    CountCriterion,
    Criterion,
    OrdinalCriterion,
    TimeToEventCriterion,
)


class Measured(NamedTuple):
    observed: Bool[np.ndarray, " patient"]
    columns: Columns

    def of(self, patients: Bool[np.ndarray, " patient"]) -> "Measured":
        kept = patients[self.observed]
        return Measured(self.observed[patients], {key: x[kept] for key, x in self.columns.items()})


def read_all(table: Table, spec: Spec) -> tuple[Int[np.ndarray, " patient"], dict[str, Measured]]:
    """Each patient's arm, and the outcomes of the criteria that read the table."""
    arm = table.positions(spec.data.arm, spec.arms, "the spec's arms", missing=())
    return arm, {name: read(table, one) for name, one in spec.criteria.items() if one.columns}


def read_for_arms(table: Table, spec: Spec) -> tuple[Int[np.ndarray, " patient"], dict[str, Measured]]:
    """As `read_all`, checked for the per-arm model, which needs no ids but heeds them."""
    with_ids = spec.data.id != "id" or "id" in table
    table.require(spec.columns(with_outcomes=True)[not with_ids :])
    if with_ids:
        table.ids(spec.data.id)
    arm, measured = read_all(table, spec)
    table.check()
    check_arms(table, spec, arm, measured)
    return arm, measured


def read(table: Table, criterion: Criterion) -> Measured:
    """An outcome is missing for a patient when any of its columns is."""
    columns = _columns(table, criterion)
    observed = np.asarray(~np.isnan(np.stack(list(columns.values()))).any(0))
    return Measured(observed, {key: values[observed] for key, values in columns.items()})


def _columns(table: Table, criterion: Criterion) -> Columns:
    column = next(iter(criterion.columns.values()))
    match criterion:
        case BinaryCriterion():
            return {"column": table.flags(column)}
        case OrdinalCriterion():
            level = table.positions(column, criterion.levels, "the spec's levels")
            return {"column": np.where(level < 0, np.nan, level)}
        case CountCriterion():
            count = table.numbers(column)
            table.refuse(
                column,
                (count < 0) | (count % 1 > 0),
                "must hold counts",
                "Use whole numbers from 0.",
            )
            if criterion.exposure is None:
                return {"column": count}
            exposure = table.numbers(criterion.exposure)
            bad = ~np.isnan(count) & ~(exposure > 0)
            table.refuse(
                criterion.exposure,
                bad,
                "must be positive where there is a count",
                "Give the time at risk, or leave the count blank.",
            )
            return {"column": count, "exposure": exposure}
        case TimeToEventCriterion():
            time = table.numbers(column)
            table.refuse(column, time < 0, "has negative times", "Give the time since randomisation.")
            # ADaM's CNSR is 0 for an event, and a positive code for each reason for censoring.
            event = (
                table.flags(criterion.event)
                if criterion.event
                else 1 - table.flags(str(criterion.censored), any_positive=True)
            )
            return {"time": time, "event": event}
    return {"column": table.numbers(column)}


def check_arms(table: Table, spec: Spec, arm: np.ndarray, measured: dict[str, Measured]) -> list[int]:
    """The arms' sizes, if the model can compare the arms on every criterion."""
    sizes = np.bincount(arm, minlength=len(spec.arms)).tolist()
    present = {label: arm == k for k, label in enumerate(spec.arms) if sizes[k]}
    table.faults += [
        f"Arm {a!r} has no patients. Remove it from arms." for a in spec.arms if a not in present
    ]
    for name, outcome in measured.items():
        criterion, by_arm = spec.criteria[name], {label: outcome.of(own) for label, own in present.items()}
        problem = _incomparable(table, criterion, outcome, by_arm) or (
            _too_few(criterion, by_arm)
            if spec.model.kind == "per_arm"
            else _uninformative(criterion, outcome)
        )
        if problem:
            columns = " and ".join(map(repr, criterion.columns.values()))
            table.faults.append(f"Criterion {name!r} (column {columns}) {problem}")
    table.check()
    return sizes


def _incomparable(table: Table, criterion: Criterion, outcome: Measured, by_arm: dict[str, Measured]) -> str:
    if not outcome.observed.any():
        return "is wholly missing. Fill it in or remove the criterion."
    if unseen := [label for label, own in by_arm.items() if not own.observed.any()]:
        return f"is missing for everyone in arm {unseen[0]!r}, so the arms cannot be compared on it."
    if outcome.observed.all():
        return ""
    if criterion.type == "binary" and outcome.columns["column"].all():
        return "is constant where it is not blank. A blank counts as missing: if it means no, write 0."
    if isinstance(criterion, TimeToEventCriterion) and outcome.columns["event"].all():
        timed = ~np.isnan(table.numbers(str(criterion.time))[~outcome.observed])
        return "has times with a blank flag, and no censored patient. Mark censoring explicitly." * bool(
            timed.any()
        )
    return ""


def _beyond(criterion: TimeToEventCriterion, outcome: Measured, where: str = "") -> str:
    if (criterion.horizon or 0) <= (longest := outcome.columns["time"].max()):
        return ""
    return (
        f"has horizon {criterion.horizon:g}, beyond the longest follow-up of {longest:g}{where}. Shorten it."
    )


def _uninformative(criterion: Criterion, outcome: Measured) -> str:
    """What keeps the latent trait model from learning an outcome's scale."""
    if not isinstance(criterion, TimeToEventCriterion):
        constant = np.ptp(outcome.columns["column"]) == 0
        return "is constant, so it cannot tell the arms apart. Remove the criterion." if constant else ""
    if not outcome.columns["event"].any() or np.ptp(outcome.columns["time"]) == 0:
        return "has no events, or constant times. Remove the criterion."
    return _beyond(criterion, outcome)


def _too_few(criterion: Criterion, by_arm: dict[str, Measured]) -> str:
    """What keeps an arm from having a posterior of its own."""
    for label, own in by_arm.items():
        if criterion.type == "continuous" and own.observed.sum() < 2:
            return f"has one value in arm {label!r}; a mean's uncertainty needs two."
        if isinstance(criterion, TimeToEventCriterion):
            if not own.columns["time"].any():
                return f"has only times of zero in arm {label!r}."
            if problem := _beyond(criterion, own, f" in arm {label!r}"):
                return problem
    return ""
