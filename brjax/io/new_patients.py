"""A table of new patients, of any length, as cohorts in a fit's coding."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from brjax.errors import DataWarning, InputError, added_up, listing
from brjax.io.adam import OtherIds, Reduced, Study, attach, ids_of
from brjax.io.cells import fold
from brjax.io.cohort import Cohort, read_cohort
from brjax.io.tables import Reader, Source, Table
from brjax.results.model import Model
from brjax.results.subgroups import Groups

MAX_SUBGROUPS = 1000


class NewPatients:
    def __init__(self, source: Source, model: Model, by: Sequence[str] = (), *, with_outcomes: bool) -> None:
        self.source, self.model, self.by, self.with_outcomes = source, model, list(by), with_outcomes
        self.reader = self._open()
        self.expected_rows, self.state = self.reader.opened.rows, self._state()
        self.notes: list[Warning] = []
        self._spellings: dict[tuple[str, str], str] = {}

    def _open(self) -> Reader:
        return Reader(
            self.source, "The patient table", self.model.spec.columns(with_outcomes=self.with_outcomes)
        )

    def _state(self) -> list[tuple[Path, int, int]]:
        path = self.reader.path
        files = [] if path is None else sorted(path.rglob("*")) if path.is_dir() else [path]
        return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]

    def check_unchanged(self) -> None:
        if self._state() != self.state:
            raise InputError(f"{self.reader.name} changed while it was being read. Run again.")

    def parts(self, rows: int | None) -> Iterator[tuple[Cohort, Groups]]:
        key, reduced, seen = self.model.spec.data.id, None, 0
        for table in self.reader.tables(rows):
            if reduced is None:
                reduced = self._derive(table)
                others = [OtherIds(one.columns.index, one.source) for one in reduced]
            attach(table, key, reduced)
            for other in others:
                other.check(ids_of(table, key), table.name)
            table.require(self.by)
            cohort = read_cohort(table, self.model, self.notes, with_outcomes=self.with_outcomes)
            self.notes = added_up(self.notes, seen := seen + len(table))
            yield cohort, Groups.of({column: self._levels(table, column) for column in self.by}, len(table))

    def _derive(self, table: Table) -> list[Reduced]:
        """Columns that the table lacks come from the spec's other tables, beside its file."""
        spec = self.model.spec
        if not table.path:
            return []
        study = Study(spec, table.path, None)
        absent = {
            name: one
            for name, one in study.derivations(with_outcomes=self.with_outcomes).items()
            if name not in table and f"{name}_time" not in table and study.path_of(str(one.table)).exists()
        }
        reduced = study.reduce(absent, self.notes)
        if reduced:
            sources = listing(dict.fromkeys(one.source for one in reduced))
            self.notes.append(
                DataWarning(f"{table.name} lacks {listing(absent)}, taken from {sources} by id.")
            )
        return reduced

    def _levels(self, table: Table, column: str) -> tuple[np.ndarray, list[str]]:
        """Levels that differ only in letter case or spacing go by their first spelling."""
        codes, texts = table.labels(column)
        spelt = [self._spellings.setdefault((column, fold(text)), text) for text in texts]
        if len(self._spellings) > MAX_SUBGROUPS:
            raise InputError(
                f"{table.name}: {column!r} makes over {MAX_SUBGROUPS:,} subgroups. Group its values first."
            )
        merged, levels = pd.factorize(np.array(spelt, object))
        return merged[codes], list(levels)

    def check_ids(self, suspect: Callable[[pd.Series], np.ndarray], rows: int) -> None:
        """Read the table again, and name the rows of any suspect ids that do occur twice."""
        key, found = self.model.spec.data.id, []
        if not (self.reader.path or hasattr(self.source, "shape")):  # a stream can be read only once
            raise InputError(
                f"{self.reader.name}: column {key!r} has duplicate ids. Give one row per patient."
            )
        for table in (reader := self._open()).tables(rows):
            table.require([key])
            found.append(table.frame.loc[suspect(table.ids(key)), [key]])
        suspects = Table(reader, frame=pd.concat(found))
        suspects.ids(key)
        suspects.check()
