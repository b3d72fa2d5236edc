"""What in a trial's rows could mislead a comparison of its arms."""

from itertools import combinations

import numpy as np
from jaxtyping import Bool, Int

from brjax.errors import DataWarning
from brjax.io.tables import Table
from brjax.results.observed import Measured
from brjax.spec import Spec
from brjax.spec.criteria import Criterion, OrdinalCriterion

_MOST_EXPOSURE_RATIO = 1.25
_MOST_OVERLAP = 0.7
_MOST_CORRELATION = 0.8
_SAMPLED_ROWS = 100_000


def of_trial(
    table: Table, spec: Spec, arm: Int[np.ndarray, " patient"], measured: dict[str, Measured]
) -> list[Warning]:
    named = [spec.data.exposure, *(spec.columns_of(name).get("exposure") for name in measured)]
    columns = list(dict.fromkeys(filter(None, named)))
    table.require(columns)
    notes = [_exposure(table, spec, arm, column) for column in columns]
    table.check()
    step = -(-len(arm) // _SAMPLED_ROWS)
    values = {name: _by_patient(one, step) for name, one in measured.items()}
    events = {name: _events(spec.criteria[name], x) for name, x in values.items()}
    for a, b in combinations(values, 2):
        first, second = events[a], events[b]
        if first is not None and second is not None:
            notes.append(_overlap(*sorted([(a, first), (b, second)], key=lambda one: one[1].sum())))
        elif "time" not in measured[a].columns | measured[b].columns:
            notes.append(_correlation(a, b, values[a], values[b]))
    return [DataWarning(note) for note in notes if note]


def _exposure(table: Table, spec: Spec, arm: np.ndarray, column: str) -> str:
    exposure = table.numbers(column)
    seen = ~np.isnan(exposure)
    totals, patients = (np.bincount(arm[seen], x, len(spec.arms)) for x in (exposure[seen], None))
    means = totals / patients.clip(1)
    if means.max() <= _MOST_EXPOSURE_RATIO * means.min():
        return ""
    return (
        f"Exposure is unequal: {column!r} averages {means.max():.3g} in {spec.arms[means.argmax()]!r} and "
        f"{means.min():.3g} in {spec.arms[means.argmin()]!r}. Shorter exposure leaves less time for "
        "any event, and those who stop early may differ."
    )


def _by_patient(outcome: Measured, step: int) -> np.ndarray:
    seen = values = outcome.columns["event" if "event" in outcome.columns else "column"]
    if len(seen) < len(outcome.observed):
        values = np.full(len(outcome.observed), np.nan)
        values[outcome.observed] = seen
    return values[::step].copy()


def _events(criterion: Criterion, values: np.ndarray) -> Bool[np.ndarray, " patient"] | None:
    """The patients whom a criterion counts: those with its event, or at its worst level."""
    if isinstance(criterion, OrdinalCriterion):
        return values == (np.argmin if criterion.higher_is_better else np.argmax)(criterion.scores)
    return None if criterion.type == "continuous" else values > 0


def _overlap(smaller: tuple[str, np.ndarray], larger: tuple[str, np.ndarray]) -> str:
    (a, few), (b, many) = smaller, larger
    count, both, base = np.count_nonzero(few), np.count_nonzero(few & many), many.mean()
    expected = count * base
    # Most of them, and clearly more than chance would give.
    chance_sd = np.sqrt(expected * (1 - base) * (1 - few.mean()))
    beyond = both - expected > max(0.3 * (count - expected), 3 * chance_sd)
    most = _MOST_OVERLAP if base < 2 / 3 else 0.98  # any few patients lie largely within nearly all
    if not (count >= 5 and both >= most * count and beyond):
        return ""
    return (
        f"{both / count:.0%} of the patients whom {a!r} counts are counted by {b!r} too, so the "
        "utility may weigh one thing twice."
    )


def _correlation(a: str, b: str, x: np.ndarray, y: np.ndarray) -> str:
    seen = ~np.isnan(x + y)
    if seen.sum() < 20 or not (np.ptp(x := x[seen]) and np.ptp(y := y[seen])):
        return ""
    correlation = np.mean((x - x.mean()) * (y - y.mean())) / (x.std() * y.std())
    text = (
        f"{a!r} and {b!r} have a correlation of {correlation:.2f}, so the utility may weigh one thing twice."
    )
    return text if abs(correlation) > _MOST_CORRELATION else ""
