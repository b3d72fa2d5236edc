"""Outcome columns, checked and turned into numbers."""

from functools import reduce

import numpy as np
from jaxtyping import Int

from brjax.errors import Counted
from brjax.io import cautions
from brjax.io.tables import Table
from brjax.outcomes.base import Columns
from brjax.results.observed import Measured
from brjax.spec import Spec
from brjax.spec.criteria import (
    BinaryCriterion,
    CountCriterion,
    Criterion,
    OrdinalCriterion,
    TimeToEventCriterion,
)


def read_all(
    table: Table, spec: Spec, notes: list[Warning]
) -> tuple[Int[np.ndarray, " patient"], dict[str, Measured]]:
    """Each patient's arm, and the table's outcomes. One is missing when any of its columns is."""
    arm, measured = table.positions(spec.data.arm, spec.arms, "the spec's arms", missing=()), {}
    for name, criterion in spec.criteria.items():
        if names := spec.columns_of(name):
            columns = parse(table, criterion, names, None if criterion.table else notes)
            observed = ~reduce(np.logical_or, map(np.isnan, columns.values()))
            kept = slice(None) if observed.all() else observed
            measured[name] = Measured(observed, {key: x[kept] for key, x in columns.items()})
    return arm, measured


def read_for_arms(
    table: Table, spec: Spec, notes: list[Warning]
) -> tuple[Int[np.ndarray, " patient"], dict[str, Measured]]:
    """As `read_all`, checked for the per-arm model, which needs no ids but heeds them."""
    key, *columns = spec.columns(with_outcomes=True)
    with_ids = key != "id" or key in table
    table.require([key, *columns] if with_ids else columns)
    if with_ids:
        table.ids(key)
    arm, measured = read_all(table, spec, notes)
    table.check()
    check_arms(table, spec, arm, measured)
    notes += cautions.of_trial(table, spec, arm, measured)
    return arm, measured


def parse(table: Table, criterion: Criterion, names: dict[str, str], notes: list[Warning] | None) -> Columns:
    """A criterion's columns as numbers, NaN where missing. `names` are theirs in the table, by key."""
    column = names.get("column") or names["time"]

    def note_blanks(flag: str, blank: np.ndarray, remedy: str) -> None:
        if notes is not None and blank.any():
            notes.append(
                Counted(
                    f"The flag {flag!r} is blank in ",
                    blank.sum(),
                    len(table),
                    f" rows, which count as missing. {remedy}",
                )
            )

    match criterion:
        case BinaryCriterion():
            flags = table.flags(column)
            if criterion.blank == "no" and notes is not None:
                codes, texts = table.labels(column)
                flags = np.where(np.array([not text for text in texts])[codes], 0, flags)
            elif not criterion.blank:
                note_blanks(
                    column, np.isnan(flags), 'Say which is meant, with blank = "missing" or blank = "no".'
                )
            return {"column": flags}
        case OrdinalCriterion():
            level = table.positions(column, criterion.levels, "the spec's levels")
            return {"column": np.where(level < 0, np.nan, level)}
        case CountCriterion():
            count = table.numbers(column)
            table.refuse(
                column, (count < 0) | (count % 1 > 0), "must hold counts", "Use whole numbers from 0."
            )
            if "exposure" not in names:
                return {"column": count}
            exposure = table.numbers(names["exposure"])
            table.refuse(
                names["exposure"],
                ~np.isnan(count) & ~(exposure > 0),
                "must be positive where there is a count",
                "Give the time at risk, or leave the count blank.",
            )
            return {"column": count, "exposure": exposure}
        case TimeToEventCriterion():
            time, flag = table.numbers(column), names.get("event") or names["censored"]
            table.refuse(column, time < 0, "has negative times", "Give the time since randomisation.")
            # ADaM's CNSR is 0 for an event, and a positive code for each reason for censoring.
            event = table.flags(flag) if "event" in names else 1 - table.flags(flag, any_positive=True)
            blank = np.isnan(event) & ~np.isnan(time)
            one_sided = blank.any() and len(np.unique(event[~np.isnan(event)])) < 2
            table.refuse(
                flag,
                blank & one_sided,
                "has a blank flag beside a time",
                "Mark every event and censoring explicitly.",
            )
            note_blanks(flag, blank, "Fill it in if the patient was censored.")
            return {"time": time, "event": event}
    return {"column": table.numbers(column)}


def check_arms(table: Table, spec: Spec, arm: np.ndarray, measured: dict[str, Measured]) -> list[int]:
    """The arms' sizes, if the model can compare the arms on every criterion."""
    sizes = np.bincount(arm, minlength=len(spec.arms)).tolist()
    table.faults += [
        f"Arm {a!r} has no patients. Remove it from arms."
        for a, n in zip(spec.arms, sizes, strict=True)
        if not n
    ]
    for name, outcome in measured.items():
        criterion, missing = spec.criteria[name], np.bincount(arm[~outcome.observed], minlength=len(sizes))
        unseen = [
            label for label, n, absent in zip(spec.arms, sizes, missing, strict=True) if absent == n > 0
        ]
        problem = _incomparable(criterion, outcome, unseen) or (
            _too_few(
                criterion, {label: outcome.of(arm == k) for k, label in enumerate(spec.arms) if sizes[k]}
            )
            if spec.model.kind == "per_arm"
            else _uninformative(criterion, outcome)
        )
        if problem:
            columns = " and ".join(map(repr, spec.columns_of(name).values()))
            table.faults.append(f"Criterion {name!r} (column {columns}) {problem}")
    table.check()
    return sizes


def _incomparable(criterion: Criterion, outcome: Measured, unseen: list[str]) -> str:
    if not outcome.observed.any():
        return "is wholly missing. Fill it in or remove the criterion."
    if unseen:
        return f"is missing for everyone in arm {unseen[0]!r}, so the arms cannot be compared on it."
    if (
        isinstance(criterion, BinaryCriterion)
        and not (criterion.blank or outcome.observed.all())
        and outcome.columns["column"].all()
    ):
        return 'holds only yes and blanks. A blank counts as missing: if it means no, set blank = "no".'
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
