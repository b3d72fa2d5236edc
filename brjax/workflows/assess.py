"""The whole assessment: fit the evidence, rank the arms for the population and each patient, report."""

import hashlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from brjax.errors import InputError
from brjax.io import results
from brjax.io.draws import UserDraws
from brjax.io.specs import SpecSource, read_spec
from brjax.io.tables import Source, Table
from brjax.results import checks
from brjax.results.assessment import Assessment
from brjax.results.fit import Fit
from brjax.results.plain import strict
from brjax.runtime import Progress, silent
from brjax.spec import Spec
from brjax.workflows import patients
from brjax.workflows.fitting import fit_trial
from brjax.workflows.per_arm import fit_per_arm
from brjax.workflows.population import decide


def assess(
    spec: SpecSource,
    data: Source | None = None,
    *,
    posterior: Any = None,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Assessment:
    """Assess the arms. `spec` is a TOML file, an ADDIS workspace, a dictionary or a `Spec`.

    `data`, a DataFrame or a path, replaces the spec's `data.path`, and `posterior` its `posterior.path`.
    With `out`, the results are also written into that folder. Bad input raises `InputError`. A sampler
    that does not converge raises nothing: the result says so, in `converged` and with a warning.
    """
    spec, spec_path = read_spec(spec)
    folder = spec_path.parent if spec_path else Path()
    table = _table(spec, data, folder)
    aside = Table(folder / spec.report.new_patients) if spec.report.new_patients else None
    posterior = folder / spec.posterior.path if posterior is None and spec.posterior.path else posterior
    if posterior is not None and not spec.variables:
        raise InputError("A posterior was given, but no criterion names one of its variables with variable.")
    user = None if posterior is None else UserDraws(posterior, spec)
    if out is not None:
        results.check(Path(out), spec, [spec_path, *(one.path for one in (table, aside, user) if one)])
    inputs = {"data": table.digest()} if table else {}
    inputs |= {"spec": hashlib.sha256(spec_path.read_bytes()).hexdigest()} if spec_path else {}

    notes: list[Warning] = []
    if spec.model.kind == "per_arm":
        spec.weights.check(list(spec.criteria))
        return conclude(fit_per_arm(spec, table, user, inputs, notes, progress), None, notes, out, progress)
    assert table is not None
    model, cohorts = patients.read(table, aside, spec, notes)
    fit, sample = fit_trial(model, cohorts.trial, inputs, notes, progress)
    return conclude(fit, replace(cohorts, sample=sample), notes, out, progress)


def _table(spec: Spec, data: Source | None, folder: Path) -> Table | None:
    if not any(criterion.columns for criterion in spec.criteria.values()):
        if data is not None:
            raise InputError("A patient table was given, but no criterion reads a column of it.")
        return None
    if data is None and spec.data.path is None:
        raise InputError("data.path: give the patient table's file under [data], or pass the table itself.")
    return Table(folder / str(spec.data.path) if data is None else data)


def conclude(
    fit: Fit,
    cohorts: patients.Cohorts | None,
    notes: list[Warning],
    out: str | PathLike[str] | None,
    progress: Progress,
) -> Assessment:
    """All that follows the fit. `notes` are the warnings so far."""
    with ThreadPoolExecutor(1) as pool:  # each side spends most of a small trial's time compiling
        population = pool.submit(decide, fit) if cohorts else None
        individual = patients.rank(fit, cohorts, progress) if cohorts else None
    progress("Reporting", 0, 1)
    content, choice = population.result() if population else decide(fit)
    content = patients.add_to(content, fit, individual)
    notes = checks.convergence(fit) + notes + checks.model(fit) + checks.decision(fit, content)
    content |= {"warnings": [str(note) for note in notes], "provenance": fit.provenance}
    result = Assessment(strict(content), fit, choice, *(individual[:3] if individual else (None, None, [])))
    if out is not None:
        write(result, Path(out))
    progress("Reporting", 1, 1)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return result


def write(result: Assessment, folder: Path) -> None:
    from brjax.report.assessment import page  # matplotlib is slow to import

    results.write(result, page(result), folder)
