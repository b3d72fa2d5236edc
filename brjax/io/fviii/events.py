"""Event tables, as one checked record for each patient."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from brjax.errors import DataWarning, listing
from brjax.fviii import Bleeds, Doses, Population, Record, Samples
from brjax.fviii.hazards import YEAR
from brjax.fviii.records import AFTER_ROWS, DAY, WEEK, repeats, take
from brjax.io.cells import MISSING, fold
from brjax.io.fviii import units
from brjax.io.fviii.covariates import Covariates
from brjax.io.fviii.diaries import read_diary
from brjax.io.fviii.models import Clock, ModelFile
from brjax.io.fviii.nonmem import read_nonmem
from brjax.io.fviii.rows import MOST_DOSES, Rows, spelt
from brjax.io.tables import Table
from brjax.results.fviii.patients import Patients

COLUMNS = ("ID", "TIME", "AMT", "event", "value")
"""By which the header is known."""

MOST_YEARS = 30
MOST_SAMPLES = 1000
MOST_BLEEDS = 5000
MOST_IN_ALL = 10_000_000
"""Days of follow-up, and doses, over all patients."""

_SILENT_DAYS = 90


def read_events(
    table: Table,
    model: ModelFile,
    clock: Clock,
    notes: list[Warning],
    *,
    latest: bool = False,
    needs: Sequence[str] = (),
) -> Patients:
    """Covariates are each patient's first recorded values, or their `latest`. `needs` names further ones."""
    table.require(["ID", "TIME"])
    identity = spelt(table, "ID") or "ID"
    diary = ("event" in table or "value" in table) and "AMT" not in table
    table.require(["event", "value"] if diary else ["AMT"])
    patient, ids = _identities(table, identity)
    rows = read_diary(table, patient, model.lloq, notes) if diary else read_nonmem(table, model.lloq, notes)
    sequence = np.lexsort((rows.time, patient))
    reader = Covariates(table, patient, sequence[::-1] if latest else sequence)
    covariates = reader.read(model, list(needs), notes)
    begin, end = _follow_up(table, rows, patient, clock)
    _check_sizes(table, identity, rows, patient, end - begin)
    table.check()

    population = model.population(clock)
    own_rows = np.split(sequence, np.cumsum(np.bincount(patient))[:-1])
    records = [
        _record(rows, own, last)._replace(begin=first, end=last, design=design)
        for own, first, last, design in zip(own_rows, begin, end, model.design(covariates), strict=True)
    ]
    records = _checked(table, rows, population, records, model.lloq, notes)
    if model.hazard and not diary and "BLEED" not in table:
        notes.append(
            DataWarning("The table has no column BLEED, so it is taken that no patient had a bleed.")
        )
    if varying := list(dict.fromkeys(reader.varying)):
        notes.append(
            DataWarning(
                f"{listing(varying)} changes by over 10% within some patients' records. Each patient's "
                f"{'latest' if latest else 'first'} value is used throughout."
            )
        )
    first_rows = [rows.time[own[0]] for own in own_rows]
    notes += _unrecorded_time(ids, records, first_rows, bleeding=model.hazard is not None)
    standardised = [
        one.standardise(covariates[name].to_numpy()) for name, one in model.random_covariates.items()
    ]
    origins = None if rows.origins is None else rows.origins.astype("datetime64[h]").astype("datetime64[D]")
    labels = pd.Index(ids).astype(int if pd.api.types.is_integer_dtype(table.frame[identity]) else str)
    return Patients(ids, labels, records, covariates, np.reshape(standardised, (-1, len(ids))).T, origins)


def _identities(table: Table, column: str) -> tuple[np.ndarray, list[str]]:
    patient, ids = table.labels(column, missing=MISSING[:2])
    table.refuse(
        column, np.array([not one for one in ids])[patient], "has missing ids", "Give every row one."
    )
    alike = pd.Index([fold(one) for one in ids]).duplicated()
    table.refuse(
        column, alike[patient], "has ids that differ from others in letter case alone", "Spell each one way."
    )
    return patient, ids


def _follow_up(table: Table, rows: Rows, patient: np.ndarray, clock: Clock) -> tuple[np.ndarray, np.ndarray]:
    """From time 0, or on the held clock from the start of the first row's day, to the last unplanned row."""
    time, column = pd.Series(rows.time), rows.columns["time"]
    first = time.groupby(patient).min().fillna(0).to_numpy()
    begin = np.maximum(first, 0) // DAY * DAY * (clock == "held")
    end = np.fmax(time.where(~rows.planned).groupby(patient).max().to_numpy(), begin)
    table.refuse(
        column,
        rows.bled & (rows.time < 0),
        "has bleeds before time 0",
        "Follow-up starts at 0: shift the times.",
    )
    last = rows.time + rows.additional * rows.interval
    table.refuse(
        column,
        (last - np.minimum(first, begin)[patient] > MOST_YEARS * YEAR) | (np.abs(rows.time) > 1e7),
        f"makes a record, with any ADDL doses, longer than {MOST_YEARS} years",
        "Check the date, or that times are in hours.",
    )
    return begin, end


