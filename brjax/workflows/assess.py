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
from brjax.io.adam import Sources, Study
from brjax.io.specs import SpecSource, read_spec
from brjax.results import checks
from brjax.results.assessment import Assessment
from brjax.results.fit import Fit
from brjax.results.observed import model_checks
from brjax.results.plain import strict
from brjax.runtime import Progress, silent
from brjax.workflows import patients
from brjax.workflows.fitting import fit_trial, survival_curve
from brjax.workflows.inputs import read_inputs
from brjax.workflows.per_arm import fit_per_arm
from brjax.workflows.population import decide


def assess(
    spec: SpecSource,
    data: Sources | None = None,
    *,
    posterior: Any = None,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Assessment:
    """Assess the arms. `spec` is a TOML file, an ADDIS workspace, a dictionary or a `Spec`.

    `data` replaces the spec's `data.path`: a table or a path, or a dictionary of all its tables by their
    names in it. `posterior` replaces its `posterior.path`.
    With `out`, the results are also written into that folder. Bad input raises `InputError`. A sampler
    that does not converge raises nothing: the result says so, in `converged` and with a warning.
    """
    spec, spec_path = read_spec(spec)
    folder = spec_path.parent if spec_path else Path()
    if data is not None and not spec.reads_table:
        raise InputError("A patient table was given, but no criterion reads a column of it.")
    inputs = read_inputs(spec, Study(spec, data, folder) if spec.reads_table else None, posterior, folder)
    if out is not None:
        results.check(Path(out), spec, [spec_path, *inputs.paths])
    notes, digests = inputs.notes, inputs.digests
    digests |= {"spec": hashlib.sha256(spec_path.read_bytes()).hexdigest()} if spec_path else {}
    fit: Fit
    if inputs.latent:
        model, read = inputs.latent
        fit, sample = fit_trial(model, read.trial, digests, notes, progress)
        cohorts, curve = replace(read, sample=sample), survival_curve(fit, read.trial)
    else:
        cohorts = None
        fit, curve = fit_per_arm(
            spec, inputs.cells, inputs.variables, inputs.correlated, digests, notes, progress
        )
    observed = model_checks(spec, inputs.arm, inputs.measured, curve) if inputs.measured else None
    return conclude(fit, cohorts, observed, notes, out, progress)


def conclude(
    fit: Fit,
    cohorts: patients.Cohorts | None,
    observed: dict[str, Any] | None,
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
    notes = checks.convergence(fit) + notes + checks.model(fit) + checks.decision(fit, content, choice)
    content |= {
        "model_checks": observed,
        "warnings": [str(note) for note in notes],
        "provenance": fit.provenance,
    }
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
