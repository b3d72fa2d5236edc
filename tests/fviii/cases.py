"""The reference files' model and patients as brjax's structures."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from brjax import plots
from brjax.fviii import (
    Bleeds,
    Doses,
    Gompertz,
    Hazard,
    Inhibition,
    Kinetics,
    Population,
    Record,
    Residual,
    Samples,
)
from brjax.io.fviii.events import COLUMNS, read_events
from brjax.io.fviii.models import read_model
from brjax.io.tables import Table

VARIANCES = {"cl": 0.0913, "v1": 0.0226, "res": 0.398, "haz": 1.8496}
HAZARD = Hazard(Gompertz(2.96, -0.566), Inhibition(10.2), 0.0, 1e6)


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text())


def abrantes(etas=tuple(VARIANCES)):
    return Population(
        Kinetics(1.93, 30.3, 1.69, 6.29),
        Residual(0.203, 1.52),
        tuple(etas),
        np.diag([VARIANCES[name] for name in etas]),
        HAZARD,
        ("cl", "v1"),
        np.array([0.646, 0.958]),
    )


def record(patient):
    samples = patient["samples"]
    return Record(
        Doses.of(**patient["doses"], known=-np.inf),
        Samples.of(samples["time"], [1.5 if x is None else x for x in samples["value"]], samples["blq"]),
        Bleeds.of(patient["bleed_times"]),
        end=patient["end_time"],
        design=np.full(2, np.log(patient["lbw"] / 51.1)),
    )


def events(patient, **covariates):
    """In NONMEM's style, with every dose planned."""
    doses, samples = patient["doses"], patient["samples"]
    rate = [a / d if d else 0 for a, d in zip(doses["amount"], doses["duration"], strict=True)]
    parts = [
        {"TIME": samples["time"], "EVID": 0, "DV": np.array(samples["value"], float), "BLQ": samples["blq"]},
        {"TIME": patient["bleed_times"], "EVID": 2, "BLEED": 1},
        {"TIME": doses["time"], "EVID": 1, "AMT": doses["amount"], "RATE": rate, "PLANNED": 1},
        {"TIME": [patient["end_time"]], "EVID": 2},
    ]
    table = pd.concat(map(pd.DataFrame, parts), ignore_index=True).astype(float)
    return table.sort_values("TIME", kind="stable").assign(
        ID=patient["name"], LBW=patient["lbw"], **covariates
    )


def read(source, model="abrantes_2020", clock="held", notes=None):
    return read_events(
        Table(source, expected=COLUMNS), read_model(model), clock, [] if notes is None else notes
    )


def plots_of(prefix):
    return [getattr(plots, name) for name in plots.__all__ if name.startswith(prefix)]