def _check_sizes(table: Table, column: str, rows: Rows, patient: np.ndarray, hours: np.ndarray) -> None:
    doses = (rows.amount > 0) * (1 + rows.additional)
    first = ~pd.Index(patient).duplicated()
    for what, counts, most in (
        ("doses", doses, MOST_DOSES),
        ("samples", rows.sampled, MOST_SAMPLES),
        ("bleeds", rows.bled, MOST_BLEEDS),
    ):
        many = first & (np.bincount(patient, counts) > most)[patient]
        table.refuse(column, many, f"has patients with over {most:,} {what}", "Shorten their records.")
    if not table.faults and max(doses.sum(), hours.sum() / DAY) > MOST_IN_ALL:
        table.faults.append(
            f"It holds over {MOST_IN_ALL:,} days or doses. Split it by patient into several files."
        )


def _record(rows: Rows, own: np.ndarray, end: float) -> Record:
    """An event's order is its row's position in the table."""
    dosed, sampled, bled = own[rows.amount[own] > 0], own[rows.sampled[own]], own[rows.bled[own]]
    which, count = repeats(1 + rows.additional[dosed])
    row, stated = dosed[which], count == 0
    plan_known = _plan_known(rows.time[row], rows.planned[row], end)
    doses = Doses.of(
        rows.time[row] + count * rows.interval[row],
        rows.amount[row],
        rows.duration[row],
        interval=rows.interval[row] * (stated & (rows.steady[row] > 0)),
        reset=stated & (rows.steady[row] == 1),
        known=np.where(rows.planned[row], plan_known, rows.time[row]),
        order=np.where(stated, row, AFTER_ROWS),
    )
    samples = Samples(rows.time[sampled], rows.value[sampled], rows.below[sampled], 1.0 * sampled)
    return Record(doses, samples, Bleeds(rows.time[bled], 1.0 * bled))


def _plan_known(time: np.ndarray, planned: np.ndarray, end: float) -> float:
    """From when forecasts follow the planned doses, and project none.

    A plan that takes over from earlier doses says nothing of the days before its own, or of their doses.
    """
    first = time[planned].min(initial=np.inf)
    return min(first - DAY, end) if np.sum(time < first) >= 2 else -np.inf


def _unrecorded_time(
    ids: list[str], records: list[Record], first_rows: list[float], *, bleeding: bool
) -> list[Warning]:
    """Stretches that count as followed up, though they may only be missing from the table."""
    notes: list[Warning] = []
    if late := [
        name for name, one, first in zip(ids, records, first_rows, strict=True) if first > one.begin + WEEK
    ]:
        notes.append(
            DataWarning(
                f"The first row of {listing(late)} comes over a week after time 0. On the trial clock that "
                "time counts as followed up, with no dose and no bleed."
            )
        )
    silent = [
        name for name, one in zip(ids, records, strict=True) if _longest_silence(one) > _SILENT_DAYS * DAY
    ]
    if bleeding and silent:
        notes.append(
            DataWarning(
                f"The records of {listing(silent)} have over {_SILENT_DAYS} days with no dose, sample or "
                "bleed. Those count as untreated and free of bleeds, which lowers the estimated risk. "
                "If nothing was recorded then, leave out the earlier rows, or give them negative times."
            )
        )
    return notes


def _longest_silence(record: Record) -> float:
    """The most hours of follow-up between one dose, sample or bleed and the next."""
    times = np.concatenate([record.doses.time, record.samples.time, record.bleeds.time, [record.end]])
    return np.diff(np.sort(times.clip(record.begin, record.end))).max(initial=0)


def _checked(
    table: Table, rows: Rows, population: Population, records: list[Record], lloq: float, notes: list[Warning]
) -> list[Record]:
    """Units are judged against the model. Samples that it cannot explain at all are left out."""
    expected = [units.after_last_dose(population, record) for record in records]
    units.check(table, rows.columns, population, records, expected)
    undosed = [x == 0 for x in expected]
    early = np.concatenate(
        [take(record.samples, x) for record, x in zip(records, undosed, strict=True)], axis=1
    )
    _, value, below, position = early
    if not population.residual.sd_add and not population.typical.baseline and len(value):
        notes.append(
            DataWarning(
                f"{len(value):,} samples before a patient's first dose are left out: the model predicts "
                "exactly 0 for them, with no error."
            )
        )
        return [one._replace(samples=take(one.samples, ~x)) for one, x in zip(records, undosed, strict=True)]
    explicable = lloq + 3 * population.residual.sd_add + 5 * population.typical.baseline
    if len(high := position[(value > explicable) & (below == 0)]):
        numbers = listing(table.frame.index[high.astype(int)].tolist())
        notes.append(
            DataWarning(
                f"Samples before a patient's first dose show activity (rows {numbers}). "
                "The model takes it for measurement error. If it is left from earlier doses, add those."
            )
        )
    return records
