"""Ranking about 500 regimens over 2,000 posterior draws for one patient, beside plain NumPy."""

import tempfile
import warnings
from typing import Any

import numpy as np

import brjax
from benchmarks import commands, numpy_fviii
from benchmarks.timing import seconds
from brjax.io.fviii.models import read_model
from brjax.workflows.leopold import draw_cohort

MODEL = "abrantes_2020"
PLAN = {
    "vials": [125],
    "schedules": [
        {"days": days} for days in (["Mon", "Thu"], ["Mon", "Wed", "Fri"], ["Mon", "Tue", "Thu", "Sat"])
    ]
    + [{"every": 2}, {"every": 3}],
}


def _numpy_seconds(regimens: int, draws: int = 2000, sampled: int = 2000) -> float:
    """Expected bleeds alone, for each regimen and draw in turn, timed on a sample."""
    times = (168 * np.arange(3)[:, None] + [8, 56, 104]).ravel()
    t, weights = numpy_fviii.quadrature(times, 336, 504)
    etas = np.random.default_rng(0).normal(0, 0.2, (sampled, 4))

    def work() -> list[float]:
        return [
            weights @ numpy_fviii.hazard(t, numpy_fviii.activity(eta, 55, times, np.full(9, 2000), t))
            for eta in etas
        ]

    return seconds(work, 3) * regimens * draws / sampled


def run() -> dict[str, Any]:
    found: dict[str, Any] = {}
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        for name, days in (("one year", 365), ("five years", 1820)):
            events = draw_cohort(read_model(MODEL), 1, 1, days).events.assign(WEIGHT=70.0, LBW=55.0)
            count = len(brjax.dose(events, MODEL, PLAN).regimens)
            found[name] = {"regimens": count, "seconds": seconds(lambda: brjax.dose(events, MODEL, PLAN), 5)}  # noqa: B023
        found["numpy_seconds"] = _numpy_seconds(count)
        events.to_csv(f"{folder}/diary.csv", index=False)
        found["command"] = commands.cold_and_cached(
            folder, "dose", f"{folder}/diary.csv", "--model", MODEL, "--out", f"{folder}/out"
        )
        cohort = brjax.simulate("leopold").events
        found["cohort_seconds"] = seconds(lambda: brjax.dose(cohort, MODEL), 1)
    return found
