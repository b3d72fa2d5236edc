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
from brjax.results.fit import Fit, LatentFit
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


def open_fit(fit: FitSource) -> Fit:
    if isinstance(fit, Assessment | Fit):
        return fit.fit if isinstance(fit, Assessment) else fit
    from brjax.io.stored import load  # xarray is slow to import

    return load(fit)


def open_latent_fit(source: FitSource) -> LatentFit:
    if not isinstance(fit := open_fit(source), LatentFit):
        raise InputError(
            "This fit is of the per_arm model, which treats all patients alike. Assess with kind = "
            '"latent_trait" '
            "to rank the arms for each patient."
        )
    return fit


def prepare(source: FitSource, patients: Source, with_outcomes: bool) -> tuple[LatentFit, Cohort, list[str]]:
    """The fit, the checked patients, and what the caller has been warned of."""
    fit = open_latent_fit(source)
    notes = [] if fit.converged else checks.convergence(fit)
    cohort = read_cohort(Table(patients), fit.model, notes, with_outcomes=with_outcomes)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return fit, cohort, [str(note) for note in notes]
