"""The rows of an event table, in NONMEM's style or a diary's, brought to one form."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from brjax.errors import DataWarning, listing
from brjax.io.cells import MISSING, fold
from brjax.io.fviii.dates import read_moments
from brjax.io.tables import Table

MOST_DOSES = 50_000
"""For one patient, with ADDL expanded."""

_EVENTS = ("dose", "sample", "bleed", "end")
_BELOW = r"^(?:(?:<=?|≤)\s*([\d.,]*\d)|<\s*l?loq|bl?oq|blq|bql)$"


@dataclass
class Rows:
    """Every field has one entry for each row of the table. A number that does not apply is 0."""

    columns: dict[str, str]
    """Which column holds the `time`, the `amount` and the `value`."""
    time: Float[np.ndarray, " row"]
    amount: Float[np.ndarray, " row"]
    """Positive in the rows that are doses."""
    planned: Bool[np.ndarray, " row"]
    sampled: Bool[np.ndarray, " row"]
    value: Float[np.ndarray, " row"]
    below: Bool[np.ndarray, " row"]
    bled: Bool[np.ndarray, " row"]
    duration: Float[np.ndarray, " row"]
    interval: Float[np.ndarray, " row"]
    additional: Int[np.ndarray, " row"]
    steady: Int[np.ndarray, " row"]
    origins: Float[np.ndarray, " patient"] | None = None
    """A diary's time 0 on each patient's own clock, in hours since 1970."""


def spelt(table: Table, *names: str) -> str | None:
    """The first of these columns that the table has, in its own letter case."""
    for name in names:
        if name in table:
            found = next(column for column in table.frame.columns if fold(column) == fold(name))
            if list(table.frame.columns).count(found) > 1:
                table.require([found])  # which refuses it
            return found
    return None


def _optional(table: Table, name: str, *, flag: bool = False) -> np.ndarray:
    if (column := spelt(table, name)) is None:
        return np.full(len(table), np.nan)
    return table.flags(column) if flag else table.numbers(column)


def _refuse(table: Table, name: str, bad: np.ndarray, problem: str, remedy: str) -> None:
    table.refuse(spelt(table, name) or name, bad, problem, remedy)


def _results(table: Table, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The numbers, which of them say `<1.5` or `BLQ`, and which rows hold other text."""
    numbers, text = table.parse(column)
    numbers, below = np.where(np.isinf(numbers), np.nan, numbers), np.zeros(len(table), bool)
    if text.any():
        codes, texts = table.labels(column)
        folded = pd.Series(map(fold, texts), dtype=str)
        limits, unclear = table.decimals.parse(folded.str.extract(_BELOW)[0], column)
        below = (folded.str.match(_BELOW).to_numpy(bool) & ~unclear)[codes]
        numbers = np.where(below, limits[codes], numbers)
    return numbers, below, text & ~below


