"""The one form of an event table's rows, and the columns that NONMEM's style and diaries read alike."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from brjax.errors import DataWarning
from brjax.io.cells import fold
from brjax.io.tables import Table

MOST_DOSES = 50_000
"""For one patient, with ADDL expanded."""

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


def optional(table: Table, name: str, *, flag: bool = False) -> np.ndarray:
    """A column's numbers or flags; all NaN if the table lacks it."""
    if (column := spelt(table, name)) is None:
        return np.full(len(table), np.nan)
    return table.flags(column) if flag else table.numbers(column)


def read_results(table: Table, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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


def read_samples(
    table: Table,
    column: str,
    sampled: np.ndarray,
    results: tuple[np.ndarray, ...],
    lloq: float,
    notes: list[Warning],
) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's activity, or its limit of quantification if it lies below that; and whether it does."""
    value, written, text = results
    flagged, limit = optional(table, "BLQ", flag=True), optional(table, "LLOQ")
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


def read_amounts(table: Table, column: str, dosed: np.ndarray, amount: np.ndarray) -> np.ndarray:
    table.refuse(
        column, dosed & np.isnan(amount), "has doses with a missing amount", "Give it as a number of IU."
    )
    table.refuse(column, dosed & (amount < 0), "has negative doses", "Give the amount in IU.")
    table.refuse(column, dosed & (amount > 1e6), "has doses above a million IU", "Check the unit.")
    return np.where(dosed & (amount > 0), amount, 0)
