"""A simulated cohort shaped like that of Abrantes et al. (2019), and the figures that they published.

The ages, lean body weights, dose ranges and follow-up follow the published summaries of the LEOPOLD trials.
The rest is assumed: 60% dose three times a week and the others twice, in the morning, with full
adherence and no further dose to treat a bleed.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brjax.fviii import Doses, Population, Record, draw_bleeds, draw_samples
from brjax.fviii.records import DAY, WEEK

MODELS = Path(__file__).parent / "models"
PATIENTS = 172


_TABLE_2 = {
    "under_12": {
        "pk": (66, 0.67, [0.61, 0.72], 0.0095, 0.47, 0.81, 0.023),
        "bleed": (96, 0.74, [0.69, 0.79], 0.0079, 0.73, 0.65, 0.030),
        "all": (90, 0.77, [0.73, 0.81], 0.0086, 0.73, 0.71, 0.033),
    },
    "12_and_over": {
        "pk": (218, 0.67, [0.65, 0.69], 0.0058, 0.58, 0.68, 0.028),
        "bleed": (461, 0.78, [0.76, 0.80], 0.011, 0.69, 0.73, 0.064),
        "all": (500, 0.79, [0.77, 0.81], 0.014, 0.69, 0.76, 0.064),
    },
}

_BANDS = pd.DataFrame(
    [
        (24, 1, 6, 17.6, 3.88, 10.1, 30.1),
        (27, 6, 12, 28.4, 8.55, 9.25, 48.9),
        (18, 12, 18, 52.5, 9.79, 39.4, 77.0),
        (103, 18, 65, 56.2, 8.25, 35.5, 79.2),
    ],
    columns=["patients", "youngest", "oldest", "mean", "sd", "least", "most"],
)


def published() -> dict[str, Any]:
    """The paper's Table 2, with the counts and precision-recall areas of its text."""
    keys = ("forecast_days", "auc", "auc_interval", "threshold", "sensitivity", "specificity", "pr_auc")
    return {
        group: {
            "bleeds": bleeds,
            "scenarios": {name: dict(zip(keys, row, strict=True)) for name, row in rows.items()},
        }
        for (group, rows), bleeds in zip(_TABLE_2.items(), (101, 530), strict=True)
    }


def bodies(patients: int, rng: np.random.Generator) -> pd.DataFrame:
    """Age, lean body weight and weight, with the age bands in the trials' proportions."""
    place = (rng.permutation(patients) + 0.5) * PATIENTS / patients
    band = _BANDS.iloc[np.searchsorted(_BANDS["patients"].cumsum(), place)]
    age = np.floor(rng.uniform(band["youngest"], band["oldest"]))
    lean = (
        rng.normal(band["mean"], band["sd"]).clip(band["least"].to_numpy(), band["most"].to_numpy()).round(1)
    )
    return pd.DataFrame({"age": age, "lbw": lean, "weight": (lean / np.where(age < 12, 0.85, 0.79)).round(1)})


def record(
    population: Population,
    body: pd.Series,
    design: np.ndarray,
    eta: np.ndarray,
    lloq: float,
    rng: np.random.Generator,
    days: int | None = None,
) -> Record:
    """Followed for a year, or a child for half of one, with seven samples. Doses are planned beyond that."""
    assert population.hazard is not None
    child = body["age"] < 12
    end = DAY * (days or (183 if child else 365))
    weekdays = np.array([0, 2, 4] if rng.random() < 0.6 else [0, 3])
    mornings = (WEEK * np.arange(end // WEEK + 2)[:, None] + DAY * weekdays).ravel()
    times = (mornings + rng.uniform(7, 10, len(mornings))).round(2)
    amount = 250 * max(1, round(rng.uniform(25 if child else 20, 50) * body["weight"] / 250))
    doses = Doses.of(times, amount, known=-np.inf)
    # A peak at the start; then at two visits a trough, a peak and a sample on the next day.
    visits = times[np.searchsorted(times, [end / 2, end - WEEK])]
    drawn = np.sort(np.append(times[0] + 0.4, visits[:, None] + [-0.1, 0.4, 24])).round(2)
    patient = population.individual(design, eta)
    samples = draw_samples(population, patient, doses, drawn, lloq, rng)
    return Record(
        doses, samples, draw_bleeds(population.hazard, patient, doses, end, rng), end, design=design
    )


def events(records: list[Record], covariates: pd.DataFrame, lloq: float) -> pd.DataFrame:
    """In NONMEM's style, with ids from 1."""
    parts = []
    for k, (doses, samples, bleeds, end, *_) in enumerate(records):
        time = np.concatenate([doses.time, samples.time, bleeds.time.round(3), [end]])
        kind = np.repeat(np.arange(4), [len(doses.time), len(samples.time), len(bleeds.time), 1])
        value = np.concatenate(
            [doses.amount, np.where(samples.below, np.nan, samples.value.round(2)), 0 * bleeds.time, [0]]
        )
        parts.append(np.stack([np.full(len(time), k), time, kind, value])[:, time.argsort(kind="stable")])
    patient, time, kind, value = np.hstack(parts)
    dosed, sampled, bled = (kind == k for k in range(3))
    table = {
        "ID": patient.astype(int) + 1,
        "TIME": time,
        "EVID": np.select([dosed, sampled], [1, 0], 2),
        "AMT": np.where(dosed, value, 0),
        "DV": np.where(sampled, value, np.nan),
        "MDV": 1 * ~sampled,
        "BLQ": 1 * np.isnan(value),
        "LLOQ": lloq,
        "BLEED": 1 * bled,
        "PLANNED": 1 * dosed,
    }
    return pd.DataFrame(
        table | {name.upper(): x.to_numpy()[patient.astype(int)] for name, x in covariates.items()}
    )