def _samples(
    table: Table,
    column: str,
    sampled: np.ndarray,
    results: tuple[np.ndarray, ...],
    lloq: float,
    notes: list[Warning],
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's activity, or its limit of quantification if it lies below that; and whether it does."""
    value, written, text = results
    flagged, limit = _optional(table, "BLQ", flag=True), _optional(table, "LLOQ")
    zero = sampled & (value == 0) & (flagged != 1) & np.isnan(limit)
    below = sampled & (written | (flagged == 1) | zero | ((value < limit) & (flagged != 0)))
    table.refuse(
        column,
        sampled & ~below & (text | ~(value >= 0)),
        "has samples whose activity is missing, negative or not a number",
        "Give IU/dL, or <1.5 for a result below a limit of 1.5.",
    )
    limit = np.where(written & ~np.isnan(value), value, np.where(np.isnan(limit), lloq, limit))
    table.refuse(column, below & ~(limit > 0), "has limits that are not positive", "Give the assay's LLOQ.")
    if zero.any():
        notes.append(
            DataWarning(f"{zero.sum():,} samples of 0 count as below the model's limit of {lloq:g} IU/dL.")
        )
    return np.where(below, limit, np.where(sampled, value, 0)), below


def _amounts(table: Table, column: str, dosed: np.ndarray, amount: np.ndarray) -> np.ndarray:
    table.refuse(
        column, dosed & np.isnan(amount), "has doses with a missing amount", "Give it as a number of IU."
    )
    table.refuse(column, dosed & (amount < 0), "has negative doses", "Give the amount in IU.")
    table.refuse(column, dosed & (amount > 1e6), "has doses above a million IU", "Check the unit.")
    return np.where(dosed & (amount > 0), amount, 0)


def read_nonmem(table: Table, lloq: float, notes: list[Warning]) -> Rows:
    columns = {
        key: spelt(table, name) or name
        for key, name in (("time", "TIME"), ("amount", "AMT"), ("value", "DV"))
    }
    time = table.numbers(columns["time"], "Give hours. A table with dates needs the columns event and value.")
    unreadable = table.parse(columns["time"])[1]
    table.refuse(
        columns["time"],
        np.isnan(time) & ~unreadable,
        "has missing times",
        "Give every row its time in hours.",
    )
    amount = table.numbers(columns["amount"])
    event = _optional(table, "EVID") if "EVID" in table else 1.0 * (np.nan_to_num(amount) != 0)
    _refuse(
        table,
        "EVID",
        ~np.isin(event, (0, 1, 2)),
        "has missing or unsupported codes",
        "Use 0 for a sample, 1 for a dose and 2 for anything else. In place of a reset, give a new ID.",
    )
    dosed = event == 1
    stray = np.isin(event, (0, 2)) & (np.nan_to_num(amount) != 0)
    table.refuse(columns["amount"], stray, "has amounts in rows that are not doses", "A dose has EVID 1.")
    amount = _amounts(table, columns["amount"], dosed, amount)

    bled, ignored = _optional(table, "BLEED", flag=True) == 1, _optional(table, "MDV", flag=True)
    sampled = below = np.zeros(len(table), bool)
    value = np.zeros(len(table))
    if "DV" in table:
        number, written, text = results = _results(table, columns["value"])
        # Data sets for time-to-event models put 0 or 1 in a bleed's DV.
        stated = (~np.isnan(number) | written | text | (ignored == 0)) & (ignored != 1)
        stated &= ~(bled & (np.isin(number, (0, 1)) | (np.isnan(number) & ~written & ~text)))
        sampled = (event == 0) & (stated | (_optional(table, "BLQ", flag=True) == 1))
        value, below = _samples(table, columns["value"], sampled, results, lloq, notes)
    elif ((event == 0) & (ignored != 1) & ~bled).any():
        table.faults.append("Column 'DV' is missing, though some rows are samples (EVID 0 without MDV 1).")
    planned = dosed & (_optional(table, "PLANNED", flag=True) == 1)
    return Rows(columns, time, amount, planned, sampled, value, below, bled, *_dosing(table, amount))


def _dosing(table: Table, amount: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each dose's duration, interval, further doses and steady-state code."""
    rate, interval, additional, steady, compartment = (
        np.nan_to_num(_optional(table, name)) for name in ("RATE", "II", "ADDL", "SS", "CMT")
    )
    dosed = amount > 0
    duration = amount / np.where(rate > 0, rate, np.inf)
    repeated = dosed & ((additional > 0) | (steady > 0))
    for name, bad, problem, remedy in (
        (
            "RATE",
            rate < 0,
            "has unsupported codes",
            "Give IU/h, or 0 for a bolus; -1 and -2 need a model of it.",
        ),
        ("RATE", duration > 1e4, "makes an infusion last over a year", "Give IU/h."),
        ("CMT", dosed & ~np.isin(compartment, (0, 1)), "has doses outside the central compartment", "Use 1."),
        (
            "ADDL",
            (additional < 0) | (additional % 1 > 0),
            "must be a whole number from 0",
            "Count further doses.",
        ),
        ("ADDL", additional > MOST_DOSES, f"asks for over {MOST_DOSES:,} doses", "List fewer."),
        (
            "SS",
            ~np.isin(steady, (0, 1, 2)),
            "has unsupported codes",
            "Use 0, 1, or 2 to add to earlier doses.",
        ),
        ("SS", ~dosed & (steady > 0), "marks rows with no amount", "A steady state needs AMT and II."),
        (
            "ADDL",
            (additional > 0) & dosed & (interval <= 0),
            "has no positive II beside it",
            "Give II in hours.",
        ),
        ("SS", (steady > 0) & dosed & (interval <= 0), "has no positive II beside it", "Give II in hours."),
        (
            "II",
            repeated & (interval > 0) & (duration > 100 * interval),
            "is far shorter than the infusion",
            "Check RATE.",
        ),
    ):
        _refuse(table, name, bad, problem, remedy)
    return (
        duration,
        interval,
        (dosed * additional.clip(0, MOST_DOSES)).astype(int),
        steady.clip(0, 2).astype(int),
    )


def read_diary(table: Table, patient: Int[np.ndarray, " row"], lloq: float, notes: list[Warning]) -> Rows:
    column, when, kind = (spelt(table, name) or name for name in ("value", "time", "event"))
    codes, texts = table.labels(kind, missing=MISSING)
    event = np.array([fold(text) for text in texts], object)[codes]
    table.refuse(kind, ~np.isin(event, _EVENTS), "has unknown events", f"Use {listing(_EVENTS)}.")
    dosed, sampled, bled = (event == name for name in _EVENTS[:3])
    number, written, _ = results = _results(table, column)
    amount = _amounts(table, column, dosed, np.where(written, np.nan, number))
    value, below = _samples(table, column, sampled, results, lloq, notes)

    if date := spelt(table, "date"):
        day, clock = (
            pd.Series(np.array(texts, object)[codes], dtype=str)
            for codes, texts in map(table.labels, (date, when))
        )
        joined = day.str.removesuffix(" 00:00:00") + " " + clock
        table.put(when, clock.where(clock.str.len() > 11, joined.str.strip()).to_numpy())
    local, offset, timed = read_moments(table, when)
    zoned = ~np.isnan(offset)
    mixed = np.isin(patient, patient[zoned]) & ~zoned & timed
    table.refuse(
        when, mixed, "has no UTC offset, unlike the patient's other rows", "Give it in all or in none."
    )
    timed |= np.isnan(local)
    table.refuse(
        when, sampled & ~timed, "has samples with no time of day", "Add it: activity changes by the hour."
    )
    if count := ((dosed | bled) & ~timed).sum():
        notes.append(
            DataWarning(f"{count:,} doses or bleeds have a date but no time, and are placed at 00:00.")
        )
    elif sampled.any() and not np.any(local % 24):
        notes.append(
            DataWarning("Every row's time of day is 00:00. Samples need their true hour after a dose.")
        )
    # Time 0 is the midnight before the patient's first row.
    by_time = np.lexsort((local, patient))
    first = by_time[np.unique(patient[by_time], return_index=True)[1]]
    offset[by_time] = (
        pd.Series(offset[by_time])
        .groupby(patient[by_time])
        .ffill()
        .groupby(patient[by_time])
        .bfill()
        .fillna(0)
    )
    origins = local[first] // 24 * 24
    time = np.round(local - origins[patient] - (offset - offset[first][patient]), 7)
    planned = dosed & (_optional(table, "planned", flag=True) == 1)
    columns, none = {"time": when, "amount": column, "value": column}, np.zeros(len(table), int)
    return Rows(
        columns,
        time,
        amount,
        planned,
        sampled,
        value,
        below,
        bled,
        0.0 * none,
        0.0 * none,
        none,
        none,
        origins,
    )
