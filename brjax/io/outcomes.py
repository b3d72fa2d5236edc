"""Outcome columns, checked and turned into numbers."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from brjax.io.tables import Table
from brjax.outcomes.base import Columns
from brjax.spec import BinaryCriterion, CountCriterion, Criterion, OrdinalCriterion, TimeToEventCriterion


class Measured(NamedTuple):
    observed: Bool[np.ndarray, " patient"]
    columns: Columns


def read(table: Table, criterion: Criterion) -> Measured:
    """An outcome is missing for a patient when any of its columns is."""
    columns = _columns(table, criterion)
    observed = np.asarray(~np.isnan(np.stack(list(columns.values()))).any(0))
    return Measured(observed, {key: values[observed] for key, values in columns.items()})


def _columns(table: Table, criterion: Criterion) -> Columns:
    match criterion:
        case BinaryCriterion():
            return {"column": table.flags(criterion.column)}
        case OrdinalCriterion():
            level = table.positions(criterion.column, criterion.levels, "the spec's levels")
            return {"column": np.where(level < 0, np.nan, level)}
        case CountCriterion():
            count = table.numbers(criterion.column)
            table.refuse(
                criterion.column,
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
            time = table.numbers(criterion.time)
            table.refuse(criterion.time, time < 0, "has negative times", "Give the time since randomisation.")
            # ADaM's CNSR is 0 for an event, and a positive code for each reason for censoring.
            event = (
                table.flags(criterion.event)
                if criterion.event
                else 1 - table.flags(str(criterion.censored), any_positive=True)
            )
            return {"time": time, "event": event}
    return {"column": table.numbers(criterion.column)}


def check_informative(
    table: Table, name: str, criterion: Criterion, measured: Measured, arms: list[str], arm: np.ndarray
) -> None:
    """Note a fault if a model cannot learn the outcome's treatment effects from these patients."""
    where = f"Criterion {name!r} (column {' and '.join(map(repr, criterion.columns.values()))})"
    values = measured.columns.get("column")
    if not measured.observed.any():
        table.faults.append(f"{where} is wholly missing. Fill it in or remove the criterion.")
    elif unseen := [label for k, label in enumerate(arms) if k in arm and k not in arm[measured.observed]]:
        table.faults.append(
            f"{where} is missing for everyone in arm {unseen[0]!r}, so the arms cannot be compared on it."
        )
    elif values is not None and np.ptp(values) == 0:
        blanks = " A blank counts as missing: if it means no, write 0." if not measured.observed.all() else ""
        table.faults.append(
            f"{where} is constant, so it cannot tell the arms apart. Remove the criterion.{blanks}"
        )
    elif isinstance(criterion, TimeToEventCriterion):
        longest, event = measured.columns["time"].max(), measured.columns["event"]
        if not event.any() or np.ptp(measured.columns["time"]) == 0:
            table.faults.append(f"{where} has no events, or constant times. Remove the criterion.")
        elif (
            event.all()
            and not measured.observed.all()
            and not np.isnan(table.numbers(criterion.time)[~measured.observed]).all()
        ):
            table.faults.append(
                f"{where} has times with a blank flag, and no censored patient. Mark censoring explicitly."
            )
        elif (criterion.horizon or 0) > longest:
            table.faults.append(
                f"{where} has horizon {criterion.horizon:g}, beyond the longest follow-up of "
                f"{longest:g}. Shorten it."
            )
