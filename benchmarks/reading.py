"""Reading and checking a million rows beside a bare pandas read; and a report's time and size."""

import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import brjax
from benchmarks.timing import seconds
from brjax.io.adam import Study
from brjax.io.cohort import read_trial
from brjax.report.assessment import page

ROWS = 1_000_000


def run() -> dict[str, Any]:
    warnings.simplefilter("ignore")
    study = brjax.simulate("creatine", patients=ROWS)
    spec, results = brjax.Spec(**study.spec), {}

    def read(path: Path) -> None:
        read_trial(Study(spec, path, Path()).trial([]), spec, [])

    with tempfile.TemporaryDirectory() as folder:
        european = {"sep": ";", "decimal": ","}
        for name, options in (("comma.csv", {}), ("semicolon.csv", european), ("trial.parquet", None)):
            path = Path(folder, name)
            study.trial.to_parquet(path) if options is None else study.trial.to_csv(
                path, index=False, **options
            )
            bare = (
                partial(pd.read_parquet, path) if options is None else partial(pd.read_csv, path, **options)
            )
            results[name] = {"seconds": seconds(partial(read, path), 3), "pandas_seconds": seconds(bare, 3)}
    fit = brjax.assess(study.spec | {"draws": 1000}, study.trial[:1652]).fit
    for patients in (1652, 100_000):
        result = brjax.rerank(fit, data=study.trial[:patients])
        results[f"report, {patients:,} patients"] = {
            "seconds": seconds(partial(page, result), 1),
            "megabytes": len(page(result).encode()) / 1e6,
        }
    return results
