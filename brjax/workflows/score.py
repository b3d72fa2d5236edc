"""Ranking the arms for new patients, a part of the table at a time."""

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import brjax
from brjax.errors import InputError, added_up
from brjax.io import output
from brjax.io.cohort import Cohort
from brjax.io.new_patients import NewPatients
from brjax.io.parts import IdLedger, Parts, parts_of
from brjax.io.tables import Source
from brjax.results import checks
from brjax.results.fit import LatentFit
from brjax.results.plain import strict
from brjax.results.subgroups import Groups, Totals
from brjax.runtime import Progress, silent
from brjax.workflows import workers
from brjax.workflows.fits import FitSource, open_latent_fit

PART_ROWS = 65_536
_STAGE = "Ranking patients"


def score(
    fit: FitSource,
    patients: Source,
    *,
    out: str | PathLike[str] | None = None,
    condition_on_outcomes: bool = False,
    by: str | Sequence[str] = (),
    summary_only: bool = False,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """One row per patient and arm, with the columns of patients.csv.

    Only the id, the baseline covariates and any preference columns are read, unless
    `condition_on_outcomes` lets the patients' own arms and outcomes inform their traits. A patient's row
    depends only on the fit and on that patient. `out` ends in `.csv` or `.parquet`; a run that breaks off
    goes on where it was.

    Means over everyone, and over each level of the columns `by`, are in `attrs["summary"]`. `summary_only`
    returns those in place of the rows, and then memory does not grow with the table. `scheduler` is the
    address of a Dask scheduler.
    """
    target = None if out is None else Path(out)
    if target:
        _check_target(target, [Path(x) for x in (fit, patients) if isinstance(x, str | PathLike)])
    fit = open_latent_fit(fit)
    table = NewPatients(
        patients, fit.model, [by] if isinstance(by, str) else by, with_outcomes=condition_on_outcomes
    )
    with parts_of(target) if target else nullcontext() as parts:
        run = _Run(fit, table, parts, progress, keep_rows=not summary_only)
        with workers.cluster(fit, scheduler) if scheduler else workers.here(fit) as pool:
            for key, scores in pool.rank(run.unfinished()):
                run.finish(key, scores.table() if target or not summary_only else None, scores.totals)
        run.check()
        notes = ([] if fit.converged else checks.convergence(fit)) + added_up(table.notes, run.ids.count)
        summary = run.totals().table(fit.spec.arms)
        attrs = {
            "prediction": fit.spec.model.prediction,
            "converged": fit.converged,
            "warnings": list(map(str, notes)),
            "summary": strict(summary.to_dict("list")),
        }
        result = summary if summary_only else run.rows()
        if target and parts:
            progress("Writing", 0, 1)
            parts.publish(target, run.keys, attrs, {summary_path(target).name: output.csv(summary)})
            progress("Writing", 1, 1)
    result.attrs = attrs
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result


def summary_path(target: Path) -> Path:
    return target.with_name(f"{target.name}.summary.csv")


def _check_target(target: Path, inputs: list[Path]) -> None:
    if target.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"The output {target} must end in .csv or .parquet.")
    output.check_destination(target.parent, [target.name, summary_path(target).name], inputs)
    if any(target.resolve().is_relative_to(source.resolve()) for source in inputs):
        raise InputError(f"{target} lies within the folder of patients, and would become part of it.")


def _digest(*things: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(things):
        if isinstance(leaf, np.ndarray):
            digest.update(f"{leaf.dtype}{leaf.shape}".encode())
        digest.update(
            np.ascontiguousarray(leaf).data if isinstance(leaf, np.ndarray) else repr(leaf).encode()
        )
    return digest.hexdigest()[:32]


def _digest_of_fit(fit: LatentFit) -> str:
    # A function from Python has no digest, but its values have.
    shapes = fit.spec.value_functions(fit.criteria, fit.ranges).shapes
    curves = [shape(np.linspace(0, 1, 1001)) for shape in shapes]
    model = (fit.parameters, fit.model.structure, fit.ranges, fit.grid)
    return _digest(brjax.__version__, fit.spec.as_json(), curves, *model)


class _Run:
    """The parts of one table, in order. With no `parts` on disk, results stay in memory."""

    def __init__(
        self, fit: LatentFit, table: NewPatients, parts: Parts | None, progress: Progress, *, keep_rows: bool
    ) -> None:
        self.fit, self.table, self.parts = fit, table, parts
        self.progress, self.keep_rows = progress, keep_rows
        self.keys: list[str] = []
        self.sizes: dict[str, int] = {}
        self.ids, self.done = IdLedger(parts.folder if parts else None), 0
        self.held: list[pd.DataFrame] = []
        self.held_totals: list[Totals] = []

    def _report(self, stage: str, done: int) -> None:
        self.progress(stage, done, max(self.table.expected_rows, self.ids.count))

    def unfinished(self) -> Iterator[tuple[str, Cohort, Groups, Progress]]:
        identity = _digest_of_fit(self.fit) if self.parts else None
        for cohort, groups in self.table.parts(PART_ROWS):
            start, hashes = self.ids.count, self.ids.add(cohort.ids)
            own = (
                hashes,
                cohort.covariates,
                cohort.preferences,
                cohort.observations,
                groups.labels,
                groups.codes,
            )
            self.keys.append(key := _digest(identity, *own) if self.parts else str(len(self.keys)))
            self.sizes[key] = len(cohort)
            if self.parts and self.parts.has(key):
                self.done += len(cohort)
                self._report("Resuming", self.done)
            else:
                self._report(_STAGE, self.done)
                yield key, replace(cohort, measured=None), groups, self._from(start)

    def _from(self, start: int) -> Progress:
        return lambda stage, done, total: self._report(stage, start + done)

    def finish(self, key: str, rows: pd.DataFrame | None, totals: Totals) -> None:
        if self.parts:
            self.parts.put(key, rows, totals)
        else:
            if self.keep_rows:
                self.held.append(rows)
            self.held_totals = [Totals.joined([*self.held_totals, totals])]
        self.done += self.sizes[key]
        self._report(_STAGE, self.done)

    def check(self) -> None:
        self.table.check_unchanged()
        if len(repeated := self.ids.repeated()):
            self.table.check_ids(lambda ids: np.isin(IdLedger.hashes(ids), repeated), PART_ROWS)
        self.progress(_STAGE, self.done, self.done)

    def totals(self) -> Totals:
        return Totals.joined(map(self.parts.totals, self.keys) if self.parts else self.held_totals)

    def rows(self) -> pd.DataFrame:
        return pd.concat(map(self.parts.rows, self.keys) if self.parts else self.held, ignore_index=True)
