"""Simulated trials with known parameters."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brjax.errors import InputError, suggest
from brjax.examples import creatine
from brjax.io import output

PATIENTS = {"creatine": 1652, "leopold": 172}
MAX_PATIENTS = 10_000_000


class Simulation(NamedTuple):
    spec: dict[str, Any]
    """Pass it to `assess` with `trial`."""
    trial: pd.DataFrame
    new_patients: pd.DataFrame
    truth: dict[str, Any]


def simulate(
    name: str, *, out: str | PathLike[str] | None = None, patients: int | None = None, seed: int = 0
) -> Any:
    """Simulate a trial shaped like a paper's, and by default of its size.

    `creatine` gives a `Simulation`, and `leopold` a `SimulatedCohort`. With `out`, its spec or model, its
    tables and its truth are also written there.
    """
    if name not in PATIENTS:
        raise InputError(f"There is no simulation {name!r}. {suggest(name, PATIENTS)}")
    patients = PATIENTS[name] if patients is None else patients
    if name == "leopold":
        from brjax.workflows import leopold

        return leopold.simulate(None if out is None else Path(out), patients, seed)
    if not 2 <= patients <= MAX_PATIENTS or seed < 0:
        raise InputError(
            f"Give 2 to {MAX_PATIENTS:,} patients and a seed from 0; found {patients:,} and {seed}."
        )
    trial, new_patients, truth = creatine.simulate(patients, np.random.default_rng(seed))
    truth = {"simulated": True, "seed": seed, **truth}
    text = (creatine.FOLDER / "spec.toml").read_text(encoding="utf-8")
    if out is not None:
        files = {
            "trial.csv": output.csv(trial),
            "new_patients.csv": output.csv(new_patients),
            "truth.json": output.strict_json(truth),
        }
        output.publish_example(Path(out), text, files)
    # The dictionary names no files, so it works wherever the tables are.
    spec = tomllib.loads(text)
    del spec["report"], spec["data"]["path"]
    return Simulation(spec, trial, new_patients, truth)
