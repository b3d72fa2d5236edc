"""An event table as a diary: dated doses, samples and bleeds."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from brjax.errors import DataWarning, listing
from brjax.io.cells import MISSING, fold
from brjax.io.fviii.dates import read_moments
from brjax.io.fviii.rows import Rows, optional, read_amounts, read_results, read_samples, spelt
from brjax.io.tables import Table

_EVENTS = ("dose", "sample", "bleed", "end")


def read_diary(table: Table, patient: Int[np.ndarray, " row"], lloq: float, notes: list[Warning]) -> Rows:
    column, when, kind = (spelt(table, name) or name for name in ("value", "time", "event"))
    codes, texts = table.labels(kind, missing=MISSING)
    event = np.array([fold(text) for text in texts], object)[codes]
    table.refuse(kind, ~np.isin(event, _EVENTS), "has unknown events", f"Use {listing(_EVENTS)}.")
    dosed, sampled, bled = (event == name for name in _EVENTS[:3])
    number, written, _ = results = read_results(table, column)
    amount = read_amounts(table, column, dosed, np.where(written, np.nan, number))
    value, below = read_samples(table, column, sampled, results, lloq, notes)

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
    planned = dosed & (optional(table, "planned", flag=True) == 1)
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
