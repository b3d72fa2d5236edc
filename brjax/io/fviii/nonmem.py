"""An event table in NONMEM's style."""

from functools import partial

import numpy as np
import pandas as pd

from brjax.errors import DataWarning, listing
from brjax.fviii.records import DAY
from brjax.io.cells import MISSING
from brjax.io.fviii.rows import MOST_DOSES, Rows, optional, read_amounts, read_results, read_samples, spelt
from brjax.io.tables import Table


def _refuse(table: Table, name: str, bad: np.ndarray, problem: str, remedy: str) -> None:
    table.refuse(spelt(table, name) or name, bad, problem, remedy)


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
    _check_dates(table, time)
    _check_comments(table)
    amount = table.numbers(columns["amount"])
    event = optional(table, "EVID") if "EVID" in table else 1.0 * (np.nan_to_num(amount) != 0)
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
    amount = read_amounts(table, columns["amount"], dosed, amount)

    bled, ignored = optional(table, "BLEED", flag=True) == 1, optional(table, "MDV", flag=True)
    sampled = below = np.zeros(len(table), bool)
    value = np.zeros(len(table))
    if "DV" in table:
        number, written, text = results = read_results(table, columns["value"])
        # Data sets for time-to-event models put 0 or 1 in a bleed's DV.
        stated = (~np.isnan(number) | written | text | (ignored == 0)) & (ignored != 1)
        stated &= ~(bled & (np.isin(number, (0, 1)) | (np.isnan(number) & ~written & ~text)))
        sampled = (event == 0) & (stated | (optional(table, "BLQ", flag=True) == 1))
        value, below = read_samples(table, columns["value"], sampled, results, lloq, notes)
        unread = (event != 0) & (ignored != 1) & (written | ((number > 0) & (number != 1)))
        notes += _ignored_results(table, unread)
        _check_one_analyte(table, sampled)
    elif ((event == 0) & (ignored != 1) & ~bled).any():
        table.faults.append("Column 'DV' is missing, though some rows are samples (EVID 0 without MDV 1).")
    planned = dosed & (optional(table, "PLANNED", flag=True) == 1)
    return Rows(columns, time, amount, planned, sampled, value, below, bled, *_dosing(table, amount))


def _check_dates(table: Table, time: np.ndarray) -> None:
    """Beside a date, NONMEM's TIME is the time of day. As elapsed hours it would put all in one day."""
    date = spelt(table, "DATE", "DAT1", "DAT2", "DAT3")
    if date is None or (time > DAY).any():
        return
    patient = table.labels(spelt(table, "ID") or "ID")[0]
    codes, texts = table.labels(date, missing=MISSING)
    day = pd.Series(codes).where(np.array(texts)[codes] != "")
    # 24 elapsed hours touch two dates at most.
    table.refuse(
        date,
        (day.groupby(patient).transform("nunique") > 2).to_numpy(),
        "spans days, but TIME stays within 24 hours",
        "Give TIME as hours since the patient's first day, or write the table as a diary.",
    )


def _check_comments(table: Table) -> None:
    """With IGNORE=C, NONMEM skips the rows that start with a C. The control file is not here to say."""
    if column := spelt(table, "C"):
        codes, texts = table.labels(column)
        marked = np.array([text[:1].upper() in ("C", "#") for text in texts])[codes]
        table.refuse(column, marked, "comments rows out", "Remove those rows, or the column to keep them.")


def _check_one_analyte(table: Table, sampled: np.ndarray) -> None:
    for name in ("DVID", "CMT"):
        if column := spelt(table, name):
            kinds = table.frame[column].where(sampled)
            table.refuse(
                column,
                (kinds.notna() & ~kinds.isin(kinds.mode()[:1])).to_numpy(),
                "differs between samples",
                "Give MDV 1 to those that are not factor VIII activity, or remove the column if all are.",
            )


def _ignored_results(table: Table, unread: np.ndarray) -> list[Warning]:
    """`unread` are the rows that hold a result but are no samples."""
    if not (numbers := table.frame.index[unread].tolist()):
        return []
    where = f"doses and in rows with EVID 2 (rows {listing(numbers)})"
    return [DataWarning(f"DV is ignored in {where}. Give a sample a row of its own.")]


def _dosing(table: Table, amount: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each dose's duration, interval, further doses and steady-state code."""
    rate, interval, additional, steady, compartment = (
        np.nan_to_num(optional(table, name)) for name in ("RATE", "II", "ADDL", "SS", "CMT")
    )
    dosed = amount > 0
    duration = amount / np.where(rate > 0, rate, np.inf)
    repeated = dosed & ((additional > 0) | (steady > 0))
    unspaced = dosed & (interval <= 0)
    refuse = partial(_refuse, table)
    refuse(
        "RATE",
        rate < 0,
        "has unsupported codes",
        "Give IU/h, or 0 for a bolus; -1 and -2 need a model of it.",
    )
    refuse("RATE", duration > 1e4, "makes an infusion last over a year", "Give IU/h.")
    refuse(
        "CMT", dosed & ~np.isin(compartment, (0, 1)), "has doses outside the central compartment", "Use 1."
    )
    refuse(
        "ADDL",
        (additional < 0) | (additional % 1 > 0),
        "must be a whole number from 0",
        "Count further doses.",
    )
    refuse("ADDL", additional > MOST_DOSES, f"asks for over {MOST_DOSES:,} doses", "List fewer.")
    refuse(
        "SS", ~np.isin(steady, (0, 1, 2)), "has unsupported codes", "Use 0, 1, or 2 to add to earlier doses."
    )
    refuse("SS", ~dosed & (steady > 0), "marks rows with no amount", "A steady state needs AMT and II.")
    refuse("ADDL", unspaced & (additional > 0), "has no positive II beside it", "Give II in hours.")
    refuse("SS", unspaced & (steady > 0), "has no positive II beside it", "Give II in hours.")
    overlapping = repeated & (interval > 0) & (duration > 100 * interval)
    refuse("II", overlapping, "is far shorter than the infusion", "Check RATE.")
    return (
        duration,
        interval,
        (dosed * additional.clip(0, MOST_DOSES)).astype(int),
        steady.clip(0, 2).astype(int),
    )
