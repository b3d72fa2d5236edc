"""Which rows of a table pass a spec's `where`."""

import operator

import numpy as np
from jaxtyping import Bool

from brjax.errors import Counted, DataWarning, suggest
from brjax.io.cells import fold
from brjax.io.tables import Table
from brjax.spec.rows import Cell, Condition, Filter

_COMPARISONS = {"at_least": operator.ge, "at_most": operator.le, "above": operator.gt, "below": operator.lt}
Passed = Bool[np.ndarray, " row"]


def columns(where: Filter | None) -> list[str]:
    return [column for conditions in where or () for column in conditions]


def passing(table: Table, where: Filter | None, whose: str, notes: list[Warning]) -> Passed:
    """Texts match in any letter case. A value that the column never holds is warned of, as a likely slip."""
    table.require(columns(where))
    everything = np.ones(len(table), bool)
    each = [
        np.all(
            [everything, *(_meets(table, column, one, whose, notes) for column, one in conditions.items())], 0
        )
        for conditions in where or [{}]
    ]
    table.check()
    return np.any(each, 0)


def _meets(table: Table, column: str, condition: Condition, whose: str, notes: list[Warning]) -> Passed:
    codes, texts = table.labels(column)
    folded = np.array(list(map(fold, texts)), object)

    def found(value: Cell, rows: Passed) -> Passed:
        if not rows.any():
            hint = suggest(str(value), filter(None, texts))
            notes.append(DataWarning(f"{whose}: no row of {table.name} has {value!r} in {column!r}. {hint}"))
        return rows

    def equal(value: Cell) -> Passed:
        if isinstance(value, str):
            return found(value, (folded == fold(value))[codes])
        return found(
            value, (table.flags(column) if isinstance(value, bool) else table.numbers(column)) == value
        )

    tests = [
        compare(table.numbers(column), limit)
        for key, compare in _COMPARISONS.items()
        if (limit := getattr(condition, key)) is not None
    ]
    if tests and (blank := np.isnan(table.numbers(column)).sum()):
        notes.append(
            Counted(
                f"{whose}: {column!r} is blank in ",
                blank,
                None,
                f" row(s) of {table.name}, which do not pass.",
            )
        )
    if condition.one_of:
        tests.append(np.any(list(map(equal, condition.one_of)), 0))
    if condition.none_of:
        tests.append(~np.any(list(map(equal, condition.none_of)), 0))
    if part := condition.contains:
        tests.append(found(part, np.array([fold(part) in text for text in folded])[codes]))
    return np.asarray(np.all(tests, 0))
