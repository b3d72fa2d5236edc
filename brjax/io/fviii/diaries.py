"""An event table as a diary: dated doses, samples and bleeds."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from brjax.errors import DataWarning, listing
from brjax.fviii.records import DAY
from brjax.io.cells import MISSING, fold
from brjax.io.fviii.dates import Moments, join_date, read_moments
from brjax.io.fviii.rows import Rows, optional, read_amounts, read_results, read_samples, spelt
from brjax.io.tables import Table

_EVENTS = ("dose", "sample", "bleed", "end")

_JUST_AFTER = 1e-3
"""Hours. A forecast uses what happened at 00:00 itself, so an event with no time of day comes just after."""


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
        join_date(table, date, when)
    moments = read_moments(table, when)
    time, origins = _elapsed(table, when, moments, patient)
    time += _JUST_AFTER * _untimed(table, when, moments, dosed | bled, sampled, notes)
    return Rows(
        columns={"time": when, "amount": column, "value": column},
        time=time,
        amount=amount,
        planned=dosed & (optional(table, "planned", flag=True) == 1),
        sampled=sampled,
        value=value,
        below=below,
        bled=bled,
        duration=np.zeros(len(table)),
        interval=np.zeros(len(table)),
        additional=np.zeros(len(table), int),
        steady=np.zeros(len(table), int),
        origins=origins,
    )


def _elapsed(
    table: Table, column: str, moments: Moments, patient: Int[np.ndarray, " row"]
) -> tuple[Float[np.ndarray, " row"], Float[np.ndarray, " patient"]]:
    """Hours since the midnight before each patient's first row, and those midnights."""
    local, offset, timed = moments
    zoned = ~np.isnan(offset)
    mixed = np.isin(patient, patient[zoned]) & ~zoned & timed
    table.refuse(
        column, mixed, "has no UTC offset, unlike the patient's other rows", "Give it in all or in none."
    )
    by_time = np.lexsort((local, patient))
    owner = patient[by_time]
    first = by_time[np.unique(owner, return_index=True)[1]]
    # A date alone takes the offset of the row before it, or else after it.
    offset[by_time] = pd.Series(offset[by_time]).groupby(owner).ffill().groupby(owner).bfill().fillna(0)
    origins = local[first] // DAY * DAY
    return np.round(local - origins[patient] - (offset - offset[first][patient]), 7), origins


def _untimed(
    table: Table,
    column: str,
    moments: Moments,
    dosed_or_bled: Bool[np.ndarray, " row"],
    sampled: Bool[np.ndarray, " row"],
    notes: list[Warning],
) -> Bool[np.ndarray, " row"]:
    """The events that have a date but no time of day."""
    untimed = ~moments.timed & ~np.isnan(moments.local)
    table.refuse(
        column, sampled & untimed, "has samples with no time of day", "Add it: activity changes by the hour."
    )
    if not np.any(moments.local % DAY):  # as a spreadsheet or a DataFrame holds dates alone
        untimed[:] = True
        if sampled.any():
            text = "Every row's time of day is 00:00. Samples need their true hour after a dose."
            notes.append(DataWarning(text))
    if count := (dosed_or_bled & untimed).sum():
        text = f"{count:,} doses or bleeds have a date but no time, and are placed at the start of that day."
        notes.append(DataWarning(text))
    return (dosed_or_bled | sampled) & untimed
