"""Values that suggest IU/mL, IU/kg or days, found by comparing records with the model's typical patient."""

import numpy as np
from jaxtyping import Float

from brjax.fviii import Population, Record
from brjax.fviii.records import AFTER_ROWS
from brjax.io.tables import Table


def after_last_dose(population: Population, record: Record) -> Float[np.ndarray, " sample"]:
    """A rough typical activity at each sample, from the last dose alone. It is 0 only before the first."""
    doses, samples = record.doses, record.samples
    if not len(doses.time):
        return np.zeros(len(samples.time))
    # Complex numbers sort by their real part and then their imaginary one.
    last = np.searchsorted(doses.time + 1j * doses.order, samples.time + 1j * samples.order) - 1
    kinetics = population.typical_for(record.design).kinetics
    hours = np.maximum(samples.time - doses.time[last], 0)
    peak = kinetics.f * doses.amount[last] / kinetics.v1 * (hours >= doses.duration[last])
    return (last >= 0) * (peak * np.exp(-kinetics.cl / kinetics.v1 * hours) + 1e-9)


def check(
    table: Table,
    columns: dict[str, str],
    population: Population,
    records: list[Record],
    expected: list[np.ndarray],
) -> None:
    """Refuse what looks like another unit. `expected` is each record's `after_last_dose`."""
    per_ml, per_litre, per_kg, in_days = np.zeros((4, len(table)), bool)
    ratios = np.full(len(table), np.nan)
    for record, typical in zip(records, expected, strict=True):
        doses, samples = record.doses, record.samples
        rows, stated = samples.order.astype(int), doses.order[doses.order < AFTER_ROWS].astype(int)
        per_litre[rows] = samples.value > 1000
        telling = ~samples.below & (typical > 2)
        ratios[rows[telling]] = samples.value[telling] / typical[telling]
        high = rows[telling & (typical > 10)]
        per_ml[high] = (ratios[high] < 0.04).all() and (samples.value[~samples.below] < 4).all()
        if 0 < (most := doses.amount.max(initial=0)) <= 150:
            per_kg[stated] = most < 100 or most < 15 * population.typical_for(record.design).kinetics.v1
        times = np.unique(doses.time[doses.duration < 1])
        in_days[stated] = len(times) >= 3 and 2 <= np.ptp(times) < 7.5 * (len(times) - 1)
        if len(high) and record.end - doses.time[0] < 8 and not per_ml[high].any():
            in_days[high] = ratios[high] < 0.15
    known = ~np.isnan(ratios)
    if known.sum() >= 3 and np.median(ratios[known]) < 0.03:
        per_ml |= known
    for key, bad, problem, remedy in (
        (
            "time",
            in_days,
            "has doses so close, or a decline so fast, that it suggests days",
            "Give TIME and II in hours.",
        ),
        ("amount", per_kg, "has doses so small that they suggest IU/kg", "Give the whole dose in IU."),
        ("value", per_ml, "has activities so low that they suggest IU/mL", "Give IU/dL: multiply by 100."),
        ("value", per_litre, "has activities so high that they suggest IU/L", "Give IU/dL."),
    ):
        table.refuse(columns[key], bad, problem, remedy)
    table.check()
