"""Whether `p_bleed` is right on average, on a large simulated cohort: observed less forecast days, in SEs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import brjax

COHORTS, PATIENTS = 4, 1000


def standard_scores(forecasts: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each scenario: by decile of the forecast, and last overall. Standard errors are by patient."""
    found = {}
    for scenario, days in forecasts[forecasts["complete"]].groupby("scenario", sort=False):
        errors = (days["bled"] - days["p_bleed"]).groupby([days["id"], pd.qcut(days["p_bleed"], 10)]).sum()
        by_decile = errors.unstack(fill_value=0).to_numpy(float)
        by_patient = np.column_stack([by_decile, by_decile.sum(1)])
        found[scenario] = by_patient.mean(0) / by_patient.std(0, ddof=1) * len(by_patient) ** 0.5
    return found


def run() -> dict[str, Any]:
    parts = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for seed in range(1, COHORTS + 1):
            events = brjax.simulate("leopold", patients=PATIENTS, seed=seed).events
            table = brjax.forecast(events, "abrantes_2020", clock="trial", evaluate=False).forecasts
            parts.append(
                table[["scenario", "p_bleed", "bled", "complete"]].assign(id=table["id"] + seed * PATIENTS)
            )
    scores = standard_scores(pd.concat(parts, ignore_index=True))
    return {
        name: {"overall": x[-1].round(2), "by_decile": x[:-1].round(2).tolist()} for name, x in scores.items()
    }
