"""The whole assessment: fit the trial, rank the arms for its population and for each patient, report."""

import hashlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brjax.decision.kernel import Ranking
from brjax.errors import InputError, ModelWarning, listing
from brjax.io import output
from brjax.io.cohort import Cohort, read_cohort, read_trial
from brjax.io.specs import SpecSource, read_spec
from brjax.io.tables import Source, Table
from brjax.results import checks, summary
from brjax.results.assessment import Assessment
from brjax.results.fit import Fit
from brjax.results.patients import Scores
from brjax.results.plain import strict
from brjax.runtime import Progress, silent
from brjax.spec import Spec
from brjax.workflows.fitting import fit_trial
from brjax.workflows.profile import profiles
from brjax.workflows.ranking import Population, engine, rank_patients, rank_population

FILES = ("fit.nc", "patients.csv", "report.html", "summary.json")
_MOST_NEW_PATIENTS = 12


def assess(
    spec: SpecSource,
    data: Source | None = None,
    *,
    out: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Assessment:
    """Assess the arms of a trial. `spec` is a TOML file, a dictionary or a `Spec`.

    `data`, a DataFrame or a path, replaces the spec's `data.path`. With `out`, the results are also
    written into that folder. Bad input raises `InputError`. A sampler that does not converge raises
    nothing: the result says so, in `converged` and with a `ConvergenceWarning`.
    """
    spec, spec_path = read_spec(spec)
    if spec.model.kind != "latent_trait":
        raise InputError(
            'model.kind: the per_arm model is not available. Set kind = "latent_trait" under [model].'
        )
    folder = spec_path.parent if spec_path else Path()
    if data is None and spec.data.path is None:
        raise InputError("data.path: give the patient table's file under [data], or pass the table itself.")
    table = Table(folder / str(spec.data.path) if data is None else data)
    aside = Table(folder / spec.report.new_patients) if spec.report.new_patients else None
    if out is not None:
        output.check_destination(Path(out), FILES, [spec_path, table.path, aside.path if aside else None])

    notes: list[Warning] = []
    model, trial = read_trial(table, spec, notes)
    named = _named_patients(spec, trial)
    if aside and len(aside) > _MOST_NEW_PATIENTS:
        raise InputError(
            f"{aside.name} has {len(aside):,} rows; the report profiles up to {_MOST_NEW_PATIENTS}. "
            "Use score for more."
        )
    newcomers = read_cohort(aside, model, notes, with_outcomes=False) if aside else None
    inputs = {"data": table.digest()} | (
        {"spec": hashlib.sha256(spec_path.read_bytes()).hexdigest()} if spec_path else {}
    )

    fit, sample = fit_trial(model, trial, inputs, notes, progress)
    engine(fit, conditioned=True)  # cached here, or both threads would build it
    with ThreadPoolExecutor(1) as pool:  # each spends most of a small trial's time compiling
        population = pool.submit(rank_population, fit)
        scores = rank_patients(fit, trial, progress, predictions=True)
    progress("Reporting", 0, 1)
    content = _summarise(fit, trial, population.result(), scores, sample, notes)
    shown = profiles(fit, trial.take(named if len(named) or newcomers else _contrasting(scores)))
    predicted = dict(
        zip(model.criteria, np.asarray(scores.predictions).reshape(-1, len(model.criteria)).T, strict=True)
    )
    index = pd.MultiIndex.from_frame(pd.DataFrame(scores.keys()))
    result = Assessment(
        summary=content,
        patients=scores.table(),
        predictions=pd.DataFrame(predicted, index)[list(spec.criteria)],
        profiles=shown + (profiles(fit, newcomers) if newcomers else []),
        fit=fit,
    )
    if out is not None:
        _write(result, Path(out))
    progress("Reporting", 1, 1)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return result


def _named_patients(spec: Spec, trial: Cohort) -> np.ndarray:
    rows = pd.Index(trial.ids.astype(str)).get_indexer_for(spec.report.patients)
    if (rows < 0).any():
        absent = [name for name, row in zip(spec.report.patients, rows, strict=True) if row < 0]
        raise InputError(f"report.patients has {listing(absent)}, which the column {spec.data.id!r} lacks.")
    return rows


def _contrasting(scores: Scores) -> np.ndarray:
    """The two patients for whom the arm that is best on average is most and least likely to be best."""
    first = scores.rank_acceptability[..., 0]
    leader = first[:, first.mean(0).argmax()]
    return pd.unique(np.array([leader.argmax(), leader.argmin()]))


def _summarise(
    fit: Fit, trial: Cohort, population: Population, scores: Scores, sample: np.ndarray, notes: list[Warning]
) -> dict[str, Any]:
    values, weights, ranking, confidence_factors = population
    low, high = np.sort(fit.ranges, axis=0)
    outside = np.stack(
        [((x < low) | (x > high)).reshape(-1, len(low)).mean(0) for x in (fit.effects, sample)]
    )
    notes[:0] = checks.convergence(fit)
    notes += checks.loadings(fit)
    if fit.spec.out_of_range == "clip" and (
        clipped := [n for n, x in zip(fit.model.criteria, outside.max(0), strict=True) if x > 0.1]
    ):
        notes.append(
            ModelWarning(
                f"Over 10% of draws of {listing(clipped)} lie outside the range, where clipping hides "
                "differences between arms."
            )
        )
    content = {
        "format": summary.FORMAT,
        "title": fit.spec.title,
        "arms": fit.spec.arms,
        "converged": fit.converged,
        "prediction": fit.spec.model.prediction,
        "draws": weights[..., 0].size,
        **summary.evidence(fit),
        **summary.decision(fit, values, weights, ranking, confidence_factors, outside),
        "patients": summary.patients(
            fit, scores, trial.covariates, own_preferences=len(trial.preferences.mean) > 1
        ),
        "diagnostics": _diagnostics(fit, ranking),
        "warnings": [str(note) for note in notes],
        "provenance": fit.provenance,
    }
    return strict(content)


def _diagnostics(fit: Fit, ranking: Ranking) -> dict[str, Any]:
    return {
        "converged": fit.converged,
        "max_rhat": fit.diagnostics.max_rhat,
        "min_ess": fit.diagnostics.min_ess,
        "divergences": fit.diagnostics.divergences,
        "monte_carlo_error": ranking.rank_acceptability_error.max(),
        "chains": fit.parameters.rho.shape[0],
        "samples": fit.parameters.rho.shape[1],
        "quadrature_nodes": len(fit.grid.nodes),
        "quadrature_error": fit.quadrature_error,
    }


def _write(result: Assessment, folder: Path) -> None:
    # xarray and matplotlib are slow to import, and needed only here.
    from brjax.io import stored
    from brjax.report.assessment import page

    writers = (
        partial(stored.write, result.fit),
        output.csv(result.patients),
        output.text(page(result)),
        output.strict_json(result.summary),
    )
    output.publish(folder, dict(zip(FILES, writers, strict=True)))
