"""One row for each patient from a study's tables, such as CDISC's ADaM: filters, reductions and joins."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brjax.errors import Counted, InputError, listing, suggest
from brjax.io import filters, outcomes
from brjax.io.cells import fold
from brjax.io.tables import Source, Table
from brjax.spec import Spec
from brjax.spec.criteria import Criterion, OrdinalCriterion
from brjax.spec.rows import Derived

Sources = Source | Mapping[str, Source]
"""The patient table; or every table, by the name that the spec gives it."""


class Reduced(NamedTuple):
    """Columns by patient id, and what a patient who is absent from their table gets."""

    columns: pd.DataFrame
    absent: Any
    source: str


def ids_of(table: Table, column: str) -> np.ndarray:
    codes, texts = table.labels(column)
    return np.array(texts, object)[codes]


class Study:
    """Where a spec's tables are. Each is read once."""

    def __init__(self, spec: Spec, data: Sources | None, folder: Path | None) -> None:
        """The spec's paths start at `folder`.

        With none, the other tables lie relative to the file `data` as they do to `data.path` in the spec.
        """
        self.spec, self.given = spec, data if isinstance(data, Mapping) else None
        if data is None and spec.data.path is None:
            raise InputError(
                "data.path: give the patient table's file under [data], or pass the table itself."
            )
        if self.given is not None and spec.data.path is None:
            raise InputError(
                "data.path: with a dictionary of tables, give the patient table's name under [data]. "
                "A dictionary of columns must be made a DataFrame first."
            )
        self.folder = folder or Path()
        self.beside = Path(data).parent if folder is None and isinstance(data, str | os.PathLike) else None
        self.main: Any = self._locate(str(spec.data.path)) if data is None or self.given is not None else data
        self.tables: dict[str, Table] = {}

    def path_of(self, name: str) -> Path:
        if self.beside is None:
            return self.folder / name
        home = Path(self.spec.data.path or "").parent
        if Path(name).anchor not in ("", home.anchor):  # the spec does not say how they lie to each other
            return Path(name)
        return self.beside / os.path.relpath(name, home)

    def _locate(self, name: str) -> Source:
        if self.given is None:
            return self.path_of(name)
        if name not in self.given:
            raise InputError(
                f"The spec names the table {name!r}, which was not given. {suggest(name, self.given)}"
            )
        return self.given[name]

    def derivations(self, *, with_outcomes: bool) -> dict[str, Derived | Criterion]:
        criteria = {name: one for name, one in self.spec.criteria.items() if one.table and with_outcomes}
        return {**(self.spec.data.columns or {}), **criteria}

    def _table(self, name: str) -> Table:
        if name not in self.tables:
            own = [one for one in self.derivations(with_outcomes=True).values() if one.table == name]
            expected = [c for one in own for c in (*filters.columns(one.where), *one.columns.values())]
            self.tables[name] = Table(
                self._locate(name), f"The table {name!r}", [self.spec.data.id, *expected]
            )
        return self.tables[name].where()

    @property
    def paths(self) -> list[Path | None]:
        return [table.path for table in self.tables.values()]

    def digests(self) -> dict[str, str]:
        return {name or "data": table.digest() for name, table in self.tables.items()}

    def trial(self, notes: list[Warning]) -> Table:
        """The population's rows of the patient table, with every column that the spec derives."""
        spec, data = self.spec, self.spec.data
        if "" not in self.tables:
            self.tables[""] = Table(
                self.main, expected=spec.columns(with_outcomes=True), numeric=spec.numeric_columns
            )
        table = self.tables[""].where()
        reduced = self.reduce(self.derivations(with_outcomes=True), notes)
        if reduced:
            table.require([data.id])
            known = ids_of(table, data.id)
            for name in {str(one.table) for one in self.derivations(with_outcomes=True).values()}:
                _check_ids(self._table(name), table.name, data.id, known, notes)
        attach(table, data.id, reduced)
        if data.where:
            table = table.where(filters.passing(table, data.where, "data.where", notes))
            if not len(table):
                raise InputError(
                    f"data.where: no row of {table.name} passes it. {notes[-1] if notes else ''}".strip()
                )
        return table

    def reduce(self, derivations: Mapping[str, Derived | Criterion], notes: list[Warning]) -> list[Reduced]:
        return every_fault(lambda name: self._reduce(name, derivations[name], notes), derivations)

    def _reduce(self, name: str, one: Derived | Criterion, notes: list[Warning]) -> Reduced:
        whose = f"data.columns.{name}" if isinstance(one, Derived) else f"criteria.{name}"
        table, key = self._table(str(one.table)), self.spec.data.id
        names = {part: column for part, column in one.columns.items() if part != "exposure"}
        table.require([key, *names.values(), *filters.columns(one.where)])
        hints: list[Warning] = []
        table = table.where(filters.passing(table, one.where, whose, hints))
        if not len(table) and not one.counts_rows:
            raise InputError(
                " ".join([f"{whose}: no row of {table.name} passes its where.", *map(str, hints)])
            )
        notes += hints
        ids = ids_of(table, key)
        table.refuse(key, ids == "", "has blank ids", "Give every row a patient's id.")
        absent: Any = np.nan
        if one.counts_rows:
            counts = pd.Series(ids).value_counts().clip(upper=1 if one.reduce == "any" else None)
            columns, absent = counts.to_frame(name), 0
        elif isinstance(one, Derived):
            numbers, text = table.parse(names["column"])
            as_text = text.any() or name in self.spec.model.categorical
            columns = pd.DataFrame({name: ids_of(table, names["column"]) if as_text else numbers}, ids)
        else:
            columns = pd.DataFrame(outcomes.parse(table, one, names, notes), ids)
            if one.reduce == "worst":
                columns, absent = _worst(whose, one, columns["column"], notes)
            if isinstance(one, OrdinalCriterion):
                columns = columns["column"].map(dict(enumerate(one.levels))).to_frame()
            columns = columns.rename(columns=self.spec.columns_of(name))
        if not columns.index.is_unique:
            table.refuse(
                key,
                columns.index.duplicated(keep=False),
                f"has several rows for a patient that pass the where of {whose}",
                "Narrow it to one visit and analysis record, or give a reduce.",
            )
        table.check()
        return Reduced(columns, absent, table.name)


