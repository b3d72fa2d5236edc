"""Ranking the arms for new patients."""

import warnings
from os import PathLike
from pathlib import Path

import pandas as pd

from brjax.errors import InputError
from brjax.io import output
from brjax.io.cohort import Cohort, read_cohort
from brjax.io.tables import Source, Table
from brjax.results import checks
from brjax.results.assessment import Assessment
from brjax.results.fit import Fit
from brjax.runtime import Progress, silent
from brjax.workflows.ranking import rank_patients

FitSource = Fit | Assessment | str | PathLike[str]


def score(
    fit: FitSource,
    patients: Source,
    *,
    out: str | PathLike[str] | None = None,
    condition_on_outcomes: bool = False,
    progress: Progress = silent,
) -> pd.DataFrame:
    """One row per patient and arm, with the columns of patients.csv.

    Only the id, the baseline covariates and any preference columns are read, unless
    `condition_on_outcomes` lets the patients' own arms and outcomes inform their traits. A patient's row
    depends only on the fit and on that patient. `out` ends in `.csv` or `.parquet`.
    """
    target = None if out is None else Path(out)
    if target:
        if target.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"The output {target} must end in .csv or .parquet.")
        inputs = [Path(x) for x in (fit, patients) if isinstance(x, str | PathLike)]
        output.check_destination(target.parent, [target.name], inputs)
    fit, cohort, notes = prepare(fit, patients, condition_on_outcomes)
    table = rank_patients(fit, cohort, progress).table()
    table.attrs = {"prediction": fit.spec.model.prediction, "converged": fit.converged, "warnings": notes}
    if target:
        write = output.csv(table) if target.suffix.lower() == ".csv" else table.to_parquet
        output.publish(target.parent, {target.name: write})
    return table


def prepare(fit: FitSource, patients: Source, with_outcomes: bool) -> tuple[Fit, Cohort, list[str]]:
    """The fit, the checked patients, and what the caller has been warned of."""
    if isinstance(fit, Assessment):
        fit = fit.fit
    elif not isinstance(fit, Fit):
        from brjax.io.stored import load  # xarray is slow to import

        fit = load(fit)
    notes = [] if fit.converged else checks.convergence(fit)
    cohort = read_cohort(Table(patients), fit.model, notes, with_outcomes=with_outcomes)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return fit, cohort, [str(note) for note in notes]
