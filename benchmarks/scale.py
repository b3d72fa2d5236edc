"""`brjax score` from Parquet to Parquet, on millions of patients, beside the bare kernel."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import brjax
from benchmarks import kernel
from benchmarks.timing import command
from brjax.io.cohort import read_cohort
from brjax.io.tables import Table
from brjax.runtime import on_cpu
from brjax.workflows.fits import open_latent_fit

_FILE_ROWS = 1_000_000


def run() -> dict[str, Any]:
    warnings.simplefilter("ignore")
    study, results = brjax.simulate("creatine"), {}
    fit = open_latent_fit(brjax.assess(study.spec, study.trial))
    preferences = ["confidence", *(f"weight_{name}" for name in fit.criteria)]
    table = brjax.simulate("creatine", patients=_FILE_ROWS, seed=1).trial[
        [*fit.spec.model.covariates, *preferences]
    ]
    for name, files, draws, rows in (
        ("1,000,000 patients x 10,000 draws", 1, 10_000, table),
        ("the same with shared weights", 1, 10_000, table.drop(columns=preferences)),
        ("10,000,000 patients x 1,000 draws", 10, 1000, table),
    ):
        own = fit.with_spec(fit.spec.model_copy(update={"draws": draws}))
        with tempfile.TemporaryDirectory() as folder:
            brjax.save(own, Path(folder, "fit.nc"))
            (source := Path(folder, "patients")).mkdir()
            for k in range(files):
                rows.assign(id=np.arange(_FILE_ROWS) + k * _FILE_ROWS).to_parquet(source / f"{k}.parquet")
            whole = command(folder, "score", f"{folder}/fit.nc", source, "--out", f"{folder}/scores.parquet")
        cohort = read_cohort(
            Table(rows[:20_000].assign(id=range(20_000))), own.model, [], with_outcomes=False
        )
        bare = kernel.measure(own, cohort, 20_000 if on_cpu() else _FILE_ROWS, "float32")
        rate, most = (
            files * _FILE_ROWS * draws / whole["seconds"] / 1e6,
            bare["million_patient_draws_per_second"],
        )
        results[name] = whole | {
            "million_patient_draws_per_second": rate,
            "bare_kernel": most,
            "share": rate / most,
        }
    return results