def every_fault(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`map`, raising the faults of all items together."""
    results, faults = [], []
    for item in items:
        try:
            results.append(work(item))
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(dict.fromkeys(faults)))
    return results


def _worst(
    whose: str, criterion: Criterion, values: pd.Series, notes: list[Warning]
) -> tuple[pd.DataFrame, Any]:
    """Each patient's worst value, which a blank one leaves unknown; and what an absent patient gets."""
    rising = not isinstance(criterion, OrdinalCriterion) or criterion.scores[-1] > criterion.scores[0]
    lowest = criterion.higher_is_better == rising
    worst = values.groupby(level=0).agg("min" if lowest else "max")
    unknown = values.isna().groupby(level=0).any()
    absent: Any = np.nan
    if isinstance(criterion, OrdinalCriterion):
        last = len(criterion.levels) - 1
        bottom, top = (0, last) if lowest else (last, 0)
        unknown &= worst != bottom
        if criterion.absent is None and (values == top).any():
            raise InputError(
                f"{whose}: a patient with no row would get the best level, {criterion.levels[top]!r}, which "
                'rows hold too. Add a level for no event, or set absent to a level or to "missing".'
            )
        level = criterion.absent or criterion.levels[top]
        absent = level if level in criterion.levels else np.nan
    if unknown.any():
        notes.append(
            Counted(
                f"{whose}: ",
                unknown.sum(),
                None,
                " patient(s) have a blank value, so their worst is missing.",
            )
        )
    return worst.mask(unknown).to_frame("column"), absent


def _check_ids(other: Table, name: str, key: str, known: np.ndarray, notes: list[Warning]) -> None:
    other.require([key])
    ids = pd.Index(other.labels(key)[1])
    strays = ids[~ids.isin(known)]
    if len(strays):
        OtherIds(strays, other.name).check(known, name)
    if len(strays) == len(ids):
        raise _written_differently(strays, other.name, known, name)
    if len(strays):
        notes.append(
            Counted(
                "",
                len(strays),
                None,
                f" id(s) of {other.name} are not in {name}, and are left out: {listing(strays, 3)}.",
            )
        )


class OtherIds:
    """The ids of another table, which must be written as in the patient table."""

    def __init__(self, ids: pd.Index, source: str) -> None:
        self.ids, self.loose, self.source = ids, pd.Index(list(map(_loose, ids))), source

    def check(self, known: np.ndarray, name: str) -> None:
        """Refuse those that match `known` ones but for letter case or leading zeros."""
        twins = self.ids[self.loose.isin(list(map(_loose, known))) & ~self.ids.isin(known)]
        if len(twins):
            raise _written_differently(twins, self.source, known, name)


def _written_differently(ids: Iterable[str], source: str, known: np.ndarray, name: str) -> InputError:
    return InputError(
        f"The ids of {source} are not written as in {name}: it has {listing(ids, 3)} where that has "
        f"{listing(known[:3])}. Those patients would seem to have no rows."
    )


def _loose(text: str) -> str:
    return fold(text).lstrip("0")


def attach(table: Table, key: str, reduced: list[Reduced]) -> None:
    if reduced:
        table.require([key])
        ids = ids_of(table, key)
        for columns, absent, _ in reduced:
            for name, values in columns.items():
                table.put(name, values.reindex(ids, fill_value=absent).to_numpy())
