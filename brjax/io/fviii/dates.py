"""A diary's dates and times, however they are spelt, unless they can be read in two ways."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from pandas.tseries.api import guess_datetime_format

from brjax.io.tables import Table

_CLOCK = r"\d:\d\d|\d\s*[AP]M"
_BEFORE_CLOCK = r"^([^:]+)[ T](?=\d?\d:\d\d)"
_ZONE = r"^(.*?\d:\d\d(?::\d\d(?:\.\d+)?)?(?:\s*[AP]M)?)\s*(Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)$"
_NUMERIC = r"^(\d{1,2})([./-])(\d{1,2})[./-](\d{4}|\d\d)(?!\d)"
_YEAR_FIRST = r"^\d{4}(?:[./-]\d{1,2}[./-]\d{1,2}(?!\d)|\d{4}(?:T|\s|$))"
_MONTH_NAMED = r"(?:\d[\s./-]*[A-Z]{3,9}[\s.,/-]*\d\d|[A-Z]{3,9}\.?\s+\d{1,2},?\s+\d{4})"


class Moments(NamedTuple):
    """In hours since 1970; NaN where a row has no usable time."""

    local: Float[np.ndarray, " row"]
    offset: Float[np.ndarray, " row"]
    """From UTC; NaN where none is stated."""
    timed: Bool[np.ndarray, " row"]
    """Whether the row gives a time of day."""


def join_date(table: Table, date: str, time: str) -> None:
    """Put each row's `date` before its `time`, unless that has a date of its own."""
    day, clock = (
        pd.Series(np.array(texts, object)[codes], dtype=str)
        for codes, texts in map(table.labels, (date, time))
    )
    # A time of day that is stored as a moment has a dummy date, such as 1900-01-01, which is always the same.
    own_date = clock.str.extract(_BEFORE_CLOCK)[0]
    if own_date.nunique() == 1 and day.nunique() > 1:
        clock = clock.str.replace(_BEFORE_CLOCK, "", regex=True)
    dated = (clock.str.len() > len("08:30:00 AM")) & ~clock.str.match(r"\d?\d:\d\d")
    joined = day.str.removesuffix(" 00:00:00") + " " + clock
    table.put(time, clock.where(dated, joined.str.strip()).to_numpy())


def read_moments(table: Table, column: str) -> Moments:
    codes, distinct = table.labels(column)
    texts = pd.Series(distinct, dtype=str).str.upper().str.replace(r"\s+", " ", regex=True)
    texts = texts.str.replace(r"^(\d\d[A-Z]{3}\d{4}):", r"\1 ", regex=True)  # as SAS writes them
    texts = texts.str.replace(r"(\d)(?:ST|ND|RD|TH)\b", r"\1", regex=True)
    offset = np.full(len(texts), np.nan)
    if (zoned := texts.str.match(_ZONE)).any():
        texts[zoned], zone = (part for _, part in texts[zoned].str.extract(_ZONE).items())
        offset[zoned] = zone.map({name: _hours_ahead(name) for name in zone.unique()})

    numeric = texts.str.match(_NUMERIC)
    local = np.full(len(texts), np.nan)
    for chosen, day_first in (
        (texts.str.match(_YEAR_FIRST) | texts.str.contains(_MONTH_NAMED), False),
        (numeric, _day_first(table, column, texts.where(numeric, ""), codes) if numeric.any() else False),
    ):
        local[chosen] = _parse(texts[chosen], day_first)
    table.refuse(
        column,
        np.isnan(local)[codes],
        "is missing or is not a date and time",
        "Write it as 2024-03-31 08:30, or with the zone's offset as 2024-03-31 08:30+02:00.",
    )
    return Moments(local[codes], offset[codes], texts.str.contains(_CLOCK + r"|T\d{4}").to_numpy(bool)[codes])


def _hours_ahead(zone: str) -> float:
    digits = "".join(filter(str.isdigit, zone)).ljust(4, "0")
    return (-1 if "-" in zone else 1) * (int(digits[:2]) + int(digits[2:]) / 60)


def _day_first(table: Table, column: str, texts: pd.Series, codes: np.ndarray) -> bool:
    """A number above 12 anywhere in the column decides. Dates with dots have the day first."""
    first, separator, second, year = (part for _, part in texts.str.extract(_NUMERIC).items())
    first, second = first.astype(float).to_numpy(), second.astype(float).to_numpy()
    by_day, by_month = (first > 12).any() or (separator == ".").any(), (second > 12).any()
    remedy = "Write the year first and in full, as in 2024-02-01 08:30."
    short = year.str.len() == 2
    if not by_month and year[short].nunique() > len(np.unique(first[short])):
        # In 24-03-01, 24-03-04 and 24-03-07 it is the day that changes.
        table.refuse(column, short.to_numpy()[codes], "has dates whose two-digit year may come first", remedy)
    elif by_day and by_month:
        table.refuse(
            column, (second > 12)[codes], "has the month first in some dates, the day in others", remedy
        )
    elif not by_day and not by_month:
        unclear = (np.abs(first - second) > 0)[codes]
        table.refuse(column, unclear, "has ambiguous dates: the day or the month could be first", remedy)
    return bool(by_day)


def _parse(texts: pd.Series, day_first: bool) -> np.ndarray:
    """By the first text's format, which is fast, and what that leaves one by one."""
    hours = np.full(len(texts), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        guessed = guess_datetime_format(texts.iloc[0], dayfirst=day_first) if len(texts) else None
        for form in filter(None, (guessed, "mixed")):
            if (left := np.isnan(hours)).any():
                found = pd.to_datetime(
                    texts[left], format=form, dayfirst=day_first, errors="coerce", utc=True
                )
                since_1970 = found.to_numpy("datetime64[ms]") - np.datetime64(0, "ms")
                hours[left] = since_1970 / np.timedelta64(1, "h")
    return hours
